"""Pools put together: the site's totals, its daemons and its groups, with each schedd counted once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from poolstream.views.site.model import (
    STATUSES,
    UNKNOWN,
    Coverage,
    Daemon,
    Figure,
    Figures,
    GroupJobs,
    Number,
    PoolTotals,
    Share,
    total,
)
from poolstream.views.site.point_book import SourceAtTime
from poolstream.views.site.pool import NO_GROUP, Jobs, Listing, PoolFigures, jobs_by_schedd

_STATE_ORDER = ("claimed", "matched", "backfill", "draining", "retiring", "owner", "offline", "unhealthy", "stranded")
_KIND_ORDER = {"schedd": 0, "negotiator": 1, "collector": 2}


def _states(found: Iterable[str]) -> list[str]:
    """Order the states of cores: the known ones, then any others, then free. Claimed and free are always there."""
    names = {"claimed", *found} - {"free"}
    known = [state for state in _STATE_ORDER if state in names]
    others = sorted(names - set(_STATE_ORDER))
    return [*known, *others, "free"]


def _daemon_order(daemon: Daemon) -> tuple[bool, Number, int, str]:
    """Those in trouble come first, and then the busiest."""
    busy = round(daemon.duty_cycle.value or 0, 1)
    return not daemon.troubles, -busy, _KIND_ORDER.get(daemon.kind, len(_KIND_ORDER)), daemon.name


def _in_status(jobs: Jobs, wanted: str) -> int:
    return sum(count for (_, status), count in jobs.items() if status == wanted)


class _ScheddJobs(NamedTuple):
    """A schedd's jobs. For each status, a zero or an unknown says how far they can be trusted."""

    jobs: Jobs
    trust: Figures


def _running(listings: list[Listing]) -> int:
    return sum(_in_status(listing.submitted, "running") for listing in listings)


def _listings_away(best: Listing, others: list[Listing]) -> list[Listing]:
    """Return a schedd's listings in the pools that it flocks to, if their jobs can be added to its best listing's."""
    if not best.flocked:
        return []
    away = [listing for listing in others if listing.visits and listing.daemon.stale == best.daemon.stale]
    if not best.visits and _running(away) > best.flocked:
        return []  # their snapshots are of another moment
    return away


