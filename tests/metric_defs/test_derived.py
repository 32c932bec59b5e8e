"""The table in docs/counting.md. tests/data/universes was recorded from HTCondor 23.9, with a job router."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolstream.core import documents, raw
from poolstream.core.config import Definitions, Pool
from poolstream.core.errors import SetupError
from poolstream.core.points import as_dicts
from poolstream.metric_defs.derived import NOT_IN_OLD_SNAPSHOTS
from poolstream.producers.htcondor.projection import history_projection, projected
from poolstream.producers.poll import pack_jobs
from poolstream.streams.engine import Engine
from tests.helpers import DATA, batches_of, documents_in, evaluated, fault, job, loaded, slot, snapshot, write

RULES = loaded(documents={"kinds": ["job", "queued_job", "startd"]})
HOUR = {
    "JobUniverse": 5,
    "CompletionDate": 990,
    "RequestCpus": 2,
    "NumJobStarts": 1,
    "RemoteWallClockTime": 3600.0,
    "CommittedTime": 3600,
    "RemoteUserCpu": 3600.0,
}
NAN = '\0real("NaN")'
DEFAULT_REQUEST = "\0ifthenelse(MemoryUsage =!= undefined,MemoryUsage,(ImageSize + 1023) / 1024)"


def with_let(**let):
    return loaded(documents={"kinds": ["job", "startd"]}, let=Definitions(let=let).let)


def outputs(ads, rules=RULES):
    engine = Engine(rules)
    return [engine.process(part) for part in snapshot(1000, ads)]


def derived(ads, rules=RULES):
    batches = [batch for output in outputs(ads, rules) for batch in output.documents]
    return [document["derived"] for batch in batches for document in documents.as_dicts(batch)]


def by_label(points, name, label):
    return {point["labels"].get(label): point["value"] for point in points if point["name"] == name}


def points_of(ads, rules=RULES):
    return [point for output in outputs(ads, rules) for batch in output.batches for point in as_dicts(batch)]


def sample(name, file="jobs.ads"):
    """Return a fault's derived values, its points and what is expected."""
    folder, expected = fault(name)
    return [document["derived"] for document in documents_in(folder / file)], evaluated(folder / file), expected


def total(found, name):
    return sum(values.get(name, 0) for values in found)


def window_hours(points, name):
    return sum(by_label(points, f"htcondor.jobs.{name}", "group").values()) * 600 / 3600


@pytest.mark.parametrize("name", ["21-parallel-universe", "33-rounded-memory"])
def test_each_jobs_figures_are_those_expected(name):
    found, _, expected = sample(name)
    for values, wanted in zip(found, expected.values(), strict=True):
        assert {key: values[key] for key in wanted} == pytest.approx(wanted, abs=0.001)


def test_a_routed_job_counts_once():
    found, points, expected = sample("22-routed-job")
    assert {name: total(found, name) for name in expected} == expected
    assert (window_hours(points, "core_time"), window_hours(points, "evicted_time")) == (48, 0)
    assert by_label(points, "htcondor.jobs.finished", "outcome") == {"succeeded": 1 / 600}


def test_dagman_holds_no_cores():
    found, points, expected = sample("24-dagman-own-job")
    assert total(found, "core_hours") == window_hours(points, "core_time") == expected["core_hours"]
    assert by_label(points, "htcondor.jobs.cpu_efficiency", "group") == {"unknown": expected["mean_cpu_efficiency"]}


def test_a_user_is_no_group():
    found, points, expected = sample("25-group-with-user")
    assert [values["group"] for values in found] == expected["groups"]
    assert by_label(points, "htcondor.jobs.core_time", "group") == {"optics": 6 * 3600 / 600}


def test_success_is_as_the_job_defines_it():
    found, points, expected = sample("28-success-exit-code")
    assert [values["outcome"] for values in found] == ["succeeded", "succeeded", "failed", "succeeded", "failed"]
    assert by_label(points, "htcondor.jobs.finished", "outcome") == {"succeeded": 3 / 600, "failed": 2 / 600}
    assert by_label(points, "htcondor.host.fast_failures", "host") == expected["fast_failures"]


