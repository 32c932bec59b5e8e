"""The attributes of workflows' documents, and their types."""

from itertools import product

from poolstream.core.workflows.statistics import Counts, Times, WorkflowSummary


def _typed(**names_by_type: str) -> dict[str, str]:
    """Return each attribute's type, given the attributes of each type with spaces between them."""
    types = {}
    for type_name, names in names_by_type.items():
        for name in names.split():
            types[name] = type_name
    return types


_COUNTS = " ".join(f"{what}_{count}" for what, count in product(WorkflowSummary._fields, Counts._fields))
_SPREADS = "seconds_min seconds_max seconds_mean seconds_total failed_seconds_total memory_mb_max"
_OWNER = _typed(string="workflow root label user")

WORKFLOW_TYPES = {
    "workflow": _OWNER
    | _typed(
        string="parent system state submit_hostname submit_dir dag_file_name dax_version planner_version",
        boolean="is_root events_missing",
        time="started ended last_event",
        number=f"{_COUNTS} {' '.join(Times._fields)} restarts progress mean_queue_time",
    ),
    "workflow_job": _OWNER
    | _typed(
        string="job type state site host condor_id transformation sub_workflow",
        boolean="is_latest",
        time="started ended",
        number="""attempt try_number kickstart multiplier kickstart_multiplied cpu_time post_time queue_time
        resource_time runtime seqexec seqexec_delay exit_code""",
    ),
    "workflow_transformation": _OWNER
    | _typed(string="transformation", number=f"invocations succeeded failed {_SPREADS}"),
}
