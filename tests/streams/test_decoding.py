"""Decoding only the attributes in use gives what decoding all of them does."""

import random

import pytest

from poolstream.core import ads, raw, records
from poolstream.core.adfiles.reader import read_ads
from poolstream.core.errors import BadMessage
from poolstream.core.points import as_dicts
from poolstream.producers.poll import pack
from poolstream.streams.decoding import Decoder
from poolstream.streams.engine import Engine
from tests.helpers import RECORDINGS, batches_of, loaded, rules, slot

DEFINITIONS = """
[ Name = "Sum"; Value = Cpus * (Rec.Weight ?: 1); Labels = [state = State]; Aggregate = "SUM"; TargetType = "Machine" ]
[ Name = "Two Words"; Value = Missing; Aggregate = "MAX"; TargetType = "Machine_slot1" ]
"""
PER_AD = '[ Name = "State"; TargetType = "Machine" ] [ Name = "Cpus"; Derivative = true; TargetType = "Machine" ]'
CPUS = [1, 2.5, None, "\0A + MY.b", "\0size(List)", "\0'odd name'", "Mixed Case", [1], "\0Cpus", '\0"Cpus\\"" +']


def generated(seed):
    rng = random.Random(seed)
    for number in range(60):
        ad = slot(
            f"slot1@Host{number}",
            Cpus=rng.choice(CPUS + ['\0eval("Far")'] * (seed % 4 == 3)),
            State=rng.choice(["Claimed", "CLAIMED", "Ünï", 'a"Cpus":9,\\']),
            Rec=rng.choice([{"Weight": "\0Far"}, {"weight": 2, "Cpus": 100}, {}, 3]),
            **{"A": "\0B * Far", "B": 2, "Far": 7, "List": ["\0A", 1], "odd name": 11, "Two Words": number},
            **{"SlotID": rng.choice([1, 2]), "Weight": 5, "Unused": "x" * 50},
        )
        respell = rng.choice([str, str.upper, str.lower])
        yield {respell(name): value for name, value in ad.items() if rng.random() < 0.9 or name == "MyType"}


def points(ruleset, found):
    chunks = [chunk for start in range(0, len(found), 7) for chunk in pack(found[start : start + 7], None)]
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


def part_of(data):
    return raw.Part(raw.Header("p", "collector", "s", 60, 0, ad_type="Machine"), records.compress(data))


def test_what_expressions_refer_to_is_kept_and_no_more():
    ad = {"CPUS": "\0a", "A": "\0B", "b": 4, "state": "Claimed", "Unused": 1}
    found, _ = Decoder(rules(DEFINITIONS), "machine").narrow(part_of(ads.to_json([ad])))
    assert found == [{"a": "\0B", "b": 4, "cpus": "\0a", "state": "Claimed"}]


@pytest.mark.parametrize("data", [b"[1]", b'[{"Cpus": TRUE}]', b'[{"Cpus": 1}', b'[{"State": "\xff"}]', b"{}"])
def test_a_bad_chunk_is_still_refused(data):
    with pytest.raises(BadMessage):
        Engine(rules(DEFINITIONS)).process(part_of(data))
