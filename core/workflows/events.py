"""A workflow's events, whichever files they were read from. As JSON they are the format on the bus.

Each states a fact, under an identity, so that hearing it again changes nothing. Exit codes are raw wait statuses:
512 is exit 2.
"""

from typing import Annotated, Literal

import msgspec

from poolstream.core.times import LATEST_TIME

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=2000)]
Text = Annotated[str, msgspec.Meta(max_length=8000)]
Time = Annotated[float, msgspec.Meta(ge=0, lt=LATEST_TIME)]
Amount = Annotated[float, msgspec.Meta(ge=-1e15, le=1e15)]
Number = Annotated[int, msgspec.Meta(ge=-(2**31), le=2**32)]

# The scripts' numbers as invocations.
PRE_SCRIPT = -1
POST_SCRIPT = -2
PRE_TRANSFORMATION = "dagman::pre"
POST_TRANSFORMATION = "dagman::post"
DAGMAN_TRANSFORMATION = "condor::dagman"
SUB_WORKFLOW_TYPES = ("dax", "dag")
# An end of an edge whose name begins so, and which is no declared job, is a join: each job before it is a parent of
# each job after it. That takes as many edges as there are jobs, and not one for each pair.
JOIN_PREFIX = "+join"


class _Event(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="event", gc=False):
    workflow: Name


class Planned(_Event, frozen=True, tag="planned"):
    """A workflow's first event. With "dagman" as its system, no wrapper has measured its jobs, and it has no tasks."""

    time: Time
    root: Name
    parent: Name | None = None
    system: Literal["pegasus", "dagman"] = "pegasus"
    label: Text = ""
    user: Text = ""
    submit_hostname: Text = ""
    submit_dir: Text = ""
    dag_file_name: Text = ""
    dax_version: Text = ""
    planner_version: Text = ""
    planner_arguments: str = ""
    grid_dn: Text = ""


class Started(_Event, frozen=True, tag="started"):
    time: Time
    restarts: Number


class Ended(_Event, frozen=True, tag="ended"):
    """With `events_missing`, the run's events stop before its end, which is known from another file."""

    time: Time
    restarts: Number
    status: Number | None = None
    events_missing: bool = False


class JobDeclared(_Event, frozen=True, tag="job"):
    job: Name
    type: Text = "compute"


class TaskDeclared(_Event, frozen=True, tag="task"):
    task: Name
    transformation: Text = ""
    type: Text = "compute"


class TaskMapped(_Event, frozen=True, tag="task_job"):
    task: Name
    job: Name


class JobEdge(_Event, frozen=True, tag="job_edge"):
    parent: Name
    child: Name


class TaskEdge(_Event, frozen=True, tag="task_edge"):
    parent: Name
    child: Name


class OfAttempt(_Event, frozen=True):
    job: Name
    attempt: Number  # counts over the whole workflow


class State(OfAttempt, frozen=True, tag="state"):
    """`state` is one of Pegasus's job states, such as SUBMIT. `sequence` orders those of one second."""

    state: Name
    time: Time
    sequence: Number = 0
    reason: Text | None = None  # of a hold


class Submitting(OfAttempt, frozen=True, tag="submitting"):
    site: Text | None = None
    condor_id: Text | None = None


class Placed(OfAttempt, frozen=True, tag="placed"):
    """Of an attempt's hosts, the first one with the latest time counts."""

    host: Name
    time: Time = 0


class Finished(OfAttempt, frozen=True, tag="finished"):
    """The job itself is over, or can't start."""

    exit_code: Number | None = None
    site: Text | None = None
    runtime: Amount | None = None
    multiplier: Number | None = None
    cluster_duration: Amount | None = None


class Judged(OfAttempt, frozen=True, tag="judged"):
    """The POST script's verdict."""

    exit_code: Number


class Spawned(OfAttempt, frozen=True, tag="spawned"):
    child: Name


class Invocation(OfAttempt, frozen=True, tag="invocation"):
    number: Number  # from 1, or PRE_SCRIPT or POST_SCRIPT
    transformation: Text
    start: Time
    duration: Amount
    exit_code: Number
    task: Name | None = None
    cpu_time: Amount | None = None
    cpu_share: Amount | None = None
    max_rss_kb: Amount | None = None


Event = (
    Planned | Started | Ended | JobDeclared | TaskDeclared | TaskMapped | JobEdge | TaskEdge
    | State | Submitting | Placed | Finished | Judged | Spawned | Invocation
)  # fmt: skip
