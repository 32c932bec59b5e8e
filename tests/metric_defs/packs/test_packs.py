import json

from poolstream.core.config import Pool
from poolstream.core.points import as_dicts
from poolstream.producers.htcondor.projection import collector_queries
from poolstream.streams.engine import Engine
from tests.helpers import ROOT, batches_of, cli, loaded, slot, snapshot, write
from tests.metric_defs.packs.reference import renewed


def test_each_definition_of_each_pack_is_reached_by_a_test_that_passes():
    report = json.loads(cli("defs", "test", ROOT / "tests/metric_defs/packs", "--cover", "--format=json").stdout)
    packs = [f"builtin:{path.stem}" for path in (ROOT / "metric_defs/packs").glob("*.metrics")]
    assert (report["definitions"], report["unreached"]) == (len(loaded(packs, verbosity=99).definitions), [])


def test_the_manual_lists_the_packs_as_they_are():
    pages = renewed()
    assert {page.name for page in pages} == {"metrics.md", "managers.md", "viewing.md"}
    for page, text in pages.items():
        assert page.read_text() == text, "run: .venv/bin/python -m tests.metric_defs.packs.reference"


def test_slots_that_were_published_without_their_health_still_have_cores(tmp_path):
    own = write(tmp_path / "own", '[ Name = "Sick"; Value = !Healthy; Aggregate = "SUM"; TargetType = "Machine" ]')
    [asked] = (query.projection for query in collector_queries(loaded(), Pool(), False) if query.table == "Startd")
    assert "Healthy" in asked

    parts = snapshot(1000, [slot(State="Unclaimed", Cpus=4)], projection=asked - {"Healthy"})
    batches = batches_of(Engine(loaded(["builtin:htcondor", own])), parts)
    values = {point["name"]: point["value"] for batch in batches for point in as_dicts(batch)}
    assert values["htcondor.pool.cores"] == 4
    assert values["poolstream.definitions.blind"] == 1 and "Sick" not in values
