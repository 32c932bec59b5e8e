"""`whole_interval`: which polls and which jobs are whole, and that the results are those of projected ones."""

import gzip
import json
import re
from dataclasses import replace

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolstream.core import raw, results
from poolstream.core.config import Pool, Schedds
from poolstream.core.errors import Failure
from poolstream.producers.child import DeadlinePassed
from poolstream.producers.htcondor import collector, queue_plan
from poolstream.producers.htcondor.collector import CollectorSource
from poolstream.producers.htcondor.failover import Collectors
from poolstream.producers.htcondor.history import HistorySource
from poolstream.producers.htcondor.history_file import HistoryFileSource
from poolstream.producers.htcondor.queues import QueueSource
from poolstream.producers.htcondor.schedds import ScheddPoller
from poolstream.producers.htcondor.whole import page_constraints
from poolstream.producers.outbox.pseudonyms import Pseudonyms
from poolstream.producers.poll import pack
from poolstream.streams.engine import Engine
from tests.helpers import DATA, job, loaded, points_of, slot, snapshot, write
from tests.services.process import wait_for

RULES = loaded(documents={})
HOUR = 1_800_000_000
DEEP = "{" * 258 + "}" * 258


def chunks_of(poll):
    return poll.parts("north", "any")[:-1]


def all_ads(poll, whole=None):
    parts = [part for part in chunks_of(poll) if whole in (None, part.header.projection is None)]
    return [ad for part in parts for ad in part.ads()]


def is_whole(poll):
    assert poll.summary.error is None
    return all(chunk.projection is None for chunk in poll.chunks)


def outcome(poll, rules, source):
    """A poll's points and documents as if it were the first, in an order of their own."""
    engine = Engine(rules)
    found = []
    for part in poll.parts("north", source):
        for result in engine.process(part).results:
            found += results.as_dicts(result)
    for result in found:
        result.get("attrs", {}).pop("ServerTime", None)  # when the schedd answered
    return sorted(json.dumps(result, sort_keys=True) for result in found)


def meets(constraint, ad):
    return classad2.ExprTree(constraint).eval(classad2.ClassAd(ad)) is True


def advertised(name, **attributes):
    lines = [f"{key} = {json.dumps(value)}" for key, value in slot(name, **attributes).items()]
    return "\n".join(lines) + "\n\n"


TEXTS = st.text('aAé"\\\n', max_size=3)


@given(st.lists(TEXTS, max_size=20), st.lists(TEXTS | st.integers(0, 9) | st.none(), max_size=5), st.integers(1, 4))
def test_each_ad_is_in_one_page_whether_it_was_listed_or_not(listed, later, size):
    pages = page_constraints("Machine", listed, size)
    for machine in listed + later:
        assert sum(meets(page, {"Machine": machine}) for page in pages) == 1


def test_pages_are_of_the_size_asked_for_until_they_would_be_too_many():
    hosts = [f"ep{number}" for number in range(1000)]
    assert [len(page_constraints("Machine", hosts, size)) for size in (1000, 100, 1)] == [1, 10, 63]


def test_the_sample_of_a_submitter_and_autocluster_is_the_idle_job_that_was_rejected_last():
    def queued(number, user="a", status=1, autocluster=1, **more):
        return job(number, ProcId=0, User=user, JobStatus=status, AutoClusterId=autocluster, **more)

    jobs = [queued(1), queued(2, LastRejMatchTime=HOUR - 9), queued(3, LastRejMatchTime=HOUR)]
    jobs += [queued(4, status=2, LastRejMatchTime=HOUR + 9), queued(5, autocluster=2), queued(6, autocluster=2)]
    jobs += [queued(7, user="b", LastRejMatchTime="\0x"), queued(8, AccountingGroup="g.a"), queued(9, "c", status=5)]
    plan = queue_plan.plan_for(jobs, all_whole=False)
    assert [ad["ClusterId"] for ad in jobs if meets(plan.samples, ad)] == [3, 5, 7, 8]
    assert [ad["ClusterId"] for ad in jobs if meets(plan.others, ad)] == [1, 2, 4, 6, 9]


