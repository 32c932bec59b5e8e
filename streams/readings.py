"""What one definition reads off a table of ads, before any aggregate or rate."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from poolstream.core.catalog_records import CCTOOLS_TYPES
from poolstream.core.classad_syntax import ERROR
from poolstream.core.points import Kind, Labels, Metric
from poolstream.metric_defs import patterns
from poolstream.metric_defs.definition import ITEM, TYPES, Definition, is_aggregate_name, parse_exports
from poolstream.metric_defs.expressions.table import AdTable, only_strings
from poolstream.metric_defs.labels import parse_labels

MAX_TEXT = 8000  # characters in a name, label or string value; OpenSearch can't index a longer term

_LABEL, _UNKNOWN = "label ", "unknown"
_GROUPS = {"scheduler": "Schedd", "machine": "Startd", "daemonmaster": "Master"}
_MACHINE_ATTRIBUTES = {"collector": "machine", "submitter": "scheddname", "accounting": "negotiatorname"}
_MACHINE_ATTRIBUTES |= dict.fromkeys(CCTOOLS_TYPES, "endpoint")
_Columns = tuple[Sequence[int], list[str], list[Any]]  # rows, machines, values


@dataclass(slots=True)
class Readings:
    """The values of some ads that share all their texts. `rows` are the ads' places in the chunk."""

    definition: Definition
    metric: Metric
    rows: Sequence[int]
    machines: list[str]
    values: list[Any]
    scale: int | float  # still to be applied
    aggregate: str
    aggregate_group: tuple[str, Labels]
    attribute: str  # the one that a Regex matched


@dataclass(frozen=True, slots=True)
class _Match:
    pattern: str
    attribute: str
    table: AdTable  # in which the name Regex stands for the attribute


def scaled(value: int | float, scale: int | float) -> int | float:
    result = value * scale
    return result if type(result) is float or -(2**63) <= result < 2**63 else float(result)


def _picked(column: Sequence[Any], indices: Sequence[int]) -> Any:
    return column if len(indices) == len(column) else [column[index] for index in indices]


def _label_values(column: list[Any]) -> list[str]:
    if set(map(type, column)) == {str} and all(column):
        return column
    return [
        (v if type(v) is str else str(v).lower() if type(v) in (int, float, bool) else "") or _UNKNOWN for v in column
    ]


def _fault_in(value: Any, fitting: frozenset[type]) -> str | None:
    kind = type(value)
    if kind not in fitting:
        return "undefined" if value is None else "error" if value is ERROR else "wrong_type"
    if kind is float and not math.isfinite(value):
        return "not_finite"
    if kind is str and not 0 < len(value) <= MAX_TEXT:
        return "too_long" if value else "empty_string"
    return None


def _sort_out(columns: _Columns, fitting: frozenset[type], drops: Counter[str]) -> tuple[_Columns, _Columns]:
    """Part the numbers from the strings, and count what is neither."""
    _, machines, values = columns
    sound_machines = None not in machines and max(map(len, machines)) <= MAX_TEXT
    if sound_machines and set(map(type, values)) <= fitting - {str} and all(map(math.isfinite, values)):
        return columns, ([], [], [])
    numbers: list[tuple[int, str, Any]] = []
    strings: list[tuple[int, str, Any]] = []
    for row, machine, value in zip(*columns):
        if machine is None or len(machine) > MAX_TEXT:
            drops["bad_keyword" if machine is None else "too_long"] += 1
        elif fault := _fault_in(value, fitting):
            drops[fault] += 1
        else:
            (strings if type(value) is str else numbers).append((row, machine, value))
    return _transposed(numbers), _transposed(strings)


def _transposed(items: list[tuple[int, str, Any]]) -> _Columns:
    return [item[0] for item in items], [item[1] for item in items], [item[2] for item in items]


