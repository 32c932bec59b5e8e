"""Why a metric has its value, or none. The points are those of a plain run, as `eval` makes it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from poolstream.core.errors import nearest
from poolstream.metric_defs.definition import Definition, Ruleset
from poolstream.metric_defs.diagnostics import Wording
from poolstream.metric_defs.labels import DUPLICATE
from poolstream.metric_defs.loading import LoadedFiles
from poolstream.metric_defs.reference import could_give, fixed_name
from poolstream.metric_defs.source_text import one_line
from poolstream.streams.defs_tools import probes
from poolstream.streams.defs_tools.funnel import FunnelStep, funnels
from poolstream.streams.defs_tools.probes import Sighting
from poolstream.streams.defs_tools.tracing import Tracer, total
from poolstream.streams.defs_tools.trials import OWN, Point, Result, Saved, counted, run, run_apart, series_of


@dataclass
class Trace:
    """The way of the ads through a definition; for one with a Regex, through one attribute that it matches."""

    definition: Definition
    steps: list[FunnelStep]
    values: list[Point] = field(default_factory=list)  # each ad's own, before any aggregate

    @property
    def obstacle(self) -> str | None:
        """Say in a line at which step no ad was left, if there is one."""
        step = next((step for step in self.steps if not step.left), None)
        if step is None:
            return None
        example = ""
        for case in step.cases[:1]:
            attributes = ", ".join(f"{name} = {value}" for name, value in case.attributes.items())
            example = f" ({case.ad}: {case.outcome}{', with ' * bool(attributes)}{attributes})"
        return f"{step.keyword}: {step.text}{example}"


@dataclass
class Explanation:
    points: list[Point]
    traces: list[Trace]
    notes: list[str]


def _matched(
    rules: Ruleset, definitions: Sequence[Definition], snapshots: Sequence[Saved]
) -> dict[Definition, dict[str, set[str]]]:
    """Return the attributes that each Regex matches in the last snapshot, with the names that each gives."""
    asked = {definition: probes.matching(definition) for definition in definitions if definition.regex}
    found = run_apart(
        rules, list(asked.values()), snapshots[-1:] if not any(d.on_history for d in asked) else snapshots
    )
    matched: dict[Definition, dict[str, set[str]]] = {definition: defaultdict(set) for definition in asked}
    for definition, probe in asked.items():
        for point in found[probe][-1]:
            if point["value"]:
                matched[definition][point["name"]].add(point["labels"].get("name", point["name"]))
    return matched


def _regex_step(text: str, matched: dict[str, set[str]], followed: list[str]) -> FunnelStep:
    text += f": matches {counted(len(matched.keys() - {''}), 'attribute')}"
    text += ", and is passed over where it is empty" * ("" in matched)
    if matched and not followed:
        names = sorted(set().union(*matched.values()))
        text += f", of which none gives this name; they give {', '.join(names[:3])}" + " and more" * (len(names) > 3)
    return FunnelStep("Regex", text, len(followed))


def trace(
    rules: Ruleset, wording: Wording, definitions: Sequence[Definition], snapshots: Sequence[Saved], name: str | None
) -> list[Trace]:
    """Follow the last snapshot's ads through each definition: those that bear on `name`, or with None all."""
    before = dict(zip(definitions, funnels(rules, definitions, wording, snapshots)))
    reached = [definition for definition in definitions if before[definition][-1].left]
    matched, tracers = _matched(rules, reached, snapshots), list[Tracer]()
    grouping = any("AggregateGroup" in definition.texts for definition in definitions)
    for definition in reached:
        followed = [""]
        if definition.regex:
            any_name = name is None or (grouping and definition.is_aggregate)
            followed = sorted(a for a, names in matched[definition].items() if any_name or name in names)
            text = one_line(wording[definition]["regex"].source)
            before[definition].append(_regex_step(text, matched[definition], followed))
        tracers += (Tracer(definition, wording[definition], name, attribute) for attribute in followed)
    found = run_apart(rules, [probe for tracer in tracers for probe in tracer.inquiry.probes], snapshots)
    seen = {tracer: tracer.inquiry.sightings(found) for tracer in tracers}
    groups = {t.group_of(s) for t in tracers for s in seen[t][-1] if t.is_named(s)} - {None} if grouping else set()
    traces: dict[Definition, list[Trace]] = defaultdict(list)
    for tracer, sightings in seen.items():
        definition = tracer.definition
        steps = [*before[definition], *_multiplied(tracer, wording, sightings[-1])]
        steps += tracer.steps([(s.time, some) for s, some in zip(snapshots, sightings)], groups, rules.horizon)
        values = [s.point for s in sightings[-1] if s.point and (tracer.is_named(s) or tracer.group_of(s) in groups)]
        traces[definition].append(Trace(definition, steps, values))
    return [one for d in definitions for one in traces[d] or [Trace(d, before[d])]]