def test_whole_slots_in_pages_give_what_projected_ones_give(condor, tmp_path, monkeypatch):
    monkeypatch.setattr(collector, "PAGE_SLOTS", 9)
    on_one_machine = '[ Name = "Each"; Value = Memory; Machine = "one"; TargetType = "Machine" ]'
    paths = ["builtin:htcondor", "builtin:gangliad", write(tmp_path / "each", on_one_machine)]
    rules = loaded(paths, documents={}, verbosity=99)
    glideins = ""
    for n in range(24):  # several on each host, whose points are duplicates
        glideins += advertised(f"slot{n}@g{n % 5}", SlotID=1, DynamicSlot=n % 3 == 0, Memory=n, TotalMemory=n, Rare=n)
    with condor.scratch_collector() as scratch:
        scratch.advertise(condor.recorded_ads().strip() + "\n\n" + glideins)

        def source(**settings):
            return CollectorSource("north", Pool(collectors=[scratch.address], timeout=20, **settings), lambda: rules)

        on = source(whole_interval=60)
        whole, whole_again, off = on.poll(HOUR), on.poll(HOUR + 60), source().poll(HOUR)
        on._documented = None
        on._whole.done("collector", HOUR)
        projected, projected_again = on.poll(HOUR), on.poll(HOUR + 1)
    assert [is_whole(poll) for poll in (whole, whole_again, projected, off)] == [True, True, False, False]
    assert sum("Rare" in ad for ad in all_ads(whole)) == 24

    def compared(poll):
        """The scratch collector's own ad may arrive at any time."""
        kept = [chunk for chunk in poll.chunks if chunk.ad_type != "Collector"]
        return outcome(replace(poll, chunks=kept, time=HOUR), rules, "collector")

    assert any('"duplicate": "24"' in line for line in compared(whole))
    assert any('"kind": "startd"' in line for line in compared(whole))
    assert compared(whole) == compared(projected)
    assert compared(whole_again) == compared(projected_again)
    assert not any('"kind": "startd"' in line for line in compared(whole_again))
    # Without the setting, hosts come in the collector's order, so those on the one machine are numbered otherwise.
    assert {line for line in set(compared(whole)) ^ set(compared(off)) if '"Each"' not in line} == set()


def test_the_first_poll_that_succeeds_after_each_multiple_is_whole(condor, monkeypatch, caplog):
    def failing(*_):
        raise Failure("it is away")

    with condor.scratch_collector() as scratch:
        scratch.advertise(advertised("slot1@ep1") + advertised("slot1@ep2").rstrip() + f"\nRare = {DEEP}\n")
        pool = Pool(collectors=[scratch.address], timeout=20, whole_interval=900)
        source = CollectorSource("north", pool, lambda: RULES)

        def whole_slots(second):
            poll = source.poll(HOUR + second)
            slots = [ad["Name"] for ad in all_ads(poll) if ad["MyType"] == "Machine"]
            assert slots == ["slot1@ep1", "slot1@ep2"]
            return [ad["Name"] for ad in all_ads(poll, whole=True) if ad["MyType"] == "Machine"]

        assert [whole_slots(840), whole_slots(900), whole_slots(960)] == [["slot1@ep1"], ["slot1@ep1"], []]
        with monkeypatch.context() as patch:
            patch.setattr(source.collectors, "ask_only", failing)
            assert source.poll(HOUR + 1800).summary.error
        with monkeypatch.context() as patch:
            patch.setattr(source, "_ask_in_pages", failing)
            assert whole_slots(1860) == []
        assert "gave no whole ads, so the next poll asks again" in caplog.text
        assert [whole_slots(1920), whole_slots(1980)] == [["slot1@ep1"], []]


def schedd_source(make, address, *more, rules=RULES, **schedds):
    pool = Pool(collectors=[address], timeout=20, schedds=Schedds(**schedds))
    poller = ScheddPoller("north", pool, pool.schedds, Collectors("north", pool))
    return make("north", pool, lambda: rules, poller, *more)


