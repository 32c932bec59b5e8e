from dataclasses import replace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolstream.core import raw
from poolstream.core.errors import BadMessage
from poolstream.core.points import as_dicts
from poolstream.streams.engine import Engine
from tests.helpers import batches_of, points_of, rules, schedd, slot, snapshot

TEAMS = '[ Name = strcat("Cores_", Team); Value = Cpus; Aggregate = "SUM"; TargetType = "Machine" ]'
IDLE = '[ Name = "Idle"; TargetType = "Scheduler" ]'
OWL, ELK = slot("a@n1", Team="owl", Cpus=4), slot("b@n2", Team="elk", Cpus=2)


def brief(points):
    return [(point["time"], point["name"], point["value"]) for point in points]


def own(parts, definitions, name):
    points = (point for batch in batches_of(Engine(rules(definitions)), parts) for point in as_dicts(batch))
    return {p["labels"].get("reason"): p["value"] for p in points if p["name"] == f"poolstream.{name}" and p["value"]}


def ended(definitions, *snapshots):
    batches = batches_of(Engine(rules(definitions)), [part for parts in snapshots for part in parts])
    return [
        (b.time, f.metric.name, f.metric.kind, *row[:2])
        for b in batches
        for f in b.families
        if f.ended
        for row in f.rows()
    ]


def test_a_vanished_sum_is_zero_once():
    points = points_of(TEAMS, snapshot(0, [OWL]), snapshot(60, []), snapshot(120, []))
    assert brief(points) == [(0, "Cores_owl", 4), (60, "Cores_owl", 0)]


@pytest.mark.parametrize(
    "doubtful",
    [
        snapshot(60, [], error="timed out"),
        snapshot(60, [ELK, OWL])[:1],
        snapshot(60, [ELK, OWL])[::2],
        snapshot(60, [OWL, ELK])[1:],
        snapshot(60, [ELK], error="cut short"),
        snapshot(60, [slot(Cpus=4)], projection=["name", "cpus"]),
    ],
    ids=["failed", "no end", "middle lost", "start lost", "failed late", "attribute not published"],
)
def test_a_doubtful_snapshot_gives_neither_a_low_sum_nor_a_zero(doubtful):
    assert [p for p in points_of(TEAMS, snapshot(0, [OWL, ELK]), doubtful) if p["time"] == 60] == []


def test_the_zero_comes_with_the_next_snapshot_that_is_whole():
    points = points_of(TEAMS, snapshot(0, [OWL]), snapshot(60, [], error="down"), snapshot(120, []))
    assert brief(points) == [(0, "Cores_owl", 4), (120, "Cores_owl", 0)]


def test_partial_coverage_comes_with_the_aggregate_and_ends_nothing():
    partial = snapshot(60, [ELK], answered=("a",) * 9, unanswered=("b",))
    [point] = [p for p in points_of(TEAMS, snapshot(0, [OWL, ELK]), partial) if p["time"] == 60]
    assert (point["name"], point["coverage"], point["labels"]) == ("Cores_elk", {"answered": 9, "asked": 10}, {})


def test_a_shared_sum_that_one_definition_cannot_add_to_is_withheld():
    both = "".join(
        f'[ Name = "All"; Value = {v}; Aggregate = "SUM"; TargetType = "Machine" ]' for v in ("Cpus", "Gpus")
    )
    parts = snapshot(0, [OWL], projection=["cpus"])
    assert points_of(both, parts) == []
    assert own(parts, both, "definitions.blind") == {None: 1}


def test_a_constraint_on_an_unpublished_attribute_gives_no_zeros():
    constraint = rules('[ Name = "C"; Requirements = Site == "x"; TargetType = "Any" ]').definitions[0].requirements
    later = snapshot(60, [OWL], projection=["cpus", "team"])
    assert brief(points_of(TEAMS, snapshot(0, [OWL | {"Site": "x"}]), later, constraint=constraint)) == [
        (0, "Cores_owl", 4)
    ]


def test_other_series_end_with_a_marker():
    definitions = IDLE + '[ Name = "Version"; TargetType = "Scheduler" ]'
    definitions += '[ Name = "Most"; Value = Idle; Aggregate = "MAX"; TargetType = "Scheduler" ]'
    first, second = snapshot(0, [schedd(Idle=1, Version="9")]), snapshot(60, [schedd(Version="10")])
    assert ended(definitions, first, second, snapshot(120, [schedd(Version="10")])) == [
        (60, "Idle", "gauge", "ap1", 0),
        (60, "Version", "info", "ap1", "9"),
        (60, "Most", "gauge", "north", 0),
    ]


