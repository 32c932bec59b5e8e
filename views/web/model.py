"""What each page gets as JSON. Times are epoch seconds, and None is unknown."""

from typing import Any

from msgspec import Struct

from poolstream.views.jobs.hosts.answer import HostAnswer
from poolstream.views.jobs.story.model import Story
from poolstream.views.jobs.waste.model import Waste
from poolstream.views.site.model import Manager, Number, Overview, SiteHistory
from poolstream.views.site.troubles import Trouble


class Window(Struct):
    """The time that a page is about."""

    start: int
    end: int
    at: int  # the moment of its tables
    now: int
    first: int | None  # the archive's first poll
    last: int | None
    is_live: bool  # it follows the present
    is_stale: bool  # the archive should have newer polls than it has


class Page(Struct):
    kind: str
    site: str
    title: str
    window: Window
    refresh_seconds: int


class Line(Struct):
    label: str
    values: list[float | None]
    partial: list[int]  # the indices of the values that lack some polls or daemons


class Summary(Struct):
    """Of one line's samples."""

    label: str
    at: float | None  # the sample of the page's moment
    min: float
    mean: float
    max: float


class Chart(Struct):
    name: str
    kind: str
    unit: str
    times: list[int]  # each sample is the mean of the step that ends then
    step: int
    lines: list[Line]  # the highest
    summaries: list[Summary]
    line_count: int


class Usage(Struct):
    """Of the jobs that finished in the range."""

    name: str | None
    jobs: int
    core_hours: float | None
    lost_core_hours: float | None
    gpu_hours: float | None
    cpu_efficiency: float | None


class JobLine(Struct):
    global_id: str
    owner: str | None
    batch: str | None
    state: str | None  # its status, or its outcome
    time: int | None  # since which it has been so
    cores: Number | None
    host: str | None
    detail: str | None


class SitePage(Struct):
    page: Page
    troubles: list[Trouble]
    notes: list[str]
    overview: Overview
    history: SiteHistory


class UsagePage(Struct):
    page: Page
    usage: list[Usage]


class WastePage(Struct):
    page: Page
    waste: Waste
    advice: list[list[str]]  # for each of its rows


class GroupPage(Struct):
    page: Page
    history: SiteHistory  # with only this group's series


class UserPage(Struct):
    page: Page
    finished: list[JobLine]  # the last ones


class JobPage(Story):
    page: Page


class HostPage(HostAnswer):
    page: Page


class Reason(Struct):
    cause: str
    text: str
    jobs: int
    example: str  # a GlobalJobId


class QueuePage(Struct):
    """Some jobs in the queues at the moment, and why those wait that do."""

    page: Page
    polled: int | None
    by_status: dict[str, int]
    jobs: list[JobLine]  # the first ones
    verdict: str
    reasons: list[Reason]
    why: dict[str, Any] | None  # for one job: as `why --format json` has it
    unknowns: list[str]


class ManagerPage(Struct):
    page: Page
    manager: Manager | None  # None if no catalog listed it at the moment
    troubles: list[Trouble]
    charts: dict[str, Chart]


class WorkflowPage(Struct):
    page: Page
    view: int  # of the report: the workflow that was asked for
    report: dict[str, Any]


class MetricName(Struct):
    name: str
    kinds: list[str]
    unit: str
    description: str


class MetricsPage(Struct):
    page: Page
    metrics: list[MetricName]


class MetricPage(Struct):
    page: Page
    metric: MetricName
    splits: list[str]  # what it can be split by
    by: str
    combine: str
    chart: Chart
    counted_again: list[str]  # the first few daemons that several pools list, and that a sum has once for each
    texts: list[tuple[str, str, str]]  # of an `info` metric at the moment: each pool, machine and value


class Match(Struct):
    kind: str  # of page
    name: str
    label: str
    detail: str = ""


class SearchPage(Struct):
    page: Page
    query: str
    matches: list[Match]
