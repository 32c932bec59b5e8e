"""Units and amounts as people read them."""

import re

_PER_SECOND = re.compile(r"(/|\bper\s)\s*(s|secs?|seconds?)\s*\Z", re.IGNORECASE)


def printed_unit(unit: str, kind: str) -> str:
    """A rate is per second. A definition's `Units` may name what is counted (jobs) or the rate itself (jobs/s)."""
    if kind == "rate" and not _PER_SECOND.search(unit):
        return f"{unit}/s"
    return unit


def gigabytes(number: float) -> str:
    """Write a number to two significant digits, since it is an estimate, and with no exponent."""
    rounded = float(f"{number:.2g}")
    return f"{rounded:,.9f}".rstrip("0").rstrip(".")


def printed_bytes(count: int) -> str:
    for unit, size in (("TB", 10**12), ("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"