class Reader:
    """Applies one definition to ads of one type, whose name is as the ads spell it."""

    def __init__(self, definition: Definition, ad_type: str, pool: str, labels: Labels = ()) -> None:
        """`labels` are the source's own, which every point gets."""
        self._definition, self._ad_type, self._pool, self._labels = definition, ad_type, pool, labels

    def read(self, table: AdTable) -> Iterator[Readings]:
        definition = self._definition
        if definition.for_each:
            table = table.for_each(definition.for_each, ITEM)
        if definition.requirements:
            table = table.where(definition.requirements)
        if definition.regex is None:
            yield from self._read(table, None)
            return
        column = only_strings(table.values(definition.regex))
        for pattern in dict.fromkeys(column):
            some = table.keeping([other == pattern for other in column])
            if pattern is None or not patterns.is_valid(pattern):
                table.drops["bad_keyword"] += len(some)
            else:
                yield from self._read_matches(some, pattern) if pattern else self._read(some, None)

    def _read_matches(self, table: AdTable, pattern: str) -> Iterator[Readings]:
        requirements = self._definition.requirements
        for name in [name for names in table.spellings.values() for name in names if patterns.matches(pattern, name)]:
            having = table.keeping([name in ad for ad in table.ads])
            if requirements:
                having = having.keeping([v is True for v in having.with_alias("regex", name).values(requirements)])
            yield from self._read(having, _Match(pattern, name, having.with_alias("regex", name)))

    def _read(self, table: AdTable, match: _Match | None) -> Iterator[Readings]:
        if not table:
            return
        constant, columns = {}, {}
        for keyword, expression in self._definition.texts.items():
            if expression.is_constant:
                constant[keyword] = table.constant(expression)
            else:
                columns[keyword] = only_strings(table.values(expression))
        for name, expression in self._definition.labels.items():
            if expression.is_constant:
                [constant[_LABEL + name]] = _label_values([table.constant(expression)])
            else:
                columns[_LABEL + name] = _label_values(table.values(expression))
        groups: dict[tuple[Any, ...], Any] = defaultdict(list) if columns else {(): range(len(table))}
        for index, key in enumerate(zip(*columns.values())):
            groups[key].append(index)
        machine = self._definition.machine
        machines = only_strings(table.values(machine)) if machine else None
        for key, indices in groups.items():
            texts = constant | dict(zip(columns, key))
            if not all(type(text) is str for text in texts.values()):
                table.drops["bad_keyword"] += len(indices)
                continue
            if match:
                texts = {k: patterns.substitute(text, match.pattern, match.attribute) for k, text in texts.items()}
                texts |= {k: _UNKNOWN for k, text in texts.items() if k.startswith(_LABEL) and not text}
            yield from self._read_group(table, match, texts, indices, machines)

    def _grouping(self, texts: dict[str, str]) -> Labels:
        return tuple((name, texts[_LABEL + name]) for name in sorted(self._definition.labels))

    def _metric(self, texts: dict[str, str], name: str, kind: Kind, aggregate: str) -> Metric:
        given = parse_labels(texts["PrometheusLabels"]) if "PrometheusLabels" in texts else ()
        subject = "Pool" if aggregate else _GROUPS.get(self._ad_type.lower(), self._ad_type)
        group = "CCTools" if self._ad_type in CCTOOLS_TYPES else f"HTCondor {subject}"
        return Metric(
            name=name,
            kind=kind,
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

    def _values(self, table: AdTable, match: _Match | None, name: str, typed: bool, indices: Sequence[int]) -> Any:
        value, fallback = self._definition.value, (match.attribute if match else name).lower()
        if value is None and len(indices) == len(table):
            return table.attribute(fallback)
        values = _picked((match.table if match else table).values(value), indices) if value else [None] * len(indices)
        if match:
            values = [patterns.substitute(v, match.pattern, match.attribute) if type(v) is str else v for v in values]
        if fallback in table.spellings and not (value and typed) and None in values:
            return [table.attribute_at(index, fallback) if v is None else v for index, v in zip(indices, values)]
        return values

    def _machines(
        self, table: AdTable, match: _Match | None, indices: Sequence[int], given: list[Any] | None, aggregate: str
    ) -> Any:
        if given is not None:
            machines = _picked(given, indices)
            return (
                [m and patterns.substitute(m, match.pattern, match.attribute) for m in machines] if match else machines
            )
        if aggregate:
            return [self._pool] * len(indices)
        ad_type = self._ad_type.lower()
        by_host = ad_type == "machine" and self._definition.names_first_slot
        return _picked(table.strings("machine" if by_host else _MACHINE_ATTRIBUTES.get(ad_type, "name")), indices)

    def _read_group(
        self, table: AdTable, match: _Match | None, texts: dict[str, str], indices: Any, given: list[Any] | None
    ) -> Iterator[Readings]:
        definition, attribute = self._definition, match.attribute if match else ""
        name, type_name = texts.get("Name", attribute), texts.get("Type", "").lower()
        aggregate = texts.get("Aggregate", "").upper()
        kind: Kind = "gauge" if not definition.derivative else "rate" if aggregate else "counter"
        try:
            metric = self._metric(texts, name, kind, aggregate)
        except ValueError:
            metric = None
        if metric is None or type_name not in TYPES or (aggregate and not is_aggregate_name(aggregate)):
            table.drops["bad_keyword"] += len(indices)
            return
        if max(map(len, (name, *texts.values()))) > MAX_TEXT:
            table.drops["too_long"] += len(indices)
            return
        fitting = TYPES[type_name]
        counts = aggregate == "COUNT"
        if (
            aggregate and not counts
        ):  # condor_gangliad checks the Type of a Value, but adds up any number that it finds by name
            fitting = (fitting if definition.value or type_name == "string" else TYPES["double"]) - {str}
        columns = (
            _picked(table.rows, indices),
            self._machines(table, match, indices, given, aggregate),
            [1] * len(indices)
            if counts and not definition.value
            else self._values(table, match, name, bool(type_name), indices),
        )
        (rows, machines, values), strings = _sort_out(columns, fitting, table.drops)
        group = (texts["AggregateGroup"], self._grouping(texts)) if "AggregateGroup" in texts else (name, metric.labels)
        if counts:
            rows, machines, values = [*rows, *strings[0]], machines + strings[1], [1] * (len(values) + len(strings[0]))
        elif strings[0]:
            yield Readings(definition, self._metric(texts, name, "info", ""), *strings, 1, "", group, attribute)
        scale = definition.scale
        if bool in set(map(type, values)):
            if kind == "gauge" and not aggregate and type_name in ("", "boolean"):  # where true stays 1
                values, scale = [v if type(v) is bool else scaled(v, scale) for v in values], 1
            values = [int(value) if type(value) is bool else value for value in values]
        if rows:
            yield Readings(definition, metric, rows, machines, values, scale, aggregate, group, attribute)
