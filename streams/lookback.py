"""A source's earlier messages, wherever they are: once a topic has more partitions, a source may move."""

import heapq
from collections import deque
from collections.abc import Iterator
from itertools import pairwise

from confluent_kafka import murmur2

from poolstream.core.kafka.admission import admitted
from poolstream.core.kafka.clients import LogReader
from poolstream.core.kafka.records import Delivery
from poolstream.core.kafka.topics import Topics
from poolstream.core.raw import MAX_AHEAD, Header, Part

Message = tuple[Delivery, Part]

_UNEVEN = 1.5  # a pause that is this many times the shortest has room for another poll
# Reading this many seconds further back shows, at the default intervals, that a source was in its partition all along.
_FURTHER_BACK = 300


class Cadence:
    """When a source's last polls in one partition were. A poll that is missing there may be in another."""

    def __init__(self) -> None:
        self._times: deque[int] = deque(maxlen=4)

    @property
    def newest(self) -> int:
        return self._times[-1] if self._times else -1

    def note(self, header: Header) -> None:
        """Remember the time of a poll that this message ends."""
        if header.last and header.time > self.newest:
            self._times.append(header.time)

    def may_have_skipped(self, time: int) -> bool:
        """Say whether there may have been a poll between the newest and one of this time."""
        steps = [later - earlier for earlier, later in pairwise(self._times)]
        return time - self.newest > _UNEVEN * min(steps, default=0)


def _has_every_poll(own: list[Message], oldest: int, now: int) -> bool:
    """Say whether the polls follow each other evenly, all the way from before `oldest` to `now`."""
    times = sorted({part.header.time for _, part in own if part.header.last and part.header.time < now})
    if len(times) < 2 or times[0] >= oldest:
        return False
    steps = [later - earlier for earlier, later in pairwise([*times, now])]
    return max(steps) <= _UNEVEN * min(steps)


def _order(message: Message) -> tuple[int, float, int]:
    delivery, part = message
    return part.header.time, delivery.appended, part.header.part


class Lookback:
    """Re-reads the raw log. Each method reads from Kafka, and raises KafkaUnavailable if it can't."""

    def __init__(self, reader: LogReader, topics: Topics) -> None:
        self._reader = reader
        self._topics = topics

    def earlier(self, delivery: Delivery, oldest: int) -> Iterator[Delivery]:
        """Yield the partition's messages before this one, from those that can be of the time `oldest`."""
        start = self._reader.offset_at(delivery.topic, delivery.partition, oldest - MAX_AHEAD)
        if start is not None:
            yield from self._reader.read(delivery.topic, delivery.partition, start, delivery.offset)

    def history(self, message: Message, oldest: int) -> list[Part]:
        """Return the source's messages that come before this one and are of the time `oldest` or later, in order."""
        delivery, part = message
        further_back = oldest - _FURTHER_BACK
        own = self._of_source(self.earlier(delivery, further_back), delivery.record.key, further_back)
        stretches = [own]
        if not _has_every_poll(own, oldest, part.header.time):
            stretches += self.elsewhere(message, oldest, appended_since=oldest)
        merged = heapq.merge(*stretches, key=_order)
        return [earlier for _, earlier in merged if earlier.header.time >= oldest]

    def elsewhere(self, message: Message, oldest: int, appended_since: float) -> list[list[Message]]:
        """Return what each other partition has of the source before this message, from the time `oldest`."""
        delivery, _ = message
        topic = delivery.topic
        key = delivery.record.key
        count = len(self._reader.partitions(topic))
        # The partitions that the key has belonged to, for each number that the topic may have had.
        homes = {murmur2(key, earlier_count) for earlier_count in range(1, count + 1)}
        stretches = []
        for partition in sorted(homes - {delivery.partition}):
            # Each partition's broker has its own clock, hence the margins.
            others = self._appended_between(topic, partition, appended_since - MAX_AHEAD, delivery.appended + MAX_AHEAD)
            found = [other for other in self._of_source(others, key, oldest) if _order(other) < _order(message)]
            if found:
                stretches.append(found)
        return stretches

    def is_home(self, topic: str, partition: int, key: bytes) -> bool:
        """Say whether a producer that starts now would send the key to this partition."""
        return bool(murmur2(key, len(self._reader.partitions(topic))) == partition)

    def _appended_between(self, topic: str, partition: int, earliest: float, latest: float) -> Iterator[Delivery]:
        start = self._reader.offset_at(topic, partition, earliest)
        if start is None:
            return
        end = self._reader.offset_at(topic, partition, latest)
        if end is None:
            _, end = self._reader.extent(topic, partition)
        yield from self._reader.read(topic, partition, start, end)

    def _of_source(self, deliveries: Iterator[Delivery], key: bytes, oldest: int) -> list[Message]:
        own = (delivery for delivery in deliveries if delivery.record.key == key)
        return [(delivery, part) for delivery, part in admitted(own, self._topics) if part.header.time >= oldest]