def test_the_first_snapshot_of_a_time_owns_it():
    ours, theirs = snapshot(60, [OWL, ELK]), snapshot(60, [OWL | {"Cpus": 99}], name="b")
    failed, old = snapshot(60, [], name="c", error="down"), snapshot(0, [OWL])
    log = [*failed, ours[0], theirs[0], ours[0], ours[1], theirs[1], old[0], ours[2], *ours, *failed]
    engine = Engine(rules(TEAMS))
    ignored = [reason for part in log if (reason := engine.process(part).ignored)]
    assert ignored == [
        "second_snapshot",
        "repeated_part",
        "second_snapshot",
        "older_snapshot",
        *["repeated_part"] * 3,
        "second_snapshot",
    ]
    assert brief(points_of(TEAMS, log)) == [(60, "Cores_owl", 4), (60, "Cores_elk", 2)]


def test_pools_do_not_mix():
    points = points_of(TEAMS, snapshot(60, [OWL]), snapshot(0, [OWL], pool="south"))
    assert [(point["pool"], point["machine"], point["value"]) for point in points] == [
        ("north", "north", 4),
        ("south", "south", 4),
    ]


def test_what_is_no_number_reaches_no_sum_and_is_counted():
    held = [1, 2.5, True, None, "\0error", '\0real("NaN")', '\0real("-INF")', "text", [1], {"a": 1}]
    parts = snapshot(0, [slot(Team="owl", Cpus=value) for value in held] + [slot(Cpus=1), {"Name": "typeless"}])
    assert brief(points_of(TEAMS, parts)) == [(0, "Cores_owl", 4.5)]
    expected = {"undefined": 1, "error": 1, "not_finite": 2, "wrong_type": 3, "bad_keyword": 1, "no_type": 1}
    assert own(parts, TEAMS, "values.dropped") == expected


@pytest.mark.parametrize(
    ("held", "expected"),
    [([2**53, 1], [2**53 + 1]), ([2**63 - 1] * 2, [2.0**64]), ([1e16, 1.0, -1e16], [1.0]), ([1.7e308] * 2, [])],
)
def test_sums_neither_wrap_nor_drift(held, expected):
    found = [p["value"] for p in points_of(TEAMS, snapshot(0, [slot(Team="owl", Cpus=value) for value in held]))]
    assert repr(found) == repr(expected)


def test_two_points_of_one_series_are_numbered_in_log_order():
    definitions = '[ Name = "TotalCpus"; TargetType = "Machine_slot1" ]'
    glideins = [slot(f"slot1@g{n}@host", SlotID=1, TotalCpus=n) for n in (8, 4, 2)]
    points = points_of(definitions, snapshot(0, glideins))
    assert [(p["machine"], p["labels"], p["value"]) for p in points] == [
        ("host", {}, 8),
        ("host", {"duplicate": "2"}, 4),
        ("host", {"duplicate": "3"}, 2),
    ]
    assert own(snapshot(0, glideins), definitions, "series.duplicates") == {None: 2}


def test_metricds_keywords():
    definitions = """[ Name = "Jobs"; Counter = true; ExportMetric = "Prometheus"; TargetType = "Scheduler";
        PrometheusLabels = strcat("site=\\"", Site, "\\", empty=\\"\\",tier=2"); Cluster = "c"; IP = "::1" ]"""
    [family, *_] = batches_of(Engine(rules(definitions)), snapshot(0, [schedd(Jobs=3, Site="a,b")]))[0].families
    metric = family.metric
    assert (metric.kind, metric.labels, metric.sinks) == ("counter", (("site", "a,b"), ("tier", "2")), ("otlp",))
    assert (metric.cluster, metric.ip) == ("c", "::1")


def test_a_definition_stops_at_its_limit_of_series():
    definitions = TEAMS.replace("]", "; MaxSeries = 1 ]") + IDLE.replace("]", "; MaxSeries = 2 ]")
    parts = snapshot(0, [OWL, ELK, OWL, *(schedd(f"ap{n}", Idle=n) for n in range(5))])
    assert brief(points_of(definitions, parts)) == [(0, "Idle", 0), (0, "Idle", 1), (0, "Cores_owl", 8)]
    assert own(parts, definitions, "values.dropped") == {"series_limit": 4}


