"""What goes into the raw log comes back the same."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolstream.core.errors import BadMessage
from poolstream.core.kafka import records
from poolstream.metric_defs.expressions.references import attributes_read_by
from poolstream.sinks.archive import past
from poolstream.sinks.archive.raw_log import writing
from poolstream.sinks.archive.raw_log.restoring import Needs
from tests.sinks.archive import DAY, MIDNIGHT, Shelf, contents, poll

NAMES = st.sampled_from(["Cpus", "CPUS", "Memory", "State", "Start", "it's", 'a"; DROP TABLE raw; --', "../é\n"])
PLAIN = st.sampled_from(
    [
        0,
        1,
        1.0,
        True,
        False,
        None,
        -0.0,
        2**63 - 1,
        1e300,
        "1",
        "",
        "é'\"\\\n",
        "/Expr(Cpus)/",
        "\0Cpus + 1",
        "\0memory",
    ]
)
VALUES = PLAIN | st.lists(PLAIN, max_size=2) | st.dictionaries(st.sampled_from(["a", "B"]), PLAIN, max_size=2)
IDENTITIES = st.sampled_from([{"Name": "slot1"}, {"Name": "slot2"}, {"NAME": "slot1"}, {"Name": 3}, {}])
ADS = st.builds(dict.__or__, IDENTITIES, st.dictionaries(NAMES, VALUES, max_size=4))
# Minutes apart, hours apart, and on both sides of a midnight.
TIMES = st.sampled_from([MIDNIGHT + seconds for seconds in (-60, 0, 60, 120, 3600, 7260, 7321, 20000)])
POLLS = st.builds(
    lambda time, chunks, name, projection, ad_type: poll(
        time, *chunks, name=name, projection=projection, ad_type=ad_type
    ),
    TIMES,
    st.lists(st.lists(ADS, min_size=1, max_size=4), max_size=3),
    st.sampled_from("ab"),
    st.sampled_from([None, None, ("Name", "Cpus")]),
    st.sampled_from(["Machine", "Machine", "Machine", "JobHistory"]),
)


def needs(*names):
    return Needs(frozenset(names), attributes_read_by)


@settings(max_examples=30)
@given(st.lists(POLLS, min_size=2, max_size=8, unique_by=lambda parts: parts[0].header.snapshot), st.data())
def test_generated_polls_come_back_whenever_they_are_compacted(tmp_path_factory, polls, data):
    shelf = Shelf(tmp_path_factory.mktemp("shelf"))
    in_order = sorted(polls, key=lambda parts: parts[0].header.time)
    arriving = polls if data.draw(st.booleans(), "some are late") else in_order
    messages = [part for parts in arriving for part in parts]
    messages += data.draw(st.lists(st.sampled_from(messages), max_size=3), "repeats")
    cuts = sorted(data.draw(st.lists(st.integers(1, len(messages) - 1), max_size=2, unique=True), "compactions"))
    for start, end in zip([0, *cuts], [*cuts, len(messages)]):
        shelf.store(messages[start:end])
        if end in cuts:
            shelf.compact(is_last=False)
    expected = [part for parts in in_order for part in parts]
    assert contents(shelf.parts()) == contents(expected)
    shelf.compact()
    assert contents(shelf.parts()) == contents(expected)
    for part, narrow in zip(expected, shelf.parts(needs("state")), strict=True):
        for ad, narrow_ad in zip([] if part.header.last else part.ads(), [] if part.header.last else narrow.ads()):
            assert json.dumps({name: ad[name] for name in narrow_ad}) == json.dumps(narrow_ad)
            assert ("State" in ad) == ("State" in narrow_ad)


def test_a_removed_attribute_a_projection_an_ad_that_left_and_a_failed_poll_stay_apart(shelf):
    one, two = {"Name": "one", "Kernel": "6.1", "Cpus": 4}, {"Name": "two", "Kernel": "6.1"}
    polls = [
        poll(MIDNIGHT, [one, two]),
        poll(MIDNIGHT + 60, [{"Name": "one", "Cpus": 4}], projection=["Name", "Cpus"]),
        poll(MIDNIGHT + 120, error="no answer"),
        poll(MIDNIGHT + 900, [{"Name": "one", "Kernel": "6.8"}]),
    ]
    shelf.store(*polls)
    sql = f"""SELECT epoch(time) - {MIDNIGHT}, name, attribute, value, change, is_whole FROM ad_changes
        WHERE key != 'name' ORDER BY ALL"""
    assert shelf.steady(sql) == [
        (0, "one", "Cpus", "4", "first", True),
        (0, "one", "Kernel", "6.1", "first", True),
        (0, "two", "Kernel", "6.1", "first", True),
        (60, "one", "Cpus", "4", "first", False),
        (900, "one", "Cpus", None, "removed", True),
        (900, "one", "Kernel", "6.8", "set", True),
    ]
    assert contents(shelf.parts()) == contents([part for parts in polls for part in parts])


def test_only_the_needed_attributes_are_read_with_those_that_they_refer_to(shelf):
    ad = {"Name": "one", "START": "\0MY.busy || Other", "Busy": [{"a": "\0Load > 1"}], "Load": 2, "Kernel": "6.1"}
    shelf.store(poll(MIDNIGHT, [ad | {"Any": '\0eval("Kernel")'}]))
    shelf.compact()
    assert list(shelf.parts(needs("kernel"))[0].ads()[0]) == ["Kernel"]
    assert sorted(shelf.parts(needs("start"))[0].ads()[0]) == ["Busy", "Load", "START"]
    assert len(shelf.parts(needs("any"))[0].ads()[0]) == 6


@pytest.mark.parametrize(
    "body", [b"not zstd", *map(records.compress, [b"{}", b"[1]", b'[{"a":1e999}]', b'[{"a":"\xff"}]'])]
)
def test_a_chunk_that_the_engine_refuses_is_kept_as_it_came(shelf, body):
    good, bad, last = poll(MIDNIGHT, [{"Name": "one"}], [{"Name": "two"}])
    shelf.store(good, replace(bad, body=body), last)
    shelf.compact()
    first, second, _ = shelf.parts()
    assert first.ads() == [{"Name": "one"}] and second.body == body
    with pytest.raises(BadMessage):
        second.ads()


def test_a_day_in_many_files_reads_like_one(shelf, monkeypatch):
    monkeypatch.setattr(writing, "LARGEST_FILE", 300)
    polls = []
    for minute in range(6):
        slots = [{"Name": f"slot{n}", "Load": n * minute} for n in range(8)]
        slots = slots[minute:] + slots[:minute]
        polls += poll(MIDNIGHT + 60 * minute, slots[:3], slots[3:6], slots[6:])
    shelf.store(polls)
    shelf.compact(is_last=False)
    assert contents(shelf.parts()) == contents(shelf.parts(needs("name", "load"))) == contents(polls)
    shelf.compact()
    assert len(shelf.files("raw")) == 3
    assert contents(shelf.parts()) == contents(polls)


def test_late_data_rewrites_its_own_day_and_source_alone(shelf):
    shelf.store(
        poll(MIDNIGHT + 60, [{"Name": "a"}]), poll(MIDNIGHT + DAY, [{"Name": "a"}]), poll(MIDNIGHT, source="queue")
    )
    shelf.compact()
    before = set(shelf.files("raw"))
    shelf.store(poll(MIDNIGHT, [{"Name": "a", "Cpus": 1}]))
    shelf.compact()
    assert len(before - set(shelf.files("raw"))) == 3 and len(before & set(shelf.files("raw"))) == 4


@pytest.mark.parametrize("is_compacted", [False, True])
def test_the_last_whole_poll_is_one_that_succeeded_and_lacks_no_part(shelf, is_compacted):
    slots = [{"Name": "b", "Cpus": 1, "Gone": 1}, {"Name": "a", "Cpus": 2}, {"Name": "a", "Cpus": 3}]
    later = [{"Name": "a", "Cpus": 2.0}, {"Name": "b", "Cpus": 1}]
    shelf.store(
        poll(MIDNIGHT - 1800, slots),
        poll(MIDNIGHT - 900, later),
        poll(MIDNIGHT - 900, slots, name="second"),
        poll(MIDNIGHT, slots[:1], slots[1:])[1:],
        poll(MIDNIGHT + 60, error="no answer"),
        poll(MIDNIGHT + 120, [{"Name": "a"}], projection=["Name"]),
    )
    if is_compacted:
        shelf.compact()
    with shelf.open() as archive:
        whole = past.last_whole_poll(archive, "north", "collector", MIDNIGHT + 500)
        assert whole.time == MIDNIGHT - 900
        assert json.dumps(list(whole.ads()), sort_keys=True) == json.dumps(later, sort_keys=True)
        assert list(past.last_whole_poll(archive, "north", "collector", MIDNIGHT - 901).ads("machine")) == slots
        assert past.last_whole_poll(archive, "north", "collector", MIDNIGHT - 1801) is None
        assert past.last_poll(archive, "north", "collector", MIDNIGHT + 500).time == MIDNIGHT + 120
