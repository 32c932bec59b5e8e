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
        settings = resolve(config, os.environ)
        self._transport = (transport.over_grpc if settings.protocol == "grpc" else transport.over_http)(settings)
        self._log = QuietLog()
        self.max_reject_share = config.max_reject_share

    def wanted(self, batch: Batch) -> Batch:
        return exported_to(self.name, batch)

    def _in_halves(self, batch: Batch, backoff: Backoff) -> list[Rejection]:
        return [rejection for half in batch.halves() for rejection in self.send(half, backoff)]

    def send(self, batch: Batch, backoff: Backoff) -> list[Rejection]:
        size = batch.size()
        if size > _REQUEST_POINTS:
            return self._in_halves(batch, backoff)
        request = encode(batch)
        while size:
            try:
                rejected, words = self._transport(request)
            except TryLater as trouble:
                backoff.wait(str(trouble), trouble.after)
                continue
            except TooLarge:
                if size > 1:
                    return self._in_halves(batch, backoff)
                rejected, words = 1, "the point is larger than the receiver takes"
            except transport.RequestRejected as refused:
                rejected, words = size, str(refused)
            backoff.succeeded()
            if rejected > 0:  # the protocol forbids sending these again
                return [Rejection(min(rejected, size), words[:500] or "the receiver gave no reason")]
            if words:
                self._log.warn("words", f"the OTLP receiver warns: {words[:500]}")
            break
        return []


def make_sink(settings: Otlp, _: Config) -> Sink:
    return OtlpSink(settings)
