"""A definition that is written afterwards: replayed from the archive, and tried on its ads."""

import json

import pytest

from tests.helpers import DATA, RECORDINGS, parse_points, slot, values, write
from tests.services.site import Site
from tests.sinks.archive import MIDNIGHT, Shelf, poll

BY_KERNEL = '[ Name = "ByKernel"; Value = Cpus; Labels = [kernel = Kernel]; Aggregate = "SUM"; TargetType = "Machine" ]'
INPUTS = [RECORDINGS, DATA / "schedd/queue-1.long.gz", DATA / "epochs/history.gz", DATA / "epochs/epoch_history"]


def printed(result):
    """Points and documents, but for the figures that a replay measures of itself."""
    return sorted(line for line in result.stdout.splitlines() if '"name":"poolstream.' not in line)


@pytest.fixture
def shelf(tmp_path):
    """Whole polls at 0 and 15 minutes, and projected ones between."""
    shelf = Shelf(tmp_path, **{"sinks.file": {}})
    for minute in range(0, 20, 5):
        whole = minute % 15 == 0
        ads = [slot(Cpus=4 + minute, **({"Kernel": "6.1"} if whole else {}))]
        shelf.store(poll(MIDNIGHT + 60 * minute, ads, projection=None if whole else ["MyType", "Name", "Cpus"]))
    return shelf


def test_a_replay_from_the_archive_gives_what_ran_live(tmp_path):
    pool = {"files": INPUTS, "workflows": {"folders": [DATA / "invented-grid"]}}
    tables = {"sinks.file": {"documents": True}, "pools.north": pool, "producer": {"state_folder": "state"}}
    shelf = Shelf(tmp_path, **tables)
    live = printed(shelf.cli("run", "--once"))
    assert {"startd", "job", "attempt", "workflow", "gauge", "rate"} <= {json.loads(line)["kind"] for line in live}
    assert printed(shelf.cli("replay", "--sink=file")) == live


def test_a_replay_from_kafka_fills_an_archive_that_gives_the_same(tmp_path, unique, kafka):
    sinks = {"archive": {"path": "archive"}, "file": {"documents": True}}
    with Site(tmp_path, unique, kafka, pools={"north": {"files": INPUTS}}, sinks=sinks) as site:
        site.cli("produce")
        from_kafka = printed(site.cli_here("replay", "--from=0"))
        assert len(from_kafka) > 100 and printed(site.cli_here("replay", "--archive", "--sink=file")) == from_kafka


def test_an_attribute_that_was_not_projected_is_computed_at_the_whole_snapshots(shelf):
    result = shelf.cli("replay", "--defs", write(shelf.folder / "new.metrics", BY_KERNEL))
    assert list(values(parse_points(result.stdout)).values()) == [4, 19]
    assert "at a resolution of 15m, in 2 snapshots" in result.stderr
    assert shelf.query("SELECT min, mean, max FROM points_daily WHERE name = 'ByKernel'") == [(4, 11.5, 19)]


def test_replace_corrects_the_points_and_their_roll_ups(shelf):
    shelf.cli("replay", "--defs", write(shelf.folder / "new.metrics", BY_KERNEL))
    corrected = BY_KERNEL.replace("kernel = Kernel", 'kernel = strcat("v", Kernel)').replace("= Cpus", "= 2 * Cpus")
    shelf.cli("replay", "--defs", write(shelf.folder / "new.metrics", corrected), "--replace")
    for view, column in (("points", "value"), ("points_hourly", "max"), ("points_daily", "max")):
        sql = f"SELECT labels['kernel'], max({column}) FROM {view} WHERE name = 'ByKernel' GROUP BY ALL"
        assert shelf.query(sql) == [("v6.1", 38)]


def test_the_defs_commands_take_their_ads_from_it(shelf, program):
    new = write(shelf.folder / "new.metrics", BY_KERNEL)
    typo = write(shelf.folder / "typo.metrics", BY_KERNEL.replace("Cpus", "Cpuss"))
    archive = ("--config", shelf.config, "--archive")
    assert program("defs", "check", new, *archive).out[-1] == "1 definition, 1 series, 0 errors, 0 warnings"
    assert "did you mean Cpus?" in program("defs", "check", typo, *archive, status=1).out[0]
    for at, cores in ((), 19), (("--at", MIDNIGHT + 899), 4):
        answer = program("defs", "explain", "ByKernel", "--defs", new, *archive, *at, "--format=json").json
        assert [point["value"] for point in answer["points"]] == [cores]
    assert "1 vanish" in program("defs", "diff", new, typo, *archive, status=1).out[-1]
    assert "its first is of" in program("defs", "check", new, *archive, "--at=2026-01-01", status=2).err[-1]
    assert "--config" in program("defs", "check", new, "--archive", status=2).err[-1]
