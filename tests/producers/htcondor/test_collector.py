import json
import os
import socket
import subprocess
import time
from collections import Counter

import pytest

from poolstream.core import ads
from poolstream.core.config import Pool
from poolstream.core.config_values import Secret
from poolstream.core.errors import Failure
from poolstream.core.points import as_dicts
from poolstream.producers.child import in_child
from poolstream.producers.htcondor.collector import CollectorSource
from poolstream.streams.engine import Engine
from tests.helpers import (
    DATA,
    PROGRAM,
    batches_of,
    cli,
    evaluated,
    loaded,
    parse_points,
    points_of,
    rules,
    values,
    write,
)
from tests.services.process import free_port, wait_for
from tests.services.site import write_config

HA = DATA / "faults/17-ha-and-flocking"
RUNNING = '[ Name = "Running"; Value = TotalRunningJobs; Aggregate = "SUM"; TargetType = "Scheduler" ]'


def source(definitions, *collectors, **settings):
    ruleset = rules(definitions) if isinstance(definitions, str) else definitions
    return CollectorSource("north", Pool(collectors=list(collectors), **{"timeout": 20} | settings), lambda: ruleset)


def polled(collector_source, tick=60):
    return collector_source.poll(tick).parts("north", "collector")


def all_ads(parts):
    return [ad for part in parts[:-1] for ad in part.ads()]


@pytest.fixture
def silent():
    """Accepts connections and never answers, like a collector that is swapping."""
    with socket.create_server(("127.0.0.1", 0), backlog=64) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


def test_every_type_of_ad_is_polled_once(condor):
    condor.run(
        "condor_advertise", "UPDATE_AD_GENERIC", stdin='MyType = "Cooling"\nName = "c"\nPassword = "x"\nWatts = 9\n'
    )
    cluster = condor.sleepers(1)
    wanted = {
        "Machine",
        "Scheduler",
        "Submitter",
        "Negotiator",
        "Collector",
        "Accounting",
        "Defrag",
        "DaemonMaster",
        "Cooling",
    }

    def agreeing():
        listed = Counter(condor.run("condor_status", "-any", "-af", "MyType").split())
        found = all_ads(polled(source(RUNNING, condor.address, attributes="all")))
        claimed = any(ad.get("State") == "Claimed" for ad in found)
        return claimed and wanted <= listed.keys() and Counter(map(ads.type_of, found)) == listed and found

    try:
        found = wait_for(agreeing, "the poll to list what condor_status does")
        assert "ClaimId" in condor.run("condor_status", "-long")
    finally:
        condor.run("condor_rm", cluster)
    assert "claimid" not in json.dumps(found).lower()
    [cooling] = [ad for ad in found if ad["MyType"] == "Cooling"]
    assert cooling["Watts"] == 9 and "Password" not in cooling


def test_projected_ads_give_the_points_that_whole_ones_give(condor, tmp_path):
    extra = write(
        tmp_path / "extra", '[ Name = "Weight"; Value = SlotWeight; Aggregate = "SUM"; TargetType = "Machine" ]'
    )
    with condor.scratch_collector() as scratch:
        scratch.advertise(condor.recorded_ads())
        config = {"definitions": {"paths": ["builtin:gangliad", extra], "verbosity": 99}, "sinks.file": {}}
        path = write_config(tmp_path / "site.toml", config | {"pools.north": {"collectors": [scratch.address]}})
        live = parse_points(cli("run", path, "--once").stdout)
        parts = polled(
            source(loaded(["builtin:gangliad", str(extra)], verbosity=99), scratch.address, extra_attributes=["Arch"])
        )
        whole = scratch.status("-any", "-long")
    options = ["--defs=builtin:gangliad", "--defs", extra, "--verbosity=99", "--pool=north", "--at", live[0]["time"]]
    assert values(live) == values(evaluated(*options, "-", stdin=whole)) and len(live) > 150
    slots = [ad for ad in all_ads(parts) if ad["MyType"] == "Machine"]
    dynamic = [set(ad) for ad in slots if ad.get("DynamicSlot")]
    assert dynamic and all({"Arch", "SlotWeight", "Cpus"} <= names and len(names) < 12 for names in dynamic)


