"""Failures that are reported to the user as a message, with no traceback."""

import difflib
from collections.abc import Iterable


class Failure(Exception):
    """The work could not be done. The message names the cause and the place."""

    exit_status = 1


class SetupError(Failure):
    """The usage, the config or the definitions are wrong. It lists every fault found."""

    exit_status = 2

    def __init__(self, *faults: str) -> None:
        super().__init__("\n".join(faults))
        self.faults = faults


class BadMessage(Failure):
    """A message can never be processed, however often it is tried. `reason` is a short, stable word."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Interrupted(Exception):
    """A wait was given up because the process is stopping."""


def nearest(word: str, valid: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Return the valid name most like `word`, whatever its letter case, if any is close."""
    by_lower = {name.lower(): name for name in valid}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[close[0]] if close else None
