"""The points that an overview reads, by source and time, and how each source stands at a moment."""

import statistics
from bisect import bisect_right, insort
from collections.abc import Iterator
from dataclasses import dataclass, field

from poolstream.core.points import Batch, Labels
from poolstream.core.raw import CATALOG, COLLECTOR, QUEUE, WORKFLOWS, Summary, is_workflow
from poolstream.core.times import LATEST_TIME, format_time
from poolstream.metric_defs.definition import MIN_HORIZON
from poolstream.metric_defs.labels import DUPLICATE
from poolstream.views.site.model import Coverage, Figure, Number, SourceStatus

SourceKey = tuple[str, str]  # pool, source
_Series = tuple[str, Labels]  # with its machine

MEMORY = 3600  # seconds for which what has vanished is missed
_SUMS = {"htcondor.pool.cores", "htcondor.submitters.jobs", "htcondor.queue.jobs"}
_OF_THE_PACK = ("htcondor.pool.cores", "htcondor.schedd.jobs", "htcondor.daemon.duty_cycle")
NAMES = _SUMS | set(
    """poolstream.source.up poolstream.source.ads poolstream.source.coverage poolstream.definitions.blind
    poolstream.schedd.up poolstream.catalog.up
    htcondor.pool.gpus htcondor.schedd.jobs htcondor.schedd.flocked_jobs htcondor.visitor.jobs
    htcondor.visitor.last_heard htcondor.group.usage htcondor.group.quota htcondor.group.demand
    htcondor.daemon.duty_cycle htcondor.daemon.last_heard htcondor.negotiator.cycle.duration
    htcondor.negotiator.cycle.late_schedds cctools.manager.up cctools.manager.tasks cctools.manager.task_events
    cctools.manager.workers_connected cctools.manager.cores cctools.manager.diagnosis cctools.category.diagnosis
    cctools.factory.up workflow.running workflow.progress workflow.jobs workflow.retries""".split()
)
_USUAL_INTERVAL, _LEEWAY = 300, 30
_MOST_NAMES = 3  # in a note
_MOST_STEPS, _MOST_SERIES = 400, 200_000


def is_shown(source: str) -> bool:
    return source in (COLLECTOR, QUEUE, CATALOG, WORKFLOWS) or is_workflow(source)


@dataclass
class Frame:
    """One source's points at one time."""

    time: int
    gap: int | None  # since the poll before it
    points: dict[str, dict[_Series, Number]] = field(default_factory=dict)
    coverage: Coverage | None = None
    ended: bool = False  # a workflow's stale markers
    summary: Summary | None = None  # which does not cross the bus
    known_members: dict[tuple[str, str], frozenset[tuple[str, str]]] = field(default_factory=dict)

    def rows(self, name: str) -> Iterator[tuple[str, dict[str, str], Number]]:
        return ((machine, dict(labels), value) for (machine, labels), value in self.points.get(name, {}).items())

    def by(self, name: str, label: str = "") -> dict[tuple[str, str], Number]:
        """Return a metric's values by one label and machine."""
        return {(labels.get(label, ""), machine): value for machine, labels, value in self.rows(name)}

    def members(self, name: str, label: str = "") -> frozenset[tuple[str, str]]:
        """The keys of `by`. They are kept, since each overview asks an hour of frames."""
        if (name, label) not in self.known_members:
            self.known_members[name, label] = frozenset(self.by(name, label))
        return self.known_members[name, label]

    def one(self, name: str) -> Number | None:
        return next(iter(self.points.get(name, {}).values()), None)

    @property
    def whole(self) -> bool:
        return self.one("poolstream.source.up") == 1 or "workflow.running" in self.points

    @property
    def has_pack(self) -> bool:
        return any(name in self.points for name in _OF_THE_PACK)

    @property
    def failed(self) -> bool:
        return self.one("poolstream.source.up") == 0

    @property
    def partial(self) -> bool:
        return self.one("poolstream.source.coverage") not in (None, 1)

    @property
    def unanswered(self) -> list[str]:
        """The schedds or catalogs that did not answer."""
        if self.summary:
            return list(self.summary.unanswered)
        names = []
        for daemon in ("schedd", "catalog"):
            names += [labels.get(daemon, "") for _, labels, up in self.rows(f"poolstream.{daemon}.up") if not up]
        return sorted(names)

    def awaits_sums(self, before: "Frame | None") -> bool:
        """On the bus, sums come in a message after the poll's own points. Had they vanished, there would be zeros."""
        if self.summary or self.partial or self.one("poolstream.definitions.blind") or _SUMS & self.points.keys():
            return False
        if before is None or self.time - before.time > MIN_HORIZON:  # a pool with no slots shows a snapshot later
            return self.has_pack
        return any(any(before.points.get(name, {}).values()) for name in _SUMS)


