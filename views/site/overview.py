"""From points to an overview. Like the engine, it reads no clock, network or file."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from poolstream.core.raw import CATALOG, COLLECTOR, QUEUE, WORKFLOWS, is_workflow
from poolstream.views.site.model import UNKNOWN, Daemon, Figure, Manager, Note, Number, Overview, WorkflowStatus, total
from poolstream.views.site.point_book import MEMORY, Frame, PointBook, SourceAtTime, first_names
from poolstream.views.site.totals import Site

# All three, since naming any definitions switches the default packs off.
_REMEDY = "name builtin:htcondor, builtin:cctools and builtin:view in definitions.paths, for `produce` and `stream`"
_WORKFLOW_JOBS = {
    "waiting": ("waiting", "pre_script"),
    "idle": ("idle",),
    "running": ("running", "post_script"),
    "held": ("held",),
    "succeeded": ("succeeded",),
    "failed": ("failed",),
}


def _managers_of(catalog: SourceAtTime, frame: Frame) -> Iterator[Manager]:
    tasks = frame.by("cctools.manager.tasks", "state")
    tasks |= frame.by("cctools.manager.task_events", "event")
    workers = frame.by("cctools.manager.workers_connected")
    cores = frame.by("cctools.manager.cores", "measure")
    troubles = defaultdict(set)
    for metric in ("cctools.manager.diagnosis", "cctools.category.diagnosis"):
        for endpoint, labels, holds in frame.rows(metric):
            troubles[endpoint].update([labels.get("diagnosis", "")] if holds else [])
    for endpoint, labels, up in frame.rows("cctools.manager.up"):
        yield Manager(
            labels.get("project", ""),
            labels.get("owner", ""),
            endpoint,
            catalog.status.pool,
            catalog.stale,
            sorted(troubles[endpoint]) if up else ["silent"],
            {name: catalog.figure(tasks.get((name, endpoint))) for name in ("waiting", "running", "done", "failed")},
            catalog.figure(workers.get(("", endpoint))),
            catalog.figure(cores.get(("total", endpoint))),
            catalog.figure(cores.get(("in_use", endpoint))),
        )


def _managers(catalogs: list[SourceAtTime]) -> list[Manager]:
    """One that the catalogs of two pools list counts once."""
    found = [manager for catalog in catalogs if catalog.frame for manager in _managers_of(catalog, catalog.frame)]
    best_last = sorted(found, key=lambda manager: (not manager.stale, "silent" not in manager.troubles))
    once = {manager.endpoint: manager for manager in best_last}.values()
    return sorted(once, key=lambda m: (not m.troubles, -(m.tasks["running"].value or 0), m.project, m.endpoint))


def _lacks_cctools(catalog: SourceAtTime) -> bool:
    """An empty catalog gives no points either, but has no ads."""
    frame = catalog.frame
    if frame is None or "cctools.manager.up" in frame.points or "cctools.factory.up" in frame.points:
        return False
    return bool(frame.one("poolstream.source.ads"))


def _workflow(run: SourceAtTime, frame: Frame) -> WorkflowStatus:
    [(_, labels, running), *_] = frame.rows("workflow.running")
    stale, progress = run.stale and not run.ended, frame.one("workflow.progress")
    jobs = {found.get("state"): value for _, found, value in frame.rows("workflow.jobs")}
    retries = {found.get("what"): value for _, found, value in frame.rows("workflow.retries")}
    state: Literal["running", "done", "failed", "not running"] = (
        "running" if running else "done" if progress == 1 else "failed" if jobs.get("failed") else "not running"
    )

    def figure(value: Number | None) -> Figure:
        return UNKNOWN if value is None else Figure(value, stale=stale)

    return WorkflowStatus(
        labels.get("label", ""),
        labels.get("user", ""),
        labels.get("workflow", ""),
        run.status.pool,
        stale,
        state,
        figure(progress),
        {name: figure(sum(jobs.get(part, 0) for part in parts)) for name, parts in _WORKFLOW_JOBS.items()},
        figure(retries.get("jobs")),
    )


def _workflows(runs: list[SourceAtTime], since: int, with_ended: bool) -> list[WorkflowStatus]:
    shown = (run for run in runs if with_ended or not run.ended)
    found = [_workflow(run, run.frame) for run in shown if run.frame and run.frame.time >= since]
    once = {workflow.id: workflow for workflow in sorted(found, key=lambda workflow: not workflow.stale)}.values()
    order = ("running", "failed", "not running", "done")
    return sorted(once, key=lambda w: (order.index(w.state), not w.jobs["held"].value, w.label, w.id))


def _count(sources: list[SourceAtTime], rows: int) -> Figure | None:
    """Say how far a list that is made of these sources can be trusted."""
    known = total(
        [
            Figure(0, source.status.state == "partial", source.stale)
            if source.frame and not (source.status.source == CATALOG and _lacks_cctools(source))
            else UNKNOWN
            for source in sources
        ]
    )
    if not sources:
        return Figure(rows) if rows else None
    return Figure(rows, known.partial, known.stale) if known.value is not None or rows else UNKNOWN


def _notes(site: Site, sources: list[SourceAtTime], daemons: list[Daemon]) -> Iterator[Note]:
    for status in (source.status for source in sources if source.status.problem):
        yield Note("warning", f"{status.pool}/{status.source}: {status.problem}")
    for what, pools in (
        ("cores or jobs", [p.name for p in site.pools if p.standing.frame and not p.has_cores]),
        ("managers", [s.status.pool for s in sources if s.status.source == CATALOG and _lacks_cctools(s)]),
    ):
        if pools:
            yield Note("warning", f"{first_names(pools)}: no points on {what}; {_REMEDY}")
    lost = [one.name for one in daemons if one.jobs and not {"silent", "gone"}.isdisjoint(one.troubles)]
    if lost:
        yield Note("warning", f"no current count of the jobs of {first_names(lost)}")
    if site.ungrouped:
        yield Note("info", f"the groups lack the jobs of {first_names(site.ungrouped)}; poll the queues, or {_REMEDY}")
    if site.flocking_beyond:
        yield Note("info", f"the groups lack jobs in other pools, of {first_names(site.flocking_beyond)}")
    flocking = [daemon for daemon in daemons if len(daemon.pools) > 1]
    if len(flocking) == 1:
        name, pools = flocking[0].name, flocking[0].pools
        yield Note("info", f"{name} reports to {' and '.join(pools)}; the site counts its jobs once")
    elif flocking:
        yield Note("info", f"{len(flocking)} schedds report to several pools; the site counts their jobs once")


def overview(book: PointBook, now: int, since: int | None = None) -> Overview:
    """With `since`, the workflows that have ended since then are listed too."""
    kinds: dict[str, list[SourceAtTime]] = defaultdict(list)
    for key in book.sources():
        kinds["" if is_workflow(key[1]) else key[1]].append(book.standing(key, now))
    site, sources = Site(kinds[COLLECTOR], kinds[QUEUE]), [one for kind in kinds if kind for one in kinds[kind]]
    sources.sort(key=lambda source: (source.status.pool, source.status.source != COLLECTOR))
    whole, pools = site.totals()
    (group_count, groups), daemons, managers = site.groups(), site.daemons(), _managers(kinds[CATALOG])
    workflows = _workflows(kinds[""], now - MEMORY if since is None else since, with_ended=since is not None)
    shares = [share for share in site.shares if share.usage.value or share.demand.value or share.quota.value]
    return Overview(
        now,
        whole if pools else None,
        pools,
        group_count if pools else None,
        groups,
        sorted(shares, key=lambda share: (-(share.demand.value or 0), share.group, share.pool)),
        daemons,
        _count(kinds[CATALOG], len(managers)),
        managers,
        _count(kinds[WORKFLOWS], len(workflows)),
        workflows,
        [source.status for source in sources],
        list(_notes(site, sources, daemons)),
    )
