"""What the language has beyond condor_gangliad's, and the default pack."""

import pytest

from poolstream.core.adfiles.reader import read_ads
from poolstream.core.errors import SetupError
from poolstream.streams.engine import Engine
from tests.helpers import (
    DATA,
    RECORDINGS,
    evaluated,
    fault,
    job,
    loaded,
    points_of,
    rules,
    schedd,
    slot,
    snapshot,
    write,
)

T = 1_000_000


def by_labels(points, name=None):
    return {tuple(p["labels"].values()): p["value"] for p in points if name in (None, p["name"])}


def over_slots(keywords, *ads):
    return by_labels(points_of(f'[ Name = "X"; TargetType = "Machine"; {keywords} ]', snapshot(T, ads)))


def test_aggregates_group_by_labels_and_an_undefined_one_is_unknown():
    ads = [slot(Cpus=n, Site=site, Big=n > 1) for n, site in enumerate(["a", "a", "a", None, "", 'q",x="y', 7], 1)]
    assert over_slots('Value = Cpus; Aggregate = "SUM"; Labels = [site = Site; big = Big]', *ads) == {
        ("false", "a"): 1, ("true", "a"): 5, ("true", "unknown"): 9, ("true", 'q",x="y'): 6, ("true", "7"): 7,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ('Aggregate = "COUNT"', {(): 22}),
        ('Aggregate = "count"; Value = N', {(): 21}),
        ('Aggregate = "P50"; Value = N', {(): 10}),
        ('Aggregate = "p95"; Value = N', {(): 19}),
        ('Aggregate = "P0"; Value = N', {(): 1}),
        ('Aggregate = "P99.9"; Value = N; Scale = 2', {(): 40}),
        (
            'Aggregate = "HISTOGRAM"; Value = N; Scale = 0.5; Buckets = {0, 2.5, 5.0}',
            {("0",): 0, ("2.5",): 5, ("5",): 10, ("+Inf",): 20},
        ),
    ],
)
def test_aggregates(keywords, expected):
    assert over_slots(keywords, *(slot(N=n) for n in [*range(20, 0, -1), None, "text"])) == expected


def test_a_count_and_a_histogram_end_at_zero_and_a_percentile_does_not():
    kinds = ('"COUNT"', '"HISTOGRAM"; Buckets = {9}', '"P50"')
    definitions = "".join(
        f'[ Name = "X{n}"; Value = 1; TargetType = "Machine"; Aggregate = {k} ]' for n, k in enumerate(kinds)
    )
    later = [p for p in points_of(definitions, snapshot(T, [slot()]), snapshot(T + 60, [])) if p["time"] > T]
    assert [(point["name"], point["value"]) for point in later] == [("X0", 0), ("X1", 0), ("X1", 0)]


DONE = '[ Name = "Done"; Aggregate = "COUNT"; Window = 300; TargetType = "JobHistory"; {} ]'


def test_finished_jobs_count_once_within_their_window_however_they_arrive():
    first, second, late = job(1, CompletionDate=T - 300), job(2, CompletionDate=T - 10), job(3, CompletionDate=T - 5)
    removed = job(4, JobStatus=3, CompletionDate=0, EnteredCurrentStatus=T + 20)
    log = [snapshot(T, [first, second, second, removed]), snapshot(T - 60, [late]), snapshot(T + 60, [second])]
    log += [snapshot(T + 300, []), snapshot(T + 600, [])]
    assert {p["time"] - T: p["value"] for p in points_of(DONE.format(""), *log)} == {0: 1, 60: 3, 300: 1, 600: 0}
    [rate] = points_of(DONE.format("Derivative = true"), log[0])
    assert (rate["kind"], rate["value"]) == ("rate", 1 / 300)


def test_a_job_dated_far_ahead_is_counted_as_a_drop():
    [chunk, last], engine = snapshot(T, [job(1, CompletionDate=T + 601)]), Engine(rules(DONE.format("")))
    engine.process(chunk)
    assert engine.process(last).complete.drops == {"future": 1}


def test_a_tailed_files_aggregates_say_whose_they_are():
    [point] = points_of(DONE.format(""), snapshot(T, [job(1, CompletionDate=T)], source="history@ap1@host"))
    assert point["labels"] == {"schedd": "ap1@host"}


def test_any_and_the_constraint_are_about_daemons_alone():
    definitions = "".join(f'[ Name = "{t}"; Aggregate = "COUNT"; TargetType = "{t}" ]' for t in ("Any", "Job"))
    constraint = loaded(constraint="Real").constraint
    points = points_of(
        definitions, snapshot(T, [schedd(Real=True), schedd(), job(1, JobStatus=1)]), constraint=constraint
    )
    assert {point["name"]: point["value"] for point in points} == {"Any": 1, "Job": 1}


def test_definitions_on_autoclusters_see_a_queues_groups(tmp_path):
    text = (
        '[ Name = "N"; Value = JobCount; Labels = [s = derived.status]; Aggregate = "SUM"; TargetType = "Autocluster" ]'
    )
    points = evaluated("--defs", write(tmp_path / "defs", text), DATA / "schedd/queue-1.long.gz")
    assert by_labels(points) == {("running",): 8, ("idle",): 2, ("held",): 2}


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ('Labels = "a=b"', "Labels must be a record"),
        ("Labels = [duplicate = 1]", "is reserved"),
        ('Aggregate = "P101"', "nor a percentile"),
        ('Aggregate = "HISTOGRAM"', "and Buckets go together"),
        ('Aggregate = "HISTOGRAM"; Buckets = {2, 1}', "rising numbers"),
        ('TargetType = "JobHistory"', "JobHistory needs an Aggregate"),
        ('TargetType = "Job, Scheduler"', "a definition each"),
        ('TargetType = "Autocluster"; Derivative = true', "has no rate"),
        ("Value = derived.corehours", "did you mean derived.core_hours?"),
    ],
)
def test_faults(tmp_path, keywords, words):
    with pytest.raises(SetupError) as caught:
        loaded([write(tmp_path / "defs", f'[ Name = "X"; TargetType = "Machine"; {keywords} ]')])
    [message] = caught.value.faults
    assert words in message and ':1: "X": ' in message