def test_a_negative_time_is_taken_off_no_other_job():
    found, points, expected = sample("29-negative-wall-time")
    assert (total(found, "core_hours"), total(found, "gpu_hours")) == (expected["core_hours"], expected["gpu_hours"])
    assert "core_hours" not in found[0] and window_hours(points, "core_time") == expected["core_hours"]
    assert by_label(points, "htcondor.jobs.impossible", "reason") == {"wall_time": 1}
    assert outputs([job(1, RemoteWallClockTime=-1), job(2, **HOUR)])[-1].complete.drops["impossible"] == 1


def test_hold_codes_have_their_names():
    found, _, expected = sample("32-hold-codes", "queue.ads")
    assert [values["hold_reason"] for values in found] == list(expected.values())


def test_the_jobs_of_a_real_pool():
    found = {}
    for document in documents_in(DATA / "universes/history.ads"):
        values = document["derived"]
        core_seconds = round(values["core_hours"] * 3600)
        found[document["attrs"]["ClusterId"]] = values["runs_on"], values.get("outcome"), values["cores"], core_seconds
    assert found == {
        1: ("slot", "succeeded", 6, 78),  # three nodes of two cores, for 13 s
        2: ("slot", "succeeded", 6, 72),  # two procs, which took over those three claims; MaxHosts is 1
        3: ("schedd", "succeeded", 0, 0),
        4: ("schedd", "succeeded", 0, 0),
        5: ("copy", None, 0, 0),
        11: ("slot", "succeeded", 1, 28),  # the copy of 5
        6: ("copy", None, 0, 0),
        12: ("grid", "removed", 1, 0),  # the copy of 6
        13: ("slot", "removed", 1, 0),  # what 12 sent to a schedd
        7: ("slot", "failed", 1, 8),  # it exited with 0 twice, and wanted 3
        8: ("slot", "succeeded", 1, 4),  # it was left in the queue, and removed from there
        9: ("slot", "succeeded", 5, 515),
        10: ("slot", "succeeded", 9, 927),
    }


