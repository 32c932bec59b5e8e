"""What `defs check` finds beyond the faults of loading: with no ads, and by trying the definitions on some."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from poolstream.core.ads.catalog_records import CCTOOLS_TYPES
from poolstream.core.ads.types import AD_TYPES, AUTOCLUSTER
from poolstream.core.errors import nearest
from poolstream.metric_defs.checking import source_of
from poolstream.metric_defs.definition import ITEM, Definition
from poolstream.metric_defs.diagnostics import Diagnostic, Wording
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.labels import DUPLICATE
from poolstream.metric_defs.loading import LoadedFiles
from poolstream.metric_defs.reference import ad_types, fixed_name
from poolstream.metric_defs.source_text import references
from poolstream.streams.defs_tools import probes
from poolstream.streams.defs_tools.explanation import Trace, trace
from poolstream.streams.defs_tools.trials import Point, Saved, SeriesName, counted, run, run_apart, series_of
from poolstream.streams.engine.own_points import DROP_REASONS

_TYPES = ("Any", "Machine_slot1", *(ad_type.name for ad_type in AD_TYPES))
_MISTAKEN = {ad_type.nickname: ad_type.name for ad_type in AD_TYPES if ad_type.nickname}


@dataclass
class Review:
    warnings: list[Diagnostic] = field(default_factory=list)
    notes: list[Diagnostic] = field(default_factory=list)
    series: dict[Definition, int] = field(default_factory=dict)  # of those that the ads could try
    total: int = 0


def _about(definition: Definition, code: str, message: str, line: int | None = None) -> Diagnostic:
    return Diagnostic(code, message, definition.file, line or definition.line, definition.title)


def _on_sight(survey: LoadedFiles, present: set[str]) -> Iterator[Diagnostic]:
    wording, first = survey.findings.wording, dict[str, Definition]()
    reported = {(finding.file, finding.line) for finding in survey.findings.warnings if finding.code == "repeated"}
    for definition in survey.rules.definitions:
        for name in ad_types(definition, wording):
            close = _MISTAKEN.get(name.lower()) or nearest(name, _TYPES, 0.8)
            if close and close.lower() != name.lower() and name.lower() not in present:
                message = f"HTCondor has no ads of the type {name}; did you mean {close}?"
                yield _about(definition, "unknown_type", message, wording[definition]["targettype"].line)
        twin = first.setdefault(definition.digest, definition)
        if twin is not definition and (definition.file, definition.line) not in reported:
            yield _about(definition, "repeated", f"repeats {twin.file}:{twin.line}, so each ad counts twice")


def _attribute_names(
    survey: LoadedFiles, definitions: list[Definition], given: Sequence[Saved]
) -> dict[Definition, set[str]]:
    """Return the attributes in each definition's types of ad. The engine adds some, so it is asked."""
    everything, asked = Expression.parse('"."'), dict[frozenset[str], Definition]()
    for definition in definitions:
        types = frozenset(name.replace("machine_slot1", "machine") for name in definition.target_types)
        if not types.isdisjoint({*CCTOOLS_TYPES, AUTOCLUSTER.key}):
            probe = replace(definition, target_types=types, regex=everything, for_each=None, texts={})
            asked[types] = replace(probes.matching(probe), value=Expression.parse("silent =?= true ? 1 : 1"))
    found = [run_apart(survey.rules, list(asked.values()), [snapshot]) for snapshot in given]
    # An autocluster has its jobs' attributes, in lower case.
    spelled = {name.lower(): name for snapshot in given for name in snapshot.attributes.get("Job", ())}
    made: dict[frozenset[str], set[str]] = {}
    for types, probe in asked.items():
        names = {str(point["name"]) for some in found for point in some[probe][0]}
        made[types] = {spelled.get(name, name) for name in names}
    return {
        definition: made.get(definition.target_types, set()).union(
            *(names for s in given for ad_type, names in s.attributes.items() if definition.targets(ad_type.lower()))
        )
        for definition in definitions
    }


def _reads(definition: Definition, wording: Wording) -> Iterator[tuple[str, bool, int]]:
    """Yield each attribute, whether the definition allows for its lack, and the line."""
    written = wording[definition]
    single = {"value": definition.value, "requirements": definition.requirements, "machine": definition.machine}
    single |= {"foreach": definition.for_each, "regex": definition.regex}
    pairs = [*single.items(), *definition.texts.items(), *(("labels", e) for e in definition.labels.values())]
    special = {"regex"} if definition.regex else set()
    special |= {ITEM} if definition.for_each else set()
    for keyword, expression in pairs:
        for (name, *_), guarded in references(expression.source).items() if expression else ():
            if name.lower() not in special:
                yield name, guarded, written[keyword.lower()].line
    counts = (definition.constant_text("Aggregate") or "").upper() == "COUNT"
    if not (definition.value or definition.regex or counts) and (name := fixed_name(definition) or ""):
        yield name, False, written["name"].line


def _missing(definition: Definition, wording: Wording, names: set[str], fruitful: bool, review: Review) -> None:
    have, reads = set(map(str.lower, names)), list(_reads(definition, wording))
    spelled = " ".join(written.source.lower() for written in wording[definition].values())
    unused = {name for name in names if name.lower() not in {read.lower() for read, _, _ in reads}}
    types = " or ".join(ad_types(definition, wording))
    optional, no_ad = [], "no ad" if "any" in definition.target_types else f"no {types} ad"
    for name, line in {n.lower(): (n, line) for n, _, line in reversed(reads) if n.lower() not in have}.values():
        guarded = all(guarded for other, guarded, _ in reads if other.lower() == name.lower())
        # An attribute that is allowed for may still be misspelled, unless it comes with `derived`.
        close = nearest(name, unused, 0.88 if guarded else 0.75) if name.lower() in spelled or not guarded else None
        if guarded and fruitful and not close:
            optional.append(name)
        else:
            message = f"{no_ad} has the attribute {name}" + f"; did you mean {close}?" * bool(close)
            review.warnings.append(_about(definition, "missing_attribute", message, line))
    if optional:
        message = f"{no_ad} has {' or '.join(sorted(optional))}, which the definition allows for"
        review.notes.append(_about(definition, "optional_attribute", message))


