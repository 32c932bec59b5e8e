"""All of a pool's CCTools catalogs as one source, live or from their own history."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from poolstream.core.ads.catalog_records import RECORD_TYPES, Record, once_each, place
from poolstream.core.backoff import QuietLog
from poolstream.core.errors import Failure
from poolstream.core.raw import Summary
from poolstream.producers.cctools import CATALOG
from poolstream.producers.cctools.catalog_query import query_catalog
from poolstream.producers.cctools.config import Catalogs
from poolstream.producers.child import in_child
from poolstream.producers.context import SourceContext
from poolstream.producers.poll import Poll, Source, fits, pack
from poolstream.producers.timed import TimedSource, new_poll


class CatalogSource(TimedSource):
    def __init__(self, pool: str, settings: Catalogs, redacted: list[str]) -> None:
        super().__init__(pool, CATALOG.name, settings.interval, settings.timeout + 5)
        self._settings, self._redacted, self._log = settings, redacted, QuietLog(3600)
        if any(endpoint.startswith("https:") for endpoint in settings.endpoints):
            settings.tls.context()  # a wrong path should stop the start

    def _wanted(self, record: Record) -> bool:
        """A factory has no project, but names the ones that it serves."""
        project = record.get("project", record.get("project_regex", ""))
        chosen = fits(str(project), self._settings.projects) and fits(
            str(record.get("owner", "")), self._settings.owners
        )
        return chosen and str(record.get("type")) in RECORD_TYPES

    def _listing(self, path: str) -> tuple[list[Record], Summary]:
        settings, listings, problems, unreadable = self._settings, {}, dict[str, str](), 0
        with ThreadPoolExecutor(len(settings.endpoints)) as threads:
            urls = {
                endpoint: f"{endpoint.rstrip('/').removesuffix('/query.json')}/{path}"
                for endpoint in settings.endpoints
            }
            replies = {
                e: threads.submit(in_child, settings.timeout, query_catalog, url, settings.tls)
                for e, url in urls.items()
            }
        for endpoint, reply in replies.items():
            try:
                records, remarks = reply.result()
                listings[endpoint], unreadable = list(filter(self._wanted, records)), unreadable + len(remarks)
            except Failure as failure:
                remarks = [problems.setdefault(endpoint, str(failure))]
            for remark in remarks[:1]:
                self._log.warn((endpoint, remark[:15]), f"{self.pool}: the catalog {endpoint}: {remark}")
        error = None if listings else "; ".join(f"the catalog {endpoint}: {why}" for endpoint, why in problems.items())
        summary = Summary(error, tuple(listings), tuple(problems), figures={"records_unreadable": unreadable})
        return once_each(listings.values()), summary

    def poll(self, tick: int) -> Poll:
        records, summary = self._listing("query.json")
        return new_poll(tick, pack(records, None, self._redacted), summary)

    def ticks_between(self, start: int, end: int) -> range:
        interval = self._settings.interval
        return range(-(-max(0, start) // interval) * interval, end + 1, interval)

    def past_polls(self, start: int, end: int) -> Iterator[Poll]:
        """A catalog's history keeps a record's first `lastheardfrom`, so that becomes the time of its last change."""
        before: dict[str, tuple[str, int | None]] = {}
        for tick in self.ticks_between(start, end):
            records, summary = self._listing(f"history/{tick}/query.json")
            for record in records:
                content = repr(sorted(item for item in record.items() if item[0] != "lastheardfrom"))
                last_content, changed = before.get(place(record), (content, None))
                before[place(record)] = content, (changed := tick if content != last_content else changed)
                if changed:
                    record["lastheardfrom"] = changed
            yield new_poll(tick, pack(records, None, self._redacted), summary)


def make_sources(context: SourceContext) -> list[Source]:
    return [CatalogSource(context.pool, context.settings.table(CATALOG), context.settings.redact)]