def _multiplied(tracer: Tracer, wording: Wording, seen: list[Sighting]) -> Iterator[FunnelStep]:
    if tracer.attribute:
        yield FunnelStep("Regex", f"{tracer.attribute}: in {counted(total(seen), 'ad')}", total(seen))
    if tracer.definition.for_each:
        text = one_line(wording[tracer.definition]["foreach"].source)
        yield FunnelStep("ForEach", f"{text}: {counted(total(seen), 'item')}", total(seen))


def _candidates(survey: LoadedFiles, name: str) -> list[Definition]:
    """An AggregateGroup can bring in the values of any aggregate, whatever its own name."""
    named = [definition for definition in survey.definitions if could_give(definition, name)]
    active = survey.rules.definitions
    if any(d.is_aggregate for d in named) and any("AggregateGroup" in d.texts for d in active):
        return [d for d in survey.definitions if d in named or (d.is_aggregate and d in active)]
    return named


def _unlabelled(point: Point, *labels: str) -> tuple[tuple[str, str], ...]:
    return tuple(pair for pair in series_of(point, numbered=False).labels if pair[0] not in labels)


def _notes(points: list[Point], traces: list[Trace], result: Result) -> Iterator[str]:
    if twins := sum(DUPLICATE in point["labels"] for point in points):
        yield (
            f"The label `duplicate` is on {counted(twins, 'point')}, since an earlier one has the same name, machine"
            " and labels. A Machine or Labels that tell them apart would mend that."
        )
    fed = {_unlabelled(value, "le") for one in traces for value in one.values}
    for point in points:
        if point["value"] == 0 and _unlabelled(point, "le") not in fed and not point["name"].startswith(OWN):
            yield f"{series_of(point)} had ads in the snapshot before and has none now, so it is 0 this once."
    sharing = [one for one in traces if one.values and one.definition.is_aggregate]
    groups = [(one.definition, _unlabelled(value)) for one in sharing for value in one.values]
    if len(set(groups)) > len({labels for _, labels in groups}):
        yield "Several definitions feed one aggregate. That of its first ad supplies the Aggregate, Scale and texts."
    for definition in dict.fromkeys(one.definition for one in traces if one.values):
        given = {series_of(p)[:3] for p in result.points if p.get("definition") == definition.digest}
        if result.drops["series_limit"] and len(given) >= definition.max_series:
            yield f"{definition}: it has reached its MaxSeries of {definition.max_series}; further series are dropped."


def _hint(name: str, known: Iterable[str | None]) -> Iterator[str]:
    if (close := nearest(name, {other for other in known if other and other != name})) is not None:
        yield f"Did you mean {close}?"


def explain(survey: LoadedFiles, snapshots: Sequence[Saved], name: str) -> Explanation:
    rules, candidates = survey.rules, _candidates(survey, name)
    result = run(rules, snapshots)[-1]
    points = sorted((point for point in result.points if point["name"] == name), key=series_of)
    active = [definition for definition in candidates if definition in rules.definitions]
    traces = trace(rules, survey.findings.wording, active, snapshots, name)
    traces = [one for one in traces if one.values or could_give(one.definition, name)]
    for definition in (definition for definition in candidates if definition not in active):
        text = f"it applies only at verbosity {definition.verbosity} and above"
        traces.append(Trace(definition, [FunnelStep("Verbosity", text, 0)]))
    notes = list(_notes(points, traces, result))
    if points and not any(one.values for one in traces) and name.startswith(OWN):
        notes.append("This is one of poolstream's own metrics, which no definition gives.")
    elif not points and all(fixed_name(definition) != name for definition in candidates):
        notes += ["No definition can give this name."] * (not candidates)
        notes += _hint(name, [*(point["name"] for point in result.points), *map(fixed_name, survey.definitions)])
    traces.sort(key=lambda one: (not one.values, fixed_name(one.definition) != name))
    return Explanation(points, traces, notes)
