"""With `follow = true`, each dump is taken once, and none is lost to another's date."""

import errno
import json
import os
import shutil
import time
from pathlib import Path
from threading import Event

import pytest

from poolstream.core.config import Pool
from poolstream.producers.files.followed import FollowedFiles
from tests.helpers import DATA, cli, job, parse_points, schedd, slot, write
from tests.services.site import write_config

T = 1_700_000_000


@pytest.fixture
def dump(tmp_path):
    return lambda name, *ads: write(tmp_path / "dumps" / name, json.dumps(ads))


def following(folder):
    return FollowedFiles("north", Pool(files=[str(folder / "dumps")], follow=True), folder / "state")


def taken(source):
    polls = list(source.polls(Event(), once=True))
    for poll in polls:
        poll.acknowledge()
    return [(poll.source, poll.time) for poll in polls]


def test_followed_files_are_taken_once_across_restarts(tmp_path):
    metrics = write(tmp_path / "site.metrics", '[ Name = "Idle"; TargetType = "Scheduler" ]')
    tables = {"pools.north": {"files": ["dumps"], "follow": True}, "producer": {"state_folder": "state"}}
    config = write_config(tmp_path / "site.toml", tables | {"definitions": {"paths": [metrics]}, "sinks.file": {}})

    def run_after(name, time):
        write(tmp_path / "dumps" / name, json.dumps(schedd(LastHeardFrom=time, Idle=1)) if time else "{ cut")
        result = cli("run", config, "--once")
        first_line, _, complaints = result.stderr.partition("\n")
        assert first_line.endswith("polling north/collector, for the file sink")
        return [point["time"] for point in parse_points(result.stdout)], complaints

    assert run_after("b", 60) == ([60], "")
    assert run_after("a", 120) == ([120], "")
    times, complaints = run_after("c", None)
    assert times == [] and "dumps/c:1:" in complaints


def test_each_kind_of_dump_has_its_own_order_and_finished_jobs_have_none(tmp_path, dump, caplog):
    dump("slots", slot(LastHeardFrom=T))
    dump("ap1", job(1, CompletionDate=T))
    assert taken(following(tmp_path)) == [("history", T), ("collector", T)]
    dump("queue", job(3, JobStatus=1, ServerTime=T - 5))
    dump("ap2", job(2, CompletionDate=T - 900))
    dump("old slots", slot(LastHeardFrom=T - 60))
    assert taken(following(tmp_path)) == [("history", T - 900), ("queue", T - 5)]
    assert "old slots: left out, as it is no newer than the collector dump of 2023-11-14T22:13:20Z" in caplog.text
    assert taken(following(tmp_path)) == []


@pytest.mark.parametrize("wrong", [{"LastHeardFrom": 4_000_000_000}, {"LastHeardFrom": T, "MyCurrentTime": T + 86400}])
def test_one_ad_from_the_future_holds_back_no_dump(tmp_path, dump, caplog, wrong):
    dump("first", slot(LastHeardFrom=T), slot("slot1@fast", **wrong))
    assert taken(following(tmp_path)) == [("collector", T)]
    assert "don't set its time: 1, as slot1@fast" in caplog.text
    dump("second", slot(LastHeardFrom=T + 60))
    assert taken(following(tmp_path)) == [("collector", T + 60)]


def test_a_whole_dump_from_the_future_waits_and_holds_back_no_other(tmp_path, dump, caplog):
    dump("first", slot(LastHeardFrom=int(time.time()) + 86400))
    dump("second", slot(LastHeardFrom=T))
    assert taken(following(tmp_path)) == [("collector", T)]
    assert "dumps/first: it is dated" in caplog.text


def test_a_file_with_a_wrong_date_of_its_own_keeps_the_time_of_its_ads(tmp_path, dump):
    os.utime(dump("first", slot(LastHeardFrom=T), slot("b", LastHeardFrom=T + 9)), (1, 1))
    assert taken(following(tmp_path)) == [("collector", T + 9)]


def test_a_dump_is_tried_again_after_an_error_of_the_machine(tmp_path, dump, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    dump("first", slot(LastHeardFrom=T))
    source = following(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", refuse)
        assert taken(source) == []
    assert taken(source) == [("collector", T)]


def test_a_checkpoint_of_one_time_for_all_dumps_is_carried_on(tmp_path, dump):
    shutil.copytree(DATA / "formats/state-1", tmp_path / "state")
    dump("taken", slot(LastHeardFrom=T + 40))
    dump("new", slot(LastHeardFrom=T + 100))
    assert taken(following(tmp_path)) == [("collector", T + 100)]
    assert taken(following(tmp_path)) == []


def test_such_a_checkpoint_is_mended_if_it_lies_in_the_future(tmp_path, dump):
    checkpoint = write(tmp_path / "state/checkpoints/north/collector.json", '{"version": 1, "position": 4000000000}')
    os.utime(checkpoint, (T + 50, T + 50))
    dump("taken", slot(LastHeardFrom=T + 40))
    dump("dropped", slot(LastHeardFrom=T + 100))
    assert taken(following(tmp_path)) == [("collector", T + 100)]
