"""Days, by which the archive is filed, and times in its tables. All are in UTC."""

from collections.abc import Sequence
from datetime import date, timedelta

import pyarrow as pa

from poolstream.core.config_values import DAY

HOUR = 3600
TIMESTAMP = pa.timestamp("us", "UTC")
_FIRST_DAY = date(1970, 1, 1)


def day_of(time: float) -> date:
    return _FIRST_DAY + timedelta(days=time // DAY)


def start_of(day: date) -> int:
    return (day - _FIRST_DAY).days * DAY


def end_of(day: date) -> int:
    """Return the start of the next day."""
    return start_of(day) + DAY


def timestamps(times: Sequence[int | None]) -> pa.Array:
    """Turn epoch seconds into a column."""
    return pa.array(times, pa.timestamp("s", "UTC")).cast(TIMESTAMP)
