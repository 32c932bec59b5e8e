import json

import pytest

from poolstream.core import raw
from poolstream.core.adfiles.reader import read_ads
from poolstream.core.config import Pool
from poolstream.producers.htcondor.projection import projected, queue_projection
from tests.helpers import DATA, cli_here, loaded
from tests.services.process import free_port
from tests.sinks.archive import Shelf, poll

AT = 1790000000
SLOTS = read_ads(str(DATA / "analysis/slots.long.gz"), print)
JOBS = [job | {"ScheddName": "cm.example.org"} for job in read_ads(str(DATA / "analysis/jobs.long.gz"), print)]
EXPECTED = json.loads((DATA / "analysis/expected.json").read_text())["jobs"]
TOO_LARGE = JOBS[3] | {"AutoClusterId": 7}
HELD = JOBS[0] | {"JobStatus": 5, "HoldReasonCode": 13, "HoldReason": "No such file"}


def sibling(job, proc):
    return job | {"ProcId": proc, "GlobalJobId": job["GlobalJobId"].replace(".0#", f".{proc}#")}


def queue(time, whole=(), others=(), pool="north", **summary):
    """The other jobs are projected as they are by default."""
    projection = queue_projection(loaded(documents={}), Pool())
    chunks = [
        *raw.chunks("Job", None, whole),
        *raw.chunks("Job", projection, [projected(j, projection) for j in others]),
    ]
    return raw.snapshot(pool, raw.QUEUE, f"q{time}", time, chunks, raw.Summary(**summary))


def why(shelf, *words):
    return json.loads(shelf.cli("why", *words, "--format=json").stdout)


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    shelf = Shelf(tmp_path_factory.mktemp("why"))
    larger = [slot | {"Cpus": 128, "TotalSlotCpus": 128} for slot in SLOTS]
    later_hold = HELD | {"HoldReasonCode": 12}
    shelf.store(
        queue(AT - 600, JOBS),
        poll(AT, SLOTS),
        queue(AT, JOBS),
        poll(AT + 240, [{"MyType": "Machine", "Name": "a"}], projection=["MyType", "Name"]),
        queue(AT + 300, [TOO_LARGE, HELD]),
        queue(AT + 600, [TOO_LARGE], [sibling(TOO_LARGE, 1), HELD, sibling(JOBS[1], 5)], unanswered=("ap2",)),
        poll(AT + 900, larger),
        queue(AT + 900, [TOO_LARGE], [later_hold]),
    )
    shelf.compact()
    return shelf


def test_the_counts_are_condor_qs_before_and_after_a_compaction(tmp_path):
    shelf = Shelf(tmp_path)
    shelf.store(poll(AT, SLOTS), queue(AT, JOBS))
    before = why(shelf, "--user=alice", "--at", AT)
    shelf.compact()
    assert why(shelf, "--user=alice", "--at", AT) == before and len(before["jobs"]) == 9
    for name, job in before["jobs"].items():
        assert {key: job[key] for key in EXPECTED[name]} == EXPECTED[name]


def test_each_moment_has_its_own_answer_and_says_how_old_its_evidence_is(shelf):
    text = shelf.cli("why", "104.0", "--at", AT + 700).stdout
    assert text.startswith("Job 104.0 is idle because it asks for 128 cores, and the largest slot has 80 cores.")
    assert "north: the slots, from 2026-09-21T14:13:20Z, 11 minutes earlier" in text
    assert "north: the queues, from 2026-09-21T14:23:20Z, 100 seconds earlier" in text
    assert "The jobs of ap2, which did not answer that poll." in text
    assert why(shelf, "104.0", "--at", AT + 900)["jobs"]["104.0"]["match"] > 0
    assert why(shelf, "119", "--at", AT)["jobs"]["119.0"]["blockers"][0]["likely_spelling"] == "HasSingularity"


def test_a_projected_job_is_answered_by_one_of_its_autocluster(shelf):
    [(name, job)] = why(shelf, "104.1", "--at", AT + 600)["jobs"].items()
    assert (name, job["cause"], job["rejected_by_job"]) == ("104.1", "requirements", 50)


def test_a_hold_reason_comes_from_the_last_whole_poll_only_while_the_hold_is_the_same(shelf):
    assert '"No such file" (code 13)' in why(shelf, "101", "--at", AT + 600)["jobs"]["101.0"]["verdict"]
    later = why(shelf, "101", "--at", AT + 900)["jobs"]["101.0"]
    assert "No such file" not in later["verdict"] and "transfer_output_files" in later["verdict"]
    assert "extra_attributes" in later["unknowns"][0]


def test_what_the_archive_lacks_is_said_with_the_setting_that_keeps_it(shelf):
    job = why(shelf, "102.5", "--at", AT + 600)["jobs"]["102.5"]
    assert (job["certainty"], job["match"]) == ("unsettled", None) and "[pools.north.schedds]" in job["unknowns"][0]
    early = why(shelf, "101.0", "--at", AT - 1)
    assert early["jobs"]["101.0"]["match"] is None and "whole_interval" in early["unknowns"][0]
    assert "no poll of its queues" in shelf.cli("why", "101.0", "--at", AT - 601, status=1).stderr
    assert "the pools that can be asked are north" in shelf.cli("why", "1", "--pool=nrth", status=2).stderr


def test_old_evidence_is_owned_up_to_in_the_verdict(shelf):
    job = why(shelf, "101.0", "--at", AT + 90_000)["jobs"]["101.0"]
    assert "This rests on ads from 2026-09-21T14:28:20Z" in job["verdict"]


def test_with_no_time_a_pool_that_is_down_is_answered_from_its_last_poll(shelf, tmp_path):
    config = tmp_path / "site.toml"
    config.write_text(
        f'[pools.north]\ncollectors = ["127.0.0.1:{free_port()}"]\n[sinks.archive]\npath = "{shelf.path}"\n'
    )
    answer = json.loads(cli_here("why", config, "104.0", "--format=json").stdout)
    assert answer["at"] == AT + 900 and "nothing listens" in answer["unknowns"][0]
    assert "This rests on ads from" in answer["jobs"]["104.0"]["verdict"]


def test_a_job_in_two_pools_needs_the_pool(tmp_path):
    shelf = Shelf(tmp_path)
    shelf.store(poll(AT, SLOTS[:3], pool="south"), queue(AT, JOBS[:1]), queue(AT, JOBS[:1], pool="south"))
    assert "add --pool NAME" in shelf.cli("why", "101.0", "--at", AT, status=2).stderr
    assert why(shelf, "101.0", "--at", AT, "--pool=south")["slots"] == 3
