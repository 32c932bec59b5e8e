"""Why a metric has its value, or none. The points are those of a plain run, as `eval` makes it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from poolstream.streams.defs_tools.probes import Sighting, total
from poolstream.streams.defs_tools.tracing import Tracer, first_few
from poolstream.streams.defs_tools.trials import OWN, Point, Result, SavedSnapshot, counted, run, run_apart, series_of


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
        if not step.cases:
            return f"{step.keyword}: {step.text}"
        case = step.cases[0]
        example = f"{case.ad}: {case.outcome}"
        if case.attributes:
            example += ", with " + ", ".join(f"{name} = {value}" for name, value in case.attributes.items())
        return f"{step.keyword}: {step.text} ({example})"


@dataclass
class Explanation:
    points: list[Point]
    traces: list[Trace]
    notes: list[str]


def _matched(
    rules: Ruleset, definitions: Sequence[Definition], snapshots: Sequence[SavedSnapshot]
) -> dict[Definition, dict[str, set[str]]]:
    """Return the attributes that each Regex matches in the last snapshot, with the names that each gives."""
    asked = {definition: probes.matching(definition) for definition in definitions if definition.regex}
    if not any(definition.on_history for definition in asked):  # only finished jobs carry over from earlier ones
        snapshots = snapshots[-1:]
    found = run_apart(rules, list(asked.values()), snapshots)
    matched: dict[Definition, dict[str, set[str]]] = {definition: defaultdict(set) for definition in asked}
    for definition, probe in asked.items():
        for point in found[probe][-1]:
            if point["value"]:
                matched[definition][point["name"]].add(point["labels"].get("name", point["name"]))
    return matched


def _regex_step(pattern: str, matched: dict[str, set[str]], followed: list[str]) -> FunnelStep:
    text = f"{pattern}: matches {counted(len(matched.keys() - {''}), 'attribute')}"
    if "" in matched:
        text += ", and is passed over where it is empty"
    if matched and not followed:
        names = sorted(set().union(*matched.values()))
        text += f", of which none gives this name; they give {first_few(names)}"
    return FunnelStep("Regex", text, len(followed))


def _attributes_to_follow(matched: dict[str, set[str]], name: str | None) -> list[str]:
    """Return the matched attributes that give this name, or with None all."""
    return sorted(attribute for attribute, names in matched.items() if name is None or name in names)


def _named_groups(sightings_by_tracer: dict[Tracer, list[list[Sighting]]]) -> set[object]:
    """Return the aggregate groups that the ads which give the name feed, in the last snapshot."""
    groups = set()
    for tracer, sightings in sightings_by_tracer.items():
        for sighting in sightings[-1]:
            if tracer.is_named(sighting):
                groups.add(tracer.group_of(sighting))
    return groups - {None}


def trace(
    rules: Ruleset,
    wording: Wording,
    definitions: Sequence[Definition],
    snapshots: Sequence[SavedSnapshot],
    name: str | None,
) -> list[Trace]:
    """Follow the last snapshot's ads through each definition: those that bear on `name`, or with None all."""
    first_steps = dict(zip(definitions, funnels(rules, definitions, wording, snapshots)))
    reached = [definition for definition in definitions if first_steps[definition][-1].left]
    matched = _matched(rules, reached, snapshots)
    has_groups = any("AggregateGroup" in definition.texts for definition in definitions)

    tracers: list[Tracer] = []
    for definition in reached:
        followed = [""]
        if definition.regex:
            any_name_may_join = has_groups and definition.is_aggregate
            followed = _attributes_to_follow(matched[definition], None if any_name_may_join else name)
            pattern = one_line(wording[definition]["regex"].source)
            first_steps[definition].append(_regex_step(pattern, matched[definition], followed))
        tracers += [Tracer(definition, wording[definition], name, attribute) for attribute in followed]

    sightings_by_tracer = _run_probes(rules, tracers, snapshots)
    groups = _named_groups(sightings_by_tracer) if has_groups else set()
    traces: dict[Definition, list[Trace]] = defaultdict(list)
    for tracer, sightings in sightings_by_tracer.items():
        definition = tracer.definition
        history = [(snapshot.time, seen) for snapshot, seen in zip(snapshots, sightings)]
        steps = [*first_steps[definition], *_repeating_steps(tracer, wording, sightings[-1])]
        steps += tracer.steps(history, groups, rules.horizon)
        values = [sighting.point for sighting in tracer.relevant(sightings[-1], groups) if sighting.point]
        traces[definition].append(Trace(definition, steps, values))

    ordered = []
    for definition in definitions:
        ordered += traces.get(definition, [Trace(definition, first_steps[definition])])
    return ordered


def _run_probes(
    rules: Ruleset, tracers: list[Tracer], snapshots: Sequence[SavedSnapshot]
) -> dict[Tracer, list[list[Sighting]]]:
    """Run all the tracers' probes together, and return each tracer's sightings in each snapshot."""
    every_probe = []
    for tracer in tracers:
        every_probe += tracer.inquiry.probes
    found = run_apart(rules, every_probe, snapshots)
    return {tracer: tracer.inquiry.sightings(found) for tracer in tracers}


