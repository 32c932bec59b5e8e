"""The OTLP sink beside the SDK's exporter: a cycle of the pool's points, into VictoriaMetrics."""

import json
import re
import threading
import time
from itertools import count

import msgspec

from bench import agreement, gangliad, peers
from bench.measuring import cpu_of_call, medians_in_turn, run_for_cpu, say
from bench.pool import SLOTS, PoolAds, long_form
from poolstream.core import raw
from poolstream.core.adfiles.reader import parse_ads
from poolstream.core.backoff import Backoff
from poolstream.core.config import Definitions
from poolstream.metric_defs import loading
from poolstream.producers.poll import pack
from poolstream.sinks.otlp import naming
from poolstream.sinks.otlp.config import Otlp
from poolstream.sinks.otlp.sink import OtlpSink
from poolstream.streams.engine import Engine
from tests.services.process import wait_for
from tests.services.stores import VictoriaMetrics

KEYS = ("otlp",)
_OURS, _THEIRS = "north", "south"  # each side's pool


def _batches(lab):
    """They are as large as a live pipeline's, whose slots are projected, and come with the first slots together."""
    with gangliad.definitions(lab.condor) as folder:
        engine = Engine(loading.load(Definitions.model_construct(paths=[str(folder)], verbosity=2), None))
        mentioned = {word for path in folder.iterdir() for word in re.findall(r"\w+", path.read_text())}
    pool = PoolAds()
    kept = mentioned | {"Machine", "SlotID", "DynamicSlot"}
    slots = [{name: ad[name] for name in ad if name in kept} for ad in pool.slots_up_to(lab.scaled(SLOTS))]
    slots.sort(key=lambda ad: "DynamicSlot" in ad)
    text = "\n".join(map(long_form, [*slots, *pool.schedds(), *pool.submitters()]))
    chunks = pack(parse_ads(text.encode(), "the pool", say), None)
    parts = raw.snapshot(_OURS, raw.COLLECTOR, "one", int(time.time()), chunks, raw.Summary())
    return [batch for part in parts for batch in engine.process(part).batches]


def _for_the_sdk(family):
    """With the names that the sink gives, so that both sides make the same series."""
    metric = family.metric
    rows = []
    shared = {"pool": _THEIRS, **dict(naming.attributes(metric))}
    for machine, value, start in family.rows():
        text = {"value": value} if isinstance(value, str) else {}
        rows.append((shared | {"machine": machine} | text, start, 1 if text else value))
    texts = naming.metric_name(metric), naming.unit(metric.unit, metric.kind), metric.description or metric.title
    return (*texts, metric.kind == "counter", rows)


def _stored(store, pool):
    found = store.series(f'{{pool="{pool}"}}')
    return {tuple(sorted((labels | {"pool": ""}).items())): samples for labels, samples in found}


def _compare(store, points, cycles):
    def settled(pool):
        found = _stored(store, pool)
        return sum(map(len, found.values())) >= points * cycles and found

    ours, theirs = (wait_for(lambda pool=pool: settled(pool), f"every point of {pool}") for pool in (_OURS, _THEIRS))
    agreement.agree("series against the SDK's", ours, theirs)


def measure(lab):
    python = peers.exporter_python()
    batches = _batches(lab)
    folder = lab.folder()
    points = sum(batch.size() for batch in batches)
    figures = {}
    say(f"{points} points over OTLP")
    (folder / "batches.json").write_text(json.dumps([list(map(_for_the_sdk, batch.families)) for batch in batches]))
    start = int(time.time()) - 3600
    our_times = count(start, 60)
    their_times = count(start, 60)
    with VictoriaMetrics(folder) as store:

        def ours(compression):
            sink = OtlpSink(Otlp(endpoint=store.otlp, protocol="http/protobuf", compression=compression))
            backoff = Backoff("VictoriaMetrics", threading.Event(), patience=120)

            def cycle(moment):
                for batch in batches:
                    sink.deliver(msgspec.structs.replace(batch, time=moment), backoff)

            cycle(next(our_times))
            return cpu_of_call(cycle, next(our_times))

        def theirs(compression):
            words = [
                folder / "batches.json",
                f"{store.otlp}/v1/metrics",
                compression,
                next(their_times),
                next(their_times),
            ]
            return float(run_for_cpu([python, peers.HERE / "sdk_export.py", *words])[1].split()[-1])

        for compression in ("gzip", "none"):  # the sink's default, and the SDK's
            sdk, sink = medians_in_turn(lambda _, c=compression: theirs(c), lambda _, c=compression: ours(c))
            figures[f"otlp_{compression}"] = sdk / sink
            figures[f"sdk_us_per_point_{compression}"] = sdk / points * 1e6
            figures[f"sink_us_per_point_{compression}"] = sink / points * 1e6
        _compare(store, points, cycles=(next(our_times) - start) // 60)
    yield {"otlp": min(figures["otlp_gzip"], figures["otlp_none"]), **figures}
