"""The dashboards, on what the demo feed leaves in OpenSearch. Expected numbers come from the feed's own ads."""

import json
import re
from collections import Counter
from datetime import datetime
from fnmatch import fnmatch
from statistics import mean
from threading import Event

import pytest

from compose.demo.pools import HELD, IDLE, LANE_CORES, LANES, NORTH, POOLS, RUNNING
from compose.grafana import generate, queries
from poolstream.core.ads.types import DOCUMENT_KIND_NAMES
from poolstream.core.backoff import Backoff
from poolstream.core.documents import EPOCH_GAP, HISTORY_GAP
from poolstream.core.points import Batch, Family, Metric
from poolstream.core.workflows.document_types import WORKFLOW_TYPES
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.opensearch.sink import OpenSearchSink
from tests.compose.grafana import BOARDS, Dashboard, is_within_the_bucket_limit
from tests.services.prometheus import COMPOSE

WIDE = 86400 * 1000  # a bucket that holds every poll


@pytest.fixture
def show(demo, opensearch):
    return lambda name, **chosen: Dashboard(name, opensearch, demo.prefix, demo.now, **chosen)


@pytest.fixture
def polls(demo, opensearch):
    def times(pool, source):
        found = opensearch.documents(
            f"{demo.prefix}-metrics-*", name="poolstream.source.up", pool=pool.name, source=source
        )
        return sorted(int(datetime.fromisoformat(point["@timestamp"]).timestamp()) for point in found)

    return times


def test_the_files_are_what_the_generator_writes():
    assert {path: path.read_text() for path in generate.FOLDER.iterdir()} == generate.files()


@pytest.mark.parametrize("name", BOARDS)
def test_each_query_and_variable_returns_something(show, name):
    runs = [row for row in show("workflows").table("Workflows") if row["state"] == "running"]
    board = show(name, workflow=max(runs, key=lambda row: row["Progress"])["workflow"])  # not one that has just begun
    empty = [
        (panel["title"], target["refId"])
        for panel in board.board["panels"]
        for target in panel["targets"]
        for columns in [list(zip(*(values for _, values in board.rows(panel, target))))]
        if not columns or any(set(column) == {None} for column in columns)
    ]
    assert empty == []


def test_each_query_is_within_grafanas_bucket_limit(demo, opensearch):
    indices = opensearch.call("GET", f"{demo.prefix}-*/_settings/index.number_of_shards").values()
    shards = max(int(index["settings"]["index"]["number_of_shards"]) for index in indices)
    panels = [panel for board in BOARDS.values() for panel in board["panels"]]
    refused = [p["title"] for p in panels if not all(is_within_the_bucket_limit(t, shards) for t in p["targets"])]
    assert refused == []


@pytest.mark.parametrize(
    ("sizes", "shards", "within"),
    [((2949,), 1, True), ((2950,), 1, False), ((976,), 2, True), ((977,), 2, False), ((50, 20), 2, False)],
)
def test_the_bucket_limit(sizes, shards, within):
    query = queries.narrowed(queries.mean("*", by=" ".join(["pool"] * len(sizes))), *sizes)
    assert is_within_the_bucket_limit(query, shards) == within


def test_each_field_is_mapped(demo, opensearch):
    """A misspelt field would give a row of `(none)` or a sum of 0, not an error."""
    mapped = opensearch.call("GET", f"{demo.prefix}-*/_field_caps?fields=*")["fields"]
    targets = [target for board in BOARDS.values() for panel in board["panels"] for target in panel["targets"]]
    named = {part["field"] for t in targets for part in t["metrics"] + t["bucketAggs"] if "field" in part}
    named |= {field for target in targets for field in re.findall(r"(?:^|[ (])([\w.]+):", target["query"])}
    assert named - mapped.keys() == set()


def test_the_site_counts_each_pool_and_a_flocked_schedd_once(show, polls):
    site, newest = show("site"), {pool: polls(pool, "collector")[-1] for pool in POOLS}
    queued = [job for pool, time in newest.items() for job in pool.queue(time)]
    assert "ap1.example.org" in show("site", pools="demo-south").chart("Running jobs by schedd")
    assert site.stat("Cores") == sum(pool.hosts for pool in POOLS) * LANES * LANE_CORES
    assert site.stat("Claimed cores") == sum(job["RequestCpus"] for job in queued if job["JobStatus"] == RUNNING)
    counts = Counter(job["JobStatus"] for job in queued)
    assert [site.stat(f"{s} jobs") for s in ("Running", "Idle", "Held")] == [counts[s] for s in (RUNNING, IDLE, HELD)]
    assert site.stat("Answered") == 1


@pytest.mark.parametrize("step", [60, 420, WIDE])
def test_levels_do_not_depend_on_the_bucket(show, step):
    by_pool = {name: set(line.values()) for name, line in show("site").chart("Cores by pool", step).items()}
    assert by_pool == {pool.name: {pool.hosts * LANES * LANE_CORES} for pool in POOLS}
    states = show("pool", pool=NORTH.name).chart("Cores by state", step)
    totals = [sum(line[time] for line in states.values()) for time in states["claimed"]]
    assert totals and totals == pytest.approx([NORTH.hosts * LANES * LANE_CORES] * len(totals))


