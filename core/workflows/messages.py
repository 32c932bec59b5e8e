"""Workflow events on the bus. They travel as raw messages do, under a source for each root workflow."""

import hashlib
import re
from collections.abc import Iterator

import msgspec

from poolstream.core.errors import BadMessage
from poolstream.core.kafka import records
from poolstream.core.raw import CHUNK_BYTES, WORKFLOW, Chunk, Part
from poolstream.core.workflows.events import Event

EVENT_TYPE = "WorkflowEvent"
_FIRST_GUESS = 4000  # events in a chunk
_DECODER = msgspec.json.Decoder(list[Event])


def source_of(root: str) -> str:
    """Return the name of a root workflow's source. An id that can't be part of a name is hashed."""
    if re.fullmatch(r"[\w.-]{1,100}", root, re.ASCII):
        return f"{WORKFLOW}@{root}"
    digest = hashlib.blake2b(root.encode(), digest_size=16).hexdigest()
    return f"{WORKFLOW}@{digest}"


def chunks(events: list[Event], size: int = _FIRST_GUESS) -> Iterator[Chunk]:
    """Pack events into chunks of `size` events, and halve any that come out too large."""
    for start in range(0, len(events), size):
        batch = events[start : start + size]
        data = msgspec.json.encode(batch)
        if len(data) > CHUNK_BYTES and len(batch) > 1:
            yield from chunks(batch, len(batch) // 2)
        else:
            yield Chunk(EVENT_TYPE, None, records.compress(data))


def events_in(part: Part) -> list[Event]:
    try:
        return _DECODER.decode(records.decompress(part.body))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadMessage("malformed", f"the workflow's events are not valid: {error}") from None
