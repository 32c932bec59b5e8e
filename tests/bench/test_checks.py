"""The benchmark's checks can fail, and its measure of CPU time counts what it should."""

import json
import shutil
import sys

import pytest

from bench import agreement, run, workflow
from bench.agreement import Disagreement
from bench.measuring import cpu_seconds
from tests.helpers import DATA, evaluated
from tests.services.process import Process

CASE = DATA / "gangliad/default-v0"
PEGASUS = DATA / "invented-grid/expected"


@pytest.fixture(scope="module")
def cycle():
    """Our points and the real gangliad's, of one recorded cycle."""
    rows = [row for row in map(json.loads, (CASE / "expected.jsonl").read_text().splitlines()) if row["cycle"] == 1]
    return evaluated("--defs=builtin:gangliad", "--pool=cm.example.org", CASE / "ads-1.long.gz"), rows


def changed(points, name, how):
    return [point | {"value": how(point["value"])} if point["name"] == name else point for point in points]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda points: points[1:], "poolstream lacks it"),
        (lambda points: [*points, points[0] | {"machine": "other"}], "only poolstream has it"),
        (lambda points: [*points, points[0]], "more than once"),
        (lambda points: changed(points, "Jobs in Pool", lambda value: value + 1), "Jobs in Pool"),
        (lambda points: changed(points, "SchedulerRecentDaemonCoreDutyCycle", lambda v: v * 1.0001), "DutyCycle"),
        (lambda points: changed(points, "SchedulerCondorVersion", str.upper), "CondorVersion"),
    ],
)
def test_any_difference_from_gangliad_is_found(cycle, spoil, words):
    points, published = cycle
    agreement.with_gangliad(points, published)
    with pytest.raises(Disagreement, match=words):
        agreement.with_gangliad(spoil(points), published)


def test_two_sides_that_did_nothing_do_not_agree():
    with pytest.raises(Disagreement):
        agreement.with_gangliad([], [])


def test_a_pool_that_lacks_cores_is_found():
    points = [{"name": "htcondor.pool.cores", "pool": "a", "value": value} for value in (3, 4)]
    agreement.with_cores(points, {"a": 7})
    for cores in ({"a": 8}, {"a": 7, "b": 7}):
        with pytest.raises(Disagreement):
            agreement.with_cores(points, cores)


def test_a_cell_that_differs_from_pegasus_is_found(tmp_path):
    workflow.compare(ours := shutil.copytree(PEGASUS, tmp_path / "ours"), PEGASUS)
    (ours / "jobs.csv").write_text((ours / "jobs.csv").read_text().replace(",campus,", ",cloud,", 1))
    with pytest.raises(Disagreement, match="1 of"):
        workflow.compare(ours, PEGASUS)


def test_a_disagreement_fails_the_run_and_gives_no_figures(monkeypatch, capsys):
    monkeypatch.setattr(run.startup, "measure", lambda _: agreement.agree("the answer", {"a": 1}, {"a": 2}))
    monkeypatch.setattr(run.signal, "signal", lambda *_: None)
    monkeypatch.setattr(run.os, "environ", {})
    monkeypatch.setattr(sys, "argv", ["bench", "--only", "help_s"])
    with pytest.raises(SystemExit, match="the answer: 1 of 1 differ"):
        run.main()
    assert not capsys.readouterr().out


def test_a_missed_target_is_named():
    assert run.missed({"otlp": 5.9, "history": 3, "cycle_s_500k": 10.1, "growth_10x": 1.3}) == ["otlp", "cycle_s_500k"]


def test_the_cpu_time_of_living_and_ended_children_counts(tmp_path):
    script = """if True:
        import os, sys, time
        for lives in (False, True):
            if not os.fork():
                while time.process_time() < 0.2: pass
                if lives:
                    print("busy no more", flush=True)
                    parent = os.getppid()
                    while os.getppid() == parent: time.sleep(0.1)
                os._exit(0)
            os.wait()
    """
    with Process([sys.executable, "-S", "-c", script], tmp_path / "log") as process:
        process.wait_until(lambda: "busy no more" in process.output(), "the children's work")
        assert cpu_seconds(process) > 0.35
