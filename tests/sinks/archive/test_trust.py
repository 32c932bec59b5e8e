"""Kills, a full disk, readers, damage and later formats."""

import json
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from poolstream.core.errors import Failure
from poolstream.sinks.archive.delta import Table
from poolstream.sinks.archive.results.points import POINTS
from poolstream.sinks.archive.upkeep import compaction, schedule
from poolstream.sinks.archive.upkeep.schedule import InboxGrowth, Schedule
from tests.services.process import wait_for
from tests.sinks.archive import DAY, MIDNIGHT, Shelf, contents, gauge, job_batch, poll

EVERYTHING = """SELECT
    (SELECT list(value ORDER BY time) FROM points), (SELECT list(mean ORDER BY time) FROM points_hourly),
    (SELECT list(mean ORDER BY time) FROM points_daily), (SELECT list(Owner ORDER BY ClusterId) FROM jobs)"""


def minute(number, value=None, start=MIDNIGHT):
    time = start + 60 * number
    value = number if value is None else value
    return [*poll(time, [{"Name": "a", "Load": number}]), gauge(time, value), job_batch(number, time, Owner=str(value))]


def answers(shelf):
    return shelf.query(EVERYTHING), contents(shelf.parts())


def test_delivering_everything_twice_changes_no_answer(shelf):
    shelf.store(minute(0), minute(1))
    once = answers(shelf)
    shelf.store(minute(1), minute(0))
    assert answers(shelf) == once
    shelf.compact()
    shelf.store(minute(0))
    assert answers(shelf) == once
    shelf.compact()
    assert answers(shelf) == once


class Killed(BaseException):
    pass


def test_a_compaction_that_ends_before_any_of_its_commits_loses_nothing_and_shows_nothing_twice(shelf, monkeypatch):
    """Each run gets one commit further, and leaves files behind that it never committed."""
    shelf.store(minute(1), minute(2))
    shelf.compact(is_last=False)
    shelf.store(minute(0), minute(2, value=20), minute(3))
    expected = answers(shelf)
    assert expected[0] == [([0, 1, 20, 3], [6], [6], ["0", "1", "20", "3"])]
    commit = Table.commit
    for runs in count(1):
        commits = count()

        def only_the_first(*arguments, commits=commits, **options):
            if next(commits):
                raise Killed
            commit(*arguments, **options)

        monkeypatch.setattr(Table, "commit", only_the_first)
        try:
            shelf.compact()
            break
        except Killed:
            assert answers(shelf) == expected, runs
    assert runs >= 6 and answers(shelf) == expected
    assert [len(shelf.files(table)) for table in ("inbox", "points", "jobs", "raw")] == [0, 1, 1, 3]


def test_a_reader_keeps_its_moment_through_a_compaction_and_a_vacuum(shelf, monkeypatch):
    monkeypatch.setattr(compaction, "_WAIT_FOR_READERS", 0)
    shelf.store(minute(0))
    shelf.compact()
    shelf.store(minute(0, value=5), minute(1))
    with shelf.open() as early, shelf.open() as late:
        rows = early.rows(POINTS)
        assert not shelf.compact().has_vacuumed
        for archive, view in ((early, rows), (late, late.rows(POINTS))):
            assert archive.database.execute(f"SELECT value FROM {view} ORDER BY time").fetchall() == [(5,), (1,)]
    assert shelf.compact().has_vacuumed and not shelf.files("inbox")


def test_writers_and_a_compactor_side_by_side(shelf):
    shelf.store(minute(0))
    done = threading.Event()

    def write(numbers):
        for number in numbers:
            shelf.store(minute(number))

    def compact():
        while not done.is_set():
            shelf.compact(is_last=False)

    with ThreadPoolExecutor(3) as threads:
        compactor = threads.submit(compact)
        try:
            list(threads.map(write, [range(1, 12, 2), range(2, 12, 2)]))
        finally:
            done.set()
        compactor.result()
    assert shelf.steady("SELECT list(value ORDER BY time) FROM points") == [(list(range(12)),)]
    assert [part.ads()[0]["Load"] for part in shelf.parts() if not part.header.last] == list(range(12))


@pytest.fixture
def small_disk(tmp_path, sandbox):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_named_and_loses_nothing(tmp_path, small_disk):
    shelf = Shelf(tmp_path, small_disk / "archive")
    shelf.store(minute(0), minute(1))
    filler = small_disk / "filler"
    for attempt in (lambda: shelf.store(minute(2)), shelf.compact):
        expected = shelf.query("SELECT value FROM points ORDER BY time")
        for room in count(0, 8192):  # so that it fails at ever later steps
            filler.unlink(missing_ok=True)
            filler.write_bytes(bytes(max(0, shutil.disk_usage(small_disk).free - room)))
            try:
                attempt()
                break
            except Failure as failure:
                assert "No space left" in str(failure)
                assert shelf.query("SELECT value FROM points ORDER BY time") == expected
        assert room > 0
    assert answers(shelf)[0] == [([0, 1, 2], [1], [1], ["0", "1", "2"])] and len(shelf.parts()) == 6


