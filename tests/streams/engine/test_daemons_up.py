import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolstream.core import raw
from poolstream.streams.engine import Engine
from tests.helpers import batches_of, rules

RULES = rules("")


def poll(time, source="queue", **summary):
    return raw.snapshot("north", source, f"s{time}", time, [], raw.Summary(**summary))


def ups(parts, engine=None):
    return [
        (batch.time, family.metric.name, dict(family.metric.labels), "ended" if family.ended else family.values[0])
        for batch in batches_of(engine or Engine(RULES), parts)
        for family in batch.families
        if family.metric.name in ("poolstream.schedd.up", "poolstream.catalog.up")
    ]


@pytest.mark.parametrize(
    ("source", "daemon"), [("queue", "schedd"), ("history", "schedd"), ("history@a", "schedd"), ("catalog", "catalog")]
)
def test_each_daemon_that_was_asked_is_up_or_down_even_if_the_poll_failed(source, daemon):
    log = poll(0, source, answered=("a",), unanswered=("b",)) + poll(60, source, error="none", unanswered=("a",))
    name = f"poolstream.{daemon}.up"
    assert ups(log) == [
        (0, name, {daemon: "a", "source": source}, 1),
        (0, name, {daemon: "b", "source": source}, 0),
        (60, name, {daemon: "a", "source": source}, 0),
    ]


def test_other_sources_have_no_such_metric():
    assert ups(poll(0, "collector", answered=("cm",)) + poll(0, "workflows", answered=("/runs",))) == []


def test_the_series_ends_once_when_a_poll_succeeds_without_asking_the_schedd():
    log = poll(0, answered=("a", "b")) + poll(60, error="no collector")
    log += poll(120, answered=("a",)) + poll(180, answered=("a",))
    assert [(time, value) for time, _, labels, value in ups(log) if labels["schedd"] == "b"] == [(0, 1), (120, "ended")]


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 60, 900, 1800, -60]), st.sets(st.sampled_from("abc")), st.booleans()), max_size=8
    )
)
def test_a_rebuilt_worker_ends_the_same_series(steps):
    log, time = [], 10_000
    for step, names, failed in steps:
        time += step
        log += poll(time, unanswered=tuple(sorted(names)), error="down" if failed else None)
    live = Engine(RULES)
    for position, part in enumerate(log):
        successor, oldest = Engine(RULES), part.header.time - RULES.horizon
        successor.rebuild(("north", "queue"), [early for early in log[:position] if early.header.time >= oldest])
        assert ups([part], successor) == ups([part], live)
