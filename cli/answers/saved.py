"""Jobs and slots from files."""

import logging
import time

from poolstream.core import ads
from poolstream.core.adfiles.reader import read_ads
from poolstream.core.ads import Ad
from poolstream.core.ads.types import MACHINE
from poolstream.core.errors import Failure
from poolstream.core.times import valid_time
from poolstream.views.jobs.why.attributes import number_of
from poolstream.views.jobs.why.evidence import JobKind, SavedEvidence
from poolstream.views.jobs.why.jobs import Question, autocluster_of, refused_by_autocluster

log = logging.getLogger("poolstream")


def _is_slot(ad: Ad) -> bool:
    return ads.type_of(ad).lower() == MACHINE.key


def _warn(problem: str) -> None:
    log.warning("%s", problem)


class SavedPool(SavedEvidence):
    """Unless it is given, the time is when the collector last heard from a slot."""

    def __init__(self, jobs_path: str, slots_path: str, at: int | None) -> None:
        in_jobs = read_ads(jobs_path, _warn)
        in_slots = in_jobs if slots_path == jobs_path else read_ads(slots_path, _warn)
        self._jobs = [ad for ad in in_jobs if number_of(ad, "ClusterId") is not None and not _is_slot(ad)]
        if not self._jobs:
            raise Failure(f"{jobs_path}: it has no job with a ClusterId; save --jobs with `condor_q -long`")
        slots = list(filter(_is_slot, in_slots))
        if not any(ads.lookup(slot, "Requirements") is not None for slot in slots):
            raise Failure(
                f"{slots_path}: it has no slot with its Requirements; save --slots with `condor_status -any -long`"
            )
        if at is None:
            heard = [valid_time(ads.lookup(slot, "LastHeardFrom")) or 0 for slot in slots]
            at = int(max(heard)) or ads.newest_time(slots + self._jobs) or int(time.time())
        super().__init__(in_slots, at)

    def jobs(self, question: Question) -> list[Ad]:
        return self._jobs

    def kinds(self, jobs: list[Ad]) -> list[JobKind]:
        """Each job is examined by itself, since an ad that was edited keeps its AutoClusterId."""
        peers = refused_by_autocluster(self._jobs)
        return [JobKind([job], job, peers.get(autocluster_of(job), [])) for job in jobs]
