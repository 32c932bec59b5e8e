"""Snapshots on disk, in order, until Kafka has them. Format version 1: one MessagePack file for each."""

import logging
import os
import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from poolstream.core.backoff import QuietLog
from poolstream.core.errors import SetupError
from poolstream.core.kafka.records import Record

log = logging.getLogger("poolstream")

VERSION = 1
_MAGIC = b"poolstream.spool %d\n" % VERSION
_SUFFIX = ".snapshot"


def write_durably(path: Path, data: bytes) -> None:
    """After a crash the file is there whole, or as it was before."""
    unfinished = path.with_suffix(".unfinished")
    try:
        with unfinished.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def encode(records: list[Record]) -> bytes:
    body = msgspec.msgpack.encode(records)
    return _MAGIC + zlib.crc32(body).to_bytes(4) + body


def decode(data: bytes) -> list[Record]:
    checksum = data[len(_MAGIC) : len(_MAGIC) + 4]
    body = data[len(_MAGIC) + 4 :]
    if not data.startswith(_MAGIC) or checksum != zlib.crc32(body).to_bytes(4):
        raise ValueError(f"it is damaged, or not in version {VERSION} of the spool's format")
    return msgspec.msgpack.decode(body, type=list[Record])


class Spool:
    """A queue for one thread that puts and one that takes. When it is full, the oldest snapshots go."""

    def __init__(self, folder: Path, limit: int, on_damage: Callable[[], None] = lambda: None) -> None:
        """`on_damage` is called before a damaged file is given up."""
        self._folder = folder
        self._limit = limit
        self._on_damage = on_damage
        self._changed = threading.Condition()
        self._log = QuietLog()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            files = sorted(file for file in folder.glob(f"*{_SUFFIX}") if file.stem.isdigit())
            self._sizes = OrderedDict((file, file.stat().st_size) for file in files)
            self._next = 1 + max((int(file.stem) for file in folder.iterdir() if file.stem.isdigit()), default=0)
        except OSError as error:
            raise SetupError(f"can't use {folder} for the spool: {error.strerror}") from None
        # A snapshot for which the disk had no room. A full disk must not stop monitoring while Kafka is up.
        self._in_memory: tuple[Path, list[Record]] | None = None
        self.size = sum(self._sizes.values())
        self.dropped = 0
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._sizes)

    def _lose(self, file: Path, why: str) -> None:
        if file in self._sizes:
            self.remove(file)
            self.dropped += 1
            self._log.warn(why, f"{self._folder}: a snapshot is lost ({self.dropped} so far): {why}")

    def has_room(self, records: list[Record], wait: float) -> bool:
        needed = len(encode(records))
        with self._changed:
            return self._changed.wait_for(lambda: not self._sizes or self.size + needed <= self._limit, wait)

    def put(self, records: list[Record]) -> bool:
        """Return whether the snapshot is on the disk."""
        data = encode(records)
        file = self._folder / f"{self._next:012}{_SUFFIX}"
        self._next += 1
        with self._changed:
            while self._sizes and self.size + len(data) > self._limit:
                self._lose(next(iter(self._sizes)), f"the spool has reached its size of {self._limit} bytes")
            try:
                write_durably(file, data)
            except OSError as error:
                self._log.warn(
                    "disk", f"{self._folder}: can't write ({error.strerror}); one snapshot is kept in memory"
                )
                if self._in_memory:
                    self._lose(self._in_memory[0], "neither the disk nor Kafka took it")
                self._in_memory = file, records
            self._sizes[file] = len(data)
            self.size += len(data)
            self._changed.notify_all()
            return not (self._in_memory and self._in_memory[0] == file)

    def _read(self, file: Path) -> list[Record] | None:
        """Return None for a file that is damaged or gone. Any other OSError is the machine's, and may pass."""
        try:
            return decode(file.read_bytes())
        except FileNotFoundError:
            self._on_damage()
            self._lose(file, f"{file.name} has been deleted")
        except (ValueError, msgspec.DecodeError) as error:
            self._on_damage()
            file.replace(file.with_suffix(".unreadable"))
            self._lose(file, f"{file.name} is set aside as {file.stem}.unreadable: {error}")
        return None

    def set_damaged_aside(self) -> None:
        """Look at every file now, and not when its turn comes."""
        with self._changed, suppress(OSError):  # `oldest` will meet that error too, and report it
            for file in list(self._sizes):
                self._read(file)

    def oldest(self, wait: float) -> tuple[Path, list[Record]] | None:
        """Return the oldest snapshot, which stays until it is removed. Raise OSError if it can't be read for now."""
        with self._changed:
            while self._changed.wait_for(lambda: self._sizes or self._is_closed, wait) and self._sizes:
                file = next(iter(self._sizes))
                if self._in_memory and self._in_memory[0] == file:
                    return self._in_memory
                records = self._read(file)
                if records is not None:
                    return file, records
        return None

    def close(self) -> None:
        """Say that no more will be put, so that `oldest` waits no longer."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def remove(self, file: Path) -> None:
        with self._changed:
            self.size -= self._sizes.pop(file, 0)
            if self._in_memory and self._in_memory[0] == file:
                self._in_memory = None
            try:
                file.unlink(missing_ok=True)
            except OSError as error:
                self._log.warn("delete", f"can't delete {file} ({error.strerror}), so the next start sends it again")
            self._changed.notify_all()

    def wait_until_empty(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._sizes, seconds)
