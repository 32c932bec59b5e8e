"""Mark replayed documents whose ads lacked attributes, so that they replace no fuller stored document."""

from functools import lru_cache

import msgspec

from poolstream.core.ads.types import JOB
from poolstream.core.documents import DocumentBatch
from poolstream.core.raw import Part
from poolstream.metric_defs.document_rules import DocumentRules

_SUPPLIED_TO_AUTOCLUSTERS = ("jobcount", "mytype")  # by the engine, whatever the jobs have


class LackingAttributes:
    """Marks the documents that are made from ads which were published without something that they read."""

    def __init__(self, rules: DocumentRules) -> None:
        self._rules = rules
        # For each unfinished snapshot, what its jobs lack for autoclusters.
        self._lacked_by_jobs: dict[tuple[str, str, str], set[str]] = {}
        self._lacking = lru_cache(maxsize=1000)(self._find_lacking)

    def _find_lacking(self, kind: str, projection: frozenset[str] | None) -> frozenset[str]:
        if projection is None:
            return frozenset()
        needed = self._rules.needs(kind)
        if needed is None:
            return frozenset({"all attributes"})
        supplied = _SUPPLIED_TO_AUTOCLUSTERS if kind == "autocluster" else ()
        return frozenset(name for name in needed if name.lower() not in projection and name.lower() not in supplied)

    def mark(self, part: Part, batches: list[DocumentBatch]) -> list[DocumentBatch]:
        """Return the batches that the engine made of `part`, each with its `lacking` set."""
        header = part.header
        snapshot = header.pool, header.source, header.snapshot
        if header.ad_type.lower() == JOB.key:
            self._lacked_by_jobs.setdefault(snapshot, set()).update(self._lacking("autocluster", part.projection))
        # Autoclusters come with a snapshot's last message, and are made from all its jobs.
        lacked_by_jobs = self._lacked_by_jobs.pop(snapshot, set()) if header.last else set()

        marked = []
        for batch in batches:
            lacking = set(self._lacking(batch.kind, part.projection))
            if batch.kind == "autocluster":
                lacking |= lacked_by_jobs
            marked.append(msgspec.structs.replace(batch, lacking=tuple(sorted(lacking))))
        return marked
