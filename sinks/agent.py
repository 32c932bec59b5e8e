"""A sink worker's handler: from the topics of results to one destination."""

from collections import deque

from poolstream.core import results
from poolstream.core.errors import BadMessage
from poolstream.core.kafka.records import Delivery
from poolstream.core.kafka.watchdog import Partition
from poolstream.core.kafka.worker import Worker
from poolstream.sinks.sink import Sink

JUDGED_MESSAGES = 40


class SinkAgent:
    def __init__(self, worker: Worker, sink: Sink, max_reject_share: float) -> None:
        self._worker, self._sink, self._max_share = worker, sink, max_reject_share
        self._backoff, self._halt = worker.backoff(sink.name), worker.backoff(f"the {sink.name} sink has stopped")
        self._shares = deque([0.0] * JUDGED_MESSAGES, JUDGED_MESSAGES)  # of each recent message, the part rejected

    def discontinue(self, partition: Partition) -> None:
        """A sink keeps no state."""

    def _attempt(self, delivery: Delivery) -> tuple[int, int, BadMessage | None]:
        """Return how many points were written and how many rejected, and why."""
        try:
            written, rejections = self._sink.deliver(results.decode(delivery.record), self._backoff)
        except BadMessage as bad:
            return 0, 0, bad
        rejected = sum(rejection.count for rejection in rejections)
        detail = f"{rejected} of {written + rejected}: " + "; ".join(rejection.detail for rejection in rejections[:3])
        return written, rejected, BadMessage("rejected", detail) if rejections else None

    def handle(self, delivery: Delivery) -> None:
        self._shares.popleft()
        while True:
            written, rejected, bad = self._attempt(delivery)
            share = 0.0 if bad is None else rejected / (written + rejected) if rejected else 1.0
            if bad is None or (sum(self._shares) + share) / JUDGED_MESSAGES <= self._max_share:
                break
            # Ending the process would not do: its supervisor would start it again, to drain a few more each time.
            self._halt.wait(
                f"over {self._max_share:.0%} of its recent input was rejected, lastly {delivery.place}: {bad}"
            )
        self._halt.succeeded()
        self._shares.append(share)
        self._worker.telemetry.count("poolstream.points.written", written)
        if bad:
            self._worker.reject(delivery, bad.reason, str(bad))
        if rejected:
            self._worker.telemetry.dropped(
                "document" if delivery.topic == self._worker.topics.documents else "point", "rejected", rejected
            )
