"""Give rejected messages another try, each at the stage that rejected it."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

import msgspec

from poolstream.cli.running import wiring
from poolstream.cli.running.outlet import PATIENCE, Outlet
from poolstream.cli.running.runtime import load_rules
from poolstream.core import raw, results
from poolstream.core.config import Config
from poolstream.core.errors import BadMessage, Interrupted
from poolstream.core.kafka.admission import admit
from poolstream.core.kafka.clients import LogReader, Publisher
from poolstream.core.kafka.dead import Letter
from poolstream.core.kafka.records import Delivery, Record
from poolstream.core.kafka.topics import Topics
from poolstream.core.raw import MAX_AHEAD, Header, Part, is_workflow
from poolstream.core.registry import source_type_of
from poolstream.core.times import format_time
from poolstream.core.workflows.messages import events_in
from poolstream.streams.replay import LogReplay, Recomputation, ReplayRequest

Outcome = tuple[str, str | BadMessage]  # a letter's name, and what became of it


class Retrier:
    """Call `attempt` for each letter, and then `finish`."""

    def __init__(self, config: Config, publisher: Publisher, stopping: threading.Event) -> None:
        self._config = config
        self._topics = Topics(config)
        self._publisher = publisher
        self._stopping = stopping
        self._outlets: dict[str, Outlet] = {}
        self._readable: dict[str, dict[str, Header]] = defaultdict(dict)  # by pool, and the letter's name
        self._arrivals: dict[str, int] = {}  # by snapshot: when the first of its messages was rejected

    def attempt(self, name: str, letter: Letter, message: Record) -> Iterator[Outcome]:
        """Yield the outcome, unless it must wait for `finish`."""
        if self._stopping.is_set():
            raise Interrupted
        try:
            if letter.stage.startswith("sink-"):
                yield name, self._to_sink(letter.stage.removeprefix("sink-"), message)
                return
            if letter.reason == "future":
                yield name, self._publish_again(letter, message)
            else:
                part = self._admitted(letter, message)
                self._readable[part.header.pool][name] = part.header
        except BadMessage as bad:
            yield name, bad

    def _admitted(self, letter: Letter, message: Record) -> Part:
        """Raise BadMessage unless the stream could take the message now."""
        part = admit(Delivery(message, letter.topic, 0, 0, time.time()), self._topics)
        if part.header.last:
            part.summary()
        elif is_workflow(part.header.source):
            events_in(part)
        else:
            part.ads()
        return part

    def _publish_again(self, letter: Letter, message: Record) -> str:
        """The first copy stays too early for ever, by the broker's stamp on it."""
        part = raw.decode(message)
        header = part.header
        source_type = source_type_of(header.source)
        if header.time <= time.time() + MAX_AHEAD:
            outcome = "; it counts unless its source has a newer snapshot"
        elif source_type and source_type.gives_events:
            # Finished jobs and gaps have times of their own, and are taken from a message of any time.
            arrived = self._arrivals.setdefault(header.snapshot, int(letter.rejected))
            message = raw.encode(Part(msgspec.structs.replace(header, time=arrived), part.body))
            outcome = f", dated {format_time(arrived)}; its finished jobs are stored"
        else:
            raise BadMessage("future", f"it is dated {format_time(header.time)}, and can be retried from then")
        self._admitted(letter, message)
        self._publisher.publish(letter.topic, message)
        return f"published to {letter.topic} again{outcome}"

    def _to_sink(self, sink: str, message: Record) -> str:
        """Through the topic, the other sinks would get the points again too."""
        if sink not in self._outlets:
            self._outlets[sink] = Outlet(wiring.make_sink(self._config, sink), self._stopping, PATIENCE)
        if why := self._outlets[sink].deliver(results.decode(message)):
            raise BadMessage("rejected", why)
        self._outlets[sink].commit()
        return f"delivered to {sink}"

    def _recompute(self, request: ReplayRequest) -> Iterator[Header]:
        rules = load_rules(self._config.definitions, self._config.documents)
        recomputation = Recomputation(rules, request)
        with closing(LogReader(self._topics.kafka, "dead")) as reader:
            source = LogReplay(reader, self._topics, rules, request)
            with closing(source.messages(source.plan())) as messages:
                for part, warm_from in messages:
                    if self._stopping.is_set():
                        raise Interrupted
                    step = recomputation.step(part, warm_from)
                    if step is None:
                        continue
                    for result in step.results:
                        for topic, record in self._topics.records_for(result):
                            self._publisher.publish(topic, record)
                    if step.read:
                        yield step.header

    def finish(self) -> Iterator[Outcome]:
        """Recompute the raw messages that can be read now. The stream has moved on, and would ignore a copy."""
        for pool, headers in self._readable.items():
            times = [header.time for header in headers.values()]
            request = ReplayRequest(min(times), max(times), (pool,))
            read = set(headers.values()).intersection(self._recompute(request))
            gone = BadMessage("unusable", "the raw topic no longer has it, or the engine fails on it")
            for name, header in headers.items():
                yield name, "recomputed, and on its way to the sinks" if header in read else gone
