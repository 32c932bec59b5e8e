"""Follow the ads through one definition's expressions, and put into words what the probes found."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from poolstream.core.ads.syntax import read_number
from poolstream.core.times import format_time, valid_time
from poolstream.metric_defs.definition import ITEM, TYPES, Definition
from poolstream.metric_defs.diagnostics import Written
from poolstream.metric_defs.keywords import AD_KEYWORDS
from poolstream.metric_defs.reference import fixed_name
from poolstream.metric_defs.source_text import clauses, members, one_line, quoted, references, renamed
from poolstream.streams.defs_tools.funnel import Case, FunnelStep
from poolstream.streams.defs_tools.probes import LONGEST_FACT, Inquiry, Sighting, pinned, string_in
from poolstream.streams.defs_tools.trials import counted, label_text

_CLOCKS = ("LastHeardFrom", "MyCurrentTime")
_START = "DaemonStartTime"


def total(sightings: Sequence[Sighting]) -> int:
    return sum(sighting.count for sighting in sightings)


def _number(fact: str) -> int | float | None:
    try:
        return read_number(fact)
    except ValueError:
        return None


def _is_true(fact: str) -> bool:
    """As an operand of `&&`."""
    return fact == "true" or bool(_number(fact))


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
        self.definition, self.attribute, self._written = definition, attribute, written
        self._name = name
        self._texts = _text_sources(definition)
        given = definition.requirements
        self._conditions = [(self._wrote("Requirements"), self._matched(given.source))] if given else []
        self._clauses = (
            [(shown, self._matched(source)) for shown, source in clauses(written["requirements"].source, given.source)]
            if given
            else []
        )
        self._before_matching = given.source if given and attribute else None
        self._value = self._matched(definition.value.source) if definition.value else None
        self._labels = [e.source for e in definition.labels.values() if not (e.attribute or e.is_constant)]
        self._stand_in = _stand_in(definition, attribute)
        self.inquiry = Inquiry(pinned(definition, attribute), self._sources())

    def _matched(self, source: str) -> str:
        return renamed(source, "regex", quoted(self.attribute, "'")) if self.attribute else source

    def _wrote(self, keyword: str) -> str:
        return one_line(self._written[keyword.lower()].source)

    @cached_property
    def _read(self) -> dict[str, dict[str, str]]:
        """For each expression, the attributes that it reads: as they are shown, and as a source."""
        sources = filter(
            None, [self._value, *self._labels, *(source for _, source in [*self._conditions, *self._clauses])]
        )
        return {
            source: {".".join(path): ".".join(quoted(name, "'") for name in path) for path in references(source)}
            for source in sources
        }

    def _sources(self) -> Iterator[str]:
        yield from self._texts.values()
        yield from filter(None, (self._before_matching, self._stand_in))
        for source, attributes in self._read.items():
            yield from (source, *attributes.values())
        yield from (*_CLOCKS, _START) if self.definition.derivative else ()
        yield from [ITEM] if self.definition.for_each else []

    def _attributes(self, sighting: Sighting, source: str | None) -> dict[str, str]:
        return {shown: sighting.facts[read] for shown, read in self._read.get(source or "", {}).items()}

    def _who(self, sighting: Sighting) -> str:
        return sighting.ad + (f" [{sighting.facts[ITEM]}]" if self.definition.for_each else "")

    def name_of(self, sighting: Sighting) -> str | None:
        return string_in(sighting.facts[self._texts["Name"]]) if "Name" in self._texts else self.attribute

    def group_of(self, sighting: Sighting) -> object:
        """Return what an ad's value is aggregated by, whatever its name; or None."""
        if not (sighting.point and string_in(sighting.facts.get(self._texts.get("Aggregate", ""), ""))):
            return None
        labels, group = sighting.point["labels"], self._texts.get("AggregateGroup")
        by = sorted(pair for pair in labels.items() if not group or pair[0] in self.definition.labels)
        return string_in(sighting.facts[group]) if group else self.name_of(sighting), *by, self.definition.derivative

    def is_named(self, sighting: Sighting) -> bool:
        return self._name is None or self.name_of(sighting) == self._name[:LONGEST_FACT]

    def _naming(self, seen: list[Sighting], kept: list[Sighting]) -> FunnelStep:
        named = [sighting for sighting in kept if self.is_named(sighting)]
        text = f"{self._wrote('Name') if 'Name' in self._texts else self.attribute}: "
        text += f"{total(named)} of {total(seen)} give this name"
        if joining := total(kept) - total(named):
            text += f", and {joining} more join its AggregateGroup"
        taken = set(map(id, kept))
        others = Counter(s.facts.get(self._texts.get("Name", ""), "") for s in seen if id(s) not in taken)
        if listed := [name for name, _ in others.most_common(4) if name]:
            text += f"; the others give {', '.join(listed[:3])}" + " and more" * (len(listed) > 3)
        return FunnelStep("Name", text, total(kept))

    def _meets(self, sighting: Sighting) -> bool:
        sources = filter(None, [self._before_matching, *(source for _, source in self._conditions)])
        return all(sighting.facts[source] == "true" for source in sources)

    def _unmet(self, sighting: Sighting) -> Case:
        [whole], facts = self._conditions, sighting.facts
        if facts[whole[1]] == "true":
            outcome = f"it is {facts[self._before_matching or '']} when it first runs, with Regex still undefined"
            return Case(self._who(sighting), sighting.count, False, outcome)
        failing = [clause for clause in self._clauses if not _is_true(facts[clause[1]])] or [whole]
        outcome = "; ".join(f"{shown} is {facts[source]}" for shown, source in failing)
        outcome += ", and only true will do" * _is_true(facts[whole[1]])
        attributes = {name: fact for _, source in failing for name, fact in self._attributes(sighting, source).items()}
        return Case(self._who(sighting), sighting.count, False, outcome, attributes)

    def _read_by_name(self, sighting: Sighting) -> bool:
        if not self._value:
            return not self._counts(sighting)
        typed = string_in(sighting.facts.get(self._texts.get("Type", ""), ""))
        stand_in = sighting.facts[self._stand_in]
        return sighting.facts[self._value] == "undefined" and not typed and stand_in != "undefined"

    def _counts(self, sighting: Sighting) -> bool:
        return sighting.facts.get(self._texts.get("Aggregate", ""), "").upper() == '"COUNT"'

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
        kind = str if string_in(value) is not None else bool if value in ("true", "false") else type(_number(value))
        adds = string_in(sighting.facts.get(self._texts.get("Aggregate", ""), "")) and not self._counts(sighting)
        type_name = string_in(sighting.facts.get(self._texts.get("Type", ""), "")) or ""
        if adds and kind is str:
            return "wrong_type", f"{value} is a string, which can't be aggregated"
        # An aggregate takes any number that it finds by name.
        if kind not in TYPES[type_name.lower()] and (self._value or not adds or type_name.lower() == "string"):
            return "wrong_type", f'{value} does not fit Type = "{type_name}"'
        if value == '""':
            return "empty_string", "the value is an empty string"
        if kind in (int, float) and not math.isfinite(float(value) * self.definition.scale):
            return "not_finite", f"the value is {float(value) * self.definition.scale}"
        return "too_long", "the value, a name or a label is over the limit of length"

    def _valued(self, sighting: Sighting) -> Case:
        attributes, value = self._attributes(sighting, self._value), self._raw_value(sighting)
        if self._read_by_name(sighting):
            attributes[self.attribute or self.name_of(sighting) or "(no name)"] = value
        if not sighting.point:
            reason, outcome = self._why_dropped(sighting)
            return Case(self._who(sighting), sighting.count, False, f"dropped: {outcome}", attributes, reason)
        outcome = "counted" if self._counts(sighting) else value
        if self.definition.scale != 1 and _number(value) is not None and not self._counts(sighting):
            outcome += f", scaled {sighting.point['value']}"
        for source in self._labels:
            attributes |= {
                name: fact for name, fact in self._attributes(sighting, source).items() if fact != "undefined"
            }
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
        return FunnelStep(
            "Value", f"{text}: {left} of {total(sightings)} give a value", left, [*map(self._valued, sightings)]
        )

    def _rated(self, sighting: Sighting, earlier: list[tuple[int, Sighting]], time: int, horizon: int) -> Case:
        def taken(at: int, sample: Sighting) -> float:
            return next(filter(valid_time, (_number(sample.facts[clock]) for clock in _CLOCKS)), None) or at

        samples = [*earlier, (time, sighting)]
        recent = [(at, sample) for at, sample in earlier if at >= time - horizon]
        is_old = bool(recent) and taken(time, sighting) <= max(taken(*sample) for sample in recent)
        if sighting.rates:
            within = [sample for sample in samples if sample[0] >= time - self.definition.window]
            before = [sample for sample in recent if taken(*sample) < taken(*within[0])]
            samples = within if len({taken(*sample) for sample in within}) > 1 else before[-1:] + within
            rates = " and ".join(f"{point['value']:.6g}" for point in sighting.rates[: sighting.count])
            outcome = "counted" if self._counts(sighting) else f"{rates} a second"
            values = [_number(self._raw_value(s)) or 0 for _, s in sorted(samples, key=lambda sample: taken(*sample))]
            if values != sorted(values) or len({sample.facts[_START] for _, sample in samples} - {"undefined"}) > 1:
                outcome += "; after a lower value or a new DaemonStartTime, it counts from zero"
            outcome += "; this snapshot's sample is no newer than an earlier one, which stands" * is_old
        elif not earlier:
            outcome = "no rate: no earlier snapshot has a value for it"
        elif not recent:
            outcome = f"no rate: its earlier samples were shown over {horizon} s ago"
        elif is_old:
            outcome = "no rate: its sample is no newer than before, going by LastHeardFrom or MyCurrentTime"
        else:
            outcome = "no rate: the earlier samples are another ad's, or the rate is not finite"
        shown = dict.fromkeys(f"{self._raw_value(s)} at {format_time(taken(at, s))}" for at, s in samples)
        return Case(self._who(sighting), sighting.count, bool(sighting.rates), f"{outcome} ({', '.join(shown)})")

    def _rate_step(self, now: list[Sighting], history: list[tuple[int, list[Sighting]]], horizon: int) -> FunnelStep:
        if len(history) == 1:
            return FunnelStep(
                "Derivative", "a rate needs two snapshots, and there is one; give an earlier one first", 0
            )
        earlier: dict[str, list[tuple[int, Sighting]]] = {sighting.ad: [] for sighting in now}
        for time, sighting in ((time, s) for time, some in history[:-1] for s in some if s.point and s.ad in earlier):
            earlier[sighting.ad].append((time, sighting))
        cases = [self._rated(sighting, earlier[sighting.ad], history[-1][0], horizon) for sighting in now]
        left = sum(case.count for case in cases if case.passed)
        return FunnelStep(
            "Derivative", f"{left} of {total(now)} have a rate over {self.definition.window} s", left, cases
        )

    def _shaping(self, left: int) -> Iterator[FunnelStep]:
        definition = self.definition
        if definition.is_aggregate:
            written = members(self._written["labels"].source) if definition.labels else {}
            by = ", ".join(f"{name} = {one_line(written.get(name, e.source))}" for name, e in definition.labels.items())
            text = f"{self._wrote('Aggregate')} of {counted(left, 'value')}" + f", by {by}" * bool(by)
            if "AggregateGroup" in self._texts:
                text += f", in the AggregateGroup {self._wrote('AggregateGroup')}, which its first ad names"
            yield FunnelStep("Aggregate", text, left)
        if definition.scale != 1:
            yield FunnelStep("Scale", f"times {definition.scale}", left)
        if definition.derivative and definition.on_history:
            yield FunnelStep("Derivative", f"divided by the Window of {definition.window} s", left)

    def steps(
        self, history: list[tuple[int, list[Sighting]]], groups: set[object], horizon: int
    ) -> Iterator[FunnelStep]:
        """`history` has each snapshot's time and sightings; `groups` are the aggregates that bear on the name."""
        seen = history[-1][1]
        kept = [sighting for sighting in seen if self.is_named(sighting) or self.group_of(sighting) in groups]
        if self._name is not None and fixed_name(self.definition) != self._name and self._name != self.attribute:
            yield self._naming(seen, kept)
        if self._conditions and kept:
            cases = [self._unmet(sighting) for sighting in kept if not self._meets(sighting)]
            seen, kept = kept, list(filter(self._meets, kept))
            text = f"{self._conditions[0][0]}: true for {total(kept)} of {total(seen)}"
            yield FunnelStep("Requirements", text, total(kept), cases)
        if not kept:
            return
        yield (step := self._value_step(kept))
        numbers = [sighting for sighting in kept if sighting.point and sighting.point["kind"] != "info"]
        if numbers and self.definition.derivative and not self.definition.on_history:
            yield (rates := self._rate_step(numbers, history, horizon))
            step = rates if self.definition.is_aggregate else step
        if step.left and numbers:
            yield from self._shaping(step.left)
