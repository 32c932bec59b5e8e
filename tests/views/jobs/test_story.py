"""`poolstream job`."""

import json
import time

import pytest

from tests.helpers import DATA, job
from tests.services.process import wait_for
from tests.services.small_pool import SmallPool
from tests.sinks.archive import MIDNIGHT, Shelf, poll
from tests.views import HOSTILE
from tests.views.jobs import HOUR, answer, archive_of, finished

EXPECTED = json.loads((DATA / "epochs/expected.json").read_text())


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    shelf = Shelf(tmp_path_factory.mktemp("recorded"))
    shelf.cli("replay", "--pool=north", "--files", DATA / "epochs/history.gz", "--files", DATA / "epochs/epoch_history")
    return shelf


def queue(time, *jobs):
    return poll(time, list(jobs), source="queue", ad_type="Job")


@pytest.mark.parametrize("name", EXPECTED)
def test_the_attempts_are_those_of_the_user_log(recorded, name):
    attempts = json.loads(recorded.cli("job", name, "--format=json").stdout)["attempts"]
    told = [{key: attempt[key] for key in ("start", "end", "cores", "outcome")} for attempt in attempts]
    close = [one | {key: pytest.approx(one[key], abs=2, rel=0) for key in ("start", "end")} for one in EXPECTED[name]]
    assert told == close


def test_waits_holds_and_transfers(recorded):
    story = answer(recorded, "job", "4")
    assert story["verdict"].endswith("Before that it was held once.") and not story["unknowns"]
    assert [(wait["state"], wait["seconds"]) for wait in story["waits"]] == [("idle", 3), ("held, then idle", 7)]
    assert story["holds"] == [{"time": 1798500942, "code": 1, "reason": "via condor_hold (by user bob)"}]
    transfers = answer(recorded, "job", "14.0")["transfers"]
    assert {(one["url"].rpartition("/")[2], one["failed"]) for one in transfers} == {
        ("a.dat", False),
        ("none.dat", True),
    }
    memory = answer(recorded, "job", "11.0")["resources"][1]
    assert (memory["requested"], round(memory["used"])) == (128, 146)


def test_without_an_epoch_history_it_tells_the_last_attempt_and_what_is_missing(tmp_path):
    evicted = finished(1, ExitCode=3, NumShadowStarts=2, RemoteWallClockTime=3 * HOUR, JobBatchName=HOSTILE * 9)
    story = answer(archive_of(tmp_path, [evicted]), "job", "1.0")
    assert story["verdict"] == "Job 1.0 failed with exit code 3 on ep1.example.org at 2026-07-06T12:00:00Z."
    assert [(one["outcome"], one["is_recorded"]) for one in story["attempts"]] == [("completed", False)]
    assert "for 2 h more" in story["unknowns"][0] and "JOB_EPOCH_HISTORY" in story["unknowns"][1]


@pytest.mark.parametrize("is_compacted", [False, True])
def test_a_job_in_a_queue_or_gone_from_it(tmp_path, is_compacted):
    since = {"QDate": MIDNIGHT, "EnteredCurrentStatus": MIDNIGHT + HOUR}
    running = job(2, JobStatus=2, JobCurrentStartDate=MIDNIGHT + HOUR, RemoteHost="slot1@ep2", RequestCpus=4, **since)
    held = job(3, JobStatus=5, HoldReasonCode=34, HoldReason="over memory", NumHolds=1, **since)
    shelf = archive_of(tmp_path, [finished(4)])
    shelf.store(
        queue(MIDNIGHT + 2 * HOUR, job(5, JobStatus=1), job(25, JobStatus=1)),
        queue(MIDNIGHT + 3 * HOUR, job(1, JobStatus=1, **since), running, held, job(4, JobStatus=2)),
    )
    if is_compacted:
        shelf.compact()
    verdicts = [answer(shelf, "job", str(number))["verdict"] for number in range(1, 6)]
    assert verdicts[0] == "Job 1.0 has been idle for 2 h, as of 2026-07-06T03:00:00Z."
    assert verdicts[1].startswith("Job 2.0 has been running on ep2 for 2 h")
    assert '"over memory". Raise request_memory' in verdicts[2] and "succeeded" in verdicts[3]
    assert verdicts[4] == "Job 5.0 was idle at 2026-07-06T02:00:00Z, and has left the queue since."


def test_names(tmp_path):
    second = finished(1, ProcId=1, GlobalJobId="ap1#1.1#1", ExitCode=1)
    shelf = archive_of(tmp_path, [finished(1), second, finished(2), finished(2, GlobalJobId="ap2.example.org#2.0#1")])
    assert answer(shelf, "job", "1")["verdict"].startswith("Cluster 1 has 2 jobs: 2 completed. Job 1.0 succeeded")
    assert "--schedd" in shelf.cli("job", "2.0", status=2).stderr
    assert answer(shelf, "job", "2.0", "--schedd=ap2")["global_id"] == "ap2.example.org#2.0#1"
    assert "has no job 3.0" in shelf.cli("job", "3.0", status=1).stderr
    assert "pools are north" in shelf.cli("job", "1.0", "--pool=south", status=2).stderr


def test_a_node_names_its_workflow(tmp_path):
    shelf = Shelf(tmp_path)
    shelf.cli("replay", "--pool=north", "--workflows", DATA / "invented-grid")
    [(node, condor_id, started, root)] = shelf.query("SELECT job, condor_id, started, root FROM workflow_jobs LIMIT 1")
    ad = finished(int(float(condor_id)), end=int(started) + HOUR + 60, DAGNodeName=node, DAGManJobId=7)
    workflow = answer(archive_of(tmp_path, [ad]), "job", condor_id)["workflow"]
    assert (workflow["node"], workflow["dagman_job"], workflow["root"]) == (node, 7, root)


def test_real_jobs_and_their_host_between_whole_polls(tmp_path, condor):
    with SmallPool(condor) as pool:
        running, held = pool.submit("request_cpus = 2"), pool.submit("hold = true")
        pool.wait_for_busy_cores(2)
        wait_for(lambda: "@" in pool.run("condor_q", "-allusers", "-af", "RemoteHost"), "the job to have its slot")
        time.sleep(1)  # a poll's time is that of its tick
        settings = {"collectors": [pool.address], "interval": 1, "schedds": {"interval": 1}}
        shelf = Shelf(tmp_path, producer={"state_folder": "state"}, **{"pools.north": settings})
        shelf.cli("run", "--once")
    story = answer(shelf, "job", str(running))
    assert (story["running"]["host"], story["running"]["cores"], story["owner"]) == ("cm.example.org", 2, "alice")
    assert "submitted on hold" in answer(shelf, "job", str(held))["verdict"]
    host = answer(shelf, "host", "cm")
    assert "had 2 of its 4 cores claimed" in host["verdict"] and host["slots"][1]["job"] == story["global_id"]
