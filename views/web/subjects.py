"""The pages of the site, and of a pool, a group, a user, a job, a host and a manager."""

import msgspec

from poolstream.core.config_values import DAY
from poolstream.core.errors import SetupError
from poolstream.core.usage import NAMED_GROUPINGS, UsageRequest
from poolstream.sinks.archive.database import literal
from poolstream.sinks.archive.results.documents import JOBS
from poolstream.sinks.archive.usage import ArchiveUsage
from poolstream.views.jobs.hosts.answer import UnknownHost, about_host
from poolstream.views.jobs.hosts.black_holes import black_holes_at
from poolstream.views.jobs.naming import AmbiguousJob, parse_job_name
from poolstream.views.jobs.story.finding import UnknownJob, find_job
from poolstream.views.jobs.story.telling import host_of, tell
from poolstream.views.jobs.waste.model import Waste
from poolstream.views.jobs.waste.sums import archived_waste
from poolstream.views.jobs.waste.text import advice_of
from poolstream.views.site.model import Overview, SiteHistory
from poolstream.views.site.pool import NO_GROUP
from poolstream.views.site.troubles import Trouble, other_notes, troubles_in
from poolstream.views.web.metrics import chart_of
from poolstream.views.web.model import (
    GroupPage,
    HostPage,
    JobLine,
    JobPage,
    ManagerPage,
    PoolPage,
    SitePage,
    Usage,
    UserPage,
)
from poolstream.views.web.visit import SAMPLES, NotFound, Visit

_MOST_ROWS = 1000
_MOST_JOBS = 500
_LONGEST_HOST_PERIOD = 31 * DAY
_MANAGER_CHARTS = {
    "Tasks": ("cctools.manager.tasks", "gauge", "state"),
    "Tasks a second": ("cctools.manager.task_events", "rate", "event"),
    "Workers": ("cctools.manager.workers", "gauge", "state"),
    "Cores": ("cctools.manager.cores", "gauge", "measure"),
    "Tasks by category": ("cctools.category.tasks", "gauge", "category"),
}


def _site_parts(visit: Visit) -> tuple[list[Trouble], list[str], Overview, SiteHistory]:
    window = visit.window
    view = visit.points.overview(window.at, since=window.start)
    view.black_holes = black_holes_at(visit.records, window.at)
    history = visit.points.history(window.start, window.end, SAMPLES)
    return troubles_in(view), other_notes(view), view, history


def site_page(visit: Visit) -> SitePage:
    return SitePage(visit.page("site", visit.site.name), *_site_parts(visit))


def _usage(visit: Visit, by: str, condition: str = "true") -> list[Usage]:
    request = UsageRequest((visit.window.start, visit.window.end + 1), (NAMED_GROUPINGS[by],), tuple(visit.pools))
    rows = []
    for row in ArchiveUsage(visit.archive, visit.site.maker.lists, condition).rows(request):
        sums = row.sums
        name = None if row.key[0] is None else str(row.key[0])
        rows.append(
            Usage(name, sums.jobs, sums.core_hours, sums.evicted_core_hours, sums.gpu_hours, sums.cpu_efficiency)
        )
    return sorted(rows, key=lambda row: (-(row.core_hours or 0), row.name or ""))


def pool_page(visit: Visit, name: str) -> PoolPage:
    if name not in visit.pool_names():
        raise NotFound(f"there is no pool {name}")
    visit = visit.of_pool(name)
    return PoolPage(visit.page("pool", f"Pool {name}"), *_site_parts(visit), _usage(visit, "user"))


def _waste(visit: Visit, by: str, condition: str) -> tuple[Waste, list[list[str]]]:
    waste = archived_waste(visit.records, [by], visit.window.start, visit.window.end + 1, condition)
    del waste.rows[_MOST_ROWS:]
    return waste, list(map(advice_of, waste.rows))