def test_each_schedd_owes_its_own_whole_poll(condor, monkeypatch):
    with condor.scratch_collector() as scratch, scratch.schedd("ap1"), scratch.schedd("ap2"):
        source = schedd_source(QueueSource, scratch.address, whole_interval=3600)
        asked_whole = []
        hung = {"ap2@"}

        def fetch(schedd, constraint, projection):
            if schedd.name in hung:
                raise DeadlinePassed("no answer")
            if projection is None:
                asked_whole[-1].add(schedd.name)
            return []

        monkeypatch.setattr(source, "_fetch", fetch)
        for second in (0, 300, 600, 3600):
            asked_whole.append(set())
            source.poll(HOUR + second)
            hung.clear()
    assert asked_whole == [{"ap1@"}, {"ap2@"}, set(), {"ap1@", "ap2@"}]


IDLE = """executable = /bin/true
transfer_executable = false
requirements = false
arguments = --home /home/{user}/run
environment = "HIDDEN=hunter2"
+Note = "for {user}@example.org"
+ApiToken = "hunter2"
request_memory = {memory}
queue {count}
"""


@pytest.fixture
def queued(condor, empty_queue):
    """Idle jobs of two users in three autoclusters, and one that is done but stays."""
    first = condor.submit(IDLE.format(user="alice", memory=64, count=3))
    condor.submit(IDLE.format(user="alice", memory=2000, count=2))
    condor.submit(IDLE.format(user="bob", memory=64, count=2), "bob")
    done = condor.submit("leave_in_queue = true\n" + IDLE.format(user="bob", memory=64, count=1), "bob")
    condor.run("condor_rm", done)

    def is_numbered():
        groups = condor.run("condor_q", "-allusers", "-constraint", "JobStatus == 1", "-af", "Owner", "AutoClusterId")
        return "undefined" not in groups and len(set(groups.splitlines())) == 3

    wait_for(is_numbered, "the schedd to number the autoclusters")
    yield first
    condor.run("condor_qedit", done, "LeaveJobInQueue", "false")
    condor.run("sh", "-c", "condor_rm -all; condor_rm -all -forcex; true")


def test_a_real_queue_gives_the_same_results_whole_or_with_samples(condor, queued, tmp_path):
    each = write(tmp_path / "each", '[ Name = "Each"; Value = ClusterId * 10 + ProcId; TargetType = "Job" ]')
    rules = loaded(["builtin:htcondor", each], documents={"kinds": ["job", "queued_job", "autocluster"]})
    source = schedd_source(QueueSource, condor.address, rules=rules, whole_interval=3600)
    whole, sampled = source.poll(HOUR), source.poll(HOUR)
    off = schedd_source(QueueSource, condor.address, rules=rules).poll(HOUR)
    assert is_whole(whole) and not all_ads(off, whole=True)
    assert sorted((ad["Owner"], ad["RequestMemory"]) for ad in all_ads(sampled, whole=True)) == [
        ("alice", 64),
        ("alice", 2000),
        ("bob", 64),
    ]
    assert 3 in [ad["JobStatus"] for ad in all_ads(whole)]
    found = outcome(whole, rules, "queue")
    assert found == outcome(sampled, rules, "queue")
    assert {line for line in set(found) ^ set(outcome(off, rules, "queue")) if '"Each"' not in line} == set()
    assert sum('"kind": "queued_job"' in line for line in found) == 7
    assert not any('"kind": "job"' in line for line in found)

    published = json.dumps(all_ads(whole))
    assert "/home/alice/run" in published and not re.search('hunter2|"Environment"', published)
    assert not re.search("alice|bob", json.dumps(all_ads(Pseudonyms("key").hide(whole))))


def test_no_job_is_missed_or_counted_twice_when_a_real_queue_changes_between_queries(condor, queued, monkeypatch):
    source = schedd_source(QueueSource, condor.address, whole_interval=3600)
    condor.run("condor_qedit", f"{queued}.1", "Rare", DEEP)
    changes = [("condor_hold", f"{queued}.0"), ("condor_release", f"{queued}.0")] * 2
    query = source._poller.query

    def changing(function, schedd, *arguments):
        if function is not queue_plan.plan_queue:
            answer = query(function, schedd, *arguments)
        else:  # here, so that the pages can be small
            answer = in_this_process(schedd, *arguments)
        if changes:
            condor.run(*changes.pop(0))
        return answer

    def in_this_process(schedd, all_whole):
        return queue_plan.plan_for(all_ads(everything), all_whole)

    everything = schedd_source(QueueSource, condor.address).poll(HOUR)
    monkeypatch.setattr(queue_plan, "PAGE_JOBS", 3)
    monkeypatch.setattr(source._poller, "query", changing)
    names = sorted(ad["GlobalJobId"] for ad in all_ads(everything))
    assert len(names) == 8
    whole = source.poll(HOUR)
    assert [ad["GlobalJobId"].split("#")[1] for ad in all_ads(whole, whole=False)] == [f"{queued}.1"]
    changes += [("condor_hold", f"{queued}.0")]
    for poll in (whole, source.poll(HOUR + 300)):
        assert sorted(ad["GlobalJobId"] for ad in all_ads(poll)) == names


