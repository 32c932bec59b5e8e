"""No finished job is missed or delivered as new twice, from a real schedd or from its file."""

import hashlib
import json
import re
import shutil
import signal
import threading
from contextlib import ExitStack
from itertools import takewhile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolstream.core.config import Pool, Schedds
from poolstream.core.config_values import Secret
from poolstream.core.errors import Failure, SetupError
from poolstream.core.raw import Gap
from poolstream.producers.child import DeadlinePassed
from poolstream.producers.htcondor.bindings import HistoryPage, Schedd
from poolstream.producers.htcondor.failover import Collectors
from poolstream.producers.htcondor.harvest import harvest
from poolstream.producers.htcondor.history import HistorySource
from poolstream.producers.htcondor.history_file import HistoryFileSource
from poolstream.producers.htcondor.queues import QueueSource
from poolstream.producers.htcondor.schedds import ScheddPoller
from poolstream.producers.htcondor.sifting import Listed
from tests.helpers import DATA, fault, loaded, write

RULES = loaded(documents={})
FINISHED = 1700001000  # in the faults' files, a job finishes this many seconds plus its cluster's number


def records_of(path):
    return re.findall(r"(?s).*?\*\*\* [^\n]*\n", path.read_text())


def jobs_in(poll):
    return [ad for part in poll.parts("north", "history")[:-1] for ad in part.ads()]


def clusters(poll):
    poll.acknowledge()
    return sorted(ad["ClusterId"] for ad in jobs_in(poll))


def remote(collector, folder, token=None, **schedds):
    pool = Pool(collectors=[collector.address], timeout=20, token=token, schedds=Schedds(**schedds))
    poller = ScheddPoller("north", pool, pool.schedds, Collectors("north", pool))
    return HistorySource("north", pool, lambda: RULES, poller, folder)


def tailing(folder):
    return HistoryFileSource(
        "north", "ap1", Pool(history_files={"ap1": str(folder / "history")}), lambda: RULES, folder
    )


@pytest.fixture
def collector(condor):
    with condor.scratch_collector() as running:
        yield running


@pytest.mark.parametrize(("page", "scan"), [(3, 1000), (1000, 3)], ids=["on the answer", "on the scan"])
def test_a_cap_is_got_round_or_is_reported_as_a_gap(collector, tmp_path, page, scan):
    case, expected = fault("10-history-cap-gap")
    outcome = (expected["ClusterIds"], ()) if page == 3 else ([4, 5, 6], (Gap("ap1@", FINISHED + 1, FINISHED + 4),))
    with collector.schedd("ap1", HISTORY_HELPER_MAX_HISTORY=scan) as schedd:
        schedd.history.write_text(records_of(case / "history")[0])
        assert clusters(remote(collector, tmp_path).poll(300)) == [1]
        shutil.copyfile(case / "history", schedd.history)
        restarted = remote(collector, tmp_path, history_page=page)
        poll = restarted.poll(600)
        assert (clusters(poll), poll.summary.gaps) == outcome
        assert clusters(restarted.poll(900)) == []


@pytest.mark.parametrize("checkpoint", ["3.0", "1.0"])
@pytest.mark.parametrize("how", [pytest.param("remote", marks=pytest.mark.xdist_group("pool")), "tailed"])
def test_rotation_is_followed_and_pruning_is_a_gap(request, tmp_path, how, checkpoint):
    case, expected = fault("11-rotated-history")
    number = int(checkpoint[0])
    with ExitStack() as stack:
        if how == "remote":
            collector = request.getfixturevalue("collector")
            folder, source = stack.enter_context(collector.schedd("ap1")).folder, lambda: remote(collector, tmp_path)
        else:
            folder, source = tmp_path, lambda: tailing(tmp_path)
        first = case / "history.20231114T223004" if number == 3 else DATA / "faults/10-history-cap-gap/history"
        (folder / "history").write_text(records_of(first)[0])
        assert clusters(source().poll(300)) == [number]
        for file in case.glob("history*"):
            shutil.copyfile(file, folder / file.name)
        poll = source().poll(600)
        assert clusters(poll) == expected[checkpoint]["ClusterIds"]
        assert [(gap.start, gap.end) for gap in poll.summary.gaps] == [(FINISHED + 1, FINISHED + 3)] * expected[
            checkpoint
        ]["gap"]
        again = source().poll(900)
        assert (clusters(again), again.summary.gaps) == ([], ())


