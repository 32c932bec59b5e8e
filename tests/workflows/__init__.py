"""Ways to put a run in a folder, and to follow it with no broker."""

import threading

from poolstream.core.documents import as_dicts
from poolstream.producers.workflows.config import Workflows
from poolstream.producers.workflows.source import WorkflowSource


class Follower:
    """A source that is polled by hand."""

    def __init__(self, folder, **settings):
        self.runs = folder / "runs"
        self.runs.mkdir(exist_ok=True)
        self.source = WorkflowSource("north", Workflows(folders=[str(self.runs)], **settings), folder / "state")

    def parts(self, tick):
        polls = [*self.source.polls_of_other_sources(tick)]
        self.source.poll(tick).acknowledge()
        return [part for poll in polls for part in poll.parts("north", self.source.name)]

    def once(self):
        return list(self.source.polls(threading.Event(), once=True))


def latest(batches):
    """The documents that a store would hold."""
    return {document["id"]: document for batch in batches for document in as_dicts(batch)}
