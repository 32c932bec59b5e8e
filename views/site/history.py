"""Overviews at even steps through a period, as series for charts."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from poolstream.views.site.model import (
    STATUSES,
    ChartSeries,
    Figure,
    Outage,
    Overview,
    PoolTotals,
    SiteHistory,
    SourceStatus,
)
from poolstream.views.site.overview import overview
from poolstream.views.site.point_book import PointBook

# The kind of a figure that is not charted. It says how well the list of groups was known.
_ALL_GROUPS = "groups"


class _Key(NamedTuple):
    """Names a series, as ChartSeries does. One with an empty name is a whole, and is not charted."""

    kind: str
    subject: str
    name: str


def _totals_figures(kind: str, totals: PoolTotals) -> Iterator[tuple[_Key, Figure]]:
    yield _Key(f"{kind} cores", totals.name, ""), totals.cores
    for state, cores in totals.cores_by_state.items():
        yield _Key(f"{kind} cores", totals.name, state), cores
    for status, jobs in totals.jobs.items():
        yield _Key(f"{kind} jobs", totals.name, status), jobs


def _figures(view: Overview) -> Iterator[tuple[_Key, Figure]]:
    if view.site:
        yield from _totals_figures("site", view.site)
    for pool in view.pools:
        yield from _totals_figures("pool", pool)
    if view.group_count:
        for status in STATUSES:
            # All groups' figures of one status have the same marks, so the first group stands for them.
            marks = view.groups[0].jobs[status] if view.groups else view.group_count
            yield _Key(_ALL_GROUPS, "", status), marks
    for group in view.groups:
        for status, jobs in group.jobs.items():
            yield _Key("group", group.name, status), jobs
    for share in view.shares:
        for name, figure in (("usage", share.usage), ("quota", share.quota), ("demand", share.demand)):
            yield _Key("share", f"{share.group} in {share.pool}", name), figure
    for daemon in view.daemons:
        subject = daemon.name if daemon.jobs else f"{daemon.name} in {daemon.pools[0]}"
        yield _Key("daemon", subject, daemon.kind), daemon.duty_cycle
    for manager in view.managers:
        for state, tasks in manager.tasks.items():
            yield _Key("manager", f"{manager.project} at {manager.endpoint}", state), tasks
    for workflow in view.workflows:
        for state, jobs in workflow.jobs.items():
            yield _Key("workflow", f"{workflow.label} {workflow.id}", state), jobs


def _implied_zero(key: _Key, sample: dict[_Key, Figure]) -> Figure | None:
    """A state or a group that is missing from a known whole is zero, and as trustworthy as that whole."""
    if key.kind == "group":
        whole = sample.get(_Key(_ALL_GROUPS, "", key.name))
    else:
        whole = sample.get(_Key(key.kind, key.subject, ""))
    if whole is None or whole.value is None:
        return None
    return Figure(0, whole.partial, whole.stale)


def _series(key: _Key, samples: list[dict[_Key, Figure]]) -> ChartSeries:
    series = ChartSeries(key.kind, key.subject, key.name, values=[], partial=[])
    for index, sample in enumerate(samples):
        figure = sample.get(key) or _implied_zero(key, sample)
        if figure is None or figure.stale:
            series.values.append(None)
            continue
        series.values.append(figure.value)
        if figure.partial:
            series.partial.append(index)
    return series


class _Outages:
    """Follows each source's state from one overview to the next."""

    def __init__(self) -> None:
        self.found: list[Outage] = []
        self._open: dict[tuple[str, str], Outage] = {}

    def note(self, sources: list[SourceStatus]) -> None:
        for status in sources:
            key = status.pool, status.source
            is_out = status.state in ("stale", "failed")
            if key in self._open and status.time != self._open[key].start:
                self._open.pop(key).end = status.time
            if is_out and status.time is not None and key not in self._open:
                self._open[key] = Outage(*key, status.time, None)
                self.found.append(self._open[key])


def history(book: PointBook, end: int) -> SiteHistory:
    """Sample the book from its start until `end`, about as often as its most frequent source was polled."""
    step = max(1, book.usual_gap() // book.step) * book.step
    start = math.ceil(book.first / book.step) * book.step
    times = [*range(start, end, step), end]
    samples = []
    outages = _Outages()
    for time in times:
        view = overview(book, time)
        samples.append(dict(_figures(view)))
        outages.note(view.sources)
    series = {}
    for sample in reversed(samples):  # so that the series are in the order of the last overview's rows
        for key in sample:
            if key.name and key.kind != _ALL_GROUPS and key not in series:
                series[key] = _series(key, samples)
    return SiteHistory(times, step, list(series.values()), outages=outages.found)