def test_a_hung_schedd_keeps_its_checkpoint_and_holds_back_no_other(collector, tmp_path):
    case, expected = fault("12-hung-schedd")
    with collector.schedd("ap1") as hung, collector.schedd("ap2") as well, collector.schedd("flocking"):
        hung.history.write_text(records_of(case / "ap1.history")[0])
        source = remote(collector, tmp_path, timeout=4, include=["ap*", "flock*"], exclude=["FLOCK*"])
        assert clusters(source.poll(300)) == [1]
        shutil.copyfile(case / "ap1.history", hung.history)
        shutil.copyfile(case / "ap2.history", well.history)
        hung.child.send_signal(signal.SIGSTOP)
        poll = source.poll(600)
        assert clusters(poll) == expected["ap2_after_poll1"]
        assert (poll.summary.answered, poll.summary.unanswered) == ((well.name,), (hung.name,))
        assert f"#{expected['ap1_checkpoint_after_poll1']}#" in remote(collector, tmp_path).positions[hung.name].last
        hung.child.send_signal(signal.SIGCONT)
        assert clusters(source.poll(900)) == expected["ap1_after_poll2"]


def test_a_first_poll_that_ends_at_the_scan_limit_says_so(collector, tmp_path, caplog):
    with collector.schedd("ap1", HISTORY_HELPER_MAX_HISTORY="2 * 2") as schedd:
        records = records_of(DATA / "faults/10-history-cap-gap/history")
        schedd.history.write_text("".join(records[:3]))
        assert remote(collector, tmp_path).poll(300).summary.gaps == ()
        (schedd.folder / "history.20231114T223004").write_text("".join(records[:3]))
        schedd.history.write_text("".join(records[3:]))
        for page in (2, 1000):
            poll = remote(collector, tmp_path / str(page), history_page=page).poll(300)
            assert (clusters(poll), poll.summary.gaps) == ([3, 4, 5, 6], (Gap("ap1@", 0, FINISHED + 3),))
    assert "ap1@ gives only the newest jobs of its history" in caplog.text and "replay --files" in caplog.text


def test_a_job_that_cannot_be_read_is_named_and_costs_no_other(collector, tmp_path, caplog):
    records = records_of(DATA / "faults/10-history-cap-gap/history")
    for number in (2, 5):
        records[number - 1] = f"MemoryUsage = {'{' * 258}1{'}' * 258}\n{records[number - 1]}"
    with collector.schedd("ap1") as schedd:
        schedd.history.write_text("".join(records[:5]))
        source = remote(collector, tmp_path)
        poll = source.poll(300)
        assert (clusters(poll), poll.summary.gaps) == ([1, 3, 4], (Gap("ap1@", FINISHED + 2, FINISHED + 5),))
        assert poll.summary.figures == {"records_unreadable": 2}
        schedd.history.write_text("".join(records))
        poll = source.poll(600)
        assert (clusters(poll), poll.summary.gaps) == ([6], ())
    assert "ap1.example.org#2.0#1700000000, ap1.example.org#5.0#1700000000" in caplog.text


