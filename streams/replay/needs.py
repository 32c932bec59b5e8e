"""Which attributes the engine can read in a replay, so that a store which keeps each apart need give no others."""

from collections.abc import Iterable
from dataclasses import dataclass

from poolstream.core.ads.catalog_records import CCTOOLS_TYPES
from poolstream.core.ads.types import AUTOCLUSTER, JOB, JOB_HISTORY
from poolstream.metric_defs import lineage
from poolstream.metric_defs.definition import JOB_TYPES, Definition, Ruleset
from poolstream.metric_defs.document_rules import kind_of
from poolstream.streams.engine.backfill import NEEDED_FOR_BACKFILL
from poolstream.streams.engine.decoding import names_read_by
from poolstream.streams.engine.tables import named_of_jobs

_FOR_ANY_AD = ("machine", "poolstreamtrimmedattributes")
_FOR_DOCUMENTS = ("name", "scheddname", "negotiatorname")


@dataclass(frozen=True)
class EngineNeeds:
    """In lower case. The ads' own expressions may refer to further attributes."""

    names: frozenset[str]
    globs: frozenset[str]


class _MayReadAny(Exception):
    pass


def _known(names: Iterable[str] | None) -> list[str]:
    if names is None:
        raise _MayReadAny
    return list(names)


def _fallback_globs(definition: Definition) -> list[str]:
    """An undefined Value falls back on the attribute that is called like the point, whose name may depend on the ad."""
    if definition.constant_text("Name") is not None or definition.constant_aggregate == "COUNT":
        return []
    glob = lineage.name_glob(definition)
    return _known(None if glob is None else [glob])


def _for_documents(rules: Ruleset, ad_type: str) -> list[str]:
    if rules.documents is None or kind_of(ad_type) not in rules.documents.lists:
        return []
    return [*_FOR_DOCUMENTS, *NEEDED_FOR_BACKFILL, *_known(rules.documents.needs(kind_of(ad_type)))]


def engine_needs(rules: Ruleset, ad_types: Iterable[str], with_documents: bool) -> EngineNeeds | None:
    """Return what the engine can read of ads of these types, or None if that may be anything."""
    keys = {ad_type.lower() for ad_type in ad_types}
    if keys & CCTOOLS_TYPES:  # the engine builds other ads from these
        return None
    if JOB.key in keys:  # a queue gives autoclusters, and may hold finished jobs
        keys |= {AUTOCLUSTER.key, JOB_HISTORY.key}
    names = list(_FOR_ANY_AD)
    globs = []
    try:
        if rules.constraint:
            names += _known(None if rules.constraint.reads_any else rules.constraint.spelled)
        if keys & JOB_TYPES:
            names += named_of_jobs(rules)
        for key in keys:
            for definition in rules.for_type(key):
                names += _known(names_read_by(definition, key))
                globs += _fallback_globs(definition)
            if with_documents:
                names += _for_documents(rules, key)
    except _MayReadAny:
        return None
    return EngineNeeds(frozenset(map(str.lower, names)), frozenset(map(str.lower, globs)))
