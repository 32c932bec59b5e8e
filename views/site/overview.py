"""From points to an overview. Like the engine, it reads no clock, network or file."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from poolstream.core.raw import CATALOG, COLLECTOR, QUEUE, WORKFLOWS, is_workflow
from poolstream.views.site.managers import managers_in
from poolstream.views.site.model import (
    UNKNOWN,
    Daemon,
    Figure,
    HoldReason,
    Note,
    Number,
    Overview,
    WorkflowState,
    WorkflowStatus,
    total,
)
from poolstream.views.site.point_book import MEMORY, Frame, PointBook, SourceAtTime, first_names
from poolstream.views.site.totals import Site

# All three, since naming any definitions switches the default packs off.
_REMEDY = "name builtin:htcondor, builtin:cctools and builtin:view in definitions.paths, for `produce` and `stream`"
_WORKFLOW_ORDER = ("running", "failed", "not running", "done")
# Each column of a workflow's jobs, and the states that it adds up.
_WORKFLOW_JOBS = {
    "waiting": ("waiting", "pre_script"),
    "idle": ("idle",),
    "running": ("running", "post_script"),
    "held": ("held",),
    "succeeded": ("succeeded",),
    "failed": ("failed",),
}


def _lacks_cctools(catalog: SourceAtTime) -> bool:
    """Say whether a catalog has ads but gives no points, as it does without the cctools definitions."""
    frame = catalog.frame
    if frame is None or "cctools.manager.up" in frame.points or "cctools.factory.up" in frame.points:
        return False
    return bool(frame.one("poolstream.source.ads"))


def _workflow_state(running: Number, progress: Number | None, failed_jobs: Number | None) -> WorkflowState:
    if running:
        return "running"
    if progress == 1:
        return "done"
    if failed_jobs:
        return "failed"
    return "not running"


def _workflow(run: SourceAtTime, frame: Frame) -> WorkflowStatus:
    _, owner, running = next(frame.rows("workflow.running"))
    stale = run.stale and not run.ended
    progress = frame.one("workflow.progress")
    jobs = {labels.get("state"): value for _, labels, value in frame.rows("workflow.jobs")}
    retries = {labels.get("what"): value for _, labels, value in frame.rows("workflow.retries")}

    def figure(value: Number | None) -> Figure:
        return UNKNOWN if value is None else Figure(value, stale=stale)

    job_figures = {}
    for column, states in _WORKFLOW_JOBS.items():
        job_figures[column] = figure(sum(jobs.get(state, 0) for state in states))
    return WorkflowStatus(
        label=owner.get("label", ""),
        user=owner.get("user", ""),
        id=owner.get("workflow", ""),
        pool=run.status.pool,
        stale=stale,
        state=_workflow_state(running, progress, jobs.get("failed")),
        progress=figure(progress),
        jobs=job_figures,
        retries=figure(retries.get("jobs")),
    )


def _workflow_order(workflow: WorkflowStatus) -> tuple[int, bool, str, str]:
    """Within each state, those with held jobs come first."""
    return _WORKFLOW_ORDER.index(workflow.state), not workflow.jobs["held"].value, workflow.label, workflow.id


def _workflows(runs: list[SourceAtTime], since: int, with_ended: bool) -> list[WorkflowStatus]:
    """List the workflows that have been heard of since a time. One that two pools follow counts once."""
    found = []
    for run in runs:
        if run.ended and not with_ended:
            continue
        if run.frame and run.frame.time >= since:
            found.append(_workflow(run, run.frame))
    best_last = sorted(found, key=lambda workflow: not workflow.stale)
    by_id = {workflow.id: workflow for workflow in best_last}
    return sorted(by_id.values(), key=_workflow_order)


def _holds(queues: list[SourceAtTime]) -> list[HoldReason]:
    """Count the held jobs by reason, the commonest first."""
    by_queue = []
    for queue in queues:
        counts: Counter[str] = Counter()
        for _, labels, jobs in queue.frame.rows("htcondor.queue.holds") if queue.frame else ():
            counts[labels.get("reason", "")] += round(jobs)
        by_queue.append((counts, _trust(queue)))
    holds = []
    for reason in {reason for counts, _ in by_queue for reason in +counts}:
        figures = [
            UNKNOWN if trust.value is None else replace(trust, value=counts[reason]) for counts, trust in by_queue
        ]
        holds.append(HoldReason(reason, total(figures)))
    holds = [hold for hold in holds if hold.jobs.value]
    return sorted(holds, key=lambda hold: (-(hold.jobs.value or 0), hold.reason))


def _trust(source: SourceAtTime) -> Figure:
    """Return a zero that is marked as the source's figures would be, or UNKNOWN if it gives none."""
    if source.frame is None or (source.status.source == CATALOG and _lacks_cctools(source)):
        return UNKNOWN
    return Figure(0, partial=source.status.state == "partial", stale=source.stale)


