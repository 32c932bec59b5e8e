"""Pegasus runs whose events stop before DAGMan did."""

import json
import os
import re
import shutil
import time

import pytest

from poolstream.producers.workflows import checked_run
from poolstream.producers.workflows.finding import runs_in
from poolstream.streams.engine import Engine
from poolstream.streams.workflows.fold import Fold
from tests.helpers import cli_here, fault, loaded
from tests.workflows import Follower, latest
from tests.workflows.reading import edit, fed, read

START, END = 1700000000, 1700000360
LOG = "chain-0.dag.dagman.out"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(fault("27-monitord-stopped-early")[0], tmp_path / "runs/run0001")


@pytest.fixture
def clock(monkeypatch):
    return lambda now: monkeypatch.setattr(checked_run.time, "time", lambda: now)


def add_end(run, at, status):
    moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))
    line = f"ts={moment} event=stampede.xwf.end xwf.id=0b5c1e52-7a43-4d0e-9c11-3f6a2d8e4b70 restart_count=0"
    edit(run / "events.bp", lambda text: f"{text}{line} status={status}\n")


@pytest.mark.parametrize("named", ["", "events.bp", "chain-0.dag"])
def test_stats_warn_and_give_the_true_end(run, named):
    done = cli_here("workflow", "stats", run / named, "--format=json", status=1)
    answer = json.loads(done.stdout)
    assert "the events end before the run did, which succeeded" in done.stderr
    assert (answer["state"], answer["events_missing"], answer["times"]["wall_time"]) == ("succeeded", True, 360)


def test_the_report_says_so_on_its_page(run, tmp_path, monkeypatch):
    pages = []
    monkeypatch.setattr("poolstream.views.pages.workflow.page", lambda _, data, __: pages.append(data) or b"")
    cli_here("workflow", "report", run, "-o", tmp_path / "report.html", status=1)
    assert pages[0]["warning"].startswith("the events end before the run did")


@pytest.mark.parametrize("status", [0, 1])
def test_an_end_that_monitord_wrote_too_soon_is_not_the_runs(run, status):
    add_end(run, START + 140, status)
    faults = []
    (top,) = read(run, faults.append)
    assert (top.state, top.ending.time, top.events_missing, len(faults)) == ("succeeded", END, True, 1)


def test_the_time_zone_of_the_log_comes_from_the_events(run):
    edit(run / LOG, lambda text: text.replace(" 22:", " 16:"))
    assert read(run, lambda _: None)[0].ending.time == END


def test_events_that_stop_while_dagman_goes_on_are_reported_once_they_are_overdue(run, clock):
    edit(run / LOG, lambda text: text.partition("11/14/23 22:19:15")[0])
    clock(START + 245 + 299)
    assert read(run)[0].state == "running"
    clock(START + 245 + 301)
    faults = []
    assert read(run, faults.append)[0].state == "running"
    assert "the events have stopped, while chain-0.dag.dagman.out goes on" in faults[0]


def test_events_that_are_level_with_the_log_give_no_warning(run):
    edit(run / LOG, lambda text: text.partition("11/14/23 22:17:15")[0])
    assert read(run)[0].state == "running"


def test_the_log_of_another_run_is_not_used(run):
    edit(run / "braindump.yml", lambda text: text.replace("0b5c", "ffff"))
    assert read(run / "events.bp")[0].state == "running"


def test_a_watcher_waits_for_monitord_and_takes_its_end_if_that_comes(run, clock):
    os.utime(run / LOG, (END, END))
    (reader,) = runs_in(run, os.listdir(run))
    clock(END + 10)
    early, fold = reader.signature(), fed(Fold(), reader)
    (top,) = fold.tops()
    assert top.state == "running"
    clock(END + 301)
    assert reader.signature() != early
    fed(fold, reader, lambda _: None)
    assert (top.state, top.events_missing) == ("succeeded", True)
    add_end(run, END, 0)
    fed(fold, reader, lambda _: None)
    assert (top.state, top.events_missing, top.wall_time) == ("succeeded", False, 360)


def test_the_live_source_ends_the_run_and_marks_its_document(run, tmp_path, caplog):
    engine = Engine(loaded(documents={}))
    batches = [batch for part in Follower(tmp_path).parts(END + 900) for batch in engine.process(part).documents]
    (attrs,) = [document["attrs"] for document in latest(batches).values() if document["kind"] == "workflow"]
    assert (attrs["state"], attrs["ended"], attrs["events_missing"]) == ("succeeded", END, True)
    assert "the events end before the run did" in caplog.text


@pytest.mark.parametrize("case", ["held-then-removed", "retry-then-fail", "sub-workflow"])
def test_real_events_give_a_warning_only_when_they_are_cut(shared, tmp_path, case):
    folder = shutil.copytree(shared / "data/pegasus" / case / "submit", tmp_path / "run")
    lines = (shared / "data/pegasus" / case / "events.bp").read_text().splitlines(keepends=True)
    (folder / "events.bp").write_text("".join(lines))
    whole = read(folder)[0]
    started = next(number for number, line in enumerate(lines) if "xwf.start" in line)
    for kept in (started + 1, (started + len(lines)) // 2, len(lines) - 1):
        (folder / "events.bp").write_text("".join(lines[:kept]))
        faults = []
        top = read(folder, faults.append)[0]
        assert (top.state, top.events_missing, bool(faults)) == (whole.state, True, True)


def test_a_sub_workflow_with_no_end_in_a_run_that_succeeded_is_reported(shared, tmp_path):
    text = (shared / "data/pegasus/sub-workflow/events.bp").read_text()
    (tmp_path / "events.bp").write_text(re.sub(".*stampede.xwf.end.*\n", "", text, count=1))
    faults = []
    read(tmp_path / "events.bp", faults.append)
    assert len(faults) == 1 and "the events of the sub-workflow 160be601" in faults[0]
