"""Open the files that a DAG names. Its owner chose the names, and may have fewer rights than we have."""

import errno
import os
import pwd
import stat
from pathlib import Path
from typing import BinaryIO

from poolstream.core.text import decode
from poolstream.producers.tail import PIECE_BYTES, LineTail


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


def read_text(file: BinaryIO, size: int) -> str:
    """Return up to `size` bytes of a file that was just opened, as text."""
    return decode(file.read(min(size, os.fstat(file.fileno()).st_size)))


def opening(path: Path, owner: int, size: int = 2**16) -> str:
    """Return the start of a file that a run can do without, or "" if it can't be read."""
    try:
        with open_regular(path, owner) as file:
            return read_text(file, size)
    except OSError:
        return ""


def owner_of(path: Path) -> int:
    """Return the uid of a file's owner. For a link, that is whoever made the link."""
    try:
        return os.lstat(path).st_uid
    except OSError:
        return os.geteuid()


def _whole_length(data: bytes) -> int:
    length = data.rfind(b"\n") + 1
    if length == 0 and len(data) >= PIECE_BYTES:
        return len(data)  # an absurdly long line is passed over, so that it can't fill the memory
    return length


def log_tail() -> LineTail:
    """Return a position at the start of one of DAGMan's logs."""
    return LineTail(_whole_length)