def _count(sources: list[SourceAtTime], rows: int) -> Figure | None:
    """Return the length of a list that is made of these sources, marked by how far they can be trusted."""
    if not sources:
        return Figure(rows) if rows else None
    trust = total([_trust(source) for source in sources])
    if trust.value is None and not rows:
        return UNKNOWN
    return Figure(rows, trust.partial, trust.stale)


def _notes(site: Site, sources: list[SourceAtTime], daemons: list[Daemon]) -> Iterator[Note]:
    for source in sources:
        status = source.status
        if status.problem:
            yield Note("warning", f"{status.pool}/{status.source}: {status.problem}")
    without_cores = [pool.name for pool in site.pools if pool.collector.frame and not pool.has_cores]
    if without_cores:
        yield Note("warning", f"{first_names(without_cores)}: no points on cores or jobs; {_REMEDY}")
    catalogs = [source for source in sources if source.status.source == CATALOG]
    without_managers = [catalog.status.pool for catalog in catalogs if _lacks_cctools(catalog)]
    if without_managers:
        yield Note("warning", f"{first_names(without_managers)}: no points on managers; {_REMEDY}")
    lost = [daemon.name for daemon in daemons if daemon.jobs and daemon.is_lost]
    if lost:
        yield Note("warning", f"no current count of the jobs of {first_names(lost)}")
    if site.ungrouped:
        yield Note("info", f"the groups lack the jobs of {first_names(site.ungrouped)}; poll the queues, or {_REMEDY}")
    if site.flocking_beyond:
        yield Note("info", f"the groups lack jobs in other pools, of {first_names(site.flocking_beyond)}")
    flocking = [daemon for daemon in daemons if len(daemon.pools) > 1]
    if len(flocking) == 1:
        pools = " and ".join(flocking[0].pools)
        yield Note("info", f"{flocking[0].name} reports to {pools}; the site counts its jobs once")
    elif flocking:
        yield Note("info", f"{len(flocking)} schedds report to several pools; the site counts their jobs once")


def overview(book: PointBook, now: int, since: int | None = None) -> Overview:
    """Return the site as it stood at `now`. With `since`, the workflows that have ended since then are listed too."""
    runs = []
    sources = []
    by_kind: dict[str, list[SourceAtTime]] = defaultdict(list)
    for pool, name in book.sources():
        source = book.source_at((pool, name), now)
        if is_workflow(name):
            runs.append(source)
        else:
            by_kind[name].append(source)
    for of_one_kind in by_kind.values():
        sources.extend(of_one_kind)
    sources.sort(key=lambda source: (source.status.pool, source.status.source != COLLECTOR))

    site = Site(by_kind[COLLECTOR], by_kind[QUEUE])
    site_totals, pools = site.totals()
    group_count, groups = site.groups()
    daemons = site.daemons()
    managers = managers_in(by_kind[CATALOG])
    workflows = _workflows(runs, now - MEMORY if since is None else since, with_ended=since is not None)
    shares = [share for share in site.shares if share.usage.value or share.demand.value or share.quota.value]
    shares.sort(key=lambda share: (-(share.demand.value or 0), share.group, share.pool))
    return Overview(
        time=now,
        site=site_totals if pools else None,
        pools=pools,
        group_count=group_count if pools else None,
        groups=groups,
        shares=shares,
        daemons=daemons,
        manager_count=_count(by_kind[CATALOG], len(managers)),
        managers=managers,
        workflow_count=_count(by_kind[WORKFLOWS], len(workflows)),
        workflows=workflows,
        sources=[source.status for source in sources],
        notes=list(_notes(site, sources, daemons)),
        holds=_holds(by_kind[QUEUE]),
    )
