"""What a definition's texts come to for a group of ads. The same groups come in each snapshot, so this is kept."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace

import msgspec

from poolstream.core.ads.catalog_records import CCTOOLS_TYPES
from poolstream.core.ads.types import ad_type_named
from poolstream.core.points import Kind, Labels, Metric
from poolstream.metric_defs import patterns
from poolstream.metric_defs.definition import TYPES, Definition, is_aggregate_name, parse_exports
from poolstream.metric_defs.labels import parse_labels

MAX_TEXT = 8000  # characters in a name, label or string value; OpenSearch can't index a longer term
LABEL, UNKNOWN = "label ", "unknown"  # what a label's keyword begins with, and its value where it has none
NOT_EXPORTED = "not_exported"  # an ad's ExportMetric leaves out the definition's store, so nothing is lost

Texts = tuple[str | None, ...]  # None is no string
Match = tuple[str, str] | None  # a Regex and the attribute that it matched


@dataclass(slots=True, frozen=True)
class MetricTexts:
    metric: Metric
    aggregate: str
    aggregate_group: tuple[str, Labels, Kind, str]  # the last is the definition's store
    type_name: str
    fitting: frozenset[type]

    def for_strings(self) -> "MetricTexts":
        return replace(self, metric=msgspec.structs.replace(self.metric, kind="info"))


class MetricTextsCache:
    def __init__(self, definition: Definition, ad_type: str, labels: Labels, keywords: Sequence[str]) -> None:
        self._definition, self._ad_type, self._labels, self._keywords = definition, ad_type, labels, keywords
        self._known: dict[Hashable, dict[Texts, MetricTexts | str]] = {}
        self._before: dict[Hashable, dict[Texts, MetricTexts | str]] = {}

    def turn(self) -> None:
        """Forget the heads that have not been asked for since the last turn."""
        self._before, self._known = self._known, {}

    def of(self, constant: Texts, match: Match, groups: Collection[Texts]) -> list[MetricTexts | str]:
        """Return each group's head, or the reason why it has none. `groups` has the texts that vary."""
        known, before = self._known.setdefault((constant, match), {}), self._before.get((constant, match), {})
        heads = [known.get(texts) or before.get(texts) or self._make(constant + texts, match) for texts in groups]
        known.update(zip(groups, heads))
        return heads

    def _grouping(self, texts: dict[str, str]) -> Labels:
        return tuple((name, texts[LABEL + name]) for name in sorted(self._definition.labels))

    def _metric(self, texts: dict[str, str], name: str, aggregate: str) -> Metric:
        given = parse_labels(texts["PrometheusLabels"]) if "PrometheusLabels" in texts else ()
        subject = "Pool" if aggregate else (ad_type_named(self._ad_type).group or self._ad_type)
        group = "CCTools" if self._ad_type in CCTOOLS_TYPES else f"HTCondor {subject}"
        return Metric(
            name=name,
            kind="gauge" if not self._definition.derivative else "rate" if aggregate else "counter",
            labels=tuple(sorted(dict((*self._labels, *given, *self._grouping(texts))).items())),
            unit=texts.get("Units", ""),
            group=texts.get("Group", group),
            title=texts.get("Title", ""),
            description=texts.get("Desc", ""),
            cluster=texts.get("Cluster", ""),
            ip=texts.get("IP", ""),
            definition=self._definition.digest,
            sinks=parse_exports(texts["ExportMetric"]) if "ExportMetric" in texts else (),
        )

    def _make(self, given: Texts, match: Match) -> MetricTexts | str:
        texts = {keyword: text for keyword, text in zip(self._keywords, given) if text is not None}
        if len(texts) < len(given):
            return "bad_keyword"
        if match:
            texts = {keyword: patterns.substitute(text, *match) for keyword, text in texts.items()}
            texts |= {keyword: UNKNOWN for keyword, text in texts.items() if keyword.startswith(LABEL) and not text}
        name, type_name = texts.get("Name", match[1] if match else ""), texts.get("Type", "").lower()
        aggregate = texts.get("Aggregate", "").upper()
        if type_name not in TYPES or (aggregate and not is_aggregate_name(aggregate)):
            return "bad_keyword"
        try:
            metric = self._metric(texts, name, aggregate)
        except ValueError:
            return "bad_keyword"
        store = self._definition.store
        if store:
            if metric.sinks and store not in metric.sinks:
                return NOT_EXPORTED
            metric = msgspec.structs.replace(metric, sinks=(store,))
        if max(map(len, (name, *texts.values()))) > MAX_TEXT:
            return "too_long"
        fitting = TYPES[type_name]
        if aggregate not in ("", "COUNT"):
            # condor_gangliad checks the Type of a Value, but adds up any number that it finds by name.
            fitting = (fitting if self._definition.value or type_name == "string" else TYPES["double"]) - {str}
        group = (texts["AggregateGroup"], self._grouping(texts)) if "AggregateGroup" in texts else (name, metric.labels)
        return MetricTexts(metric, aggregate, (*group, metric.kind, store), type_name, fitting)