SOURCE = {"RoutedToJobId": "2.0", "CommittedTime": 0}
GRID = {"JobUniverse": 9, "CommittedTime": 0, "GridResource": "condor AP2 cm.example.org"}
JOBS = [
    ({"DockerImage": "debian", "WantDocker": True}, {"core_hours": 2, "evicted_core_hours": 0, "cpu_efficiency": 0.5}),
    (GRID, {"core_hours": 2, "committed_core_hours": None, "evicted_core_hours": None, "cpu_efficiency": 0.5}),
    (GRID | {"RemoteUserCpu": 0.0}, {"core_hours": 2, "cpu_efficiency": None, "impossible": None}),
    ({"RemoteUserCpu": 0.0}, {"cpu_efficiency": 0}),
    ({"JobUniverse": 12, "RequestGPUs": 1}, {"gpu_hours": 0, "cpu_efficiency_all_attempts": None}),
    (
        {"JobUniverse": 11, "MaxHosts": 3, "RequestGPUs": 2, "RequestMemory": 100, "MemoryUsage": 50},
        {"gpus": 6, "gpu_hours": 6, "memory_mib": 300, "memory_used_mib": 150, "memory_efficiency": 0.5},
    ),
    ({"WantParallelScheduling": True, "MaxHosts": 2}, {"cores": 4}),
    ({"MaxHosts": 2}, {"cores": 2}),
    (SOURCE | {"JobStatus": 3, "Managed": "Schedd"}, {"core_hours": 0, "outcome": None}),
    (SOURCE | {"CommittedTime": 3600}, {"core_hours": 2, "outcome": "succeeded"}),
    (SOURCE | {"JobStatus": 2, "Managed": "External"}, {"is_mirror": True}),
    (SOURCE | {"JobStatus": 1, "Managed": "Schedd"}, {"is_mirror": False}),
    ({"CpusProvisioned": 4, "MachineAttrCpus0": 8}, {"cores": 4}),
    ({"MachineAttrCpus0": 8, "MATCH_EXP_JOB_GLIDEIN_Cpus": "16"}, {"cores": 8}),
    ({"RequestCpus": "\0TARGET.Cpus", "MATCH_EXP_JOB_GLIDEIN_Cpus": "16"}, {"cores": 16}),
    ({"MATCH_EXP_JOB_GLIDEIN_Cpus": "Unknown", "MATCH_EXP_JOB_GLIDEIN_GPUs": "4"}, {"cores": 2, "gpus": 4}),
    ({"RequestCpus": "\0TARGET.Cpus"}, {"cores": None, "core_hours": None, "impossible": None}),
    ({"RequestMemory": 10, "MATCH_EXP_JOB_GLIDEIN_Memory": "900"}, {"memory_mib": 10}),
    (
        {"RequestMemory": 10, "MemoryUsage": 450, "MATCH_EXP_JOB_GLIDEIN_Memory": "900", "WantWholeNode": True},
        {"memory_mib": 900, "memory_efficiency": 0.5},
    ),
    ({"RequestMemory": 64, "MemoryUsage": 64}, {"memory_efficiency": 1, "impossible": None}),
    ({"RequestMemory": "\0 64 * 2", "MemoryUsage": 64}, {"memory_efficiency": 0.5}),
    (
        {"RequestMemory": DEFAULT_REQUEST, "MemoryUsage": 64},
        {"memory_efficiency": None, "memory_mib": None, "memory_used_mib": 64, "impossible": "memory_request"},
    ),
    ({"RequestMemory": "\0MemoryUsage * 3 / 2", "MemoryUsage": 64}, {"memory_efficiency": None}),
    ({"RequestMemory": 64, "ResidentSetSize_RAW": 0}, {"memory_used_mib": None, "impossible": None}),
    ({"ResidentSetSize_RAW": 2**32 - 4}, {"memory_used_mib": None, "impossible": "memory_used"}),
    ({"ResidentSetSize_RAW": 2**31, "MemoryProvisioned": 3_000_000}, {"memory_used_mib": 2**21}),
    ({"ExitBySignal": True, "ExitCode": 3, "JobSuccessExitCode": 3}, {"outcome": "failed"}),
    ({"JobStatus": 3, "LastJobStatus": 2, "ExitCode": 0}, {"outcome": "removed"}),
    ({"RemoteWallClockTime": 2**32 - 5}, {"core_hours": None, "committed_core_hours": None, "impossible": "wall_time"}),
    ({"RemoteWallClockTime": NAN}, {"core_hours": None, "cpu_efficiency": None, "impossible": "wall_time"}),
    ({"CommittedTime": -5}, {"core_hours": 2, "evicted_core_hours": None, "impossible": "committed_time"}),
    ({"RemoteUserCpu": 2**31}, {"core_hours": 2, "cpu_efficiency": None, "impossible": "cpu_time"}),
    ({"RemoteUserCpu": -1}, {"cpu_efficiency": None, "impossible": "cpu_time"}),
    ({"CumulativeRemoteUserCpu": NAN}, {"cpu_efficiency": 0.5, "impossible": "cpu_time"}),
    ({"RemoteUserCpu": 8 * 7200}, {"cpu_efficiency": 8, "impossible": None}),
    ({"RequestCpus": -2}, {"core_hours": None, "cpu_efficiency": None, "impossible": "cores"}),
    ({"RequestGPUs": 2**31 - 1}, {"gpu_hours": None, "core_hours": 2, "impossible": "gpus"}),
    ({"QDate": 0, "JobStartDate": 1_700_000_000}, {"queue_seconds": None, "impossible": "queue_time"}),
    ({"AccountingGroup": "physics.hep.ann@a.org"}, {"group": "physics.hep"}),
    ({"AccountingGroup": "ann"}, {"group": None}),
    ({"AccountingGroup": "physics.ann.lee", "AcctGroup": "physics"}, {"group": "physics"}),
]


