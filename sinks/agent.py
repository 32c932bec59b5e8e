"""A sink's Faust agent: from the topics of results to one destination."""

import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from poolstream.core import results
from poolstream.core.errors import BadMessage
from poolstream.core.kafka.records import Delivery
from poolstream.core.kafka.watchdog import Partition
from poolstream.core.kafka.worker import Worker
from poolstream.sinks.sink import Sink

JUDGED_MESSAGES = 40


@dataclass(frozen=True)
class _SendResult:
    written: int = 0
    rejected: int = 0
    fault: BadMessage | None = None

    @property
    def share_rejected(self) -> float:
        if self.fault is None:
            return 0.0
        if self.rejected == 0:  # the message could not be read
            return 1.0
        return self.rejected / (self.written + self.rejected)


class SinkAgent:
    def __init__(self, worker: Worker, sink: Sink) -> None:
        self._worker = worker
        self._sink = sink
        self._backoff = worker.backoff(sink.name)
        self._halt = worker.backoff(f"the {sink.name} sink has stopped")
        self._shares_rejected = deque([0.0] * JUDGED_MESSAGES, JUDGED_MESSAGES)  # of each recent message

    async def consume(self, stream: Any) -> None:
        """Faust commits each message when this loop moves on."""
        async for event in stream.events():
            await self._worker.process(event.message, self)

    def drop_partition_state(self, partition: Partition) -> None:
        """A sink keeps no state for a partition."""

    def fill_memory(self) -> None:
        """Give a sink that keeps points only in memory those that it had before this start."""
        if self._sink.look_back is None:
            return
        reader = self._worker.reader
        topic = self._worker.topics.metrics
        for partition in reader.partitions(topic):
            start = reader.offset_at(topic, partition, time.time() - self._sink.look_back)
            if start is None:
                continue
            _, end = reader.extent(topic, partition)
            for delivery in reader.read(topic, partition, start, end):
                with suppress(BadMessage):  # it goes to the dead topic in its turn
                    self._sink.deliver(results.decode(delivery.record), self._backoff)

    def _attempt(self, delivery: Delivery) -> _SendResult:
        try:
            written, rejections = self._sink.deliver(results.decode(delivery.record), self._backoff)
        except BadMessage as bad:
            return _SendResult(fault=bad)
        if not rejections:
            return _SendResult(written)
        rejected = sum(rejection.count for rejection in rejections)
        details = "; ".join(rejection.detail for rejection in rejections[:3])
        return _SendResult(written, rejected, BadMessage("rejected", f"{rejected} of {written + rejected}: {details}"))

    def _deliver(self, delivery: Delivery) -> _SendResult:
        """While too much of the recent input is rejected, keep trying this message, and drain no more."""
        limit = self._sink.max_reject_share
        self._shares_rejected.popleft()
        while True:
            attempt = self._attempt(delivery)
            share = (sum(self._shares_rejected) + attempt.share_rejected) / JUDGED_MESSAGES
            if attempt.fault is None or share <= limit:
                break
            # Ending the process would not do: its supervisor would start it again, to drain a few more each time.
            self._halt.wait(
                f"over {limit:.0%} of its recent input was rejected, lastly {delivery.place}: {attempt.fault}"
            )
        self._halt.succeeded()
        self._shares_rejected.append(attempt.share_rejected)
        return attempt

    def handle(self, delivery: Delivery) -> None:
        look_back = self._sink.look_back
        if look_back is not None and delivery.appended < time.time() - look_back:
            return  # the sink would forget it at once
        telemetry = self._worker.telemetry
        left_before = self._sink.documents_left
        attempt = self._deliver(delivery)
        telemetry.count("poolstream.points.written", attempt.written)
        if attempt.fault:
            self._worker.reject(delivery, attempt.fault.reason, str(attempt.fault))
        if attempt.rejected:
            what = "document" if delivery.topic == self._worker.topics.documents else "point"
            telemetry.dropped(what, "rejected", attempt.rejected)
        if left := self._sink.documents_left - left_before:
            telemetry.dropped("document", "poorer", left)
