"""Which documents a pipeline writes, and what they need of the ads."""

from dataclasses import dataclass

from poolstream.core.ads.types import ad_type_named
from poolstream.metric_defs.derived import OF_KIND, OWN_SOURCES
from poolstream.metric_defs.expressions.expression import Expression


def kind_of(ad_type: str) -> str:
    return ad_type_named(ad_type).document_kind


@dataclass(frozen=True)
class DocumentRules:
    lists: dict[str, dict[str, str]]  # for each kind that is written, its attributes and their types
    derived: dict[str, Expression]
    whole_ad: bool = False
    slot_interval: int = 900

    def derived_for(self, kind: str) -> dict[str, Expression]:
        if kind in OWN_SOURCES:
            return {name: self.derived[f"{kind}.{name}"] for name in OWN_SOURCES[kind]}
        return {name: self.derived[name] for name in OF_KIND.get(kind, ()) if name in self.derived}

    def needs(self, kind: str) -> list[str] | None:
        """Return the attributes that a kind reads, or None for all."""
        if kind not in self.lists:
            return []
        derived = self.derived_for(kind).values()
        if (self.whole_ad and kind != "autocluster") or any(expression.reads_any for expression in derived):
            return None
        return [*self.lists[kind], *(name for expression in derived for name in expression.spelled)]
