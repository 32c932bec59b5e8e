"""One source's way onto the bus: from the poll into its spool, and from there to Kafka."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Event

from poolstream.core import raw
from poolstream.core.backoff import Backoff
from poolstream.core.errors import BadMessage, Failure, Interrupted
from poolstream.core.kafka.records import Record
from poolstream.core.kafka.topics import Topics
from poolstream.producers.outbox.publishers import SharedPublishers
from poolstream.producers.outbox.recovery import Recovery
from poolstream.producers.outbox.spool import Spool
from poolstream.producers.poll import Poll, Source

log = logging.getLogger("poolstream")

_LONGEST_WAIT = 600  # seconds; a snapshot, or the end of the polling, ends a wait at once


def _wait_until(ready: Callable[[float], bool], stopping: Event) -> None:
    while not ready(0.5):
        if stopping.is_set():
            raise Interrupted


class Shipper:
    """Each source has its own, so that a pool which hangs, or which the ACLs refuse, delays no other."""

    def __init__(
        self,
        source: Source,
        topics: Topics,
        folder: Path,
        spool_size: int,
        backoff: Backoff,
        publishers: SharedPublishers | None = None,
    ) -> None:
        self.source = source
        self.backoff = backoff
        spool_folder = folder / "spool" / source.pool / source.name
        self._recovery = Recovery(source, spool_folder)
        self.spool = Spool(spool_folder, spool_size, self._recovery.note_loss)
        self._topics = topics
        self._publishers = publishers or SharedPublishers(topics.kafka)
        self.polled = Event()  # set when the source has no more
        self.failures = 0

    def poll(self, stopping: Event, once: bool) -> None:
        try:
            if self._recovery.is_possible:
                self.spool.set_damaged_aside()  # now, so that the first poll makes up for them
            self._recovery.rewind_if_due()
            while self._poll_until_rewound(stopping, once):
                pass
        except Failure as failure:  # such as a file that can't be read; the other sources go on
            log.error("%s", failure)
            self.failures += 1
        finally:
            self.polled.set()
            self.spool.close()

    def _poll_until_rewound(self, stopping: Event, once: bool) -> bool:
        """Return whether the source was put back, so that polling must begin anew."""
        for poll in self.source.polls(stopping, once):
            if stopping.is_set() and poll.summary.error:  # the signal that stops us has reached the query too
                break
            if not self.spool:
                self._recovery.note_empty_spool()
            self._put(poll, stopping)
            poll.acknowledge()
            if poll.summary.error is not None:
                self.failures += 1
            if not poll.more and self._recovery.rewind_if_due():
                return True
        return False

    def _put(self, poll: Poll, stopping: Event) -> None:
        """Unless the poll is perishable, return only when the disk or Kafka has it."""
        source = self.source
        spool = self.spool
        parts = poll.parts(source.pool, source.name, spool_bytes=spool.size, spool_dropped=spool.dropped)
        records = [raw.encode(part) for part in parts]
        if source.perishable:
            spool.put(records)
            return
        _wait_until(partial(spool.has_room, records), stopping)
        is_on_disk = spool.put(records)
        if not is_on_disk:
            _wait_until(spool.wait_until_empty, stopping)

    def send(self) -> None:
        """Return when all is sent and no more will come. A snapshot that was cut short is sent again, whole."""
        while not self.polled.is_set() or self.spool:
            try:
                oldest = self.spool.oldest(wait=_LONGEST_WAIT)
            except OSError as error:  # too many open files, say, which is no fault of the file's
                self.backoff.wait(f"can't use {error.filename}: {error.strerror}")
                continue
            if oldest is None:
                continue
            file, records = oldest
            for record in records:
                self._publish(record)
            self.spool.remove(file)

    def _publish(self, record: Record) -> None:
        source_name = dict(record.headers)["source"].decode()
        topic = self._topics.topic_for(self.source.pool, source_name)
        try:
            self._publishers.publish_with_retry(topic, record, self.backoff)
        except BadMessage as bad:  # trying again would hold up every later snapshot
            log.error("%s: part of a snapshot is lost: %s", self.source.pool, bad)
            self.spool.dropped += 1
            self.failures += 1

    def jobs(self, stopping: Event, once: bool) -> list[Callable[[], None]]:
        """Each is for a thread of its own."""
        return [partial(self.poll, stopping, once), self.send]


def problems(shippers: list[Shipper]) -> list[str]:
    found = []
    for shipper in shippers:
        found += [shipper.source.problem(), shipper.backoff.problem]
    return [problem for problem in found if problem]
