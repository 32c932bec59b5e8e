"""Overviews at even steps through a period, as series for charts."""

from collections.abc import Iterator

from poolstream.views.site.model import STATUSES, UNKNOWN, ChartSeries, Figure, Overview, PoolTotals, SiteHistory
from poolstream.views.site.overview import overview
from poolstream.views.site.point_book import PointBook

_Key = tuple[str, str, str]  # a Series' kind, subject and name


def _of_totals(kind: str, totals: PoolTotals) -> Iterator[tuple[_Key, Figure]]:
    yield (f"{kind} cores", totals.name, ""), totals.cores
    yield from (((f"{kind} cores", totals.name, state), cores) for state, cores in totals.cores_by_state.items())
    yield from (((f"{kind} jobs", totals.name, status), jobs) for status, jobs in totals.jobs.items())


def _figures(view: Overview) -> Iterator[tuple[_Key, Figure]]:
    for kind, some in (("site", [view.site] if view.site else []), ("pool", view.pools)):
        yield from (figure for totals in some for figure in _of_totals(kind, totals))
    for status in STATUSES if view.group_count else ():
        yield ("groups", "", status), view.groups[0].jobs[status] if view.groups else view.group_count or UNKNOWN
    for group in view.groups:
        yield from ((("group", group.name, status), jobs) for status, jobs in group.jobs.items())
    for daemon in view.daemons:
        subject = daemon.name if daemon.jobs else f"{daemon.name} in {daemon.pools[0]}"
        yield ("daemon", subject, daemon.kind), daemon.duty_cycle
    for manager in view.managers:
        subject = f"{manager.project} at {manager.endpoint}"
        yield from ((("manager", subject, name), tasks) for name, tasks in manager.tasks.items())
    for workflow in view.workflows:
        subject = f"{workflow.label} {workflow.id}"
        yield from ((("workflow", subject, state), jobs) for state, jobs in workflow.jobs.items())


def _in_absence(key: _Key, figures: dict[_Key, Figure]) -> Figure | None:
    """A state or a group that is missing from a known whole is zero, and as trustworthy as that whole."""
    kind, subject, name = key
    whole = figures.get(("groups", "", name) if kind == "group" else (kind, subject, ""))
    return Figure(0, whole.partial, whole.stale) if whole and whole.value is not None else None


def history(book: PointBook, end: int) -> SiteHistory:
    step = max(book.step, book.usual_gap() // book.step * book.step)
    times = [*range(-(-book.first // book.step) * book.step, end, step), end]
    samples = [dict(_figures(overview(book, time))) for time in times]
    series = []
    for key in dict.fromkeys(key for sample in reversed(samples) for key in sample if key[2] and key[0] != "groups"):
        figures = [sample.get(key) or _in_absence(key, sample) for sample in samples]
        values = [figure.value if figure and not figure.stale else None for figure in figures]
        partial = [index for index, figure in enumerate(figures) if figure and figure.partial and not figure.stale]
        series.append(ChartSeries(*key, values, partial))
    return SiteHistory(times, step, series)