def test_a_let_holds_in_its_own_file_and_a_site_can_change_it(tmp_path):
    uses = '[ Name = "{}"; Value = Limit + MY.Limit; TargetType = "Scheduler" ]'
    write(tmp_path / "defs/1", "[ Let = [ Base = 10; Limit = 2 * Base ] ]" + uses.format("A"))
    write(tmp_path / "defs/2", uses.format("B"))
    ad = 'MyType = "Scheduler"\nName = "ap1"\nLimit = 1\n'
    before, after = (
        evaluated("--defs", tmp_path / "defs", *let, "-", stdin=ad) for let in ([], ["--let", "base=1 + 2"])
    )
    assert [[point["value"] for point in points] for points in (before, after)] == [[21, 2], [7, 2]]
    assert [a["definition"] == b["definition"] for a, b in zip(before, after)] == [False, True]
    with pytest.raises(SetupError, match="did you mean MinMemoryMiB"):
        loaded(let={"MinMemory": "1"})


def test_partitionable_slots_are_counted_once_and_cores_without_memory_are_stranded():
    case, expected = fault("14-partitionable-overcount")
    points = evaluated("--defs=builtin:htcondor", "--defs", case / "site.metrics", case / "slots.ads")
    assert by_labels(points, "PoolCores") == {(): expected["PoolCores"]}
    assert by_labels(points, "htcondor.pool.cores") == {
        ("claimed",): expected["claimed"],
        ("stranded",): expected["stranded"],
    }


@pytest.mark.parametrize(
    ("attributes", "let", "state"),
    [
        ('State = "Claimed"; Draining = true; GLIDEIN_ToRetire = 1', "", "claimed"),
        ('State = "Drained"; GLIDEIN_ToRetire = 1', "", "draining"),
        ('State = "Unclaimed"; GLIDEIN_ToRetire = 1; Memory = 0', "", "retiring"),
        ('State = "Unclaimed"; GLIDEIN_ToRetire = 999; Memory = 9000; Disk = 10', "", "stranded"),
        ('State = "Unclaimed"; Memory = 1000', "", "free"),
        ('State = "Unclaimed"; Memory = 1000', "MinMemoryMiB=2000", "stranded"),
        ('State = "Unclaimed"; Memory = "lots"; GLIDEIN_ToRetire = "never"', "", "free"),
        ('State = "Owner"; Memory = 0', "", "owner"),
        ("", "", "unknown"),
    ],
)
def test_each_slot_has_one_state(attributes, let, state):
    ad = f'[ MyType = "Machine"; Name = "s"; Cpus = 3; Hall = "h"; {attributes} ]'
    points = evaluated("--at=100", "--let=SlotSite=Hall", *[f"--let={let}"] * bool(let), "-", stdin=ad)
    assert by_labels(points, "htcondor.pool.cores") == {(state,): 3}
    assert by_labels(points, "htcondor.site.cores") == {("h", state): 3}


def test_the_core_breakdown_of_the_ospool_equals_its_slots(shared):
    path = shared / "data/public/ospool-2026-status-any.ads"
    slots, points = [ad for ad in read_ads(str(path), print) if ad["MyType"] == "Machine"], evaluated(path)
    for name, attribute, scale in (("cores", "Cpus", 1), ("memory", "Memory", 2**20), ("gpus", "GPUs", 1)):
        assert sum(by_labels(points, f"htcondor.pool.{name}").values()) == scale * sum(ad[attribute] for ad in slots)
    assert by_labels(points, "htcondor.pool.cores").keys() == {("claimed",), ("retiring",), ("stranded",), ("free",)}
    assert not {point["machine"] for point in points} & {ad["Name"] for ad in slots}


def test_the_pack_on_a_real_pool():
    points = [p for file in (RECORDINGS / "collector-1.long.gz", *DATA.glob("schedd/[qh]*")) for p in evaluated(file)]
    host = "cm.example.org"
    assert by_labels(points, "htcondor.group.demand")["production", host] == 136
    assert by_labels(points, "htcondor.group.quota")["production", host] == 9.6
    assert by_labels(points, "htcondor.group.limited_submitters") == {("analysis", host, "share_limit"): 1}
    assert by_labels(points, "htcondor.queue.holds") == {("JobPolicy", host): 1, ("SubmittedOnHold", host): 1}
    assert sum(by_labels(points, "htcondor.queue.jobs").values()) == 12
    assert sum(by_labels(points, "htcondor.jobs.finished").values()) == pytest.approx(14 / 600)
    assert by_labels(points, "htcondor.host.fast_failures") == {(host,): 1}
    assert not [point for point in points if "duplicate" in point["labels"]]


def test_groups_are_never_added_across_negotiators():
    ad = '[ MyType = "Accounting"; Name = "g"; IsAccountingGroup = true; NegotiatorName = "{}"; Requested = {} ]'
    points = evaluated("-", stdin=ad.format("n1", 5) + ad.format("n2", 7))
    assert by_labels(points) == {("g", "n1"): 5, ("g", "n2"): 7}
