"""What one definition reads off a table of ads, before any aggregate or rate."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from poolstream.core.ads.syntax import ERROR
from poolstream.core.ads.types import MACHINE, ad_type_named
from poolstream.core.points import Labels
from poolstream.core.raw import Header
from poolstream.metric_defs import patterns
from poolstream.metric_defs.definition import ITEM, Definition
from poolstream.metric_defs.expressions.surveys import kinds_of, longest, repeated
from poolstream.metric_defs.expressions.table import AdTable, only_strings
from poolstream.streams.engine.points.metric_texts import LABEL, MAX_TEXT, UNKNOWN, MetricTexts, MetricTextsCache

_Columns = tuple[Sequence[int], list[str], list[Any]]  # rows, machines, values


@dataclass(slots=True)
class Readings:
    """The values of some ads that share all their texts. `rows` are the ads' places in the chunk.

    For an aggregate, only the first machine counts, and unless it is of rates only the first row.
    """

    definition: Definition
    head: MetricTexts
    rows: Sequence[int]
    machines: list[str]
    values: list[Any]
    scale: int | float  # still to be applied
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
    if len(indices) == len(column):
        return column
    return list(itemgetter(*indices)(column)) if len(indices) > 8 else [column[index] for index in indices]


def _label_values(column: list[Any]) -> list[str]:
    if kinds_of(column) == {str} and all(column):
        return column
    return [
        (v if type(v) is str else str(v).lower() if type(v) in (int, float, bool) else "") or UNKNOWN for v in column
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


def _sound_kinds(values: list[Any]) -> AbstractSet[type]:
    """Return the values' types if all are finite numbers, and else none."""
    kinds = kinds_of(values)
    return kinds if kinds <= {int, float} and (float not in kinds or math.isfinite(sum(values))) else set()


def _all_named(machines: list[str]) -> bool:
    return kinds_of(machines) == {str} and longest(machines) <= MAX_TEXT


def _sort_out(columns: _Columns, fitting: frozenset[type], drops: Counter[str]) -> tuple[_Columns, _Columns]:
    """Part the numbers from the strings, and count what is neither."""
    _, machines, values = columns
    kinds = _sound_kinds(values)
    if kinds and kinds <= fitting and _all_named(machines):
        return columns, ([], [], [])
    if kinds_of(values) == {type(None)} and _all_named(machines):
        drops["undefined"] += len(values)
        return ([], [], []), ([], [], [])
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


