"""What needs a look at a site, in words, the gravest first."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from poolstream.views.site.cells import duration, number, percent
from poolstream.views.site.model import Daemon, Manager, Overview, SourceStatus

_DIAGNOSES = {
    "silent": "has stopped reporting to its catalog",
    "waiting_beside_idle_workers": "has tasks that wait beside idle workers",
    "bottleneck": "has more cores than it can feed",
    "workers_idling_out": "loses its workers for lack of tasks",
}
_MOST_REASONS = 3


class Trouble(Struct):
    """The sentence is `subject` and then `text`. `kind` and `name` say whose page tells more."""

    subject: str
    text: str
    kind: Literal["pool", "host", "manager", "workflow", "holds"]
    name: str
    is_grave: bool = True


def _of_source(status: SourceStatus, now: int) -> Trouble:
    what = f"its {status.source}"
    if status.state == "stale" and status.time is not None:
        text = f"has had no snapshot of {what} for {duration(now - status.time)}"
    elif status.state == "unknown":
        text = f"has no snapshot of {what} yet"
    elif status.state == "failed":
        text = f"could not poll {what}: {status.problem}"
    else:
        text = f"has only part of {what}: {status.problem}"
    return Trouble(f"Pool {status.pool}", text, "pool", status.pool, is_grave=status.state in ("stale", "failed"))


def _of_daemon(daemon: Daemon) -> Trouble:
    words = {
        "saturated": f"is saturated: busy {percent(daemon.duty_cycle.value or 0)} of its time",
        "silent": f"has not reported for {duration(daemon.silence.value or 0)}",
        "gone": "has left its collector",
        "out_of_time": "ran out of time for some schedds in its last cycle",
    }
    text = ", and ".join(words.get(trouble, trouble) for trouble in daemon.troubles)
    return Trouble(f"The {daemon.kind} {daemon.name}", text, "pool", daemon.pools[0])


def _of_manager(manager: Manager) -> Trouble:
    text = ", and ".join(_DIAGNOSES.get(trouble, trouble.replace("_", " ")) for trouble in manager.troubles)
    if manager.misfits:
        text = f"has tasks that fit no worker: {'; '.join(manager.misfits)}"
    system = f"{manager.system} " if manager.system else ""
    return Trouble(f"The {system}manager {manager.project}", text, "manager", manager.endpoint, is_grave=False)


def _troubles(view: Overview) -> Iterator[Trouble]:
    for status in view.sources:
        if status.problem:
            yield _of_source(status, view.time)
    for daemon in view.daemons:
        if daemon.troubles and not daemon.stale:
            yield _of_daemon(daemon)
    for host in view.black_holes or ():
        elsewhere = f"against {percent(host.expected_bad / host.compared)} of the same users' elsewhere"
        text = f"failed or lost {host.bad:,} of its {host.runs:,} jobs in the last day, {elsewhere}"
        yield Trouble(f"The host {host.host}", text, "host", host.host)
    for manager in view.managers:
        if manager.troubles and not manager.stale:
            yield _of_manager(manager)
    for run in view.workflows:
        if run.state == "failed":
            text = f"of {run.user} has failed, with {number(run.jobs['failed'].value or 0)} of its jobs"
            yield Trouble(f"The workflow {run.label}", text, "workflow", run.id, is_grave=False)
    if held := [hold for hold in view.holds if not hold.jobs.stale]:
        reasons = ", ".join(f"{number(hold.jobs.value or 0)} for {hold.reason}" for hold in held[:_MOST_REASONS])
        yield Trouble("Jobs are held:", reasons, "holds", "", is_grave=False)


def troubles_in(view: Overview) -> list[Trouble]:
    return sorted(_troubles(view), key=lambda trouble: not trouble.is_grave)


def other_notes(view: Overview) -> list[str]:
    """Return the notes that none of the troubles stands for."""
    of_sources = tuple(f"{status.pool}/{status.source}: " for status in view.sources)
    return [note.text for note in view.notes if not note.text.startswith(of_sources)]
