"""Follow the ads through one definition's expressions, and put into words what the probes found."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from poolstream.metric_defs.definition import ITEM, TYPES, Definition, may_stand_in
from poolstream.metric_defs.diagnostics import Written
from poolstream.metric_defs.keywords import AD_KEYWORDS
from poolstream.metric_defs.reference import fixed_name
from poolstream.metric_defs.source_text import clauses, members, one_line, quoted, references, renamed
from poolstream.streams.defs_tools.funnel import Case, FunnelStep
from poolstream.streams.defs_tools.probes import LONGEST_FACT, Inquiry, Sighting, number_in, pinned, string_in, total
from poolstream.streams.defs_tools.rate_tracing import RATE_FACTS, RateTracer, Sample
from poolstream.streams.defs_tools.trials import counted, label_text


def first_few(names: Sequence[str]) -> str:
    """List up to three names."""
    text = ", ".join(names[:3])
    return f"{text} and more" if len(names) > 3 else text


class _Condition(NamedTuple):
    shown: str  # as its author wrote it
    source: str  # as it is evaluated


def _type_of(fact: str) -> type:
    if string_in(fact) is not None:
        return str
    if fact in ("true", "false"):
        return bool
    return type(number_in(fact))


def _is_true(fact: str) -> bool:
    """Whether `&&` takes this value for true."""
    return fact == "true" or bool(number_in(fact))


def _stand_in(definition: Definition, attribute: str) -> str:
    """Return an expression for the attribute that is read where there is no Value."""
    name = attribute or fixed_name(definition)
    if name is None and "Name" in definition.texts:
        source = f"({definition.texts['Name'].source}\n)"
        return rf"""regexp("^[^'\\\\]+$", {source}) =?= true ? eval(strcat("'", {source}, "'")) : undefined"""
    return quoted(name, "'") if name else "undefined"


def _text_sources(definition: Definition) -> dict[str, str]:
    """Return the source of each keyword that must give a string. The Regex has a step of its own."""
    sources = {}
    for keyword in AD_KEYWORDS:
        expression = definition.expression_of(keyword)
        if expression and keyword.gives is str and keyword.name != "Regex":
            sources[keyword.name] = expression.source
    return sources


class Tracer:
    """For a definition with a Regex, it follows one matched `attribute`. With no `name`, it follows every name."""

    def __init__(self, definition: Definition, written: dict[str, Written], name: str | None, attribute: str) -> None:
        self.definition = definition
        self.attribute = attribute
        self._written = written
        self._name = name
        self._texts = _text_sources(definition)
        self._requirements: _Condition | None = None
        self._clauses: list[_Condition] = []
        self._before_matching: str | None = None  # with a Regex, Requirements also runs once before matching
        if definition.requirements:
            whole = definition.requirements.source
            self._requirements = _Condition(self._wrote("Requirements"), self._with_attribute(whole))
            for shown, source in clauses(written["requirements"].source, whole):
                self._clauses.append(_Condition(shown, self._with_attribute(source)))
            if attribute:
                self._before_matching = whole
        self._value = self._with_attribute(definition.value.source) if definition.value else None
        self._computed_labels = [
            label.source for label in definition.labels.values() if not (label.attribute or label.is_constant)
        ]
        self._stand_in = _stand_in(definition, attribute)
        self.inquiry = Inquiry(pinned(definition, attribute), self._sources())

    def _with_attribute(self, source: str) -> str:
        """Put the matched attribute in place of the word Regex."""
        return renamed(source, "regex", quoted(self.attribute, "'")) if self.attribute else source

    def _wrote(self, keyword: str) -> str:
        return one_line(self._written[keyword.lower()].source)

    @cached_property
    def _attributes_read(self) -> dict[str, dict[str, str]]:
        """For each expression, the attributes that it reads: as they are shown, and as a source."""
        sources = [self._value] if self._value else []
        sources += self._computed_labels
        if self._requirements:
            sources.append(self._requirements.source)
        sources += [clause.source for clause in self._clauses]
        read: dict[str, dict[str, str]] = {}
        for source in sources:
            read[source] = {}
            for path in references(source):
                read[source][".".join(path)] = ".".join(quoted(name, "'") for name in path)
        return read

    def _sources(self) -> list[str]:
        """Return the expressions whose values the explanation needs for each ad."""
        sources = list(self._texts.values())
        if self._before_matching:
            sources.append(self._before_matching)
        sources.append(self._stand_in)
        for source, attributes in self._attributes_read.items():
            sources += [source, *attributes.values()]
        if self.definition.derivative:
            sources += RATE_FACTS
        if self.definition.for_each:
            sources.append(ITEM)
        return sources

    def _attributes(self, sighting: Sighting, source: str | None) -> dict[str, str]:
        """Return an ad's values for the attributes that an expression reads."""
        if source is None:
            return {}
        return {shown: sighting.facts[read] for shown, read in self._attributes_read[source].items()}

    def _fact(self, sighting: Sighting, keyword: str) -> str:
        """Return a text keyword's value in an ad as ClassAds write it, or "" if the definition lacks the keyword."""
        return sighting.facts[self._texts[keyword]] if keyword in self._texts else ""

    def _text(self, sighting: Sighting, keyword: str) -> str | None:
        return string_in(self._fact(sighting, keyword))

    def _who(self, sighting: Sighting) -> str:
        if self.definition.for_each:
            return f"{sighting.ad} [{sighting.facts[ITEM]}]"
        return sighting.ad

    def name_of(self, sighting: Sighting) -> str | None:
        """Return the name that an ad's point gets."""
        return self._text(sighting, "Name") if "Name" in self._texts else self.attribute

    def group_of(self, sighting: Sighting) -> object:
        """Return what an ad's value is aggregated by, whatever its name; or None."""
        if not sighting.point or not self._text(sighting, "Aggregate"):
            return None
        labels = sorted(sighting.point["labels"].items())
        if "AggregateGroup" in self._texts:
            group = self._text(sighting, "AggregateGroup")
            labels = [(name, value) for name, value in labels if name in self.definition.labels]
        else:
            group = self.name_of(sighting)
        return group, tuple(labels), self.definition.derivative

    def relevant(self, sightings: list[Sighting], groups: set[object]) -> list[Sighting]:
        """Return the ads that give the name, or that feed one of these aggregate groups."""
        return [sighting for sighting in sightings if self.is_named(sighting) or self.group_of(sighting) in groups]

    def is_named(self, sighting: Sighting) -> bool:
        return self._name is None or self.name_of(sighting) == self._name[:LONGEST_FACT]

    def _name_step(self, seen: list[Sighting], kept: list[Sighting]) -> FunnelStep:
        named = [sighting for sighting in kept if self.is_named(sighting)]
        written = self._wrote("Name") if "Name" in self._texts else self.attribute
        text = f"{written}: {total(named)} of {total(seen)} give this name"
        joining = total(kept) - total(named)
        if joining:
            text += f", and {joining} more join its AggregateGroup"
        kept_ids = {id(sighting) for sighting in kept}
        others = Counter(self._fact(sighting, "Name") for sighting in seen if id(sighting) not in kept_ids)
        commonest = [name for name, _ in others.most_common(4) if name]
        if commonest:
            text += f"; the others give {first_few(commonest)}"
        return FunnelStep("Name", text, total(kept))

    def _meets(self, sighting: Sighting, requirements: _Condition) -> bool:
        if self._before_matching and sighting.facts[self._before_matching] != "true":
            return False
        return sighting.facts[requirements.source] == "true"

    def _unmet(self, sighting: Sighting, requirements: _Condition) -> Case:
        facts = sighting.facts
        if self._before_matching and facts[requirements.source] == "true":
            outcome = f"it is {facts[self._before_matching]} when it first runs, with Regex still undefined"
            return Case(self._who(sighting), sighting.count, False, outcome)
        failing = [clause for clause in self._clauses if not _is_true(facts[clause.source])]
        if not failing:
            failing = [requirements]
        outcome = "; ".join(f"{clause.shown} is {facts[clause.source]}" for clause in failing)
        if _is_true(facts[requirements.source]):
            outcome += ", and only true will do"
        attributes: dict[str, str] = {}
        for clause in failing:
            attributes |= self._attributes(sighting, clause.source)
        return Case(self._who(sighting), sighting.count, False, outcome, attributes)

    def _read_by_name(self, sighting: Sighting) -> bool:
        """Whether the value comes from the attribute that has the metric's name."""
        if not self._value:
            return not self._counts(sighting)
        if sighting.facts[self._value] != "undefined" or self._text(sighting, "Type"):
            return False
        if not self.attribute and not may_stand_in(self.name_of(sighting) or ""):
            return False
        return sighting.facts[self._stand_in] != "undefined"

    def _counts(self, sighting: Sighting) -> bool:
        return self._fact(sighting, "Aggregate").upper() == '"COUNT"'

    def _raw_value(self, sighting: Sighting) -> str:
        if self._read_by_name(sighting):
            return sighting.facts[self._stand_in]
        return sighting.facts[self._value] if self._value else "1"

    def _bad_keyword(self, sighting: Sighting) -> str | None:
        for keyword in AD_KEYWORDS:
            if keyword.name not in self._texts:
                continue
            fact = sighting.facts[self._texts[keyword.name]]
            text = string_in(fact)
            if text is None:
                return f"{keyword.name} is {fact}, which is no string"
            try:
                if keyword.check_text:
                    keyword.check_text(text)
            except ValueError as error:
                return f"{keyword.name}: {error}"
        return None

    def _why_dropped(self, sighting: Sighting) -> tuple[str, str]:
        """The engine has dropped the value. This only finds the words, in the order in which it looks."""
        value = self._raw_value(sighting)
        if problem := self._bad_keyword(sighting):
            return "bad_keyword", problem
        if value in ("undefined", "error"):
            return value, f"the value is {value}"
        if value in ("a list", "a record", "unknown"):
            return "wrong_type", f"the value is {value.replace('unknown', 'a time')}"
        kind = _type_of(value)
        adds = self._text(sighting, "Aggregate") and not self._counts(sighting)
        type_name = self._text(sighting, "Type") or ""
        if adds and kind is str:
            return "wrong_type", f"{value} is a string, which can't be aggregated"
        # An aggregate takes any number that it finds by name.
        ignores_type = adds and not self._value and type_name.lower() != "string"
        if kind not in TYPES[type_name.lower()] and not ignores_type:
            return "wrong_type", f'{value} does not fit Type = "{type_name}"'
        if value == '""':
            return "empty_string", "the value is an empty string"
        if kind in (int, float) and not math.isfinite(float(value) * self.definition.scale):
            return "not_finite", f"the value is {float(value) * self.definition.scale}"
        return "too_long", "the value, a name or a label is over the limit of length"

    def _value_case(self, sighting: Sighting) -> Case:
        attributes = self._attributes(sighting, self._value)
        value = self._raw_value(sighting)
        if self._read_by_name(sighting):
            attributes[self.attribute or self.name_of(sighting) or "(no name)"] = value
        if not sighting.point:
            reason, outcome = self._why_dropped(sighting)
            return Case(self._who(sighting), sighting.count, False, f"dropped: {outcome}", attributes, reason)
        outcome = "counted" if self._counts(sighting) else value
        if self.definition.scale != 1 and number_in(value) is not None and not self._counts(sighting):
            outcome += f", scaled {sighting.point['value']}"
        for source in self._computed_labels:
            for name, fact in self._attributes(sighting, source).items():
                if fact != "undefined":
                    attributes[name] = fact
        outcome += f" {label_text(sighting.point['labels'])}"
        return Case(self._who(sighting), sighting.count, True, outcome.rstrip(), attributes)

    def _value_step(self, sightings: list[Sighting]) -> FunnelStep:
        left = total([sighting for sighting in sightings if sighting.point])
        stand_in = self.attribute or fixed_name(self.definition) or "that Name gives"
        if self._value:
            text = self._wrote("Value")
            if any(map(self._read_by_name, sightings)):
                text += f", or where that is undefined the attribute {stand_in}"
        elif all(map(self._counts, sightings)):
            text = "none, so each ad counts"
        else:
            text = f"none, so the attribute {stand_in} is read"
        cases = [self._value_case(sighting) for sighting in sightings]
        return FunnelStep("Value", f"{text}: {left} of {total(sightings)} give a value", left, cases)

    def _sample_of(self, snapshot_time: int, sighting: Sighting) -> Sample:
        return Sample(snapshot_time, sighting, self._who(sighting), self._raw_value(sighting), self._counts(sighting))

    def _aggregate_step(self, left: int) -> FunnelStep:
        text = f"{self._wrote('Aggregate')} of {counted(left, 'value')}"
        if self.definition.labels:
            written = members(self._written["labels"].source) if "labels" in self._written else {}
            labels = []
            for name, expression in self.definition.labels.items():
                labels.append(f"{name} = {one_line(written.get(name, expression.source))}")
            text += f", by {', '.join(labels)}"
        if "AggregateGroup" in self._texts:
            text += f", in the AggregateGroup {self._wrote('AggregateGroup')}, which its first ad names"
        return FunnelStep("Aggregate", text, left)

    def _final_steps(self, left: int) -> Iterator[FunnelStep]:
        """Yield the steps that change the values, and drop none."""
        definition = self.definition
        if definition.is_aggregate:
            yield self._aggregate_step(left)
        if definition.scale != 1:
            yield FunnelStep("Scale", f"times {definition.scale}", left)
        if definition.derivative and definition.on_history:
            yield FunnelStep("Derivative", f"divided by the Window of {definition.window} s", left)

    def steps(
        self, history: list[tuple[int, list[Sighting]]], groups: set[object], horizon: int
    ) -> Iterator[FunnelStep]:
        """`history` has each snapshot's time and sightings; `groups` are the aggregates that bear on the name."""
        _, seen = history[-1]
        kept = self.relevant(seen, groups)
        if self._name not in (None, fixed_name(self.definition), self.attribute):
            yield self._name_step(seen, kept)
        requirements = self._requirements
        if requirements and kept:
            meeting = [sighting for sighting in kept if self._meets(sighting, requirements)]
            cases = [
                self._unmet(sighting, requirements) for sighting in kept if not self._meets(sighting, requirements)
            ]
            text = f"{requirements.shown}: true for {total(meeting)} of {total(kept)}"
            yield FunnelStep("Requirements", text, total(meeting), cases)
            kept = meeting
        if not kept:
            return
        value_step = self._value_step(kept)
        yield value_step
        left = value_step.left
        numbers = [sighting for sighting in kept if sighting.point and sighting.point["kind"] != "info"]
        if numbers and self.definition.derivative and not self.definition.on_history:
            rate_step = RateTracer(self.definition.window, horizon, self._sample_of).step(numbers, history)
            yield rate_step
            if self.definition.is_aggregate:  # a plain definition still gives its counter
                left = rate_step.left
        if left and numbers:
            yield from self._final_steps(left)
