"""What the negotiator and the schedd say about a job, in their own ads and in the job's."""

from dataclasses import dataclass
from functools import cache

from poolstream.core.ads import Ad, lookup
from poolstream.core.times import valid_time
from poolstream.views.jobs.why.attributes import number_of, text_of
from poolstream.views.jobs.why.evidence import Evidence

NO_GROUP = "<none>"
_RECENT_SECONDS = 1200  # a large pool's negotiator comes round to a job about this often, at worst


@dataclass(frozen=True)
class Rejection:
    """The negotiator's last word on a job, or on one like it. It stays in the ad for good, and so may be stale."""

    reason: str
    time: int
    is_recent: bool


def last_rejection(jobs: list[Ad], now: int) -> Rejection | None:
    """In each cycle the negotiator marks only the first of some alike jobs that it refuses."""
    marked = [job for job in jobs if text_of(job, "LastRejMatchReason") and valid_time(lookup(job, "LastRejMatchTime"))]
    if not marked:
        return None
    job = max(marked, key=lambda job: lookup(job, "LastRejMatchTime"))
    time = int(lookup(job, "LastRejMatchTime"))
    read_at = valid_time(lookup(job, "ServerTime")) or now
    return Rejection(text_of(job, "LastRejMatchReason").strip(), time, read_at - time <= _RECENT_SECONDS)


class CentralAds:
    """A pool's few central ads, by name. Names are compared in lower case."""

    def __init__(self, evidence: Evidence) -> None:
        self.now = evidence.time
        self.how_to_get = evidence.how_to_get
        self.of_type = cache(evidence.central_ads)
        self._by_name = cache(self._index)

    def _index(self, ad_type: str) -> dict[str, Ad]:
        # Each of a pool's negotiators has its own accounts. Those of the one that hands out most are kept.
        ads = sorted(self.of_type(ad_type), key=lambda ad: number_of(ad, "WeightedResourcesUsed") or 0)
        return {text_of(ad, "Name").lower(): ad for ad in ads}

    def schedd(self, name: str) -> Ad | None:
        return self._by_name("Scheduler").get(name.lower())

    def account(self, name: str) -> Ad | None:
        return self._by_name("Accounting").get(name.lower())

    def groups_of(self, submitter: str) -> list[Ad]:
        """Return the accounts of a submitter's group and of the groups above that, the innermost first."""
        groups = []
        name = submitter.partition("@")[0]
        while name:
            account = self.account(name)
            if account and lookup(account, "IsAccountingGroup") is True:
                groups.append(account)
            name = name.rpartition(".")[0]
        return groups

    def ahead_of(self, submitter: str) -> list[str]:
        """Return the submitters of the same group that have idle jobs and a better priority, the best first."""
        own = self.account(submitter)
        own_priority = own and number_of(own, "Priority")
        if not own or not own_priority:
            return []
        own_group = self.groups_of(submitter)[:1]
        priorities = {}
        for ad in self.of_type("Submitter"):
            name = text_of(ad, "Name")
            if not number_of(ad, "IdleJobs") or self.groups_of(name)[:1] != own_group:
                continue
            # Someone who has run nothing has no account yet, and the best priority that there is.
            priority = number_of(self.account(name) or {}, "Priority") or 0
            if priority * 1.2 < own_priority:  # a smaller difference hardly changes their shares
                priorities[name] = priority
        return sorted(priorities, key=lambda name: priorities[name])

    def last_cycle_start(self) -> int | None:
        starts = [valid_time(lookup(ad, "LastNegotiationCycleTime0")) for ad in self.of_type("Negotiator")]
        return max(filter(None, starts), default=None)
