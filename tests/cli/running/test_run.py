"""`run` loses no finished job, and one pool's trouble is not another's."""

import fcntl
import json
import threading
import time
from types import SimpleNamespace

from poolstream.cli.running.local import LocalPipeline
from poolstream.cli.running.outlet import Outlet
from poolstream.core.raw import Summary
from poolstream.producers.poll import Poll, pack
from poolstream.sinks.file.sink import JsonLinesSink
from tests.helpers import cli, parse_points, rules, schedd, write
from tests.services.site import write_config

JOBS = '[ Name = "Jobs"; Value = 1; Aggregate = "SUM"; TargetType = "JobHistory" ]'
IDLE = '[ Name = "Idle"; TargetType = "Scheduler" ]'


def config_of(folder, definitions, pools, **sink):
    tables = {"definitions": {"paths": [write(folder / "site.metrics", definitions)]}, "pools": pools}
    return write_config(folder / "site.toml", tables | {"producer": {"state_folder": "state"}, "sinks.file": sink})


def test_a_sink_that_is_added_later_gets_the_jobs_and_no_point_counts_them_again(tmp_path):
    def run_after(*finished, documents):
        with (tmp_path / "history").open("a") as history:
            for n in finished:
                history.write(f'GlobalJobId = "ap1#{n}.0#1"\nJobStatus = 4\nCompletionDate = {now - 90}\n*** {n}\n')
        config = config_of(tmp_path, JOBS, {"north": {"history_files": {"ap1": "history"}}}, documents=documents)
        lines = list(map(json.loads, cli("run", config, "--once").stdout.splitlines()))
        stored = [int(line["attrs"]["GlobalJobId"][4]) for line in lines if line["kind"] == "job"]
        return stored, sum(line["value"] for line in lines if line.get("name") == "Jobs")

    now = int(time.time())
    assert run_after(1, documents=True) == ([1], 1)
    assert run_after(2, 3, documents=False) == ([], 2)
    assert run_after(4, documents=False) == ([], 1)
    assert run_after(5, documents=True) == ([2, 3, 4, 5], 1)
    assert run_after(6, documents=True) == ([6], 1)
    assert not list(tmp_path.glob("state/without-documents/checkpoints/*/*"))


def test_a_pool_that_another_process_polls_is_refused(tmp_path):
    config = config_of(tmp_path, JOBS, {"north": {"history_files": {"ap1": "history"}}})
    with write(tmp_path / "state/north.lock", "").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another process polls north" in cli("run", config, "--once", status=2).stderr


def test_a_file_that_is_refused_ends_its_own_pool_alone(tmp_path):
    write(tmp_path / "bad.json", "[ { cut")
    for minute in range(1, 30):
        write(tmp_path / f"good/{minute}.json", json.dumps(schedd(Idle=minute, LastHeardFrom=60 * minute)))
    config = config_of(tmp_path, IDLE, {"south": {"files": ["bad.json"]}, "north": {"files": ["good"]}})
    result = cli("run", config, status=1)
    assert "polling south/collector, north/collector, for the file sink" in result.stderr
    assert "bad.json:1:" in result.stderr
    assert [point["value"] for point in parse_points(result.stdout)] == list(range(1, 30))


def test_points_go_on_after_the_clock_was_a_day_ahead(tmp_path):
    now, ruleset, stopping = int(time.time()), rules(IDLE), threading.Event()
    times = [now - 120, now + 86400, now - 60, now]
    polls = [Poll(str(tick), tick, pack([schedd(Idle=1)], None), Summary()) for tick in times]
    source = SimpleNamespace(pool="north", name="collector", polls=lambda *_: iter(polls))
    outlet = Outlet(JsonLinesSink(str(tmp_path / "points")), stopping, 10)
    LocalPipeline(lambda: ruleset, [source], [outlet], stopping).run(once=True)
    assert [point["time"] for point in parse_points((tmp_path / "points").read_text())] == times
