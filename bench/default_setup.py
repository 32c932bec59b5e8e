"""`run` with the config that `init` writes, over one `whole_interval`. Its minutes are shortened to seconds."""

import time
import tomllib
from statistics import mean

from bench import agreement
from bench.measuring import cpu_seconds, run_for_cpu, say
from tests.helpers import PROGRAM, cli
from tests.services.process import Process
from tests.sinks.archive import Shelf

_POLLS = 15
_INTERVAL = 20  # seconds, in which a slow machine can make a whole poll, and change the pool


def _shelf(lab, pool):
    written = tomllib.loads(cli("init", "-", "--collector", pool.collector.address, "--pool=north").stdout)
    settings = written["pools"]["north"]
    assert settings["whole_interval"] == f"{_POLLS}m"
    del settings["schedds"]  # the pool's have no queues, and gangliad asks for none
    settings |= {"interval": _INTERVAL, "whole_interval": _POLLS * _INTERVAL, "timeout": 600}
    folder = lab.folder()
    tables = {"definitions": written["definitions"], "documents": {"slot_interval": _POLLS * _INTERVAL}}
    return Shelf(folder, **tables, **{"pools.north": settings, "producer": {"state_folder": folder / "state"}})


def _sleep_until_mid_interval():
    time.sleep((_INTERVAL / 2 - time.time()) % _INTERVAL)


def seconds_a_minute(lab, pool, peer, idle):
    """Return the peer's, which has a cycle after each poll, and ours. `idle` is what `run` takes between polls."""
    say(f"`run` with the default config, for {_POLLS} polls")
    shelf = _shelf(lab, pool)
    with Process([PROGRAM, "run", shelf.config], shelf.folder / "log") as run:
        run.wait_until((shelf.path / "inbox").exists, "the first poll")
        time.sleep(_INTERVAL)
        shelf.cli("archive compact")  # so that the measured one has only changes to file, as all but a day's first
        _sleep_until_mid_interval()
        start = time.time()
        before = cpu_seconds(run)
        theirs = []
        while time.time() < start + (_POLLS - 0.5) * _INTERVAL:
            pool.change()
            theirs.append(peer.cycle())
            _sleep_until_mid_interval()
        polling = cpu_seconds(run) - before
        end = time.time()
        assert run.stop() == 0, run.output()
    compacting, _ = run_for_cpu([PROGRAM, "archive", "compact", shelf.config])
    [(polls, cores)] = shelf.query(f"""
        SELECT count(*), arg_max(cores, time) FROM (
            SELECT time, sum(value) AS cores FROM points
            WHERE name = 'htcondor.pool.cores' AND epoch(time) BETWEEN {start} AND {end} GROUP BY time)""")
    agreement.agree("the archive", {"polls": polls, "cores": cores}, {"polls": _POLLS, "cores": pool.cores})
    say(f"  {polling:.1f} s of polling, {compacting:.1f} s of compaction")
    return mean(theirs), (polling + compacting) / _POLLS + idle * (1 - _INTERVAL / 60)
