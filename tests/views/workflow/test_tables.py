"""`workflow stats` beside pegasus-statistics."""

import csv
import gzip
import json
import shutil
import sqlite3
import subprocess
import sys

import pytest

from tests.helpers import DATA, PROGRAM, cli
from tests.workflows import invented

GRID = DATA / "invented-grid"
EVENTS = (GRID / "events.bp").read_text()
BARS = {
    "attempt": ("jobS", "jobDuration"),
    **{
        ours: (f"{theirs}_start", f"{theirs}_duration")
        for ours, theirs in zip(
            "pre_script condor_job resource_delay runtime kickstart post_script".split(),
            "pre condor grid exec kickstart post".split(),
        )
    },
}


def stats(path, *options, **how):
    return json.loads(cli("workflow", "stats", path, "--format=json", *options, **how).stdout)


def cells(path):
    def cell(text):
        try:
            return pytest.approx(float(text), abs=0.0011)
        except ValueError:
            return text

    heading, *rows = filter(None, csv.reader(path.read_text().splitlines()))
    return [heading, *([*map(cell, row)] for row in rows if row != heading)]


def test_the_csv_files_equal_those_of_pegasus_statistics(tmp_path):
    assert "".join(invented.run()) == EVENTS
    cli("workflow", "stats", GRID / "events.bp", "--format=csv", "--out", tmp_path)
    for name in ("summary.csv", "summary-time.csv", "jobs.csv", "breakdown.csv"):
        ours = list(csv.reader((tmp_path / name).read_text().splitlines()))
        theirs = cells(GRID / "expected" / name)
        assert [[a if type(b) is str else float(a) for a, b in zip(*pair)] for pair in zip(ours, theirs)] == theirs
        assert len(ours) == len(theirs)


@pytest.mark.parametrize("form", ["events.bp", "events.jsonl", "expected/stampede.db"])
def test_real_runs_agree_in_each_form_with_their_gantt_bars(shared, form):
    cases = sorted((shared / "data/pegasus").iterdir())
    compared = subprocess.run([shared / "tools/compare-pegasus", "--input", form, PROGRAM, *cases], capture_output=True)
    assert compared.returncode == 0, compared.stdout
    charted = [case for case in cases if (case / "expected/gantt.json").exists() and (case / form).exists()]
    assert len(charted) >= 3
    for case in charted:
        ours = {workflow["id"]: workflow["jobs"] for workflow in stats(case / form)["workflows"]}
        theirs = json.loads((case / "expected/gantt.json").read_text())
        assert ours.keys() == theirs.keys()
        for job, row in (pair for name in ours for pair in zip(ours[name], theirs[name], strict=True)):
            assert (job["job"], job["host"]) == (row["job_name"], row["host_name"])
            for bar, keys in BARS.items():
                assert list(job["bars"][bar].values()) == pytest.approx([row[key] for key in keys], abs=0.001)


def test_a_submit_folder_gives_its_event_file_else_its_database(tmp_path, shared):
    case = shared / "data/pegasus/sub-workflow"
    run = shutil.copytree(case / "submit", tmp_path / "run")
    database = shutil.copy(case / "expected/stampede.db", run / "w-0.stampede.db")
    sqlite3.connect(database).execute("PRAGMA journal_mode = WAL").connection.close()
    before = sorted(run.iterdir())
    assert stats(run)["summary"]["jobs"]["succeeded"] == 27 and sorted(run.iterdir()) == before
    (run / "pegasus.1.properties").write_text(f"pegasus.catalog.workflow.live.url=file\\://{GRID}/events.bp\n")
    assert stats(run)["label"] == "survey"
    inner = stats(database, "--workflow", "160be601-bda4-45fb-86cd-9cf7a269bb22")
    assert (inner["label"], inner["summary"]["jobs"]["total"]) == ("blackdiamond", 15)


def test_a_run_under_way_has_no_wall_time_and_a_half_written_line_waits(tmp_path):
    cut = EVENTS.index("exitcode=256", EVENTS.index("post.end")) + len("exitcode=2")
    (tmp_path / "half").write_text(EVENTS[:cut])
    (tmp_path / "whole").write_text(EVENTS[: EVENTS.rindex("\n", 0, cut) + 1])
    found = stats(tmp_path / "half")
    assert found == stats(tmp_path / "whole")
    assert (found["state"], found["times"]["wall_time"]) == ("running", None) and found["summary"]["jobs"]["incomplete"]


