"""Turn a definition's evaluated keywords (Name, Units, labels and so on) into the metric of a group of ads.

The same groups come in each snapshot, so the results are cached.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from poolstream.core.ads.catalog_records import CCTOOLS_TYPES
from poolstream.core.ads.types import ad_type_named
from poolstream.core.points import Kind, Labels, Metric
from poolstream.metric_defs import patterns
from poolstream.metric_defs.definition import TYPES, Definition, is_aggregate_name, parse_exports
from poolstream.metric_defs.labels import parse_labels

MAX_TEXT = 8000  # characters in a name, label or string value; OpenSearch can't index a longer term
LABEL = "label "  # what a label's keyword begins with
UNKNOWN = "unknown"  # a label's value for an ad that has none
NOT_EXPORTED = "not_exported"  # an ad's ExportMetric leaves out the definition's store, so nothing is lost
_NUMBER_TYPES = {name: types - {str} for name, types in TYPES.items()}

Texts = tuple[str | None, ...]  # None stands for a keyword that gave no string
RegexMatch = tuple[str, str] | None  # a Regex and the attribute that it matched


class AggregateKey(NamedTuple):
    """Values with the same key go into one aggregate, even if they are of different definitions."""

    name: str
    labels: Labels
    kind: Kind
    store: str


@dataclass(slots=True, frozen=True)
class MetricTexts:
    """A metric, and how its values are to be checked and aggregated."""

    metric: Metric
    aggregate: str
    aggregate_group: AggregateKey
    type_name: str
    fitting: frozenset[type]  # the types that a value may have

    def for_strings(self) -> "MetricTexts":
        return replace(self, metric=msgspec.structs.replace(self.metric, kind="info"))


def _substituted(texts: dict[str, str], match: tuple[str, str]) -> dict[str, str]:
    """Put the groups that a Regex matched into each text."""
    pattern, attribute = match
    substituted = {}
    for keyword, text in texts.items():
        substituted[keyword] = patterns.substitute(text, pattern, attribute)
        if keyword.startswith(LABEL) and text and not substituted[keyword]:
            substituted[keyword] = UNKNOWN
    return substituted


class MetricTextsCache:
    """Makes one definition's metrics for one type of ad, and keeps those of this snapshot and the one before."""

    def __init__(self, definition: Definition, ad_type: str, labels: Labels, keywords: Sequence[str]) -> None:
        self._definition = definition
        self._ad_type = ad_type
        self._labels = labels
        self._keywords = keywords
        self._current: dict[Hashable, dict[Texts, MetricTexts | str]] = {}
        self._previous: dict[Hashable, dict[Texts, MetricTexts | str]] = {}

    def next_snapshot(self) -> None:
        """Forget the metrics that the last snapshot did not ask for."""
        self._previous = self._current
        self._current = {}

    def of(self, constant: Texts, match: RegexMatch, groups: Collection[Texts]) -> list[MetricTexts | str]:
        """Return each group's metric, or the reason why it has none. `groups` has the texts that vary."""
        current = self._current.setdefault((constant, match), {})
        previous = self._previous.get((constant, match), {})
        found = []
        for varying in groups:
            made = current.get(varying) or previous.get(varying) or self._make(constant + varying, match)
            current[varying] = made
            found.append(made)
        return found

    def _grouping_labels(self, texts: dict[str, str]) -> Labels:
        names = self._definition.labels.keys() - self._definition.prometheus_labels
        return tuple((name, texts[LABEL + name]) for name in sorted(names))

    def _kind(self, aggregate: str) -> Kind:
        if not self._definition.derivative:
            return "gauge"
        return "rate" if aggregate else "counter"

    def _default_group(self, aggregate: str) -> str:
        if self._ad_type in CCTOOLS_TYPES:
            return "CCTools"
        if aggregate:
            return "HTCondor Pool"
        return f"HTCondor {ad_type_named(self._ad_type).group or self._ad_type}"

    def _metric(self, texts: dict[str, str], name: str, aggregate: str) -> Metric:
        """Raise ValueError if PrometheusLabels or ExportMetric is not valid."""
        labels = dict(self._labels)
        if "PrometheusLabels" in texts:
            labels.update(parse_labels(texts["PrometheusLabels"]))
        for label in self._definition.prometheus_labels:
            if texts.get(LABEL + label):
                labels[label] = texts[LABEL + label]
        labels.update(self._grouping_labels(texts))
        return Metric(
            name=name,
            kind=self._kind(aggregate),
            labels=tuple(sorted(labels.items())),
            unit=texts.get("Units", ""),
            group=texts.get("Group", self._default_group(aggregate)),
            title=texts.get("Title", ""),
            description=texts.get("Desc", ""),
            cluster=texts.get("Cluster", ""),
            ip=texts.get("IP", ""),
            definition=self._definition.digest,
            sinks=parse_exports(texts["ExportMetric"]) if "ExportMetric" in texts else (),
        )

    def _fitting_types(self, type_name: str, aggregate: str) -> frozenset[type]:
        if aggregate in ("", "COUNT"):
            return TYPES[type_name]
        # condor_gangliad checks the Type of a Value, but adds up any number that it finds by name.
        if self._definition.value or type_name == "string":
            return _NUMBER_TYPES[type_name]
        return _NUMBER_TYPES["double"]

    def _aggregate_key(self, texts: dict[str, str], metric: Metric) -> AggregateKey:
        store = self._definition.store
        if "AggregateGroup" in texts:
            return AggregateKey(texts["AggregateGroup"], self._grouping_labels(texts), metric.kind, store)
        return AggregateKey(metric.name, metric.labels, metric.kind, store)

    def _make(self, given: Texts, match: RegexMatch) -> MetricTexts | str:
        texts = {keyword: text for keyword, text in zip(self._keywords, given) if text is not None}
        if len(texts) < len(given):
            return "bad_keyword"
        matched_attribute = ""
        if match:
            _, matched_attribute = match
            texts = _substituted(texts, match)
        name = texts.get("Name", matched_attribute)
        type_name = texts.get("Type", "").lower()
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
        if any(len(text) > MAX_TEXT for text in (name, *texts.values())):
            return "too_long"
        fitting = self._fitting_types(type_name, aggregate)
        return MetricTexts(metric, aggregate, self._aggregate_key(texts, metric), type_name, fitting)
