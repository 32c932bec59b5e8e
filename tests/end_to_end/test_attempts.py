"""Real jobs' attempts and transfers, from a real pool through `run` into OpenSearch."""

import json

import pytest

from poolstream.core.attempts import settle_outcomes
from tests.helpers import cli, cli_here, write
from tests.services.process import wait_for

JOB = """executable = /bin/sleep
transfer_executable = false
should_transfer_files = yes
request_memory = 64
request_disk = 1024
"""


@pytest.fixture
def turn_on_epochs(condor, empty_queue):
    """Returns a function that does as `doctor` advises. The other tests keep a pool without an epoch history."""
    config = condor.root / "etc/condor/config.d/50-pool.config"
    before = config.read_text()

    def reconfigure(text):
        config.write_text(text)
        condor.run("condor_reconfig")
        asked = ("sh", "-c", "condor_config_val -schedd JOB_EPOCH_HISTORY || true")
        wait_for(lambda: ("epoch_history" in condor.run(*asked)) == (text != before), "the schedd to reconfigure")

    yield lambda: reconfigure(f"{before}JOB_EPOCH_HISTORY = $(SPOOL)/epoch_history\n")
    reconfigure(before)


def test_attempts_and_transfers_of_real_jobs(tmp_path, unique, condor, opensearch, turn_on_epochs):
    config = write(
        tmp_path / "site.toml",
        f"""
        producer.state_folder = "state"
        sinks.opensearch = {{ endpoint = "{opensearch.url}", index_prefix = "{unique}" }}
        pools.north.collectors = ["{condor.address}"]
        pools.north.schedds = {{ queue = false, history = false, epochs = true }}
        """,
    )

    def findings():
        report = json.loads(cli_here("doctor", config, "--format=json").stdout)
        return [finding for finding in report["checks"] if finding["subject"] == "north/epochs"]

    def recorded(cluster):
        file = condor.root / "var/spool/condor/epoch_history"
        return file.read_text().count(f"*** EPOCH ClusterId={cluster} ") if file.exists() else 0

    def stored(kind, cluster):
        found = [d["attrs"] | d["derived"] for d in opensearch.documents(f"{unique}-{kind}-*")]
        return sorted((row for row in found if row["ClusterId"] == cluster), key=lambda row: row["start"])

    [none] = findings()
    assert "keeps no epoch history" in none["message"] and "JOB_EPOCH_HISTORY = $(SPOOL)/" in none["fix"]
    turn_on_epochs()

    fails = condor.submit(f"{JOB}arguments = 0\ntransfer_input_files = file:///none/a.dat?sig=sesame\nqueue\n")
    lines = f"arguments = 600\nrequest_cpus = 2\ntransfer_input_files = file:///etc/hosts\nlog = {unique}.log"
    held = condor.submit(f"{JOB}{lines}\nqueue\n")
    wait_for(lambda: "Job executing" in (condor.root / f"home/alice/{unique}.log").read_text(), "the first start")
    condor.run("condor_hold", held)
    wait_for(lambda: recorded(held) == 1, "the first attempt's record")
    cli("run", config, "--once")
    condor.run("condor_qedit", held, "Args", '"1"')
    condor.run("condor_release", held)
    wait_for(lambda: recorded(held) == 2 and recorded(fails) == 1, "the other records")
    condor.run("condor_rm", fails)
    cli("run", config, "--once")

    attempts = stored("attempt", held)
    assert [(attempt["outcome"], attempt["cores"]) for attempt in attempts] == [("stopped", 2), ("completed", 2)]
    assert settle_outcomes(attempts) == ["held", "completed"]
    size = (condor.root / "etc/hosts").stat().st_size
    moved = [(transfer["JobCurrentStartDate"], transfer["bytes"]) for transfer in stored("transfer", held)]
    assert moved == [(attempt["start"], size) for attempt in attempts]
    [attempt], [transfer] = stored("attempt", fails), stored("transfer", fails)
    assert (attempt["outcome"], attempt["cause"]) == ("held", "TransferInputError")
    assert (transfer["endpoint"], transfer["failed"], transfer["Owner"]) == ("file", True, "alice")
    assert "a.dat" in attempt["reason"] and "sesame" not in str([attempt, transfer])
    assert opensearch.documents(f"{unique}-attempt-*", **{"derived.cause": "TransferInputError"})
    [found] = findings()
    assert found["message"].startswith("3 attempts and 3 transfers from 1 schedd")
