"""A pool at a past moment, from the archive."""

from collections.abc import Iterator
from functools import cached_property

from poolstream.core import raw
from poolstream.core.ads import Ad, from_pairs, lookup
from poolstream.core.ads.references import expression_sources
from poolstream.core.ads.types import JOB, MACHINE
from poolstream.core.config import Pool
from poolstream.core.errors import Failure
from poolstream.core.raw import Header
from poolstream.core.times import format_time
from poolstream.metric_defs.expressions.references import attributes_read_by
from poolstream.sinks.archive.past import PastPoll, last_poll, polls_until
from poolstream.sinks.archive.raw_log.restoring import Needs
from poolstream.sinks.archive.reading import Archive
from poolstream.views.jobs.why.answer import Reading
from poolstream.views.jobs.why.attributes import listed, number_of, text_of
from poolstream.views.jobs.why.evidence import JobKind, redaction_notes
from poolstream.views.jobs.why.jobs import (
    BRIEF_ATTRIBUTES,
    HELD,
    IDLE,
    Question,
    alike_jobs,
    autocluster_of,
    candidate_of,
    status_of,
)

_LOOK_BACK = 7 * 86400
_SAMPLE_CHUNKS = 20  # of whole slots, which are read to learn the attributes' names
# A job that stands in for another has its own of these.
_OF_ONE_JOB = {"clusterid", "procid", "qdate", "enteredcurrentstatus", "jobcooldownexpiration", "deferraltime"}


def _narrowed(ads: list[Ad], needs: Needs) -> list[Ad]:
    """Keep only what is needed. Ads that are not yet compacted come whole, and a pool's would take gigabytes."""
    spellings: dict[str, list[str]] = {}
    for spelling in set().union(*ads):
        spellings.setdefault(spelling.lower(), []).append(spelling)
    kept: list[str] = []
    waiting = set(needs.names)
    while waiting:
        found = spellings.pop(waiting.pop(), [])
        kept += found
        for source in expression_sources([ad.get(spelling) for spelling in found for ad in ads]):
            referred = needs.referred_to(source)
            if referred is None:
                return ads
            waiting.update(referred)
    if not spellings:
        return ads
    return [{spelling: ad[spelling] for spelling in kept if spelling in ad} for ad in ads]


def _chunks(poll: PastPoll, ad_type: str, attributes: frozenset[str] | None) -> Iterator[tuple[Header, list[Ad]]]:
    needs = None if attributes is None else Needs(frozenset(map(str.lower, attributes)), attributes_read_by)
    for header, some in poll.chunks(ad_type, needs):
        yield header, _narrowed(some, needs) if needs else some


def _is_whole(header: Header) -> bool:
    return header.projection is None


def _all_whole(ad_type: str, headers: list[Header]) -> bool:
    return all(_is_whole(header) for header in headers if header.ad_type == ad_type)


def _whole_jobs(poll: PastPoll) -> Iterator[Ad]:
    for _, some in poll.chunks(JOB.name, having=_is_whole):
        yield from some


def _global_id(job: Ad) -> str:
    return text_of(job, "GlobalJobId")


def _refused_at(job: Ad) -> float:
    return number_of(job, "LastRejMatchTime") or 0


def _updated(older: Ad, newer: Ad) -> Ad:
    return from_pairs([*older.items(), *newer.items()])


