import json
import signal
import threading
import time
from datetime import UTC, datetime

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from poolstream.core.points import as_dicts
from poolstream.metric_defs.lineage import name_glob
from tests.helpers import parse_points, points_of, rules, schedd, snapshot, values, write
from tests.services.gate import HttpGate
from tests.services.site import Site, stored_points

IDLE = '[ Name = "Idle"; TargetType = "Scheduler" ]\n'
RATE = '[ Name = "Starts"; Value = Jobs; Derivative = true; Aggregate = "SUM"; TargetType = "Scheduler" ]\n'
WRONG = '[ Name = strcat("Team", Team); Value = Idle; Aggregate = "SUM"; TargetType = "Scheduler" ]\n'
RIGHT = WRONG.replace("Value = Idle;", 'Value = 2 * Idle; Requirements = Team != "test";')
START = int(time.time()) // 60 * 60 - 2 * 86400


def at(minute):
    return START + 60 * minute


def ads(n):
    return [schedd(Jobs=n * n, Idle=n, Team="owl", LastHeardFrom=at(n)), schedd("ap2", Jobs=n, Idle=1, Team="test")]


def minutes(numbers, **how):
    return [snapshot(at(n), ads(n), **how) for n in numbers]


def between(first, last, points):
    return [point for point in points if at(first) <= point["time"] <= at(last)]


@pytest.fixture
def site(tmp_path, unique, kafka, opensearch):
    sinks = {"opensearch": {"endpoint": opensearch.url, "index_prefix": unique}}
    with Site(tmp_path, unique, kafka, IDLE + WRONG, kafka_settings={"partitions": 1}, sinks=sinks) as running:
        running.stored = lambda: values(stored_points(opensearch, unique))
        yield running


def test_a_new_rate_is_backfilled_beside_the_live_pipeline_just_as_it_would_have_been_live(
    site, tmp_path, unique, kafka
):
    site.publish(*minutes(range(60)))
    site.start("stream")
    site.start("sink opensearch")
    done, flowed = threading.Event(), []

    def flow():
        while not done.wait(0.3):
            flowed.append(60 + len(flowed))
            site.publish(*minutes(flowed[-1:]))

    live = threading.Thread(target=flow)
    live.start()
    try:
        iso = datetime.fromtimestamp(at(40), UTC).isoformat()
        result = site.cli("replay", "--from", iso, "--to", at(55), "--defs", write(tmp_path / "new", RATE))
    finally:
        done.set()
        live.join()
    assert "16 snapshots" in result.stderr and "opensearch: 16 written, 0 rejected" in result.stderr
    site.drain("stream", "sink-opensearch")

    (tmp_path / "twin").mkdir()
    with Site(tmp_path / "twin", f"{unique}b", kafka, RATE) as twin:
        twin.publish(*minutes(range(60)))
        twin.start("stream")
        twin.drain("stream")
    everything = minutes([*range(60), *flowed])
    assert flowed and site.stored() == values(points_of(IDLE + WRONG, *everything) + between(40, 55, twin.points()))
    assert kafka.groups(unique + ".") == {f"{unique}.stream", f"{unique}.sink-opensearch"}


@pytest.mark.parametrize("how", ["config", "defs", "metric"])
def test_replace_corrects_a_definition_only_where_it_recomputed_in_full(site, tmp_path, how):
    north, south = minutes(range(8)), minutes(range(8), pool="south")
    site.publish(*north[:3], north[3][:-1], *minutes([4], projection=["idle"]), *north[5:], *south)
    site.cli("replay", "--from=3d", "--pool=south")
    dumps = tmp_path / "dumps"
    for n in range(8):  # gives minutes 3 and 4 their old points too
        write(dumps / f"{n}.json", json.dumps(ads(n)))
    site.cli("replay", "--pool=north", "--files", dumps)
    before = site.stored()
    assert before == values(points_of(IDLE + WRONG, *north, *south))

    options = ["--from", at(2), "--to", at(6), "--pool=north", "--replace"]
    if how == "defs":
        options += ["--defs", write(tmp_path / "fixed", RIGHT)]
    else:
        site.metrics.write_text(IDLE + RIGHT)
        options += ["--metric=Team*"] * (how == "metric")
    dry = site.cli("replay", *options, "--dry-run").stderr
    assert "6 points of older definitions would be" in dry and site.stored() == before
    assert dry.startswith("warning: ") and "needs team, which north did not publish in 1 snapshots" in dry

    assert "3 points of older definitions removed" in site.cli("replay", *options).stderr
    corrected = {at(2), at(5), at(6)}
    kept = {key: value for key, value in before.items() if key[0] == "south" or key[-1] not in corrected}
    assert site.stored() == kept | values(p for p in points_of(IDLE + RIGHT, *north) if p["time"] in corrected)
    assert "0 points of older definitions removed" in site.cli("replay", *options).stderr