@pytest.mark.parametrize("value", ["Cpus", "SlotID"])
def test_only_the_first_slots_count_as_such_whatever_the_others_are_asked_for(condor, value):
    definitions = f"""[ Name = "All"; Value = {value}; Aggregate = "SUM"; TargetType = "Machine" ]
        [ Name = "First"; Value = TotalCpus; Aggregate = "SUM"; TargetType = "Machine_slot1" ]"""
    with condor.scratch_collector() as scratch:
        scratch.advertise(condor.recorded_ads())
        parts = polled(source(definitions, scratch.address))
        whole = polled(source(definitions, scratch.address, attributes="all"))
    assert len({part.projection for part in parts if part.header.ad_type == "Machine"}) == 2
    assert len(points := points_of(definitions, parts)) == 2 and points == points_of(definitions, whole)


def test_one_stray_byte_does_not_cost_the_poll(condor):
    with condor.scratch_collector() as scratch:
        scratch.advertise('MyType = "Scheduler"\nName = "ap1"\nTown = "Gen\udce8ve"\n')
        assert [ad["Town"] for ad in all_ads(polled(source(RUNNING, scratch.address))) if "Town" in ad] == [
            "Gen\ufffdve"
        ]


def test_a_slot_that_cannot_be_read_is_named_and_costs_no_other(condor, caplog):
    slots = [f'MyType = "Machine"\nName = "slot{n}@ep1"\nMachine = "ep1"\nMemoryUsage = 1' for n in range(4)]
    slots[2] = slots[2].replace("= 1", f"= {'{' * 258}1{'}' * 258}")
    with condor.scratch_collector() as scratch:
        scratch.advertise("\n\n".join(slots))
        parts = polled(source(RUNNING, scratch.address, attributes="all"))
    names = [ad["Name"] for ad in all_ads(parts) if ad["MyType"] == "Machine"]
    assert sorted(names) == ["slot0@ep1", "slot1@ep1", "slot3@ep1"]
    assert "deeply nested: slot2@ep1" in caplog.text


def test_redundant_collectors_are_read_once_in_order_with_failover(condor):
    newest = json.loads((HA / "expected.json").read_text())["north_running_newest"]
    with condor.scratch_collector() as first, condor.scratch_collector() as second:
        first.advertise((HA / "north-cm1.ads").read_text())
        second.advertise((HA / "north-cm2.ads").read_text())
        north = source(RUNNING, first.address, second.address)
        both = polled(north, 60)
        first.kill()
        after = polled(north, 120)
    assert [point["value"] for point in points_of(RUNNING, both, after)] == [10, newest]
    assert after[-1].summary().answered == (second.address,) and not after[-1].summary().unanswered


def test_a_hung_collector_is_given_up_and_then_tried_last(condor, silent, caplog):
    north = source(RUNNING, silent, condor.address, timeout=2)
    assert north.poll(60).summary.answered == (condor.address,)
    assert "it accepts connections, but: no answer within 2 s" in caplog.text
    asked, ask = [], north.collectors.ask_only
    north.collectors.ask_only = lambda address, *rest: asked.append(address) or ask(address, *rest)
    north.poll(120)
    north.poll(60 * 11)
    assert asked == [condor.address, silent, condor.address]


def test_a_failed_poll_says_why():
    port = free_port()
    [part] = polled(source(RUNNING, f"127.0.0.1:{port}", "127.0.0.1:port"))
    assert part.summary().error == (
        f"the collector 127.0.0.1:{port}: nothing listens on port {port}; "
        "the collector 127.0.0.1:port: the address is not host[:port]"
    )


