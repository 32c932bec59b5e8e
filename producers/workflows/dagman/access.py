"""Open the files that a DAG names. Its owner chose the names, and may have fewer rights than we have."""

import errno
import os
import pwd
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from poolstream.core.text import decode

_PIECE_BYTES = 8 * 2**20
_MARK_BYTES = 2048


def _may_read(owner: int, status: os.stat_result) -> bool:
    if owner in (0, os.geteuid(), status.st_uid) or status.st_mode & stat.S_IROTH:
        return True
    try:
        user = pwd.getpwuid(owner)
    except KeyError:
        return False
    return bool(status.st_mode & stat.S_IRGRP) and status.st_gid in os.getgrouplist(user.pw_name, user.pw_gid)


def _check(status: os.stat_result, owner: int) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file")
    if not _may_read(owner, status):
        raise OSError(errno.EACCES, "the DAG's owner may not read it")


def open_regular(path: Path, owner: int) -> BinaryIO:
    """Check before opening, which can block or drive a device, and again after, as the file may have been swapped."""
    try:
        _check(os.stat(path), owner)
    except ValueError:
        raise OSError(errno.EINVAL, "its name is not valid") from None
    file = os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb")
    try:
        _check(os.fstat(file.fileno()), owner)
    except OSError:
        file.close()
        raise
    return file


def opening(path: Path, owner: int, size: int = 2**16) -> str:
    """Return the start of a file that a run can do without, or "" if it can't be read."""
    try:
        with open_regular(path, owner) as file:
            return decode(file.read(min(size, os.fstat(file.fileno()).st_size)))
    except OSError:
        return ""


def owner_of(path: Path) -> int:
    """Of a link, it is whoever made the link."""
    try:
        return os.lstat(path).st_uid
    except OSError:
        return os.geteuid()


class Tail:
    """Follows a log."""

    def __init__(self) -> None:
        self._offset, self._mark = 0, b""

    def _marked(self, file: BinaryIO) -> bytes:
        size = min(self._offset, _MARK_BYTES)
        return os.pread(file.fileno(), size, 0) + os.pread(file.fileno(), size, self._offset - size)

    def was_replaced(self, file: BinaryIO) -> bool:
        return self._marked(file) != self._mark

    def lines(self, file: BinaryIO, size: int) -> Iterator[str]:
        """Yield the new whole lines among the first `size` bytes, and the pieces of any that is absurdly long."""
        while piece := os.pread(file.fileno(), max(0, min(_PIECE_BYTES, size - self._offset)), self._offset):
            whole = piece.rfind(b"\n") + 1 or (len(piece) if len(piece) == _PIECE_BYTES else 0)
            if not whole:
                break
            self._offset += whole
            self._mark = self._marked(file)
            yield from decode(piece[:whole]).split("\n")[:-1]
