"""Points as OTLP metrics."""

import os

from poolstream.core.backoff import Backoff, QuietLog
from poolstream.core.config import Config
from poolstream.core.points import Batch
from poolstream.sinks.otlp import transport
from poolstream.sinks.otlp.config import Otlp
from poolstream.sinks.otlp.encoding import encode
from poolstream.sinks.otlp.settings import resolve
from poolstream.sinks.sink import Rejection, Sink, TooLarge, TryLater, exported_to

_REQUEST_POINTS = 20_000  # as a rule that is within gRPC's 4 MiB


class OtlpSink(Sink):
    """A request holds one batch, and so one time: Prometheus refuses a whole request for one point that is too old."""

    name = "otlp"

    def __init__(self, config: Otlp) -> None:
        self._transport = transport.connect(resolve(config, os.environ))
        self._log = QuietLog()
        self.max_reject_share = config.max_reject_share

    def wanted(self, batch: Batch) -> Batch:
        return exported_to(self.name, batch)

    def _in_halves(self, batch: Batch, backoff: Backoff) -> list[Rejection]:
        rejections = []
        for half in batch.halves():
            rejections += self.send(half, backoff)
        return rejections

    def send(self, batch: Batch, backoff: Backoff) -> list[Rejection]:
        size = batch.size()
        if size == 0:
            return []
        if size > _REQUEST_POINTS:
            return self._in_halves(batch, backoff)
        request = encode(batch)
        try:
            rejected, message = backoff.retry_step(lambda: self._transport(request), on=TryLater)
        except TooLarge:
            if size > 1:
                return self._in_halves(batch, backoff)
            rejected = 1
            message = "the point is larger than the receiver takes"
        except transport.RequestRejected as refused:
            rejected = size
            message = str(refused)
        backoff.succeeded()  # a rejection is an answer too
        if rejected > 0:  # the protocol forbids sending these again
            return [Rejection(min(rejected, size), message[:500] or "the receiver gave no reason")]
        if message:
            self._log.warn("warning", f"the OTLP receiver warns: {message[:500]}")
        return []


def make_sink(settings: Otlp, _: Config) -> Sink:
    return OtlpSink(settings)
