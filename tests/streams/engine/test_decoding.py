"""Decoding only the attributes in use, or without dicts, gives what the plain way does."""

import random

import pytest

from poolstream.core import ads, raw
from poolstream.core.adfiles.reader import read_ads
from poolstream.core.ads.flat import FlatAds
from poolstream.core.errors import BadMessage
from poolstream.core.kafka import records
from poolstream.core.points import as_dicts
from poolstream.producers.poll import pack
from poolstream.streams.engine import Engine
from poolstream.streams.engine.decoding import Decoder
from tests.helpers import RECORDINGS, batches_of, loaded, rules, slot

DEFINITIONS = """
[ Name = "Sum"; Value = Cpus * (Rec.Weight ?: 1); Labels = [state = State]; Aggregate = "SUM"; TargetType = "Machine" ]
[ Name = "Two Words"; Value = Missing; Aggregate = "MAX"; TargetType = "Machine_slot1" ]
"""
PER_AD = '[ Name = "State"; TargetType = "Machine" ] [ Name = "Cpus"; Derivative = true; TargetType = "Machine" ]'
CPUS = [1, 2.5, None, "\0A + MY.b", "\0size(List)", "\0'odd name'", "Mixed Case", [1], "\0Cpus", '\0"Cpus\\"" +']


def generated(seed):
    rng = random.Random(seed)
    cpus = [*CPUS, '\0eval("Far")'] if seed % 4 == 3 else CPUS
    for number in range(60):
        ad = slot(
            f"slot1@Host{number}",
            Cpus=rng.choice(cpus),
            State=rng.choice(["Claimed", "CLAIMED", "Ünï", 'a"Cpus":9,\\']),
            Rec=rng.choice([{"Weight": "\0Far"}, {"weight": 2, "Cpus": 100}, {}, 3]),
            **{"A": "\0B * Far", "B": 2, "Far": 7, "List": ["\0A", 1], "odd name": 11, "Two Words": number},
            **{"SlotID": rng.choice([1, 2]), "Weight": 5, "Unused": "x" * 50},
        )
        respell = rng.choice([str, str.upper, str.lower])
        yield {respell(name): value for name, value in ad.items() if rng.random() < 0.9 or name == "MyType"}


def points(ruleset, found, projection=None, size=7):
    chunks = [chunk for start in range(0, len(found), size) for chunk in pack(found[start : start + size], projection)]
    parts = [part for time in (60, 120) for part in raw.snapshot("p", "collector", "s", time, chunks, raw.Summary())]
    return [point for batch in batches_of(Engine(ruleset), parts) for point in as_dicts(batch)]


def check(monkeypatch, ruleset, found):
    narrow = points(ruleset, found)
    with monkeypatch.context() as patched:
        patched.setattr(Decoder, "narrow", lambda *_: None)
        assert narrow == points(ruleset, found)
    assert any(point.get("definition") for point in narrow)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("definitions", [DEFINITIONS, DEFINITIONS + PER_AD], ids=["aggregates", "per ad"])
def test_generated_ads(monkeypatch, seed, definitions):
    check(monkeypatch, rules(definitions), [ad for ad in generated(seed) if seed % 2 or CPUS[-1] not in ad.values()])


@pytest.mark.parametrize("settings", [{}, {"per_node": False}, {"constraint": 'OpSys =!= "WINDOWS"'}])
def test_real_ads(monkeypatch, shared, settings):
    for path in (RECORDINGS / "collector-2.long.gz", shared / "data/public/ospool-2026-status-any.ads"):
        check(monkeypatch, loaded(**settings), read_ads(str(path), print))


def part_of(data, projection=None):
    header = raw.Header("p", "collector", "s", 60, 0, ad_type="Machine", projection=projection)
    return raw.Part(header, records.compress(data))


def test_what_expressions_refer_to_is_kept_and_no_more():
    ad = {"CPUS": "\0a", "A": "\0B", "b": 4, "state": "Claimed", "Unused": 1}
    found, _ = Decoder(rules(DEFINITIONS), "machine").narrow(part_of(ads.to_json([ad])))
    assert found == [{"a": "\0B", "b": 4, "cpus": "\0a", "state": "Claimed"}]


@pytest.mark.parametrize("data", [b"[1]", b'[{"Cpus": TRUE}]', b'[{"Cpus": 1}', b'[{"State": "\xff"}]', b"{}"])
def test_a_bad_chunk_is_still_refused(data):
    with pytest.raises(BadMessage):
        Engine(rules(DEFINITIONS)).process(part_of(data))


@pytest.mark.parametrize("seed", range(4))
def test_flat_ads_give_the_points_that_dicts_do(monkeypatch, seed):
    found = [{name: v for name, v in ad.items() if type(v) in (int, float, str, bool)} for ad in generated(seed)] * 3
    projection = frozenset([*found[0], *"Cpus Rec State Missing SlotID DynamicSlot Weight Name Machine".split()])
    decoded, entire = [], Decoder.entire
    monkeypatch.setattr(Decoder, "entire", lambda *both: decoded.append(entire(*both)) or decoded[-1])
    flat = points(rules(DEFINITIONS + PER_AD), found, projection, 45)
    assert FlatAds in map(type, decoded) and {"Sum", "State", "Cpus"} <= {point["name"] for point in flat}
    monkeypatch.setattr(Decoder, "entire", lambda _, part: part.ads())
    assert flat == points(rules(DEFINITIONS + PER_AD), found, projection, 45)


def after_a_like_chunk(data):
    decoder = Decoder(rules(DEFINITIONS), "machine")
    decoder.entire(part_of(b'[{"Cpus": 1}]', "Cpus"))
    return decoder.entire(part_of(data, "Cpus"))


@pytest.mark.parametrize(
    "value",
    [
        *"null 1 1.0 1e2 -0 -0.0 true 0.1e-400 [1] {}".split(),
        *map(str, [2**63 - 1, 2**63, -(2**63) - 1]),
        *[r'"\/Expr(a)\/"', '"/Expr(a)/"', r'"\ud83d\ude00"', '1, "Cpus": 2', '1, "CPUS": 2', '1, "a\\"b": 2'],
    ],
)
def test_a_later_chunk_is_read_as_a_first_one_is(value):
    data = b'[{"Cpus": %b}, {}]' % value.encode()
    assert repr(list(after_a_like_chunk(data))) == repr(part_of(data).ads())


@pytest.mark.parametrize("value", [b"TRUE", b'"\xff"', rb'"\ud800"', b"1e999", b"1}, 1, {"])
def test_a_bad_later_chunk_is_refused(value):
    with pytest.raises(BadMessage):
        after_a_like_chunk(b'[{"Cpus": %b}]' % value)


def test_an_attribute_that_is_called_like_a_packs_metric_adds_nothing_to_it():
    ruleset = rules('[ Name = "pool.gpus"; Value = GPUs; Aggregate = "SUM"; TargetType = "Machine" ]')
    found = [slot("a", GPUs=2), slot("b", **{"pool.gpus": 1000})]
    for projection in (None, frozenset({"GPUs", "Name"})):
        sums = [point["value"] for point in points(ruleset, found, projection) if point["name"] == "pool.gpus"]
        assert sums == [2, 2]
