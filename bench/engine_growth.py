"""How the engine grows with the number of series, and with the length of a rate's window."""

import gc
import tracemalloc
from statistics import median

from bench import agreement
from bench.measuring import cpu_of_call, say
from poolstream.core import raw
from poolstream.producers.poll import pack
from poolstream.streams.engine import Engine
from tests.helpers import batches_of, rules, schedd, slot

KEYS = ("series_kb", "window_growth")
_START = 1_800_000_000
_HOSTS = 20_000
_BY_HOST = """[ Name = "Cores"; Value = Cpus; Aggregate = "SUM"; TargetType = "Machine";
    Labels = [ host = Machine ] ]"""
_SCHEDDS = 200
_RATE = '[ Name = "Jobs"; Derivative = true; TargetType = "Scheduler"; Window = {} ]'
_SHORT_WINDOW = 600
_LONG_WINDOW = 20 * 3600
_TIMED_POLLS = 60


def _poll(time, ads):
    return raw.snapshot("north", raw.COLLECTOR, str(time), time, pack(ads, None), raw.Summary())


def _peak_bytes(polls):
    """Of an engine, with the results of one poll at a time. Also return how many series the last poll gave."""
    engine = Engine(rules(_BY_HOST))
    gc.collect()
    tracemalloc.start()
    for parts in polls:
        series = sum(family.metric.name == "Cores" for batch in batches_of(engine, parts) for family in batch.families)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak, series


def _series_kb(lab):
    hosts = lab.scaled(_HOSTS)
    say(f"a series for each of {hosts} hosts")

    def polls(host_of):
        slots = [slot(f"slot{number}@ep", Machine=host_of(number), Cpus=1) for number in range(hosts)]
        return [_poll(_START + 60 * minute, slots) for minute in range(3)]

    one, _ = _peak_bytes(polls(lambda _: "ep.example.org"))
    many, series = _peak_bytes(polls(lambda number: f"ep{number:05}.example.org"))
    agreement.agree("the series", {"count": series}, {"count": hosts})
    return {"series_kb": (many - one) / hosts / 1000}


def _window_growth(lab):
    """Both engines have had more polls than their windows hold."""
    say(f"rates of {lab.scaled(_SCHEDDS)} schedds, over a short window and a long one")
    engines = [Engine(rules(_RATE.format(window))) for window in (_SHORT_WINDOW, _LONG_WINDOW)]
    seconds = [[], []]
    for minute in range(engines[1].rules.horizon // 60 + _TIMED_POLLS):
        now = _START + 60 * minute
        ads = [schedd(f"ap{number}", LastHeardFrom=now, Jobs=120 * minute) for number in range(lab.scaled(_SCHEDDS))]
        parts = _poll(now, ads)
        for engine, taken in zip(engines, seconds):
            taken.append(cpu_of_call(batches_of, engine, parts))
    parts = _poll(now + 60, [ad | {"LastHeardFrom": now + 60, "Jobs": ad["Jobs"] + 120} for ad in ads])
    for engine in engines:
        families = [family for batch in batches_of(engine, parts) for family in batch.families]
        rates = [rate for family in families if family.metric.kind == "rate" for rate in family.values]
        agreement.agree("the rates", {"sum": sum(rates)}, {"sum": 2 * len(ads)})
    short, long = (median(taken[-_TIMED_POLLS:]) for taken in seconds)
    return {"window_growth": long / short}


def measure(lab):
    if lab.wants("series_kb"):
        yield _series_kb(lab)
    if lab.wants("window_growth"):
        yield _window_growth(lab)
