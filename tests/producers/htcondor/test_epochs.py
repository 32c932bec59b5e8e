"""The epoch history as a source: tailed, and asked of a real schedd."""

import json
import shutil
import threading

import pytest

from poolstream.core.config import Pool, Schedds
from poolstream.core.kafka import records
from poolstream.core.raw import Gap
from poolstream.producers.htcondor import epoch_join, history_file
from poolstream.producers.htcondor.epochs import EpochSource
from poolstream.producers.htcondor.failover import Collectors
from poolstream.producers.htcondor.schedds import ScheddPoller
from poolstream.producers.outbox.pseudonyms import Pseudonymous, Pseudonyms
from tests.helpers import documents_in
from tests.producers.htcondor.epoch_helpers import (
    DAY,
    RECORDING,
    RECORDS,
    RULES,
    SCHEDD,
    START,
    append,
    brief,
    documents_of,
    epoch,
    inputs,
    of_kind,
    stored,
    tailing,
)

EVICTED = {"VacateReasonCode": 1013}
KEEPS_EPOCHS = {"JOB_EPOCH_HISTORY": "$(SPOOL)/epoch_history"}


def after(folder, *some):
    """Write records, and return what a producer that has just started makes of them."""
    append(folder, *some)
    return documents_of(tailing(folder).poll(START))


def values(documents):
    """Without the schedd's name, which a saved file takes from its jobs, and the transfers' ids, which have it."""
    found = [(document["derived"], document["attrs"] | {"ScheddName": ""}) for document in stored(documents).values()]
    return sorted(json.dumps(pair, sort_keys=True) for pair in found)


def test_a_restart_after_every_record_changes_nothing(tmp_path):
    found = []
    for number, record in enumerate(RECORDS):
        if number == 10:
            (tmp_path / "epoch_history").rename(tmp_path / "epoch_history.20261228T234234")
        found += after(tmp_path, record[:40])
        found += after(tmp_path, record[40:])
    assert len(found) == 25  # job 12's second record replaces its first
    assert values(found) == values(documents_in(RECORDING))


def test_attempts_a_day_apart_with_restarts_between(tmp_path):
    assert brief(after(tmp_path, epoch(1, 1, 0, 100, **EVICTED))) == [(0, "evicted")]
    assert after(tmp_path, inputs(1, 2, DAY + 5, "https://cache/a")) == []
    found = after(tmp_path, epoch(1, 2, DAY, 2 * DAY, last=(0, 100), **EVICTED))
    assert brief(found) == [(DAY, "evicted")]
    [transfer] = of_kind("transfer", found)
    assert (transfer["attrs"]["GlobalJobId"], transfer["derived"]["host"]) == (f"{SCHEDD}#1.0#1", "ep2")
    found = after(tmp_path, epoch(1, 4, 4 * DAY, 5 * DAY, last=(3 * DAY, 3 * DAY + 60)))
    assert brief(found) == [(3 * DAY, "lost"), (4 * DAY, "completed")]


def test_a_gap_is_no_gap_in_jobs_and_nothing_is_inferred_across_it(tmp_path):
    after(tmp_path, epoch(1, 1, 0, 100, **EVICTED), inputs(3, 1, 100, "https://cache/a"))
    (tmp_path / "epoch_history").unlink()  # with the record of job 1's second attempt
    append(tmp_path, epoch(2, 1, 0, 500), epoch(1, 3, 600, 700, last=(200, 300), **EVICTED))
    poll = tailing(tmp_path).poll(START)
    assert (poll.summary.gaps, poll.summary.epoch_gaps) == ((), (Gap(SCHEDD, START + 100, START + 500),))
    found = documents_of(poll)
    assert brief(found) == [(0, "completed"), (600, "evicted")]
    assert [document["kind"] for document in found] == ["transfer", "attempt", "attempt", "epoch_gap"]
    assert brief(after(tmp_path, epoch(1, 5, 900, 950, last=(800, 850)))) == [(800, "lost"), (900, "completed")]


def test_what_is_not_acknowledged_or_is_rewound_comes_again_alike(tmp_path, monkeypatch):
    monkeypatch.setattr(history_file, "_PIECE_BYTES", 2000)
    first = after(tmp_path, *RECORDS[:5])
    source = tailing(tmp_path)
    source.checkpoint.keep_as_fallback()
    append(tmp_path, *RECORDS[5:])
    instalments = list(source.instalments(START))
    second = documents_of(tailing(tmp_path).poll(START))
    source.rewind()
    assert documents_of(source.poll(START)) == second
    shutil.rmtree(tmp_path / "published")
    source.rewind()
    assert stored(documents_of(source.poll(START))) == stored(first + second)

    # An instalment's position has the join as it was then, however far the reading has got since.
    sent = documents_of(instalments[0])
    assert len(instalments) > 2 and sent + documents_of(tailing(tmp_path).poll(START)) == second


