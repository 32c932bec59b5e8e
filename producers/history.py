"""All of a pool's finished jobs, asked of its schedds, as one source.

A schedd gives its history newest first, and does not say whether it cut the answer short or found the job at which it
was told to stop. So an answer counts as whole only when that can be shown. A cap on answers can be got round; one on
how far the schedd scans (HISTORY_HELPER_MAX_HISTORY) can't, and makes a gap.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from poolstream.core.config import Pool
from poolstream.core.raw import HISTORY, Chunk, Gap
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.bindings import HistoryPage, Schedd, query_history
from poolstream.producers.checkpoints import Checkpoint
from poolstream.producers.poll import Poll
from poolstream.producers.projection import history_projection
from poolstream.producers.schedds import ScheddPoller
from poolstream.producers.timed import TimedSource, new_poll

# Takes a constraint, the expression at which to stop, and the ids of jobs whose ads are not wanted again.
Ask = Callable[[str, str | None, frozenset[str]], HistoryPage]


class Position(msgspec.Struct, frozen=True):
    last: str  # the GlobalJobId of the newest job that was delivered
    finished: int
    before: str | None = None  # that of the job before it, at which the next scan stops


@dataclass
class Harvest:
    position: Position | None
    chunks: list[Chunk] = field(default_factory=list)
    gap: tuple[int, int] | None = None


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


class _Scan:
    def __init__(self, ask: Ask, position: Position | None) -> None:
        self._ask, self._position = ask, position
        self._longest = 0  # the cap is at least this, so that any shorter answer is whole
        self.finished: dict[str, int] = {}
        self.chunks: list[Chunk] = []

    def page(self, constraint: str, since: str | None) -> list[str]:
        known = frozenset(self.finished) | ({self._position.last} if self._position else set())
        answer = self._ask(constraint, since, known)
        self.chunks += answer.chunks
        self.finished |= dict(answer.jobs)
        self._longest = max(self._longest, len(answer.jobs))
        return [name for name, _ in answer.jobs]

    def complete(self, first: list[str], since: str | None) -> None:
        """Fetch what an answer may have left out, by splitting the ids into ranges until each answer is short."""
        doubtful: list[tuple[list[str], str | None, str | None]] = [(first, None, None)]
        while doubtful:
            names, low, high = doubtful.pop()
            if names and len(names) >= self._longest:
                middle = sorted(names)[len(names) // 2]
                for bounds in [(low, middle), (middle, high)]:
                    sides = (f"strcmp(GlobalJobId, {_quoted(b)}) {sign} 0" for b, sign in zip(bounds, "><") if b)
                    doubtful.append((self.page(" && ".join(sides), since), bounds[0], bounds[1]))


def harvest(ask: Ask, position: Position | None, now: int) -> Harvest:
    """Fetch every job that is newer than `position`. The scan stops one job early, so that it can be seen to arrive."""
    scan = _Scan(ask, position)
    since = f"GlobalJobId =?= {_quoted(position.before)}" if position and position.before else None
    newest = scan.page("true", since)
    if not (position and newest[-1:] == [position.last]):
        scan.complete(newest, since)
    if position and since and position.last not in scan.finished:  # or the scan stopped at a job recorded twice
        scan.complete(newest := scan.page("true", None), None)
    gap = None
    if position and position.last not in scan.finished:
        gap = position.finished, max(position.finished, min(scan.finished.values(), default=now))
    if not newest:
        return Harvest(None, scan.chunks, gap)
    # Where a cap of 1 hides the job before, any older one will do.
    older = (position.before if newest[0] == position.last else position.last) if position and not gap else None
    before = next((name for name in newest if name != newest[0]), older)
    return Harvest(Position(newest[0], scan.finished[newest[0]], before), scan.chunks, gap)


class HistorySource(TimedSource):
    perishable = False

    def __init__(
        self, pool: str, settings: Pool, rules: Callable[[], Ruleset], poller: ScheddPoller, folder: Path
    ) -> None:
        super().__init__(pool, HISTORY, poller.settings.interval, 10 * poller.settings.timeout + settings.interval)
        self._settings, self._rules, self._poller = settings, rules, poller
        self._checkpoint = Checkpoint(folder, pool, HISTORY, dict[str, Position])
        self.positions = self._checkpoint.load() or {}

    def poll(self, tick: int) -> Poll:
        fixed = (
            self._poller.settings.history_page,
            history_projection(self._rules(), self._settings),
            self._settings.redact,
        )

        def work(schedd: Schedd) -> Harvest:
            return harvest(
                partial(self._poller.query, query_history, schedd, *fixed), self.positions.get(schedd.name), tick
            )

        answers = self._poller.round(tick, work, skip=frozenset(self._settings.history_files))
        found = sorted(answers.results.items())
        kept = {name: position for name, position in self.positions.items() if name not in answers.results}
        self.positions = kept | {name: result.position for name, result in found if result.position}
        gaps = tuple(Gap(name, *result.gap) for name, result in found if result.gap)
        chunks = [chunk for _, result in found for chunk in result.chunks]
        summary = msgspec.structs.replace(answers.summary(), gaps=gaps)
        return new_poll(tick, chunks, summary, partial(self._checkpoint.save, self.positions))
