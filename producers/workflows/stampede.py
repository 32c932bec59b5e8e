"""From monitord's Stampede events to ours. Job output and arguments are never taken."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from poolstream.core.times import LATEST_TIME
from poolstream.core.workflows import events
from poolstream.core.workflows.events import Event

Fields = dict[str, Any]  # under the names of the bp form, such as job_inst.id

_NOTHING = (None, "None", "")
# For each event of an attempt, its state; and where that differs, the state after a status of -1.
_STATES = {
    "pre.start": ("PRE_SCRIPT_STARTED",),
    "pre.term": ("PRE_SCRIPT_TERMINATED",),
    "pre.end": ("PRE_SCRIPT_SUCCESS", "PRE_SCRIPT_FAILED"),
    "submit.end": ("SUBMIT", "SUBMIT_FAILED"),
    "grid.submit.end": ("GRID_SUBMIT", "GRID_SUBMIT_FAILED"),
    "globus.submit.end": ("GLOBUS_SUBMIT", "GLOBUS_SUBMIT_FAILED"),
    "main.start": ("EXECUTE",),
    "main.term": ("JOB_TERMINATED", "JOB_EVICTED"),
    "main.end": ("JOB_SUCCESS", "JOB_FAILURE"),
    "post.start": ("POST_SCRIPT_STARTED",),
    "post.term": ("POST_SCRIPT_TERMINATED",),
    "post.end": ("POST_SCRIPT_SUCCESS", "POST_SCRIPT_FAILED"),
    "held.start": ("JOB_HELD",),
    "held.end": ("JOB_RELEASED",),
    "image.info": ("IMAGE_SIZE",),
    "abort.info": ("JOB_ABORTED",),
}


class BadEvent(ValueError):
    """A field is missing or has no valid value. The message quotes none, since the file may not be the user's."""


def _bad_field(fields: Fields, name: str, expected: str) -> BadEvent:
    if fields.get(name) in _NOTHING:
        return BadEvent(f"its {name} is missing")
    return BadEvent(f"its {name} is not {expected}")


def _text(fields: Fields, name: str) -> str:
    value = fields.get(name)
    return "" if value in _NOTHING else str(value)[:8000]


def _name(fields: Fields, name: str) -> str:
    text = fields.get(name)
    if type(text) is str and 0 < len(text) <= 2000:
        return text
    if type(text) is int:
        return str(text)
    raise _bad_field(fields, name, "a name of up to 2000 characters")


def _amount(fields: Fields, name: str, lowest: float = -1e15, highest: float = 1e15) -> float:
    try:
        number = float(fields[name])
        if lowest <= number < highest:
            return number
    except (KeyError, TypeError, ValueError, OverflowError):
        pass
    raise _bad_field(fields, name, "a valid number")


def _number(fields: Fields, name: str) -> int:
    text = fields.get(name)
    if type(text) is str and len(text) < 10 and text.isdecimal():
        return int(text)
    return int(_amount(fields, name, -(2**31), 2**32))


def _optional(read: Callable[[Fields, str], Any], fields: Fields, name: str) -> Any:
    return None if fields.get(name) in _NOTHING else read(fields, name)