def test_a_queued_job_that_cannot_be_read_is_named_and_costs_no_other(condor, empty_queue, tmp_path, caplog):
    held = "executable = /bin/true\nhold = true\n"
    before, bad, after = (
        condor.submit(f"{held}{line}\nqueue 2\n") for line in ("", f"+MemoryUsage = {'{' * 258}1{'}' * 258}", "")
    )
    history = remote(condor, tmp_path)
    pool = history._settings.model_copy(update={"extra_attributes": ["MemoryUsage", "ClusterId"]})
    queue = QueueSource("north", pool, lambda: RULES, history._poller)
    try:
        for tick in (300, 600):
            poll = queue.poll(tick)
            assert clusters(poll) == [before, before, after, after] and poll.summary.figures["records_unreadable"] == 2
        assert f"cm.example.org#{bad}.0#" in caplog.text and f"cm.example.org#{bad}.1#" in caplog.text
    finally:
        condor.run("condor_qedit", bad, "MemoryUsage", "1")
        mended = queue.poll(900)
        condor.run("condor_rm", before, bad, after)
    assert len(clusters(mended)) == 6 and mended.summary.figures["records_unreadable"] == 0


def test_a_schedd_that_demands_a_token(collector, tmp_path):
    demand = {"SEC_READ_AUTHENTICATION": "REQUIRED", "SEC_READ_AUTHENTICATION_METHODS": "IDTOKENS"}
    token = Secret(file=str(write(tmp_path / "token", collector.token("monitor@example.org"))))
    with collector.schedd("ap1", **demand, ALLOW_READ="monitor@example.org") as schedd:
        shutil.copyfile(DATA / "faults/12-hung-schedd/ap2.history", schedd.history)
        assert remote(collector, tmp_path).poll(300).summary.error == "no schedd answered"
        source = remote(collector, tmp_path, token)
        assert clusters(source.poll(300)) == [9]
        queue = QueueSource("north", source._settings, lambda: RULES, source._poller)
        assert queue.poll(300).summary.answered == (schedd.name,)


def test_a_poll_that_was_not_acknowledged_is_read_again_and_half_a_job_waits(tmp_path):
    first, second, *_ = records_of(DATA / "faults/10-history-cap-gap/history")
    (tmp_path / "history").write_text(first + second[:-5])
    tailing(tmp_path).poll(60)
    source = tailing(tmp_path)
    assert clusters(source.poll(120)) == [1]
    (tmp_path / "history").write_text(first + second)
    assert clusters(source.poll(180)) == [2]


def test_a_tailed_job_is_projected_and_survives_what_cannot_be_read(tmp_path):
    lines = b'Environment = "A=1"\nJunk = 1\nbroken line\nMemoryUsage = Rss / 2\nRss = 8\nScheddName = "forged"\n'
    (tmp_path / "history").write_bytes(lines + (DATA / "faults/07-non-utf8/history").read_bytes())
    [first, *others] = jobs_in(tailing(tmp_path).poll(60))
    assert len(others) == 2 and (first["Rss"], first["ScheddName"]) == (8, "ap1")
    assert not {"Environment", "Junk"} & first.keys()


@pytest.mark.parametrize("wrong", [{"offset": -5}, {"offset": 2**63}, {"offset": 10**30}, {"finished": -1}])
def test_an_absurd_checkpoint_is_refused_by_name(tmp_path, wrong):
    position = {"offset": 1, "mark": "a", "finished": 1} | wrong
    path = write(tmp_path / "checkpoints/north/history@ap1.json", json.dumps({"version": 1, "position": position}))
    with pytest.raises(SetupError, match=f"can't read {path}: .*{next(iter(wrong))}"):
        tailing(tmp_path)


def test_a_checkpoint_beyond_the_file_is_a_gap(tmp_path):
    shutil.copyfile(DATA / "faults/12-hung-schedd/ap2.history", tmp_path / "history")
    position = {"offset": 2**62, "mark": hashlib.blake2b(digest_size=16).hexdigest(), "finished": FINISHED}
    write(tmp_path / "checkpoints/north/history@ap1.json", json.dumps({"version": 1, "position": position}))
    poll = tailing(tmp_path).poll(60)
    assert (clusters(poll), poll.summary.gaps) == ([9], (Gap("ap1", FINISHED, FINISHED + 9),))


