"""Look among a run's files for a time in UTC that DAGMan's log also has in local time."""

import re

from poolstream.producers.workflows.dagman.access import opening
from poolstream.producers.workflows.dagman.clock import Anchor, anchor, seconds_of
from poolstream.producers.workflows.dagman.folder import Folder
from poolstream.producers.workflows.dagman.job_log import JobLog
from poolstream.producers.workflows.dagman.log import Launch

_MOST_JOBS = 200  # whose ends are compared
_CREATED = re.compile(r"^# Created (\S+ \S+) UTC", re.MULTILINE)
_METRIC = re.compile(r'"(start_time|dagman_id)"\s*:\s*"?(\d{1,10})')


def _by_metrics(launch: Launch, folder: Folder) -> Anchor | None:
    metrics = dict(_METRIC.findall(opening(folder.beside(".metrics"), folder.owner)))
    if "start_time" not in metrics or metrics.get("dagman_id") != str(launch.cluster) or not launch.is_over:
        return None
    return anchor(launch.start, int(metrics["start_time"]), 120)


def _by_rescue_file(launch: Launch, folder: Folder) -> Anchor | None:
    if launch.rescue_written is None:
        return None
    stamp, name = launch.rescue_written
    created = _CREATED.search(folder.rescue_file(name))
    return anchor(stamp, seconds_of(created[1]), 2) if created else None


def _by_jobs(launch: Launch, jobs: JobLog) -> Anchor | None:
    """Output transfer and a wrong clock come between a job's end and its event, so the closest fit counts."""
    ends = []  # each in DAGMan's local time, and in UTC
    for entry in launch.entries:
        usage = jobs.usage.get(entry.job[:2])
        if entry.what == "JOB_TERMINATED" and usage and usage.ended:
            ends.append((entry.stamp, usage.ended))
            if len(ends) == _MOST_JOBS:
                break
    for tolerance in (1, 20):
        for stamp, ended in ends:
            if found := anchor(stamp, ended, tolerance):
                return found
    return None


def anchor_of(launch: Launch, folder: Folder, jobs: JobLog, written: Anchor | None) -> Anchor | None:
    """`written` comes from the log's modification time. That is all there is at first, but a copy may not keep it."""
    return _by_metrics(launch, folder) or _by_rescue_file(launch, folder) or _by_jobs(launch, jobs) or written
