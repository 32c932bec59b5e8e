"""Which messages of a raw topic may reach the engine. Live, in a rebuild and in a replay, the rule is the same."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from poolstream.core import raw
from poolstream.core.errors import BadMessage
from poolstream.core.kafka.records import Delivery
from poolstream.core.kafka.topics import Topics
from poolstream.core.raw import MAX_AHEAD
from poolstream.core.times import format_time


def admit(delivery: Delivery, topics: Topics) -> raw.Part:
    """Decode a message's headers. Raise BadMessage if it is malformed, in the wrong topic or dated in the future."""
    part = raw.decode(delivery.record, delivery.offset, delivery.appended)
    header = part.header
    proper_topic = topics.topic_for(header.pool, header.source)
    if proper_topic != delivery.topic:
        raise BadMessage("wrong_topic", f"it names the pool {header.pool}, whose topic is {proper_topic}")
    if header.time > delivery.appended + MAX_AHEAD:  # it would make every true snapshot until then look old
        times = f"{format_time(header.time)}, but reached the broker at {format_time(max(0, delivery.appended))}"
        raise BadMessage("future", f"the snapshot of {header.pool} is dated {times}; check the producer's clock")
    return part


def admitted(deliveries: Iterable[Delivery], topics: Topics) -> Iterator[tuple[Delivery, raw.Part]]:
    """Yield the messages that `admit` takes. This is for re-reading: the others went to the dead topic already."""
    for delivery in deliveries:
        with suppress(BadMessage):
            yield delivery, admit(delivery, topics)
