"""A dump is packed a batch at a time, and gives what it would in one piece."""

import gzip
import os
import tracemalloc

import pytest

from poolstream.core import raw
from poolstream.core.adfiles import reader
from poolstream.producers.files import dumps
from tests.helpers import DATA, RECORDINGS, ROOT

DEMO = ROOT / "examples/demo"
FILES = {
    "collector": [RECORDINGS / "collector-1.long.gz"],
    "queue": [RECORDINGS / "collector-1.long.gz", DATA / "schedd/queue-1.long.gz"],
    "history": [DEMO / "west/history.gz"],
    "epochs": [DEMO / "west/epochs.gz"],
    "catalog": [DEMO / "catalog/05.json.gz"],
}


def contents(poll):
    by_type = {}
    for chunk in poll.chunks:
        by_type.setdefault(chunk.ad_type, []).extend(raw.Part(None, chunk.body).ads())
    return by_type


@pytest.mark.parametrize("source", FILES)
def test_small_batches_give_the_same_kind_time_and_ads(source, tmp_path, monkeypatch):
    file = tmp_path / "dump"
    file.write_bytes(b"\n".join(gzip.decompress(path.read_bytes()) for path in FILES[source]))
    found = reader.read_ads(str(file), print)
    os.utime(file, (2**31, 2**31))
    monkeypatch.setattr(dumps, "_BATCH", 1)
    dump = dumps.inspect_dump(str(file))
    assert (dump.source, dump.time) == (source, dumps.dump_time(found, 2**31, print))
    poll = dumps.read_dump(dump, ())
    assert poll.source == source
    assert contents(poll) == contents(dumps.saved_poll(found, dump.time)) != {}


def test_a_dump_is_never_in_memory_as_a_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "PART_BYTES", 50_000)
    monkeypatch.setattr(dumps, "_BATCH", 20)
    file = tmp_path / "dump"
    file.write_text("".join(f'MyType = "Machine"\nName = "slot{n}"\nText = "{"x" * 20_000}"\n\n' for n in range(1000)))
    tracemalloc.start()
    poll = dumps.read_dump(dumps.inspect_dump(str(file)), ())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(contents(poll)["Machine"]) == 1000
    assert peak < file.stat().st_size / 4
