"""A workflow's report, from the events in the archive's raw log."""

from poolstream.core.config_values import DAY
from poolstream.core.raw import WORKFLOW, Header, Part
from poolstream.core.workflows.messages import events_in, source_of
from poolstream.sinks.archive.days import day_of
from poolstream.sinks.archive.results.documents import WORKFLOWS
from poolstream.streams.workflows.fold import Fold
from poolstream.views.pages.workflow import report_data
from poolstream.views.web.model import WorkflowPage
from poolstream.views.web.visit import NotFound, Visit


def _fold(visit: Visit, pool: str, root: str, started: int, until: int) -> Fold:
    """Fold the run's last chain of polls up to a time. One lasts a day at most, and begins with all events."""
    archive = visit.archive
    source = source_of(root)
    source_days = [day for day in archive.source_days([pool]) if day.source == f"{WORKFLOW}@"]
    source_days = [day for day in source_days if day_of(max(0, started - DAY)) <= day.day <= day_of(until)]
    parts: list[Part] = []
    since = None

    def is_of_the_chain(header: Header) -> bool:
        return header.source == source and header.time <= until and since in (None, header.since)

    for source_day in reversed(source_days):
        day = archive.raw_day(source_day)
        headers = [entry.header for entry in day.entries if is_of_the_chain(entry.header)]
        if not headers:
            continue
        since = headers[-1].since
        parts[:0] = day.parts(archive.database, is_wanted=is_of_the_chain)
        if any(header.sequence == 0 and header.since == since for header in headers):
            break
    fold = Fold()
    for part in parts:
        if not part.header.last:
            fold.add(events_in(part))
    return fold


def workflow_page(visit: Visit, workflow: str) -> WorkflowPage:
    """A run that was found only after the page's moment shows as it is now."""
    query = f"SELECT pool, root, started FROM {visit.records.view(WORKFLOWS)} WHERE workflow = $id"
    for row in visit.records.rows(query, id=workflow):
        for until in (visit.window.at, max(visit.window.now, visit.window.last or 0)):
            fold = _fold(visit, row["pool"], row["root"], row.get("started", 0), until)
            if workflow in fold.workflows:
                workflows = fold.family(fold.workflows.get(row["root"]) or fold.workflows[workflow])
                report = report_data(workflows)
                view = [one.id for one in workflows].index(workflow)
                return WorkflowPage(visit.page("workflow", f"Workflow {report['views'][view]['label']}"), view, report)
    raise NotFound(f"the archive has no events of a workflow {workflow}")