class Site:
    """All pools' figures at one moment. `groups` also fills `ungrouped` and `flocking_beyond`."""

    def __init__(self, collectors: list[SourceAtTime], queues: list[SourceAtTime]) -> None:
        self.pools = [PoolFigures(collector) for collector in collectors]
        self._queues = queues
        self.shares: list[Share] = []
        for pool in self.pools:
            self.shares.extend(pool.shares())
        self._negotiated = {share.group.lower(): share.group for share in self.shares}
        self._schedds = self._rank_listings()
        self._leave_out_routed_jobs()
        self.ungrouped: list[str] = []  # schedds none of whose jobs are known by group
        self.flocking_beyond: list[str] = []  # schedds with jobs in pools that are not shown

    def _rank_listings(self) -> dict[str, list[Listing]]:
        """Return each schedd's listings, with the most reliable first."""
        found = defaultdict(list)
        for pool in self.pools:
            for listing in pool.schedds:
                found[listing.daemon.name].append(listing)
        for listings in found.values():
            listings.sort(key=lambda listing: listing.rank, reverse=True)
            home_is_shown = any(not listing.visits for listing in listings)
            for listing in listings:
                listing.counted_at_home = listing.visits and home_is_shown
            home_first = sorted(listings, key=lambda listing: (listing.visits, listing.daemon.pools))
            listings[0].daemon.pools = [listing.daemon.pools[0] for listing in home_first]
        return found

    def _leave_out_routed_jobs(self) -> None:
        """A schedd's totals have the sources of routed jobs, beside their copies. Only its queue tells them apart."""
        routed: dict[str, Jobs] = {}
        for queue in self._queues:
            if queue.frame and not queue.stale:
                routed |= jobs_by_schedd(queue.frame, "htcondor.queue.routed_jobs")
        for name, jobs in routed.items():
            for listing in self._schedds.get(name, []):
                listing.leave_out(jobs)

    def _unseen(self) -> list[Figure]:
        """A pool that is not current may have schedds that we don't know of."""
        return [pool.no_jobs for pool in self.pools if pool.no_jobs != Figure(0)]

    def _site_jobs(self, status: str) -> Figure:
        figures = [listings[0].jobs(status) for listings in self._schedds.values()]
        figures += [pool.no_jobs for pool in self.pools if not pool.schedds]
        return total(figures + self._unseen())

    def totals(self) -> tuple[PoolTotals, list[PoolTotals]]:
        """Return the site's totals, and each pool's, with the pools that are not current first."""
        found_states = set()
        for figures in self.pools:
            found_states.update(figures.states)
        states = _states(found_states)
        pools = [pool.totals(states) for pool in self.pools]
        current = [pool for pool in pools if pool.cores.value is not None and not pool.cores.stale]
        counted = current or pools
        cores_by_state = {}
        for state in states:
            cores_by_state[state] = total([pool.cores_by_state[state] for pool in pools])
        site = PoolTotals(
            name="site",
            time=min((pool.time for pool in counted if pool.time is not None), default=None),
            coverage=Coverage(len(current), len(pools)),
            cores=total([pool.cores for pool in pools]),
            cores_by_state=cores_by_state,
            gpus=total([pool.gpus for pool in pools]),
            gpus_claimed=total([pool.gpus_claimed for pool in pools]),
            jobs={status: self._site_jobs(status) for status in STATUSES},
        )
        return site, sorted(pools, key=lambda pool: (pool in current, pool.name))

    def daemons(self) -> list[Daemon]:
        daemons = []
        for pool in self.pools:
            daemons.extend(pool.other_daemons)
        for listings in self._schedds.values():
            daemons.append(listings[0].daemon)
        return sorted(daemons, key=_daemon_order)

    def _group_of(self, prefix: str) -> str:
        """What is before a dot in a submitter's name is a group only if a negotiator has it, or one above it."""
        if not self._negotiated:
            return prefix
        name = prefix.lower()
        while name and name not in self._negotiated:
            name = name.rpartition(".")[0]
        return self._negotiated.get(name, NO_GROUP)

    def _from_submitters(self, listings: list[Listing]) -> _ScheddJobs:
        """Count a schedd's jobs from its submitters' ads: all of its best listing, and those that run elsewhere."""
        best = listings[0]
        away = _listings_away(best, listings[1:])
        jobs: Jobs = Counter()
        for (prefix, status), count in best.submitted.items():
            jobs[self._group_of(prefix), status] += count
        for listing in away:
            for (prefix, status), count in listing.submitted.items():
                if status == "running":
                    jobs[self._group_of(prefix), status] += count

        if best.visits:  # this pool hears only of the submitters that flock to it
            too_low = [status for status in STATUSES if _in_status(jobs, status) < (best.jobs(status).value or 0)]
        elif _running(away) < best.flocked:
            too_low = ["running"]
        else:
            too_low = []
        if too_low:
            self.flocking_beyond.append(best.daemon.name)
        trust = {status: Figure(0, partial=status in too_low, stale=best.jobs(status).stale) for status in STATUSES}
        return _ScheddJobs(jobs, trust)

    def _from_queues(self) -> dict[str, _ScheddJobs]:
        """Return the jobs of each schedd whose queue is polled. Of several polls, the most current counts."""
        found = {}
        best_last = sorted(self._queues, key=lambda queue: (not queue.stale, queue.status.time or 0))
        for queue in best_last:
            if queue.frame:
                for name, jobs in jobs_by_schedd(queue.frame, "htcondor.queue.jobs").items():
                    found[name] = _ScheddJobs(jobs, dict.fromkeys(STATUSES, queue.figure(0)))
        return found

    def _jobs_of_schedds(self) -> Iterator[_ScheddJobs]:
        """Yield each schedd's jobs: from a current poll of its queue, else its submitters' ads, else a stale poll."""
        from_queues = self._from_queues()
        for name in sorted(from_queues.keys() | self._schedds.keys()):
            listings = self._schedds.get(name, [])
            from_queue = from_queues.get(name)
            job_count = None
            if listings:
                job_count = total([listings[0].jobs(status) for status in STATUSES]).value

            if from_queue and not from_queue.trust["idle"].stale:
                yield from_queue
            elif job_count is not None and (listings[0].submitted or listings[0].visits or job_count == 0):
                yield self._from_submitters(listings)
            elif from_queue:
                yield from_queue
            else:
                if job_count:
                    self.ungrouped.append(name)
                yield _ScheddJobs(Counter(), dict.fromkeys(STATUSES, UNKNOWN))

    def groups(self) -> tuple[Figure, list[GroupJobs]]:
        """Return the number of groups that have jobs, and those groups, with the most running jobs first."""
        schedds = list(self._jobs_of_schedds())
        trust = {}
        for status in STATUSES:
            trust[status] = total([schedd.trust[status] for schedd in schedds] + self._unseen())
        sums: dict[str, Counter[str]] = defaultdict(Counter)
        for schedd in schedds:
            for (group, status), count in schedd.jobs.items():
                # As in `total`, stale counts are never added to current ones.
                if count and status in STATUSES and schedd.trust[status].stale == trust[status].stale:
                    sums[group][status] += count
        overall = total(list(trust.values()))
        if overall.value is None or (overall.partial and not sums):
            return UNKNOWN, []
        groups = []
        for name in sorted(sums, key=lambda name: (-sums[name]["running"], -sums[name].total(), name)):
            jobs = {status: Figure(sums[name][status], marks.partial, marks.stale) for status, marks in trust.items()}
            groups.append(GroupJobs(name, jobs))
        return Figure(len(groups), overall.partial, overall.stale), groups
