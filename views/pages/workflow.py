"""A workflow's report: its figures, in the form that workflow.js reads. Times count from each workflow's origin."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from poolstream.core.workflows import statistics
from poolstream.core.workflows.model import Attempt, Workflow, exit_code_of, family, seconds_between
from poolstream.core.workflows.statistics import JobRow
from poolstream.views.pages.shell import page
from poolstream.views.workflow import graphs
from poolstream.views.workflow.critical_path import Span, critical_paths, is_under_way, latest_time, seconds_by_cause
from poolstream.views.workflow.holds import holds_of, host_named_in, true_bars
from poolstream.views.workflow.layout import laid_out

ASSETS = (
    "workflow.css",
    "timeline.js",
    "workflow_tables.js",
    "workflow_graph.js",
    "workflow_charts.js",
    "workflow.js",
)
# There are many attempts, so each is a list, with these.
_ATTEMPT_FIELDS = (
    *JobRow._fields,
    "state",
    "under_way",
    "child",
    "condor_id",
    "bars",
    "states",
    "invocations",
    "holds",
)


def _rounded(values: Iterable[Any]) -> list[Any]:
    """Shorten the floats among the values, to keep the page small."""
    rounded = []
    for value in values:
        if type(value) is not float:
            rounded.append(value)
        elif value.is_integer():
            rounded.append(int(value))
        else:
            rounded.append(round(value, 3))
    return rounded


def _environment(workflow: Workflow) -> dict[str, str]:
    """Return who planned the run, where and how, under the names of Pegasus's braindump file."""
    plan = workflow.plan
    facts = {
        "dag_file_name": plan.dag_file_name,
        "wf_uuid": workflow.id,
        "submit_hostname": plan.submit_hostname,
        "dax_label": plan.label,
        "planner_version": plan.planner_version,
        "planner_arguments": plan.planner_arguments,
        "grid_dn": plan.grid_dn,
        "user": plan.user,
        "submit_dir": plan.submit_dir,
        "dax_version": plan.dax_version,
    }
    return {name: value or "-" for name, value in facts.items() if value or workflow.has_kickstart}


def _totals(workflows: list[Workflow]) -> dict[str, Any]:
    return {
        "summary": {name: counts._asdict() for name, counts in statistics.summary(workflows)._asdict().items()},
        "times": statistics.times(workflows)._asdict(),
        "restarts": sum(workflow.restarts for workflow in workflows),
        "transformations": [
            {"name": row.transformation, "succeeded": row.succeeded, "count": row.invocations, **row.seconds._asdict()}
            for row in statistics.transformation_rows(workflows)
        ],
    }


def _graph(kinds: dict[str, str], edges: set[tuple[str, str]]) -> dict[str, Any]:
    graph = graphs.collapsed(kinds, edges)
    return {
        **graph._asdict(),
        "groups": [group._asdict() for group in graph.groups],
        **laid_out(graph)._asdict(),
        "node_count": len(kinds),
        "edge_count": graphs.edge_count(kinds, edges),
    }


def _attempt(workflow: Workflow, attempt: Attempt, row: JobRow, origin: float, child: int | None) -> list[Any]:
    """Return an attempt's values, in the order of _ATTEMPT_FIELDS."""
    bars = {}
    for name, bar in true_bars(attempt, workflow.has_kickstart).items():
        if bar.length is not None:
            bars[name] = _rounded((seconds_between(origin, bar.start), bar.length))
    changes = sorted(attempt.changes_to(attempt.states))
    states = [_rounded((change.state, change.time - origin)) for change in changes]
    invocations = []
    for _, invocation in sorted(attempt.invocations.items()):
        start = invocation.start - origin
        exit_code = exit_code_of(invocation.exit_code)
        invocations.append(
            _rounded((invocation.transformation, invocation.task, start, invocation.duration, exit_code))
        )
    holds = holds_of(attempt)
    return [
        *_rounded(row._replace(host=row.host or host_named_in(holds))),
        attempt.state,
        is_under_way(workflow, attempt),
        child,
        attempt.submitting.condor_id if attempt.submitting else None,
        bars,
        states,
        invocations,
        [_rounded((hold.start - origin, seconds_between(hold.start, hold.end), hold.reason)) for hold in holds],
    ]


def _critical_path(spans: list[Span], origin: float, views: dict[str, int]) -> dict[str, Any]:
    by_job = defaultdict(list)
    for span in spans:
        by_job[span.workflow, span.job].append(span)
    steps = []
    for (workflow, job), job_spans in by_job.items():
        stretches = [(span.start - origin, span.end - origin, span.cause) for span in job_spans]
        steps.append({"view": views[workflow], "job": job, "seconds": seconds_by_cause(job_spans), "spans": stretches})
    return {"seconds": seconds_by_cause(spans), "length": spans[-1].end - origin if spans else 0, "steps": steps}


def _view(workflows: list[Workflow], path: list[Span], views: dict[str, int]) -> dict[str, Any]:
    """Return what the page shows of the first workflow. The others are those below it."""
    workflow = workflows[0]
    plan = workflow.plan
    origin = path[0].start if path else min((start.time for start in workflow.starts), default=plan.time)
    return {
        "label": plan.label or plan.dag_file_name or workflow.id,
        "parent": views.get(plan.parent or "", 0) if views[workflow.id] else None,
        "state": workflow.state,
        "measured": workflow.has_kickstart,
        "origin": origin,
        "ended": workflow.ending.time if workflow.ending else None,
        "environment": _environment(workflow),
        "own": _totals([workflow]),
        "all": _totals(workflows) if len(workflows) > 1 else None,
        "jobs": [(job.name, job.is_sub_workflow) for job in workflow.jobs.values()],
        "tasks": [(name, kind, workflow.job_of_task.get(name)) for name, kind in graphs.task_kinds(workflow).items()],
        "attempts": [
            _attempt(workflow, attempt, row, origin, views.get(attempt.child or ""))
            for attempt, row in statistics.job_rows(workflow)
        ],
        "task_graph": _graph(graphs.task_kinds(workflow), workflow.task_edges),
        "job_graph": _graph(graphs.job_kinds(workflow), workflow.job_edges),
        "path": _critical_path(path, origin, views),
    }


def report_data(workflows: list[Workflow], warning: str | None = None) -> dict[str, Any]:
    """Return what workflow.js shows, with a view for each workflow. The first workflow is the top one."""
    if workflows[0].events_missing:
        warning = "the events end before the run did, so the figures are low, and the critical path is not the run's"
    by_id = {workflow.id: workflow for workflow in workflows}
    view_numbers = {workflow_id: number for number, workflow_id in enumerate(by_id)}
    paths = critical_paths(workflows)
    parents = {workflow.plan.parent for workflow in workflows}
    parents.add(workflows[0].id)
    views = []
    for workflow in workflows:
        # Finding a family takes a pass over all workflows, so it is skipped for those with no children.
        members = family(by_id, workflow) if workflow.id in parents else [workflow]
        views.append(_view(members, paths[workflow.id], view_numbers))
    return {"now": latest_time(workflows), "warning": warning, "attempt_fields": _ATTEMPT_FIELDS, "views": views}


def report(workflows: list[Workflow], warning: str | None = None) -> bytes:
    data = report_data(workflows, warning)
    return page(f"{data['views'][0]['label']}: workflow report", data, [*ASSETS, "workflow_report.js"])
