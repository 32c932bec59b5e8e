"""What HTCondor logs of DAGMan's own job, which tells of the ends that DAGMan could not log itself."""

import re
from pathlib import Path

from poolstream.producers.workflows.dagman.access import opening

_REMOVED = 1  # Pegasus's status for a job that was removed
_HELD_EVENT = "012"
_REMOVED_EVENT = "009"
_EVENT = re.compile(
    r"^(?P<code>001|005|009|012|013) \((?P<cluster>\d{1,10})\..*\n"
    r"(?:\s*\(0\) Abnormal termination \(signal (?P<signal>\d{1,3})\))?",
    re.MULTILINE,
)


def unlogged_ends(job_log: Path, owner: int) -> dict[int, int]:
    """Return the wait status, by cluster, of each DAGMan that left the queue by a crash, or was removed while held."""
    ends = {}
    last_event: dict[int, str] = {}
    for event in _EVENT.finditer(opening(job_log, owner, 2**24)):
        cluster = int(event["cluster"])
        if event["signal"]:
            ends[cluster] = int(event["signal"])
        elif event["code"] == _REMOVED_EVENT and last_event.get(cluster) == _HELD_EVENT:
            ends[cluster] = _REMOVED
        else:
            ends.pop(cluster, None)
        last_event[cluster] = event["code"]
    return ends
