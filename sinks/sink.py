"""What every sink promises."""

import fnmatch
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

from poolstream.core.backoff import Backoff, Retryable
from poolstream.core.documents import DocumentBatch
from poolstream.core.points import Batch
from poolstream.core.raw import Part
from poolstream.core.results import Result


@dataclass(frozen=True)
class Rejection:
    """Points that the destination will never take as they are."""

    count: int
    detail: str


class TryLater(Retryable):
    """The destination is down, busy or set up wrongly. The data is fine, so it is held."""

    def __init__(self, problem: str, after: float | None = None) -> None:
        super().__init__(problem)
        self.after = after


class TooLarge(Exception):
    """The request must be split."""


class Sink(ABC):
    """A destination for points, and perhaps for documents."""

    name: str
    takes_documents = False
    takes_raw = False  # it keeps the raw log too
    commits_in_batches = False  # what it is sent is safe only after `commit`
    max_reject_share = 0.5  # of its recent input, past which a worker stops instead of draining its topic
    # For a sink that keeps points only in memory: how many seconds of them it needs again when a worker starts.
    look_back: int | None = None
    documents_left = 0  # how many stored documents it has not replaced, because the new ones were `lacking`

    def start(self) -> None:  # noqa: B027
        """Called by a command that will write to it for long, before anything is sent. It may raise SetupError."""

    def problems(self) -> list[str]:
        """Say what is wrong with any work that it does in the background."""
        return []

    def takes_kind(self, kind: str) -> bool:
        """Return whether it stores this kind of document."""
        return self.takes_documents

    def wanted(self, batch: Batch) -> Batch:
        """Return the part of a batch that is for this sink: points, where ExportMetric allows."""
        return batch.with_families([family for family in batch.families if not family.ended])

    @abstractmethod
    def send(self, batch: Batch, backoff: Backoff) -> list[Rejection]:
        """Block until the destination has acknowledged or rejected each point of a `wanted` batch.

        Only `backoff` raises. Some points may have been stored by then, and sending them again is harmless.
        """

    def send_documents(self, batch: DocumentBatch, backoff: Backoff) -> list[Rejection]:
        """Like `send`, for a sink that takes documents. One of a `lacking` batch must not replace a stored one."""
        raise TypeError(f"the {self.name} sink takes no documents")

    def send_raw(self, part: Part) -> None:
        """Take a message of the raw log, in a sink that `takes_raw`."""
        raise TypeError(f"the {self.name} sink takes no raw messages")

    def deliver(self, result: Result, backoff: Backoff) -> tuple[int, list[Rejection]]:
        """Send what is for this sink. Return how many points or documents it stored, and what it rejected."""
        if isinstance(result, DocumentBatch):
            if not self.takes_kind(result.kind):
                return 0, []
            left_before = self.documents_left
            rejections = self.send_documents(result, backoff)
            size = result.size() - (self.documents_left - left_before)
        else:
            batch = self.wanted(result)
            size = batch.size()
            rejections = self.send(batch, backoff) if batch.families else []
        return size - sum(rejection.count for rejection in rejections), rejections

    def flush(self) -> None:  # noqa: B027
        """Called when all of a poll's points have been sent."""

    @property
    def is_full(self) -> bool:
        """Whether a sink that commits in batches should commit before it is sent more."""
        return False

    def commit(self, backoff: Backoff) -> None:  # noqa: B027
        """Block until all that was sent is safe."""

    def finish(self, is_done: bool) -> None:  # noqa: B027
        """Called when a command ends. `is_done` says that it has written all that it had, and is in no hurry."""


@dataclass(frozen=True)
class Replacement:
    """What `replay --replace` removes: the points of chosen names whose definitions are not to be kept."""

    globs: list[str]  # none chooses all
    digests_to_keep: set[str]
    dry_run: bool

    def chooses(self, name: str) -> bool:
        return not self.globs or any(fnmatch.fnmatchcase(name, glob) for glob in self.globs)


class Replacer(Protocol):
    """Carries out a Replacement in one sink. It is made from that sink, the Replacement and a Backoff."""

    removed: int

    def recomputed(self, pool: str, source: str, time: int) -> None:
        """Say that the sink has been sent every new point of a snapshot."""

    def flush(self) -> None:
        """Remove the old points of those snapshots. The last call comes when the sink has finished."""


def exported_to(name: str, batch: Batch) -> Batch:
    """Return the part of a batch that ExportMetric allows in the named store."""
    allowed = [family for family in batch.families if not family.metric.sinks or name in family.metric.sinks]
    return batch.with_families(allowed)
