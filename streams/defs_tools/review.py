"""What `defs check` finds beyond the faults of loading: with no ads, and by trying the definitions on some."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from poolstream.core.ads.catalog_records import CCTOOLS_TYPES
from poolstream.core.ads.types import AD_TYPES, AUTOCLUSTER, JOB
from poolstream.core.errors import nearest
from poolstream.metric_defs.checking import source_of
from poolstream.metric_defs.definition import ITEM, Definition, Ruleset
from poolstream.metric_defs.diagnostics import Diagnostic, Wording, did_you_mean
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.keywords import AD_KEYWORDS
from poolstream.metric_defs.labels import DUPLICATE
from poolstream.metric_defs.loading import LoadedFiles
from poolstream.metric_defs.reference import ad_types, fixed_name
from poolstream.metric_defs.source_text import references
from poolstream.streams.defs_tools import probes
from poolstream.streams.defs_tools.explanation import Trace, trace
from poolstream.streams.defs_tools.trials import Point, SavedSnapshot, SeriesName, counted, run, run_apart, series_of
from poolstream.streams.engine.own_points import DROP_REASONS

_TYPES = ("Any", "Machine_slot1", *(ad_type.name for ad_type in AD_TYPES))
_MISTAKEN = {ad_type.nickname: ad_type.name for ad_type in AD_TYPES if ad_type.nickname}


@dataclass
class Review:
    """What was found. `total` counts a series once, even if several aggregates feed it."""

    warnings: list[Diagnostic] = field(default_factory=list)
    notes: list[Diagnostic] = field(default_factory=list)
    series: dict[Definition, int] = field(default_factory=dict)  # of those that the ads could try
    total: int = 0


class _AttributeUse(NamedTuple):
    name: str
    is_guarded: bool  # the expression allows for its being undefined
    line: int


def _about(definition: Definition, code: str, message: str, line: int | None = None) -> Diagnostic:
    return Diagnostic(code, message, definition.file, line or definition.line, definition.title)


def _warnings_without_ads(loaded: LoadedFiles, types_in_ads: set[str]) -> Iterator[Diagnostic]:
    """Yield the misspelled types of ad, and the definitions that are given twice."""
    wording = loaded.findings.wording
    first_by_digest: dict[str, Definition] = {}
    reported = {(finding.file, finding.line) for finding in loaded.findings.warnings if finding.code == "repeated"}
    for definition in loaded.rules.definitions:
        for name in ad_types(definition, wording):
            close = _MISTAKEN.get(name.lower()) or nearest(name, _TYPES, 0.8)
            if close and close.lower() != name.lower() and name.lower() not in types_in_ads:
                message = f"HTCondor has no ads of the type {name}; did you mean {close}?"
                yield _about(definition, "unknown_type", message, wording[definition]["targettype"].line)
        twin = first_by_digest.setdefault(definition.digest, definition)
        if twin is not definition and (definition.file, definition.line) not in reported:
            yield _about(definition, "repeated", f"repeats {twin.file}:{twin.line}, so each ad counts twice")


def _attributes_from_engine(
    rules: Ruleset, definitions: list[Definition], snapshots: Sequence[SavedSnapshot]
) -> dict[frozenset[str], set[str]]:
    """The engine builds autoclusters and adds to managers' ads, so ask it for their attributes, by target types."""
    any_name = Expression.parse('"."')
    probe_by_types: dict[frozenset[str], Definition] = {}
    for definition in definitions:
        types = probes.with_all_slots(definition)
        if not types.isdisjoint({*CCTOOLS_TYPES, AUTOCLUSTER.key}):
            probe = replace(definition, target_types=types, regex=any_name, for_each=None, texts={})
            probe_by_types[types] = replace(probes.matching(probe), value=probes.ONE_EVEN_IF_SILENT)
    # An autocluster has its jobs' attributes, in lower case.
    spelled: dict[str, str] = {}
    for snapshot in snapshots:
        spelled.update({name.lower(): name for name in snapshot.attributes.get(JOB.name, ())})
    attributes: dict[frozenset[str], set[str]] = {types: set() for types in probe_by_types}
    for snapshot in snapshots:
        found = run_apart(rules, list(probe_by_types.values()), [snapshot])
        for types, probe in probe_by_types.items():
            for point in found[probe][0]:
                name = str(point["name"])
                attributes[types].add(spelled.get(name, name))
    return attributes


def _attributes_in_files(definition: Definition, snapshots: Sequence[SavedSnapshot]) -> set[str]:
    attributes: set[str] = set()
    for snapshot in snapshots:
        for ad_type, names in snapshot.attributes.items():
            if definition.targets(ad_type.lower()):
                attributes |= names
    return attributes


