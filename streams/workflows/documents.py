"""A workflow as documents. They depend on its events alone, and their ids have no time."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from poolstream.core.documents import Document, document_id
from poolstream.core.workflows import statistics
from poolstream.core.workflows.model import Job, Workflow
from poolstream.streams.workflows.totals import WorkflowTotals


def _document(workflow: Workflow, kind: str, identity: tuple[Any, ...], time: float | None, **attrs: Any) -> Document:
    plan = workflow.plan
    attrs = {"workflow": workflow.id, "root": plan.root, "label": plan.label, "user": plan.user} | attrs
    for name in ("started", "ended", "last_event"):
        if attrs.get(name):
            attrs[name] = int(attrs[name])
    known = {name: value for name, value in attrs.items() if value is not None and value != ""}
    return Document(document_id(kind, workflow.id, *identity), int(time or plan.time), known)


def workflow_document(workflow: Workflow, totals: WorkflowTotals) -> Document:
    """Return the document of a workflow. `totals` includes the workflows below it."""
    plan = workflow.plan
    ending = workflow.ending
    environment = "parent system submit_hostname submit_dir dag_file_name dax_version planner_version".split()
    counts = {}
    for what, row in totals.summary._asdict().items():
        for name, count in row._asdict().items():
            counts[f"{what}_{name}"] = count
    return _document(
        workflow,
        "workflow",
        (),
        None,
        **{name: getattr(plan, name) for name in environment},
        **counts,
        **totals.times._asdict(),
        is_root=plan.root == workflow.id,
        state=workflow.state,
        events_missing=workflow.events_missing or None,
        started=min((start.time for start in workflow.starts), default=None),
        ended=ending.time if ending else None,
        last_event=totals.last_event,
        restarts=totals.restarts,
        progress=totals.progress,
        mean_queue_time=totals.mean_queue_time,
    )


def attempt_documents(workflow: Workflow, job: Job) -> Iterator[Document]:
    for try_number, attempt in enumerate(job.tries, 1):
        main = min(attempt.main_invocations, key=lambda invocation: invocation.number, default=None)
        yield _document(
            workflow,
            "workflow_job",
            (job.name, attempt.number),
            attempt.start,
            **statistics.job_row(workflow, attempt, try_number)._asdict(),
            attempt=attempt.number,
            type=job.type,
            state=attempt.state,
            is_latest=try_number == len(job.attempts),
            started=attempt.start,
            ended=None if attempt.outcome is None else attempt.end,
            condor_id=attempt.submitting.condor_id if attempt.submitting else None,
            transformation=main.transformation if main else None,
            sub_workflow=attempt.child,
        )


def transformation_documents(workflow: Workflow) -> Iterator[Document]:
    by_name = defaultdict(list)
    for row in statistics.transformation_rows([workflow]):
        by_name[row.transformation].append(row)
    for name, rows in by_name.items():
        count = sum(row.invocations for row in rows)
        failed = [row for row in rows if not row.succeeded]
        seconds = sum(row.seconds.total for row in rows)
        yield _document(
            workflow,
            "workflow_transformation",
            (name,),
            None,
            transformation=name,
            invocations=count,
            succeeded=sum(row.invocations for row in rows if row.succeeded),
            failed=sum(row.invocations for row in failed),
            seconds_min=min(row.seconds.min for row in rows),
            seconds_max=max(row.seconds.max for row in rows),
            seconds_mean=seconds / count,
            seconds_total=seconds,
            failed_seconds_total=sum(row.seconds.total for row in failed),
            memory_mb_max=max((row.memory_mb.max for row in rows if row.memory_mb), default=None),
        )
