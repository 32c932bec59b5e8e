"""One source's way onto the bus: from the poll into its spool, and from there to Kafka."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Event

from poolstream.core import raw
from poolstream.core.backoff import Backoff
from poolstream.core.bus import Publisher
from poolstream.core.errors import BadMessage, Interrupted
from poolstream.core.topics import Topics
from poolstream.producers.poll import Source
from poolstream.producers.spool import Spool

log = logging.getLogger("poolstream")


def _until(ready: Callable[[float], bool], stopping: Event) -> None:
    while not ready(0.5):
        if stopping.is_set():
            raise Interrupted


class Shipper:
    """Each source has its own, so that a pool which hangs, or which the ACLs refuse, delays no other."""

    def __init__(self, source: Source, topics: Topics, folder: Path, spool_size: int, backoff: Backoff) -> None:
        self.source, self.backoff = source, backoff
        self.spool = Spool(folder / "spool" / source.pool / source.name, spool_size)
        self._topics, self._publisher = topics, Publisher(topics.kafka)
        self.polled = Event()  # set when the source has no more
        self.failures = 0

    def poll(self, stopping: Event, once: bool) -> None:
        try:
            self._poll(stopping, once)
        finally:
            self.polled.set()

    def _poll(self, stopping: Event, once: bool) -> None:
        source, spool = self.source, self.spool
        for poll in source.polls(stopping, once):
            if stopping.is_set() and poll.summary.error:  # the signal that stops us has reached the query too
                break
            parts = poll.parts(source.pool, source.name, spool_bytes=spool.size, spool_dropped=spool.dropped)
            records = [raw.encode(part) for part in parts]
            if source.perishable:
                spool.put(records)
            else:
                _until(partial(spool.has_room, records), stopping)
                if not spool.put(records):
                    _until(spool.wait_until_empty, stopping)
            poll.acknowledge()
            self.failures += poll.summary.error is not None

    def send(self) -> None:
        """Return when all is sent and no more will come. A snapshot that was cut short is sent again, whole."""
        while not self.polled.is_set() or self.spool:
            if taken := self.spool.oldest(wait=0.2):
                for record in taken[1]:
                    try:
                        topic = self._topics.topic_for(self.source.pool, dict(record.headers)["source"].decode())
                        self._publisher.insist(topic, record, self.backoff)
                    except BadMessage as bad:  # trying again would hold up every later snapshot
                        log.error("%s: part of a snapshot is lost: %s", self.source.pool, bad)
                        self.spool.dropped += 1
                        self.failures += 1
                self.spool.remove(taken[0])

    def jobs(self, stopping: Event, once: bool) -> list[Callable[[], None]]:
        """Each is for a thread of its own."""
        return [partial(self.poll, stopping, once), self.send]


def problems(shippers: list[Shipper]) -> list[str]:
    return [problem for s in shippers for problem in (s.source.problem(), s.backoff.problem) if problem]
