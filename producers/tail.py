"""Read a file that another program is still appending to: a history file, an event file or one of DAGMan's logs."""

import os
from collections.abc import Callable, Iterator
from typing import BinaryIO

from poolstream.core.text import decode

PIECE_BYTES = 8 * 2**20
_MARK_BYTES = 2048

# Returns how many of the bytes make up whole records, such as lines or jobs. That is 0 if no record has ended yet.
WholeLength = Callable[[bytes], int]


def bytes_before(file: BinaryIO, offset: int, count: int) -> bytes:
    """Return up to `count` bytes that end at `offset`. A file is known by these, as names and inodes are reused."""
    count = min(count, offset)
    return os.pread(file.fileno(), count, offset - count)


def whole_pieces(
    file: BinaryIO, offset: int, whole_length: WholeLength, piece_bytes: int, size: int | None = None
) -> Iterator[tuple[bytes, int]]:
    """Yield the whole records after `offset`, about `piece_bytes` at a time, each piece with the offset of its end.

    A half-written record at the end is left for the next call. If `size` is given, nothing past it is read.
    """
    file.seek(offset)
    pending = b""
    while True:
        wanted = piece_bytes
        if size is not None:
            wanted = max(0, min(piece_bytes, size - file.tell()))
        data = file.read(wanted)
        if not data:
            return
        pending += data
        length = whole_length(pending)
        if length:
            offset += length
            yield pending[:length], offset
            pending = pending[length:]


class LineTail:
    """A position in a text file, kept in memory. It notices when the file has been emptied or written anew."""

    def __init__(self, whole_length: WholeLength) -> None:
        self._whole_length = whole_length
        self._offset = 0
        self._mark = b""

    def _mark_in(self, file: BinaryIO) -> bytes:
        """Return the file's first bytes, and the last ones that were read."""
        first = os.pread(file.fileno(), min(self._offset, _MARK_BYTES), 0)
        return first + bytes_before(file, self._offset, _MARK_BYTES)

    def was_replaced(self, file: BinaryIO) -> bool:
        return self._mark_in(file) != self._mark

    def lines(self, file: BinaryIO, size: int | None = None) -> Iterator[str]:
        """Yield the whole lines that no earlier call did, without their line ends."""
        for piece, end in whole_pieces(file, self._offset, self._whole_length, PIECE_BYTES, size):
            self._offset = end
            self._mark = self._mark_in(file)
            yield from decode(piece).split("\n")[:-1]

    def unfinished_line(self, file: BinaryIO) -> str:
        """Return what `lines` has just read from this file after the last line end."""
        return decode(os.pread(file.fileno(), file.tell() - self._offset, self._offset))
