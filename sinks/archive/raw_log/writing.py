"""Write the files of one source and day."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from poolstream.core.raw import Part
from poolstream.sinks.archive.days import timestamps
from poolstream.sinks.archive.files import COMPRESSED, DataFile, write_file
from poolstream.sinks.archive.raw_log.comparing import Comparer, Difference
from poolstream.sinks.archive.raw_log.layout import ADS, CHANGES, MESSAGES, SCHEMAS, STATE, SourceDay

# A file is sorted in memory when it is written, and again when it is read.
LARGEST_FILE = 80 * 2**20  # bytes in memory
_ROWS_AS_OBJECTS = 100_000  # before they are turned into columns, which take a fifth of the memory
_SMALLEST_ROW_GROUP = 20_000  # of changes
_OPTIONS: dict[str, dict[str, Any]] = {
    MESSAGES: {"use_dictionary": False, "write_statistics": ["time"]},
    ADS: {
        "use_dictionary": ["time", "ad_type", "projection", "occurrence"],
        "column_encoding": {"ad": "DELTA_BINARY_PACKED"},
    },
    CHANGES: {"use_dictionary": ["key", "attribute", "time"], "write_statistics": ["key", "attribute", "time"]},
    STATE: {"use_dictionary": False, "write_statistics": False, "compression_level": 1},
}


def _by_attribute(changes: pa.Table) -> Iterator[pa.Table]:
    """Yield row groups that end where an attribute does, so that a reader can pass over those that it does not need."""
    keys = changes["key"].combine_chunks()
    ranks = pc.rank(keys.dictionary, tiebreaker="dense").take(keys.indices)
    order = pc.sort_indices(
        pa.table({"rank": ranks, "ad": changes["ad"]}), [("rank", "ascending"), ("ad", "ascending")]
    )
    start = 0
    for end in pc.run_end_encode(ranks.take(order)).run_ends.to_pylist():
        if end - start >= _SMALLEST_ROW_GROUP or end == len(order):
            yield changes.take(order[start:end]).cast(SCHEMAS[CHANGES])
            start = end


def write_rows(folder: Path, source_day: SourceDay, content: str, piece: int, rows: pa.Table) -> DataFile:
    """Write one file. Changes have their names in dictionaries, and each ad's are in the order of their times."""
    rows = rows.unify_dictionaries().combine_chunks()
    row_groups = _by_attribute(rows) if content == CHANGES else [rows]
    options = {**COMPRESSED, **_OPTIONS[content]}
    return write_file(folder, source_day.partition(content, piece), SCHEMAS[content], row_groups, options)


def _table(content: str, columns: dict[str, list[Any]]) -> pa.Table:
    arrays = {"time": timestamps(columns["time"])}
    if content == CHANGES:
        attributes = pa.array(columns["attribute"], pa.string()).dictionary_encode()
        keys = pa.array([name.lower() for name in attributes.dictionary.to_pylist()], pa.string()).dictionary_encode()
        arrays |= {"attribute": attributes, "key": keys.take(attributes.indices)}
    for field in SCHEMAS[content]:
        if field.name not in arrays:
            arrays[field.name] = pa.array(columns[field.name], field.type)
    return pa.table(arrays).select(SCHEMAS[content].names)


class _Rows:
    """The rows of one content that are not yet written."""

    def __init__(self, content: str) -> None:
        self.content = content
        self.columns: dict[str, list[Any]] = {name: [] for name in SCHEMAS[content].names}
        self.tables: list[pa.Table] = []
        self.size = 0  # in bytes, roughly

    def add(self, *values: Any) -> None:
        for column, value in zip(self.columns.values(), values):
            column.append(value)

    def compress(self) -> None:
        self.tables.append(_table(self.content, self.columns))
        self.columns = {name: [] for name in self.columns}


class DayWriter:
    """Takes messages in the order of their times. `piece` is the number for its first files."""

    def __init__(self, folder: Path, source_day: SourceDay, comparer: Comparer, piece: int) -> None:
        self._folder = folder
        self._source_day = source_day
        self._comparer = comparer
        self._piece = piece
        self._rows = {content: _Rows(content) for content in (MESSAGES, ADS, CHANGES)}
        self._files: list[DataFile] = []

    def _add_difference(self, time: int, difference: Difference) -> None:
        if difference.new_key:
            ads = self._rows[ADS]
            ads.add(time, difference.number, *difference.new_key)
            ads.size += 50 + len(difference.new_key.name) + len(difference.new_key.projection or "")
        changes = self._rows[CHANGES]
        count = len(difference.attributes)
        changes.columns["attribute"] += difference.attributes
        changes.columns["value"] += difference.values
        changes.columns["ad"] += [difference.number] * count
        changes.columns["time"] += [time] * count
        changes.size += 24 * count + sum(map(len, filter(None, difference.values)))

    def add(self, part: Part) -> None:
        time = part.header.time
        header = msgspec.json.encode(part.header).decode()
        differences = self._comparer.compare(part)
        messages = self._rows[MESSAGES]
        if differences is None:
            messages.add(time, header, part.offset, part.received, None, part.body)
            messages.size += len(header) + len(part.body)
        else:
            messages.add(time, header, part.offset, part.received, [ad.number for ad in differences], None)
            messages.size += len(header) + 12 * len(differences)
            for difference in differences:
                if difference.new_key or difference.attributes:
                    self._add_difference(time, difference)
        for rows in self._rows.values():
            if rows.size >= LARGEST_FILE:
                self._write(rows)
            elif len(rows.columns["time"]) >= _ROWS_AS_OBJECTS:
                rows.compress()

    def _write(self, rows: _Rows) -> None:
        rows.compress()
        table = pa.concat_tables(rows.tables)
        rows.tables = []
        rows.size = 0
        if len(table):
            self._files.append(write_rows(self._folder, self._source_day, rows.content, self._piece, table))
            self._piece += 1

    def _state_groups(self) -> Iterator[pa.Table]:
        known_ads = self._comparer.known_ads()
        while some := list(islice(known_ads, 500)):
            rows = _Rows(STATE)
            for ad in some:
                rows.add(ad.seen, ad.number, *ad.key, ad.json)
            yield _table(STATE, rows.columns)

    def finish(self) -> list[DataFile]:
        """Return all the files that were written."""
        for rows in self._rows.values():
            self._write(rows)
        partition = self._source_day.partition(STATE, self._piece)
        options = {**COMPRESSED, **_OPTIONS[STATE]}
        state = write_file(self._folder, partition, SCHEMAS[STATE], self._state_groups(), options)
        return [*self._files, state]