@pytest.mark.parametrize(("attributes", "expected"), JOBS)
def test_what_a_job_counts_for(attributes, expected):
    [values] = derived([job(1, **HOUR | attributes)])
    assert {name: values.get(name) for name in expected} == expected


def test_many_projected_jobs_together_give_what_each_gives_alone():
    jobs = [job(number, **HOUR | attributes) for number, (attributes, _) in enumerate(JOBS)]
    finished = [ad for ad in jobs if ad["JobStatus"] in (3, 4)]
    projection = history_projection(RULES, Pool())
    chunks = pack_jobs([projected(ad, projection) for ad in finished], "JobHistory", "ap1", projection, ())
    [batch] = Engine(RULES).process(raw.snapshot("north", "history", "a", 1000, chunks, raw.Summary())[0]).documents
    assert [document.derived for document in batch.documents] == derived(finished)


def test_snapshots_of_the_last_release_still_give_hours(tmp_path):
    own = '[ Name = "Hours"; Value = derived.core_hours; Aggregate = "SUM"; TargetType = "JobHistory" ]'
    rules = loaded(["builtin:htcondor", write(tmp_path / "own", own)])
    old = {name for name in history_projection(rules, Pool()) if name.lower() not in NOT_IN_OLD_SNAPSHOTS}
    parts = snapshot(1000, [job(1, **HOUR) | {"MyType": "JobHistory"}], projection=old, source="history")
    values = {point["name"]: point["value"] for batch in batches_of(Engine(rules), parts) for point in as_dicts(batch)}
    assert (values["Hours"], values["htcondor.jobs.core_time"], values["poolstream.definitions.blind"]) == (2, 12, 0)


def test_a_grid_job_that_is_sent_to_an_own_schedd_counts_there():
    jobs = [job(1, **HOUR | GRID), job(2, **HOUR | GRID | {"GridResource": "condor ap2.far cm"}), job(3, **HOUR)]
    assert [values["core_hours"] for values in derived(jobs, with_let(OwnSchedds=["ap2"]))] == [0, 2, 2]


@pytest.mark.parametrize("more", [0, 450])
def test_listed_groups_serve_users_with_dots(more):
    others = [f"group_opportunistic.project_{number}" for number in range(more)]
    rules = with_let(Groups=["physics", "physics.HEP", "bio", *others])
    names = ["physics.ann.lee", "Physics.hep.bo.x", "ann.lee", "physics", "biology.cy", "physics.hepburn"]
    found = derived([job(number, AccountingGroup=name) for number, name in enumerate(names)], rules)
    assert [values.get("group") for values in found] == ["physics", "physics.HEP", None, None, None, "physics"]

    submitter = {"MyType": "Submitter", "Name": "physics.ann.lee@a.org", "ScheddName": "ap1", "RunningJobs": 3}
    negotiator = {"MyType": "Negotiator", "Name": "cm", "LastNegotiationCycleSubmittersShareLimit0": "ann.lee@a.org"}
    points = points_of([submitter, negotiator], rules)
    assert by_label(points, "htcondor.submitters.jobs", "group") == {"physics": 3}
    assert by_label(points, "htcondor.group.limited_submitters", "group") == {"<none>": 1}


@pytest.mark.parametrize(
    ("let", "message"),
    [
        ({"Groups": "physics"}, "definitions.let.Groups: must be a list of names"),
        ({"Groups": ['a"b']}, "definitions.let.Groups: must be a list of names"),
        ({"OwnSchedds": [f"ap{number}" for number in range(3000)]}, "over the limit of 15000"),
        ({"SlotState": "derived.stat"}, "definitions.let.SlotState: there is no derived.stat"),
    ],
)
def test_a_bad_setting_is_named(let, message):
    with pytest.raises(SetupError, match=message):
        with_let(**let)


