"""All of a pool's CCTools catalogs as one source, live or from their own history."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from poolstream.core.ads.catalog_records import RECORD_TYPES, Record, address_key, merge_listings
from poolstream.core.backoff import QuietLog
from poolstream.core.errors import Failure
from poolstream.core.raw import Summary
from poolstream.producers.cctools import CATALOG
from poolstream.producers.cctools.catalog_query import query_catalog
from poolstream.producers.cctools.config import Catalogs
from poolstream.producers.child import in_child
from poolstream.producers.context import SourceContext
from poolstream.producers.poll import Poll, Source, matches_any, pack
from poolstream.producers.timed import TimedSource, new_poll


class CatalogSource(TimedSource):
    def __init__(self, pool: str, settings: Catalogs, redacted: list[str]) -> None:
        super().__init__(pool, CATALOG.name, settings.interval, settings.timeout + 5)
        self._settings = settings
        self._redacted = redacted
        self._log = QuietLog(3600)
        if any(endpoint.startswith("https:") for endpoint in settings.endpoints):
            settings.tls.context()  # a wrong path should stop the start

    def _wanted(self, record: Record) -> bool:
        """A factory has no project, but names the ones that it serves."""
        project = record.get("project", record.get("project_regex", ""))
        owner = record.get("owner", "")
        return (
            matches_any(str(project), self._settings.projects)
            and matches_any(str(owner), self._settings.owners)
            and str(record.get("type")) in RECORD_TYPES
        )

    def _ask(self, endpoint: str, path: str) -> tuple[list[Record], list[str]]:
        base_url = endpoint.rstrip("/").removesuffix("/query.json")
        return in_child(self._settings.timeout, query_catalog, f"{base_url}/{path}", self._settings.tls)

    def _warn(self, endpoint: str, problem: str) -> None:
        self._log.warn((endpoint, problem[:15]), f"{self.pool}: the catalog {endpoint}: {problem}")

    def _listing(self, path: str) -> tuple[list[Record], Summary]:
        """Ask all the catalogs at once, and return each wanted record once. One answer is enough."""
        endpoints = dict.fromkeys(self._settings.endpoints)
        with ThreadPoolExecutor(len(endpoints)) as threads:
            replies = {endpoint: threads.submit(self._ask, endpoint, path) for endpoint in endpoints}
        listings: dict[str, list[Record]] = {}
        failures: dict[str, str] = {}
        unreadable = 0
        for endpoint, reply in replies.items():
            try:
                records, problems = reply.result()
            except Failure as failure:
                failures[endpoint] = str(failure)
                self._warn(endpoint, str(failure))
                continue
            listings[endpoint] = [record for record in records if self._wanted(record)]
            unreadable += len(problems)
            if problems:
                self._warn(endpoint, problems[0])
        error = None
        if not listings:
            error = "; ".join(f"the catalog {endpoint}: {why}" for endpoint, why in failures.items())
        summary = Summary(error, tuple(listings), tuple(failures), figures={"records_unreadable": unreadable})
        return merge_listings(listings.values()), summary

    def poll(self, tick: int) -> Poll:
        records, summary = self._listing("query.json")
        return new_poll(tick, pack(records, None, self._redacted), summary)

    def ticks_between(self, start: int, end: int) -> range:
        interval = self._settings.interval
        first_tick = (max(0, start) + interval - 1) // interval * interval
        return range(first_tick, end + 1, interval)

    def past_polls(self, start: int, end: int) -> Iterator[Poll]:
        """A catalog's history keeps a record's first `lastheardfrom`, so that becomes the time of its last change."""
        before: dict[str, tuple[str, int | None]] = {}
        for tick in self.ticks_between(start, end):
            records, summary = self._listing(f"history/{tick}/query.json")
            for record in records:
                content = repr(sorted(item for item in record.items() if item[0] != "lastheardfrom"))
                last_content, changed = before.get(address_key(record), (content, None))
                if content != last_content:
                    changed = tick
                before[address_key(record)] = (content, changed)
                if changed:
                    record["lastheardfrom"] = changed
            yield new_poll(tick, pack(records, None, self._redacted), summary)


def make_sources(context: SourceContext) -> list[Source]:
    return [CatalogSource(context.pool, context.settings.table(CATALOG), context.settings.redact)]
