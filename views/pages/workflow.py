"""A workflow's report: its figures, in the form that workflow.js reads. Times count from each workflow's origin."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from poolstream.core.workflows import statistics
from poolstream.core.workflows.model import Attempt, Workflow, between, decoded, family
from poolstream.core.workflows.statistics import JobRow
from poolstream.views.pages.shell import page
from poolstream.views.workflow import graphs
from poolstream.views.workflow.critical_path import Span, critical_paths, is_under_way, latest_time, seconds_by_cause
from poolstream.views.workflow.layout import laid_out

_ASSETS = (
    "workflow.css",
    "timeline.js",
    "workflow_tables.js",
    "workflow_graph.js",
    "workflow_charts.js",
    "workflow.js",
)
# There are many attempts, so each is a list, with these.
_ATTEMPT_FIELDS = (*JobRow._fields, "state", "under_way", "child", "condor_id", "bars", "states", "invocations")


def _rounded(values: Iterable[Any]) -> list[Any]:
    return [(int(v) if v.is_integer() else round(v, 3)) if type(v) is float else v for v in values]


def _environment(workflow: Workflow) -> dict[str, str]:
    """Under the names of Pegasus's braindump file."""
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
    return {name: value or "-" for name, value in facts.items() if value or workflow.measured}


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
    sizes = {"node_count": len(kinds), "edge_count": len(edges)}
    return graph._asdict() | laid_out(graph)._asdict() | sizes | {"groups": [g._asdict() for g in graph.groups]}


def _attempt(workflow: Workflow, attempt: Attempt, row: JobRow, origin: float, child: int | None) -> list[Any]:
    states = sorted((e.time, e.sequence, e.state) for events in attempt.states.values() for e in events)
    invocations = [invocation for _, invocation in sorted(attempt.invocations.items())]
    bars = attempt.bars(workflow.measured).items()
    return [
        *_rounded(row),
        attempt.state,
        is_under_way(workflow, attempt),
        child,
        attempt.submitting and attempt.submitting.condor_id,
        {name: _rounded((between(origin, start), length)) for name, (start, length) in bars if length is not None},
        [_rounded((state, time - origin)) for time, _, state in states],
        [_rounded((i.transformation, i.task, i.start - origin, i.duration, decoded(i.exit_code))) for i in invocations],
    ]


def _critical_path(spans: list[Span], origin: float, views: dict[str, int]) -> dict[str, Any]:
    by_job = defaultdict(list)
    for span in spans:
        by_job[span.workflow, span.job].append(span)
    steps = [
        {"view": views[workflow], "job": job, "seconds": seconds_by_cause(some)}
        | {"spans": [(span.start - origin, span.end - origin, span.cause) for span in some]}
        for (workflow, job), some in by_job.items()
    ]
    return {"seconds": seconds_by_cause(spans), "length": spans[-1].end - origin if spans else 0, "steps": steps}


def _view(workflows: list[Workflow], path: list[Span], views: dict[str, int]) -> dict[str, Any]:
    """Of the first workflow; the others are those below it."""
    workflow, plan = workflows[0], workflows[0].plan
    origin = path[0].start if path else min((start.time for start in workflow.starts), default=plan.time)
    return {
        "label": plan.label or plan.dag_file_name or workflow.id,
        "parent": views.get(plan.parent or "", 0) if views[workflow.id] else None,
        "state": workflow.state,
        "measured": workflow.measured,
        "origin": origin,
        "ended": workflow.ending and workflow.ending.time,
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


def report(workflows: list[Workflow], warning: str | None = None) -> bytes:
    """The first workflow is the top one."""
    by_id, paths = {workflow.id: workflow for workflow in workflows}, critical_paths(workflows)
    places = {name: index for index, name in enumerate(by_id)}
    parents = {workflows[0].id, *(workflow.plan.parent for workflow in workflows)}
    views = [_view(family(by_id, w) if w.id in parents else [w], paths[w.id], places) for w in workflows]
    data = {"now": latest_time(workflows), "warning": warning, "attempt_fields": _ATTEMPT_FIELDS, "views": views}
    return page(f"{views[0]['label']}: workflow report", data, _ASSETS)