def test_the_queue_is_summed_over_groups_and_schedds_and_marked_where_it_is_partial(show, polls):
    jobs, times = show("jobs", pool=NORTH.name), polls(NORTH, "queue")
    lines = jobs.chart("Jobs by status")
    partial = lines["share that answered"]
    assert set(partial.values()) == {0.5} and len(partial) < len(times)
    for time in times:
        idle = sum(job["JobStatus"] == IDLE for job in NORTH.queue(time))
        assert lines["idle"][time] < idle if time in partial else lines["idle"][time] == idle
    assert [*jobs.chart("Jobs by status", WIDE)["idle"].values()] == [pytest.approx(mean(lines["idle"].values()))]


def test_each_finished_job_has_one_outcome_and_its_hours(show, polls):
    jobs, times = show("jobs", pool=NORTH.name), polls(NORTH, "history")
    finished = NORTH.finished(times[0] - 300, times[-1])
    outcomes = Counter(
        "removed" if j["JobStatus"] == 3 else "failed" if j["ExitCode"] else "succeeded" for j in finished
    )
    assert Counter({name: sum(line.values()) for name, line in jobs.chart("Finished jobs").items()}) == outcomes
    hours = sum(job["RequestCpus"] * job["RemoteWallClockTime"] for job in finished) / 3600
    assert sum(row["Core hours"] for row in jobs.table("Usage by group")) == pytest.approx(hours)


def test_lost_hours_and_failed_transfers_are_those_of_the_jobs(show, polls):
    jobs, times = show("jobs", pool=NORTH.name), polls(NORTH, "epochs")
    finished = NORTH.finished(times[0] - 300, times[-1])
    kept = {j["GlobalJobId"]: j["CommittedTime"] if j["JobStatus"] == 4 else 0 for j in finished}
    lost = sum(j["RequestCpus"] * (j["RemoteWallClockTime"] - kept[j["GlobalJobId"]]) for j in finished) / 3600
    for by in ("site", "host"):
        assert sum(row["Lost core hours"] for row in jobs.table(f"Lost hours by {by}")) == pytest.approx(lost)
    assert sum(sum(line.values()) for line in jobs.chart("Lost core hours by cause").values()) == pytest.approx(lost)
    failed = sum(j["CommittedTime"] < j["RemoteWallClockTime"] and j["QDate"] % 2 for j in finished)
    assert sum(sum(line.values()) for line in jobs.chart("Failed transfers by endpoint").values()) == failed > 0
    assert sum(row["Files"] for row in jobs.table("Transfers by endpoint")) == len(finished) + failed


def test_a_sub_workflow_is_not_counted_beside_its_root(show, demo, opensearch):
    everything = [document["attrs"] for document in opensearch.documents(f"{demo.prefix}-workflow-*")]
    attempts = [document["attrs"] for document in opensearch.documents(f"{demo.prefix}-workflow_job-*")]
    roots = [workflow for workflow in everything if "parent" not in workflow]
    (row,) = show("workflows").table("Usage by user")
    assert row["Workflows"] == len(roots) < len(everything)
    assert row["Jobs succeeded"] == sum(job["state"] == "succeeded" for job in attempts)
    assert show("workflows").stat("Running workflows") == sum(root["state"] == "running" for root in roots) > 0


def test_the_managers_totals_and_diagnoses(show):
    board = show("managers")
    assert (board.stat("Managers up"), board.stat("Managers down")) == (3, 0)
    found = {(row["project"], row["diagnosis"]) for row in board.table("Diagnoses")}
    assert found == {("too-large", "fits_no_worker"), ("too-large", "waiting_beside_idle_workers")}


def test_a_passing_state_a_repeat_an_odd_name_and_a_missing_label(opensearch, unique):
    sink, pool, start = OpenSearchSink(OpenSearch(endpoint=opensearch.url, index_prefix=unique)), 'a" OR b*', 1800000000

    def write(pool, source, time, name, *points):
        rows = [(name, *point) for point in points] + [("poolstream.source.up", {"source": source}, 1)]
        families = [Family(Metric(name, "gauge", tuple(labels.items())), [pool], [v]) for name, labels, v in rows]
        assert not sink.send(Batch(pool, source, time, families), Backoff("OpenSearch", Event()))

    write(pool, "collector", start, "htcondor.pool.cores", ({"state": "claimed"}, 6), ({"state": "draining"}, 4))
    for _ in range(2):
        write(pool, "collector", start + 60, "htcondor.pool.cores", ({"state": "claimed"}, 10))
    write("b", "collector", start, "htcondor.pool.cores", ({"state": "claimed"}, 1000))
    write(pool, "queue", start, "htcondor.queue.jobs", ({"status": "idle"}, 7))
    opensearch.call("POST", f"{unique}-*/_refresh")
    states = Dashboard("pool", opensearch, unique, start + 90, pool=pool).chart("Cores by state", 600)
    assert {state: line[start] for state, line in states.items() if line[start]} == {"claimed": 8, "draining": 2}
    groups = Dashboard("jobs", opensearch, unique, start + 90, pool=pool).chart("Idle jobs by group")
    assert groups == {"(none)": {start: 7}}


def test_there_is_an_index_pattern_for_each_kind(demo, opensearch):
    lines = (COMPOSE / "index-patterns.ndjson").read_text().splitlines()
    titles = [json.loads(line)["attributes"]["title"] for line in lines]
    kinds = {*DOCUMENT_KIND_NAMES, *WORKFLOW_TYPES, HISTORY_GAP, EPOCH_GAP, "metrics"}
    assert sorted(titles) == sorted(f"poolstream-{kind}-*" for kind in kinds)
    for index in opensearch.call("GET", f"{demo.prefix}-*/_alias"):
        assert sum(fnmatch(index.replace(demo.prefix, "poolstream"), title) for title in titles) == 1