def test_a_collector_that_demands_a_token(condor, tmp_path):
    demand = {"SEC_READ_AUTHENTICATION": "REQUIRED", "SEC_READ_AUTHENTICATION_METHODS": "IDTOKENS"}
    with condor.scratch_collector(**demand, ALLOW_READ="monitor@example.org") as scratch:
        scratch.advertise((HA / "north-cm2.ads").read_text(), wait=False)
        token = scratch.token("monitor@example.org")
        right = source(RUNNING, scratch.address, token=Secret(file=str(write(tmp_path / "right", token))))
        wait_for(lambda: [p["value"] for p in points_of(RUNNING, polled(right))] == [12], "the ad")
        forged = token.strip().rpartition(".")[0] + "." + "A" * 43
        wrong = source(RUNNING, scratch.address, token=Secret(file=str(write(tmp_path / "wrong", forged))))
        assert "is the token valid for READ there?" in wrong.poll(60).summary.error
        assert "if it requires authentication, set `token`" in source(RUNNING, scratch.address).poll(60).summary.error


def test_a_host_whose_own_config_demands_authentication_is_told_what_works(condor, tmp_path):
    host = {"CONDOR_CONFIG": str(write(tmp_path / "condor_config", "use security:recommended_v9_0\n"))}
    with condor.scratch_collector(ALLOW_READ="*") as scratch:
        scratch.advertise((HA / "north-cm2.ads").read_text())
        refused = cli("top", scratch.address, "--once", env=host, status=1)
        said = " ".join((refused.stdout + refused.stderr).split())
        assert "this host's HTCondor config requires authentication" in said and "CONDOR_CONFIG=/dev/null" in said
        cli("top", scratch.address, "--once", env={"CONDOR_CONFIG": "/dev/null"})
        token = write(tmp_path / "token", scratch.token("monitor@example.org"))
        cli("top", scratch.address, "--once", "--token-file", token, env=host)


def test_a_hung_pool_delays_no_other(condor, silent, tmp_path):
    pools = {"hung": {"collectors": [silent], "timeout": 600}, "well": {"collectors": [condor.address], "interval": 1}}
    config = write_config(tmp_path / "site.toml", {"pools": pools, "sinks.file": {"path": "points"}})
    with subprocess.Popen([PROGRAM, "run", config]) as process:
        try:
            points = tmp_path / "points"
            wait_for(lambda: points.exists() and points.read_text().count('"poolstream.source.up"') >= 3, "three polls")
        finally:
            process.terminate()
    assert process.returncode == 0 and '"hung"' not in points.read_text()


def test_a_child_that_crashes_or_overruns_is_a_failure():
    with pytest.raises(Failure, match="ended with status 3"):
        in_child(20, os._exit, 3)
    with pytest.raises(Failure, match=r"no answer within 0\.2 s"):
        in_child(0.2, time.sleep, 600)


def test_absent_and_backfill_slots_come_so_that_the_hardware_adds_up(condor):
    gone = 'MyType = "Machine"\nName = "slot1@gone"\nMachine = "gone"\nState = "Claimed"\nCpus = 64\nAbsent = true'
    with condor.scratch_collector(ABSENT_REQUIREMENTS="true") as scratch:
        scratch.advertise(gone, wait=False)
        scratch.advertise((DATA / "universes/slots.ads").read_text())
        wait_for(lambda: scratch.status("-absent", "-af", "Name").split() == ["slot1@gone"], "the absent ad")
        parts = polled(source(loaded(), scratch.address))
        unasked = polled(source(RUNNING, scratch.address))
    points = [point for batch in batches_of(Engine(loaded()), parts) for point in as_dicts(batch)]
    cores = {point["labels"].get("state"): point["value"] for point in points if point["unit"] == "cores"}
    assert (cores["claimed"], cores["free"]) == (6, 10)
    assert [point["value"] for point in points if point["name"] == "htcondor.pool.absent_cores"] == [64]
    assert "slot1@gone" not in [ad["Name"] for ad in all_ads(unasked)]
