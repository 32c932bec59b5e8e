"""One checked definition, and the set of them that a pipeline runs."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from poolstream.core.ads.catalog_records import CCTOOLS_TYPES
from poolstream.core.ads.types import AUTOCLUSTER, HISTORY, JOB_HISTORY, MACHINE, QUEUE, keys_from
from poolstream.metric_defs.document_rules import DocumentRules
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.names import Names

BUILTIN = "builtin:"  # what the path of a shipped pack begins with
MIN_HORIZON = 1800
DEFAULT_WINDOW = 600
MAX_SERIES = 500_000  # of one definition in one snapshot

AGGREGATES = ("SUM", "AVG", "MIN", "MAX", "COUNT", "HISTOGRAM")
_PERCENTILE = re.compile(r"P(100|\d\d?(\.\d{1,6})?)", re.ASCII)
JOB_TYPES = keys_from(QUEUE, HISTORY)
NOT_OF_A_COLLECTOR = JOB_TYPES | CCTOOLS_TYPES  # which "Any" and the constraint are not about
ITEM = "item"  # what ForEach calls each element
LATE_FINISH = 600  # a poll for the time T can bring jobs that finished a little after it
_INTEGER = frozenset({int})
_NUMBER = frozenset({int, float, bool})
# The values that fit each Type. The widths mean nothing here: every value has 64 bits.
TYPES: dict[str, frozenset[type]] = {
    "": frozenset({int, float, bool, str}),
    "string": frozenset({str}),
    "boolean": frozenset({bool}),
    "float": _NUMBER,
    "double": _NUMBER,
} | dict.fromkeys(("int8", "uint8", "int16", "uint16", "int32", "uint32"), _INTEGER)

# Evaluated for each ad, and must give strings.
TEXT_KEYWORDS = (
    *("Name", "Title", "Desc", "Units", "Group", "Cluster", "IP"),
    *("Aggregate", "AggregateGroup", "Type", "PrometheusLabels", "ExportMetric"),
)
# The store that stands in for each of condor_metricd's back ends.
EXPORTS = {"ganglia": "opensearch", "opensearch": "opensearch", "prometheus": "otlp", "otlp": "otlp"}

# The shipped packs read these where a snapshot has them. Producers of an earlier release did not ask for them, and
# without this their snapshots would give no cores at all, during an upgrade and in a replay.
_OPTIONAL_IN_PACKS = frozenset({"healthy"})

REPORTING = Expression.parse("silent =!= true")
FIRST_SLOT = Expression.parse("SlotID == 1 && DynamicSlot =!= true")


def is_aggregate_name(text: str) -> bool:
    return text in AGGREGATES or bool(_PERCENTILE.fullmatch(text))


def split_list(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def parse_exports(text: str) -> tuple[str, ...]:
    try:
        return tuple(sorted({EXPORTS[name] for name in split_list(text)}))
    except KeyError as error:
        raise ValueError(f"{error} is none of {', '.join(EXPORTS)}") from None


def store_of(digest: str) -> str:
    """Return the `store` of the definition that has this digest, which is all that a point says of it."""
    return digest.partition("-")[2]


@dataclass(frozen=True, eq=False)
class Definition:
    file: str
    line: int
    title: str  # what messages call it
    digest: str
    target_types: frozenset[str]  # in lower case
    texts: dict[str, Expression]
    value: Expression | None
    requirements: Expression | None
    regex: Expression | None
    machine: Expression | None
    for_each: Expression | None
    labels: dict[str, Expression]
    buckets: tuple[int | float, ...]
    verbosity: int
    scale: int | float
    derivative: bool
    window: int
    max_series: int
    store: str = ""  # the only one that it is for, if overrides such as Ganglia_Name have split it in two

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.title}"

    @property
    def names_first_slot(self) -> bool:
        return "machine_slot1" in self.target_types

    @cached_property
    def is_aggregate(self) -> bool:
        return "Aggregate" in self.texts and self.constant_text("Aggregate") != ""

    @cached_property
    def always_aggregates(self) -> bool:
        return bool(self.constant_text("Aggregate"))

    def targets(self, ad_type: str) -> bool:
        """`ad_type` is in lower case, here and below."""
        by_any = "any" in self.target_types and ad_type not in NOT_OF_A_COLLECTOR
        return by_any or ad_type in self.target_types or (ad_type == MACHINE.key and self.names_first_slot)

    @cached_property
    def sees_silent(self) -> bool:
        return any("silent" in expression.attributes for expression in self.expressions)

    @cached_property
    def look_back(self) -> int:
        """How much older than a snapshot the messages can be that decide which series it has."""
        return self.window + LATE_FINISH if self.on_history else 0

    @cached_property
    def on_history(self) -> bool:
        return JOB_HISTORY.key in self.target_types

    def only_first_slot(self, ad_type: str) -> bool:
        return ad_type == MACHINE.key and self.names_first_slot and "any" not in self.target_types

    def constant_text(self, keyword: str) -> str | None:
        expression = self.texts.get(keyword)
        text = expression.of({}) if expression and expression.is_constant else None
        return text if type(text) is str else None

    @property
    def expressions(self) -> list[Expression]:
        optional = self.value, self.requirements, self.machine, self.for_each
        return [*self.texts.values(), *self.labels.values(), *filter(None, optional)]

    @cached_property
    def attributes(self) -> frozenset[str] | None:
        """The attributes that it can't do without, in lower case, or None if it may read any."""
        name, expressions = self.constant_text("Name"), self.expressions
        by_name = self.value is None and (self.constant_text("Aggregate") or "").upper() != "COUNT"
        if self.regex or any(e.reads_any for e in expressions) or (by_name and name is None):
            return None
        needed = frozenset(self.fallback if by_name else ()).union(*(e.attributes for e in expressions))
        return needed - {ITEM} if self.for_each else needed

    @property
    def fallback(self) -> set[str]:
        """The attribute that stands in for a missing or undefined Value, where its name is known beforehand."""
        name = self.constant_text("Name") or ""
        return {name.lower()} if name.isidentifier() and name.isascii() else set()


