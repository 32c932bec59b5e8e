"""Records become the attempts that the user log tells of, and nothing more."""

import gzip
import json
import re

import pytest

from poolstream.core import ads
from poolstream.core.adfiles.reader import read_ads
from poolstream.core.attempts import settle_outcomes
from poolstream.core.documents import derived_types
from tests.helpers import DATA, ROOT, cli_here, documents_in, evaluated, fault, write
from tests.producers.htcondor.epoch_helpers import (
    RECORDING,
    RECORDS,
    START,
    TRUTH,
    brief,
    epoch,
    inputs,
    of_kind,
    stored,
)


@pytest.fixture(scope="module")
def recorded():
    return documents_in(RECORDING)


def of_job(number, documents):
    own = [document for document in documents if document["attrs"]["ClusterId"] == number]
    return [found["attrs"] | found["derived"] for found in sorted(own, key=lambda found: found["derived"]["start"])]


def given(*records):
    return documents_in("-", stdin="".join(records))


def test_the_attempts_are_those_of_the_user_log(recorded):
    history = {job["GlobalJobId"]: job for job in read_ads(str(DATA / "epochs/history.gz"), print)}
    assert len(of_kind("attempt", recorded)) == sum(map(len, TRUTH.values())) == 19
    for name, wanted in TRUTH.items():
        attempts = of_job(int(re.search(r"#(\d+)", name)[1]), of_kind("attempt", recorded))
        assert settle_outcomes(attempts, history.get(name)) == [truth["outcome"] for truth in wanted], name
        for attempt, truth in zip(attempts, wanted):
            assert (attempt["GlobalJobId"], attempt["cores"]) == (name, truth["cores"])
            assert [attempt["start"], attempt["end"]] == pytest.approx([truth["start"], truth["end"]], abs=2)
    assert all(found["time"] == found["derived"]["end"] for found in of_kind("attempt", recorded))


def test_only_what_can_be_trusted_is_given(recorded):
    def column(number, name):
        return [attempt.get(name) for attempt in of_job(number, of_kind("attempt", recorded))]

    assert [column(number, "ExitCode") for number in (2, 3, 7, 8)] == [[3, 3, 3], [None, None, 0], [None], [None]]
    assert column(3, "ExitSignal") == [None] * 3
    assert (column(3, "memory_used_mib"), column(11, "memory_used_mib")) == (
        [38072 / 1024, None, None],
        [149452 / 1024],
    )
    assert column(3, "lost_core_hours") == pytest.approx([4 * 11 / 3600, 4 * 15 / 3600, 0])
    causes = {number: column(number, "cause")[0] for number in (1, 3, 4, 7, 8, 10, 11, 12, 13)}
    assert causes == {
        1: None,
        3: "JobShouldRequeue",
        4: "HeldOrRemoved",
        7: "TransferInputError",
        8: "TransferOutputError",
        10: "NoRecord",
        11: "StartdHeldJob",
        12: "JobPolicy",
        13: "Removed",
    }
    assert "OnExitHold" in column(12, "reason")[0] and "PeriodicRemove" in column(13, "reason")[0]
    assert column(3, "reason") == [None] * 3
    assert (column(10, "rebuilt"), column(10, "cpu_seconds")) == ([True, False], [None, 0])
    assert column(10, "host") == ["cm.example.org"] * 2


def test_each_file_is_one_transfer_of_its_attempt(recorded):
    transfers = [found["attrs"] | found["derived"] for found in of_kind("transfer", recorded)]
    assert sorted(
        (t["ClusterId"], t["direction"], t["TransferUrl"][20:], t["bytes"], t["failed"]) for t in transfers
    ) == [
        (9, "input", "a.dat", 3000000, False),
        (9, "input", "b.dat", 45000, False),
        (9, "output", "out/result.dat", 150000, False),
        (14, "input", "a.dat", 3000000, False),
        (14, "input", "none.dat", 0, True),
    ]
    assert {(t["GlobalJobId"], t["Owner"], t["JobCurrentStartDate"]) for t in transfers} == {
        ("cm.example.org#9.0#1798500931", "alice", 1798500931),
        ("cm.example.org#14.0#1798500934", "bob", 1798500937),
    }
    assert [t["error"] for t in transfers if "error" in t] == ["Couldn't open file /home/shared/none.dat"]
    assert len(stored(recorded)) == len(recorded)