@lru_cache(maxsize=1024)
def _iso_time(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _time(fields: Fields, name: str = "ts") -> float:
    value = fields.get(name)
    if type(value) is not str or "T" not in value:
        return _amount(fields, name, 0, LATEST_TIME)
    try:
        seconds = _iso_time(value)
        if 0 <= seconds < LATEST_TIME:
            return seconds
    except ValueError:
        pass
    raise BadEvent(f"its {name} is not a valid time")


def _attempt(fields: Fields) -> tuple[str, str, int]:
    return _name(fields, "xwf.id"), _name(fields, "job.id"), _number(fields, "job_inst.id")


def _planned(fields: Fields) -> Event:
    workflow = _name(fields, "xwf.id")
    return events.Planned(
        workflow,
        _time(fields),
        root=_optional(_name, fields, "root.xwf.id") or workflow,
        parent=_optional(_name, fields, "parent.xwf.id"),
        label=_text(fields, "dax.label"),
        user=_text(fields, "user"),
        submit_hostname=_text(fields, "submit.hostname"),
        submit_dir=_text(fields, "submit.dir"),
        dag_file_name=_text(fields, "dag.file.name"),
        dax_version=_text(fields, "dax.version"),
        planner_version=_text(fields, "planner.version"),
        planner_arguments=_text(fields, "argv"),
        grid_dn=_text(fields, "grid_dn"),
    )


def _invocation(fields: Fields) -> Event:
    return events.Invocation(
        *_attempt(fields),
        _number(fields, "inv.id"),
        _text(fields, "transformation"),
        _time(fields, "start_time"),
        _amount(fields, "dur"),
        _number(fields, "exitcode"),
        _optional(_name, fields, "task.id"),
        _optional(_amount, fields, "remote_cpu_time"),
        _optional(_amount, fields, "avg_cpu"),
        _optional(_amount, fields, "maxrss"),
    )


def _finished(fields: Fields) -> Event:
    return events.Finished(
        *_attempt(fields),
        _optional(_number, fields, "exitcode"),
        _text(fields, "site") or None,
        _optional(_amount, fields, "local.dur"),
        _optional(_number, fields, "multiplier_factor"),
        _optional(_amount, fields, "cluster.dur"),
    )


def _judged(fields: Fields) -> Event | None:
    code = _optional(_number, fields, "exitcode")
    return None if code is None else events.Judged(*_attempt(fields), code)


def _started(fields: Fields) -> Event:
    return events.Started(_name(fields, "xwf.id"), _time(fields), _number(fields, "restart_count"))


def _ended(fields: Fields) -> Event:
    return events.Ended(
        _name(fields, "xwf.id"), _time(fields), _number(fields, "restart_count"), _optional(_number, fields, "status")
    )


def _job_declared(fields: Fields) -> Event:
    return events.JobDeclared(_name(fields, "xwf.id"), _name(fields, "job.id"), _text(fields, "type_desc"))


def _task_declared(fields: Fields) -> Event:
    return events.TaskDeclared(
        _name(fields, "xwf.id"), _name(fields, "task.id"), _text(fields, "transformation"), _text(fields, "type_desc")
    )


def _task_mapped(fields: Fields) -> Event:
    return events.TaskMapped(_name(fields, "xwf.id"), _name(fields, "task.id"), _name(fields, "job.id"))


def _job_edge(fields: Fields) -> Event:
    return events.JobEdge(_name(fields, "xwf.id"), _name(fields, "parent.job.id"), _name(fields, "child.job.id"))


def _task_edge(fields: Fields) -> Event:
    return events.TaskEdge(_name(fields, "xwf.id"), _name(fields, "parent.task.id"), _name(fields, "child.task.id"))


def _spawned(fields: Fields) -> Event:
    return events.Spawned(*_attempt(fields), _name(fields, "subwf.id"))


def _submitting(fields: Fields) -> Event:
    return events.Submitting(*_attempt(fields), _text(fields, "site") or None, _text(fields, "sched.id") or None)


def _placed(fields: Fields) -> Event:
    return events.Placed(*_attempt(fields), _name(fields, "hostname"))


def state_event(fields: Fields, state: str) -> Event:
    sequence = _optional(_number, fields, "js.id") or 0
    reason = _text(fields, "reason").strip() if state == "JOB_HELD" else ""
    return events.State(*_attempt(fields), state, _time(fields), sequence, reason or None)


FACTS: dict[str, Callable[[Fields], Event | None]] = {
    "wf.plan": _planned,
    "xwf.start": _started,
    "xwf.end": _ended,
    "job.info": _job_declared,
    "task.info": _task_declared,
    "wf.map.task_job": _task_mapped,
    "job.edge": _job_edge,
    "task.edge": _task_edge,
    "xwf.map.subwf_job": _spawned,
    "job_inst.submit.start": _submitting,
    "job_inst.host.info": _placed,
    "job_inst.main.end": _finished,
    "job_inst.post.end": _judged,
    "inv.end": _invocation,
}
_MEANINGS = {
    f"stampede.{kind}": (FACTS.get(kind), _STATES.get(kind.removeprefix("job_inst.")))
    for kind in (*FACTS, *(f"job_inst.{kind}" for kind in _STATES))
}


def translate(fields: Fields) -> list[Event]:
    """Return what one of monitord's events says. Many say nothing that statistics need."""
    fact, states = _MEANINGS.get(_name(fields, "event"), (None, None))
    found = []
    if fact:
        event = fact(fields)
        if event:
            found.append(event)
    if states:
        has_failed = len(states) > 1 and _optional(_number, fields, "status")
        state = states[1] if has_failed else states[0]
        found.append(state_event(fields, state))
    return found
