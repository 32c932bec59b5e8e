"""`poolstream host`, and black holes in `top`."""

import json
import random
from itertools import count

import pytest

from tests.helpers import job, slot, write
from tests.sinks.archive import DAY, MIDNIGHT, Shelf, poll
from tests.views.jobs import HOUR, answer, archive_of, finished


def runs(*groups):
    """Each group is a user, some hosts, and how many jobs each of them ran and failed. It is one cluster."""
    numbers = count()
    for cluster, (owner, hosts, total, failed) in enumerate(groups):
        for host in hosts:
            for run in range(total):
                name = f"ap1#{cluster}.{next(numbers)}#1"
                yield finished(cluster, owner, host, ExitCode=int(run < failed), GlobalJobId=name)


def named(tmp_path, *groups):
    return [
        hole["host"].partition(".")[0] for hole in answer(archive_of(tmp_path, runs(*groups)), "host")["black_holes"]
    ]


SOUND = [f"ep{number}" for number in range(8)]
USUAL = [("alice", SOUND, 10, 1), ("bob", SOUND, 10, 0)]


@pytest.mark.parametrize(
    ("groups", "holes"),
    [
        ([("alice", ["bad"], 20, 19), ("bob", ["bad"], 10, 10)], ["bad"]),
        ([("alice", ["bad"], 400, 400), ("alice", ["worse"], 900, 900)], ["worse", "bad"]),
        ([("carol", ["ep0"], 300, 300), ("carol", SOUND[1:], 2, 2)], []),
        ([("carol", ["own"], 300, 300)], []),
        ([("alice", ["ep0"], 300, 300)], []),
        ([("alice", ["new"], 3, 3)], []),
    ],
    ids=["one", "two", "a broken script", "a user's only host", "others are served well", "too few"],
)
def test_only_a_host_that_is_worse_for_the_same_users_is_named(tmp_path, groups, holes):
    assert named(tmp_path, *USUAL, *groups) == holes


def test_chance_condemns_none_of_many_hosts(tmp_path):
    chance = random.Random(1)
    groups = [("alice", [f"ep{n}"], 12, sum(chance.random() < 0.2 for _ in range(12))) for n in range(200)]
    assert named(tmp_path, *groups) == []


def test_a_host_beside_its_pool_and_in_top(tmp_path):
    shelf = archive_of(tmp_path, runs(*USUAL, ("alice", ["bad"], 20, 19)))
    host = answer(shelf, "host", "BAD")
    assert (host["failure_rate"], host["pool_failure_rate"]) == (0.95, 0.05) and "black hole" in host["verdict"]
    assert host["outcomes"] == {"failed": 19, "succeeded": 1}
    assert answer(shelf, "host", "--from", MIDNIGHT + 13 * HOUR, "--at", MIDNIGHT + DAY)["runs"] == 0
    assert "no slot and no job" in shelf.cli("host", "ep", status=1).stderr

    now = MIDNIGHT + 13 * HOUR
    held = [job(n, JobStatus=5, HoldReasonCode=code, ServerTime=now) for n, code in enumerate((13, 34, 13), 100)]
    dumps = [
        write(tmp_path / "queue", json.dumps(held)),
        write(tmp_path / "slots", json.dumps(slot(LastHeardFrom=now, Cpus=1))),
    ]
    shelf = Shelf(tmp_path, **{"pools.north": {"files": dumps}})
    shelf.cli("run")
    view = json.loads(shelf.cli("top", "--format=json").stdout)
    assert [hole["host"] for hole in view["black_holes"]] == ["bad.example.org"]
    assert [(one["reason"], one["jobs"]["value"]) for one in view["holds"]] == [
        ("TransferInputError", 2),
        ("JobOutOfResources", 1),
    ]
    printed = shelf.cli("top").stdout
    assert "BLACK HOLE" in printed and "TransferInputError" in printed


@pytest.mark.parametrize("compacted_polls", [0, 3, 5])
def test_slots_at_a_moment_and_what_changed_when(tmp_path, compacted_polls):
    def host(kernel, load, **more):
        own = {"KernelVersion": kernel, "LoadAvg": load, "State": "Unclaimed", "Cpus": 3, **more}
        busy = {"State": "Claimed", "Cpus": 1, "DynamicSlot": True, "GlobalJobId": f"ap1#{load}.0#1"}
        other = slot("slot1@ep10.example.org", KernelVersion=str(load))
        return [slot("slot1@ep1.example.org", **own), slot("slot1_1@ep1.example.org", **own | busy), other]

    polls = [
        poll(MIDNIGHT - 900, host("6.1", 1, HasDocker=True, TotalMemory=64000)),
        poll(MIDNIGHT - 300, [slot("slot1@ep1.example.org")], projection=["Name"]),
        poll(MIDNIGHT, host("6.1", 2, TotalMemory=64000)),
        poll(MIDNIGHT + 900, host("6.8", 3, TotalMemory=32000)),
        poll(MIDNIGHT + 1800, host("6.8", 4, TotalMemory=32000)),
    ]
    shelf = Shelf(tmp_path)
    if compacted_polls:
        shelf.store(*polls[:compacted_polls])
        shelf.compact(is_last=False)
    shelf.store(*polls[compacted_polls:])
    changes = [tuple(change.values()) for change in answer(shelf, "host", "ep1")["changes"]]
    assert changes == [
        (MIDNIGHT, "HasDocker", "true", "undefined", 1),
        (MIDNIGHT + 900, "KernelVersion", '"6.1"', '"6.8"', 1),
        (MIDNIGHT + 900, "TotalMemory", "64000", "32000", 1),
    ]
    earlier = answer(shelf, "host", "slot1@ep1.example.org", "--at", MIDNIGHT + 899)
    assert [one["job"] for one in earlier["slots"]] == [None, "ap1#2.0#1"] and len(earlier["changes"]) == 1
    assert earlier["verdict"].startswith("ep1.example.org had 1 of its 4 cores claimed")
