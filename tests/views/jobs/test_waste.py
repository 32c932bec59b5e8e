"""`poolstream waste`."""

import csv
import json

import pytest

from tests.helpers import DATA, cli_here, write
from tests.sinks.archive import DAY, MIDNIGHT
from tests.views import HOSTILE
from tests.views.jobs import HOUR, answer, archive_of, finished, history_file

REMOVED = {"JobStatus": 3, "CommittedTime": 0, "CompletionDate": 0}
STOPPED_FOR_MEMORY = REMOVED | {"NumHolds": 1, "LastHoldReasonCode": 34, "ResidentSetSize_RAW": 2000 * 1024}


def rows_of(*words):
    return json.loads(cli_here("waste", *words, "--format=json").stdout)["rows"]


def lost(row):
    return {cause: hours for cause, hours in row["lost_core_hours"].items() if hours}


def test_what_was_unused_and_what_the_suggestions_would_have_done(tmp_path):
    jobs = [finished(n, hours=2, cores=8, used_cores=1.05, RequestGPUs=2, GPUsAverageUsage=0.5) for n in range(39)]
    jobs.append(finished(39, hours=2, cores=8, used_cores=9, ResidentSetSize_RAW=2048 * 1024))
    jobs += [finished(n, "bob") for n in range(40, 49)]
    alice, bob = rows_of(history_file(tmp_path, jobs))
    assert (alice["key"], alice["core_hours"]) == ({"user": "alice"}, 640)
    unused = [alice[f"unused_{what}_hours"] for what in ("core", "gb", "gpu")]
    assert unused == pytest.approx([39 * 2 * 6.95, 39 * 2 * 1, 39 * 2 * 1.5])
    told = [
        [alice[name][key] for key in ("request", "freed_hours", "too_small_for")]
        for name in ("request_cpus", "request_memory")
    ]
    assert told == [[1, 40 * 2 * 7, 1], [1152, 40 * 2 * (2048 - 1152) / 1024, 1]]
    assert bob["request_cpus"] is bob["request_memory"] is None


def test_jobs_that_were_stopped_for_memory_give_only_a_lower_bound(tmp_path):
    jobs = [finished(n, **(STOPPED_FOR_MEMORY if n < 3 else {})) for n in range(20)]
    file = history_file(tmp_path, jobs)
    [row] = rows_of(file)
    assert (row["request_memory"]["request"], row["request_memory"]["is_lower_bound"]) == (2304, True)
    assert "request_memory must be at least 2304" in cli_here("waste", file).stdout


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"ExitCode": 1}, {"failures": 1}),
        ({"RemoteWallClockTime": 3 * HOUR, "NumShadowStarts": 2}, {"evictions": 2}),
        ({"RemoteWallClockTime": 3 * HOUR, "NumShadowStarts": 2, "NumHolds": 1}, {"holds": 2}),
        ({"RemoteWallClockTime": 3 * HOUR, "NumShadowStarts": 3, "NumHolds": 1}, {"unsettled": 2}),
        ({"RemoteWallClockTime": 3 * HOUR, "NumShadowStarts": 2, **REMOVED}, {"evictions": 2, "removals": 1}),
        (STOPPED_FOR_MEMORY, {"holds": 1}),
    ],
)
def test_losses_by_the_jobs_own_ad(tmp_path, attributes, expected):
    [row] = rows_of(history_file(tmp_path, [finished(1, **attributes)]))
    assert lost(row) == expected and row["unused_core_hours"] == 0


def test_losses_by_the_attempts_agree_with_the_user_log():
    rows = rows_of(DATA / "epochs/history.gz", DATA / "epochs/epoch_history", DATA / "epochs/history.gz", "--by=batch")
    seconds = {row["key"]["batch"]: {cause: round(HOUR * hours) for cause, hours in lost(row).items()} for row in rows}
    assert {row["jobs"] for row in rows} == {1}
    assert seconds["vacated-twice"] == {"evictions": 4 * 11 + 4 * 15} and seconds["held-released"] == {"holds": 24}
    assert seconds["removed-running"] == {"removals": 3 * 17} and seconds["retries"]["failures"] >= 8 + 9


def test_what_a_job_did_not_measure_is_unknown(tmp_path):
    [row] = rows_of(history_file(tmp_path, [finished(1, ResidentSetSize_RAW=0, RequestGPUs=1)]))
    assert (row["unused_core_hours"], row["unused_gb_hours"], row["unused_gpu_hours"]) == (0, None, None)


def test_the_archive_gives_what_the_file_does_for_any_period(tmp_path):
    jobs = [finished(n, cores=2, end=MIDNIGHT + n * DAY, JobBatchName=f"={HOSTILE * 5}") for n in range(12)]
    shelf = archive_of(tmp_path, jobs)
    assert answer(shelf, "waste", "--by=batch")["rows"] == rows_of(tmp_path / "history.json", "--by=batch")
    period = ("--from=2026-07-07", "--to=2026-07-08", "--by=batch", "--format=csv")
    [row] = csv.DictReader(shelf.cli("waste", *period).stdout.splitlines())
    assert (row["jobs"], float(row["unused_core_hours"]), row["batch"][:2]) == ("2", 2, "'=")
    assert answer(shelf, "waste", "--month=2026-01")["rows"] == []
    assert "did you mean group?" in shelf.cli("waste", "--by=groups", status=2).stderr


def test_a_file_of_other_ads_is_refused(tmp_path):
    assert (
        "none of the files holds" in cli_here("waste", write(tmp_path / "a", 'MyType = "Machine"\n'), status=1).stderr
    )
