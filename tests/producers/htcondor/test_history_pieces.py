"""A history file is read in pieces, which must end at a banner wherever a read does."""

import io
import re
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from poolstream.producers.htcondor import history_file


@given(st.lists(st.sampled_from([b"***", b"*", b"\n", b"A = 1", b"\n*** end\n"]), max_size=12), st.integers(1, 30))
def test_pieces_are_all_the_whole_jobs_and_nothing_more(bits, size):
    data = b"".join(bits)
    ends = [0, *(banner.end() for banner in re.finditer(rb"(?m)^\*\*\*.*\n", data))]
    with mock.patch.object(history_file, "_PIECE_BYTES", size):
        pieces = list(history_file._pieces(io.BytesIO(data), 0))
    assert b"".join(piece for piece, _ in pieces) == data[: ends[-1]]
    assert all(end in ends and data[:end].endswith(piece) for piece, end in pieces)