def test_a_history_that_was_emptied_is_one_gap_and_a_missing_one_a_failed_poll(tmp_path):
    assert "there is no such file" in tailing(tmp_path).poll(60).summary.error
    shutil.copyfile(DATA / "faults/12-hung-schedd/ap2.history", tmp_path / "history")
    clusters(tailing(tmp_path).poll(120))
    (tmp_path / "history").write_text("")
    poll = tailing(tmp_path).poll(FINISHED + 500)
    assert (clusters(poll), poll.summary.gaps) == ([], (Gap("ap1", FINISHED + 9, FINISHED + 500),))
    assert tailing(tmp_path).poll(FINISHED + 560).summary.gaps == ()


class ListedHistory:
    """A real schedd is too slow for hundreds of histories, so this one is a list. Its chunks are jobs' names."""

    def __init__(self, page_size, limit=10**9):
        self.page_size, self.limit = page_size, limit
        self.jobs, self.unreadable, self.scans = [], set(), 0

    def add(self, name, owner="wren"):
        self.jobs.append(Listed(owner, name, 1 + max((job.time for job in self.jobs[-1:]), default=0)))

    def names(self, until, among=None):
        self.scans += 1
        found = takewhile(lambda job: job.name != until, self.jobs[::-1][: self.limit])
        return [job for job in found if not among or among[0].key <= job.key <= among[-1].key]

    def newest(self, until, known):
        found = self.names(until)[: self.page_size]
        if self.unreadable.isdisjoint(job.name for job in found):
            return HistoryPage(found, [job.name for job in found if job.name != known])
        return None

    def fetch(self, until, jobs):
        found, wanted = self.names(until, jobs), {job.name for job in jobs}
        if not self.unreadable.isdisjoint(job.name for job in found):
            raise Failure("Failed to receive history ad.")
        return HistoryPage(found, [job.name for job in found if job.name in wanted])

    def scan_limit(self):
        return self.limit


