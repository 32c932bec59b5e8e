"""The records of a job epoch history, and the ads that are published for them.

A shadow writes the job's ad when an attempt ends, and a short record when plugins have moved files for it.
"""

import re
from typing import Any

from poolstream.core import ads, attempts
from poolstream.core.ads import Ad
from poolstream.core.ads.types import ATTEMPT, TRANSFER, ad_type_named
from poolstream.core.times import valid_time
from poolstream.producers.outbox import urls

# The types of record that are read, as their banners name them.
ATTEMPT_RECORD = "EPOCH"
TRANSFER_RECORDS = ("INPUT", "OUTPUT", "CHECKPOINT", "COMMON")
_FILE_LISTS = {kind.lower(): f"{kind.title()}PluginResultList" for kind in TRANSFER_RECORDS}

# VacateReasonCodes. Those below the first are hold codes.
_FIRST_EVICTION = 1000
_STARTER_VANISHED = 1008
_JOB_REMOVED = 1023
_SLOT_REFUSED = frozenset({1006, *range(1026, 1037)})

# What stays the same from one attempt of a job to the next, and so holds for one that left no record.
_OF_THE_JOB = (
    *("GlobalJobId", "ClusterId", "ProcId", "QDate", "JobUniverse", "JobBatchName", "DAGManJobId", "DAGNodeName"),
    *("Owner", "User", "AcctGroup", "AcctGroupUser", "AccountingGroup", "ProjectName"),
    *("RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs", "MaxHosts", "WantParallelScheduling"),
)
# A transfer also has these of its attempt. Sites are named by the attributes that come of a match.
_OF_THE_ATTEMPT = frozenset(name.lower() for name in (*_OF_THE_JOB, "JobCurrentStartDate", "RemoteHost"))
_OF_THE_MATCH = ("match_", "machineattr")
_OF_A_FILE = (
    *("TransferUrl", "TransferProtocol", "TransferType", "TransferSuccess", "TransferError"),
    *("TransferFileBytes", "TransferTotalBytes", "TransferStartTime", "TransferEndTime"),
)
_OF_AN_EXIT = frozenset({"exitcode", "exitsignal", "exitbysignal", "exitreason", "exitstatus"})
# What is read here, whatever the definitions and the documents need.
READ = (
    *_OF_THE_JOB,
    *_FILE_LISTS.values(),
    *("EpochAdType", "EpochWriteDate", "JobStatus", "NumShadowStarts", "JobCurrentStartDate", "RemoteHost"),
    *("VacateReasonCode", "HoldReasonCode", "RemoveReason", "LastVacateTime", "ExitBySignal", "ExitCode"),
    *("JobLastStartDate", "LastRemoteWallClockTime", "LastRemoteHost", "NumJobCompletions", "OnExitRemove"),
)

# A job may move thousands of files, and each repeats these. So that one job can't make gigabytes, they are limited.
_LONGEST_TEXT = 2000
_MOST_OF_AN_ATTEMPT = 10_000  # bytes
_HOST_OF_URL = re.compile(r"[^:/]*://([^/]*)")


class EpochRecord:
    """One record, whose attributes are read in any letter case."""

    def __init__(self, ad: Ad) -> None:
        self.ad = ad
        self._values = {name.lower(): value for name, value in ad.items()}
        self.written = self.time("EpochWriteDate")
        self.start = self.time("JobCurrentStartDate")
        self.run = self.integer("NumShadowStarts") or 0
        self.job = f"{self.get('ClusterId')}.{self.get('ProcId')}"
        self.is_attempt = self._is_attempt()

    def get(self, name: str) -> Any:
        return self._values.get(name.lower())

    def integer(self, name: str) -> int | None:
        value = self.get(name)
        return value if type(value) is int else None

    def time(self, name: str) -> int:
        """Return 0 for a time that the record does not have."""
        return int(valid_time(self.get(name)) or 0)

    def _is_attempt(self) -> bool:
        # HTCondor 23 has the type in the banner alone, and a schedd sends no banners.
        if self.get("EpochAdType") not in (None, ATTEMPT_RECORD):
            return False
        return type(self.get("GlobalJobId")) is str and self.get("JobStatus") is not None

    @property
    def was_ended_by_policy(self) -> bool:
        return self.get("HoldReasonCode") is not None or self.get("RemoveReason") is not None

    @property
    def order(self) -> tuple[int, int, bool, bool]:
        """Sorts a job's records as they were written, even within one second."""
        return self.written, self.run, self.is_attempt, self.was_ended_by_policy

    @property
    def fingerprint(self) -> str:
        """Differs between any two records."""
        lists = [kind for kind, name in _FILE_LISTS.items() if self.get(name) is not None]
        return " ".join(map(str, [self.job, *self.order, *lists]))

    @property
    def was_refused(self) -> bool:
        """The slot did not start the job, so this is no attempt."""
        return self.integer("VacateReasonCode") in _SLOT_REFUSED

    @property
    def has_exited(self) -> bool:
        # LastVacateTime lingers from an earlier attempt, which may have ended in the second in which this one began.
        return self.integer("VacateReasonCode") is None and self.time("LastVacateTime") <= self.start

    @property
    def outcome(self) -> str:
        code = self.integer("VacateReasonCode")
        if self.get("RemoveReason") is not None or code == _JOB_REMOVED:
            return attempts.REMOVED
        if self.get("HoldReasonCode") is not None:
            return attempts.HELD
        if self.has_exited:
            return attempts.COMPLETED
        if code == _STARTER_VANISHED:
            return attempts.LOST
        if code is None or code >= _FIRST_EVICTION:
            return attempts.EVICTED
        return attempts.HELD if code > 0 else attempts.STOPPED

    def some(self, names: tuple[str, ...]) -> Ad:
        return {name: self.get(name) for name in names if self.get(name) is not None}


