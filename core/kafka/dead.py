"""The dead topic's message format, version 1: a rejected message whole, with headers that say why."""

from dataclasses import dataclass

from poolstream.core.kafka.records import Delivery, Record

VERSION = 1
_PREFIX = "dead."
_LETTER_HEADERS = ["version", "stage", "reason", "detail", "topic", "partition", "offset"]


@dataclass(frozen=True)
class Letter:
    """A rejected message, with who rejected it and why."""

    id: str  # where the original was: topic, partition and offset, and who rejected it
    stage: str
    reason: str
    detail: str
    topic: str
    rejected: float  # epoch seconds
    record: Record


def _headers(**fields: object) -> list[tuple[str, bytes]]:
    fields = {"version": VERSION, **fields}
    return [(_PREFIX + name, str(value).encode(errors="replace")) for name, value in fields.items()]


def encode(delivery: Delivery, stage: str, reason: str, detail: str) -> Record:
    place = {"topic": delivery.topic, "partition": delivery.partition, "offset": delivery.offset}
    ours = _headers(stage=stage, reason=reason, detail=detail[:2000], **place)
    # Ours come first, so that a sender's own `dead.*` headers can't pass for them.
    return Record(delivery.record.key, ours + delivery.record.headers, delivery.record.value)


def resolution(letter: Letter) -> Record:
    """A log can't forget a message, so this one says that a letter has been dealt with."""
    return Record(letter.record.key, _headers(resolves=letter.id), b"")


def decode(delivery: Delivery) -> Letter | str | None:
    """Return a letter, or the id of one that is resolved, or None for a message that is neither."""
    headers = delivery.record.headers
    ours = headers[: len(_LETTER_HEADERS)]
    names = [name.removeprefix(_PREFIX) for name, _ in ours]
    values = [value.decode(errors="replace") for _, value in ours]
    if headers[:1] != _headers():
        return None
    if names == ["version", "resolves"]:
        return values[1]
    if names != _LETTER_HEADERS:
        return None
    _, stage, reason, detail, topic, partition, offset = values
    original = Record(delivery.record.key, headers[len(ours) :], delivery.record.value)
    return Letter(f"{stage}:{topic}:{partition}:{offset}", stage, reason, detail, topic, delivery.appended, original)
