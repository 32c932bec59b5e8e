"""What one pool's collector says: its cores, its daemons, and its negotiators' fair shares."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

from poolstream.core.points import BLIND_DEFINITIONS
from poolstream.views.site.model import (
    STATUSES,
    UNKNOWN,
    Coverage,
    Daemon,
    Figure,
    Figures,
    Number,
    PoolTotals,
    Share,
    total,
)
from poolstream.views.site.point_book import Frame, SourceAtTime

SATURATED = 0.95
SILENT_SECONDS = 660  # by default a daemon reports every five minutes
NO_GROUP = "<none>"
_ONE_REPORT = 5  # seconds within which a schedd's ad and its submitters' arrive

DaemonKey = tuple[str, str]  # kind, name
Jobs = Counter[tuple[str, str]]  # by group and status


def _daemons_in(frame: Frame) -> frozenset[DaemonKey]:
    return frame.members("htcondor.daemon.duty_cycle", "daemon") | frame.members("htcondor.daemon.last_heard", "daemon")


def _as_count(value: Number) -> int:
    """A period's mean has a fraction, which must not be cut off. A Counter adds it up all the same."""
    return cast(int, value)


def jobs_by_schedd(frame: Frame, metric: str) -> dict[str, Jobs]:
    found: dict[str, Jobs] = defaultdict(Counter)
    for _, labels, value in frame.rows(metric):
        group = labels.get("group", "unknown")
        if group == "unknown":
            group = NO_GROUP
        status = labels.get("status", "")
        if status == "transferring_output":
            status = "running"  # as the schedd itself counts them
        found[labels.get("schedd", "")][group, status] += _as_count(value)
    return found


@dataclass
class Listing:
    """A daemon as one pool's collector has it. The fields after `heard` are for schedds only."""

    daemon: Daemon
    heard: Number
    visits: bool = False  # it only flocks to this pool
    submitted: Jobs = field(default_factory=Counter)  # as its submitters' ads here say
    flocked: Number = 0  # its jobs that run away from home
    counted_at_home: bool = False

    @property
    def rank(self) -> tuple[bool, bool, bool, Number]:
        """Of one schedd's listings in several pools, the one with the highest rank is the most reliable."""
        return not self.daemon.is_lost, not self.daemon.stale, not self.visits, self.heard

    def jobs(self, status: str) -> Figure:
        return (self.daemon.jobs or {})[status]

    def leave_out(self, jobs: Jobs) -> None:
        """Take jobs off its totals. They were counted at another moment, and so may be more than it has."""
        totals = self.daemon.jobs or {}
        for (_, status), count in jobs.items():
            figure = totals.get(status, UNKNOWN)
            if figure.value is not None:
                totals[status] = Figure(max(0, figure.value - count), figure.partial, figure.stale)


class _DaemonPoints:
    """A collector's points on its daemons, indexed by daemon."""

    def __init__(self, source: SourceAtTime, frame: Frame) -> None:
        self._source = source
        self._frame = frame
        self._heard = frame.by("htcondor.daemon.last_heard", "daemon")
        self._duty_cycles = frame.by("htcondor.daemon.duty_cycle", "daemon")
        self._cycles = frame.by("htcondor.negotiator.cycle.duration")
        self._late_schedds = frame.by("htcondor.negotiator.cycle.late_schedds")
        self._jobs = frame.by("htcondor.schedd.jobs", "status")
        self._flocked = frame.by("htcondor.schedd.flocked_jobs")
        self._own_jobs = jobs_by_schedd(frame, "htcondor.submitters.jobs")
        self._visiting_jobs = self._find_visiting_jobs()
        self._present = _daemons_in(frame) | {("schedd", name) for _, name in self._jobs}
        self._visitors: set[str] = set()
        for recent in (frame, *source.earlier):
            self._visitors.update(name for _, name in recent.members("htcondor.visitor.last_heard"))

    def _find_visiting_jobs(self) -> dict[str, Jobs]:
        """A submitter's ad that is older than its schedd's is left over from jobs that have gone."""
        submitters_heard = self._frame.by("htcondor.visitor.last_heard", "submitter")
        found: dict[str, Jobs] = defaultdict(Counter)
        for schedd, labels, value in self._frame.rows("htcondor.visitor.jobs"):
            last_report = self._heard.get(("schedd", schedd), 0) - _ONE_REPORT
            heard = submitters_heard.get((labels.get("submitter", ""), schedd))
            if heard is None or heard >= last_report:
                found[schedd][labels.get("group", ""), labels.get("status", "")] += _as_count(value)
        return found

    def listings(self) -> Iterator[Listing]:
        """List the daemons that are there, and those that were within the last hour."""
        earlier = [_daemons_in(frame) for frame in self._source.earlier]
        for key in self._present.union(*earlier):
            listing = self._listing(key)
            has_stopped_flocking = listing.visits and listing.daemon.is_lost
            if not has_stopped_flocking:
                yield listing

    def _troubles(self, key: DaemonKey, silence: Number | None) -> list[str]:
        kind, name = key
        troubles = []
        if key not in self._present:
            troubles.append("gone")
        # The collector has just answered, however old its own ad is.
        if kind != "collector" and silence is not None and silence > SILENT_SECONDS:
            troubles.append("silent")
        if self._duty_cycles.get(key, 0) > SATURATED:
            troubles.append("saturated")
        if kind == "negotiator" and self._late_schedds.get(("", name), 0) > 0:
            troubles.append("out_of_time")
        return troubles

    def _listing(self, key: DaemonKey) -> Listing:
        kind, name = key
        source = self._source
        heard = self._heard.get(key)
        silence = None if heard is None else max(0, self._frame.time - heard)
        troubles = self._troubles(key, silence)
        is_silent = "silent" in troubles

        daemon = Daemon(name, kind, [source.status.pool], source.stale, troubles)
        daemon.duty_cycle = source.figure(self._duty_cycles.get(key), is_silent)
        daemon.silence = source.figure(silence)
        if not heard:
            heard = self._frame.time if key in self._present else 0
        listing = Listing(daemon, heard)
        if kind == "negotiator":
            daemon.cycle = source.figure(self._cycles.get(("", name)), is_silent)
        elif kind == "schedd":
            daemon.jobs = {status: source.figure(self._jobs.get((status, name)), is_silent) for status in STATUSES}
            listing.visits = name in self._visitors and name not in self._own_jobs
            listing.flocked = self._flocked.get(("", name), 0)
            submitted = self._visiting_jobs if listing.visits else self._own_jobs
            listing.submitted = submitted.get(name, Counter())
        return listing