def _keyed_expressions(definition: Definition) -> list[tuple[str, Expression]]:
    """Return each expression with its keyword in lower case: Value and its like, then the texts, then the labels."""
    found = []
    for keyword in sorted(AD_KEYWORDS, key=lambda keyword: keyword.field is None):
        expression = definition.expression_of(keyword)
        if expression:
            found.append((keyword.key, expression))
    for name, expression in definition.labels.items():
        found.append(("prometheuslabels" if name in definition.prometheus_labels else "labels", expression))
    return found


def _attribute_uses(definition: Definition, wording: Wording) -> Iterator[_AttributeUse]:
    written = wording[definition]
    not_of_the_ad = set()
    if definition.regex:
        not_of_the_ad.add("regex")
    if definition.for_each:
        not_of_the_ad.add(ITEM)
    for key, expression in _keyed_expressions(definition):
        for path, is_guarded in references(expression.source).items():
            if path[0].lower() not in not_of_the_ad:
                yield _AttributeUse(path[0], is_guarded, written[key].line)
    reads_by_name = not (definition.value or definition.regex or definition.constant_aggregate == "COUNT")
    name = fixed_name(definition)
    if reads_by_name and name:
        yield _AttributeUse(name, False, written["name"].line)


def _report_missing_attributes(definition: Definition, wording: Wording, in_ads: set[str], review: Review) -> None:
    uses = list(_attribute_uses(definition, wording))
    used = {use.name.lower() for use in uses}
    unguarded = {use.name.lower() for use in uses if not use.is_guarded}
    present = {name.lower() for name in in_ads}
    unused = {name for name in in_ads if name.lower() not in used}
    own_text = " ".join(written.source.lower() for written in wording[definition].values())
    no_ad = "no ad" if "any" in definition.target_types else f"no {' or '.join(ad_types(definition, wording))} ad"
    # Going backwards leaves each attribute with its first use.
    missing = {use.name.lower(): use for use in reversed(uses) if use.name.lower() not in present}
    optional = []
    for key, use in missing.items():
        close = None
        if key in unguarded:
            close = nearest(use.name, unused, 0.75)
        elif key in own_text:  # one that is allowed for may still be misspelled, unless it comes with `derived`
            close = nearest(use.name, unused, 0.88)
        if key not in unguarded and review.series[definition] and not close:
            optional.append(use.name)
        else:
            message = f"{no_ad} has the attribute {use.name}{did_you_mean(close)}"
            review.warnings.append(_about(definition, "missing_attribute", message, use.line))
    if optional:
        message = f"{no_ad} has {' or '.join(sorted(optional))}, which the definition allows for"
        review.notes.append(_about(definition, "optional_attribute", message))


def _collisions(definitions: Sequence[Definition], points: list[Point]) -> Iterator[Diagnostic]:
    by_digest = {definition.digest: definition for definition in definitions}
    owners = {series_of(point): point.get("definition") for point in points if DUPLICATE not in point["labels"]}
    clashes: dict[tuple[str, str], list[SeriesName]] = defaultdict(list)
    for point in points:
        if DUPLICATE in point["labels"]:
            series = series_of(point, numbered=False)
            owner = owners.get(series) or point["definition"]
            clashes[point["definition"], owner].append(series)
    for (digest, owner), clashing in clashes.items():
        rival = "its own" if owner == digest else f"those of {by_digest[owner].file}:{by_digest[owner].line}"
        example = clashing[0]
        message = (
            f"its series collide with {rival}, so the label `duplicate` is on {counted(len(clashing), 'point')},"
            f" such as {example} of {example.machine}; tell them apart with Name, Machine or Labels"
        )
        yield _about(by_digest[digest], "collision", message)


def _mixed_aggregates(points_by_definition: dict[Definition, list[Point]]) -> Iterator[Diagnostic]:
    """Yield a warning for each definition that feeds an aggregate which an earlier one computes in another way."""
    first_by_group: dict[object, Definition] = {}
    for definition, points in points_by_definition.items():
        if not definition.is_aggregate or "AggregateGroup" in definition.texts:
            continue
        for series in map(series_of, points):
            group = (series.name, series.labels, definition.derivative, definition.store)
            other = first_by_group.setdefault(group, definition)
            if other.constant_aggregate != definition.constant_aggregate or other.scale != definition.scale:
                message = f"it feeds {series} together with {other.file}:{other.line}, whose Aggregate or Scale differs"
                yield _about(definition, "collision", f"{message}; the first ad decides which applies to all")
                break


def _source_polled_for(definition: Definition) -> str:
    return source_of(min(definition.target_types))  # all its types have one source


def _fitting_snapshots(definition: Definition, snapshots: Sequence[SavedSnapshot]) -> list[SavedSnapshot]:
    """Return the snapshots that have ads from the definition's source."""
    source = _source_polled_for(definition)
    return [snapshot for snapshot in snapshots if source in map(source_of, snapshot.types)]


