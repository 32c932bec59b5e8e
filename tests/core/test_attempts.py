"""A hold and a removal leave the same record, and are told apart by what came after."""

import pytest

from poolstream.core.attempts import settle_outcomes

STOPPED = {"outcome": "stopped"}
REBUILT = {"outcome": "lost", "rebuilt": True}


@pytest.mark.parametrize(
    ("attempts", "job", "outcomes"),
    [
        ([STOPPED], None, ["stopped"]),
        ([STOPPED], {"JobStatus": 2}, ["stopped"]),  # a queue ad from before the stop
        ([STOPPED], {"JobStatus": 3, "NumHolds": None}, ["removed"]),
        ([STOPPED], {"JobStatus": 3, "NumHolds": 1}, ["held"]),  # and removed later
        ([STOPPED], {"jobstatus": 5, "numholds": 1.0}, ["held"]),
        ([STOPPED, STOPPED | {"NumHolds": 1}], {"JobStatus": 3, "NumHolds": 1}, ["held", "removed"]),
        ([STOPPED, {"outcome": "completed"}], {"JobStatus": 3}, ["evicted", "completed"]),
        ([STOPPED, REBUILT, {"outcome": "held", "NumHolds": 1}], None, ["held", "lost", "held"]),
        ([STOPPED, REBUILT], {"JobStatus": 3}, ["stopped", "lost"]),
    ],
)
def test_stopped_is_settled_by_the_evidence(attempts, job, outcomes):
    assert settle_outcomes(attempts, job) == outcomes
