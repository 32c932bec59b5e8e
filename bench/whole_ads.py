"""The engine on whole ads of the OSPool's size, beside a bare decoding of the same bytes."""

import random

import orjson

from bench import agreement
from bench.measuring import cpu_of_call, medians_in_turn, say
from poolstream.core import ads, raw
from poolstream.core.adfiles.reader import read_ads
from poolstream.core.config import Definitions
from poolstream.core.kafka import records
from poolstream.core.points import as_dicts
from poolstream.metric_defs import loading
from poolstream.streams.engine import Engine
from tests.helpers import RECORDINGS, ROOT

KEYS = ("whole_ads",)
_SLOTS = 10_000
_TURNS = 9
OSPOOL = ROOT.parent / "shared/data/public/ospool-2026-status-any.ads"
_ATTRIBUTES = 526  # of an OSPool slot, on average


def _slots_in(path):
    return [ad for ad in read_ads(str(path), say) if ad["MyType"] == "Machine"]


def _padded(ad, chance):
    """Like a glidein's, the further attributes are mostly short texts and flags, with a few long expressions."""
    for number in range(_ATTRIBUTES - len(ad)):
        terms = " && ".join(f'TARGET.Wish{n} =!= "site{n}"' for n in range(4 + number % 9))
        kinds = [f"text-{chance.getrandbits(96):x}"] * 4 + [True, False, chance.randrange(10**6), chance.random()]
        ad[f"GLIDEIN_Setting{number}"] = ads.EXPRESSION + terms if number % 16 == 0 else kinds[number % 8]
    return ad


def sample_slots(chance):
    if OSPOOL.exists():
        return "the OSPool's", _slots_in(OSPOOL)
    return "generated", [_padded(ad, chance) for ad in _slots_in(RECORDINGS / "collector-1.long.gz")]


def _slots(templates, count, chance):
    for number in range(count):
        host = f"ep{number // 8:05}.example.org"
        own = {"Name": f"slot1_{number % 8}@{host}", "Machine": host, "Cpus": chance.choice((1, 1, 2, 4, 8))}
        own |= {"Memory": chance.randrange(1, 33) * 512, "LoadAvg": round(chance.uniform(0, 8), 2)}
        yield ads.from_pairs([*chance.choice(templates).items(), *own.items()])


def measure(lab):
    chance = random.Random(1)
    origin, templates = sample_slots(chance)
    slots = list(_slots(templates, lab.scaled(_SLOTS), chance))
    count = len(slots)
    moment = ads.newest_time(templates)
    chunks = list(raw.chunks("Machine", None, slots))
    del slots  # the garbage collector would walk them, on either side's time
    texts = [records.decompress(chunk.body) for chunk in chunks]
    size = sum(map(len, texts)) // count
    say(f"{count} whole ads of {size} bytes, {origin}")
    cores = sum(ad["Cpus"] for text in texts for ad in orjson.loads(text))
    engine = Engine(loading.load(Definitions(), None))

    def decode():
        for text in texts:
            orjson.loads(text)

    def evaluate(run):
        parts = raw.snapshot("ospool", raw.COLLECTOR, f"run{run}", moment + 60 * run, chunks, raw.Summary())
        batches = []
        seconds = cpu_of_call(lambda: batches.extend(b for part in parts for b in engine.process(part).batches))
        agreement.with_cores((point for batch in batches for point in as_dicts(batch)), {"ospool": cores})
        return seconds

    theirs, ours = medians_in_turn(lambda _: cpu_of_call(decode), evaluate, runs=_TURNS)
    yield {
        "whole_ads": theirs / ours,
        "whole_ads_input": origin,
        "whole_ad_bytes": size,
        "orjson_us_per_ad": theirs / count * 1e6,
        "engine_us_per_ad": ours / count * 1e6,
    }