class ArchivedPool:
    """With no `at`, the time is that of the archive's last poll of the pool. A central config may lack `settings`."""

    def __init__(self, archive: Archive, pool: str, settings: Pool | None, at: int | None, now: int) -> None:
        self.pool = pool
        self.readings: list[Reading] = []
        self.unknowns = redaction_notes(settings.redact if settings else [])
        if settings and settings.pseudonym_key:
            self.unknowns.append("Users' real names, under `pseudonym_key`. A policy that names a user is misjudged.")
        self._archive = archive
        self._slot_headers: list[Header] = []
        self._since = 0 if at is None else max(0, at - _LOOK_BACK)
        self.time = self.asked_about = now if at is None else at
        self._queue = last_poll(archive, pool, raw.QUEUE, self.time, self._since)
        self._collector = last_poll(archive, pool, raw.COLLECTOR, self.time, self._since)
        if at is None:
            self.time = max((poll.time for poll in (self._queue, self._collector) if poll), default=now)
            self._since = max(0, self.time - _LOOK_BACK)

    def _note(self, what: str, poll: PastPoll, is_decisive: bool = True) -> None:
        reading = Reading(self.pool, what, poll.time, is_decisive)
        if reading not in self.readings:
            self.readings.append(reading)

    def _last_whole(self, source: str, ad_type: str) -> PastPoll | None:
        def is_wanted(headers: list[Header]) -> bool:
            return _all_whole(ad_type, headers)

        return next(polls_until(self._archive, self.pool, source, self.time, self._since, is_wanted), None)

    def jobs(self, question: Question) -> list[Ad]:
        if self._queue is None:
            raise Failure(
                f"the archive has no poll of its queues in the week up to {format_time(self.time)}; "
                f"they are polled if the config has [pools.{self.pool}.schedds]"
            )
        self._note("the queues", self._queue)
        silent = list(self._queue.summary.unanswered)
        if silent:
            self.unknowns.append(f"The jobs of {listed(silent)}, which did not answer that poll.")
        jobs = (job for _, some in _chunks(self._queue, JOB.name, BRIEF_ATTRIBUTES) for job in some)
        if question.name:
            return [job for job in jobs if question.name.fits(candidate_of(job, self.pool))]
        return [job for job in jobs if question.covers_owner_of(job)]

    def _from_last_whole_poll(self, wanted: set[str]) -> dict[str, Ad]:
        poll = self._last_whole(raw.QUEUE, JOB.name) if wanted else None
        found = {_global_id(job): job for job in _whole_jobs(poll) if _global_id(job) in wanted} if poll else {}
        if poll and found:
            self._note("jobs' whole ads", poll, is_decisive=False)
        return found

    def kinds(self, jobs: list[Ad]) -> list[JobKind]:
        """A poll has one whole idle job for each autocluster. Any other job is whole only at the whole polls."""
        if not jobs or self._queue is None:
            return []
        groups = alike_jobs(jobs)
        first_ids = {_global_id(group[0]) for group in groups}
        autoclusters = {autocluster_of(group[0]) for group in groups} - {None}
        own: dict[str, Ad] = {}
        samples: dict[object, Ad] = {}
        for job in _whole_jobs(self._queue):
            if _global_id(job) in first_ids:
                own[_global_id(job)] = job
            if status_of(job) == IDLE and autocluster_of(job) in autoclusters:
                best = samples.setdefault(autocluster_of(job), job)
                if _refused_at(job) > _refused_at(best):
                    samples[autocluster_of(job)] = job

        def sample_for(job: Ad) -> Ad | None:
            return samples.get(autocluster_of(job)) if status_of(job) == IDLE else None

        lacking = {_global_id(group[0]) for group in groups if not sample_for(group[0])} - own.keys()
        earlier = self._from_last_whole_poll(lacking)
        return [
            self._kind(group, own.get(_global_id(group[0])), sample_for(group[0]), earlier.get(_global_id(group[0])))
            for group in groups
        ]

    def _kind(self, group: list[Ad], own: Ad | None, sample: Ad | None, earlier: Ad | None) -> JobKind:
        brief = group[0]
        peers = [sample] if sample else []
        if own:
            return JobKind(group, own, peers)
        if sample:
            shared = {name: value for name, value in sample.items() if name.lower() not in _OF_ONE_JOB}
            return JobKind(group, _updated(shared, brief), peers)
        unknowns = []
        whole = None
        if earlier:
            if lookup(earlier, "HoldReasonCode") != lookup(brief, "HoldReasonCode"):  # that was another hold
                earlier = _updated(earlier, {"HoldReason": None})
            whole = _updated(earlier, brief)
        else:
            unknowns.append(
                "A job's whole ad, which no poll had. `whole_interval` in "
                f"[pools.{self.pool}.schedds] keeps those of idle jobs at each poll, and the others that often."
            )
        if status_of(brief) == HELD and not text_of(whole or brief, "HoldReason"):
            unknowns.append(
                f'The words of a hold reason. `extra_attributes = ["HoldReason"]` in [pools.{self.pool}] keeps them.'
            )
        return JobKind(group, whole, unknowns=tuple(unknowns))

    @cached_property
    def _whole_slots(self) -> PastPoll | None:
        poll = self._last_whole(raw.COLLECTOR, MACHINE.name)
        if poll:
            self._note("the slots", poll)
        else:
            self.unknowns.append(
                "The slots' whole ads: the archive has none in the week before. "
                f'`whole_interval = "15m"` in [pools.{self.pool}] keeps them.'
            )
        return poll

    def slots(self, attributes: frozenset[str] | None) -> list[Ad] | None:
        if self._whole_slots is None:
            return None
        chunks = list(_chunks(self._whole_slots, MACHINE.name, attributes))
        self._slot_headers = [header for header, _ in chunks]
        return [slot for _, some in chunks for slot in some]

    def slot_attributes(self) -> set[str]:
        if self._whole_slots is None:
            return set()
        sample = set(self._slot_headers[:: len(self._slot_headers) // _SAMPLE_CHUNKS + 1])
        names: set[str] = set()
        for _, some in self._whole_slots.chunks(MACHINE.name, having=sample.__contains__):
            names.update(*some)
        return names

    def central_ads(self, ad_type: str) -> list[Ad]:
        if self._collector is None:
            return []
        self._note("quotas, priorities and limits", self._collector)
        return list(self._collector.ads(ad_type))

    def how_to_get(self, ad_type: str) -> str:
        return "The archive's last poll of the collector did not have any."
