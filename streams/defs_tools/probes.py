"""Ask the engine what a definition sees in each ad, and what it makes of it.

A probe is a copy of the definition with further labels, whose values are the facts wanted. So the ads are picked,
built and evaluated by the engine itself, and an explanation has no rules of its own that could drift from it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from poolstream.core.ads.syntax import TooDeep, read_number
from poolstream.metric_defs.definition import MAX_SERIES, Definition, Ruleset
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.labels import DUPLICATE
from poolstream.metric_defs.source_text import quoted
from poolstream.streams.defs_tools.trials import Point, SavedSnapshot, run_apart

LONGEST_FACT = 1000  # characters of a string
_FACT = "poolstream_fact_"
# A claimed slot has its job's ids too.
_WHO = """isString(endpoint) ? (isString(category) ? strcat(endpoint, " ", category) : endpoint)
    : isInteger(JobCount) && isInteger(AutoClusterId) ? strcat("autocluster ", AutoClusterId)
    : isString(Name) && MyType =!= "Job" ? (isString(ScheddName ?: NegotiatorName)
        ? strcat(Name, " at ", ScheddName ?: NegotiatorName) : Name)
    : isString(GlobalJobId) ? GlobalJobId
    : isInteger(ClusterId) && isInteger(ProcId) ? strcat("job ", ClusterId, ".", ProcId) : "(no Name)" """
_ONE = Expression.parse("1")
# A silent manager is hidden from a definition that does not mention the word.
ONE_EVEN_IF_SILENT = Expression.parse("silent =?= true ? 1 : 1")
_COUNT = {"Aggregate": Expression.parse('"COUNT"')}
_NAME = {"Name": Expression.parse('"probe"')}


@dataclass
class Sighting:
    """Ads that are alike in name and in every fact, which mostly is one ad."""

    ad: str
    count: int
    facts: dict[str, str]  # by the expression's source: a value as ClassAds write it, "a list" or "a record"
    point: Point | None = None  # its own value, after Scale and before any aggregate or rate
    rates: list[Point] = field(default_factory=list)


def string_in(fact: str) -> str | None:
    """Return the text of a fact that is a string, without its quotes."""
    return fact[1:-1] if fact.startswith('"') else None


def _fact(source: str) -> Expression:
    """Return an expression that describes the value of `source`, whatever its type, so that a label can hold it."""
    value = f"({source}\n)"
    try:
        return Expression.parse(
            f'isString({value}) ? strcat("\\"", substr({value}, 0, {LONGEST_FACT}), "\\"")'
            f' : isUndefined({value}) ? "undefined"'
            f' : isError({value}) ? "error"'
            f' : isList({value}) ? "a list"'
            f' : isClassAd({value}) ? "a record"'
            f" : {value}"
        )
    except TooDeep:
        return Expression.parse('"unknown"')


def with_all_slots(definition: Definition) -> frozenset[str]:
    """Return a definition's target types, with Machine in place of Machine_slot1."""
    return frozenset(name.replace("machine_slot1", "machine") for name in definition.target_types)


def counting(definition: Definition, labels: dict[str, Expression] | None = None) -> Definition:
    """Return a probe that counts the ads, or the items or attributes, which reach a definition's Requirements."""
    texts = _NAME | (_COUNT if definition.is_aggregate else {})
    value = ONE_EVEN_IF_SILENT if definition.sees_silent else _ONE
    plain = replace(definition, requirements=None, machine=None, buckets=(), scale=1, derivative=False)
    return replace(plain, texts=texts, value=value, labels=labels or {}, max_series=MAX_SERIES)


def totals(rules: Ruleset, probes: Sequence[Definition], snapshots: Sequence[SavedSnapshot]) -> list[int]:
    """Return what each probe from `counting` finds in the last snapshot."""
    found = run_apart(rules, probes, snapshots)
    return [sum(point["value"] for point in found[probe][-1]) for probe in probes]


def matching(definition: Definition) -> Definition:
    """Return a probe whose points are named as the attributes that a Regex matches, with their Name as a label."""
    name = definition.texts.get("Name")
    probe = counting(definition, {"name": name} if name else {})
    return replace(probe, texts=_COUNT if definition.is_aggregate else {})


