"""The table and the CSV of `poolstream usage`."""

from poolstream.views.jobs.usage import UsageReport


def row(key, jobs, core_hours):
    unknown = dict.fromkeys(["committed_core_hours", "evicted_core_hours", "gpu_hours"])
    return {"key": key, "jobs": jobs, "core_hours": core_hours, **unknown}


REPORT = UsageReport(["user", "RequestCpus"], [row(["=wren\x1b", 2.0], 2, 1234.5), row([None, 1.0], 1, None)])


def test_the_table_sums_what_is_known_and_leaves_the_rest_blank():
    assert [line.split() for line in REPORT.as_table().splitlines()[1:]] == [
        ["=wren\\x1b", "2", "2", "1,234.50"],
        ["unknown", "1", "1"],
        ["total", "3", "1,234.50"],
    ]


def test_in_the_csv_a_name_is_no_formula():
    assert REPORT.as_csv().splitlines() == [
        "user,RequestCpus,jobs,core_hours,committed_core_hours,evicted_core_hours,gpu_hours",
        "'=wren\\x1b,2,2,1234.500000,,,",
        "unknown,1,1,,,,",
    ]
