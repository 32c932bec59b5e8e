"""From what is known of a job to its story. This reads no clock, network or file."""

from poolstream.core.attempts import COMPLETED, EVICTED, HELD, REMOVED, STOPPED, settle_outcomes
from poolstream.core.documents import EPOCH_GAP
from poolstream.core.times import format_time
from poolstream.views.jobs.layout import lasting
from poolstream.views.jobs.records import HAS_A_SLOT, Row
from poolstream.views.jobs.story.finding import JobEvidence
from poolstream.views.jobs.story.model import Attempt, Hold, Resource, Story, Transfer, Wait, WorkflowNode
from poolstream.views.jobs.why.attributes import listed, several, shortened
from poolstream.views.jobs.why.holds import hold_finding

_GONE = "gone"
_SLACK_SECONDS = 2  # by which a schedd and a shadow may differ over one moment
_LONGEST_REASON = 400


def host_of(slot: str | None) -> str | None:
    return slot.rpartition("@")[2] if slot else None


def _recorded(row: Row, outcome: str) -> Attempt:
    cause = row.get("cause")
    if row["outcome"] == STOPPED and outcome != STOPPED:
        cause = None  # it would say "held or removed"
    return Attempt(
        start=row.get("start"),
        end=row.get("end"),
        cores=row.get("cores"),
        outcome=outcome,
        host=row.get("host"),
        site=row.get("site"),
        cause=cause,
        reason=row.get("reason"),
        exit_code=row.get("ExitCode"),
        exit_signal=row.get("ExitSignal"),
        cpu_seconds=row.get("cpu_seconds"),
        memory_used_mib=row.get("memory_used_mib"),
        is_recorded=not row.get("rebuilt"),
    )


def _last_seconds(ad: Row) -> int | None:
    if "LastRemoteWallClockTime" in ad:
        return int(ad["LastRemoteWallClockTime"])
    starts = ad.get("NumShadowStarts") or ad.get("NumJobStarts") or 1
    if "RemoteWallClockTime" in ad and starts <= 1:
        return int(ad["RemoteWallClockTime"])
    if ad.get("CompletionDate"):
        return int(ad["CompletionDate"] - ad["JobCurrentStartDate"])
    return None


def _outcome_by_ad(ad: Row, end: int | None) -> str:
    """The job's state tells of its last attempt only if it began when that ended."""
    if ad.get("outcome") in ("succeeded", "failed"):
        return COMPLETED
    has_ended_it = end is not None and abs(ad.get("EnteredCurrentStatus", 0) - end) <= 60
    if ad.get("status") == "removed" and has_ended_it and not ad.get("NumHolds"):
        return REMOVED
    if ad.get("status") == "held" and has_ended_it:
        return HELD
    return STOPPED if ad.get("NumHolds") else EVICTED


def _from_the_ad(ad: Row) -> Attempt:
    """Return the last attempt, or the one under way, as the job's own ad tells it."""
    start = ad["JobCurrentStartDate"]
    attempt = Attempt(start, None, ad.get("cores"), "running", site=ad.get("site"), is_recorded=False)
    if ad.get("JobStatus") in HAS_A_SLOT:
        attempt.host = host_of(ad.get("RemoteHost"))
        return attempt
    seconds = _last_seconds(ad)
    if seconds is not None and seconds >= 0:
        attempt.end = start + seconds
    attempt.host = host_of(ad.get("LastRemoteHost"))
    attempt.outcome = _outcome_by_ad(ad, attempt.end)
    if attempt.outcome == COMPLETED:
        attempt.exit_signal = ad.get("ExitSignal") if ad.get("ExitBySignal") else None
        attempt.exit_code = None if ad.get("ExitBySignal") else ad.get("ExitCode")
    return attempt


def _attempts(evidence: JobEvidence) -> tuple[list[Attempt], Attempt | None]:
    """Return the attempts that have ended, and the one that is under way."""
    ad = evidence.ad
    outcomes = settle_outcomes(evidence.attempts, ad if "JobStatus" in ad else None)
    attempts = list(map(_recorded, evidence.attempts, outcomes))
    last_recorded = max((attempt.start or 0 for attempt in attempts), default=0)
    if ad.get("runs_on") not in ("slot", "grid") or ad.get("JobCurrentStartDate", 0) <= last_recorded + _SLACK_SECONDS:
        return attempts, None
    last = _from_the_ad(ad)
    if last.outcome == "running":
        return attempts, last
    return [*attempts, last], None


def _unrecorded_seconds(ad: Row, attempts: list[Attempt]) -> float:
    """Return the job's wall time that none of the attempts accounts for."""
    if ad.get("runs_on") != "slot":
        return 0
    known = sum(attempt.end - attempt.start for attempt in attempts if attempt.start and attempt.end)
    left: float = ad.get("RemoteWallClockTime", 0) - known
    return left if left > _SLACK_SECONDS * (1 + len(attempts)) else 0