def _repeating_steps(tracer: Tracer, wording: Wording, seen: list[Sighting]) -> Iterator[FunnelStep]:
    """Yield the steps that take an ad once for each matched attribute or item."""
    if tracer.attribute:
        yield FunnelStep("Regex", f"{tracer.attribute}: in {counted(total(seen), 'ad')}", total(seen))
    if tracer.definition.for_each:
        text = one_line(wording[tracer.definition]["foreach"].source)
        yield FunnelStep("ForEach", f"{text}: {counted(total(seen), 'item')}", total(seen))


def _candidates(loaded: LoadedFiles, name: str) -> list[Definition]:
    """Return the definitions that may bear on a name. An AggregateGroup can bring in the values of any aggregate."""
    named = [definition for definition in loaded.definitions if could_give(definition, name)]
    active = loaded.rules.definitions
    is_aggregate = any(definition.is_aggregate for definition in named)
    has_groups = any("AggregateGroup" in definition.texts for definition in active)
    if not (is_aggregate and has_groups):
        return named
    wanted = {*named, *(definition for definition in active if definition.is_aggregate)}
    return [definition for definition in loaded.definitions if definition in wanted]


def _labels_without(point: Point, *left_out: str) -> tuple[tuple[str, str], ...]:
    return tuple((name, value) for name, value in series_of(point, numbered=False).labels if name not in left_out)


def _vanished_notes(points: list[Point], traces: list[Trace]) -> Iterator[str]:
    fed_labels: set[object] = set()
    for one in traces:
        fed_labels.update(_labels_without(value, "le") for value in one.values)
    for point in points:
        if point["value"] == 0 and _labels_without(point, "le") not in fed_labels and not point["name"].startswith(OWN):
            yield f"{series_of(point)} had ads in the snapshot before and has none now, so it is 0 this once."


def _several_feed_one_aggregate(traces: list[Trace]) -> bool:
    feeders: dict[object, set[Definition]] = defaultdict(set)
    for one in traces:
        if one.definition.is_aggregate:
            for value in one.values:
                feeders[_labels_without(value)].add(one.definition)
    return any(len(definitions) > 1 for definitions in feeders.values())


def _series_limit_notes(traces: list[Trace], result: Result) -> Iterator[str]:
    if not result.drops["series_limit"]:
        return
    for definition in dict.fromkeys(one.definition for one in traces if one.values):
        own_points = [point for point in result.points if point.get("definition") == definition.digest]
        given = {series_of(point)._replace(kind="") for point in own_points}  # a counter and its rate count as one
        if len(given) >= definition.max_series:
            yield f"{definition}: it has reached its MaxSeries of {definition.max_series}; further series are dropped."


def _notes(points: list[Point], traces: list[Trace], result: Result) -> Iterator[str]:
    duplicates = [point for point in points if DUPLICATE in point["labels"]]
    if duplicates:
        yield (
            f"The label `duplicate` is on {counted(len(duplicates), 'point')}, since an earlier one has the same name,"
            " machine and labels. A Machine or Labels that tell them apart would mend that."
        )
    yield from _vanished_notes(points, traces)
    if _several_feed_one_aggregate(traces):
        yield "Several definitions feed one aggregate. That of its first ad supplies the Aggregate, Scale and texts."
    yield from _series_limit_notes(traces, result)


def _nearest_name(name: str, loaded: LoadedFiles, result: Result) -> str | None:
    known = [point["name"] for point in result.points]
    known += [fixed_name(definition) for definition in loaded.definitions]
    return nearest(name, {other for other in known if other and other != name})


def explain(loaded: LoadedFiles, snapshots: Sequence[SavedSnapshot], name: str) -> Explanation:
    """Return a metric's points in the last snapshot, and how each definition that could give it fared."""
    rules = loaded.rules
    result = run(rules, snapshots)[-1]
    points = sorted((point for point in result.points if point["name"] == name), key=series_of)
    candidates = _candidates(loaded, name)
    active = [definition for definition in candidates if definition in rules.definitions]
    traces = trace(rules, loaded.findings.wording, active, snapshots, name)
    traces = [one for one in traces if one.values or could_give(one.definition, name)]
    for definition in candidates:
        if definition not in active:
            text = f"it applies only at verbosity {definition.verbosity} and above"
            traces.append(Trace(definition, [FunnelStep("Verbosity", text, 0)]))

    notes = list(_notes(points, traces, result))
    if points and not any(one.values for one in traces) and name.startswith(OWN):
        notes.append("This is one of poolstream's own metrics, which no definition gives.")
    elif not points and all(fixed_name(definition) != name for definition in candidates):
        if not candidates:
            notes.append("No definition can give this name.")
        close = _nearest_name(name, loaded, result)
        if close is not None:
            notes.append(f"Did you mean {close}?")
    # First come those that gave values, and then those that have just this name.
    traces.sort(key=lambda one: (not one.values, fixed_name(one.definition) != name))
    return Explanation(points, traces, notes)
