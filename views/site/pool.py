"""What one pool's collector says: its cores, its daemons, and its negotiators' books."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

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


def jobs_by_schedd(frame: Frame, metric: str) -> dict[str, Jobs]:
    found: dict[str, Jobs] = defaultdict(Counter)
    for _, labels, value in frame.rows(metric):
        group, status = labels.get("group", "unknown"), labels.get("status", "")
        # As the schedd itself counts them.
        key = NO_GROUP if group == "unknown" else group, "running" if status == "transferring_output" else status
        found[labels.get("schedd", "")][key] += int(value)
    return found


@dataclass
class Listing:
    """A daemon as one pool's collector has it. The rest is about schedds."""

    daemon: Daemon
    heard: Number
    visits: bool = False  # it only flocks to this pool
    submitted: Jobs = field(default_factory=Counter)  # as its submitters' ads here say
    flocked: Number = 0  # its jobs that run away from home
    counted_at_home: bool = False

    @property
    def lost(self) -> bool:
        return not {"silent", "gone"}.isdisjoint(self.daemon.troubles)

    @property
    def rank(self) -> tuple[bool, bool, bool, Number]:
        return not self.lost, not self.daemon.stale, not self.visits, self.heard

    def jobs(self, status: str) -> Figure:
        return (self.daemon.jobs or {})[status]


class PoolFigures:
    def __init__(self, standing: SourceAtTime) -> None:
        self.name, self.standing = standing.status.pool, standing
        self._frame = standing.frame or Frame(0, None)
        self.has_pack = self._frame.has_pack
        # With no slots there are no points. That is a zero only if the definitions would have seen any.
        self.has_cores = "htcondor.pool.cores" in self._frame.points or (
            self.has_pack and not self._frame.one("poolstream.definitions.blind")
        )
        self._heard = self._frame.by("htcondor.daemon.last_heard", "daemon")
        self.listings = {(one.daemon.kind, one.daemon.name): one for one in self._list()} if self.has_pack else {}

    def _visiting_jobs(self) -> dict[str, Jobs]:
        """A submitter's ad that is older than its schedd's is left over from jobs that have gone."""
        heard, found = self._frame.by("htcondor.visitor.last_heard", "submitter"), defaultdict[str, Jobs](Counter)
        for schedd, labels, value in self._frame.rows("htcondor.visitor.jobs"):
            reported = self._heard.get(("schedd", schedd), 0) - _ONE_REPORT
            if heard.get((labels.get("submitter", ""), schedd), reported) >= reported:
                found[schedd][labels.get("group", ""), labels.get("status", "")] += int(value)
        return found

    def _list(self) -> Iterator[Listing]:
        frame, standing = self._frame, self.standing
        duties, jobs = frame.by("htcondor.daemon.duty_cycle", "daemon"), frame.by("htcondor.schedd.jobs", "status")
        cycles, late = (frame.by(f"htcondor.negotiator.cycle.{name}") for name in ("duration", "late_schedds"))
        own, visiting = jobs_by_schedd(frame, "htcondor.submitters.jobs"), self._visiting_jobs()
        visitors = {name for f in (frame, *standing.earlier) for _, name in f.members("htcondor.visitor.last_heard")}
        here, flocked = (
            _daemons_in(frame) | {("schedd", name) for _, name in jobs},
            frame.by("htcondor.schedd.flocked_jobs"),
        )
        for key in here.union(*map(_daemons_in, standing.earlier)):
            (kind, name), heard = key, self._heard.get(key)
            silence = None if heard is None else max(0, frame.time - heard)
            troubles = {
                "gone": key not in here,
                "silent": kind != "collector" and (silence or 0) > SILENT_SECONDS,  # that one has just answered
                "saturated": duties.get(key, 0) > SATURATED,
                "out_of_time": kind == "negotiator" and late.get(("", name), 0) > 0,
            }
            daemon = Daemon(name, kind, [self.name], standing.stale, [word for word in troubles if troubles[word]])
            listing, old = Listing(daemon, heard or frame.time * (key in here)), troubles["silent"]
            daemon.duty_cycle, daemon.silence = standing.figure(duties.get(key), old), standing.figure(silence)
            if kind == "negotiator":
                daemon.cycle = standing.figure(cycles.get(("", name)), old)
            elif kind == "schedd":
                daemon.jobs = {status: standing.figure(jobs.get((status, name)), old) for status in STATUSES}
                listing.visits, listing.flocked = name in visitors and name not in own, flocked.get(("", name), 0)
                listing.submitted = (visiting if listing.visits else own).get(name, Counter())
            if not (listing.lost and listing.visits):  # which has only stopped flocking
                yield listing

    def _sum(self, metric: str, state: str | None = None) -> Figure:
        values = (value for _, labels, value in self._frame.rows(metric) if state in (None, labels.get("state")))
        return self.standing.figure(sum(values) if self.has_cores else None)

    @property
    def states(self) -> list[str]:
        return [labels.get("state", "") for _, labels, value in self._frame.rows("htcondor.pool.cores") if value]

    @property
    def no_jobs(self) -> Figure:
        """What a sum of its jobs starts from."""
        return self.standing.figure(0 if self.has_pack else None)

    def totals(self, states: list[str]) -> PoolTotals:
        schedds = [one for one in self.listings.values() if one.daemon.jobs and not one.counted_at_home]
        return PoolTotals(
            self.name,
            self.standing.status.time,
            Coverage(sum(not listing.lost for listing in schedds), len(schedds)) if self.has_pack else None,
            self._sum("htcondor.pool.cores"),
            {state: self._sum("htcondor.pool.cores", state) for state in states},
            self._sum("htcondor.pool.gpus"),
            self._sum("htcondor.pool.gpus", "claimed"),
            {status: total([one.jobs(status) for one in schedds] or [self.no_jobs]) for status in STATUSES},
        )

    def shares(self) -> list[Share]:
        found: dict[tuple[str, str], Figures] = defaultdict(dict)
        names = ("usage", "quota", "demand")
        for name in names:
            for _, labels, value in self._frame.rows(f"htcondor.group.{name}"):
                found[labels.get("group", ""), labels.get("negotiator", "")][name] = self.standing.figure(value)
        return [
            Share(group, self.name, negotiator, *(figures.get(name, UNKNOWN) for name in names))
            for (group, negotiator), figures in found.items()
        ]
