import gzip
import json

import pytest

from tests.helpers import DATA, cli_here, write
from tests.services.process import free_port

JOBS = DATA / "analysis/jobs.long.gz"
SLOTS = DATA / "analysis/slots.long.gz"
FILES = ("--jobs", JOBS, "--slots", SLOTS)


def why(*words, **options):
    return json.loads(cli_here("why", *words, "--format=json", **options).stdout)


def assert_agrees(answer, expected_file):
    expected = json.loads(expected_file.read_text())
    answer["jobs"] = {name: {key: job[key] for key in expected["jobs"][name]} for name, job in answer["jobs"].items()}
    assert {key: answer[key] for key in expected} == expected


def test_each_count_is_condor_qs():
    assert_agrees(why(*FILES), DATA / "analysis/expected.json")


def test_each_count_is_condor_qs_on_the_ospool(shared):
    slots = shared / "data/public/ospool-2026-status-any.ads"
    answer = why("--jobs", shared / "analysis/ospool/jobs.long", "--slots", slots)
    assert_agrees(answer, shared / "analysis/ospool/expected.json")


def test_one_job_a_user_or_a_group_can_be_picked():
    assert list(why(*FILES, "104")["jobs"]) == ["104.0"]
    assert list(why(*FILES, "--user", "erin")["jobs"]) == ["116.0"]
    assert list(why(*FILES, "--group", "Physics")["jobs"]) == ["121.0"]
    assert cli_here("why", *FILES, "--user", "nobody").stdout.startswith("There are no idle or held jobs of nobody.")


def test_at_sets_the_clock():
    assert why(*FILES, "124.0")["jobs"]["124.0"]["match"] > 0
    assert why(*FILES, "124.0", "--at", "2027-01-01")["jobs"]["124.0"]["match"] == 0


def test_two_schedds_jobs_are_told_apart(tmp_path):
    job = gzip.decompress(JOBS.read_bytes()).decode().split("\n\n")[0]
    both = write(tmp_path / "both", f"{job}\n\n{job.replace('cm.example.org#', 'ap2.example.org#')}\n")
    files = ("--jobs", both, "--slots", SLOTS)
    assert "ap2.example.org#101.0#1789998200" in cli_here("why", *files, "101.0", status=2).stderr
    assert why(*files, "101.0", "--schedd", "ap2")["jobs"]["101.0"]["global_id"].startswith("ap2")
    assert len(why(*files)["jobs"]) == 2


def test_jobs_and_slots_may_share_standard_input():
    both = gzip.decompress(JOBS.read_bytes()) + b"\n" + gzip.decompress(SLOTS.read_bytes())
    assert why("--jobs", "-", "--slots", "-", "101.0", stdin=both)["jobs"]["101.0"]["match"] == 19


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (("--jobs", JOBS), 2, "go together"),
        (("--jobs", SLOTS, "--slots", SLOTS), 1, "it has no job"),
        (("--jobs", JOBS, "--slots", JOBS), 1, "it has no slot"),
        ((*FILES, "999"), 1, "no queue had a job 999"),
        ((*FILES, "alice"), 2, "is not a job"),
        ((*FILES, "1", "--user", "alice"), 2, "either a JOB"),
        (("12.0",), 2, "give a collector or a config"),
        (("127.0.0.1:1", "12.0", "--at", "1h"), 2, "[sinks.archive]"),
    ],
)
def test_a_mistake_gets_a_message(words, status, said):
    assert said in cli_here("why", *words, status=status).stderr


def test_a_collector_that_is_down_is_named():
    port = free_port()
    assert f"nothing listens on port {port}" in cli_here("why", f"127.0.0.1:{port}", "1.0", status=1).stderr
