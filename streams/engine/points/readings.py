"""What one definition reads off a table of ads, before any aggregate or rate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from poolstream.core.ads.types import MACHINE, ad_type_named
from poolstream.core.points import Labels
from poolstream.core.raw import Header
from poolstream.metric_defs import patterns
from poolstream.metric_defs.definition import ITEM, Definition, may_stand_in
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.expressions.table import AdTable, only_strings
from poolstream.metric_defs.expressions.typed_columns import kinds_of, longest, repeated
from poolstream.streams.engine.points.columns import Columns, finite_number_types, picked, split_numbers_from_strings
from poolstream.streams.engine.points.metric_texts import LABEL, MAX_TEXT, UNKNOWN, MetricTexts, MetricTextsCache


@dataclass(slots=True)
class Readings:
    """The values of some ads that share all their texts. `rows` are the ads' places in the chunk.

    For an aggregate, only the first machine counts, and unless it is of rates only the first row.
    """

    definition: Definition
    texts: MetricTexts
    rows: Sequence[int]
    machines: list[str]
    values: list[Any]
    scale: int | float  # still to be applied
    attribute: str  # the one that a Regex matched


@dataclass(frozen=True, slots=True)
class _Match:
    """An attribute whose name a definition's Regex matched."""

    pattern: str
    attribute: str
    table: AdTable  # in which the name Regex stands for the attribute


def scaled(value: int | float, scale: int | float) -> int | float:
    """Multiply, giving a real where an integer would not fit 64 bits."""
    result = value * scale
    if type(result) is float or -(2**63) <= result < 2**63:
        return result
    return float(result)


def _label_value(value: Any, missing: str) -> str:
    if type(value) is str and value:
        return value
    if type(value) in (int, float, bool):
        return str(value).lower()
    return missing


def _label_values(column: list[Any], missing: str) -> list[str]:
    if kinds_of(column) == {str} and all(column):
        return column
    return [_label_value(value, missing) for value in column]


def _label_column(table: AdTable, expression: Expression, missing: str) -> list[str]:
    """Return a label's value for each ad. Definitions that have the same label share the work."""
    key = ("label", expression.identity, missing)
    return table.once(key, lambda label: _label_values(table.values(label), missing), expression)


def _substituted(values: list[Any], match: _Match) -> list[Any]:
    """Put the groups that a Regex matched into each string."""
    return [
        patterns.substitute(value, match.pattern, match.attribute) if type(value) is str else value for value in values
    ]


