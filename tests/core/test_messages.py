import random
import tracemalloc

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from poolstream.core import ads, points, raw
from poolstream.core.errors import BadMessage
from poolstream.core.kafka import dead, records
from poolstream.core.kafka.records import Delivery, Record
from tests.helpers import schedd, snapshot

text = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)
tricky = st.sampled_from(
    ['"\\/Expr(x)\\/"', "/Expr(x)/", ")\\/", '\\"', "\\u0000", '"\\u0000', ')/"', "\\", "null", "true"]
)
strings = text | tricky | st.builds(str.__add__, tricky, tricky)
numbers = st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False)
scalars = st.none() | st.booleans() | numbers | strings | strings.map(ads.EXPRESSION.__add__)
held = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings, inner, max_size=3), max_leaves=5
)
names = strings.filter(bool)
times = st.integers(0, 2**33 - 1)
gaps = st.lists(st.builds(raw.Gap, strings, times, times), max_size=2).map(tuple)
summaries = st.builds(
    raw.Summary,
    st.none() | strings,
    *[st.lists(strings).map(tuple)] * 2,
    gaps,
    st.dictionaries(strings, st.integers(0, 99)),
)
projections = st.none() | st.frozensets(st.sampled_from(["name", "cpus", "null"]), min_size=1)


@given(
    names,
    names,
    times,
    strings,
    projections,
    st.lists(st.dictionaries(strings, held, max_size=4), max_size=4),
    summaries,
)
def test_a_snapshot_survives_the_bus(pool, source, time, ad_type, projection, some, summary):
    parts = raw.snapshot(pool, source, "id", time, raw.chunks(ad_type, projection, some), summary)
    *chunks, last = arrived = [raw.decode(raw.encode(part)) for part in parts]
    assert arrived == parts
    assert repr([ad for chunk in chunks for ad in chunk.ads()]) == repr(some)
    assert all(chunk.projection == projection for chunk in chunks)
    assert last.header.last and last.summary() == summary


@st.composite
def families(draw):
    kind, size = draw(st.sampled_from(["gauge", "counter", "rate", "info"])), draw(st.integers(1, 3))
    metric = points.Metric(
        draw(strings), kind, tuple(draw(st.lists(st.tuples(names, names), max_size=2))), draw(strings)
    )
    machines, values, starts = (
        draw(st.lists(items, min_size=size, max_size=size))
        for items in (strings, strings if kind == "info" else numbers, st.none() | times)
    )
    return points.Family(metric, machines, values, starts if kind == "counter" else None, draw(st.booleans()))


@given(st.builds(points.Batch, names, names, times, st.lists(families(), max_size=3), st.none() | st.just((9, 10))))
def test_a_batch_survives_the_bus(batch):
    [record] = points.encode(batch)
    assert repr(points.decode(record)) == repr(batch)


@given(
    st.binary(), st.lists(st.tuples(st.sampled_from(["dead.reason", "dead.version", "pool"]), st.binary())), st.binary()
)
def test_a_dead_letter_holds_the_message_whole(key, headers, value):
    original = Record(key, headers, value)
    letter = dead.decode(
        Delivery(dead.encode(Delivery(original, "raw", 2, 7, 0), "stream", "future", "why"), "dead", 0, 0, 5)
    )
    assert letter == dead.Letter("stream:raw:2:7", "stream", "future", "why", "raw", 5, original)


def test_chunks_stay_under_a_megabyte_unless_one_ad_is_larger():
    sizes = [10] * 3000 + [50_000] * 40 + [2_000_000] + [10] * 5
    some = [{"N": n, "Text": "x" * size} for n, size in enumerate(sizes)]
    bodies = [records.decompress(chunk.body) for chunk in raw.chunks("Job", None, some)]
    assert [ad for body in bodies for ad in ads.from_json(body)] == some
    assert [len(ads.from_json(body)) for body in bodies if len(body) > 10**6] == [1]


def test_a_large_batch_is_split_and_loses_nothing():
    machines = [random.Random(n).randbytes(40).hex() for n in range(60_000)]
    batch = points.Batch(
        "north", "collector", 5, [points.Family(points.Metric("X", "gauge"), machines, list(range(60_000)))]
    )
    pieces = [points.decode(record) for record in points.encode(batch)]
    assert len(pieces) > 1
    assert [point for piece in pieces for point in points.as_dicts(piece)] == list(points.as_dicts(batch))


def test_the_ads_on_the_bus_are_htcondors_json():
    [chunk, _] = snapshot(0, [schedd(Free="\0Cpus / 2", Path="/Expr(x)/")])
    expected = rb'[{"MyType":"Scheduler","Name":"ap1","Free":"\/Expr(Cpus / 2)\/","Path":"/Expr(x)/"}]'
    assert zstandard.decompress(raw.encode(chunk).value) == expected


def changed(record, value=None, key=None, **headers):
    merged = [(name, data) for name, data in (dict(record.headers) | headers).items() if data is not None]
    return Record(key or record.key, merged, record.value if value is None else value)


def unsized(data):
    packer = zstandard.ZstdCompressor().compressobj()
    return packer.compress(data) + packer.flush()


GOOD = raw.encode(snapshot(0, [schedd()])[0])


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (Record(b"", [], b""), "malformed"),
        (changed(GOOD, version=b"2"), "unknown_version"),
        (changed(GOOD, time=b"noon"), "malformed"),
        (changed(GOOD, time=b"1e30"), "malformed"),
        (changed(GOOD, part=b"-1"), "malformed"),
        (changed(GOOD, pool=b"\xff"), "malformed"),
        (changed(GOOD, snapshot=None), "malformed"),
        (changed(GOOD, key=b"south/collector"), "malformed"),
        (changed(GOOD, value=GOOD.value[:-3]), "malformed"),
        (changed(GOOD, value=GOOD.value * 2), "malformed"),
        (changed(GOOD, value=records.compress(b"[1]")), "malformed"),
        (changed(GOOD, value=records.compress(b"[" * 100_000)), "malformed"),
        (changed(GOOD, value=bytes(records.MAX_MESSAGE_BYTES + 1)), "oversized"),
        (changed(GOOD, value=records.compress(bytes(records.MAX_DECOMPRESSED_BYTES + 1))), "oversized"),
        (changed(GOOD, value=unsized(bytes(records.MAX_DECOMPRESSED_BYTES + 1))), "oversized"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_raw_message_is_refused_with_its_reason(record, reason):
    with pytest.raises(BadMessage) as caught:
        raw.decode(record).ads()
    assert caught.value.reason == reason


def test_a_frame_that_does_not_state_its_size_is_read():
    assert raw.decode(changed(GOOD, value=unsized(b'[{"A": 1}]'))).ads() == [{"A": 1}]


@pytest.mark.parametrize(
    "family", ['"machines":["a"],"values":[]', '"machines":["a"],"values":["text"]', '"values":[1]']
)
def test_a_batch_that_would_break_a_sink_is_refused(family):
    body = '{"pool":"p","source":"s","time":1,"families":[{"metric":{"name":"X","kind":"gauge"},' + family + "}]}"
    with pytest.raises(BadMessage, match=r"not valid|don't fit"):
        points.decode(Record(b"", records.format_headers(points.FORMAT, 1), records.compress(body.encode())))


def test_a_compressed_chunk_holds_no_more_memory_than_its_size():
    data = b"x" * 800_000
    tracemalloc.start()
    try:
        packed = records.compress(data)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < len(packed) + 100_000