def test_whole_slots_of_a_real_pool_hold_no_claim_and_with_pseudonyms_no_user(condor):
    cluster = condor.sleepers(1)
    pool = Pool(collectors=[condor.address], timeout=20, whole_interval=900)

    def claimed():
        poll = CollectorSource("north", pool, lambda: RULES).poll(HOUR)
        return any(ad.get("RemoteOwner", "").startswith("alice") for ad in all_ads(poll)) and poll

    try:
        poll = wait_for(claimed, "a slot to be claimed")
        assert "ClaimId" in condor.run("condor_status", "-long")
    finally:
        condor.run("condor_rm", cluster)
    assert is_whole(poll) and "claimid" not in json.dumps(all_ads(poll)).lower()
    assert "alice" not in json.dumps(all_ads(Pseudonyms("key").hide(poll)))


@pytest.mark.parametrize("tailed", [False, True])
def test_finished_jobs_are_always_whole_and_give_the_same_results(condor, tmp_path, tailed):
    text = gzip.decompress((DATA / "schedd/history.long.gz").read_bytes()).decode()
    records = [f"{ad}\n*** ProcId = 0\n" for ad in text.strip().split("\n\n")]
    with condor.scratch_collector() as scratch, scratch.schedd("ap1") as schedd:
        schedd.history.write_text("".join(records))
        tick = max(map(int, re.findall(r"CompletionDate = (\d+)", text)))

        def polled(**schedds):
            if not tailed:
                return schedd_source(HistorySource, scratch.address, tmp_path, **schedds).poll(tick)
            files = {"ap1": str(schedd.history)}
            pool = Pool(collectors=[scratch.address], schedds=Schedds(**schedds), history_files=files)
            return HistoryFileSource("north", "ap1", pool, lambda: RULES, tmp_path).poll(tick)

        whole, projected = polled(whole_interval=3600), polled()
    assert is_whole(whole) and not all_ads(projected, whole=True)
    assert len(all_ads(whole)) == len(records)
    assert outcome(whole, RULES, "history") == outcome(projected, RULES, "history")


def test_series_that_only_whole_polls_show_are_not_ended_in_between():
    definitions = """
        [ Name = "ByKernel"; Value = 1; Aggregate = "SUM"; Labels = [kernel = Kernel]; TargetType = "Machine" ]
        [ Name = "Kernel"; TargetType = "Machine" ]"""
    whole = [slot(Kernel="6.1")]
    between = snapshot(HOUR + 60, [slot()], projection=["MyType", "Name", "Machine"])
    points = points_of(definitions, snapshot(HOUR, whole), between, snapshot(HOUR + 120, whole))
    assert sorted((point["time"] - HOUR, str(point["value"])) for point in points) == [
        (0, "1"),
        (0, "6.1"),
        (120, "1"),
        (120, "6.1"),
    ]


def test_the_samples_of_a_projected_queue_give_no_points_to_a_blind_definition():
    definitions = """
        [ Name = "ByLab"; Value = 1; Aggregate = "SUM"; Labels = [lab = Lab]; TargetType = "Job" ]
        [ Name = "Lab"; TargetType = "Job" ]"""
    projected = pack([job(1, JobStatus=1)], frozenset(["GlobalJobId", "JobStatus"]))
    sample = pack([job(2, JobStatus=1, Lab="x")], None)
    parts = raw.snapshot("north", "queue", "s", HOUR + 300, projected + sample, raw.Summary())
    before = snapshot(HOUR, [job(1, JobStatus=1, Lab="y")], source="queue")
    assert {point["time"] for point in points_of(definitions, before, parts)} == {HOUR}