@settings(max_examples=300)
@given(
    st.integers(1, 5),
    st.sampled_from([4, 10**9]),
    st.sampled_from([0, 0.2]),
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 12)), max_size=6),
    st.randoms(use_true_random=False),
)
def test_whatever_the_limits_and_the_pruning_each_job_is_delivered_or_lies_in_a_gap(cap, limit, bad, rounds, chance):
    history, finished, delivered, gaps, position = ListedHistory(cap, limit), {}, [], [], None
    for added, pruned in rounds:
        for _ in range(added):
            name = f"{chance.random():.3f}#{len(finished)}"
            finished[name] = len(finished) + 1
            history.jobs.append(Listed(chance.choice("ab"), name, finished[name]))
            if chance.random() < bad:
                history.unreadable.add(name)
        if position:
            del history.jobs[: pruned // 2]
        result = harvest(history, position, now=len(finished) + 1)
        position = result.position
        delivered += result.chunks
        gaps += result.gaps
        assert {job.name for job in history.jobs[-limit:]} - history.unreadable <= set(delivered)
        assert {job.name for job in result.skipped} <= history.unreadable
    assert len(delivered) == len(set(delivered))
    assert all(name in delivered or any(start <= time <= end for start, end in gaps) for name, time in finished.items())


def test_a_long_history_takes_a_fixed_number_of_scans():
    history = ListedHistory(page_size=100)
    for number in range(5000):
        history.add(f"ap1#{number}.0")
    result = harvest(history, None, now=9999)
    assert (len(set(result.chunks)), len(result.chunks), result.gaps) == (5000, 5000, [])
    assert history.scans == 10


def test_one_user_with_many_unreadable_jobs_costs_no_other_users_job_and_few_queries():
    history = ListedHistory(page_size=10_000)
    for number in range(1500):
        history.add(f"ap1#{number}.0", owner=("alice", "mallory", "zoe")[number % 3])
    history.unreadable = {job.name for job in history.jobs if job.owner == "mallory"}
    result = harvest(history, None, now=9999)
    assert {job.name for job in result.skipped} == history.unreadable
    assert len(result.chunks) == 1000 and history.scans < 600


def test_no_job_is_given_up_because_its_schedd_went_down():
    class GoesDown(ListedHistory):
        def names(self, until, among=None):
            if among:
                raise Failure("Failed to connect")
            return super().names(until)

    history = GoesDown(page_size=2)
    for number in range(5):
        history.add(f"ap1#{number}.0")
    with pytest.raises(Failure, match="Failed to connect"):
        harvest(history, None, now=9999)


class Listing:
    """Stands in for a collector, since a real schedd can't be made saturated at will."""

    def __init__(self, *schedds):
        self.schedds = list(schedds)

    def ask(self, *_):
        return "cm", self.schedds


def poller_of(listing, **schedds):
    return ScheddPoller("north", Pool(), Schedds(**schedds), listing)


def test_a_schedd_that_times_out_or_is_saturated_is_asked_less_and_less_or_seldom():
    asked = {"slow": [], "busy": [], "well": []}
    poller = poller_of(Listing(*(Schedd(name, "", "", 0.99 if name == "busy" else 0.5) for name in asked)))
    for poll in range(17):

        def work(schedd, poll=poll):
            asked[schedd.name].append(poll)
            if schedd.name == "slow":
                raise DeadlinePassed("no answer")

        assert "slow" in poller.round(300 * poll, work).unanswered
    assert asked == {"slow": [0, 1, 3, 7, 15], "busy": [3, 7, 11, 15], "well": list(range(17))}


def test_a_schedd_that_timed_out_while_the_clock_was_ahead_is_asked_once_it_is_back():
    def time_out(_):
        raise DeadlinePassed("no answer")

    poller = poller_of(Listing(Schedd("ap1", "", "", 0)))
    poller.round(86400, time_out)
    assert poller.round(300, str).unanswered == []


def test_queue_and_history_together_keep_to_the_limit_and_never_overlap_on_a_schedd():
    poller = poller_of(Listing(*(Schedd(f"ap{n}", "", "", 0) for n in range(6))), concurrency=3)
    full, busy, seen = threading.Barrier(3, timeout=60), [], []

    def work(schedd):
        busy.append(schedd.name)
        seen.append(list(busy))
        if len(seen) <= 3:
            full.wait()
        busy.remove(schedd.name)

    rounds = [threading.Thread(target=poller.round, args=(0, work)) for _ in range(2)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, rounds))
    assert len(seen) == 12 and max(map(len, seen)) == 3 and all(len(names) == len(set(names)) for names in seen)


def test_large_queues_get_half_of_the_turns_and_leave_the_rest_to_small_ones():
    large = [Schedd(f"large{n}", "", "", 0, 25_001) for n in range(6)]
    small = [Schedd(f"small{n}", "", "", 0, 25_000) for n in range(2)]
    full, busy, seen = threading.Barrier(4, timeout=60), [], []

    def work(schedd):
        busy.append(schedd)
        seen.append(sum(other in large for other in list(busy)))
        if len(seen) <= 4:
            full.wait()
        busy.remove(schedd)

    assert len(poller_of(Listing(*large, *small), concurrency=4).round(0, work).results) == 8
    assert max(seen) == 2


def test_a_schedd_that_has_left_the_collector_is_unanswered_and_not_empty(caplog):
    listing = Listing(Schedd("ap1", "", "", 0), Schedd("ap2", "", "", 0))
    poller = poller_of(listing)
    poller.round(0, str)
    listing.schedds.pop()
    assert [poller.round(tick, str).unanswered for tick in (300, 3600, 86400)] == [["ap2"], ["ap2"], []]
    assert "north: the schedd ap2: the collector does not list it any more" in caplog.text

    def refuse(_):
        raise Failure("refused")

    assert poller.round(86700, refuse).summary().error == "no schedd answered"
