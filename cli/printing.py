"""Results as scripts and people read them."""

import json
from typing import Any


def json_text(value: Any) -> str:
    """It is ASCII, so that neither the locale nor a control character in a name can spoil it."""
    return json.dumps(value, indent=2) + "\n"


def counted(number: int, thing: str) -> str:
    plural = "" if number == 1 else "s"
    return f"{number:,} {thing}{plural}"


def span(seconds: float) -> str:
    """Write a duration roughly, in the largest unit of which it has at least two."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