def overwrite(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 3] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize("spoil", [overwrite, lambda file: os.truncate(file, 100), os.unlink])
def test_a_damaged_file_is_named_the_rest_is_read_and_a_replay_mends_it(shelf, spoil):
    shelf.store(minute(1), minute(2, start=MIDNIGHT + DAY))
    shelf.compact()
    expected = answers(shelf)
    spoiled = [shelf.files("points")[0], shelf.files("raw")[0]]
    for file in spoiled:
        spoil(file)
    result = shelf.cli("query", "SELECT value FROM points", "--format=csv")
    assert result.stdout.split() == ["value", "2"] and f"{spoiled[0]} is damaged" in result.stderr
    assert {part.header.time for part in shelf.parts()} == {MIDNIGHT + DAY + 120}
    info = shelf.cli("archive info", "--format=json", status=1)
    assert sorted(json.loads(info.stdout)["damaged"]) == list(map(str, spoiled))

    shelf.store(minute(1))
    shelf.compact()
    assert answers(shelf) == expected
    assert f"damaged/points/2026-07-06/{spoiled[0].name}" in shelf.cli("archive info").stderr


def test_damage_that_left_no_trace_is_found_by_verify(shelf):
    shelf.store(minute(1))
    shelf.compact()
    [file] = shelf.files("points")
    before = file.stat()
    overwrite(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert f"{file} is damaged" in shelf.cli("archive info", "--verify", status=1).stderr


def test_a_damaged_file_of_the_inbox_holds_up_no_other(shelf):
    shelf.store(gauge(MIDNIGHT, 1))
    os.truncate(shelf.files("inbox")[0], 10)
    shelf.store(gauge(MIDNIGHT + 60, 2))
    assert shelf.steady("SELECT value FROM points") == [(2,)]
    assert len(shelf.files("damaged")) == 1


def test_a_damaged_log_is_named_and_other_tables_are_read(shelf):
    shelf.store(minute(1))
    shelf.compact()
    max((shelf.path / "points/_delta_log").glob("*.json")).write_text("{broken")
    assert "points/_delta_log" in shelf.cli("query", "FROM points", status=1).stderr
    assert shelf.query("SELECT Owner FROM jobs") == [("1",)]


def test_a_copy_that_kept_no_times_is_sound(shelf, tmp_path):
    shelf.store(minute(1))
    shelf.compact()
    shutil.copytree(shelf.path, tmp_path / "it's [a] copy*é", copy_function=shutil.copyfile)
    copy = Shelf(tmp_path, "it's [a] copy*é")
    copy.store(minute(2))
    assert copy.steady("SELECT value FROM points ORDER BY time") == [(1,), (2,)]


def test_names_from_outside_reach_no_path(shelf):
    pool = "../../it's \"%2F\n" + "x" * 400
    shelf.store(poll(MIDNIGHT, [{"Name": "a"}], pool=pool, source="history@../.."))
    assert shelf.steady("SELECT pool, source FROM ad_changes") == [(pool, "history@../..")]
    assert {file.parent.name for file in shelf.files("raw")} == {"2026-07-06"}


@pytest.mark.parametrize(
    "command", [("query", "SELECT 1"), ("archive info",), ("archive compact",), ("run",), ("replay",)]
)
def test_a_later_format_is_refused(tmp_path, command):
    (tmp_path / "dump").write_text('MyType = "Machine"\n')
    shelf = Shelf(tmp_path, **{"pools.north": {"files": ["dump"]}})
    shelf.store(minute(1))
    (shelf.path / "format.json").write_text('{"format": "poolstream.archive", "version": 2}')
    assert "format version 2, and this release knows only 1" in shelf.cli(*command, status=1).stderr


def test_a_running_sink_compacts_by_itself_and_tells_of_a_failure(shelf, monkeypatch):
    monkeypatch.setattr(schedule, "_CHECK_EVERY", 0.01)
    monkeypatch.setattr(schedule, "_PAUSE_AFTER_FAILURE", 0.01)
    shelf.store(minute(1))
    (shelf.path / "points").touch()
    upkeep = Schedule(shelf.settings)
    upkeep.start()
    try:
        wait_for(lambda: upkeep.problem, "the failure")
        assert "can't compact the archive" in upkeep.problem
        (shelf.path / "points").unlink()
        wait_for(lambda: not upkeep.problem, "the compaction")
    finally:
        upkeep.stop()
    assert len(shelf.files("points")) == 1


def test_a_compaction_is_due_when_an_hour_is_over_or_the_inbox_is_large():
    growth = InboxGrowth(since=MIDNIGHT + 10)
    assert not growth.is_due(MIDNIGHT + 3700) and growth.is_due(MIDNIGHT + 3720)
    growth.result_bytes = 10**7
    assert growth.is_due(MIDNIGHT + 20)
