"""The stretch of time that an index holds, and how its name says that."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from poolstream.core.config_values import DAY

# The most that an index of each period holds, from the shortest to the longest.
SECONDS = {"day": DAY, "half_month": 16 * DAY, "month": 31 * DAY}

_LAST_OF_FIRST_HALF = 15
_NAME = re.compile(r"(?P<kind>[a-z_]+)-(?P<year>\d{4})\.(?P<month>\d\d)(?:\.(?P<part>\d\d|h1|h2))?")


@dataclass(frozen=True)
class DatedIndex:
    kind: str
    period: str
    end: float  # it holds only what is earlier


def suited_to(retention: int) -> str:
    """Return the longest period that keeps data at most about half as long again as was asked for."""
    if retention >= 60 * DAY:
        return "month"
    if retention >= 30 * DAY:
        return "half_month"
    return "day"


def suffix(period: str, time: int) -> str:
    """Return the end of the name of the index that holds a time."""
    date = datetime.fromtimestamp(time, UTC)
    month = date.strftime("%Y.%m")
    if period == "month":
        return month
    if period == "half_month":
        half = "h1" if date.day <= _LAST_OF_FIRST_HALF else "h2"
        return f"{month}.{half}"
    return f"{month}.{date.day:02}"


def parse(prefix: str, index: str) -> DatedIndex | None:
    """Return None for a name that the sink does not give."""
    if not index.startswith(f"{prefix}-"):
        return None
    match = _NAME.fullmatch(index.removeprefix(f"{prefix}-"))
    if match is None:
        return None
    try:
        period, end = _period_and_end(int(match["year"]), int(match["month"]), match["part"])
    except (ValueError, OverflowError):  # there is no such date
        return None
    return DatedIndex(match["kind"], period, end.timestamp())


def _period_and_end(year: int, month: int, part: str | None) -> tuple[str, datetime]:
    start = datetime(year, month, 1, tzinfo=UTC)
    next_month = (start + timedelta(days=31)).replace(day=1)
    if part is None:
        return "month", next_month
    if part == "h1":
        return "half_month", start + timedelta(days=_LAST_OF_FIRST_HALF)
    if part == "h2":
        return "half_month", next_month
    return "day", start.replace(day=int(part)) + timedelta(days=1)