def test_the_checkpoint_is_bounded_and_a_forgotten_job_is_not_taken_for_lost(tmp_path, monkeypatch):
    for name, most in {"MOST_UNFINISHED_JOBS": 5, "MOST_FINISHED_JOBS": 5, "MOST_WAITING_BYTES": 1000}.items():
        monkeypatch.setattr(epoch_join, name, most)
    found = []
    for number in range(1, 101):
        time = 10 * number
        found += after(
            tmp_path,
            epoch(number, 1, time, time + 1, **EVICTED),
            epoch(1000 + number, 1, time + 9, time + 9, ExitCode=0, NumJobCompletions=1),
            inputs(2000 + number, 1, time + 9, "https://cache/a"),
        )
    assert tailing(tmp_path).checkpoint.path.stat().st_size < 2000
    again = [
        epoch(50, 2, 2000, 2001, last=(500, 501)),
        epoch(1095, 2, 2002, 2003, last=(959, 959), NumJobCompletions=2),
    ]
    assert brief(after(tmp_path, *again)) == [(2000, "completed"), (2002, "completed")]
    found += after(tmp_path, epoch(3000, 1, 31 * DAY, 31 * DAY))
    assert sorted(transfer["attrs"]["ClusterId"] for transfer in of_kind("transfer", found)) == list(range(2001, 2101))


def test_a_failed_job_that_may_be_retried_is_remembered(tmp_path, monkeypatch):
    monkeypatch.setattr(epoch_join, "MOST_FINISHED_JOBS", 1)
    retried = epoch(1, 1, 0, 10, ExitCode=3, NumJobCompletions=1, OnExitRemove="\0ExitCode =?= 0")
    after(tmp_path, retried, *(epoch(number, 1, 0, 11, ExitCode=0, NumJobCompletions=1) for number in (2, 3)))
    found = after(tmp_path, epoch(1, 3, 40, 50, last=(20, 30), NumJobCompletions=2))
    assert brief(found) == [(20, "lost"), (40, "completed")]


@pytest.mark.parametrize("attributes", ["needed", "all"])
@pytest.mark.parametrize(
    "url",
    [
        "https://Cache.example.org:8443/a.dat?X-Amz-Signature=sesame&b=sesame",
        "https://sesame:sesame@cache.example.org:8443/a.dat",
        "https://sesame@cache.example.org:8443/a.dat?sesame",
        "https://sesame:se/sa?me@sesame@cache.example.org:8443/a.dat?u=a@sesame",
        "https://cache.example.org:8443/my a.dat?authz=sesame",
    ],
)
def test_no_url_keeps_its_query_or_credentials(tmp_path, url, attributes):
    error = f"can't get {url} into /scratch/a.dat?token=sesame (403)"
    append(tmp_path, inputs(1, 1, 5, url, TransferSuccess=False, TransferError=error, TransferFileName=url))
    documents_of(tailing(tmp_path).poll(START))
    assert "sesame" not in tailing(tmp_path).checkpoint.path.read_text()
    append(tmp_path, epoch(1, 1, 0, 6, VacateReasonCode=13, VacateReason=error, TransferInput=f"b,{url}"))
    poll = tailing(tmp_path, attributes=attributes).poll(START)
    assert not any(b"sesame" in records.decompress(chunk.body) for chunk in poll.chunks)
    attempt, transfer = documents_of(poll)
    assert transfer["derived"]["endpoint"] == "cache.example.org:8443"
    assert transfer["attrs"]["TransferUrl"].endswith("a.dat")
    assert transfer["derived"]["error"].endswith("a.dat (403)") and attempt["derived"]["reason"].endswith("a.dat (403)")


def test_a_plugin_cannot_speak_for_another_job_or_spoil_it(tmp_path):
    odd = inputs(1, 1, 5, 7, "", GlobalJobId="other", Owner="other", EpochWriteDate=9, TransferFileBytes=[[1]])
    not_a_list = inputs(1, 1, 5).replace("{  }", "3")
    found = after(tmp_path, odd, not_a_list, epoch(1, 1, 0, 6, JobBatchName="x" * 50_000))
    transfers = [(t["time"], t["attrs"]["Owner"], "JobBatchName" in t["attrs"]) for t in of_kind("transfer", found)]
    assert transfers == [(START + 5, "wren", False)] * 2