def test_a_rescued_run_leaves_out_the_gap(tmp_path):
    plan, *_ = lines = list(invented.run(jobs=1))
    head = " ".join(plan.split()[2:4])
    runs = [(100, "start", 0, ""), (160, "end", 0, " status=1"), (900, "start", 1, ""), (940, "end", 1, " status=0")]
    lines = [plan, *(f"ts={t} event=stampede.xwf.{e} {head} restart_count={n}{s}\n" for t, e, n, s in runs)]
    (tmp_path / "events").write_text("".join(lines))
    found = stats(tmp_path / "events")
    assert (found["times"]["wall_time"], found["state"], found["workflows"][0]["restarts"]) == (100, "succeeded", 1)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.rstrip().encode(),
        lambda text: (text + text).encode(),
        lambda text: "".join(reversed(text.splitlines(True))).encode(),
    ],
    ids=["gzip", "windows", "utf-16", "no last line end", "twice", "backwards"],
)
def test_the_way_a_file_was_saved_does_not_matter(tmp_path, saved):
    (tmp_path / "events").write_bytes(saved(EVENTS))
    assert stats(tmp_path / "events") == stats(GRID / "events.bp")


def test_a_bad_event_is_named_and_fails_the_command_after_the_results(tmp_path):
    lines = EVENTS.splitlines(True)
    number = next(n for n, line in enumerate(lines) if "inv.end" in line)
    lines[number] = lines[number].replace(" dur=", " dur=x")
    (tmp_path / "events").write_text("".join(lines))
    result = cli("workflow", "stats", tmp_path / "events", status=1)
    assert f"events:{number + 1}: an event is left out: its dur is not a valid number" in result.stderr
    assert "Sub-Workflows" in result.stdout


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (None, 1, "No such file"),
        ("hello\n", 1, "holds no workflow's events"),
        (EVENTS.partition("\n")[2], 1, "no stampede.wf.plan"),
        (EVENTS.replace("ts=2026", "ts=x", 1), 1, "input:1: an event is left out: its ts is not a valid time"),
        ("SQLite format 3\0 and no more", 1, "as a Stampede database"),
        (EVENTS + "".join(invented.run(1, seed=2)), 2, "several workflows; give --workflow"),
    ],
    ids=["missing", "other text", "no plan", "bad plan", "damaged database", "two roots"],
)
def test_what_is_no_run_gets_a_clear_error(tmp_path, content, status, words):
    if content:
        (tmp_path / "input").write_text(content)
    assert words in cli("workflow", "stats", tmp_path / "input", status=status).stderr


def test_json_is_utf_8_in_any_locale(tmp_path):
    (tmp_path / "events").write_text(EVENTS.replace("label=survey", "label=relevé"))
    assert stats(tmp_path / "events", env={"PYTHONIOENCODING": "ascii"})["label"] == "relevé"


def test_names_stay_text_in_a_spreadsheet_and_a_terminal(tmp_path):
    hostile = EVENTS.replace("label=survey", 'label="=1+1"').replace("=align", "=@al,ign\x1b").replace("=cloud", "=-2")
    (tmp_path / "events").write_text(hostile)
    cli("workflow", "stats", tmp_path / "events", "--format=csv", "--out", tmp_path)
    rows = list(csv.DictReader((tmp_path / "jobs.csv").read_text().splitlines()))
    assert {row["Dax_Label"] for row in rows} == {"'=1+1"} and {row["Site"] for row in rows} == {"campus", "'-2"}
    assert "'@al,ign\\x1b_1" in {row["Job"] for row in rows} and "-" in {row["Resource"] for row in rows}
    assert "\x1b" not in cli("workflow", "stats", tmp_path / "events").stdout


def test_without_networkx_stats_works_and_a_report_says_what_to_install(tmp_path):
    def run(*arguments):
        code = "import runpy, sys; sys.modules['networkx'] = None; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
        command = [sys.executable, "-c", code, PROGRAM, "workflow", *arguments, GRID / "events.bp"]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    assert run("stats").returncode == 0
    report = run("report")
    assert report.returncode == 2
    assert "needs the extra `central`" in report.stderr