def first_names(names: list[str]) -> str:
    text = ", ".join(names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        return f"{text} and {len(names) - _MOST_NAMES} more"
    return text


def _why_failed(frame: Frame) -> str:
    error = frame.summary.error if frame.summary else None
    unnamed = [name for name in frame.unanswered if name not in (error or "")]
    if unnamed:
        return f"{error or 'its last poll failed'}; no answer from {first_names(unnamed)}"
    return error or "its last poll failed; the producer's log says why"


@dataclass
class SourceAtTime:
    """A source at one moment. `frame` is its last whole one, and `earlier` those of the hour before, newest first."""

    status: SourceStatus
    frame: Frame | None = None
    earlier: list[Frame] = field(default_factory=list)
    ended: bool = False

    @property
    def stale(self) -> bool:
        return self.status.state in ("stale", "failed")

    def figure(self, value: Number | None, old: bool = False) -> Figure:
        return Figure(value, stale=(self.stale or old) and value is not None)


class _Frames:
    def __init__(self) -> None:
        self.times: list[int] = []
        self.at: dict[int, Frame] = {}

    def until(self, moment: int) -> Iterator[Frame]:
        return (self.at[self.times[index]] for index in reversed(range(bisect_right(self.times, moment))))

    def gaps_near(self, time: int) -> list[int]:
        index = bisect_right(self.times, time)
        return [gap for near in self.times[max(0, index - 5) : index + 2] if (gap := self.at[near].gap)]

    def thin(self, oldest: int, step: int) -> None:
        """Of each step, and of all before `oldest`, keep the last whole frame and the last of any kind."""
        seen: set[tuple[int, bool]] = set()
        for time in reversed(self.times[:-2]):  # the last two may not have all their points yet
            kind = (-(-time // step) if time >= oldest else -1), self.at[time].whole
            if kind in seen:
                del self.at[time]
            seen.add(kind)
        self.times = sorted(self.at)


class PointBook:
    """Batches may come twice, and out of order."""

    def __init__(self, expected: dict[SourceKey, int], period: tuple[int, int] | None = None) -> None:
        """`expected` has sources' intervals. With no `period`, only what the present needs is kept."""
        self.expected, self._period = expected, period
        self._sources: dict[SourceKey, _Frames] = {}
        self._series: dict[_Series, _Series | None] = {}
        self.step = 1  # the resolution of the past, which coarsens as it grows
        self.first, self.last = LATEST_TIME, -1

    def _frame(self, key: SourceKey, time: int) -> Frame:
        frames = self._sources.setdefault(key, _Frames())
        if time not in frames.at:
            before = next(frames.until(time), None)
            frames.at[time] = Frame(time, time - before.time if before else None)
            insort(frames.times, time)
            self._tidy(frames, time)
        return frames.at.get(time) or Frame(time, None)

    def _tidy(self, frames: _Frames, time: int) -> None:
        self.last = max(self.last, time)
        if self._period and time >= self._period[0]:
            self.first = min(self.first, time)
            while self.last - self.first > _MOST_STEPS * self.step:
                self.step *= {1: 5, 5: 3}.get(self.step, 2)  # each divides the next, and from 60 on all are minutes
        if len(frames.times) % 32 == 0:
            frames.thin((self._period[0] if self._period else frames.times[-1]) - MEMORY, self.step)
        if not self._period and len(frames.times) == 1:  # workflows come and go for ever
            for key, other in list(self._sources.items()):
                if is_workflow(key[1]) and other.times[-1] < time - MEMORY:
                    del self._sources[key]

    def add(self, batch: Batch, summary: Summary | None = None) -> None:
        families = [f for f in batch.families if f.metric.name in NAMES and f.metric.kind in ("gauge", "counter")]
        if not (families and is_shown(batch.source)) or (self._period and batch.time > self._period[1]):
            return
        frame = self._frame((batch.pool, batch.source), batch.time)
        frame.known_members.clear()
        frame.summary = summary or frame.summary
        frame.coverage = Coverage(*batch.coverage) if batch.coverage else frame.coverage
        got_through = frame.whole  # of two producers, one may fail where the other does not
        if len(self._series) > _MOST_SERIES:
            self._series.clear()
        for family in families:
            name, labels = family.metric.name, family.metric.labels
            if family.ended:
                frame.ended |= name == "workflow.running"
            elif not (got_through and name == "poolstream.source.up"):
                for machine, value in zip(family.machines, family.values):
                    if (series := self._shared((machine, labels))) and not isinstance(value, str):
                        frame.points.setdefault(name, {})[series] = value

    def _shared(self, series: _Series) -> _Series | None:
        """Return one copy for all frames; or None for a daemon's second listing, which must not count."""
        try:
            return self._series[series]
        except KeyError:
            return self._series.setdefault(series, None if DUPLICATE in dict(series[1]) else series)

    def sources(self) -> list[SourceKey]:
        return sorted(self._sources.keys() | self.expected.keys())

    def usual_gap(self) -> int:
        """Return how far apart the polls of the most frequent source are."""
        gaps = ([frame.gap for frame in frames.at.values() if frame.gap] for frames in self._sources.values())
        return min((statistics.median_low(some) for some in gaps if some), default=1)

    def standing(self, key: SourceKey, now: int) -> SourceAtTime:
        wholes: list[Frame] = []
        newest = None
        for frame in self._sources.get(key, _Frames()).until(now):
            if len(wholes) > 1 and frame.time < now - MEMORY:
                break
            newest = newest or (frame if frame.whole or frame.failed or frame.ended else None)
            wholes += [frame] * frame.whole
        if wholes and wholes[0].awaits_sums(wholes[1] if len(wholes) > 1 else None):
            del wholes[0]
        status = self._status(key, now, newest, wholes)
        earlier = [frame for frame in wholes[1:] if frame.time >= now - MEMORY]
        return SourceAtTime(status, wholes[0] if wholes else None, earlier, bool(newest and newest.ended))

    def _status(self, key: SourceKey, now: int, newest: Frame | None, wholes: list[Frame]) -> SourceStatus:
        time = wholes[0].time if wholes else None
        if newest and newest.failed and (time is None or now - newest.time <= self._patience(key, newest.time)):
            return SourceStatus(*key, "failed", time, problem=_why_failed(newest))
        if time is None:
            return SourceStatus(*key, "unknown", problem="no snapshot has come")
        frame = wholes[0]
        if now - time > self._patience(key, time):
            return SourceStatus(*key, "stale", time, frame.coverage, f"no snapshot since {format_time(time)}")
        if not frame.partial:
            return SourceStatus(*key, "current", time)
        coverage = frame.coverage
        problem = f"{coverage.answered} of {coverage.asked} answered" if coverage else "not all answered"
        if frame.unanswered:
            problem += f"; {first_names(frame.unanswered)} did not"
        return SourceStatus(*key, "partial", time, coverage, problem)

    def _patience(self, key: SourceKey, time: int) -> int:
        """A poll may take its whole interval. That is as configured, unless the source is seen to be slower."""
        gaps = self._sources[key].gaps_near(time)
        configured = self.expected.get((key[0], WORKFLOWS) if is_workflow(key[1]) else key)
        trusted = len(gaps) > (configured is not None)  # a single gap may have been an outage
        seen = statistics.median_low(gaps) if trusted else None
        summary = self._sources[key].at[time].summary
        taken = int(summary.figures.get("poll_seconds", 0)) if summary else 0
        return 2 * max(max(configured or 0, seen or 0) or _USUAL_INTERVAL, taken) + _LEEWAY
