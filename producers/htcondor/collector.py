"""A pool's collector as a source."""

from collections.abc import Callable

from poolstream.core.backoff import QuietLog
from poolstream.core.config import Pool
from poolstream.core.errors import Failure
from poolstream.core.raw import COLLECTOR, Summary
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.htcondor.bindings import query_collector
from poolstream.producers.htcondor.failover import Collectors
from poolstream.producers.htcondor.projection import collector_queries
from poolstream.producers.htcondor.sifting import describe_skipped
from poolstream.producers.poll import Poll
from poolstream.producers.timed import TimedSource, new_poll


class CollectorSource(TimedSource):
    def __init__(
        self, pool: str, settings: Pool, rules: Callable[[], Ruleset], collectors: Collectors | None = None
    ) -> None:
        self.collectors = collectors or Collectors(pool, settings)
        super().__init__(pool, COLLECTOR, settings.interval, self.collectors.longest_wait)
        self._settings = settings
        self._rules = rules
        self._documented: int | None = None  # the last period for which slot documents were fetched
        self._log = QuietLog(3600)

    def poll(self, tick: int) -> Poll:
        rules = self._rules()
        period = tick // rules.documents.slot_interval if rules.documents else None
        queries = collector_queries(rules, self._settings, slot_documents=period != self._documented)
        try:
            address, answer = self.collectors.ask(tick, query_collector, queries, self._settings.redact)
        except Failure as failure:
            return new_poll(tick, [], Summary(str(failure)))
        self._documented = period
        if answer.skipped:
            message = f"{self.pool}: the collector {address}: {describe_skipped(answer.skipped)}"
            self._log.warn(message, message)
        summary = Summary(answered=(address,), figures={"records_unreadable": len(answer.skipped)})
        return new_poll(tick, answer.chunks, summary)