def _waits(evidence: JobEvidence, attempts: list[Attempt], running: Attempt | None) -> list[Wait]:
    """Where attempts are missing, only the wait for the first start is known."""
    ad = evidence.ad
    since = evidence.job.submitted
    if since is None or ad.get("runs_on", "slot") not in ("slot", "grid"):
        return []
    waits = []
    state = "idle"
    if _unrecorded_seconds(ad, attempts):
        if first_start := ad.get("JobStartDate"):
            waits.append(Wait(since, first_start, first_start - since, state))
        since = attempts[-1].end if attempts and not running else None
    else:
        for attempt in filter(None, [*attempts, running]):
            if since is not None and attempt.start is not None and attempt.start >= since:
                waits.append(Wait(since, attempt.start, attempt.start - since, state))
            since = attempt.end
            state = "held, then idle" if attempt.outcome == HELD else "idle"
    if ad.get("status") in ("idle", "held"):
        since = max(ad.get("EnteredCurrentStatus", 0), since or 0)
        if 0 < since <= evidence.seen.polled:
            waits.append(Wait(since, None, evidence.seen.polled - since, ad["status"]))
    return waits


def _holds(evidence: JobEvidence, attempts: list[Attempt]) -> list[Hold]:
    """The job's ad has the words of its last hold, which an attempt's record may lack, or which ended no attempt."""
    ad = evidence.ad
    holds = []
    for row, attempt in zip(evidence.attempts, attempts):
        if attempt.outcome == HELD:
            code = row.get("HoldReasonCode") or row.get("VacateReasonCode") or None
            holds.append(Hold(attempt.end, code, attempt.reason))
    if ad.get("status") == "held":
        last = Hold(ad.get("EnteredCurrentStatus"), ad.get("HoldReasonCode"), ad.get("HoldReason"))
    else:
        last = Hold(None, ad.get("LastHoldReasonCode"), ad.get("LastHoldReason"))
    if last.code is None and last.reason is None:
        return holds
    if holds and len(holds) >= ad.get("NumHolds", 1):
        last.time = holds.pop().time
    return [*holds, last]


def _resources(ad: Row) -> list[Resource]:
    has_run = bool(ad.get("JobCurrentStartDate"))

    def allocated(name: str) -> float | None:
        return ad.get(name) if has_run else None

    def in_mib(name: str) -> float | None:
        return ad[name] / 1024 if name in ad else None

    cores_used = ad["cpu_efficiency"] * ad["cores"] if "cpu_efficiency" in ad and "cores" in ad else None
    if ad.get("JobStatus") in HAS_A_SLOT:  # its CPU time is of this attempt, and its wall time of the earlier ones
        cores_used = ad.get("CpusUsage")
    resources = [
        Resource("cores", "cores", ad.get("RequestCpus"), allocated("cores"), cores_used),
        Resource("memory", "MiB", ad.get("RequestMemory"), allocated("memory_mib"), allocated("memory_used_mib")),
        Resource(
            "disk", "MiB", in_mib("RequestDisk"), in_mib("DiskProvisioned"), in_mib("DiskUsage") if has_run else None
        ),
    ]
    if ad.get("RequestGPUs") or ad.get("gpus"):
        resources.append(Resource("GPUs", "GPUs", ad.get("RequestGPUs"), allocated("gpus"), ad.get("GPUsAverageUsage")))
    return [resource for resource in resources if (resource.requested, resource.used) != (None, None)]


def _transfer(row: Row) -> Transfer:
    names = ("direction", "TransferUrl", "endpoint", "bytes", "seconds", "failed", "error")
    return Transfer(row["time"], *map(row.get, names))


def _workflow(evidence: JobEvidence) -> WorkflowNode | None:
    if "DAGNodeName" not in evidence.ad:
        return None
    run = evidence.node or {}
    return WorkflowNode(
        evidence.ad["DAGNodeName"], evidence.ad.get("DAGManJobId"), *map(run.get, ("root", "label", "try_number"))
    )


def _unknowns(evidence: JobEvidence, story: Story) -> list[str]:
    pool = evidence.job.pool
    unknowns = []
    if story.status == _GONE:
        unknowns.append(
            f"How it ended: no history has it yet. Histories are polled with [pools.{pool}.schedds], or tailed with "
            "`history_files`."
        )
    if seconds := _unrecorded_seconds(evidence.ad, story.attempts):
        unknowns.append(f"Where it ran for {lasting(seconds)} more, in attempts of which there is no record.")
    if not evidence.attempts and (story.attempts or seconds):
        remedy = f"[pools.{pool}.schedds] or `epoch_files` reads them" if not evidence.has_epochs else "`doctor` checks"
        unknowns.append(
            f"Each attempt's reason, and its transfers. They need the schedd's JOB_EPOCH_HISTORY; {remedy}."
        )
    if any(attempt.outcome == STOPPED for attempt in story.attempts):
        unknowns.append("Whether a `stopped` attempt was held, removed or evicted: what is recorded fits several.")
    if story.hold_count > len(story.holds):
        unknowns.append(
            f"The reasons for {several(story.hold_count - len(story.holds), 'hold')}: a job keeps only its last."
        )
    for gap in evidence.gaps:
        what = "Attempts" if gap["kind"] == EPOCH_GAP else "Jobs that finished"
        if gap["kind"] == EPOCH_GAP or story.status == _GONE:
            period = f"from {format_time(gap['From'])} to {format_time(gap['To'])}"
            unknowns.append(f"{what} {period}, which left the schedd's history unread.")
    if story.workflow and story.workflow.root is None:
        unknowns.append(f"Its workflow's run, whose folder [pools.{pool}.workflows] would follow.")
    return unknowns


