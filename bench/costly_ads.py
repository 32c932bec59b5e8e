"""What the costliest job ads that a user can write take of the producer and the engine, beside plain real ones.

The jobs begin as the text of a history file or of `condor_q -long`, and end as the engine's messages.
"""

import gc
import random
import string
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

from bench import agreement, jobs
from bench.measuring import RUNS, cpu_of_call, say
from bench.pool import source_of
from poolstream.core import ads, raw, results
from poolstream.core.adfiles import long_form
from poolstream.core.ads import EXPRESSION
from poolstream.core.ads.types import JOB, JOB_HISTORY
from poolstream.core.config import Definitions, Documents, Pool
from poolstream.metric_defs import loading
from poolstream.producers.htcondor.projection import history_projection, projected, queue_projection
from poolstream.producers.poll import pack_jobs
from poolstream.streams.engine import Engine

KEYS = ("costly_ads",)
_PLAIN_JOBS = 500
_COSTLY_JOBS = 60
_PADDING = "Padding"
_MANY = 46  # attributes
# A user can't set these, or the job would not be the same job.
_SCHEDDS_OWN = frozenset(
    """globaljobid scheddname clusterid procid jobstatus owner user qdate completiondate enteredcurrentstatus
    autoclusterid servertime""".split()
)


def _sum(chance, characters):
    return "+".join(str(chance.randrange(10, 100)) for _ in range(characters // 3))


def _letters(chance, count):
    return "".join(chance.choices(string.ascii_lowercase, k=count))


def _each(count, write):
    """A kind in which `count` listed attributes are each an expression of their own."""
    return lambda names, chance: {name: EXPRESSION + write(chance) for name in names[:count]}


def _doubling(template, first):
    def kind(names, chance):
        chain = {f"A{n}": EXPRESSION + template.format(f"A{n - 1}") for n in range(1, 19)}
        return {"A0": first} | chain | dict.fromkeys(names[:5], EXPRESSION + "A18")

    return kind


def _nested(opening, closing, depth):
    return lambda chance: opening * depth + str(chance.randrange(10**6)) + closing * depth


def _nested_list(depth, chance):
    value = chance.randrange(10**6)
    for _ in range(depth):
        value = [value]
    return value


def _lists(count, make):
    return lambda names, chance: {name: make(chance) for name in names[:count]}


def _backtracking(chance, length):
    return f'regexp("(a|aa){{1,12}}b$", "{"a" * length}cb!{chance.randrange(10**6)}")'


# Each gives what a job has in place of its own attributes. Every text is new, so that no cache helps.
KINDS = {
    "doubling sums": _doubling("{0} + {0}", 1),
    "doubling strings": _doubling("strcat({0}, {0})", "x" * 100),
    "one long regexp": _each(1, lambda chance: _backtracking(chance, 30_000)),
    "one short regexp": _each(1, lambda chance: _backtracking(chance, 30)),
    "many regexps": _each(_MANY, lambda chance: _backtracking(chance, 5)),
    "one sum of 100 kB": _each(1, lambda chance: _sum(chance, 100_000)),
    "one sum of 9 kB": _each(1, lambda chance: _sum(chance, 9000)),
    "one sum that fits": _each(1, lambda chance: _sum(chance, 330)),
    "many sums of 900": _each(_MANY, lambda chance: _sum(chance, 900)),
    "many sums of 90": _each(_MANY, lambda chance: _sum(chance, 90)),
    "many sums of 9": _each(_MANY, lambda chance: _sum(chance, 9)),
    "deep brackets": _each(5, _nested("(", ")", 150)),
    "deep calls": _each(5, _nested("int(", ")", 25)),
    "deep records": _each(5, _nested("[a=", "].a", 20)),
    "deep lists": _lists(5, lambda chance: _nested_list(90, chance)),
    "long lists": _lists(5, lambda chance: [chance.randrange(100) for _ in range(900)]),
    "lists of expressions": _lists(5, lambda chance: [EXPRESSION + _sum(chance, 6) for _ in range(100)]),
    "string functions": _each(10, lambda chance: f'size(split(toUpper("{_letters(chance, 100)}"), "A"))'),
    "time functions": _each(10, lambda chance: f"formatTime({chance.randrange(10**9)})"),
    "escapes": _each(5, lambda chance: 'strcat("' + r"\101\n" * 150 + f'", {chance.randrange(10**6)})'),
}


def _as_text(job):
    return "".join(f"{name} = {source_of(value)}\n" for name, value in job.items()) + "*** \n"


def _as_large(job, other, chance):
    """Return a job as large as the other, by a string that is published and that nothing reads."""
    missing = max(0, len(_as_text(other)) - len(_as_text(job)))
    return job | {_PADDING: _sum(chance, missing)}


@dataclass(frozen=True)
class _Cost:
    """CPU seconds for each job."""

    producer: float
    engine: float

    @property
    def total(self):
        return self.producer + self.engine


class _Path:
    """The way of one source's jobs from their text to the engine's messages, with the default settings."""

    def __init__(self, source, plain):
        self.source = source
        self._rules = loading.load(Definitions(), Documents())
        pool = Pool(extra_attributes=[_PADDING])
        if source == raw.QUEUE:
            self._ad_type = JOB.name
            self._projection = queue_projection(self._rules, pool)
            self._kind = "autocluster"
            plain = [job | {"JobStatus": 1, "AutoClusterId": job["ClusterId"]} for job in plain]
        else:
            self._ad_type = JOB_HISTORY.name
            self._projection = history_projection(self._rules, pool)
            self._kind = "job"
        self.plain = plain
        self._now = ads.newest_time(plain)
        listed = self._rules.documents.lists[self._kind]
        self._names = ["MemoryUsage", *(name for name in listed if name.lower() not in {*_SCHEDDS_OWN, "memoryusage"})]

    def costly(self, kind, count, chance):
        made = []
        for job in self.plain[-count:]:
            made.append(ads.from_pairs([*job.items(), *KINDS[kind](self._names, chance).items()]))
        return made

    def _count(self, outputs):
        """Return how many jobs the documents stand for."""
        count = 0
        for output in outputs:
            for batch in output.documents:
                if batch.kind == self._kind:
                    count += sum(document.attrs.get("JobCount", 1) for document in batch.documents)
        return count

    def cost(self, some):
        text = "".join(map(_as_text, some))
        engine = Engine(self._rules)
        chunks = []
        outputs = []

        def produce():
            found = [
                projected(job, self._projection)
                for job in long_form.read(text, say, lenient=self.source == raw.HISTORY)
            ]
            chunks.extend(pack_jobs(found, self._ad_type, jobs.SCHEDD, self._projection, ()))

        def evaluate():
            for part in raw.snapshot("north", self.source, "s", self._now, chunks, raw.Summary()):
                outputs.append(engine.process(part))
                for result in outputs[-1].results:
                    results.encode(result)

        cost = _Cost(cpu_of_call(produce) / len(some), cpu_of_call(evaluate) / len(some))
        agreement.agree(f"jobs in the {self.source}'s documents", {"jobs": self._count(outputs)}, {"jobs": len(some)})
        return cost


@contextmanager
def _collecting_as_the_program_does():
    before = gc.get_threshold()
    gc.set_threshold(100_000, 10, 10)
    gc.freeze()  # the inputs, which the program would not hold
    try:
        yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*before)


def _ratios(path, kind, count, chance):
    """Return a kind's ratios: to plain jobs, to those in the engine alone, and to plain jobs of its size."""
    rows = []
    for _ in range(RUNS):
        costly = path.costly(kind, count, chance)
        as_large = [_as_large(job, ad, chance) for job, ad in zip(path.plain[-count:], costly)]
        plain_cost = path.cost(path.plain)
        cost = path.cost(costly)
        rows.append(
            (cost.total / plain_cost.total, cost.engine / plain_cost.engine, cost.total / path.cost(as_large).total)
        )
    return [median(column) for column in zip(*rows)]


def measure(lab):
    chance = random.Random(1)
    plain = long_form.read("".join(jobs.history(lab.scaled(_PLAIN_JOBS))), say)
    ratios = {}
    for source in (raw.HISTORY, raw.QUEUE):
        path = _Path(source, plain)
        for kind in KINDS:
            name = f"{kind}, {source}"
            with _collecting_as_the_program_does():
                ratios[name] = _ratios(path, kind, lab.scaled(_COSTLY_JOBS), chance)
            say("{:32} {:5.1f} times; engine {:5.1f}; against its size {:5.1f}".format(name, *ratios[name]))
    worst, in_engine, against_size = map(max, zip(*ratios.values()))
    yield {
        "costly_ads": worst,
        "costly_ads_kind": max(ratios, key=ratios.get),
        "costly_ads_engine": in_engine,
        "costly_ads_same_bytes": against_size,
    }
