"""What every sink promises."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from poolstream.core.backoff import Backoff, Retryable
from poolstream.core.documents import DocumentBatch
from poolstream.core.points import Batch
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
    max_reject_share = 0.5  # of its recent input, past which a worker stops instead of draining its topic
    # For a sink that keeps points only in memory: how many seconds of them it needs again when a worker starts.
    look_back: int | None = None
    documents_left = 0  # how many stored documents it has not replaced, because the new ones were `lacking`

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

    def deliver(self, result: Result, backoff: Backoff) -> tuple[int, list[Rejection]]:
        """Send what is for this sink. Return how many points or documents it stored, and what it rejected."""
        if isinstance(result, DocumentBatch):
            if not self.takes_documents:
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


def exported_to(name: str, batch: Batch) -> Batch:
    """Return the part of a batch that ExportMetric allows in the named store."""
    allowed = [family for family in batch.families if not family.metric.sinks or name in family.metric.sinks]
    return batch.with_families(allowed)
