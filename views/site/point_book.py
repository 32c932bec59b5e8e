"""The points that an overview reads, by source and time, and how each source stands at a moment."""

import math
import statistics
from bisect import bisect_right, insort
from collections.abc import Iterator
from dataclasses import dataclass, field

from poolstream.core.points import BLIND_DEFINITIONS, Batch, Labels, Metric
from poolstream.core.raw import CATALOG, COLLECTOR, QUEUE, WORKFLOWS, Summary, is_workflow
from poolstream.core.times import LATEST_TIME, format_time
from poolstream.metric_defs.definition import MIN_HORIZON
from poolstream.metric_defs.labels import DUPLICATE
from poolstream.views.site.model import UNKNOWN, Coverage, Figure, Number, SourceStatus

SourceKey = tuple[str, str]  # pool, source
_Series = tuple[str, Labels]  # machine, labels

MEMORY = 3600  # seconds for which a daemon or a workflow that has vanished is still listed
_SUMS = {"htcondor.pool.cores", "htcondor.submitters.jobs", "htcondor.queue.jobs"}
_OF_THE_PACK = ("htcondor.pool.cores", "htcondor.schedd.jobs", "htcondor.daemon.duty_cycle")
CHARTED = _SUMS | set(
    """poolstream.source.up poolstream.source.ads poolstream.source.coverage poolstream.definitions.blind
    htcondor.queue.routed_jobs htcondor.schedd.jobs htcondor.schedd.flocked_jobs htcondor.visitor.jobs
    htcondor.visitor.last_heard htcondor.group.usage htcondor.group.quota htcondor.group.demand
    htcondor.daemon.duty_cycle htcondor.daemon.last_heard cctools.manager.up cctools.manager.tasks
    cctools.manager.task_events cctools.factory.up workflow.running workflow.jobs""".split()
)
# These bear only on the tables.
NAMES = CHARTED | set(
    """poolstream.schedd.up poolstream.catalog.up htcondor.queue.holds htcondor.pool.gpus
    htcondor.negotiator.cycle.duration htcondor.negotiator.cycle.late_schedds cctools.manager.system
    cctools.manager.workers_connected cctools.manager.diagnosis cctools.category.diagnosis
    cctools.manager.cores cctools.manager.memory cctools.manager.disk cctools.manager.gpus
    cctools.category.cores cctools.category.memory cctools.category.disk cctools.category.gpus
    workflow.progress workflow.retries""".split()
)
_USUAL_INTERVAL = 300  # seconds, for a source whose interval is neither configured nor seen
_LEEWAY = 30
_MOST_NAMES = 3  # in a note
_MOST_STEPS = 400  # in a chart
_MOST_SERIES = 200_000
_THIN_EVERY = 32  # frames


def is_shown(source: str) -> bool:
    return source in (COLLECTOR, QUEUE, CATALOG, WORKFLOWS) or is_workflow(source)


def _is_read(metric: Metric) -> bool:
    return metric.name in NAMES and metric.kind in ("gauge", "counter")


@dataclass
class Frame:
    """One source's points at one time."""

    time: int
    gap: int | None  # since the poll before it
    points: dict[str, dict[_Series, Number]] = field(default_factory=dict)
    coverage: Coverage | None = None
    ended: bool = False  # a workflow's stale markers
    is_settled: bool = False  # no more of its points are to come
    summary: Summary | None = None  # which does not cross the bus
    known_members: dict[tuple[str, str], frozenset[tuple[str, str]]] = field(default_factory=dict)

    def rows(self, name: str) -> Iterator[tuple[str, dict[str, str], Number]]:
        """Yield the machine, labels and value of each point of a metric."""
        for (machine, labels), value in self.points.get(name, {}).items():
            yield machine, dict(labels), value

    def by(self, name: str, label: str = "") -> dict[tuple[str, str], Number]:
        """Return a metric's values by one label and machine."""
        return {(labels.get(label, ""), machine): value for machine, labels, value in self.rows(name)}

    def members(self, name: str, label: str = "") -> frozenset[tuple[str, str]]:
        """Return the keys of `by`. They are cached, since each overview asks for those of an hour of frames."""
        if (name, label) not in self.known_members:
            self.known_members[name, label] = frozenset(self.by(name, label))
        return self.known_members[name, label]

    def one(self, name: str) -> Number | None:
        """Return the value of a metric that has a single point."""
        return next(iter(self.points.get(name, {}).values()), None)

    @property
    def whole(self) -> bool:
        """Whether its poll succeeded."""
        return self.one("poolstream.source.up") == 1 or "workflow.running" in self.points

    @property
    def has_pack(self) -> bool:
        """Whether it has points from the shipped HTCondor definitions."""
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
        """Say whether its sums are still to come. On the bus they are in a later message than the poll's own points.

        A sum that the frame before had and that has ended would be here as a zero, so a missing one is only late.
        """
        if self.is_settled:
            return False
        if self.summary or self.partial or self.one(BLIND_DEFINITIONS) or _SUMS & self.points.keys():
            return False
        if before is None or self.time - before.time > MIN_HORIZON:  # a pool with no slots shows a snapshot later
            return self.has_pack
        sums_before = [before.points.get(name, {}) for name in _SUMS]
        return any(any(points.values()) for points in sums_before)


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
        """Return a value as a figure, which is stale if the source is, or if the value itself is `old`."""
        if value is None:
            return UNKNOWN
        return Figure(value, stale=self.stale or old)


