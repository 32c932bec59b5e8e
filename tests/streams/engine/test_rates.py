from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolstream.streams.engine.points.rates import RateBook, Sample
from tests.helpers import points_of, schedd, snapshot

JOBS = '[ Name = "Jobs"; Derivative = true; TargetType = "Scheduler"; {} ]'
T = 1_000_000


def series(kind, *showings, extra=""):
    """Each showing is (snapshot time, sample time, value[, start time]), counted from T."""
    snapshots = [
        snapshot(
            T + at, [schedd(LastHeardFrom=T + heard, Jobs=jobs, DaemonStartTime=T + (start[0] if start else -900))]
        )
        for at, heard, jobs, *start in showings
    ]
    return {p["time"] - T: p["value"] for p in points_of(JOBS.format(extra), *snapshots) if p["kind"] == kind}


@pytest.mark.parametrize(
    ("showings", "rates"),
    [
        pytest.param([(0, 0, 5), (60, 0, 5)], {}, id="one sample gives no rate"),
        pytest.param([(0, -20, 0), (60, 30, 100)], {60: 2}, id="by the sample's time"),
        pytest.param([(0, 0, 0), (60, 60, 60), (120, 60, 60)], {60: 1, 120: 1}, id="served twice"),
        pytest.param(
            [(0, 0, 0), (300, 300, 600), (600, 600, 600), (660, 660, 960)], {300: 2, 600: 1, 660: 1}, id="window ends"
        ),
        pytest.param([(0, 0, 0), (900, 900, 450)], {900: 0.5}, id="the one before the window"),
        pytest.param([(0, 0, 0), (1800, 1800, 900), (3601, 3601, 999)], {1800: 0.5}, id="not beyond the horizon"),
        pytest.param([(0, 0, 900), (60, 60, 30)], {60: 0.5}, id="restart seen by a lower value"),
        pytest.param([(0, 0, 10), (60, 60, 120, 30)], {60: 2}, id="restart seen by the start time"),
        pytest.param([(0, 0, 100), (60, 60, 160), (120, 120, 60)], {60: 1, 120: 1}, id="restart within the window"),
        pytest.param(
            [(0, 0, 9000), (60, 60, 9060), (120, 30, 9030), (180, 180, 9180)],
            {60: 1, 120: 1, 180: 1},
            id="lagging replica",
        ),
    ],
)
def test_rates(showings, rates):
    assert series("rate", *showings) == rates


def test_a_lagging_replica_does_not_make_the_counter_fall():
    assert series("counter", (0, 0, 90), (60, -30, 70), (120, 120, 95)) == {0: 90, 60: 90, 120: 95}


def test_window_and_scale():
    showings = (0, 0, 0), (60, 60, 600), (120, 120, 660)
    assert series("rate", *showings, extra="Window = 60; Scale = 0.5") == {60: 5, 120: 0.5}
    assert series("counter", *showings, extra="Scale = 0.5") == {0: 0, 60: 300, 120: 330}


def test_a_counter_carries_its_daemons_start():
    [point] = points_of(JOBS.format(""), snapshot(T, [schedd(Jobs=1, DaemonStartTime=T - 5)]))
    assert (point["kind"], point["start_time"]) == ("counter", T - 5)


@pytest.mark.parametrize(("clock", "rate"), [({"MyCurrentTime": T + 30}, 2), ({}, 1)])
def test_the_time_falls_back_on_the_daemons_and_then_the_snapshots(clock, rate):
    points = points_of(JOBS.format(""), snapshot(T, [schedd(Jobs=0)]), snapshot(T + 60, [schedd(Jobs=60, **clock)]))
    assert points[-1]["value"] == rate


def test_a_submitter_is_one_counter_at_each_schedd():
    def at(time, first, second):
        ads = [{"MyType": "Submitter", "Name": "ann", "ScheddName": s, "Jobs": n} for s, n in (first, second)]
        return snapshot(time, ads)

    definition = '[ Name = "Jobs"; Derivative = true; Aggregate = "SUM"; TargetType = "Submitter" ]'
    [point] = points_of(definition, at(T, ("ap1", 0), ("ap2", 1000)), at(T + 60, ("ap2", 1060), ("ap1", 120)))
    assert point["value"] == 3


def test_an_aggregate_of_newcomers_is_unknown_and_not_zero():
    snapshots = [snapshot(T + 60 * n, [schedd(name, Jobs=60 * n)]) for n, name in enumerate(["a", "a", "b"])]
    points = points_of(JOBS.format('Aggregate = "SUM"'), *snapshots, snapshot(T + 180, []))
    assert {point["time"] - T: point["value"] for point in points} == {60: 1, 180: 0}


def plain_rate(shown, window_start):
    """The rule in docs/definitions.md, worked out afresh from the (snapshot's time, sample) pairs in the horizon."""
    accepted = []
    first = None
    for now, sample in shown:
        if not accepted or sample.time > accepted[-1].time:
            accepted.append(sample)
        if first is None and now >= window_start and sample.time == accepted[-1].time:
            first = len(accepted) - 1
    used = accepted[-2:] if first is None else accepted[min(first, len(accepted) - 2) :]
    if len(accepted) < 2:
        return None
    increase = 0
    for earlier, later in pairwise(used):
        has_restarted = earlier.start != later.start or later.value < earlier.value
        increase += later.value if has_restarted else later.value - earlier.value
    return increase / (used[-1].time - used[0].time)


@given(st.lists(st.tuples(st.sampled_from([0, 0, 0, 1, 3]), st.integers(-1, 3), st.sampled_from([0, 0, 0, 0, 1]))))
def test_the_book_keeps_up_with_lags_restarts_and_the_horizon(steps):
    book = RateBook()
    shown = []
    value = 0
    for now, (lag, increase, start) in enumerate(steps):
        value = max(0, value + increase)
        sample = Sample(now - lag, value, start)
        shown = [*shown[-6:], (now, sample)]
        book.forget_before(now - 6)
        assert book.observe("key", sample, now, 3)[1] == plain_rate(shown, now - 3)
