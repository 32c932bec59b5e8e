"""The pages of the site, and of a pool, a group, a user, a job, a host and a manager."""

import msgspec

from poolstream.core.config_values import DAY
from poolstream.core.errors import SetupError
from poolstream.sinks.archive.database import literal
from poolstream.sinks.archive.results.documents import JOBS
from poolstream.views.jobs.hosts.answer import UnknownHost, about_host
from poolstream.views.jobs.hosts.black_holes import black_holes_at
from poolstream.views.jobs.naming import AmbiguousJob, parse_job_name
from poolstream.views.jobs.story.finding import UnknownJob, find_job
from poolstream.views.jobs.story.telling import host_of, tell
from poolstream.views.site.model import ChartSeries, Overview, SiteHistory
from poolstream.views.site.troubles import Trouble, other_notes, troubles_in
from poolstream.views.web.charts import chart_of, rows_for_charts
from poolstream.views.web.model import (
    GroupPage,
    HostPage,
    JobLine,
    JobPage,
    ManagerPage,
    SitePage,
    UserPage,
)
from poolstream.views.web.visit import SAMPLES, NotFound, Visit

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


def pool_page(visit: Visit, name: str) -> SitePage:
    if name not in visit.site.config.pools and name not in visit.pool_names():
        raise NotFound(f"there is no pool {name}")
    visit = visit.of_pool(name)
    return SitePage(visit.page("pool", f"Pool {name}"), *_site_parts(visit))


def _is_of_group(series: ChartSeries, name: str) -> bool:
    if series.kind == "share":
        group, _, _pool = series.subject.rpartition(" in ")
        return group.lower() == name.lower()
    return series.kind == "group" and series.subject.lower() == name.lower()


def group_page(visit: Visit, name: str) -> GroupPage:
    """Its charts are the site's, in which a schedd counts once, from its queue or else from its submitters."""
    history = visit.points.history(visit.window.start, visit.window.end, SAMPLES)
    history.series = [series for series in history.series if _is_of_group(series, name)]
    return GroupPage(visit.page("group", f"Group {name}"), history)


def user_page(visit: Visit, name: str) -> UserPage:
    query = f"""
        SELECT GlobalJobId, JobBatchName, coalesce(outcome, status) AS state, time, cores, LastRemoteHost,
            CASE WHEN outcome = 'removed' THEN coalesce(LastHoldReason, RemoveReason)
                WHEN outcome = 'failed' AND ExitBySignal THEN 'signal ' || ExitSignal::BIGINT
                WHEN outcome = 'failed' THEN 'exit code ' || ExitCode::BIGINT END AS detail
        FROM {visit.records.view(JOBS, visit.window.start, visit.window.end + 1)}
        WHERE Owner = {literal(name)} AND GlobalJobId IS NOT NULL ORDER BY time DESC, GlobalJobId LIMIT {_MOST_JOBS}"""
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
    return UserPage(visit.page("user", f"User {name}"), finished)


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
    rows = rows_for_charts(visit, [metric for metric, _, _ in _MANAGER_CHARTS.values()])
    # Several pools may ask one catalog, and each then has the manager's points.
    query = f"SELECT mode(pool) FROM {rows} WHERE machine = {literal(endpoint)}"
    [(pool,)] = visit.archive.database.execute(query).fetchall()
    having = {"machine": endpoint, "pool": pool or ""}
    charts = {title: chart_of(visit, rows, *what, having=having) for title, what in _MANAGER_CHARTS.items()}
    cores = charts["Cores"]
    cores.lines = [line for line in cores.lines if line.label != "capacity"]  # an estimate, which dwarfs the others
    cores.line_count = len(cores.lines)
    if manager is None and not any(chart.lines for chart in charts.values()):
        raise NotFound(f"no catalog listed a manager at {endpoint} in this range")
    troubles = [trouble for trouble in troubles_in(view) if (trouble.kind, trouble.name) == ("manager", endpoint)]
    title = f"Manager {manager.project if manager else endpoint}"
    return ManagerPage(visit.page("manager", title), manager, troubles, charts)