def is_saved_record(ad: Ad) -> bool:
    """Tell whether an ad of a saved file is from an epoch history, and not from a queue, a history or a collector."""
    record = EpochRecord(ad)
    if not record.written or record.get("ServerTime") is not None or record.get("LastHeardFrom") is not None:
        return False
    is_event = ad_type_named(str(record.get("MyType"))).is_event
    return not is_event and record.get("JobStatus") not in ads.FINISHED_STATUSES


def _with_bare_urls(value: Any) -> Any:
    is_text = type(value) is str and not value.startswith(ads.EXPRESSION)
    return urls.bare(value) if is_text and "://" in value else value


def attempt_ad(record: EpochRecord) -> Ad:
    """Return the record with its outcome, and without an exit that an earlier attempt or a failed transfer left."""
    outcome = record.outcome
    untrusted = {"attemptrebuilt", *(name.lower() for name in _FILE_LISTS.values())}
    if outcome != attempts.COMPLETED:
        untrusted |= _OF_AN_EXIT
    elif record.get("ExitBySignal") is True:
        untrusted.add("exitcode")
    else:
        untrusted.add("exitsignal")
    pairs = [(name, _with_bare_urls(value)) for name, value in record.ad.items() if name.lower() not in untrusted]
    return ads.from_pairs([*pairs, ("MyType", ATTEMPT.name), ("AttemptOutcome", outcome)])


def rebuilt_attempt_ad(following: EpochRecord) -> Ad | None:
    """Return the attempt before a record's own, as far as that record tells of it. None if it has no length."""
    start = following.time("JobLastStartDate")
    seconds = following.get("LastRemoteWallClockTime")
    if type(seconds) not in (int, float) or seconds < 0:
        return None
    ad = following.some(_OF_THE_JOB)
    ad["MyType"] = ATTEMPT.name
    ad["AttemptOutcome"] = attempts.LOST
    ad["AttemptRebuilt"] = True
    ad["JobCurrentStartDate"] = start
    ad["EpochWriteDate"] = int(min(start + seconds, following.start))
    if host := following.get("LastRemoteHost"):
        ad["RemoteHost"] = host
    return ad


def _of_a_file(result: EpochRecord) -> Ad:
    """Return what a plugin reported of one file, without what grants access to it."""
    ad = {name: value for name, value in result.some(_OF_A_FILE).items() if type(value) in (str, int, float, bool)}
    url = ad.pop("TransferUrl", None)
    if type(url) is str:
        query = urls.query_of(url)
        if query and type(ad.get("TransferError")) is str:
            ad["TransferError"] = ad["TransferError"].replace(f"?{query}", "")
        # A URL may have spaces, at which the search of a text would stop.
        ad["TransferUrl"] = re.split(r"[?#]", urls.bare(url))[0]
        if found := _HOST_OF_URL.match(ad["TransferUrl"]):
            scheme = ad["TransferUrl"].partition(":")[0]
            ad["TransferEndpoint"] = (found[1] or scheme).lower()
            ad.setdefault("TransferProtocol", scheme.lower())
    for name, value in ad.items():
        if type(value) is str:
            ad[name] = urls.bare(value)[:_LONGEST_TEXT]
    return ad


def transfer_ads(record: EpochRecord) -> list[Ad]:
    """Return an ad for each file of a transfer's record. They have yet to be joined to their attempt."""
    common = record.some(("ClusterId", "ProcId", "NumShadowStarts", "EpochWriteDate"))
    common = _of_its_attempt(record.ad) | common | {"MyType": TRANSFER.name}
    found = []
    for kind, list_name in _FILE_LISTS.items():
        results = record.get(list_name)
        if type(results) is not list:
            continue
        for index, result in enumerate(results):
            if type(result) is not dict:
                continue
            file = _of_a_file(EpochRecord(result))
            if kind == "output" and file.get("TransferType") == "download":
                continue  # a failed input is written a second time, as output
            own = file | {"TransferClass": kind, "TransferIndex": index}
            found.append(ads.from_pairs((common | own).items()))
    return found


def _of_its_attempt(attempt: Ad, asked: frozenset[str] = frozenset()) -> Ad:
    """Return what a transfer repeats of its attempt: the smallest values first, as many as fit the limit."""
    sizes = {}
    for name, value in attempt.items():
        lower_name = name.lower()
        if lower_name in _OF_THE_ATTEMPT or lower_name in asked or lower_name.startswith(_OF_THE_MATCH):
            sizes[name] = len(ads.to_json({name: value}))
    taken = {}
    room = _MOST_OF_AN_ATTEMPT
    for name in sorted(sizes, key=lambda name: (name.lower() not in _OF_THE_ATTEMPT, sizes[name])):
        if sizes[name] <= room:
            room -= sizes[name]
            taken[name] = attempt[name]
    return taken


def joined(transfers: list[Ad], attempt: Ad, asked: frozenset[str]) -> list[Ad]:
    """Return transfers with their attempt's job, host and site, and the attributes `asked` for, in lower case."""
    if not transfers:
        return []
    of_attempt = _of_its_attempt(attempt, asked)
    return [ads.from_pairs([*of_attempt.items(), *transfer.items()]) for transfer in transfers]


def of_the_job(record: EpochRecord) -> Ad:
    """Return what a record says of its job, whichever attempt it is about."""
    return record.some(_OF_THE_JOB)
