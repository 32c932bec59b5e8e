"""Times and durations as users write them. Times are epoch seconds, and UTC where no zone is given."""

import re
import time
from datetime import UTC, datetime
from typing import Any

LATEST_TIME = 2**33  # in the year 2242; OTLP's nanoseconds would overflow not long after
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = re.compile(r"(\d+) ?([smhdw])")


def valid_time(value: Any) -> Any:
    """Return a value from an ad if it is a time, and else None."""
    return value if type(value) in (int, float) and 0 < value < LATEST_TIME else None


def parse_duration(text: str) -> int:
    """Return the seconds in a text such as "5m", or raise ValueError."""
    match = _DURATION.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a duration such as 90s, 5m, 12h, 7d or 2w")
    count, unit = match.groups()
    return int(count) * _SECONDS[unit]


def format_duration(seconds: int) -> str:
    """Write a duration as the config takes it, in the largest unit that divides it."""
    for unit in "dhm":
        if seconds and seconds % _SECONDS[unit] == 0:
            return f"{seconds // _SECONDS[unit]}{unit}"
    return f"{seconds}s"


def parse_time(text: str, now: int | None = None) -> int:
    """Read epoch seconds or ISO 8601; given `now`, also "now" and a duration, which means that long ago."""
    text = text.strip()
    if now is not None and text == "now":
        return now
    if now is not None and _DURATION.fullmatch(text):
        return max(0, now - parse_duration(text))
    try:
        if re.fullmatch(r"\d+(\.\d+)?", text):
            seconds = int(text.partition(".")[0])
        else:
            moment = datetime.fromisoformat(text)
            if moment.tzinfo is None:
                moment = moment.replace(tzinfo=UTC)
            seconds = int(moment.timestamp())
    except ValueError:
        relative = "" if now is None else ", nor an age such as 7d"
        raise ValueError(f"{text!r} is neither epoch seconds nor ISO 8601 (2026-03-01T12:00Z){relative}") from None
    if not 0 <= seconds < LATEST_TIME:
        raise ValueError(f"{text!r} is not between the years 1970 and 2242; epoch times are in seconds")
    return seconds


def format_time(seconds: float) -> str:
    """Write epoch seconds in ISO 8601, in UTC."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
