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
    plain = re.fullmatch(r"[\w.-]{1,100}", root, re.ASCII)
    return f"{WORKFLOW}@{root if plain else hashlib.blake2b(root.encode(), digest_size=16).hexdigest()}"


def chunks(events: list[Event], size: int = _FIRST_GUESS) -> Iterator[Chunk]:
    for start in range(0, len(events), size):
        some = events[start : start + size]
        if len(data := msgspec.json.encode(some)) > CHUNK_BYTES and len(some) > 1:
            yield from chunks(some, len(some) // 2)
        else:
            yield Chunk(EVENT_TYPE, None, records.compress(data))


def events_in(part: Part) -> list[Event]:
    try:
        return _DECODER.decode(records.decompress(part.body))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadMessage("malformed", f"the workflow's events are not valid: {error}") from None