def test_an_epoch_history_has_no_queued_jobs():
    case, _ = fault("31-epoch-history")
    found = documents_in(case / "epoch_history")
    assert [(document["kind"], document["derived"]["core_hours"]) for document in found] == [
        ("attempt", 2),
        ("attempt", 1),
        ("attempt", 2),
    ]
    assert not any(point["name"].startswith("htcondor.queue") for point in evaluated(case / "epoch_history"))


def test_other_forms_of_the_file_give_the_same(recorded, tmp_path):
    text = RECORDING.read_text()
    without_banners = [re.sub(r"\*\*\* .*\n", "\n", record) for record in RECORDS]
    forms = {
        "as condor_history prints it": "".join(reversed(without_banners)).encode(),
        "json": ads.to_json(read_ads(str(RECORDING), print)),
        "gzip": gzip.compress(text.encode()),
        "windows": ("\ufeff" + text.replace("\n", "\r\n")).encode(),
        "timed by its banners alone": re.sub(r"EpochWriteDate = .*\n", "", text).encode(),
    }
    for name, data in forms.items():
        (tmp_path / name).write_bytes(data)
        assert stored(documents_in(tmp_path / name)) == stored(recorded), name


def test_a_queued_job_cannot_pass_for_an_epoch_record():
    job = 'MyType = "Job"\nGlobalJobId = "a#1.0#1"\nJobStatus = 2\nEpochWriteDate = 5\nServerTime = 1800000000\n'
    assert [document["kind"] for document in given(job)] == ["queued_job"]


@pytest.mark.parametrize(
    ("attributes", "outcome", "cause"),
    [
        ({"VacateReasonCode": 1008}, "lost", "ReconnectFailed"),
        ({"VacateReasonCode": 1013}, "evicted", "StartdShutdown"),
        ({"VacateReasonCode": 1023}, "removed", "Removed"),
        ({"VacateReasonCode": 1999}, "evicted", "code_1999"),
        ({"VacateReasonCode": 34}, "held", "JobOutOfResources"),
        ({"LastVacateTime": START + 9}, "evicted", "Unknown"),
        ({"LastVacateTime": START}, "completed", None),
        ({"attemptoutcome": "lost", "ATTEMPTREBUILT": True}, "completed", None),
    ],
)
def test_outcomes_that_the_recording_lacks(attributes, outcome, cause):
    [attempt] = given(epoch(1, 1, 0, 9, **attributes))
    assert (attempt["derived"]["outcome"], attempt["derived"].get("cause")) == (outcome, cause)


@pytest.mark.parametrize(("checkpointed", "lost"), [(-50, 2), (2700, 0.5), (9999, 0)])
def test_the_work_before_a_checkpoint_is_not_lost(checkpointed, lost):
    [attempt] = given(epoch(1, 1, 0, 3600, VacateReasonCode=1013, JobLastCheckpointTime=START + checkpointed))
    assert (attempt["derived"]["core_hours"], attempt["derived"]["lost_core_hours"]) == (2, lost)


def test_an_attempt_that_ends_before_it_starts_has_no_hours():
    [attempt] = given(epoch(1, 1, 100, 50, VacateReasonCode=1013, RemoteUserCpu=-5))
    assert attempt["derived"].keys().isdisjoint({"core_hours", "lost_core_hours", "cpu_seconds"})


def test_a_shadow_that_takes_over_is_no_new_attempt():
    first = epoch(1, 1, 0, 10, VacateReasonCode=1013)
    found = given(first, inputs(1, 2, 21, "https://h/a"), epoch(1, 3, 20, 90, last=(0, 10), NumJobReconnects=1))
    assert brief(found) == [(0, "evicted"), (20, "completed")]
    assert [transfer["attrs"]["JobCurrentStartDate"] for transfer in of_kind("transfer", found)] == [START + 20]


