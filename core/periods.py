"""Days, weeks and months in a time zone: as users write them, as boundaries in epoch seconds, and as names."""

import re
from datetime import date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from poolstream.core.errors import SetupError, nearest
from poolstream.core.times import parse_time
from poolstream.core.usage import Period

Unit = Literal["day", "week", "month", "year"]

MOST_PERIODS = 4000  # ten years of days
_YEARS = range(1970, 2242)
_CALENDAR_DATE = re.compile(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?))?)?|(\d{4})(\d\d)(\d\d)")
_TIME_OF_DAY = re.compile(r"\d{4}-?\d\d-?\d\d[T ]\d\d.*")
_EPOCH_OR_AGE = re.compile(r"0|\d{9,}(\.\d+)?|now|\d+ ?[smhdw]")


def time_zone(name: str) -> ZoneInfo:
    known = available_timezones()
    if name in known:
        return ZoneInfo(name)
    by_city = {zone.rpartition("/")[2].lower(): zone for zone in sorted(known)}
    close = by_city.get(name.lower().replace(" ", "_")) or nearest(name, known, cutoff=0.8)
    hint = f"did you mean {close}?" if close else "use an IANA name, such as Europe/Berlin or America/Chicago"
    raise SetupError(f"--time-zone {name!r} is unknown; {hint}")


def _first_day(day: date, unit: Unit) -> date:
    """Return the first day of the unit that holds a day. A week begins on Monday."""
    if unit == "week":
        return day - timedelta(days=day.weekday())
    if unit == "month":
        return day.replace(day=1)
    if unit == "year":
        return day.replace(month=1, day=1)
    return day


def _next_first_day(day: date, unit: Unit) -> date:
    longest = {"day": 1, "week": 7, "month": 31, "year": 366}[unit]
    return _first_day(_first_day(day, unit) + timedelta(days=longest), unit)


class Calendar:
    """The calendar of one time zone, in which a day may have 23 or 25 hours."""

    def __init__(self, zone: ZoneInfo) -> None:
        self.zone = zone

    def _day_of(self, seconds: int) -> date:
        return datetime.fromtimestamp(seconds, self.zone).date()

    def _start_of(self, day: date) -> int:
        """Where the clocks skip midnight this is the moment that they do, and where they repeat it, the first."""
        return int(datetime.combine(day, time(), self.zone).timestamp())

    def _whole(self, unit: Unit, day: date) -> Period:
        return Period(self._start_of(_first_day(day, unit)), self._start_of(_next_first_day(day, unit)))

    def around(self, unit: Unit, seconds: int) -> Period:
        """Return the day, week, month or year that holds a time."""
        return self._whole(unit, self._day_of(seconds))

    def read(self, text: str, now: int) -> Period:
        """Return the year, month or day that a text names, or a moment, with no length. Raise ValueError."""
        text = text.strip()
        if _EPOCH_OR_AGE.fullmatch(text):
            moment = parse_time(text, now)
            return Period(moment, moment)
        if _TIME_OF_DAY.fullmatch(text):
            moment = self._read_time_of_day(text)
            return Period(moment, moment)
        match = _CALENDAR_DATE.fullmatch(text)
        if match is None:
            raise ValueError("write a day (2026-03-31), a month (2026-03), a time (2026-03-31T12:00) or an age (7d)")
        numbers = [int(number) for number in match.groups() if number]
        units: tuple[Unit, ...] = ("year", "month", "day")
        year, month, day = [*numbers, 1, 1][:3]
        _check_year(year)
        return self._whole(units[len(numbers) - 1], date(year, month, day))

    def _read_time_of_day(self, text: str) -> int:
        moment = datetime.fromisoformat(text)
        _check_year(moment.year)
        if moment.tzinfo is not None:
            return int(moment.timestamp())
        moment = moment.replace(tzinfo=self.zone)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise ValueError(f"the clocks of {self.zone.key} skip or repeat that time, so add its offset from UTC")
        return int(moment.timestamp())

    def boundaries(self, whole: Period, every: Unit | None) -> tuple[int, ...]:
        """Cut a period where each day, week or month begins. The first and last pieces may be short."""
        if every is None:
            return (whole.start, whole.end)
        found = [whole.start]
        day = self._day_of(whole.start)
        while found[-1] < whole.end:
            if len(found) > MOST_PERIODS:
                raise SetupError(f"--every {every} gives more than {MOST_PERIODS:,} periods; ask for a shorter time")
            day = _next_first_day(day, every)
            boundary = min(self._start_of(day), whole.end)
            if boundary > found[-1]:  # a zone that moves over the date line skips a day
                found.append(boundary)
        return tuple(found)

    def iso(self, seconds: int) -> str:
        """Write a time in ISO 8601, with this zone's offset."""
        return datetime.fromtimestamp(seconds, self.zone).isoformat()

    def is_whole(self, unit: Unit, period: Period) -> bool:
        """Say whether a period is exactly one day, week, month or year."""
        return period == self.around(unit, period.start)

    def has_whole_days(self, period: Period) -> bool:
        return all(self.around("day", seconds).start == seconds for seconds in period)

    def ends(self, period: Period) -> tuple[str, str]:
        """Return what `--from` and `--to` would be for a period: its first and last day, or else two times."""
        if self.has_whole_days(period):
            return self._day_of(period.start).isoformat(), self._day_of(period.end - 1).isoformat()
        return self.iso(period.start), self.iso(period.end)

    def name(self, period: Period) -> str:
        """Name a month as 2026-03, a day as 2026-03-02, and any other period as 2026-03-02/2026-03-08."""
        first, last = self.ends(period)
        if self.is_whole("month", period):
            return first.removesuffix("-01")
        if first == last:
            return first
        return f"{first}/{last}"


def _check_year(year: int) -> None:
    if year not in _YEARS:
        raise ValueError(f"the year must be from {_YEARS[0]} to {_YEARS[-1]}")


def _read_option(calendar: Calendar, option: str, text: str, now: int) -> Period:
    try:
        return calendar.read(text, now)
    except ValueError as error:
        raise SetupError(f"{option} is {text!r}; {error}") from None


def chosen_period(calendar: Calendar, now: int, month: str | None, start: str | None, end: str | None) -> Period:
    """Return the period that `--month`, or `--from` and `--to`, ask for. With none of them it is this month."""
    if month is not None:
        if start is not None or end is not None:
            raise SetupError("give either --month, or --from and --to")
        if not re.fullmatch(r"\d{4}-(0?[1-9]|1[0-2])", month.strip()):
            raise SetupError(f"--month is {month!r}; it must be a year and a month, such as 2026-03")
        return _read_option(calendar, "--month", month, now)
    if start is None and end is None:
        return calendar.around("month", now)

    last = calendar.around("day", now) if end is None else _read_option(calendar, "--to", end, now)
    if start is not None:
        first = _read_option(calendar, "--from", start, now)
    else:
        first = calendar.around("month", min(last.start, last.end - 1))
    if first.start >= last.end:
        raise SetupError(f"--from {start} is not before {'the end of today' if end is None else f'--to {end}'}")
    return Period(first.start, last.end)
