"""One checked definition, and the set of them that a pipeline runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from poolstream.core.ads.catalog_records import CCTOOLS_TYPES
from poolstream.core.ads.types import AUTOCLUSTER, EPOCHS, EVENT_TYPES, HISTORY, MACHINE, QUEUE, keys_from
from poolstream.metric_defs.document_rules import DocumentRules
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.keywords import AD_KEYWORDS, AdKeyword
from poolstream.metric_defs.keywords import MAX_SERIES as MAX_SERIES
from poolstream.metric_defs.keywords import TYPES as TYPES
from poolstream.metric_defs.keywords import is_aggregate_name as is_aggregate_name
from poolstream.metric_defs.keywords import parse_exports as parse_exports
from poolstream.metric_defs.names import Names

BUILTIN = "builtin:"  # what the path of a shipped pack begins with
MIN_HORIZON = 1800
JOB_TYPES = keys_from(QUEUE, HISTORY, EPOCHS)
NOT_OF_A_COLLECTOR = JOB_TYPES | CCTOOLS_TYPES  # which "Any" and the constraint are not about
ITEM = "item"  # what ForEach calls each element
LATE_FINISH = 600  # a poll for the time T can bring jobs that finished a little after it
ENDING_AT_ZERO = ("SUM", "COUNT", "HISTOGRAM")  # when a group of such an aggregate vanishes, its last point is 0

REPORTING = Expression.parse("silent =!= true")
PRESENT = Expression.parse("Absent =!= true")
FIRST_SLOT = Expression.parse("SlotID == 1 && DynamicSlot =!= true")


def constant_string(expression: Expression | None) -> str | None:
    """Return the string that an expression gives whatever the ad, or None if there is no such string."""
    if expression is None or not expression.is_constant:
        return None
    value = expression.of({})
    return value if type(value) is str else None


def may_stand_in(name: str) -> bool:
    """Whether the attribute that has a metric's name is read where the Value is undefined.

    No daemon is asked for a name such as pool.cores, so a whole ad that has one must not count either.
    """
    return "." not in name


def store_of(digest: str) -> str:
    """Return the `store` of the definition that has this digest, which is all that a point says of it."""
    return digest.partition("-")[2]


@dataclass(frozen=True, eq=False)
class Definition:
    """One checked definition. The table in keywords.py says which keyword fills which field."""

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
    optional: frozenset[str] = frozenset()  # attributes that it reads only where a snapshot has them
    prometheus_labels: frozenset[str] = frozenset()  # those of `labels` that a PrometheusLabels record gave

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

    @cached_property
    def constant_aggregate(self) -> str:
        """The Aggregate in upper case, or "" if there is none or it depends on the ad."""
        return (self.constant_text("Aggregate") or "").upper()

    @property
    def is_tally(self) -> bool:
        """Whether a series that it does not give is zero. A sum of ads' own rates is unknown until a second poll."""
        return self.constant_aggregate in ENDING_AT_ZERO and (self.on_history or not self.derivative)

    def targets(self, ad_type: str) -> bool:
        """Whether it applies to this type of ad. `ad_type` is in lower case, here and below."""
        if ad_type in self.target_types:
            return True
        if "any" in self.target_types and ad_type not in NOT_OF_A_COLLECTOR:
            return True
        return ad_type == MACHINE.key and self.names_first_slot

    @cached_property
    def sees_silent(self) -> bool:
        return any("silent" in expression.attributes for expression in self.expressions)

    @cached_property
    def sees_absent(self) -> bool:
        """As with a query to a collector, only a definition that mentions Absent gets the absent slots."""
        return any("absent" in expression.attributes for expression in self.expressions)

    @cached_property
    def look_back(self) -> int:
        """How much older than a snapshot the messages can be that decide which series it has."""
        return self.window + LATE_FINISH if self.on_history else 0

    @cached_property
    def on_history(self) -> bool:
        """Whether it applies to events, such as finished jobs, and so to those of its Window."""
        return any(ad_type.key in self.target_types for ad_type in EVENT_TYPES)

    def only_first_slot(self, ad_type: str) -> bool:
        return ad_type == MACHINE.key and self.names_first_slot and "any" not in self.target_types

    def constant_text(self, keyword: str) -> str | None:
        """Return a text keyword's string, or None if it is missing or depends on the ad."""
        return constant_string(self.texts.get(keyword))

    def expression_of(self, keyword: AdKeyword) -> Expression | None:
        """Return the expression that the definition gives for a keyword, if any."""
        if keyword.field is None:
            return self.texts.get(keyword.name)
        expression: Expression | None = getattr(self, keyword.field)
        return expression

    @cached_property
    def expressions(self) -> list[Expression]:
        """All that is evaluated in each ad, except the Regex. The list must not be changed."""
        expressions = [*self.texts.values(), *self.labels.values()]
        for keyword in AD_KEYWORDS:
            expression = self.expression_of(keyword)
            if expression and keyword.field not in (None, "regex"):
                expressions.append(expression)
        return expressions

    @cached_property
    def attributes(self) -> frozenset[str] | None:
        """The attributes that it can't do without, in lower case, or None if it may read any."""
        if self.regex:
            return None
        needed: set[str] = set()
        reads_by_name = self.value is None and self.constant_aggregate != "COUNT"
        if reads_by_name:
            if self.constant_text("Name") is None:
                return None
            needed |= self.fallback
        for expression in self.expressions:
            if expression.reads_any:
                return None
            needed |= expression.attributes
        if self.for_each:
            needed.discard(ITEM)
        return frozenset(needed)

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
        horizon = MIN_HORIZON
        for definition in self.definitions:
            reach = definition.window
            if definition.on_history:
                reach += MIN_HORIZON
            horizon = max(horizon, reach)
        return horizon

    @property
    def wants_autoclusters(self) -> bool:
        return bool(self.for_type(AUTOCLUSTER.key) or (self.documents and "autocluster" in self.documents.lists))

    @cached_property
    def autocluster_attributes(self) -> frozenset[str] | None:
        """What is read of autoclusters, and so of their jobs, in lower case; or None for all."""
        listed = self.documents.needs(AUTOCLUSTER.document_kind) if self.documents else []
        if listed is None:
            return None
        attributes = {name.lower() for name in listed}
        for definition in self.for_type(AUTOCLUSTER.key):
            needed = self.needs(definition)
            if needed is None:
                return None
            attributes |= needed | definition.fallback
        return frozenset(attributes)

    def for_type(self, ad_type: str) -> list[Definition]:
        return self._for_type(ad_type)

    @cached_property
    def _for_type(self) -> Callable[[str], list[Definition]]:
        definitions = self.definitions  # a reference to self would make a cycle

        @lru_cache(maxsize=100)
        def targeting(ad_type: str) -> list[Definition]:
            return [definition for definition in definitions if definition.targets(ad_type)]

        return targeting

    def can_constrain(self, projection: frozenset[str] | None) -> bool:
        """Whether ads with this projection have all that the constraint reads."""
        if projection is None or self.constraint is None:
            return True
        return not self.constraint.reads_any and self.constraint.attributes <= projection

    def needs(self, definition: Definition) -> frozenset[str] | None:
        """Return the attributes without which a definition gives no points, or None for all."""
        constraint = self.constraint if definition.target_types.isdisjoint(NOT_OF_A_COLLECTOR) else None
        if definition.attributes is None or (constraint and constraint.reads_any):
            return None
        return definition.attributes | constraint.attributes if constraint else definition.attributes

    def missing_attributes(self, definition: Definition, projection: frozenset[str] | None) -> list[str]:
        """Return what a definition needs that a projection leaves out."""
        if projection is None:
            return []
        needed = self.needs(definition)
        if needed is None:
            return ["all attributes"]
        return sorted(needed - definition.optional - projection)
