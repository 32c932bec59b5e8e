"""Deliver to a sink with no dead topic behind it."""

import threading
from pathlib import Path

import orjson

from poolstream.core.backoff import Backoff, QuietLog
from poolstream.core.errors import Failure
from poolstream.core.raw import Part
from poolstream.core.results import Result, as_dicts
from poolstream.sinks.sink import Sink

PATIENCE = 120  # seconds for which a command with an end waits for a destination


class Outlet:
    """A sink with its backoff and its counts. Batches with rejected points are appended to `keep`, if given."""

    def __init__(self, sink: Sink, stopping: threading.Event, patience: float | None, keep: Path | None = None) -> None:
        self.sink = sink
        self._keep = keep
        self._log = QuietLog()
        self.backoff = Backoff(sink.name, stopping, patience)
        self.written = 0
        self.rejected = 0

    def commit(self) -> None:
        """Until this returns, a sink may hold what it was given in memory."""
        self.sink.commit(self.backoff)

    def deliver_raw(self, part: Part) -> None:
        if self.sink.takes_raw:
            self.sink.send_raw(part)
        if self.sink.is_full:
            self.commit()

    def deliver(self, batch: Result) -> str | None:
        """Return why points or documents were rejected, if any were."""
        written, rejections = self.sink.deliver(batch, self.backoff)
        if self.sink.is_full:
            self.commit()
        rejected = sum(rejection.count for rejection in rejections)
        self.written += written
        self.rejected += rejected
        if not rejections:
            return None
        why = rejections[0].detail
        kept = f"; their batch is kept in {self._keep}" if self._keep else ""
        self._log.warn("rejected", f"{self.sink.name} rejected {rejected} results of {batch.pool}: {why}{kept}")
        if self._keep:
            self._append(self._keep, {"sink": self.sink.name, "reason": why, "results": list(as_dicts(batch))})
        return why

    def _append(self, path: Path, entry: object) -> None:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE))
        except OSError as error:
            raise Failure(f"can't keep rejected points in {path}: {error.strerror}") from None