def test_without_per_node_points_the_order_of_the_ads_does_not_matter():
    masters = [{"MyType": "DaemonMaster", "Name": host, "Machine": host, "Load": 1} for host in ("ep1", "ap1", "other")]
    ads = [*masters, slot("s@ep1"), slot("s@ap1"), schedd(Machine="ap1")]
    points = points_of('[ Name = "Load"; TargetType = "DaemonMaster" ]', snapshot(0, ads), per_node=False)
    assert [point["machine"] for point in points] == ["ap1", "other"]


def damaged(part):
    return raw.Part(part.header, b"not zstd")


def test_a_damaged_chunk_is_refused_and_spoils_only_its_snapshot():
    engine, [first, second, last] = Engine(rules(TEAMS)), snapshot(0, [OWL, ELK])
    with pytest.raises(BadMessage):
        engine.process(damaged(first))
    assert batches_of(engine, [second]) == [] and engine.process(last).incomplete == 1
    assert engine.process(snapshot(60, [])[0]).complete


EVERYTHING = """
[ Name = "Jobs"; Derivative = true; Window = 900; TargetType = "Scheduler" ]
[ Name = strcat("Rate", Team); Value = Jobs; Derivative = true; Aggregate = "SUM"; TargetType = "Scheduler" ]
[ Name = strcat("Sum", Team); Value = Jobs; Aggregate = "SUM"; TargetType = "Scheduler" ]
[ Name = "Team"; Machine = "one"; TargetType = "Scheduler" ]
[ Name = "Done"; Aggregate = "COUNT"; Labels = [team = Team]; Window = 1200; TargetType = "JobHistory" ]
"""


@st.composite
def logs(draw):
    log, time = [], 10000
    for _ in range(draw(st.integers(2, 9))):
        time += draw(st.sampled_from([0, 60, 60, 600, 900, 1740, 1800, -60]))
        ads = [
            schedd(
                name,
                Jobs=draw(st.integers(0, 5)),
                Team=draw(st.sampled_from("ab")),
                LastHeardFrom=time - draw(st.sampled_from([0, 60, 700, 2000])),
            )
            for name in draw(st.lists(st.sampled_from(["x", "y"]), max_size=3))
        ]
        for number in draw(st.lists(st.integers(0, 3), max_size=2)):
            finished = time // 600 * 600 - 300 * number + 200
            ads.append({"GlobalJobId": f"j{finished}", "JobStatus": 4, "CompletionDate": finished, "Team": number})
        trouble = draw(
            st.sampled_from([{}, {}, {}, {"unanswered": ("z",)}, {"projection": ["jobs"]}, {"error": "down"}])
        )
        parts = snapshot(time, ads, name=draw(st.sampled_from("ab")), **trouble)
        mishap = draw(
            st.sampled_from([list, list, list, lambda p: p[:-1], lambda p: p + p, lambda p: [damaged(p[0]), *p[1:]]])
        )
        log += mishap(parts)
    return log


def outcome(engine, part):
    try:
        return msgspec.to_builtins(engine.process(part).batches)
    except BadMessage:
        return "refused"


@settings(max_examples=150)
@given(logs())
def test_a_worker_rebuilt_from_the_horizon_at_any_message_gives_what_a_live_one_gives(log):
    ruleset = rules(EVERYTHING)
    live = Engine(ruleset)
    for position, part in enumerate(log):
        successor, oldest = Engine(ruleset), part.header.time - ruleset.horizon
        successor.rebuild(("north", "collector"), [early for early in log[:position] if early.header.time >= oldest])
        assert outcome(successor, part) == outcome(live, part)


def test_a_source_starts_afresh_when_the_clock_of_the_log_goes_back():
    definitions = '[ Name = "Started"; Derivative = true; TargetType = "Scheduler" ]'
    times = [6000, 6060, 6120 + 86400, 6180, 6240]
    polls = [
        [replace(part, received=time) for part in snapshot(time, [schedd(Started=number, LastHeardFrom=time)])]
        for number, time in enumerate(times)
    ]
    points = points_of(definitions, *polls)
    assert [point["time"] for point in points if point["kind"] == "counter"] == times
    assert [point["time"] for point in points if point["kind"] == "rate"] == [6060, 6240]
    live, rebuilt = Engine(rules(definitions)), Engine(rules(definitions))
    earlier = [part for parts in polls[:-1] for part in parts]
    batches_of(live, earlier)
    rebuilt.rebuild(("north", "collector"), earlier)
    assert batches_of(rebuilt, polls[-1]) == batches_of(live, polls[-1])