def test_a_lost_attempt_keeps_its_transfers_and_nothing_of_the_next():
    last = epoch(1, 2, 50, 90, last=(20, 40), CpusProvisioned=8, MATCH_GLIDEIN_Site="east", ExitCode=0)
    found = given(epoch(2, 1, 0, 10), inputs(1, 1, 21, "https://h/a"), inputs(1, 2, 51, "https://h/b"), last)
    lost, completed = of_job(1, of_kind("attempt", found))
    assert (lost["end"] - START, lost["cores"], lost["host"], completed["cores"]) == (40, 2, "ep1", 8)
    assert lost.keys().isdisjoint({"site", "ExitCode", "memory_used_mib"})
    places = [(transfer["derived"]["host"], transfer["derived"].get("site")) for transfer in of_kind("transfer", found)]
    assert places == [("ep1", None), ("ep2", "east")]


def test_nothing_is_inferred_before_the_first_record():
    assert brief(given(epoch(2, 1, 0, 30), epoch(1, 2, 50, 90, last=(20, 40)))) == [(0, "completed"), (50, "completed")]


def test_the_default_metrics_add_up_to_the_documents(recorded):
    points = evaluated(RECORDING)

    def by(name, label):
        return {point["labels"][label]: point["value"] for point in points if point["name"] == f"htcondor.{name}"}

    lost = sum(attempt["derived"]["lost_core_hours"] for attempt in of_kind("attempt", recorded)) * 3600 / 600
    assert sum(by("attempts.lost_time", "cause").values()) == pytest.approx(lost)
    assert by("attempts.lost_time", "cause")["NoRecord"] == pytest.approx(2 * 16 / 600)
    assert by("host.lost_time", "host") == {"cm.example.org": pytest.approx(lost)}
    assert by("transfers.failed", "endpoint") == {"file": 1}


def test_a_definition_reads_the_derived_values_of_its_own_type(tmp_path):
    text = """
        [ Let = [ Hours = derived.core_hours; Lost = derived.lost_core_hours ] ]
        [ Name = "hours"; Value = Hours; Aggregate = "SUM"; TargetType = "JobAttempt" ]
        [ Name = "lost"; Value = Lost; Aggregate = "SUM"; TargetType = "jobattempt" ]
    """
    records = epoch(1, 1, 0, 3600, RemoteWallClockTime=0, VacateReasonCode=1013)
    points = evaluated("--defs", write(tmp_path / "own", text), "-", stdin=records)
    assert {point["name"]: point["value"] for point in points} == {"hours": 2, "lost": 2}
    wrong = write(tmp_path / "wrong", text.replace('"jobattempt"', '"JobHistory"'))
    assert "no derived.lost_core_hours" in cli_here("eval", "--defs", wrong, "-", stdin=records, status=2).stderr


def test_a_replay_joins_across_rotated_files(recorded, tmp_path):
    write(tmp_path / "saved/epoch_history.20261228T234234", "".join(RECORDS[:5]))
    write(tmp_path / "saved/epoch_history", "".join(RECORDS[5:]))
    config = write(
        tmp_path / "site.toml", '[pools.north]\nown_topic = true\n[sinks.file]\npath = "out"\ndocuments = true'
    )
    cli_here("replay", config, "--pool=north", "--files", tmp_path / "saved", "--from=1798500000", "--to=1798501000")
    written = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    # Job 10's lost attempt began before the second file, which need not follow on from the first.
    wanted = {found["id"]: found["attrs"] for found in recorded if not found["derived"].get("rebuilt")}
    assert {found["id"]: found["attrs"] for found in written if "id" in found} == wanted


@pytest.mark.parametrize("kind", ["attempt", "transfer"])
def test_each_derived_value_is_documented(kind):
    page = (ROOT / "docs/attempts.md").read_text()
    assert [name for name in derived_types(kind) if f"`{name}`" not in page] == []