def test_a_sites_own_states_and_outcomes_are_in_documents_and_metrics():
    rules = with_let(
        MinMemoryMiB=64,
        SlotState='Memory > MinMemoryMiB * 100 ? "large" : derived.state',
        JobOutcome='ExitCode == 75 ? "postponed" : derived.outcome',
    )
    slots = [slot(f"slot{size}@ep1", State="Unclaimed", Cpus=1, Memory=size) for size in (64, 9000)]
    assert [values["state"] for values in derived(slots, rules)] == ["free", "large"]
    assert by_label(points_of(slots, rules), "htcondor.pool.cores", "state") == {"free": 1, "large": 1}
    jobs = [job(1, ExitCode=75, **HOUR)]
    assert derived(jobs, rules)[0]["outcome"] == "postponed"
    assert list(by_label(points_of(jobs, rules), "htcondor.jobs.finished", "outcome")) == ["postponed"]


def test_an_idle_backfill_slot_is_no_more_hardware():
    found, points, expected = sample("23-backfill-slot", "slots.ads")
    assert by_label(points, "htcondor.pool.cores", "state") == {"free": expected["free"]}
    assert by_label(points, "htcondor.pool.memory", "state") == {"free": expected["memory_mib"] * 2**20}
    assert (total(found, "slot_cores"), sorted(values["state"] for values in found)) == (8, ["free", "standby"])


def test_the_backfill_slots_of_a_real_host_of_16_cores():
    points = evaluated(DATA / "universes/slots.ads")
    assert by_label(points, "htcondor.pool.cores", "state") == {"claimed": 6, "free": 10}
    assert sum(by_label(points, "htcondor.pool.memory", "state").values()) == 32000 * 2**20


def host(name, primary, backfill):
    """Return the slots of a host of 8 cores and GPUs, whose primary and backfill jobs hold so many of each."""

    def part(number, state, size, **more):
        return slot(f"slot{number}@{name}", State=state, Cpus=size, GPUs=size, Memory=1000 * size, **more)

    offer = part(2, "Unclaimed", max(0, 8 - primary - sum(backfill)), BackfillSlot=True)
    jobs = [part(f"2_{number}", "Claimed", size, BackfillSlot=True) for number, size in enumerate(backfill)]
    return [part(1, "Unclaimed", 8 - primary), part("1_1", "Claimed", primary), offer, *jobs]


@given(
    st.lists(st.tuples(st.integers(0, 8), st.lists(st.integers(1, 4), max_size=2)), min_size=1, max_size=3), st.data()
)
def test_states_add_up_to_the_hardware_in_any_order(hosts, data):
    slots = [ad for number, use in enumerate(hosts) for ad in host(f"ep{number}", *use)]
    slots = data.draw(st.permutations(slots))
    claimed = sum(min(8, primary + sum(backfill)) for primary, backfill in hosts)
    points = points_of(slots)
    for name, unit in (("cores", 1), ("gpus", 1), ("memory", 1000 * 2**20)):
        states = by_label(points, f"htcondor.pool.{name}", "state")
        assert (sum(states.values()), states["claimed"]) == (8 * len(hosts) * unit, claimed * unit)
        assert min(states.values()) >= 0
    in_documents = Counter()
    for values in derived(slots):
        in_documents[values["state"]] += values.get("slot_cores", 0)
    assert in_documents == Counter(by_label(points, "htcondor.pool.cores", "state"))


def test_a_sites_definition_gets_absent_slots_only_if_it_asks(tmp_path):
    own = """[ Name = "Plain"; Value = Cpus; Aggregate = "SUM"; TargetType = "Machine" ]
        [ Name = "Gone"; Value = Cpus; Requirements = Absent; Aggregate = "SUM"; TargetType = "Machine" ]"""
    slots = [slot("slot1@ep1", Cpus=1), slot("slot1@ep2", Cpus=2, Absent=True)]
    points = evaluated("--defs", write(tmp_path / "own", own), "-", stdin=json.dumps(slots))
    assert {point["name"]: point["value"] for point in points} == {"Plain": 1, "Gone": 2}