def _series_in_live_run(definition: Definition, point: Point) -> list[SeriesName]:
    """Return the series that a point stands for, which was computed with Derivative switched off."""
    series = series_of(point)
    if not definition.derivative or series.kind == "info":
        return [series]
    if definition.is_aggregate:
        return [series._replace(kind="rate")]
    return [series._replace(kind="counter"), series._replace(kind="rate")]


def _try_snapshot(
    rules: Ruleset, definitions: list[Definition], snapshot: SavedSnapshot, review: Review
) -> dict[Definition, list[Point]]:
    """Report the collisions and drops in one snapshot, and return each definition's own points."""
    without_rates = [replace(definition, derivative=False) for definition in definitions]  # one snapshot has no rate
    found = run_apart(rules, without_rates, [snapshot])
    own_points = {definition: found[copy][0] for definition, copy in zip(definitions, without_rates)}
    [result] = run(rules, [snapshot])
    review.warnings += _collisions(definitions, result.points)
    review.warnings += _mixed_aggregates(own_points)
    for reason, words in DROP_REASONS.items():
        if result.drops[reason]:
            message = f"no point in {counted(result.drops[reason], 'case')}: {words}"
            review.notes.append(Diagnostic("dropped", message, snapshot.name))
    for definition in definitions:
        if result.drops["series_limit"] and len(own_points[definition]) >= definition.max_series:
            message = f"it reaches its MaxSeries of {definition.max_series}, and further series are dropped"
            review.warnings.append(_about(definition, "series_limit", message))
    return own_points


def _total_series(series: dict[Definition, set[SeriesName]]) -> int:
    """Aggregates of one name share their series. Other points that collide each get a series of their own."""
    plain = 0
    aggregates: set[SeriesName] = set()
    for definition, own in series.items():
        if definition.is_aggregate:
            aggregates |= own
        else:
            plain += len(own)
    return plain + len(aggregates)


def _try_on_ads(loaded: LoadedFiles, snapshots: Sequence[SavedSnapshot], review: Review) -> None:
    """Each snapshot stands alone, so that the dumps of a collector and of a queue can be given together."""
    rules = loaded.rules
    fitting = {definition: _fitting_snapshots(definition, snapshots) for definition in rules.definitions}
    tried = [definition for definition in fitting if fitting[definition]]
    series: dict[Definition, set[SeriesName]] = {definition: set() for definition in tried}
    for snapshot in snapshots:
        for definition, points in _try_snapshot(rules, tried, snapshot, review).items():
            for point in points:
                series[definition].update(_series_in_live_run(definition, point))
    review.series = {definition: len(own) for definition, own in series.items()}
    review.total = _total_series(series)

    from_engine = _attributes_from_engine(rules, tried, snapshots)
    for definition in tried:
        in_ads = _attributes_in_files(definition, snapshots) | from_engine.get(definition.target_types, set())
        if in_ads:
            _report_missing_attributes(definition, loaded.findings.wording, in_ads, review)
    without_points = {definition: fitting[definition] for definition in tried if not series[definition]}
    review.warnings += _explain_no_points(loaded, without_points, snapshots)

    untried = Counter(_source_polled_for(definition) for definition in fitting if not fitting[definition])
    findings = review.notes if tried else review.warnings
    for source, count in untried.items():
        message = f"{counted(count, 'definition')} could not be tried, as none of the ads is from a {source}"
        findings.append(Diagnostic("not_tried", message))


def _explain_no_points(
    loaded: LoadedFiles, fitting: dict[Definition, list[SavedSnapshot]], snapshots: Sequence[SavedSnapshot]
) -> Iterator[Diagnostic]:
    """Explain each definition by the snapshot in which its ads got furthest."""
    furthest: dict[Definition, Trace] = {}
    for snapshot in snapshots:
        definitions = [definition for definition in fitting if snapshot in fitting[definition]]
        for one in trace(loaded.rules, loaded.findings.wording, definitions, [snapshot], None):
            best = furthest.get(one.definition)
            if best is None or len(one.steps) > len(best.steps):
                furthest[one.definition] = one
    for definition, one in furthest.items():
        yield _about(definition, "no_points", f"gives no point. {one.obstacle or 'Its aggregate is not finite'}")


def review(loaded: LoadedFiles, snapshots: Sequence[SavedSnapshot]) -> Review:
    """Look for mistakes in definitions that have loaded, trying them on the snapshots if there are any."""
    types_in_ads: set[str] = set()
    for snapshot in snapshots:
        types_in_ads.update(name.lower() for name in snapshot.types)
    found = Review(warnings=list(_warnings_without_ads(loaded, types_in_ads)))
    if snapshots:
        _try_on_ads(loaded, snapshots, found)
    found.warnings = list(dict.fromkeys(found.warnings))
    return found
