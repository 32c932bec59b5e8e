"""Look among a run's files for a time in UTC that DAGMan's log also has in local time."""

import re
from itertools import islice

from poolstream.producers.workflows.dagman.access import opening
from poolstream.producers.workflows.dagman.clock import Anchor, anchor, seconds_of
from poolstream.producers.workflows.dagman.folder import Folder
from poolstream.producers.workflows.dagman.job_log import JobLog
from poolstream.producers.workflows.dagman.log import Launch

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
    ends = ((e.stamp, jobs.usage.get(e.job[:2])) for e in launch.entries if e.what == "JOB_TERMINATED")
    pairs = list(islice(((stamp, usage.ended) for stamp, usage in ends if usage and usage.ended), 200))
    fits = (anchor(stamp, ended, tolerance) for tolerance in (1, 20) for stamp, ended in pairs)
    return next(filter(None, fits), None)


def anchor_of(launch: Launch, folder: Folder, jobs: JobLog, written: Anchor | None) -> Anchor | None:
    """`written` comes from the log's modification time. That is all there is at first, but a copy may not keep it."""
    return _by_metrics(launch, folder) or _by_rescue_file(launch, folder) or _by_jobs(launch, jobs) or written
