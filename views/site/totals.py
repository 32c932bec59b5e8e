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
    total,
)
from poolstream.views.site.point_book import SourceAtTime
from poolstream.views.site.pool import NO_GROUP, Jobs, Listing, PoolFigures, jobs_by_schedd

_STATE_ORDER = ("claimed", "matched", "backfill", "draining", "retiring", "owner", "offline", "unhealthy", "stranded")
_KIND_ORDER = {"schedd": 0, "negotiator": 1, "collector": 2}


def _states(found: Iterable[str]) -> list[str]:
    names = {"claimed", *found} - {"free"}
    return [*(state for state in _STATE_ORDER if state in names), *sorted(names - set(_STATE_ORDER)), "free"]


def _in_status(jobs: Jobs, wanted: str) -> int:
    return sum(count for (_, status), count in jobs.items() if status == wanted)


class _Grouped(NamedTuple):
    """A schedd's jobs. For each status, a zero or an unknown says how far they can be trusted."""

    jobs: Jobs
    trust: Figures


class Site:
    def __init__(self, collectors: list[SourceAtTime], queues: list[SourceAtTime]) -> None:
        self.pools, self._queues = list(map(PoolFigures, collectors)), queues
        self.shares = [share for pool in self.pools for share in pool.shares()]
        self._negotiated = {share.group.lower(): share.group for share in self.shares}
        self._others = [one for pool in self.pools for one in pool.listings.values() if not one.daemon.jobs]
        self._schedds = self._rank_listings()
        # Schedds whose jobs are not known by group: any of them, and those in pools that are not shown.
        self.ungrouped: list[str] = []
        self.flocking_beyond: list[str] = []

    def _rank_listings(self) -> dict[str, list[Listing]]:
        """Return each schedd's listings, with the one to go by first."""
        found = defaultdict(list)
        for listing in (one for pool in self.pools for one in pool.listings.values() if one.daemon.jobs):
            found[listing.daemon.name].append(listing)
        for listings in found.values():
            listings.sort(key=lambda listing: listing.rank, reverse=True)
            for listing in listings:
                listing.counted_at_home = listing.visits and not all(other.visits for other in listings)
            home_first = sorted(listings, key=lambda listing: (listing.visits, listing.daemon.pools))
            listings[0].daemon.pools = [listing.daemon.pools[0] for listing in home_first]
        return found

    def _unseen(self) -> list[Figure]:
        """A pool that is not current may have schedds that we don't know of."""
        return [pool.no_jobs for pool in self.pools if pool.no_jobs != Figure(0)]

    def totals(self) -> tuple[PoolTotals, list[PoolTotals]]:
        states = _states(state for pool in self.pools for state in pool.states)
        pools = [pool.totals(states) for pool in self.pools]
        current = [pool for pool in pools if pool.cores.value is not None and not pool.cores.stale]
        empty = [pool.no_jobs for pool in self.pools if not any(one.daemon.jobs for one in pool.listings.values())]
        schedds = [listings[0] for listings in self._schedds.values()]
        site = PoolTotals(
            "site",
            min((pool.time for pool in current or pools if pool.time is not None), default=None),
            Coverage(len(current), len(pools)),
            total([pool.cores for pool in pools]),
            {state: total([pool.cores_by_state[state] for pool in pools]) for state in states},
            total([pool.gpus for pool in pools]),
            total([pool.gpus_claimed for pool in pools]),
            {status: total([one.jobs(status) for one in schedds] + empty + self._unseen()) for status in STATUSES},
        )
        return site, sorted(pools, key=lambda pool: (pool in current, pool.name))

    def daemons(self) -> list[Daemon]:
        def order(daemon: Daemon) -> tuple[bool, Number, int, str]:
            busy = round(daemon.duty_cycle.value or 0, 1)
            return not daemon.troubles, -busy, _KIND_ORDER.get(daemon.kind, len(_KIND_ORDER)), daemon.name

        return sorted((one.daemon for one in [*self._others, *(some[0] for some in self._schedds.values())]), key=order)

    def _group_of(self, prefix: str) -> str:
        """What is before a dot in a submitter's name is a group only if a negotiator has it, or one above it."""
        name = prefix.lower()
        while name and name not in self._negotiated:
            name = name.rpartition(".")[0]
        return self._negotiated.get(name, NO_GROUP) if self._negotiated else prefix

    def _from_submitters(self, listings: list[Listing]) -> _Grouped:
        """Each pool hears of the jobs that run in it. The others are as the best listing has them."""
        best, jobs = listings[0], Counter[tuple[str, str]]()
        away = [one for one in listings[1:] if one.visits and best.flocked and one.daemon.stale == best.daemon.stale]
        if not best.visits and sum(_in_status(one.submitted, "running") for one in away) > best.flocked:
            away = []  # their snapshots are of another moment
        for listing in (best, *away):
            for (prefix, status), count in listing.submitted.items():
                jobs[self._group_of(prefix), status] += count if listing is best or status == "running" else 0
        if best.visits:  # this pool hears only of the submitters that flock to it
            short = [status for status in STATUSES if _in_status(jobs, status) < (best.jobs(status).value or 0)]
        else:
            short = ["running"] * (sum(_in_status(one.submitted, "running") for one in away) < best.flocked)
        self.flocking_beyond += [best.daemon.name] * bool(short)
        return _Grouped(jobs, {status: Figure(0, status in short, best.jobs(status).stale) for status in STATUSES})

    def _grouped(self) -> Iterator[_Grouped]:
        queued: dict[str, _Grouped] = {}
        for queue in sorted(self._queues, key=lambda one: (not one.stale, one.status.time or 0)):
            found = jobs_by_schedd(queue.frame, "htcondor.queue.jobs") if queue.frame else {}
            queued |= {name: _Grouped(jobs, dict.fromkeys(STATUSES, queue.figure(0))) for name, jobs in found.items()}
        for name in sorted(queued.keys() | self._schedds.keys()):
            listings, queue_says = self._schedds.get(name, []), queued.get(name)
            counted = total([listings[0].jobs(status) for status in STATUSES]).value if listings else None
            if queue_says and not queue_says.trust["idle"].stale:
                yield queue_says
            elif counted is not None and (listings[0].submitted or listings[0].visits or counted == 0):
                yield self._from_submitters(listings)
            else:
                self.ungrouped += [name] * bool(counted and not queue_says)
                yield queue_says or _Grouped(Counter(), dict.fromkeys(STATUSES, UNKNOWN))

    def groups(self) -> tuple[Figure, list[GroupJobs]]:
        """Return how many groups have jobs, and those."""
        schedds = list(self._grouped())
        trust = {status: total([schedd.trust[status] for schedd in schedds] + self._unseen()) for status in STATUSES}
        sums: dict[str, Counter[str]] = defaultdict(Counter)
        for schedd in schedds:
            for (group, status), count in schedd.jobs.items():
                if count and status in STATUSES and schedd.trust[status].stale == trust[status].stale:
                    sums[group][status] += count
        whole = total(list(trust.values()))
        if whole.value is None or (whole.partial and not sums):
            return UNKNOWN, []
        names = sorted(sums, key=lambda name: (-sums[name]["running"], -sums[name].total(), name))
        groups = [
            GroupJobs(n, {s: Figure(sums[n][s], trust[s].partial, trust[s].stale) for s in STATUSES}) for n in names
        ]
        return Figure(len(groups), whole.partial, whole.stale), groups