class DefinitionReader:
    """Applies one definition to ads of one type, whose name is as the ads spell it."""

    def __init__(self, definition: Definition, ad_type: str, pool: str, labels: Labels = ()) -> None:
        """`labels` are the source's own, which every point gets."""
        self._definition = definition
        self._pool = pool
        self._constant: dict[str, Expression] = {}
        self._varying: dict[str, Expression] = {}
        keywords = definition.texts | {LABEL + name: expression for name, expression in definition.labels.items()}
        for keyword, expression in keywords.items():
            if expression.is_constant:
                self._constant[keyword] = expression
            else:
                self._varying[keyword] = expression
        # What each label is for an ad that has no value for it. To Prometheus, an empty label is none.
        self._missing = {
            LABEL + name: "" if name in definition.prometheus_labels else UNKNOWN for name in definition.labels
        }
        # Definitions with the same key group the ads alike, so a table does that once for all of them.
        self._grouping_key = tuple(
            (self._missing.get(keyword), expression.identity) for keyword, expression in self._varying.items()
        )
        self.metric_texts = MetricTextsCache(definition, ad_type, labels, [*self._constant, *self._varying])
        by_host = ad_type.lower() == MACHINE.key and definition.names_first_slot
        self._machine_attribute = "machine" if by_host else ad_type_named(ad_type).machine_attribute

    def read(self, table: AdTable) -> Iterator[Readings]:
        """Yield the readings of each group of ads that share their texts. What gives no value is counted."""
        definition = self._definition
        if definition.for_each:
            table = table.for_each(definition.for_each, ITEM)
        if definition.requirements:
            table = table.where(definition.requirements)
        if definition.regex is None:
            yield from self._read(table, None)
            return
        pattern_of_each_ad = only_strings(table.values(definition.regex))
        for pattern in dict.fromkeys(pattern_of_each_ad):
            with_pattern = table.keeping([other == pattern for other in pattern_of_each_ad])
            if pattern is None or not patterns.is_valid(pattern):
                table.drops["bad_keyword"] += len(with_pattern)
            elif pattern:
                yield from self._read_matches(with_pattern, pattern)
            else:
                yield from self._read(with_pattern, None)

    def _read_matches(self, table: AdTable, pattern: str) -> Iterator[Readings]:
        requirements = self._definition.requirements
        matching = []
        for spellings in table.spellings.values():
            matching += [name for name in spellings if patterns.matches(pattern, name)]
        for name in matching:
            having = table.keeping([name in ad for ad in table.ads])
            if requirements:
                verdicts = having.with_alias("regex", name).values(requirements)
                having = having.keeping([verdict is True for verdict in verdicts])
            yield from self._read(having, _Match(pattern, name, having.with_alias("regex", name)))

    def _constant_texts(self, table: AdTable) -> tuple[str | None, ...]:
        texts: list[str | None] = []
        for keyword, expression in self._constant.items():
            value = table.constant(expression)
            if keyword.startswith(LABEL):
                texts.append(_label_value(value, self._missing[keyword]))
            else:
                texts.append(value if type(value) is str else None)
        return tuple(texts)

    def _varying_texts(self, table: AdTable) -> list[list[Any]]:
        columns: list[list[Any]] = []
        for keyword, expression in self._varying.items():
            if keyword.startswith(LABEL):
                columns.append(_label_column(table, expression, self._missing[keyword]))
            else:
                columns.append(only_strings(table.values(expression)))
        return columns

    def _read(self, table: AdTable, match: _Match | None) -> Iterator[Readings]:
        if not table:
            return
        definition = self._definition
        scale = definition.scale
        attribute = match.attribute if match else ""
        groups = table.groups(self._grouping_key, lambda: self._varying_texts(table))
        regex_match = (match.pattern, attribute) if match else None
        texts_of_groups = self.metric_texts.of(self._constant_texts(table), regex_match, groups)
        given_machines = only_strings(table.values(definition.machine)) if definition.machine else None

        # As a rule every ad has a number and a name. That is checked once here, and not again for each group.
        values = []
        if definition.value and not match and given_machines is None:
            values = table.values(definition.value)
        number_types = finite_number_types(values)
        machines = self._valid_machines(table) if number_types and not definition.always_aggregates else None
        only_counts_ads = definition.value is None and given_machines is None and not definition.derivative

        for texts, indices in zip(texts_of_groups, groups.values()):
            if isinstance(texts, str):  # the reason why the group has no metric
                table.drops[texts] += len(indices)
                continue
            first_row = (table.rows[indices[0]],)
            all_fit = bool(number_types) and number_types <= texts.fitting
            if only_counts_ads and texts.aggregate == "COUNT" and int in texts.fitting:
                yield Readings(definition, texts, first_row, [self._pool], [1] * len(indices), scale, attribute)
            elif all_fit and texts.aggregate not in ("", "COUNT"):
                rows = picked(table.rows, indices) if definition.derivative else first_row
                yield Readings(definition, texts, rows, [self._pool], picked(values, indices), scale, attribute)
            elif all_fit and machines and not texts.aggregate:
                rows = picked(table.rows, indices)
                own_machines = picked(machines, indices)
                yield Readings(definition, texts, rows, own_machines, picked(values, indices), scale, attribute)
            else:
                columns = Columns(
                    rows=picked(table.rows, indices),
                    machines=self._machines(table, match, texts, indices, given_machines),
                    values=self._values(table, match, texts, indices),
                )
                yield from self._checked_readings(table, texts, columns, attribute)

    def _valid_machines(self, table: AdTable) -> list[str] | None:
        """Return each ad's default machine, unless one of them is too long."""
        machines = table.strings(self._machine_attribute)
        return machines if longest(machines) <= MAX_TEXT else None

    def _values(self, table: AdTable, match: _Match | None, texts: MetricTexts, indices: Sequence[int]) -> Any:
        """Return a group's values: the definition's Value, or else the attribute that has the metric's name."""
        expression = self._definition.value
        if expression is None and texts.aggregate == "COUNT":
            return [1] * len(indices)
        fallback = match.attribute.lower() if match else texts.metric.name.lower()
        if expression is None and len(indices) == len(table):
            return table.attribute(fallback)

        if expression is None:
            values = [None] * len(indices)
        elif match:
            values = _substituted(picked(match.table.values(expression), indices), match)
        else:
            values = picked(table.values(expression), indices)
        may_be_attribute = match is not None or may_stand_in(fallback)
        may_fall_back = expression is None or (may_be_attribute and not texts.type_name)
        if may_fall_back and fallback in table.spellings and None in values:
            return [
                table.attribute_at(index, fallback) if value is None else value for index, value in zip(indices, values)
            ]
        return values

    def _machines(
        self, table: AdTable, match: _Match | None, texts: MetricTexts, indices: Sequence[int], given: list[Any] | None
    ) -> Any:
        """Return a group's machines. `given` is what the definition's Machine gave for each ad, if it has one."""
        if given is not None:
            machines = picked(given, indices)
            return _substituted(machines, match) if match else machines
        if texts.aggregate:
            return repeated(self._pool, len(indices))
        return picked(table.strings(self._machine_attribute), indices)

    def _checked_readings(
        self, table: AdTable, texts: MetricTexts, columns: Columns, attribute: str
    ) -> Iterator[Readings]:
        """Yield a group's strings and its numbers, after a look at each value."""
        definition = self._definition
        numbers, strings = split_numbers_from_strings(columns, texts.fitting, table.drops)
        if texts.aggregate == "COUNT":
            rows = [*numbers.rows, *strings.rows]
            numbers = Columns(rows, numbers.machines + strings.machines, [1] * len(rows))
        elif strings.rows:
            info = texts.for_strings()
            yield Readings(definition, info, strings.rows, strings.machines, strings.values, 1, attribute)

        values = numbers.values
        scale = definition.scale
        if bool in kinds_of(values):
            is_plain_gauge = texts.metric.kind == "gauge" and not texts.aggregate
            if is_plain_gauge and texts.type_name in ("", "boolean"):  # true stays 1, so scale only the others
                values = [value if type(value) is bool else scaled(value, scale) for value in values]
                scale = 1
            values = [int(value) if type(value) is bool else value for value in values]
        if numbers.rows:
            yield Readings(definition, texts, numbers.rows, numbers.machines, values, scale, attribute)


class DefinitionReaders:
    """One source's readers, which last as long as their type of ad keeps coming."""

    def __init__(self) -> None:
        self._current: dict[tuple[Definition, str], DefinitionReader] = {}
        self._previous: dict[tuple[Definition, str], DefinitionReader] = {}

    def next_snapshot(self) -> None:
        """Forget the readers that the last snapshot did not use."""
        self._previous = self._current
        self._current = {}
        for reader in self._previous.values():
            reader.metric_texts.next_snapshot()

    def get(self, definition: Definition, header: Header) -> DefinitionReader:
        """Return a definition's reader for the type of ad in a chunk."""
        key = definition, header.ad_type
        if key in self._current:
            return self._current[key]
        reader = self._previous.get(key)
        if reader is None:
            # Each tailed history file is a source, whose sums must not overwrite another's.
            _, _, schedd = header.source.partition("@")
            labels = (("schedd", schedd),) if schedd else ()
            reader = DefinitionReader(definition, header.ad_type, header.pool, labels)
        self._current[key] = reader
        return reader
