"""Make the table for a chunk's ads, with the budget that suits their type."""

from collections import Counter
from collections.abc import Sequence

from poolstream.core.ads import FINISH_TIMES, Ad
from poolstream.core.ads.types import AD_TYPES, ATTEMPT, TRANSFER
from poolstream.metric_defs.definition import Ruleset
from poolstream.metric_defs.document_rules import kind_of
from poolstream.metric_defs.expressions.table import AdTable

_WRITTEN_BY_USERS = [ad_type.key for ad_type in AD_TYPES if ad_type.is_written_by_users]
_READ_BY_THE_ENGINE = (
    *FINISH_TIMES,
    *ATTEMPT.identity,
    *TRANSFER.identity,
    "GlobalJobId",
    "ScheddName",
    "ClusterId",
    "ProcId",
    "JobStatus",
    "AutoClusterId",
    "JobCount",
    "ServerTime",
    "Name",
)


def named_of_jobs(rules: Ruleset) -> frozenset[str]:
    """Return the attributes of jobs that the engine, the definitions and the documents name, in lower case."""
    names = list(_READ_BY_THE_ENGINE)
    expressions = [rules.derived["site"]]
    for ad_type in _WRITTEN_BY_USERS:
        for definition in rules.for_type(ad_type):
            names += definition.fallback
            expressions += definition.expressions
        kind = kind_of(ad_type)
        if rules.documents and kind in rules.documents.lists:
            names += rules.documents.lists[kind]
            expressions += rules.documents.derived_for(kind).values()
    for expression in expressions:
        names += expression.attributes
    return frozenset(map(str.lower, names))


class Tables:
    """Makes one source's tables, and collects the names of the ads that were over the limits."""

    def __init__(self, rules: Ruleset) -> None:
        self._named_of_jobs = named_of_jobs(rules)
        self._over_limit: set[str] = set()

    def of(self, ads: Sequence[Ad], ad_type: str, now: int, drops: Counter[str]) -> AdTable:
        """Return a table of the ads. Those that users write get the limits for jobs."""
        if ad_type.lower() in _WRITTEN_BY_USERS:
            return AdTable.of_jobs(ads, now, drops, self._over_limit, self._named_of_jobs)
        return AdTable.of(ads, now, drops, self._over_limit)

    def take_over_limit(self) -> list[str]:
        """Return the names of the ads for which an evaluation was given up since the last call."""
        names = sorted(self._over_limit)
        self._over_limit.clear()
        return names