def _collisions(definitions: Sequence[Definition], points: list[Point]) -> Iterator[Diagnostic]:
    by_digest = {definition.digest: definition for definition in definitions}
    owners = {series_of(p): p.get("definition") for p in points if DUPLICATE not in p["labels"]}
    clashes: dict[tuple[str, str], list[SeriesName]] = defaultdict(list)
    for point in (point for point in points if DUPLICATE in point["labels"]):
        series = series_of(point, numbered=False)
        clashes[point["definition"], owners.get(series) or point["definition"]].append(series)
    for (digest, other), some in clashes.items():
        rival = "its own" if other == digest else f"those of {by_digest[other].file}:{by_digest[other].line}"
        message = (
            f"its series collide with {rival}, so the label `duplicate` is on {counted(len(some), 'point')},"
            f" such as {some[0]} of {some[0].machine}; tell them apart with Name, Machine or Labels"
        )
        yield _about(by_digest[digest], "collision", message)


def _mixed_aggregates(own: dict[Definition, list[Point]]) -> Iterator[Diagnostic]:
    def method(definition: Definition) -> object:
        return (definition.constant_text("Aggregate") or "").upper(), definition.scale

    first: dict[object, Definition] = {}
    for definition, points in own.items():
        grouped = definition.is_aggregate and "AggregateGroup" not in definition.texts
        for series in map(series_of, points if grouped else ()):
            other = first.setdefault((series.name, series.labels, definition.derivative, definition.store), definition)
            if method(other) != method(definition):
                message = f"it feeds {series} together with {other.file}:{other.line}, whose Aggregate or Scale differs"
                yield _about(definition, "collision", f"{message}; the first ad decides which applies to all")
                break


def _sources(snapshot: Saved) -> set[str]:
    return {source_of(name.lower()) for name in snapshot.types}


def _try(survey: LoadedFiles, given: Sequence[Saved], review: Review) -> None:
    """Each snapshot stands alone, so that the dumps of a collector and of a queue can be given together."""
    rules, wording = survey.rules, survey.findings.wording
    fitting = {d: [s for s in given if source_of(min(d.target_types)) in _sources(s)] for d in rules.definitions}
    tried = [definition for definition, some in fitting.items() if some]
    as_levels = {definition: replace(definition, derivative=False) for definition in tried}  # one snapshot has no rate
    series: dict[Definition, set[SeriesName]] = {definition: set() for definition in tried}
    for snapshot in given:
        found = run_apart(rules, list(as_levels.values()), [snapshot])
        own = {definition: found[level][0] for definition, level in as_levels.items()}
        for definition, points in own.items():
            for one in map(series_of, points):
                rated = definition.derivative and one.kind != "info"
                kinds = [one.kind] if not rated else ["rate"] if definition.is_aggregate else ["counter", "rate"]
                series[definition].update(one._replace(kind=kind) for kind in kinds)
        result = run(rules, [snapshot])[0]
        review.warnings += [*_collisions(tried, result.points), *_mixed_aggregates(own)]
        review.notes += (
            Diagnostic("dropped", f"no point in {counted(result.drops[reason], 'case')}: {words}", snapshot.name)
            for reason, words in DROP_REASONS.items()
            if result.drops[reason]
        )
        for definition in tried if result.drops["series_limit"] else ():
            if len(own[definition]) >= definition.max_series:
                message = f"it reaches its MaxSeries of {definition.max_series}, and further series are dropped"
                review.warnings.append(_about(definition, "series_limit", message))
    review.series = {definition: len(some) for definition, some in series.items()}
    uses = Counter(one for d, some in series.items() if not d.is_aggregate for one in some)
    review.total = uses.total() + len(set[SeriesName]().union(*(some for d, some in series.items() if d.is_aggregate)))
    for definition, names in _attribute_names(survey, tried, given).items():
        if names:
            _missing(definition, wording, names, bool(series[definition]), review)
    review.warnings += _barren(survey, {d: fitting[d] for d in tried if not series[d]}, given)
    untried = Counter(source_of(min(d.target_types)) for d, some in fitting.items() if not some)
    for source, count in untried.items():
        message = f"{counted(count, 'definition')} could not be tried, as none of the ads is from a {source}"
        (review.notes if tried else review.warnings).append(Diagnostic("not_tried", message))


def _barren(survey: LoadedFiles, barren: dict[Definition, list[Saved]], given: Sequence[Saved]) -> Iterator[Diagnostic]:
    """Each is explained by the snapshot in which its ads got furthest."""
    furthest: dict[Definition, Trace] = {}
    for snapshot in given:
        some = [definition for definition, fitting in barren.items() if snapshot in fitting]
        for one in trace(survey.rules, survey.findings.wording, some, [snapshot], None):
            if len(one.steps) > len(furthest.setdefault(one.definition, one).steps):
                furthest[one.definition] = one
    for definition, one in furthest.items():
        yield _about(definition, "no_points", f"gives no point. {one.obstacle or 'Its aggregate is not finite'}")


def review(survey: LoadedFiles, given: Sequence[Saved]) -> Review:
    found = Review(list(_on_sight(survey, {name.lower() for snapshot in given for name in snapshot.types})))
    if given:
        _try(survey, given, found)
    found.warnings = list(dict.fromkeys(found.warnings))
    return found
