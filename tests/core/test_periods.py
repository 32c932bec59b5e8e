"""The periods that `--month`, `--from`, `--to`, `--every` and `--time-zone` ask for."""

from datetime import datetime
from itertools import pairwise

import pytest

from poolstream.core.errors import SetupError
from poolstream.core.periods import Calendar, chosen_period, time_zone
from poolstream.core.usage import Period


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


NOW = seconds("2026-04-30T23:30Z")  # it is May in Berlin


def chosen(zone="UTC", month=None, start=None, end=None):
    return chosen_period(Calendar(time_zone(zone)), NOW, month, start, end)


def pieces(zone, start, end, every):
    """Return each period's name and hours."""
    calendar = Calendar(time_zone(zone))
    periods = [Period(*ends) for ends in pairwise(calendar.boundaries(chosen(zone, None, start, end), every))]
    return [(calendar.name(period), (period.end - period.start) / 3600) for period in periods]


@pytest.mark.parametrize(
    ("options", "start", "end"),
    [
        ({}, "2026-04-01T00:00Z", "2026-05-01T00:00Z"),
        ({"zone": "Europe/Berlin"}, "2026-04-30T22:00Z", "2026-05-31T22:00Z"),
        ({"month": "2026-3", "zone": "Europe/Berlin"}, "2026-02-28T23:00Z", "2026-03-31T22:00Z"),
        ({"month": "2025-12"}, "2025-12-01T00:00Z", "2026-01-01T00:00Z"),
        ({"start": "2026-03-01", "end": "2026-03-31"}, "2026-03-01T00:00Z", "2026-04-01T00:00Z"),
        ({"start": "20260301", "end": " 2026-3-1 "}, "2026-03-01T00:00Z", "2026-03-02T00:00Z"),
        ({"start": "2024-01", "end": "2024-02"}, "2024-01-01T00:00Z", "2024-03-01T00:00Z"),
        ({"start": "2024", "end": "2024"}, "2024-01-01T00:00Z", "2025-01-01T00:00Z"),
        ({"start": "2026-04-02"}, "2026-04-02T00:00Z", "2026-05-01T00:00Z"),
        ({"end": "2026-03-15"}, "2026-03-01T00:00Z", "2026-03-16T00:00Z"),
        ({"end": "2026-04-01T00:00"}, "2026-03-01T00:00Z", "2026-04-01T00:00Z"),
        ({"start": "7d", "end": "now"}, "2026-04-23T23:30Z", "2026-04-30T23:30Z"),
        ({"start": "1772323200", "end": "1772323260"}, "2026-03-01T00:00Z", "2026-03-01T00:01Z"),
        (
            {"start": "2026-03-01 06:00", "end": "2026-03-02T06:00Z", "zone": "Asia/Kolkata"},
            "2026-03-01T00:30Z",
            "2026-03-02T06:00Z",
        ),
    ],
)
def test_the_options_mean_what_a_person_does(options, start, end):
    assert chosen(**options) == (seconds(start), seconds(end))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"month": "2026-03", "end": "2026-04"}, "either --month, or --from and --to"),
        ({"month": "2026-13"}, "--month is '2026-13'; it must be a year and a month"),
        ({"start": "2026-03-02", "end": "2026-03-01"}, "--from 2026-03-02 is not before --to 2026-03-01"),
        ({"start": "2027"}, "--from 2027 is not before the end of today"),
        ({"end": "2026-02-30"}, "--to is '2026-02-30'; day"),
        ({"end": "9999-12-31"}, "the year must be from 1970"),
        ({"start": "03/01/2026"}, "--from is '03/01/2026'; write a day"),
        ({"start": "202603"}, "write a day"),
        ({"start": ""}, "write a day"),
        ({"start": "2026-03-29T02:30", "zone": "Europe/Berlin"}, "skip or repeat that time"),
        ({"start": "2025-10-26T02:30", "zone": "Europe/Berlin"}, "skip or repeat that time"),
        ({"zone": "europe/berlin"}, "did you mean Europe/Berlin"),
        ({"zone": "New York"}, "did you mean America/New_York"),
        ({"zone": "../zone.tab"}, "use an IANA name"),
    ],
)
def test_a_wrong_option_is_named(options, said):
    with pytest.raises(SetupError, match=said):
        chosen(**options)


@pytest.mark.parametrize(
    ("zone", "first", "last", "hours"),
    [
        ("Europe/Berlin", "2026-03-28", "2026-03-30", [24, 23, 24]),
        ("America/Chicago", "2026-10-31", "2026-11-02", [24, 25, 24]),
        ("America/Santiago", "2026-09-05", "2026-09-07", [24, 23, 24]),  # its clocks skip midnight
        ("America/Havana", "2025-11-01", "2025-11-03", [24, 25, 24]),  # and these repeat it
        ("Pacific/Apia", "2011-12-29", "2011-12-31", [24, 24]),
    ],
)
def test_a_day_is_as_long_as_the_clocks_make_it(zone, first, last, hours):
    names, lengths = zip(*pieces(zone, first, last, "day"))
    assert (names[0], names[-1], list(lengths)) == (first, last, hours)


def test_weeks_begin_on_monday_and_a_short_period_is_named_by_its_ends():
    assert pieces("UTC", "2026-03-01", "2026-03-10", "week") == [
        ("2026-03-01", 24),
        ("2026-03-02/2026-03-08", 168),
        ("2026-03-09/2026-03-10", 48),
    ]
    assert pieces("UTC", "2026-01-30", "2026-03-01T06:00", "month") == [
        ("2026-01-30/2026-01-31", 48),
        ("2026-02", 672),
        ("2026-03-01T00:00:00+00:00/2026-03-01T06:00:00+00:00", 6),
    ]


def test_too_many_periods_are_refused():
    assert len(pieces("UTC", "2016", "2025", "day")) == 3653
    with pytest.raises(SetupError, match="more than 4,000 periods"):
        pieces("UTC", "1970", "2200", "day")
