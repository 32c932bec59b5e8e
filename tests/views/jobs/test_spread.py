"""`usage --spread`."""

import csv
import json
import time

import pytest

from tests.helpers import DATA, job
from tests.services.process import wait_for
from tests.services.small_pool import SmallPool
from tests.sinks.archive import DAY, MIDNIGHT, Shelf, poll
from tests.views.jobs import HOUR, archive_of

DAYS = ("--from=2026-07-05", "--to=2026-07-08", "--every=day")


def ran(number, start, hours, earlier_hours=0, first_start=None, **attributes):
    """A job of two cores, whose earlier attempts were lost."""
    times = {
        "JobStartDate": first_start or start,
        "JobCurrentStartDate": start,
        "CompletionDate": start + hours * HOUR,
        "LastRemoteWallClockTime": hours * HOUR,
        "CommittedTime": hours * HOUR,
        "RemoteWallClockTime": (hours + earlier_hours) * HOUR,
    }
    return job(number, RequestCpus=2, AcctGroup="optics", **times | attributes)


def spread(shelf, *options, figures=("core_hours", "lost_core_hours", "running_core_hours", "unplaced_core_hours")):
    rows = json.loads(shelf.cli("usage", "--spread", *options, "--format=json").stdout)["rows"]
    return {row["period"]: tuple(row[name] for name in figures) for row in rows}


def with_history(tmp_path, *jobs):
    return archive_of(tmp_path, jobs)


def test_a_job_is_booked_to_the_days_on_which_it_ran(tmp_path):
    shelf = with_history(tmp_path, ran(1, MIDNIGHT - 3 * HOUR, 28), ran(2, MIDNIGHT + HOUR, 23))
    assert spread(shelf, *DAYS) == {"2026-07-05": (6, 0, 0, 0), "2026-07-06": (94, 0, 0, 0), "2026-07-07": (2, 0, 0, 0)}
    assert spread(shelf, "--from=2026-07-05", "--to=2026-07-05", figures=["jobs"]) == {"2026-07-05": (1,)}
    assert shelf.cli("usage", "--spread", *DAYS).stdout.startswith("Hours used from 2026-07-05 to 2026-07-08")
    [first, *_] = csv.DictReader(shelf.cli("usage", "--spread", *DAYS, "--format=csv").stdout.splitlines())
    assert (first["core_hours"], first["unplaced_core_hours"]) == ("6.000000", "0.000000")


def test_attempts_without_a_record_are_placed_only_if_one_period_holds_them(tmp_path):
    shelf = with_history(
        tmp_path,
        ran(1, MIDNIGHT + 10 * HOUR, 1, earlier_hours=3, first_start=MIDNIGHT + HOUR),
        ran(2, MIDNIGHT + DAY + HOUR, 1, earlier_hours=5, first_start=MIDNIGHT + HOUR),
    )
    assert spread(shelf, *DAYS) == {"2026-07-06": (8, 6, 0, 0), "2026-07-07": (2, 0, 0, 10)}
    assert spread(shelf, "--month=2026-07") == {"2026-07": (20, 16, 0, 0)}


def test_running_jobs_count_until_their_schedd_last_answered_and_only_once(tmp_path):
    def running(number, schedd):
        started = {"JobStatus": 2, "JobCurrentStartDate": MIDNIGHT - HOUR, "RemoteWallClockTime": 0}
        return job(number, RequestCpus=2, ScheddName=schedd, **started)

    def queue(hour, *jobs, **summary):
        return poll(MIDNIGHT + hour * HOUR, list(jobs), source="queue", ad_type="Job", **summary)

    shelf = with_history(tmp_path, ran(1, MIDNIGHT - HOUR, 11))
    shelf.store(
        queue(2, running(1, "ap1"), running(2, "ap1"), running(3, "ap2"), answered=("ap1", "ap2")),
        queue(4, running(1, "ap1"), running(2, "ap1"), job(4, JobStatus=1), answered=("ap1",), unanswered=("ap2",)),
    )
    assert spread(shelf, *DAYS, "--by=pool") == {"2026-07-05": (6, 0, 4, 0), "2026-07-06": (32, 0, 12, 0)}


def test_recorded_attempts_give_the_hours_of_the_user_log(tmp_path):
    shelf = Shelf(tmp_path)
    shelf.cli("replay", "--pool=north", "--files", DATA / "epochs/history.gz", "--files", DATA / "epochs/epoch_history")
    attempts = [one for some in json.loads((DATA / "epochs/expected.json").read_text()).values() for one in some]
    for start, end in ((1798500900, 1798500945), (1798500945, 1798509999)):
        seconds = sum(one["cores"] * max(0, min(end, one["end"]) - max(start, one["start"])) for one in attempts)
        [(hours, *_, unplaced)] = spread(shelf, f"--from={start}", f"--to={end}", "--by=pool").values()
        assert (hours * HOUR, unplaced) == (pytest.approx(seconds, rel=0.04), 0)


def test_it_agrees_with_condor_userprio_while_the_jobs_run(tmp_path, condor):
    with SmallPool(condor) as pool:
        pool.submit("request_cpus = 2", count=2)
        pool.wait_for_busy_cores(4)

        def accounted_seconds():
            words = ("condor_userprio", "-negotiator", "-af", "Name", "WeightedAccumulatedUsage")
            return sum(float(line.split()[1]) for line in pool.run(*words).splitlines() if line.startswith("alice@"))

        wait_for(lambda: accounted_seconds() > 40, "some usage")
        tables = {"pools.north": {"collectors": [pool.address], "schedds": {"interval": 1}}}
        shelf = Shelf(tmp_path, producer={"state_folder": "state"}, **tables)
        before = accounted_seconds()
        shelf.cli("run", "--once")
        after = accounted_seconds()
    period = ("--from=1h", f"--to={int(time.time()) + 60}", "--by=user")
    [(hours, _, running, _)] = spread(shelf, *period).values()
    slack = 4 * 4  # four cores, for the seconds of a match, a cycle and a tick
    assert before - slack <= hours * HOUR <= after + slack and running == hours
    assert json.loads(shelf.cli("usage", *period, "--format=json").stdout)["rows"] == []
