"""The epoch records of the invented pools' jobs."""

from collections.abc import Iterator

from compose.demo.pools import REMOVED
from poolstream.core.ads import Ad

_EVICTIONS = (1011, 1013, 1019)  # VacateReasonCodes: the slot's policy, a shutdown, a user with a better priority
_INPUT_FAILED = 13
_OF_THE_JOB = "GlobalJobId ClusterId ProcId Owner AcctGroup JobUniverse RequestCpus RequestMemory MATCH_GLIDEIN_Site"


def _attempt(job: Ad, run: int, start: int, end: int, ending: Ad) -> Ad:
    own = {"JobStatus": 2, "NumShadowStarts": run, "JobCurrentStartDate": start, "EpochWriteDate": end}
    return {name: job[name] for name in _OF_THE_JOB.split()} | own | {"RemoteHost": job["LastRemoteHost"]} | ending


def _input(job: Ad, run: int, time: int, error: str | None = None) -> Ad:
    url = f"https://cache.{job['MATCH_GLIDEIN_Site']}.example.org/{job['AcctGroup']}/{job['ClusterId']}.dat"
    file = {"TransferUrl": url, "TransferSuccess": error is None, "TransferFileBytes": 0 if error else 2 * 10**8}
    if error:
        file["TransferError"] = error
    ids = {"ClusterId": job["ClusterId"], "ProcId": job["ProcId"], "NumShadowStarts": run}
    return ids | {"EpochWriteDate": time, "InputPluginResultList": [file]}


def epoch_records(job: Ad) -> Iterator[Ad]:
    """Yield a finished job's records. If not all of its time was committed, the rest was a first attempt."""
    start = job["JobStartDate"]
    restart = job["CompletionDate"] - job["CommittedTime"]
    run = 1
    if restart > start:
        if job["QDate"] % 2:
            yield _input(job, run, restart, error="The server answered 503")
            code = _INPUT_FAILED
        else:
            code = _EVICTIONS[job["QDate"] % len(_EVICTIONS)]
        yield _attempt(job, run, start, restart, {"VacateReasonCode": code})
        run += 1
    yield _input(job, run, restart)
    ending = {"VacateReasonCode": 0} if job["JobStatus"] == REMOVED else {"ExitCode": job["ExitCode"]}
    yield _attempt(job, run, restart, job["CompletionDate"], ending)
