"""A long history file is passed on as it is read. That must change nothing but the memory and the pace."""

import errno
import gzip
from threading import Event

import pytest

from poolstream.core import raw
from poolstream.core.config import Pool
from poolstream.core.documents import as_dicts as documents_as_dicts
from poolstream.core.points import as_dicts
from poolstream.producers.htcondor import history_file
from poolstream.producers.outbox.pseudonyms import Pseudonymous, Pseudonyms
from poolstream.streams.engine import Engine
from tests.helpers import DATA, loaded

RULES = loaded(["builtin:htcondor"], documents={"whole_ad": True})


@pytest.fixture(autouse=True)
def a_chunk_for_each_job(monkeypatch):
    monkeypatch.setattr(history_file, "_PIECE_BYTES", 20)


def write_jobs(folder, numbers):
    text = "".join(f'ClusterId = {n}\nOwner = "u{n}"\nCompletionDate = {1000 + n}\n*** {n}\n' for n in numbers)
    (folder / "history").write_text(text)


def started(folder):
    pool = Pool.model_construct(history_files={"ap1": folder / "history"})
    return history_file.HistoryFileSource("north", "ap1", pool, lambda: RULES, folder)


def numbers_in(polls):
    parts = (part for poll in polls for part in poll.parts("north", "history@ap1") if not part.header.last)
    return [job["ClusterId"] for part in parts for job in part.ads()]


def results(parts):
    engine = Engine(RULES)
    outputs = list(map(engine.process, parts))
    assert outputs[-1].complete
    points = [point for output in outputs for batch in output.batches for point in as_dicts(batch)]
    return points, [one for output in outputs for batch in output.documents for one in documents_as_dicts(batch)]


def test_instalments_give_what_one_poll_gives_across_the_bus(tmp_path):
    real = gzip.decompress((DATA / "schedd/history.long.gz").read_bytes()).decode().strip().split("\n\n")
    (tmp_path / "history").write_text("".join(f"{job}\n***\n" for job in real))
    tick = max(job["EnteredCurrentStatus"] for job in history_file.long_form.read("\n\n".join(real), pytest.fail))
    polls = list(started(tmp_path).instalments(tick))
    assert [poll.more for poll in polls] == [True] * (len(real) // 3) + [False]
    direct = [part for poll in polls for part in poll.parts("north", "history@ap1")]
    whole = started(tmp_path).poll(tick).parts("north", "history@ap1")
    points, documents = results([raw.decode(raw.encode(part)) for part in whole])
    assert repr(results(direct)) == repr((points, documents))
    assert len(documents) == len(real) and any(point["name"].startswith("htcondor.") for point in points)


def test_a_restart_goes_on_after_the_last_instalment_that_was_acknowledged(tmp_path):
    write_jobs(tmp_path, range(10))
    first, *_ = started(tmp_path).instalments(60)
    first.acknowledge()
    assert numbers_in([first]) == [0, 1, 2]
    assert numbers_in(started(tmp_path).instalments(120)) == list(range(3, 10))


def test_a_stop_ends_the_reading_and_leaves_the_rest_for_the_next_start(tmp_path):
    write_jobs(tmp_path, range(10))
    stopping, polls = Event(), []
    for poll in started(tmp_path).polls(stopping, once=True):
        poll.acknowledge()
        polls.append(poll)
        stopping.set()
    assert numbers_in(polls) == [0, 1, 2]
    assert numbers_in(started(tmp_path).polls(Event(), once=True)) == list(range(3, 10))


def test_a_crash_between_instalments_hides_no_gap(tmp_path):
    write_jobs(tmp_path, range(2))
    started(tmp_path).poll(60).acknowledge()
    write_jobs(tmp_path, range(50, 57))
    next(started(tmp_path).instalments(120)).acknowledge()
    assert started(tmp_path).poll(180).summary.gaps == (raw.Gap("ap1", 1001, 1050),)


def test_a_fault_in_the_middle_fails_the_poll_and_loses_no_job(tmp_path, monkeypatch):
    def failing(file, offset):
        for count, piece in enumerate(pieces(file, offset)):
            if count == 4:
                raise OSError(errno.EIO, "Input/output error")
            yield piece

    write_jobs(tmp_path, range(10))
    source, pieces = started(tmp_path), history_file._pieces
    with monkeypatch.context() as patch:
        patch.setattr(history_file, "_pieces", failing)
        first, last = source.instalments(60)
    assert last.summary.error == f"can't read {tmp_path}/history: Input/output error"
    assert [part.header.part for poll in (first, last) for part in poll.parts("north", "history@ap1")] == [0, 1, 2, 3]
    assert numbers_in([first, *source.instalments(120)]) == list(range(10))


def test_with_pseudonyms_a_name_is_hidden_in_the_jobs_before_its_own(tmp_path):
    write_jobs(tmp_path, range(10))
    path = tmp_path / "history"
    path.write_text('Iwd = "/home/carol/run"\n' + path.read_text().replace("u9", "carol"))
    [poll] = Pseudonymous(started(tmp_path), Pseudonyms("k" * 32)).polls(Event(), once=True)
    assert numbers_in([poll]) == list(range(10))
    assert "carol" not in repr([(part.contents, part.shared_ads()) for part in poll.parts("north", "history@ap1")[:-1]])
