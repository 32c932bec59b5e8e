"""The file sink's lines are the points, each encoded on its own."""

import threading

import orjson

from poolstream.core.backoff import Backoff
from poolstream.core.points import Batch, Family, Metric, as_dicts
from poolstream.sinks.file.sink import JsonLinesSink

AWKWARD = 'a\0"b\\\n%s é'


def test_each_kind_of_family_gives_a_line_for_each_point(tmp_path):
    machines = ["one", AWKWARD]
    families = [
        Family(Metric(AWKWARD, "gauge", (("value", AWKWARD),), cluster="c"), machines, [1, 2.5]),
        Family(Metric("Version", "info"), machines, ["24.0", AWKWARD]),
        Family(Metric("Started", "counter"), machines, [3, 4], starts=[None, 900]),
        Family(Metric("Alone", "gauge"), ["one"], [5]),
        Family(Metric("Ended", "gauge"), machines, [0, 0], ended=True),
    ]
    batch = Batch("north", "queue", 1000, families, coverage=(1, 2))
    path = tmp_path / "points.jsonl"
    JsonLinesSink(str(path)).send(batch, Backoff("file", threading.Event()))
    lines = path.read_bytes().splitlines()
    assert len(lines) == 7
    assert lines == [orjson.dumps(point) for point in as_dicts(batch)]