class DefinitionReader:
    """Applies one definition to ads of one type, whose name is as the ads spell it."""

    def __init__(self, definition: Definition, ad_type: str, pool: str, labels: Labels = ()) -> None:
        """`labels` are the source's own, which every point gets."""
        self._definition, self._pools = definition, [pool]
        keywords = definition.texts | {LABEL + name: expression for name, expression in definition.labels.items()}
        self._constant = {keyword: e for keyword, e in keywords.items() if e.is_constant}
        self._varying = {keyword: e for keyword, e in keywords.items() if not e.is_constant}
        self._grouping_name = tuple((keyword.startswith(LABEL), e.identity) for keyword, e in self._varying.items())
        self.heads = MetricTextsCache(definition, ad_type, labels, [*self._constant, *self._varying])
        by_host = ad_type.lower() == MACHINE.key and definition.names_first_slot
        self._machine = "machine" if by_host else ad_type_named(ad_type).machine_attribute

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

    def _constants(self, table: AdTable) -> tuple[str | None, ...]:
        found = ((keyword, table.constant(expression)) for keyword, expression in self._constant.items())
        return tuple(_label_values([v])[0] if k.startswith(LABEL) else v if type(v) is str else None for k, v in found)

    def _groups(self, table: AdTable) -> dict[Any, Sequence[int]]:
        def keys() -> list[list[Any]]:
            return [
                table.once(("label", e.identity), lambda e: _label_values(table.values(e)), e)
                if keyword.startswith(LABEL)
                else only_strings(table.values(e))
                for keyword, e in self._varying.items()
            ]

        return table.groups(self._grouping_name, keys)

    def _read(self, table: AdTable, match: _Match | None) -> Iterator[Readings]:
        if not table:
            return
        definition, attribute = self._definition, match.attribute if match else ""
        groups = self._groups(table)
        heads = self.heads.of(self._constants(table), (match.pattern, attribute) if match else None, groups)
        given = only_strings(table.values(definition.machine)) if definition.machine else None
        # As a rule all the ads have a number, and then no group needs to be sorted out.
        column = table.values(definition.value) if definition.value and not match and given is None else []
        kinds, machines = _sound_kinds(column), None
        if kinds and not definition.always_aggregates and longest(table.strings(self._machine)) <= MAX_TEXT:
            machines = table.strings(self._machine)
        just_counts = definition.value is None and given is None and not definition.derivative
        for head, indices in zip(heads, groups.values()):
            if isinstance(head, str):
                table.drops[head] += len(indices)
            elif just_counts and head.aggregate == "COUNT" and int in head.fitting:
                first, ones = (table.rows[indices[0]],), [1] * len(indices)
                yield Readings(definition, head, first, self._pools, ones, definition.scale, attribute)
            elif kinds and head.aggregate not in ("", "COUNT") and kinds <= head.fitting:
                rows = _picked(table.rows, indices) if definition.derivative else (table.rows[indices[0]],)
                yield Readings(
                    definition, head, rows, self._pools, _picked(column, indices), definition.scale, attribute
                )
            elif machines and not head.aggregate and kinds <= head.fitting:
                picked = _picked(table.rows, indices), _picked(machines, indices), _picked(column, indices)
                yield Readings(definition, head, *picked, definition.scale, attribute)
            else:
                yield from self._read_group(table, match, head, indices, given)

    def _values(self, table: AdTable, match: _Match | None, head: MetricTexts, indices: Sequence[int]) -> Any:
        value, fallback = self._definition.value, (match.attribute if match else head.metric.name).lower()
        if value is None and len(indices) == len(table):
            return table.attribute(fallback)
        values = _picked((match.table if match else table).values(value), indices) if value else [None] * len(indices)
        if match:
            values = [patterns.substitute(v, match.pattern, match.attribute) if type(v) is str else v for v in values]
        if fallback in table.spellings and not (value and head.type_name) and None in values:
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
        return repeated(self._pools[0], len(indices)) if aggregate else _picked(table.strings(self._machine), indices)

    def _read_group(
        self, table: AdTable, match: _Match | None, head: MetricTexts, indices: Sequence[int], given: list[Any] | None
    ) -> Iterator[Readings]:
        definition, attribute = self._definition, match.attribute if match else ""
        counts = head.aggregate == "COUNT"
        columns = (
            _picked(table.rows, indices),
            self._machines(table, match, indices, given, head.aggregate),
            [1] * len(indices) if counts and not definition.value else self._values(table, match, head, indices),
        )
        (rows, machines, values), strings = _sort_out(columns, head.fitting, table.drops)
        if counts:
            rows, machines, values = [*rows, *strings[0]], machines + strings[1], [1] * (len(values) + len(strings[0]))
        elif strings[0]:
            yield Readings(definition, head.for_strings(), *strings, 1, attribute)
        scale = definition.scale
        if bool in kinds_of(values):
            if head.metric.kind == "gauge" and not head.aggregate and head.type_name in ("", "boolean"):  # true stays 1
                values, scale = [v if type(v) is bool else scaled(v, scale) for v in values], 1
            values = [int(value) if type(value) is bool else value for value in values]
        if rows:
            yield Readings(definition, head, rows, machines, values, scale, attribute)


class DefinitionReaders:
    """One source's readers, which last as long as their type of ad keeps coming."""

    def __init__(self) -> None:
        self._readers: dict[tuple[Definition, str], DefinitionReader] = {}
        self._before: dict[tuple[Definition, str], DefinitionReader] = {}

    def next_snapshot(self) -> None:
        self._before, self._readers = self._readers, {}
        for reader in self._before.values():
            reader.heads.turn()

    def get(self, definition: Definition, header: Header) -> DefinitionReader:
        if (reader := self._readers.get(key := (definition, header.ad_type))) is None:
            # Each tailed history file is a source, whose sums must not overwrite another's.
            labels = (("schedd", schedd),) if (schedd := header.source.partition("@")[2]) else ()
            reader = self._before.get(key) or DefinitionReader(definition, header.ad_type, header.pool, labels)
            self._readers[key] = reader
        return reader
