"""`Ganglia_KEY` and `Prometheus_KEY`: each store gets a definition's points under its own keywords."""

import pytest

from poolstream.core.errors import SetupError
from poolstream.core.points import as_dicts
from poolstream.sinks.sink import exported_to
from poolstream.streams.engine import Engine
from tests.helpers import batches_of, cli_here, loaded, pool_points, schedd, snapshot, write

ADS = [schedd("ap1", Jobs=2, Held=10, To="ganglia"), schedd("ap2", Jobs=3, Held=20, To="")]


@pytest.fixture
def stored(tmp_path):
    """Return what OpenSearch and OTLP get of some definitions, as sorted (name, labels, value)."""

    def run(*definitions, **settings):
        text = "\n".join(f'[ {fields}; TargetType = "Scheduler" ]' for fields in definitions)
        rules = loaded([write(tmp_path / "site", text)], **settings)
        assert rules.warnings == ()
        batches = batches_of(Engine(rules), snapshot(1000, ADS))

        def of(store):
            points = pool_points(point for batch in batches for point in as_dicts(exported_to(store, batch)))
            return sorted((point["name"], *point["labels"].values(), point["value"]) for point in points)

        return of("opensearch"), of("otlp")

    return run


SUM = 'Name = "jobs"; Value = Jobs; Aggregate = "SUM"'


def test_one_store_has_a_dimension_in_the_name_and_the_other_in_a_label(stored):
    opensearch, otlp = stored(SUM + '; ganglia_name = strcat(Name, "-jobs"); Prometheus_Labels = [schedd = Name]')
    assert opensearch == [("ap1-jobs", 2), ("ap2-jobs", 3)]
    assert otlp == [("jobs", "ap1", 2), ("jobs", "ap2", 3)]


@pytest.mark.parametrize(
    ("override", "otlp"),
    [
        ("Prometheus_Value = Held", [("other", 30)]),
        ("Prometheus_Scale = 2", [("other", 10)]),
        ('Prometheus_Aggregate = "MAX"', [("other", 3)]),
        ("Prometheus_Requirements = Jobs > 2", [("other", 3)]),
        ("Prometheus_Verbosity = 1", []),
        ('ExportMetric = "ganglia"', []),
        ("ExportMetric = To", [("other", 3)]),
    ],
)
def test_any_keyword_is_overridden_for_its_back_end_alone(stored, override, otlp):
    assert stored(f'{SUM}; Prometheus_Name = "other"; {override}') == ([("jobs", 5)], otlp)


def test_a_plain_definition_adds_to_the_sum_of_one_with_overrides(stored):
    held = 'Name = "jobs"; Value = Held; Aggregate = "SUM"'
    assert stored(SUM + '; Prometheus_Name = "other"', held)[0] == [("jobs", 35)]


def test_a_mistake_is_reported_once_and_at_its_line(tmp_path):
    text = '[ Name = "A"; Unit = "x"; TargetType = "Any";\n Ganglia_Nmae = "B";\n Prometheus_Aggregate = "median" ]'
    with pytest.raises(SetupError, match=r"site:3: .*'median' is none of"):
        loaded([write(tmp_path / "site", text)])
    lines = cli_here("defs", "check", tmp_path / "site", status=2).stdout.splitlines()
    assert "site:2: warning" in lines[1] and "Ganglia_Nmae is no keyword" in lines[1]
    assert lines[-1].endswith("1 error, 2 warnings")


def test_diff_sees_a_change_for_either_store(tmp_path):
    ads = write(tmp_path / "ads", '[ MyType = "Scheduler"; Name = "ap1"; Jobs = 2 ]')
    text = f'[ {SUM}; TargetType = "Scheduler"; Ganglia_Units = "a"; Prometheus_Units = "b" ]'
    for old in "ab":
        edited = write(tmp_path / "new", text.replace(f'"{old}"', '"c"'))
        printed = cli_here("defs", "diff", write(tmp_path / "old", text), edited, ads, status=1).stdout
        assert f'unit "{old}" -> "c"' in printed and "1 change, 1 stay" in printed


def test_a_unit_test_can_pick_a_stores_point(tmp_path):
    write(tmp_path / "site", f'[ {SUM}; TargetType = "Scheduler"; Prometheus_Scale = 10 ]')
    text = """
        version = 1
        defs = ["site"]
        [[test]]
        name = "scaled for one"
        [[test.snapshot]]
        ads = '[ MyType = "Scheduler"; Name = "ap1"; Jobs = 2 ]'
        expect = [{ name = "jobs", store = "opensearch", value = 2 }, { name = "jobs", store = "otlp", value = 20 }]
    """
    cli_here("defs", "test", write(tmp_path / "right.toml", text), "--cover")
    cli_here("defs", "test", write(tmp_path / "wrong.toml", text.replace("= 20", "= 2")), status=1)


def test_one_series_in_both_stores_is_no_duplicate(stored):
    assert stored('Name = "Jobs"; Prometheus_Value = Held') == (
        [("Jobs", 2), ("Jobs", 3)],
        [("Jobs", 10), ("Jobs", 20)],
    )
    held = 'Name = "jobs"; Value = Held; Aggregate = "SUM"'
    assert stored(SUM + '; Prometheus_Desc = "Jobs"', held) == ([("jobs", 35)], [("jobs", 35)])
    assert stored(SUM + '; Prometheus_Name = "other"', held)[1] == [("jobs", 30), ("other", 5)]