def _quoted(reason: str | None) -> str:
    return f': "{shortened(reason.strip(), _LONGEST_REASON)}"' if reason else ""


def _how_it_ended(ad: Row, story: Story) -> str:
    host = host_of(ad.get("LastRemoteHost"))
    where = f" on {host}" if host else ""
    when = f" at {format_time(story.finished or 0)}"
    if ad.get("is_mirror"):
        return f"was routed, and its copy did the work. It left the queue{when}."
    if story.outcome == "removed":
        never_ran = "" if ad.get("JobCurrentStartDate") else ", before it ever ran"
        return f"was removed{when}{never_ran}{_quoted(ad.get('RemoveReason'))}."
    if story.outcome == "succeeded":
        return f"succeeded{where}{when}."
    if ad.get("ExitBySignal"):
        return f"was killed by signal {ad.get('ExitSignal', '?')}{where}{when}."
    return f"failed with exit code {ad.get('ExitCode', '?')}{where}{when}."


def _how_it_stands(evidence: JobEvidence, story: Story) -> str:
    ad = evidence.ad
    polled = format_time(evidence.seen.polled)
    if story.status == _GONE and evidence.seen.has_left:
        return f"was {ad.get('status', 'there')} at {polled}, and has left the queue since."
    if story.status == _GONE:
        return "is known only by its attempts."
    if story.running and story.running.start:
        where = f" on {story.running.host}" if story.running.host else ""
        seconds = max(0, evidence.seen.polled - story.running.start)
        return f"has been running{where} for {lasting(seconds)}, as of {polled}."
    if ad.get("JobStatus") in HAS_A_SLOT and story.attempts:
        return f"was running at {polled}, and has stopped since."
    state = f"is {story.status.replace('_', ' ')}"
    if story.waits and story.waits[-1].end is None:
        state = f"has been {story.status} for {lasting(story.waits[-1].seconds)}"
    if story.status == "held":
        return f"{state}, as of {polled}{_quoted(ad.get('HoldReason'))}. {hold_finding(ad).advice}"
    return f"{state}, as of {polled}."


def _what_it_took(story: Story) -> str:
    """Sum up the attempts that did not complete, and the holds, if there were any."""
    setbacks = []
    for outcome in (EVICTED, "lost"):
        if count := sum(attempt.outcome == outcome for attempt in story.attempts):
            setbacks.append(f"{outcome} {_times(count)}")
    if earlier_holds := story.hold_count - (story.status == "held"):
        setbacks.append(f"held {_times(earlier_holds)}")
    if retries := sum(attempt.outcome == COMPLETED for attempt in story.attempts[:-1]):
        setbacks.append(f"retried {_times(retries)}")
    return f" Before that it was {listed(setbacks)}." if setbacks else ""


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def _verdict(evidence: JobEvidence, story: Story) -> str:
    state = _how_it_ended(evidence.ad, story) if story.finished else _how_it_stands(evidence, story)
    verdict = f"Job {story.id} {state}{_what_it_took(story)}"
    if not story.cluster:
        return verdict
    statuses = listed([f"{count:,} {status}" for status, count in evidence.cluster.most_common()])
    return f"Cluster {evidence.job.cluster} has {evidence.cluster.total():,} jobs: {statuses}. {verdict}"


def tell(evidence: JobEvidence) -> Story:
    job = evidence.job
    ad = evidence.ad
    seen = evidence.seen
    attempts, running = _attempts(evidence)
    holds = _holds(evidence, attempts)
    is_gone = seen.has_left or "status" not in ad
    story = Story(
        verdict="",
        global_id=job.global_id,
        id=job.id,
        pool=job.pool,
        schedd=job.schedd,
        owner=ad.get("Owner"),
        group=ad.get("group"),
        batch=ad.get("JobBatchName"),
        command=ad.get("Cmd"),
        status=_GONE if is_gone else ad["status"],
        outcome=ad.get("outcome"),
        as_of=seen.polled or seen.finished,
        submitted=job.submitted,
        finished=seen.finished,
        attempts=attempts,
        running=None if is_gone else running,
        waits=[] if seen.has_left else _waits(evidence, attempts, running),
        hold_count=max(ad.get("NumHolds", 0), len(holds)),
        holds=holds,
        transfers=list(map(_transfer, evidence.transfers)),
        resources=_resources(ad),
        core_hours=ad.get("core_hours"),
        lost_core_hours=ad.get("evicted_core_hours"),
        workflow=_workflow(evidence),
        cluster=dict(evidence.cluster),
        unknowns=[],
    )
    story.verdict = _verdict(evidence, story)
    story.unknowns = _unknowns(evidence, story)
    return story
