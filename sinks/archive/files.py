"""The Parquet files of the archive's tables. Each has its checksum in its name, and never changes."""

import uuid
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from poolstream.sinks.archive.folder import sync

COMPRESSED: Mapping[str, Any] = {"compression": "zstd", "compression_level": 7}


@dataclass(frozen=True)
class DataFile:
    """A file as its table's log describes it."""

    path: Path
    size: int
    modified: int  # in epoch milliseconds
    rows: int
    partition: Mapping[str, Any]

    def __hash__(self) -> int:
        return hash(self.path)

    @property
    def day(self) -> date:
        day: date = self.partition["day"]
        return day

    def damage(self, thorough: bool = False) -> str | None:
        """Say what is wrong with the file. Unless `thorough`, it is read only if something has touched it."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return "it is missing"
        if status.st_size != self.size:
            return f"it has {status.st_size} bytes, and should have {self.size}"
        is_untouched = status.st_mtime_ns // 10**6 == self.modified
        if is_untouched and not thorough:
            return None
        if not self.path.stem.endswith(_checksum(self.path)):
            return "its checksum is wrong"
        return None


def _checksum(path: Path) -> str:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def write_file(
    folder: Path,
    partition: Mapping[str, Any],
    schema: pa.Schema,
    row_groups: Iterable[pa.Table | pa.RecordBatch],
    options: Mapping[str, Any] = COMPRESSED,
) -> DataFile:
    """Write a file into a table's folder. It is no part of the table until it is committed.

    Its path has nothing of the partition but the day, since the names of pools and sources come from outside.
    """
    if "day" in partition:
        folder /= partition["day"].isoformat()
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{uuid.uuid4().hex}.parquet"
    rows = 0
    try:
        with pq.ParquetWriter(draft, schema, store_schema=False, **options) as writer:
            for group in row_groups:
                writer.write(group)
                rows += len(group)
        sync(draft)
    except BaseException:
        draft.unlink(missing_ok=True)  # on a full disk, each try would else take more of it
        raise
    path = draft.rename(draft.with_stem(f"{draft.stem}-{_checksum(draft)}"))
    sync(folder)
    status = path.stat()
    return DataFile(path, status.st_size, status.st_mtime_ns // 10**6, rows, partition)
