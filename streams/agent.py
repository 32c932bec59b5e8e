"""The stream worker's handler: raw messages through the engine to the metrics and documents topics."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from poolstream.core.backoff import QuietLog
from poolstream.core.errors import BadMessage
from poolstream.core.raw import Header, Part, is_workflow
from poolstream.core.records import Delivery
from poolstream.core.telemetry import Readings
from poolstream.core.watchdog import Partition
from poolstream.core.worker import Worker
from poolstream.metric_defs.definition import Ruleset
from poolstream.streams.admission import MAX_AHEAD, admit, admitted
from poolstream.streams.engine import Engine, Output, SourceKey
from poolstream.streams.reporting import report
from poolstream.streams.snapshot import Mode

# A producer imports no OpenTelemetry. Its figures come in each summary, and are exported from here.
_FIGURES = {
    "poll_seconds": "poolstream.poll.duration",
    "polls_missed": "poolstream.poll.missed",
    "records_unreadable": "poolstream.poll.unreadable",
    "spool_bytes": "poolstream.spool.size",
    "spool_dropped": "poolstream.spool.dropped",
}
_REMEMBERED_SECONDS = 7 * 86400  # for which a silent source's age is still reported


@dataclass
class _Followed:
    partition: Partition
    last_complete: float
    appended: float = 0
    rebuilt_for: int | None = None  # the engine's state is right for messages of this time and later
    figures: dict[str, int | float] = field(default_factory=dict)


class StreamAgent:
    def __init__(self, worker: Worker, rules: Callable[[], Ruleset]) -> None:
        self._worker, self._rules = worker, rules
        self._engine = Engine(rules())
        self._followed: dict[SourceKey, _Followed] = {}
        self._log = QuietLog(3600)
        self._swept = 0.0
        worker.telemetry.watch("poolstream.source.age", partial(self._readings, None))
        for figure, name in _FIGURES.items():
            worker.telemetry.watch(name, partial(self._readings, figure))

    def _readings(self, figure: str | None) -> Readings:
        for (pool, source), followed in self._followed.copy().items():
            value = followed.figures.get(figure) if figure else max(0, round(time.time() - followed.last_complete))
            if value is not None and not is_workflow(source) and self._worker.owns(followed.partition):
                yield value, {"pool": pool, "source": source}

    def _forget(self, wanted: Callable[[_Followed], bool]) -> None:
        for key, followed in self._followed.items():
            if wanted(followed):
                self._engine.forget(key)
                followed.rebuilt_for = None

    def discontinue(self, partition: Partition) -> None:
        self._forget(lambda followed: followed.partition == partition)

    def _sweep(self, now: float) -> None:
        """Free the state of sources that are silent or have moved. Should one come back, it is rebuilt."""
        self._swept, oldest = now, now - 2 * self._engine.rules.horizon
        self._forget(lambda followed: followed.appended < oldest or not self._worker.owns(followed.partition))
        self._followed = {k: f for k, f in self._followed.items() if f.appended >= now - _REMEMBERED_SECONDS}

    def _earlier(self, delivery: Delivery, oldest: int) -> Iterator[Delivery]:
        """Yield the partition's messages before this one, from those that can be of the time `oldest`."""
        reader, place = self._worker.reader, (delivery.topic, delivery.partition)
        start = reader.offset_at(*place, oldest - MAX_AHEAD)
        return reader.read(*place, delivery.offset if start is None else start, delivery.offset)

    def _history(self, delivery: Delivery, oldest: int) -> list[Part]:
        own = (other for other in self._earlier(delivery, oldest) if other.record.key == delivery.record.key)
        return [part for _, part in admitted(own, self._worker.topics) if part.header.time >= oldest]

    def _refold(self, delivery: Delivery, since: int, live: set[SourceKey]) -> None:
        """Rebuild each workflow that is not live and whose chain began since a time, all in one reading."""
        for key in self._engine.workflows.keys() - live:  # as left by a reading that broke off
            self._engine.forget(key)
        for other, part in admitted(self._earlier(delivery, since), self._worker.topics):
            if (key := (part.header.pool, part.header.source)) not in live and (part.header.since or 0) >= since:
                self._followed_at(key, other, part.header).appended = delivery.appended
                with suppress(BadMessage):  # it went to the dead topic the first time
                    self._engine.process(part, Mode.RATES)

    def _follow_workflow(self, delivery: Delivery, header: Header, followed: _Followed) -> None:
        since, begins = header.since or 0, header.sequence == header.part == 0
        looked = followed.rebuilt_for is not None and followed.rebuilt_for <= since
        if not (begins or looked or self._engine.workflows.follows(header)):
            live = self._engine.workflows.keys() - {(header.pool, header.source)}
            self._worker.patiently(lambda: self._refold(delivery, since, live))
            followed.rebuilt_for = since

    def _followed_at(self, key: SourceKey, delivery: Delivery, header: Header) -> _Followed:
        followed, partition = self._followed.get(key), (delivery.topic, delivery.partition)
        if followed is None or followed.partition != partition:
            followed = self._followed[key] = _Followed(partition, last_complete=header.time)
        return followed

    def _follow(self, delivery: Delivery, header: Header) -> _Followed:
        """Make sure that the engine has the state which this message needs."""
        if (rules := self._rules()) is not self._engine.rules:
            self._forget(lambda _: True)
            self._engine = Engine(rules)
        if delivery.appended > self._swept + 600:
            self._sweep(delivery.appended)
        followed = self._followed_at(key := (header.pool, header.source), delivery, header)
        followed.appended = delivery.appended
        if is_workflow(header.source):
            self._follow_workflow(delivery, header, followed)
        # A failed poll owns no time, so a snapshot that is older than it, and looks further back, can still count.
        elif followed.rebuilt_for is None or self._engine.newest(key) <= header.time < followed.rebuilt_for:
            oldest = header.time - self._engine.rules.horizon
            self._engine.rebuild(key, self._worker.patiently(lambda: self._history(delivery, oldest)))
            followed.rebuilt_for = header.time
            if self._engine.newest(key) >= 0:
                followed.last_complete = self._engine.newest(key)
        return followed

    def handle(self, delivery: Delivery) -> None:
        worker = self._worker
        try:
            part = admit(delivery, worker.topics)
            followed = self._follow(delivery, part.header)
            output = self._engine.process(part)
            for result in output.results:
                for topic, record in worker.topics.records_for(result):
                    worker.publish(topic, record)
        except BadMessage as bad:
            worker.reject(delivery, bad.reason, str(bad))
        else:
            self._account(part.header, output, followed)

    def _account(self, header: Header, output: Output, followed: _Followed) -> None:
        telemetry = self._worker.telemetry
        report(header, output, self._log)
        telemetry.count("poolstream.points.written", sum(result.size() for result in output.results))
        if output.ignored:
            telemetry.dropped("message", output.ignored, pool=header.pool)
        if output.incomplete:
            telemetry.dropped("snapshot", "incomplete", output.incomplete, pool=header.pool)
        if output.summary:
            followed.figures = output.summary.figures
            if output.summary.error:
                self._worker.log.warn(header.pool, f"{header.pool}/{header.source}: {output.summary.error[:500]}")
        if output.complete:
            followed.last_complete = header.time
