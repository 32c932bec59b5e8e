"""Each reason for a job to wait, made to happen on a real pool."""

import json
import time

import pytest

from tests.conftest import running
from tests.helpers import cli, cli_here, write
from tests.services.condor import CondorPool
from tests.services.process import free_port, wait_for
from tests.services.small_pool import SmallPool

pytestmark = [pytest.mark.service, pytest.mark.xdist_group("pool")]
CONFIG = """
[producer]
state_folder = "state"

[sinks.archive]
path = "archive"

[pools.small]
collectors = ["{address}"]
whole_interval = "15m"
schedds = {{ whole_interval = "1h", history = false }}
"""


@pytest.fixture(scope="module")
def small_pool():
    with running(lambda _: SmallPool(CondorPool())) as pool:
        yield pool


@pytest.fixture
def pool(small_pool):
    small_pool.empty()
    return small_pool


def why(target, *words):
    return json.loads(cli_here("why", target, *words, "--format=json").stdout)


def once_it_says(pool, job, words):
    """The daemons' ads lag behind the pool by a second or two. Return the answer once its verdict has these words."""
    seen = []

    def answer():
        seen.append(why(pool.address, job)["jobs"][job])
        return words in seen[-1]["verdict"] and seen[-1]

    return wait_for(answer, lambda: f"{words!r} in {seen[-1]}", 60)


def test_limits_keep_jobs_from_a_free_slot(pool, tmp_path):
    pool.submit("accounting_group = physics")
    pool.submit("concurrency_limits = license", user="bob")
    broken = pool.submit("executable = /no/such/program", user="carol")
    held = once_it_says(pool, f"{broken}.0", "is held")
    assert "/no/such/program" in held["verdict"] and "Check that the executable exists" in held["verdict"]
    pool.wait_for_busy_cores(2)

    over_quota = pool.submit("accounting_group = physics", count=2)
    licensed = pool.submit("concurrency_limits = license", user="bob", count=3)
    pool.submit("requirements = false", "+Deep = " + "{" * 300 + "}" * 300, user="bob")
    misspelt = pool.submit("requirements = HasFileTransfr", user="bob")
    answer = once_it_says(pool, f"{over_quota}.1", "because its group physics uses 1 of its quota of 1 core.")
    assert (answer["cause"], answer["match"], answer["busy"]) == ("group_quota", 1, 0)
    # The negotiator gives its reason only to the first of the three.
    answer = once_it_says(pool, f"{licensed}.2", "because the concurrency limit license is used up")
    assert "running jobs hold 1 of it" in answer["verdict"] and "LICENSE_LIMIT" in answer["verdict"]
    assert once_it_says(pool, f"{misspelt}.0", "The likely spelling is HasFileTransfer.")["rejected_by_job"] == 1

    config = write(tmp_path / "site.toml", CONFIG.format(address=pool.address))
    of_bob = why(config, "--user", "bob")
    assert of_bob["causes"] == {"concurrency_limit": 3, "requirements": 1, "unknown": 1}
    assert "very large or deeply nested" in of_bob["unknowns"][0]
    cli("run", config, "--once")
    archived_at = int(time.time())
    assert why(config, "--group", "physics", "--schedd", "cm")["causes"] == {"group_quota": 2}
    assert list(why(config, answer["global_id"])["jobs"]) == [f"{licensed}.2"]
    assert "no queue had a job 999.0" in cli_here("why", config, "999.0", status=1).stderr
    assert "the schedds of small are cm.example.org" in cli_here("why", config, "1", "--schedd=ap9", status=1).stderr

    with config.open("a") as file:
        file.write(f'[pools.down]\ncollectors = ["127.0.0.1:{free_port()}"]\n')
    partial = why(config, licensed)
    assert (
        partial["causes"] == {"concurrency_limit": 3} and "What could not be asked of down: " in partial["unknowns"][0]
    )

    pool.reconfigure("schedd", MAX_JOBS_RUNNING=2)
    try:
        once_it_says(pool, f"{licensed}.0", "MAX_JOBS_RUNNING")
        answer = once_it_says(pool, f"{pool.submit(user='carol')}.0", "runs 2 jobs, and its MAX_JOBS_RUNNING is 2")
        assert (answer["cause"], answer["match"]) == ("schedd_limit", 1)
    finally:
        pool.run("condor_rm", "-all")
        pool.reconfigure("schedd", MAX_JOBS_RUNNING=100)

    # The jobs are gone, and the archive still knows why they waited.
    for job, cause in ((f"{over_quota}.1", "group_quota"), (f"{licensed}.2", "concurrency_limit")):
        assert why(config, job, "--at", archived_at)["causes"] == {cause: 1}


def test_a_full_pool_is_told_from_one_that_must_drain_and_from_a_poor_priority(pool):
    filling = pool.submit("request_cpus = 2", user="carol", count=2)
    pool.wait_for_busy_cores(4)
    pool.run("condor_userprio", "-setfactor", "carol@example.org", "1000000")
    small = pool.submit("request_cpus = 2", user="bob")
    large = pool.submit("request_cpus = 4", user="bob")
    last = pool.submit("request_cpus = 2", user="carol")

    answer = once_it_says(pool, f"{small}.0", "because the one slot that could run it is busy with other jobs")
    assert "held by carol@example.org (4)" in " ".join(answer["facts"])
    answer = once_it_says(pool, f"{large}.0", "1 slot would have to drain several jobs")
    assert (answer["cause"], answer["match"], answer["match_if_drained"]) == ("needs_draining", 0, 1)
    assert once_it_says(pool, f"{last}.0", "bob@example.org")["cause"] == "priority"

    # It is as the answers said: the next gap goes to bob's small job.
    pool.run("condor_rm", f"{filling}.0")
    once_it_says(pool, f"{small}.0", "is running")

    pool.run("condor_drain", "-fast", "cm.example.org")
    try:
        assert once_it_says(pool, f"{large}.0", "the one slot that it could use is being drained")["reject_job"] == 1
    finally:
        pool.run("condor_drain", "-cancel", "cm.example.org")
