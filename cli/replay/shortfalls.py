"""What a replay was asked for and could not do. It is said last, where it is seen, and each time with the remedy."""

import fnmatch
from collections import Counter, defaultdict
from collections.abc import Iterator

from poolstream.core.ads.catalog_records import CCTOOLS_TYPES
from poolstream.core.ads.types import AUTOCLUSTER
from poolstream.core.documents import DocumentBatch
from poolstream.core.errors import BadMessage
from poolstream.core.raw import Part
from poolstream.core.results import Result
from poolstream.core.times import format_duration
from poolstream.metric_defs.definition import Definition, Ruleset
from poolstream.metric_defs.loading import BUILTIN
from poolstream.streams.replay import ReplayRequest, describe_unpublished

Blind = dict[tuple[str, Definition], tuple[list[str], set[int]]]

_MOST_DEFINITIONS = 20
_WHOLE_DUMPS = "`replay --files` with dumps of whole ads (-long)"
_PUBLISH_MORE = (
    f"for the past, use {_WHOLE_DUMPS}; "
    "from now on, give the producer the definition, or set whole_interval or extra_attributes for the pool"
)


class _Spacing:
    """The times at which a definition gave points in one pool."""

    def __init__(self) -> None:
        self.count = 0
        self._last: int | None = None
        self._pauses: Counter[int] = Counter()

    def add(self, time: int) -> None:
        if time == self._last:
            return
        if self._last is not None:
            self._pauses[abs(time - self._last)] += 1
        self._last = time
        self.count += 1

    def resolution(self) -> str:
        if not self._pauses:
            return "at one time only"
        [(usual, _)] = self._pauses.most_common(1)
        return f"at a resolution of {format_duration(usual)}, in {self.count} snapshots"


class Shortfalls:
    def __init__(self, rules: Ruleset, request: ReplayRequest, from_files: bool) -> None:
        self._rules = rules
        self._request = request
        self._from_files = from_files
        self._digests: set[str] = set()  # of the definitions that gave points
        self._names: set[str] = set()
        self._spacings: dict[tuple[str, str], _Spacing] = defaultdict(_Spacing)  # by pool and digest
        self._attributes: dict[str, set[str]] = defaultdict(set)  # that any ad in the files has, by its type
        self._lacking_for_documents: set[str] = set()
        self._expected = [definition for definition in rules.definitions if self._is_expected(definition)]
        self.beyond_retention: list[str] = []
        self.unreadable: list[str] = []
        self._documents_left = 0

    def _is_expected(self, definition: Definition) -> bool:
        """Whether it is news that a definition gives no points. The shipped packs cover much that a pool may lack."""
        if self._request.globs:
            name = definition.constant_text("Name")
            return name is not None and definition.regex is None and self._request.wants_name(name)
        return not definition.file.startswith(BUILTIN)

    def observe(self, part: Part, results: list[Result]) -> None:
        """Take a message in the range, and what it gave."""
        for result in results:
            if isinstance(result, DocumentBatch):
                continue
            for family in result.families:
                self._digests.add(family.metric.definition)
                self._names.add(family.metric.name)
                self._spacings[result.pool, family.metric.definition].add(result.time)
        if self._from_files and not part.header.last and self._without_points():
            self._note_attributes(part)

    def note_left(self, batch: DocumentBatch, count: int) -> None:
        """Say that a sink kept `count` stored documents rather than take those of this batch."""
        if count:
            self._documents_left += count
            self._lacking_for_documents.update(batch.lacking)

    def _note_attributes(self, part: Part) -> None:
        """A dump does not say which attributes were asked for, so only its ads can tell."""
        try:
            spellings = set[str]().union(*part.ads())
        except BadMessage:  # the replay has counted it
            return
        self._attributes[part.header.ad_type.lower()].update(name.lower() for name in spellings)

    def _without_points(self) -> list[Definition]:
        return [definition for definition in self._expected if definition.digest not in self._digests]

    def lines(self, blind: Blind) -> Iterator[str]:
        for warning in self.beyond_retention:
            yield f"{warning}; for that time, use {_WHOLE_DUMPS}"
        yield from self.unreadable
        for (pool, definition), (missing, times) in blind.items():
            if spacing := self._spacings.get((pool, definition.digest)):
                yield (
                    f"{definition}: computed for {pool} {spacing.resolution()}; "
                    f"the other {len(times)} lack {', '.join(missing)}"
                )
        if self._documents_left:
            lacking = ", ".join(sorted(self._lacking_for_documents))[:300]
            yield (
                f"{self._documents_left} stored documents were left as they are, since their ads were published "
                f"without {lacking}; to replace them, use {_WHOLE_DUMPS}"
            )
        failures = list(self._not_computed(blind))
        if len(failures) > _MOST_DEFINITIONS:
            yield f"{len(failures)} results could not be computed; the first {_MOST_DEFINITIONS} follow"
        for failure in failures[:_MOST_DEFINITIONS]:
            yield f"could not compute {failure}"

    def _not_computed(self, blind: Blind) -> Iterator[str]:
        explained = set()
        for (pool, definition), (missing, times) in blind.items():
            explained.add(definition)
            if (pool, definition.digest) not in self._spacings:
                yield f"{describe_unpublished(pool, definition, missing, times)}; {_PUBLISH_MORE}"
        if self._from_files:
            for definition in self._without_points():
                if why := self._what_the_files_lack(definition):
                    explained.add(definition)
                    yield f"{definition}: {why}"
        if explained:
            return
        for glob in self._request.globs:
            if not any(fnmatch.fnmatchcase(name, glob) for name in self._names):
                yield f"--metric {glob}: no point has such a name; `poolstream defs explain` says why an ad gives none"

    def _what_the_files_lack(self, definition: Definition) -> str | None:
        made_up = CCTOOLS_TYPES | {AUTOCLUSTER.key}
        if definition.target_types & made_up:  # the engine makes these ads, so the files don't show their attributes
            return None
        targeted = [names for ad_type, names in self._attributes.items() if definition.targets(ad_type)]
        if not targeted:
            if self._request.documents:  # everything was asked for, so whatever the files are about will do
                return None
            types = " or ".join(sorted(definition.target_types))
            return f"the files have no ads of the type {types}; give --files dumps that do"
        missing = (self._rules.needs(definition) or frozenset()).difference(*targeted)
        if not missing:
            return None
        return f"needs {', '.join(sorted(missing))}, which no ad in the files has; use {_WHOLE_DUMPS}"
