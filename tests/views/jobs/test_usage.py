"""The table, the CSV and the JSON of `poolstream usage`."""

from zoneinfo import ZoneInfo

from poolstream.core.periods import Calendar
from poolstream.core.usage import Period, UsageRow, UsageSums
from poolstream.views.jobs.usage import UsageReport

BERLIN = Calendar(ZoneInfo("Europe/Berlin"))
MARCH, APRIL = BERLIN.read("2026-03", 0), BERLIN.read("2026-04", 0)
ROWS = [
    UsageRow(MARCH, (None, 1.0), UsageSums(jobs=1, jobs_without_hours=1)),
    UsageRow(MARCH, ("=wren\x1b", 2.0), UsageSums(jobs=2, core_hours=1234.5)),
]
REPORT = UsageReport(ROWS, ["user", "RequestCpus"], MARCH, None, BERLIN)


def measured(period, group, core_hours, cpu_hours, measured_core_hours):
    sums = UsageSums(
        jobs=1,
        core_hours=core_hours,
        evicted_core_hours=1,
        cpu_hours=cpu_hours,
        measured_core_hours=measured_core_hours,
    )
    return UsageRow(period, (group,), sums)


MONTHS = [measured(APRIL, "a", 10, 5, 10), measured(MARCH, "b", 10, 1, 10), measured(MARCH, "a", 500, 81, 90)]
MONTHLY = UsageReport(MONTHS, ["group"], Period(MARCH.start, APRIL.end), "month", BERLIN)


def test_the_table_sums_what_is_known_and_leaves_the_rest_blank():
    title, _, *lines = REPORT.as_table().splitlines()
    assert title == "Jobs that finished from 2026-03-01 to 2026-03-31, both included (Europe/Berlin)"
    assert [line.split() for line in lines] == [
        ["=wren\\x1b", "2", "2", "1,234.50"],
        ["unknown", "1", "1"],
        ["total", "3", "1,234.50"],
    ]


def test_in_the_csv_a_name_is_no_formula_and_each_row_has_its_period():
    period = "2026-03,2026-03-01T00:00:00+01:00,2026-04-01T00:00:00+02:00,Europe/Berlin"
    assert REPORT.as_csv().splitlines() == [
        "user,RequestCpus,jobs,core_hours,committed_core_hours,evicted_core_hours,gpu_hours,"
        "lost_core_hours,cpu_efficiency,cpu_hours,measured_core_hours,period,period_start,period_end,time_zone",
        f"'=wren\\x1b,2,2,1234.500000,,,,,,,,{period}",
        f"unknown,1,1,,,,,,,,,{period}",
    ]


def test_a_total_efficiency_is_weighted_by_the_hours_that_were_measured():
    assert [line.split() for line in MONTHLY.as_table().splitlines()[2:]] == [
        ["2026-03", "a", "1", "500.00", "1.00", "90.0%"],
        ["2026-03", "b", "1", "10.00", "1.00", "10.0%"],
        ["2026-03", "total", "2", "510.00", "2.00", "82.0%"],
        ["2026-04", "a", "1", "10.00", "1.00", "50.0%"],
        ["total", "3", "520.00", "3.00", "79.1%"],
    ]


def test_the_json_names_the_whole_period_and_that_of_each_row():
    answer = MONTHLY.as_json()
    assert (answer["month"], answer["period"], answer["every"]) == (None, "2026-03-01/2026-04-30", "month")
    assert [row["period"] for row in answer["rows"]] == ["2026-03", "2026-03", "2026-04"]
    assert (answer["total"]["cpu_efficiency"], answer["total"]["lost_core_hours"]) == (87 / 110, 3)
    assert REPORT.as_json()["month"] == "2026-03"
