"""The archive's folder: the version of its format, and the locks by which processes share it."""

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from poolstream.core.errors import Failure, SetupError

FORMAT = "poolstream.archive"
VERSION = 1
_APPENDING = "append.lock"
_COMPACTING = "compact.lock"
_READING = "read.lock"


class _Marker(msgspec.Struct):
    format: str
    version: int


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of files, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Folder:
    """Its locks are the kernel's, so they end with the process that holds them, however that ends."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        if escape := re.search("%[0-9A-Fa-f]{2}", str(self.path.resolve())):
            raise SetupError(f"can't keep an archive in {self.path}: Delta Lake takes {escape[0]} for a URL's escape")
        self.damaged = self.path / "damaged"
        self.scratch = self.path / "scratch"
        self._marker = self.path / "format.json"

    def exists(self) -> bool:
        """Raise Failure if the folder holds an archive that this release can't read."""
        try:
            marker = msgspec.json.decode(self._marker.read_bytes(), type=_Marker)
        except FileNotFoundError:
            return False
        except msgspec.DecodeError as error:
            raise Failure(f"{self._marker} is damaged: {error}; restore it from a backup") from None
        if marker.format != FORMAT:
            raise Failure(f"{self._marker} names the format {marker.format!r}, so this is no archive of poolstream's")
        if marker.version != VERSION:
            raise Failure(
                f"the archive in {self.path} has format version {marker.version}, and this release knows only "
                f"{VERSION}; upgrade poolstream"
            )
        return True

    def require(self) -> None:
        if not self.exists():
            raise Failure(f"there is no archive in {self.path} yet; `poolstream run` or `sink archive` begins one")

    def create(self) -> None:
        """Begin an archive, unless there is one."""
        is_new = not self.exists()
        self.path.mkdir(mode=0o750, parents=True, exist_ok=True)
        for name in (_APPENDING, _COMPACTING, _READING):
            (self.path / name).touch()
        if is_new:
            with self.appending():
                draft = self._marker.with_suffix(".new")
                draft.write_bytes(msgspec.json.encode(_Marker(FORMAT, VERSION)) + b"\n")
                sync(draft)
                draft.replace(self._marker)

    @contextmanager
    def _locked(self, name: str, operation: int) -> Iterator[None]:
        # Over NFS, an exclusive lock needs a file that is open for writing. A reader may have no right to write.
        mode = "rb" if operation == fcntl.LOCK_SH else "ab"
        with open(self.path / name, mode) as file:
            fcntl.flock(file, operation)
            yield

    @contextmanager
    def appending(self) -> Iterator[None]:
        """Be the only one to change the inbox."""
        with self._locked(_APPENDING, fcntl.LOCK_EX):
            yield

    @contextmanager
    def compacting(self) -> Iterator[None]:
        """Be the only one to change the other tables."""
        with self._locked(_COMPACTING, fcntl.LOCK_EX):
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Keep old files from being deleted."""
        with self._locked(_READING, fcntl.LOCK_SH):
            yield

    def outlast_readers(self, seconds: float) -> bool:
        """Wait for a moment at which nobody reads. Later readers need none of the files that are old by then."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                with self._locked(_READING, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    return True
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.05)
