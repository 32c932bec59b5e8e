"""What the archive has of jobs and slots, in the shape of documents. The answers and `usage --spread` read this."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from poolstream.core.ads import Ad
from poolstream.core.ads.types import DOCUMENT_KIND_NAMES, JOB, MACHINE
from poolstream.core.config import Config, Definitions, Documents
from poolstream.core.documents import Document
from poolstream.core.raw import QUEUE, WORKFLOW
from poolstream.core.times import LATEST_TIME
from poolstream.metric_defs.document_rules import DocumentRules
from poolstream.metric_defs.expressions.references import attributes_read_by
from poolstream.metric_defs.loading import load
from poolstream.sinks.archive.database import Database, literal
from poolstream.sinks.archive.past import PastPoll, polls_until
from poolstream.sinks.archive.raw_log.restoring import Needs
from poolstream.sinks.archive.reading import Archive
from poolstream.sinks.archive.results.documents import DocumentLayout
from poolstream.sinks.archive.views import documents_view
from poolstream.streams.engine.documents import as_documents
from poolstream.streams.engine.tables import Tables

Row = dict[str, Any]  # a document's attributes and derived values, by name

HAS_A_SLOT = (2, 6, 7)  # the values of JobStatus: running, transferring output and suspended
_MOST_POLLS = 12  # that are read for the schedds which did not answer the last one


class DocumentMaker:
    """Works out for ads what their documents would hold, with the site's lists and settings."""

    def __init__(self, definitions: Definitions, documents: Documents) -> None:
        # The site's own files may be on another host. Only its settings bear on derived values.
        settings = definitions.model_copy(update={"paths": ["builtin:view"]})
        every_kind = documents.model_copy(update={"kinds": list(DOCUMENT_KIND_NAMES), "whole_ad": False})
        self.ruleset = load(settings, every_kind, partial=True)
        assert self.ruleset.documents is not None
        self.lists = self.ruleset.documents.lists
        # A queued job is shown like a finished one, with the attributes of both.
        lists = self.lists | {"job": self.lists["queued_job"] | self.lists["job"]}
        self._rules: DocumentRules = replace(self.ruleset.documents, lists=lists)

    def needs(self, kind: str, *more: str) -> Needs | None:
        names = self._rules.needs(kind)
        return None if names is None else Needs(frozenset(map(str.lower, [*names, *more])), attributes_read_by)

    def documents(self, ads: Sequence[Ad], kind: str, time: int) -> list[Document]:
        """`kind` is "job" or "startd"."""
        if not ads:
            return []
        table = Tables(self.ruleset).of(ads, JOB.name if kind == "job" else MACHINE.name, time, Counter())
        return as_documents(table, kind, self._rules)

    def rows(self, ads: Sequence[Ad], kind: str, time: int) -> list[Row]:
        return [document.attrs | document.derived for document in self.documents(ads, kind, time)]


def rows_of(database: Database, query: str, parameters: Row | None = None) -> list[Row]:
    """Return a query's rows, without their empty values, and with whole numbers as integers."""
    result = database.execute(query, parameters)
    names = [column[0] for column in result.description or ()]
    rows = []
    for values in result.fetchall():
        rows.append({name: _plain(value) for name, value in zip(names, values) if value is not None})
    return rows


def _plain(value: Any) -> Any:
    return int(value) if type(value) is float and value.is_integer() else value


@dataclass
class Records:
    """An open archive, seen through a config, and perhaps narrowed to some pools."""

    archive: Archive
    maker: DocumentMaker
    only: Sequence[str] = ()

    @classmethod
    def of(cls, archive: Archive, config: Config, only: Sequence[str] = ()) -> "Records":
        return cls(archive, DocumentMaker(config.definitions, config.documents), only)

    def view(self, layout: DocumentLayout, start: int = 0, end: int = LATEST_TIME) -> str:
        """Return SQL for the documents from `start` until before `end`. Their `time` is in epoch seconds."""
        conditions = [f"time >= to_timestamp({start})", f"time < to_timestamp({end})"]
        if self.only:
            conditions.append(f"pool IN ({', '.join(map(literal, self.only))})")
        rows = documents_view(self.archive, layout, self.maker.lists, start, end)
        return f"""(SELECT * EXCLUDE (other, ad) REPLACE (epoch(time)::BIGINT AS time) FROM {rows}
            WHERE {" AND ".join(conditions)})"""

    def rows(self, query: str, **parameters: Any) -> list[Row]:
        return rows_of(self.archive.database, query, parameters)

    @cached_property
    def _sources(self) -> set[tuple[str, str]]:
        return {(source_day.pool, source_day.source) for source_day in self.archive.source_days(self.only)}

    def pools_with(self, source: str) -> list[str]:
        """Return the pools that have polls of a source, which may also be tailed as SOURCE@SCHEDD."""
        return sorted({pool for pool, name in self._sources if name.partition("@")[0] == source})

    def last_time(self) -> int | None:
        """Return the time of the last poll of a collector or a schedd."""
        source_days = [day for day in self.archive.source_days(self.only) if not day.source.startswith(WORKFLOW)]
        last_days = [day for day in source_days if day.day == source_days[-1].day]
        return max((time for day in last_days for time in self.archive.raw_day(day).last_times()), default=None)

    def last_queues(self, pool: str, time: int = LATEST_TIME) -> Iterator[tuple[PastPoll, set[str] | None]]:
        """Yield the last poll of a pool's queues, and earlier ones for the schedds that did not answer it.

        Each comes with the schedds to take from it, or None for all.
        """
        missing: set[str] | None = None
        for _, poll in zip(range(_MOST_POLLS), polls_until(self.archive, pool, QUEUE, time)):
            if missing is None:
                yield poll, None
                missing = set(poll.summary.unanswered)
            elif answered := missing.intersection(poll.summary.answered):
                yield poll, answered
                missing -= answered
            if not missing:
                return
