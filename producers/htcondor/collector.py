"""A pool's collector as a source."""

from collections.abc import Callable
from dataclasses import replace

from poolstream.core.backoff import QuietLog
from poolstream.core.config import Pool
from poolstream.core.errors import Failure
from poolstream.core.raw import COLLECTOR, Summary
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.htcondor.bindings import (
    CollectorAnswer,
    Query,
    answer_queries,
    hosts_of_slots,
    query_collector,
)
from poolstream.producers.htcondor.failover import Collectors
from poolstream.producers.htcondor.projection import collector_queries
from poolstream.producers.htcondor.sifting import Listed, describe_skipped, is_one_of
from poolstream.producers.htcondor.whole import WholeSchedule, page_constraints
from poolstream.producers.poll import Poll
from poolstream.producers.timed import TimedSource, new_poll

PAGE_SLOTS = 1000


class CollectorSource(TimedSource):
    def __init__(
        self, pool: str, settings: Pool, rules: Callable[[], Ruleset], collectors: Collectors | None = None
    ) -> None:
        self.collectors = collectors or Collectors(pool, settings)
        super().__init__(pool, COLLECTOR, settings.interval, self.collectors.longest_wait)
        self._settings = settings
        self._rules = rules
        self._documented: int | None = None  # the last period for which slot documents were fetched
        self._whole = WholeSchedule(settings.whole_interval)
        self._log = QuietLog(3600)

    def _ask_in_pages(self, address: str, queries: list[Query], hosts: list[str]) -> list[CollectorAnswer]:
        """Return the whole ads for the queries, in the order in which their projected ones would come.

        All of a host's ads are in one page, so that its slots add up even if the poll takes a while.
        """
        central, *of_hosts = queries
        pages: list[list[CollectorAnswer]] = []
        for page in page_constraints("Machine", hosts, PAGE_SLOTS):
            asked = [] if pages else [central]
            for query in of_hosts:
                asked.append(replace(query, constraint=f"({query.constraint or 'true'}) && {page}", projection=None))
            pages.append(self.collectors.ask_only(address, query_collector, asked, self._settings.redact))
            self._ticks.made_progress()
        answers = [pages[0].pop(0)]
        for query, of_query in zip(of_hosts, zip(*pages)):
            skipped = []
            for answer in of_query:
                answers.append(CollectorAnswer(answer.chunks))
                skipped += answer.skipped
            if skipped:
                answers.append(self._ask_projected(address, query, skipped))
        return answers

    def _ask_projected(self, address: str, query: Query, skipped: list[Listed]) -> CollectorAnswer:
        """An ad that can't be read whole still counts, as it does at the other polls."""
        among = replace(query, constraint=f"({query.constraint or 'true'}) && {is_one_of(skipped, 'Name')}")
        [answer] = self.collectors.ask_only(address, answer_queries, [among], self._settings.redact)
        return answer

    def _ask_whole(self, tick: int, queries: list[Query]) -> tuple[str, list[CollectorAnswer]] | None:
        """Raise Failure if no collector answers. Return None if one does, but fails to give the whole ads."""
        address, hosts = self.collectors.ask(tick, hosts_of_slots)
        try:
            answers = self._ask_in_pages(address, queries, hosts)
        except Failure as failure:
            message = f"{self.pool}: the collector {address} gave no whole ads, so the next poll asks again: {failure}"
            self._log.warn(message, message)
            return None
        self._whole.done(self.name, tick)
        return address, answers

    def _ask(self, tick: int, queries: list[Query]) -> tuple[str, list[CollectorAnswer]]:
        if self._whole.is_due(self.name, tick) and (whole := self._ask_whole(tick, queries)):
            return whole
        return self.collectors.ask(tick, query_collector, queries, self._settings.redact)

    def poll(self, tick: int) -> Poll:
        rules = self._rules()
        period = tick // rules.documents.slot_interval if rules.documents else None
        queries = collector_queries(rules, self._settings, slot_documents=period != self._documented)
        try:
            address, answers = self._ask(tick, queries)
        except Failure as failure:
            return new_poll(tick, [], Summary(str(failure)))
        self._documented = period
        chunks = []
        skipped = []
        for answer in answers:
            chunks += answer.chunks
            skipped += answer.skipped
        if skipped:
            message = f"{self.pool}: the collector {address}: {describe_skipped(skipped)}"
            self._log.warn(message, message)
        summary = Summary(answered=(address,), figures={"records_unreadable": len(skipped)})
        return new_poll(tick, chunks, summary)