@dataclass(frozen=True)
class Ruleset:
    """The definitions in force, in their order, and the settings that bear on all of them."""

    definitions: tuple[Definition, ...]
    constraint: Expression | None = None
    per_node: bool = True
    documents: DocumentRules | None = None
    derived: dict[str, Expression] = field(default_factory=lambda: Names({}).derived)
    silent_after: int = 180
    warnings: tuple[str, ...] = field(default=(), compare=False)

    @cached_property
    def horizon(self) -> int:
        """How many seconds of the log before a snapshot can bear on its results."""
        return max([MIN_HORIZON, *(d.window + MIN_HORIZON * d.on_history for d in self.definitions)])

    @property
    def wants_autoclusters(self) -> bool:
        return bool(self.for_type(AUTOCLUSTER.key) or (self.documents and "autocluster" in self.documents.lists))

    @cached_property
    def autocluster_attributes(self) -> frozenset[str] | None:
        """What is read of autoclusters, and so of their jobs, in lower case; or None for all."""
        needs = [self.needs(definition) for definition in self.for_type(AUTOCLUSTER.key)]
        needs += [frozenset(definition.fallback) for definition in self.for_type(AUTOCLUSTER.key)]
        listed = self.documents.needs("autocluster") if self.documents else []
        if None in needs or listed is None:
            return None
        return frozenset(map(str.lower, listed)).union(*filter(None, needs))

    def for_type(self, ad_type: str) -> list[Definition]:
        return self._for_type(ad_type)

    @cached_property
    def _for_type(self) -> Callable[[str], list[Definition]]:
        definitions = self.definitions
        return lru_cache(maxsize=100)(lambda ad_type: [d for d in definitions if d.targets(ad_type)])

    def can_constrain(self, projection: frozenset[str] | None) -> bool:
        constraint = self.constraint
        return (
            projection is None or not constraint or (not constraint.reads_any and constraint.attributes <= projection)
        )

    def needs(self, definition: Definition) -> frozenset[str] | None:
        """Return the attributes without which a definition gives no points, or None for all."""
        constraint = self.constraint if definition.target_types.isdisjoint(NOT_OF_A_COLLECTOR) else None
        if definition.attributes is None or (constraint and constraint.reads_any):
            return None
        return definition.attributes | constraint.attributes if constraint else definition.attributes

    def lacks(self, definition: Definition, projection: frozenset[str] | None) -> list[str]:
        """Return what a definition needs that a projection leaves out."""
        if projection is None:
            return []
        needed = self.needs(definition)
        if needed is None:
            return ["all attributes"]
        if definition.file.startswith(BUILTIN):
            needed -= _OPTIONAL_IN_PACKS
        return sorted(needed - projection)
