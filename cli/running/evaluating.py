"""`poolstream eval`: the engine on saved files."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from poolstream.core import ads
from poolstream.core.adfiles.reader import read_ads
from poolstream.core.backoff import Backoff
from poolstream.core.errors import BadMessage, Failure
from poolstream.core.raw import COLLECTOR, Part
from poolstream.core.results import Result
from poolstream.metric_defs.definition import Ruleset
from poolstream.metric_defs.loading import BUILTIN
from poolstream.producers.files.dumps import saved_poll
from poolstream.sinks.sink import Sink
from poolstream.streams.engine import Engine, Output
from poolstream.streams.engine.own_points import DROP_REASONS
from poolstream.streams.reporting import describe_ads, describe_ignored

log = logging.getLogger("poolstream")


def _printable(output: Output, part: Part, rules: Ruleset) -> Sequence[Result]:
    """Return the points, or else the documents that stand for one ad each."""
    if not rules.documents:
        return output.batches
    if part.header.last:  # the documents that come with the last part are made of several ads
        return []
    return output.documents


class _Evaluation:
    """Takes each file as one snapshot of a pool's collector, and keeps count of what gave no points."""

    def __init__(self, pool: str, rules: Ruleset, sink: Sink) -> None:
        self._pool = pool
        self._rules = rules
        self._sink = sink
        self._engine = Engine(rules)
        self._backoff = Backoff(sink.name, threading.Event())
        self.drops: Counter[str] = Counter()
        self.fruitful: set[str] = set()  # the digests of the definitions that gave a point

    def _time_of(self, found: list[ads.Ad]) -> int:
        """Return the ads' own time. If they have none it is the present, but later than the file before."""
        after_the_last = self._engine.newest((self._pool, COLLECTOR)) + 1
        return ads.newest_time(found) or max(int(time.time()), after_the_last)

    def add_file(self, file: str, moment: int | None) -> None:
        found = read_ads(file, log.warning)
        if not found:
            log.warning("%s: holds no ads", file)
        if moment is None:
            moment = self._time_of(found)
        if self._rules.documents:  # each ad is a document, whatever came before it
            self._engine.forget((self._pool, COLLECTOR))
        poll = replace(saved_poll(found, moment), source=None)
        warned: set[str] = set()  # a finished job is evaluated with its chunk, and again at the end
        for part in poll.parts(self._pool, COLLECTOR):
            try:
                output = self._engine.process(part)
            except BadMessage as bad:
                raise Failure(f"{file}: {bad}") from None
            if output.ignored and part.header.last:
                reason = describe_ignored(part.header, output.ignored)
                log.warning("%s: %s; --at gives each file its time", file, reason)
            for line in describe_ads(output):
                if line not in warned:
                    warned.add(line)
                    log.warning("%s: %s", file, line)
            self._count(output)
            for result in _printable(output, part, self._rules):
                self._sink.deliver(result, self._backoff)
        self._sink.flush()

    def _count(self, output: Output) -> None:
        for batch in output.batches:
            self.fruitful.update(family.metric.definition for family in batch.families)
        if output.complete:
            self.drops += output.complete.drops


def evaluate(files: Sequence[str], times: Sequence[int], pool: str, rules: Ruleset, sink: Sink) -> None:
    """Deliver the files' points or documents to a sink. `times` are those of the first files, in order."""
    evaluation = _Evaluation(pool, rules, sink)
    for number, file in enumerate(files):
        evaluation.add_file(file, times[number] if number < len(times) else None)
    if not rules.documents:
        _explain(rules, evaluation.drops, evaluation.fruitful)


def _explain(rules: Ruleset, drops: Counter[str], fruitful: set[str]) -> None:
    for reason, words in DROP_REASONS.items():
        if drops[reason]:
            noun = "case" if drops[reason] == 1 else "cases"
            log.info("no point in %d %s: %s", drops[reason], noun, words)
    if drops["duplicate"]:
        log.info("points labelled `duplicate`, as another had the same name and machine: %d", drops["duplicate"])
    giving = {definition.file for definition in rules.definitions if definition.digest in fruitful}
    for file in dict.fromkeys(definition.file for definition in rules.definitions):
        if file in giving:
            continue
        if giving and file.startswith(BUILTIN):  # a shipped pack is only worth a warning if nothing gave a point
            continue
        log.warning("%s: none of its definitions gave a point for these ads", file)