def test_replace_spares_a_sibling_of_the_same_name(site, tmp_path):
    sibling, target = (IDLE.replace("]", f'; PrometheusLabels = "kind={kind}" ]') for kind in "ab")
    site.metrics.write_text(sibling + target)
    site.publish(*minutes([0]))
    site.cli("replay", "--from=3d")
    fixed = target.replace("]", "; Requirements = Idle > 0 ]")
    site.cli("replay", "--from=3d", "--replace", "--defs", write(tmp_path / "fixed", fixed))
    assert site.stored() == values(points_of(sibling + fixed, *minutes([0])))


@pytest.mark.parametrize(
    ("keywords", "glob"),
    [
        ('Name = "a*[b]"', "a[*][[]b]"),
        ('Name = strcat("Cores_", Team, "!")', "Cores_*!"),
        ('Name = "KiB_\\\\1"; Regex = "(.*)"', "KiB_*"),
        ('Regex = "Owner_(.*)"', "Owner_*"),
        ('Regex = "Owners?"', None),
        ("Name = Team", None),
    ],
)
def test_the_names_that_a_definition_stands_for(keywords, glob):
    assert name_glob(rules(f'[ {keywords}; TargetType = "Any" ]').definitions[0]) == glob


def test_what_retention_has_taken_is_said_first_and_no_rate_is_made_worse(site, kafka):
    site.metrics.write_text(IDLE + RATE)
    site.publish(*minutes(range(10)))
    site.cli("replay", "--from=3d")
    before = site.stored()
    kafka.delete_before(f"{site.prefix}.raw", 15)
    result = site.cli("replay", "--from=3d", "--replace")
    assert result.stderr.startswith("warning: the range is partly beyond retention")
    assert site.stored() == before


def test_an_interrupted_replay_is_safe_to_run_again(site):
    site.publish(*minutes(range(20)))
    slow = site.start("replay", "--from=3d", "--rate=20")
    site.wait_for(site.stored, "the first points")
    slow.child.send_signal(signal.SIGINT)
    assert slow.child.wait(60) == 1 and "it is safe to run again" in slow.output()
    assert len(site.stored()) < len(points_of(IDLE + WRONG, *minutes(range(20))))
    site.cli("replay", "--from=3d")
    assert site.stored() == values(points_of(IDLE + WRONG, *minutes(range(20))))


def test_each_otlp_request_holds_one_time_and_only_the_chosen_sink_and_metrics_get_any(site, victoria):
    site.publish(*minutes(range(3), pool=site.prefix))
    with HttpGate(victoria.otlp) as gate:
        config = site.variant("both", sinks={"otlp": {"endpoint": gate.url, "compression": "none"}})
        site.cli("replay", "--from=3d", "--sink=otlp", "--metric=Idle", config=config)
    requests = (ExportMetricsServiceRequest.FromString(request.body) for request in gate.requests)
    metrics = [request.resource_metrics[0].scope_metrics[0].metrics for request in requests]
    assert all(len({p.time_unix_nano for metric in some for p in metric.gauge.data_points}) == 1 for some in metrics)
    found = {
        (labels["__name__"], labels["machine"]): got for labels, got in victoria.series(f'{{pool="{site.prefix}"}}')
    }
    assert found == {("Idle", "ap1"): {at(n): n for n in range(3)}, ("Idle", "ap2"): {at(n): 1 for n in range(3)}}
    assert site.stored() == {}


def test_a_snapshot_that_came_late_is_found_and_one_that_live_ignored_is_ignored(site):
    log = [*minutes([50], pool="south"), *minutes([0, 9, 1])]
    site.publish(*log)
    config = site.variant("file", sinks={"file": {}})
    result = site.cli("replay", "--from", at(0), "--to", at(5), "--sink=file", config=config)
    assert parse_points(result.stdout) == between(0, 5, points_of(IDLE + WRONG, *log))
    assert "messages ignored (older_snapshot): 3" in result.stderr
    assert not [point for batch in site.batches() for point in as_dicts(batch)]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ([], 2, "give --from"),
        (["--from=1h", "--to=2h"], 2, "is after --to"),
        (["--from=last week"], 2, "nor an age such as 7d"),
        (["--from=1h", "--sink=otlp"], 2, "no [sinks.otlp] table"),
        (["--files=."], 2, "exactly one --pool"),
        (["--from=1h", "--pool=nowhere"], 1, "there are no snapshots of nowhere"),
    ],
)
def test_mistakes(site, options, status, message):
    assert message in site.cli("replay", *options, status=status).stderr