class PoolFigures:
    """One pool's figures at one moment, from its collector's points."""

    def __init__(self, collector: SourceAtTime) -> None:
        self.name = collector.status.pool
        self.collector = collector
        self._frame = collector.frame or Frame(0, None)
        self.has_pack = self._frame.has_pack
        # With no slots there are no points. That is a zero only if the definitions would have seen any.
        would_see_slots = self.has_pack and not self._frame.one(BLIND_DEFINITIONS)
        self.has_cores = "htcondor.pool.cores" in self._frame.points or would_see_slots
        listings = list(_DaemonPoints(collector, self._frame).listings()) if self.has_pack else []
        self.schedds = [listing for listing in listings if listing.daemon.kind == "schedd"]
        self.other_daemons = [listing.daemon for listing in listings if listing.daemon.kind != "schedd"]

    def _sum(self, metric: str, state: str | None = None) -> Figure:
        """Add up a metric's points, or only those of one state."""
        if not self.has_cores:
            return UNKNOWN
        values = [value for _, labels, value in self._frame.rows(metric) if state in (None, labels.get("state"))]
        return self.collector.figure(sum(values))

    @property
    def states(self) -> list[str]:
        return [labels.get("state", "") for _, labels, value in self._frame.rows("htcondor.pool.cores") if value]

    @property
    def no_jobs(self) -> Figure:
        """Its count of jobs if it has no schedd: zero, a stale zero, or unknown."""
        return self.collector.figure(0 if self.has_pack else None)

    def totals(self, states: list[str]) -> PoolTotals:
        schedds = [schedd for schedd in self.schedds if not schedd.counted_at_home]
        reporting = [schedd for schedd in schedds if not schedd.daemon.is_lost]
        jobs = {}
        for status in STATUSES:
            jobs[status] = total([schedd.jobs(status) for schedd in schedds]) if schedds else self.no_jobs
        return PoolTotals(
            name=self.name,
            time=self.collector.status.time,
            coverage=Coverage(len(reporting), len(schedds)) if self.has_pack else None,
            cores=self._sum("htcondor.pool.cores"),
            cores_by_state={state: self._sum("htcondor.pool.cores", state) for state in states},
            gpus=self._sum("htcondor.pool.gpus"),
            gpus_claimed=self._sum("htcondor.pool.gpus", "claimed"),
            jobs=jobs,
        )

    def shares(self) -> list[Share]:
        found: dict[tuple[str, str], Figures] = defaultdict(dict)
        names = ("usage", "quota", "demand")
        for name in names:
            for _, labels, value in self._frame.rows(f"htcondor.group.{name}"):
                found[labels.get("group", ""), labels.get("negotiator", "")][name] = self.collector.figure(value)
        shares = []
        for (group, negotiator), figures in found.items():
            usage, quota, demand = (figures.get(name, UNKNOWN) for name in names)
            shares.append(Share(group, self.name, negotiator, usage, quota, demand))
        return shares