def group_page(visit: Visit, name: str) -> GroupPage:
    condition = '"group" IS NULL' if name == NO_GROUP else f'lower("group") = {literal(name.lower())}'
    having = {"group": name}
    jobs = chart_of(visit, "htcondor.queue.jobs", "gauge", "status", having=having)
    if not jobs.lines:
        jobs = chart_of(visit, "htcondor.submitters.jobs", "gauge", "status", having=having)
    shares = {}
    for figure in ("usage", "quota", "demand"):
        shares[figure] = chart_of(visit, f"htcondor.group.{figure}", "gauge", "pool", having=having)
    usage = _usage(visit, "user", condition)
    return GroupPage(visit.page("group", f"Group {name}"), jobs, shares, usage, *_waste(visit, "user", condition))


def user_page(visit: Visit, name: str) -> UserPage:
    condition = f"Owner = {literal(name)}"
    query = f"""
        SELECT GlobalJobId, JobBatchName, coalesce(outcome, status) AS state, time, cores, LastRemoteHost,
            CASE WHEN outcome = 'removed' THEN coalesce(LastHoldReason, RemoveReason)
                WHEN outcome = 'failed' AND ExitBySignal THEN 'signal ' || ExitSignal::BIGINT
                WHEN outcome = 'failed' THEN 'exit code ' || ExitCode::BIGINT END AS detail
        FROM {visit.records.view(JOBS, visit.window.start, visit.window.end + 1)}
        WHERE {condition} AND GlobalJobId IS NOT NULL ORDER BY time DESC, GlobalJobId LIMIT {_MOST_JOBS}"""
    finished = []
    for row in visit.records.rows(query):
        job = JobLine(
            global_id=row["GlobalJobId"],
            owner=name,
            batch=row.get("JobBatchName"),
            state=row.get("state"),
            time=row["time"],
            cores=row.get("cores"),
            host=host_of(row.get("LastRemoteHost")),
            detail=row.get("detail"),
        )
        finished.append(job)
    usage = _usage(visit, "group", condition)
    return UserPage(visit.page("user", f"User {name}"), usage, *_waste(visit, "batch", condition), finished)


def job_page(visit: Visit, name: str) -> JobPage:
    try:
        story = tell(find_job(visit.records, parse_job_name(name)))
    except AmbiguousJob:
        raise SetupError(f"{name} fits several jobs; a search for it lists them") from None
    except (UnknownJob, SetupError) as error:
        raise NotFound(str(error)) from None
    return JobPage(**msgspec.structs.asdict(story), page=visit.page("job", f"Job {story.id}"))


def host_page(visit: Visit, name: str) -> HostPage:
    window = visit.window
    start = min(window.at, max(window.start, window.at - _LONGEST_HOST_PERIOD))
    try:
        answer = about_host(visit.records, name, start, window.at)
    except UnknownHost as error:
        raise NotFound(str(error)) from None
    if start > window.start:
        answer.unknowns.append("What happened over 31 days before the moment. An earlier moment shows that.")
    return HostPage(**msgspec.structs.asdict(answer), page=visit.page("host", answer.host))


def manager_page(visit: Visit, endpoint: str) -> ManagerPage:
    view = visit.points.overview(visit.window.at)
    manager = next((manager for manager in view.managers if manager.endpoint == endpoint), None)
    charts = {title: chart_of(visit, *what, having={"machine": endpoint}) for title, what in _MANAGER_CHARTS.items()}
    cores = charts["Cores"]
    cores.lines = [line for line in cores.lines if line.label != "capacity"]  # an estimate, which dwarfs the others
    cores.line_count = len(cores.lines)
    if manager is None and not any(chart.lines for chart in charts.values()):
        raise NotFound(f"no catalog listed a manager at {endpoint} in this range")
    troubles = [trouble for trouble in troubles_in(view) if (trouble.kind, trouble.name) == ("manager", endpoint)]
    title = f"Manager {manager.project if manager else endpoint}"
    return ManagerPage(visit.page("manager", title), manager, troubles, charts)
