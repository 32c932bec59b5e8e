"""`sink archive` on real Kafka."""

import shutil
import time
from pathlib import Path

import pytest

from poolstream.core import points
from poolstream.core.kafka.records import Record
from poolstream.sinks.archive.folder import Folder
from tests.helpers import slot, snapshot
from tests.services.site import Site
from tests.sinks.archive import Shelf, contents, gauge

METRICS = '[ Name = "Cores"; Value = Cpus; Aggregate = "SUM"; TargetType = "Machine" ]'


@pytest.fixture
def site(tmp_path, unique, kafka):
    sinks = {"archive": {"path": str(tmp_path / "archive")}}
    with Site(tmp_path, unique, kafka, METRICS, sinks=sinks, monitoring={"interval": 3600}) as running:
        yield running


def test_two_workers_a_kill_and_a_restored_backup_store_everything_once(site, tmp_path):
    (tmp_path / "reader").mkdir()
    shelf = Shelf(tmp_path / "reader", tmp_path / "archive")
    start = int(time.time()) - 600
    polls = [snapshot(start + n, [slot(Cpus=n), slot("two", Cpus=1)], pool=pool) for pool in "abc" for n in range(9)]
    first_polls, second_polls, third_polls = (
        [p for p in polls if (p[0].header.time - start) // 3 == n] for n in range(3)
    )

    site.publish(*first_polls)
    site.send(Record(b"a/collector", [], b"no message of ours"))
    site.send(Record(b"a/collector", [], b"no message of ours"), "metrics")
    site.start("stream")
    killed = site.start("sink archive")
    site.start("sink archive", "--name=second")
    site.drain("stream", "sink-archive")
    with Folder(shelf.path).compacting():
        shutil.copytree(shelf.path, tmp_path / "backup")
    site.publish(*second_polls, *first_polls)
    killed.kill()
    site.drain("stream", "sink-archive")

    with Folder(shelf.path).compacting():
        for table in filter(Path.is_dir, shelf.path.iterdir()):
            shutil.rmtree(table)
        shutil.copytree(tmp_path / "backup", shelf.path, dirs_exist_ok=True)
    site.publish(*third_polls)
    site.send(*points.encode(gauge(start, 5, name="Direct")), "metrics")
    site.drain("stream", "sink-archive")

    assert sorted(contents(shelf.parts()), key=str) == sorted(
        contents([part for parts in polls for part in parts]), key=str
    )
    sql = """SELECT name, pool, list(value ORDER BY time) FROM points WHERE name IN ('Cores', 'Direct')
        GROUP BY ALL ORDER BY ALL"""
    assert shelf.steady(sql) == [*(("Cores", pool, list(range(1, 10))) for pool in "abc"), ("Direct", "north", [5])]
    assert sorted(letter.stage for letter in site.letters()) == ["sink-archive", "stream"]