def test_a_sites_redactions_and_pseudonyms(tmp_path, monkeypatch):
    monkeypatch.setattr(epoch_join, "MOST_WAITING_BYTES", 0)
    unowned = inputs(99, 1, 0, "https://cache/home/carol/a", TransferError="no /home/carol/a").replace(
        ' Owner="wren"', ""
    )
    append(tmp_path, *RECORDS, unowned)
    source = Pseudonymous(tailing(tmp_path, redact=["JobBatch*", "HoldReason*"]), Pseudonyms("key"))
    [poll] = source.polls(threading.Event(), once=True)
    text = b"".join(records.decompress(chunk.body) for chunk in poll.chunks).decode()
    assert [word for word in ("alice", "bob", "carol", "JobBatchName", "OnExitHold") if word in text] == []
    found = documents_of(poll)
    assert {d["attrs"].get("Owner") for d in found} == {*map(Pseudonyms("key").of, ("alice", "bob")), None}
    assert [d["derived"]["outcome"] for d in found if d["attrs"]["ClusterId"] == 12] == ["held"]
    assert [d["derived"]["endpoint"] for d in found if d["attrs"]["ClusterId"] == 99] == ["cache"]


def remote(collector, folder, **schedds):
    pool = Pool(collectors=[collector.address], timeout=20, schedds=Schedds(**schedds))
    poller = ScheddPoller("north", pool, pool.schedds, Collectors("north", pool))
    return EpochSource("north", pool, lambda: RULES, poller, folder)


@pytest.fixture(scope="module")
def schedds(condor):
    """A collector with a schedd that keeps an epoch history, and one that keeps none."""
    with (
        condor.scratch_collector() as collector,
        collector.schedd("ap1", **KEEPS_EPOCHS) as keeping,
        collector.schedd("old"),
    ):
        yield collector, keeping


@pytest.fixture
def spool(schedds):
    folder = schedds[1].folder
    for file in folder.glob("epoch_history*"):
        file.unlink()
    return folder


@pytest.mark.parametrize("page", [2, 1000])
def test_a_schedd_gives_what_its_file_has(schedds, spool, tmp_path, caplog, page):
    """The polls fall between job 14's two transfer records, and between job 12's two records, each of one second."""
    found = []
    for start, end in [(0, 0), (0, 6), (6, 13), (13, 28), (28, 28)]:
        append(spool, *RECORDS[start:end])
        if end == 13:
            (spool / "epoch_history").rename(spool / "epoch_history.20261228T234234")
        poll = remote(schedds[0], tmp_path, history_page=page).poll(START)
        summary = poll.summary
        assert (summary.error, summary.unanswered, summary.epoch_gaps) == (None, (), ())
        assert summary.without_epochs == ("old@",)
        found += documents_of(poll)
    assert len(found) == 25 and values(found) == values(documents_in(RECORDING))
    assert caplog.text == ""


def test_a_schedds_gaps_stop_the_inference(schedds, spool, tmp_path):
    def poll_after(*some):
        append(spool, *some)
        poll = remote(schedds[0], tmp_path, include=["ap1@"]).poll(START)
        assert poll.summary.gaps == ()
        return brief(documents_of(poll)), [(gap.start - START, gap.end - START) for gap in poll.summary.epoch_gaps]

    assert poll_after(epoch(1, 1, 0, 10, **EVICTED)) == ([(0, "evicted")], [])
    found = poll_after(epoch(1, 3, DAY, DAY + 10, last=(20, 30), **EVICTED))
    assert found == ([(20, "lost"), (DAY, "evicted")], [])
    (spool / "epoch_history").unlink()
    found = poll_after(epoch(1, 5, 3 * DAY, 3 * DAY + 10, last=(2 * DAY, 2 * DAY + 10), **EVICTED))
    assert found == ([(3 * DAY, "evicted")], [(DAY + 10, 3 * DAY + 10)])
    unreadable = epoch(1, 6, 4 * DAY, 4 * DAY + 10, RequestMemory=f"\0{'{' * 258}1{'}' * 258}", **EVICTED)
    found = poll_after(unreadable, epoch(1, 7, 5 * DAY, 5 * DAY + 10, last=(4 * DAY, 4 * DAY + 10)))
    assert found == ([(5 * DAY, "completed")], [(4 * DAY + 10, 4 * DAY + 10)])
