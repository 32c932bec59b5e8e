"""A pool's collector as a source."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator
from threading import Event

from poolstream.core.backoff import QuietLog
from poolstream.core.config import Pool
from poolstream.core.errors import Failure
from poolstream.core.raw import Chunk, Summary
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.bindings import query_collector
from poolstream.producers.child import in_child
from poolstream.producers.diagnosis import diagnose
from poolstream.producers.poll import COLLECTOR, Poll
from poolstream.producers.projection import collector_queries
from poolstream.producers.ticks import Ticks

log = logging.getLogger("poolstream")

_BENCHED_POLLS = 10  # for which a collector that failed is tried last, so that it does not delay each one


class CollectorSource:
    """Reads the first of a pool's collectors that answers. They hold the same ads, so two would count double."""

    name, endless, perishable = COLLECTOR, True, True

    def __init__(self, pool: str, settings: Pool, rules: Callable[[], Ruleset]) -> None:
        self.pool, self._settings, self._rules = pool, settings, rules
        self._timeout = settings.timeout or max(2.0, 0.8 * settings.interval / len(settings.collectors))
        self._ticks = Ticks(settings.interval, longest_poll=(self._timeout + 5) * len(settings.collectors))
        self._benched_until: dict[str, int] = {}
        self._log = QuietLog(600)
        if settings.token:
            settings.token.read()  # a wrong path should stop the start; each poll reads it anew, for renewals

    def problem(self) -> str | None:
        return f"{self.pool}/{self.name}: polling has stalled" if self._ticks.stalled() else None

    def polls(self, stopping: Event, once: bool) -> Iterator[Poll]:
        for tick in self._ticks.run(stopping, once):
            yield self.poll(tick)

    def _ask(self, address: str) -> list[Chunk]:
        token = self._settings.token.read().strip() if self._settings.token else None
        queries = collector_queries(self._rules(), self._settings)
        try:
            chunks = in_child(self._timeout, query_collector, address, token, queries, self._settings.redact)
        except Failure as failure:
            raise Failure(in_child(4, diagnose, address, token is not None, str(failure))) from None
        if not chunks:  # it would read as a pool of no machines and no jobs
            raise Failure("it holds no ads, not even its own, as just after a start")
        return chunks

    def poll(self, tick: int) -> Poll:
        began, problems, chunks, answered = time.monotonic(), [], list[Chunk](), list[str]()
        for address in sorted(self._settings.collectors, key=lambda known: self._benched_until.get(known, 0) > tick):
            try:
                chunks, answered = self._ask(address), [address]
            except Failure as failure:
                problems.append(f"the collector {address}: {failure}")
                self._log.warn((address, str(failure)), f"{self.pool}: {problems[-1]}")
                self._benched_until[address] = tick + _BENCHED_POLLS * self._settings.interval
            else:
                if self._benched_until.pop(address, None):
                    log.info("%s: the collector %s answers again", self.pool, address)
                break
        figures = {"poll_seconds": round(time.monotonic() - began, 3), "polls_missed": self._ticks.missed}
        summary = Summary(None if answered else "; ".join(problems), tuple(answered), figures=figures)
        return Poll(uuid.uuid4().hex, tick, chunks, summary)