class _Frames:
    """One source's frames, by time."""

    def __init__(self) -> None:
        self.times: list[int] = []
        self.at: dict[int, Frame] = {}

    def until(self, moment: int) -> Iterator[Frame]:
        """Yield the frames up to a moment, newest first."""
        for index in reversed(range(bisect_right(self.times, moment))):
            yield self.at[self.times[index]]

    def gaps_near(self, time: int) -> list[int]:
        """Return the gaps between the polls around a time."""
        index = bisect_right(self.times, time)
        nearby = self.times[max(0, index - 5) : index + 2]
        gaps = [self.at[near].gap for near in nearby]
        return [gap for gap in gaps if gap]

    def thin(self, oldest: int, step: int) -> None:
        """Of each step, and of all before `oldest`, keep the last whole frame and the last of any kind."""
        seen: set[tuple[int, bool]] = set()
        for time in reversed(self.times[:-2]):  # the last two may not have all their points yet
            step_number = math.ceil(time / step) if time >= oldest else -1
            kind = (step_number, self.at[time].whole)
            if kind in seen:
                del self.at[time]
            seen.add(kind)
        self.times = sorted(self.at)


class PointBook:
    """Keeps the points that views read. Batches may come twice, and out of order."""

    def __init__(self, expected: dict[SourceKey, int], period: tuple[int, int] | None = None) -> None:
        """`expected` has sources' intervals. With no `period`, only what the present needs is kept."""
        self.expected = expected
        self._period = period
        self._sources: dict[SourceKey, _Frames] = {}
        self._series: dict[_Series, _Series | None] = {}
        self.step = 1  # the resolution of the past, which coarsens as it grows
        self.first = LATEST_TIME  # the time of the oldest frame in the period
        self.last = -1  # and of the newest of all

    def _frame(self, key: SourceKey, time: int) -> Frame:
        frames = self._sources.setdefault(key, _Frames())
        if time not in frames.at:
            before = next(frames.until(time), None)
            frames.at[time] = Frame(time, time - before.time if before else None)
            insort(frames.times, time)
            self._tidy(frames, time)
        return frames.at.get(time) or Frame(time, None)

    def _tidy(self, frames: _Frames, time: int) -> None:
        """After a frame has been added, drop what is too old or too fine to be shown."""
        self.last = max(self.last, time)
        if self._period and time >= self._period[0]:
            self.first = min(self.first, time)
            while self.last - self.first > _MOST_STEPS * self.step:
                self.step *= {1: 5, 5: 3}.get(self.step, 2)  # each divides the next, and from 60 on all are minutes
        if len(frames.times) % _THIN_EVERY == 0:
            first_shown = self._period[0] if self._period else frames.times[-1]
            frames.thin(first_shown - MEMORY, self.step)
        if not self._period and len(frames.times) == 1:  # a new source: forget the workflows that have ended
            for key, other in list(self._sources.items()):
                if is_workflow(key[1]) and other.times[-1] < time - MEMORY:
                    del self._sources[key]

    def add(self, batch: Batch, summary: Summary | None = None) -> None:
        families = [family for family in batch.families if _is_read(family.metric)]
        if not families or not is_shown(batch.source):
            return
        if self._period and batch.time > self._period[1]:
            return
        frame = self._frame((batch.pool, batch.source), batch.time)
        frame.known_members.clear()
        if summary:
            frame.summary = summary
        if batch.coverage:
            frame.coverage = Coverage(*batch.coverage)
        got_through = frame.whole  # of two producers, one may fail where the other does not
        if len(self._series) > _MOST_SERIES:
            self._series.clear()
        for family in families:
            name = family.metric.name
            if family.ended:
                if name == "workflow.running":
                    frame.ended = True
                continue
            if got_through and name == "poolstream.source.up":
                continue
            for machine, value in zip(family.machines, family.values):
                series = self._shared((machine, family.metric.labels))
                if series and not isinstance(value, str):
                    frame.points.setdefault(name, {})[series] = value

    def put(self, key: SourceKey, frame: Frame) -> None:
        """Keep a frame that was made elsewhere. Its maker has chosen which to keep, so nothing is dropped."""
        frames = self._sources.setdefault(key, _Frames())
        frames.at[frame.time] = frame
        insort(frames.times, frame.time)
        self.last = max(self.last, frame.time)

    def _shared(self, series: _Series) -> _Series | None:
        """Return one copy for all frames; or None for a daemon's second listing, which must not count."""
        try:
            return self._series[series]
        except KeyError:
            _, labels = series
            shared = None if DUPLICATE in dict(labels) else series
            self._series[series] = shared
            return shared

    def sources(self) -> list[SourceKey]:
        return sorted(self._sources.keys() | self.expected.keys())

    def usual_gap(self) -> int:
        """Return how far apart the polls of the most frequent source are."""
        medians = []
        for frames in self._sources.values():
            gaps = [frame.gap for frame in frames.at.values() if frame.gap]
            if gaps:
                medians.append(statistics.median_low(gaps))
        return min(medians, default=1)

    def source_at(self, key: SourceKey, now: int) -> SourceAtTime:
        """Return a source's status at a moment, and its frames up to then."""
        wholes: list[Frame] = []
        newest = None
        for frame in self._sources.get(key, _Frames()).until(now):
            if len(wholes) > 1 and frame.time < now - MEMORY:
                break
            if newest is None and (frame.whole or frame.failed or frame.ended):
                newest = frame
            if frame.whole:
                wholes.append(frame)
        previous = wholes[1] if len(wholes) > 1 else None
        if wholes and wholes[0].awaits_sums(previous):
            del wholes[0]
        status = self._status(key, now, newest, wholes)
        earlier = [frame for frame in wholes[1:] if frame.time >= now - MEMORY]
        return SourceAtTime(status, wholes[0] if wholes else None, earlier, bool(newest and newest.ended))

    def _status(self, key: SourceKey, now: int, newest: Frame | None, wholes: list[Frame]) -> SourceStatus:
        time = wholes[0].time if wholes else None
        if newest and newest.failed and (time is None or now - newest.time <= self._stale_after(key, newest.time)):
            return SourceStatus(*key, "failed", time, problem=_why_failed(newest))
        if time is None:
            return SourceStatus(*key, "unknown", problem="no snapshot has come")
        frame = wholes[0]
        if now - time > self._stale_after(key, time):
            return SourceStatus(*key, "stale", time, frame.coverage, f"no snapshot since {format_time(time)}")
        if not frame.partial:
            return SourceStatus(*key, "current", time)
        coverage = frame.coverage
        problem = f"{coverage.answered} of {coverage.asked} answered" if coverage else "not all answered"
        if frame.unanswered:
            problem += f"; {first_names(frame.unanswered)} did not"
        return SourceStatus(*key, "partial", time, coverage, problem)

    def _stale_after(self, key: SourceKey, time: int) -> int:
        """Return the age at which a snapshot is stale: two intervals, as the next poll may take a whole one.

        The interval is as configured, unless the source is seen to be slower.
        """
        pool, source = key
        frames = self._sources[key]
        configured = self.expected.get((pool, WORKFLOWS) if is_workflow(source) else key)
        interval = configured or 0
        gaps = frames.gaps_near(time)
        gaps_needed = 1 if configured is None else 2  # a single gap may have been an outage
        if len(gaps) >= gaps_needed:
            interval = max(interval, statistics.median_low(gaps))
        if not interval:
            interval = _USUAL_INTERVAL
        summary = frames.at[time].summary
        if summary:
            interval = max(interval, int(summary.figures.get("poll_seconds", 0)))
        return 2 * interval + _LEEWAY
