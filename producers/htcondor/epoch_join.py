"""Turn one schedd's epoch records into attempts and transfers.

A job's records may lie days apart. So what is needed of each unfinished job is kept with the source's position.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from poolstream.core import ads
from poolstream.core.ads import Ad
from poolstream.core.config_values import DAY
from poolstream.producers.htcondor import epoch_records
from poolstream.producers.htcondor.epoch_records import EpochRecord
from poolstream.producers.outbox.redaction import redact

# These bound a checkpoint, for each schedd.
MOST_UNFINISHED_JOBS = 20_000
MOST_FINISHED_JOBS = 1000
MOST_WAITING_BYTES = 4_000_000
LONGEST_WAIT = 30 * DAY


class JoinState(msgspec.Struct, omit_defaults=True):
    """Each table has its oldest entry first."""

    # Every attempt that began after this time and has left a record is known. It is 0 until a record has been read.
    since: int = 0
    # The start of each job's last attempt, by its GlobalJobId. Finished jobs are kept just for a second record.
    unfinished: dict[str, int] = {}
    finished: dict[str, int] = {}
    # The transfers of attempts that have not ended, by CLUSTER.PROC.
    waiting: dict[str, list[Ad]] = {}

    def copy(self) -> "JoinState":
        """The lists of transfers are shared, so they are replaced and never changed."""
        return JoinState(self.since, dict(self.unfinished), dict(self.finished), dict(self.waiting))


@dataclass
class Joined:
    """Ads that are ready to be published."""

    by_id: dict[tuple[str, int], Ad] = field(default_factory=dict)  # of two records of one attempt, the last wins
    transfers: list[Ad] = field(default_factory=list)

    @property
    def attempts(self) -> list[Ad]:
        return list(self.by_id.values())

    def add_attempt(self, attempt: Ad) -> None:
        start = ads.lookup(attempt, "JobCurrentStartDate")
        self.by_id[ads.lookup(attempt, "GlobalJobId"), start] = attempt


def _will_not_run_again(record: EpochRecord) -> bool:
    if record.get("RemoveReason") is not None:
        return True
    if not record.has_exited or record.was_ended_by_policy or not record.integer("NumJobCompletions"):
        return False
    has_succeeded = record.get("ExitCode") == 0 and record.get("ExitBySignal") is not True
    return has_succeeded or record.get("OnExitRemove") in (None, True)


def _size(transfers: list[Ad]) -> int:
    return len(msgspec.json.encode(transfers))


class EpochJoiner:
    """Takes a schedd's records in the order in which they were written."""

    def __init__(self, state: JoinState | None = None, asked: frozenset[str] = frozenset()) -> None:
        """`asked` are further attributes of an attempt that its transfers are to have, in lower case."""
        self._state = state.copy() if state else JoinState()
        self._asked = asked

    def state(self) -> JoinState:
        return self._state.copy()

    def note_gap(self, end: int) -> None:
        """Records up to this time may be missing, so an attempt that has none need not have been lost."""
        self._state.since = max(self._state.since, end)

    def take(self, records: Iterable[Ad]) -> Joined:
        result = Joined()
        ordered = sorted(map(EpochRecord, records), key=lambda record: record.order)
        for record in ordered:
            if not record.written:
                continue
            self._state.since = self._state.since or record.written
            if not record.is_attempt:
                self._keep_transfers(record)
            elif record.start:
                self._take_attempt(record, result)
        if ordered:
            self._stay_within_limits(ordered[-1].written, result)
        return result

    def give_up_waiting(self) -> list[Ad]:
        """Return the transfers that are still waiting for their attempts, as they are."""
        transfers = []
        for of_a_job in self._state.waiting.values():
            transfers += of_a_job
        self._state.waiting = {}
        return transfers

    def _keep_transfers(self, record: EpochRecord) -> None:
        if transfers := epoch_records.transfer_ads(record):
            redact(transfers)  # a checkpoint is to hold no secret either
            self._state.waiting[record.job] = [*self._state.waiting.get(record.job, []), *transfers]

    def _previous_attempt_left_no_record(self, record: EpochRecord, last_seen: int | None) -> bool:
        previous = record.time("JobLastStartDate")
        if previous >= record.start and not record.was_refused:  # it would have this attempt's id
            return False
        if last_seen is not None:
            return previous > last_seen and previous >= self._state.since
        # A job that has exited before may have been taken for finished, and forgotten.
        own_exits = 1 if record.has_exited else 0
        has_exited_before = (record.integer("NumJobCompletions") or 0) > own_exits
        return previous > self._state.since and not has_exited_before

    def _take_attempt(self, record: EpochRecord, result: Joined) -> None:
        state = self._state
        name = record.get("GlobalJobId")
        last_seen = state.unfinished.pop(name, None) or state.finished.pop(name, None)
        table = state.finished if _will_not_run_again(record) else state.unfinished
        table[name] = max(record.start, last_seen or 0)

        rebuilt = None
        if self._previous_attempt_left_no_record(record, last_seen):
            rebuilt = epoch_records.rebuilt_attempt_ad(record)
        if rebuilt:
            result.add_attempt(rebuilt)
        attempt = epoch_records.attempt_ad(record)
        if not record.was_refused:
            result.add_attempt(attempt)

        of_this_attempt = []
        of_the_rebuilt = []
        of_an_unknown = []
        for transfer in state.waiting.pop(record.job, []):
            written = transfer["EpochWriteDate"]
            # A shadow that takes over a running job has a higher number, and the same start.
            if transfer.get("NumShadowStarts") == record.run or written > record.start:
                of_this_attempt.append(transfer)
            elif rebuilt and written >= rebuilt["JobCurrentStartDate"]:
                of_the_rebuilt.append(transfer)
            else:
                of_an_unknown.append(transfer)
        result.transfers += epoch_records.joined(of_an_unknown, epoch_records.of_the_job(record), self._asked)
        result.transfers += epoch_records.joined(of_the_rebuilt, rebuilt or {}, self._asked)
        result.transfers += epoch_records.joined(of_this_attempt, attempt, self._asked)

    def _stay_within_limits(self, now: int, result: Joined) -> None:
        state = self._state
        for name in list(state.finished)[:-MOST_FINISHED_JOBS]:
            del state.finished[name]

        for name, start in list(state.unfinished.items()):
            if len(state.unfinished) <= MOST_UNFINISHED_JOBS and start > now - LONGEST_WAIT:
                break
            del state.unfinished[name]
            self.note_gap(start)  # else the job's next record would make that attempt look lost

        sizes = {job: _size(transfers) for job, transfers in state.waiting.items()}
        excess = sum(sizes.values()) - MOST_WAITING_BYTES
        for job, size in sizes.items():
            if excess <= 0 and state.waiting[job][-1]["EpochWriteDate"] > now - LONGEST_WAIT:
                break
            result.transfers += state.waiting.pop(job)
            excess -= size