def pinned(definition: Definition, attribute: str) -> Definition:
    """Return the definition with its Regex narrowed to one attribute. The groups keep their numbers."""
    if not (definition.regex and attribute):
        return definition
    ahead = quoted(rf"(?=\Q{attribute}\E\z)(?:")
    return replace(definition, regex=Expression.parse(f'strcat({ahead}, ({definition.regex.source}\n), ")")'))


def _ad_by_ad(definition: Definition, labels: dict[str, Expression]) -> Definition:
    """The labels put each ad in a group of its own. A sum would go on to give a zero for an ad that has left."""
    texts = dict(definition.texts)
    if given := texts.get("Aggregate"):
        aggregate = f"({given.source}\n)"
        texts["Aggregate"] = Expression.parse(
            f'{aggregate} == "SUM" || {aggregate} == "HISTOGRAM" ? "MAX" : {aggregate}'
        )
    return replace(definition, texts=texts, labels=definition.labels | labels, buckets=(), max_series=MAX_SERIES)


def _by_facts(points: Iterable[Point], fact_labels: Sequence[str]) -> dict[tuple[str, ...], list[Point]]:
    """Group points by the labels that a probe added, and take those labels off."""
    found = defaultdict(list)
    for point in points:
        point["labels"].pop(DUPLICATE, None)
        facts = tuple(point["labels"].pop(label) for label in fact_labels)
        found[facts].append(point)
    return found


class Inquiry:
    """The probes for one definition. `sources` are the expressions whose values are wanted."""

    def __init__(self, definition: Definition, sources: Iterable[str]) -> None:
        self._sources = list(dict.fromkeys(sources))
        who = _WHO
        if len(definition.target_types) > 1 or "any" in definition.target_types:  # daemons share their names
            who = f'isString(endpoint) ? ({_WHO}) : strcat({_WHO}, " (", MyType, ")")'
        expressions = [Expression.parse(who), *map(_fact, self._sources)]
        labels = {f"{_FACT}{number}": expression for number, expression in enumerate(expressions)}
        self._fact_labels = list(labels)
        ad_by_ad = _ad_by_ad(definition, labels)
        self._count_probe = counting(definition, labels)
        self._value_probe = replace(ad_by_ad, derivative=False)
        self._rate_probe = ad_by_ad if definition.derivative and not definition.on_history else None
        self.probes = [self._count_probe, self._value_probe]
        if self._rate_probe:
            self.probes.append(self._rate_probe)

    def sightings(self, found: dict[Definition, list[list[Point]]]) -> list[list[Sighting]]:
        """Return the sightings of each snapshot, given what `run_apart` found for the probes."""
        snapshots = []
        for index, counts in enumerate(found[self._count_probe]):
            values = found[self._value_probe][index]
            rates = found[self._rate_probe][index] if self._rate_probe else []
            snapshots.append(self._join(counts, values, rates))
        return snapshots

    def _join(self, counts: list[Point], values: list[Point], rates: list[Point]) -> list[Sighting]:
        """Put together what the probes found in one snapshot about the same ads."""
        counts_by_facts = _by_facts(counts, self._fact_labels)
        values_by_facts = _by_facts(values, self._fact_labels)
        rates_by_facts = _by_facts(rates, self._fact_labels)
        sightings = []
        for key in sorted(counts_by_facts):
            count = sum(point["value"] for point in counts_by_facts[key])
            if count == 0:  # the ad has left since the snapshot before
                continue
            ad, *facts = key
            own_point = values_by_facts[key][0] if key in values_by_facts else None
            own_rates = [point for point in rates_by_facts.get(key, []) if point["kind"] == "rate"]
            sightings.append(Sighting(ad, count, dict(zip(self._sources, facts)), own_point, own_rates))
        return sightings


def number_in(fact: str) -> int | float | None:
    try:
        return read_number(fact)
    except ValueError:
        return None


def total(sightings: Sequence[Sighting]) -> int:
    return sum(sighting.count for sighting in sightings)
