"""The table `raw`. It has four kinds of file, so that one commit can change all that belongs to a day.

- `messages`: each message's header, and the numbers of its ads. One that holds no ads keeps its body instead.
- `ads`: what each number stands for. An ad has one number for each projection that it was published with.
- `changes`: each attribute's first value, and each later one that differs. No value means that it was removed.
- `state`: the newest form of each ad, by which the next compaction goes on. It is dropped once the day has settled.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from typing import Any, NamedTuple

import pyarrow as pa

from poolstream.core.ads.types import ad_type_named
from poolstream.core.raw import WORKFLOW, Header, is_workflow
from poolstream.sinks.archive.days import HOUR, TIMESTAMP, day_of
from poolstream.sinks.archive.delta import Layout
from poolstream.sinks.archive.files import DataFile

MESSAGES = "messages"
ADS = "ads"
CHANGES = "changes"
STATE = "state"
# An ad that has been away for longer gets a new number. This bounds the memory of writers and readers alike.
REMEMBERED_SECONDS = 2 * HOUR

_TYPES = {
    "time": TIMESTAMP,
    "header": pa.string(),
    "offset": pa.int64(),
    "received": pa.float64(),
    "ads": pa.list_(pa.int32()),
    "body": pa.binary(),
    "ad": pa.int32(),
    "ad_type": pa.string(),
    "projection": pa.string(),
    "name": pa.string(),
    "occurrence": pa.int32(),
    "key": pa.string(),  # the attribute's name in lower case
    "attribute": pa.string(),
    "value": pa.string(),  # in HTCondor's JSON
}
_COLUMNS = {
    MESSAGES: ("time", "header", "offset", "received", "ads", "body"),
    ADS: ("time", "ad", "ad_type", "projection", "name", "occurrence"),
    CHANGES: ("key", "attribute", "ad", "time", "value"),
    STATE: ("time", "ad", "ad_type", "projection", "name", "occurrence", "value"),
}
SCHEMAS = {content: pa.schema([(name, _TYPES[name]) for name in names]) for content, names in _COLUMNS.items()}
_PARTITION = {
    "pool": pa.string(),
    "source": pa.string(),
    "day": pa.date32(),
    "content": pa.string(),
    "piece": pa.int32(),
}
RAW = Layout("raw", pa.schema(_PARTITION | _TYPES), tuple(_PARTITION))


class SourceDay(NamedTuple):
    day: date
    pool: str
    source: str  # all of a pool's workflows are filed together, as `workflow@`

    @classmethod
    def of_message(cls, header: Header) -> "SourceDay":
        source = f"{WORKFLOW}@" if is_workflow(header.source) else header.source
        return cls(day_of(header.time), header.pool, source)

    @classmethod
    def of_file(cls, file: DataFile) -> "SourceDay":
        return cls(file.day, file.partition["pool"], file.partition["source"])

    def partition(self, content: str, piece: int) -> dict[str, Any]:
        """`piece` orders the day's files of one content."""
        return self._asdict() | {"content": content, "piece": piece}

    def __str__(self) -> str:
        return f"{self.pool}/{self.source} on {self.day}"


def by_source_day(files: Iterable[DataFile]) -> dict[SourceDay, list[DataFile]]:
    found = defaultdict(list)
    for file in files:
        found[SourceDay.of_file(file)].append(file)
    return dict(found)


def piece_of(file: DataFile) -> int:
    piece: int = file.partition["piece"]
    return piece


def holding(content: str, files: Iterable[DataFile]) -> list[DataFile]:
    """Return those of a day's files that have this content, in their order."""
    return sorted((file for file in files if file.partition["content"] == content), key=piece_of)


def has_events(header: Header) -> bool:
    """An event comes once, so nothing is remembered of it."""
    return ad_type_named(header.ad_type).is_event
