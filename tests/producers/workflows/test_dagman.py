"""Plain DAGMan runs, from recordings of real ones."""

import csv
import json
import os
import random
import re
import shutil
import tarfile
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import msgspec
import pytest

from poolstream.core.errors import Failure
from poolstream.core.workflows import statistics
from poolstream.producers.workflows.finding import run_at, runs_below, runs_in
from poolstream.streams.workflows.fold import Fold
from tests.helpers import DATA, cli, write
from tests.workflows.reading import edit, fed, read

STAMP = re.compile(r"\d\d/\d\d/\d\d \d\d:\d\d:\d\d")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dagman")
    with tarfile.open(DATA / "dagman/runs.tar.xz") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture
def copy(runs, tmp_path):
    return lambda name: shutil.copytree(runs / name, tmp_path / name)


@pytest.fixture
def machine_zone(monkeypatch):
    def choose(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield choose
    monkeypatch.undo()
    time.tzset()


def watched(folder):
    (reader,) = runs_in(folder, os.listdir(folder))
    return reader


def rows(workflow):
    return {(row.job, row.try_number): row for _, row in statistics.job_rows(workflow)}


def states(attempt):
    ordered = sorted((state for some in attempt.states.values() for state in some), key=lambda state: state.sequence)
    return " ".join(state.state for state in ordered)


def everything_in(fold):
    def of(attempt):
        return [getattr(attempt, name) for name in attempt.__slots__]

    return {
        w.id: (
            w.plan,
            w.starts,
            w.ends,
            w.job_edges,
            {j.name: (j.type, list(map(of, j.tries))) for j in w.jobs.values()},
        )
        for w in fold.workflows.values()
    }


def in_utc(stamp):
    return datetime.strptime(stamp, "%m/%d/%y %H:%M:%S").replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "dag",
    """diamond/diamond everything-25/all everything/inner/inner failures/failures failures-25/failures lazy/old two/one
    joined/dags/joined joined-25/dags/joined rescued/rescued forced/rescued recovered/recovered recovered-25/recovered
    aborted/aborted""".split(),
)
def test_counts_and_times_agree_with_dagmans_own_metrics(runs, dag):
    theirs, top = json.loads((runs / f"{dag}.dag.metrics").read_text()), read(runs / f"{dag}.dag")[0]
    word = "nodes" if "nodes" in theirs else "jobs"
    summary = statistics.summary([top])
    for ours, kinds in (summary.jobs, [word, "service_nodes"]), (summary.sub_workflows, [f"dag_{word}"]):
        counted = [sum(theirs.get(kind + end, 0) for kind in kinds) for end in ("", "_succeeded", "_failed")]
        assert [ours.total, ours.succeeded, ours.failed] == counted
    assert top.ending.status == theirs["exitcode"] << 8
    assert top.ending.time == int(theirs["end_time"])
    assert max(start.time for start in top.starts) == pytest.approx(theirs["start_time"], abs=1)


def test_states_agree_with_dagmans_jobstate_log(runs):
    (top,) = read(runs / "diamond")
    lines = [line.split() for line in (runs / "diamond/jobstate.log").read_text().splitlines()]
    same = "SUBMIT", "EXECUTE", "JOB_TERMINATED", "POST_SCRIPT_TERMINATED"
    theirs = {(words[1], int(words[-1]), words[2], int(words[0])) for words in lines if words[2] in same}
    assert {(a.job, a.number, name, at) for a in top.attempts() for name in same for at in a.times(name)} == theirs
    plan = top.plan
    assert (plan.system, plan.label, plan.user, plan.submit_hostname) == (
        "dagman",
        "diamond",
        "carol",
        "cm.example.org",
    )
    assert top.job_edges == {("A", "B"), ("A", "C"), ("B", "D"), ("C", "D")}
    assert [(attempt.exit_code, attempt.outcome) for attempt in top.jobs["B"].tries] == [(0, 256), (0, 0)]


def test_every_kind_of_node(runs):
    top, inner = read(runs / "everything")
    assert {job.state for job in top.jobs.values()} == {"succeeded"}
    kinds = {job.name: job.type for job in top.jobs.values() if job.type != "compute"}
    assert kinds == {"inner": "dag", "watcher": "service", "finish": "final"}
    assert top.job_edges == {
        ("scripts", "part+first"),
        ("noop", "part+first"),
        ("part+first", "part+last"),
        ("part+last", "included"),
    }
    names = {job.name: [one.transformation for one in job.latest.main_invocations] for job in top.jobs.values()}
    assert [names[name] for name in "inline described wide part+first noop inner already skipped".split()] == [
        *([name] for name in "echo true simulation sh dagman::noop condor::dagman".split()),
        [],
        [],
    ]
    wide = rows(top)["wide", 1]
    assert (wide.runtime, wide.multiplier, wide.queue_time, wide.host) == (6, 2, 2, "cm.example.org")
    assert states(top.jobs["wide"].latest) == "SUBMIT EXECUTE JOB_TERMINATED JOB_SUCCESS"
    assert (rows(top)["forgiven", 1].exit_code, len(top.jobs["deferred"].tries)) == (3, 1)
    first = top.jobs["scripts"].tries[0]
    assert {n: (one.duration, one.exit_code) for n, one in first.invocations.items()} == {
        -1: (1, 0),
        1: (1, 0),
        -2: (1, 256),
    }
    assert (inner.plan.parent, inner.plan.root, inner.restarts) == (top.id, top.id, 1)
    assert [attempt.child for attempt in top.jobs["inner"].tries] == [inner.id] * 2
    assert b"secret" not in msgspec.json.encode(run_at(runs / "everything").read(pytest.fail))


@pytest.mark.parametrize("name", ["failures", "failures-25"])
def test_every_kind_of_failure(runs, name):
    (top,) = read(runs / name)
    assert {job.name: [attempt.outcome for attempt in job.tries] for job in top.jobs.values()} == {
        **{"exits": [512, 512], "killed": [9], "pre": [1280, 1280], "presignal": [9], "postsignal": [9]},
        **{"unsubmittable": [1], "unsubmittable2": [0], "noscript": [256], "nopost": [256], "oneofthree": [1536]},
        **{"held": [0], "evicted": [0], "removed": [1], "never": []},
    }
    told = {job.name: states(job.latest) for job in top.jobs.values() if job.latest}
    assert told["held"] == "SUBMIT EXECUTE JOB_EVICTED JOB_HELD JOB_RELEASED EXECUTE JOB_TERMINATED JOB_SUCCESS"
    assert told["removed"] == "SUBMIT EXECUTE JOB_EVICTED JOB_ABORTED JOB_FAILURE"
    assert told["unsubmittable"] == "SUBMIT_FAILED SUBMIT_FAILED JOB_FAILURE"
    assert told["pre"] == "PRE_SCRIPT_STARTED PRE_SCRIPT_TERMINATED PRE_SCRIPT_FAILED"
    assert rows(top)["evicted", 1].runtime == pytest.approx(12, abs=1)


def test_a_grid_submit_splits_the_wait(copy):
    line = "12/25/26 10:26:50 Event: ULOG_GRID_SUBMIT for HTCondor Node A (4.0.0) {12/25/26 10:26:47}\n"
    folder, before = copy("diamond"), "12/25/26 10:27:00 Currently"
    edit(folder / "diamond.dag.dagman.out", lambda text: text.replace(before, line + before))
    row = rows(read(folder)[0])["A", 1]
    assert (row.queue_time, row.resource_time) == (7, 9)


def test_a_removed_dag_leaves_no_job_running(runs):
    (top,) = read(runs / "removed")
    assert (top.state, top.jobs["a"].state, top.jobs["b"].state) == ("failed", "failed", "waiting")


@pytest.mark.parametrize("name", ["recovered", "recovered-25"])
def test_recovery_counts_nothing_twice(runs, name):
    (top,) = read(runs / name)
    assert (top.restarts, len(top.ends), len(list(top.attempts()))) == (1, 2, 6)
    assert {len(attempt.times(state)) for attempt in top.attempts() for state in ("SUBMIT", "EXECUTE")} == {1}
    assert [attempt.outcome for attempt in top.jobs["a"].tries] == [256, 0]


def test_a_rescue_run_keeps_the_id_and_a_fresh_submission_does_not(runs, copy):
    (rescued,), (forced,) = read(runs / "rescued"), read(runs / "forced")
    assert (rescued.restarts, rescued.wall_time, forced.restarts) == (1, 15, 0)
    assert [len(job.tries) for job in rescued.jobs.values()] == [1, 2, 1]
    assert list(fed(Fold(), watched(copy("forced"))).workflows) == [rescued.id, forced.id]


def test_a_rescue_run_whose_earlier_log_is_gone_counts_the_done_nodes(copy):
    folder = copy("rescued")
    edit(folder / "rescued.dag.dagman.out", lambda text: text.partition("STATUS 1\n")[2])
    assert statistics.summary(read(folder)).jobs == (3, 0, 0, 3, 0, 3)


@pytest.mark.parametrize("name", ["everything", "failures", "recovered", "forced", "lazy", "aborted", "two"])
def test_logs_read_in_pieces_and_by_new_readers_fold_to_the_same(copy, name):
    folder, rng = copy(name), random.Random(name)
    whole = everything_in(fed(Fold(), watched(folder)))
    logs = {path: path.read_bytes() for path in sorted(folder.rglob("*")) if path.name.endswith(("man.out", "s.log"))}
    for path in logs:
        path.write_bytes(b"")
    reader, steady, restarting = watched(folder), Fold(), Fold()
    for step in range(1, 21):
        for path, content in logs.items():
            path.write_bytes(content[: len(content) * step // 20 - rng.randrange(len(content) // 20) * (step < 20)])
            if stamps := re.findall(rf"(?m)^({STAMP.pattern}).*\n", path.read_text()):
                os.utime(path, (in_utc(stamps[-1]) + 6 * 3600 * (name == "two"),) * 2)
        fed(steady, reader)
        if step % 5 == 0:
            fed(restarting, watched(folder))
    assert everything_in(steady) == everything_in(restarting) == whole
    assert reader.read(pytest.fail) == []


def test_a_job_has_no_outcome_until_its_post_script_has_spoken(copy):
    folder = copy("diamond")
    edit(folder / "diamond.dag.dagman.out", lambda text: text.partition("POST Script of node B failed with")[0])
    (top,) = read(folder)
    assert top.state == "running"
    assert [job.state for job in top.jobs.values()] == ["succeeded", "post_script", "running", "waiting"]


def test_a_post_script_added_later_does_not_fail_earlier_attempts(copy):
    folder = copy("failures")
    before = statistics.summary(read(folder))
    edit(folder / "failures.dag", lambda text: text + "SCRIPT POST ALL_NODES check.sh\n")
    assert statistics.summary(read(folder)) == before
    assert [attempt.outcome for attempt in read(folder)[0].jobs["exits"].tries] == [512, 512]


def test_a_log_that_is_deleted_and_begun_again_is_a_new_workflow(runs, copy):
    folder = copy("rescued")
    reader = watched(folder)
    fold = fed(Fold(), reader)
    shutil.copytree(runs / "forced", folder, dirs_exist_ok=True)
    edit(folder / "rescued.dag.dagman.out", lambda text: text.partition("EXITING WITH STATUS 0\n")[2])
    assert [workflow.state for workflow in fed(fold, reader).workflows.values()] == ["succeeded"] * 2


@pytest.mark.parametrize("evidence", ["metrics", "nodes.log", "mtime", "machine"])
def test_the_zone_comes_from_whatever_tells_it(copy, machine_zone, evidence):
    folder = copy("two")
    machine_zone("CST6" if evidence == "machine" else "IST-5:30")
    for suffix in {"metrics", "nodes.log"} - {evidence}:
        (folder / f"one.dag.{suffix}").unlink()
    if evidence != "mtime":
        os.utime(folder / "one.dag.dagman.out", (0, 0))
    (top,) = read(folder)  # its events' times are in the schedd's zone, and the lines' in DAGMan's
    assert (top.plan.time, top.jobs["0.b"].latest.times("SUBMIT", "JOB_SUCCESS")) == (
        1798217695,
        [1798217699, 1798217701],
    )


@pytest.mark.parametrize("machine", ["America/Chicago", "UTC"])
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("America/Chicago", "2026-03-08T08:00Z"),
        ("America/Chicago", "2026-11-01T07:00Z"),
        ("Europe/London", "2026-03-29T01:00Z"),
        ("Europe/London", "2026-10-25T01:00Z"),
    ],
)
def test_a_change_of_summer_time_changes_no_duration(copy, machine_zone, machine, zone, change):
    folder = copy("diamond")
    before = rows(read(folder)[0])
    delay = int(datetime.fromisoformat(change).timestamp()) - 1798194417  # while A runs, and before DAGMan hears of it

    def moved(match):
        return datetime.fromtimestamp(in_utc(match[0]) + delay, ZoneInfo(zone)).strftime("%m/%d/%y %H:%M:%S")

    edit(folder / "diamond.dag.dagman.out", lambda text: STAMP.sub(moved, text))
    edit(folder / "diamond.dag.metrics", lambda text: text.replace("1798194399", str(1798194399 + delay)))
    machine_zone(machine)
    (top,) = read(folder)
    assert (top.plan.time, top.wall_time, rows(top)) == (1798194399 + delay, 61, before)


def test_a_watched_log_without_dates_is_reported(copy):
    folder, said = copy("diamond"), []
    edit(folder / "diamond.dag.dagman.out", lambda text: STAMP.sub(lambda match: f"{in_utc(match[0]):.0f}", text))
    assert watched(folder).read(said.append) == []
    assert len(said) == 1 and "diamond.dag.dagman.out: a run is left out" in said[0]


def test_a_search_finds_roots_only(runs, copy):
    problems = []
    found = [reader.path.name for reader in runs_below(runs, 5, problems)]
    assert (len(found), problems) == (len(os.listdir(runs)), [])
    assert not {"inner.dag.dagman.out", "slow.dag.dagman.out", "four.dag.dagman.out"} & set(found)
    inner = copy("everything") / "inner"
    (inner / "inner.dag.dagman.log").unlink()
    assert runs_in(inner, os.listdir(inner)) == []
    assert read(inner)[0].id == read(inner.parent)[1].id


def test_the_signature_follows_sub_dags_and_is_the_same_in_a_new_reader(copy):
    folder = copy("everything")
    reader = watched(folder)
    before = reader.signature()
    reader.read(pytest.fail)
    assert reader.signature() == watched(folder).signature() == before
    edit(folder / "inner/inner.dag.dagman.out", lambda text: text + "\n")
    assert reader.signature() == watched(folder).signature() != before


def test_a_log_in_another_folder_leads_to_its_dag(copy):
    folder = copy("dirs")
    edit(folder / "logs/x.dag.dagman.out", lambda text: text.replace("/home/alice/d/dirs", str(folder)))
    (top,) = read(folder / "logs")
    assert (top.jobs["a"].latest.invocations[1].transformation, top.jobs["a"].latest.host) == ("sh", "cm.example.org")


def test_files_may_be_renamed_to_what_is_not_text(copy, tmp_path):
    folder = copy("diamond").rename(tmp_path / "caf\udce9")
    for path in folder.glob("diamond.*"):
        path.rename(folder / path.name.replace("diamond", "\udce9"))
    edit(folder / "\udce9.dag.dagman.out", lambda text: text.replace("Default node log", ""))
    (top,) = read(folder)
    assert (len(top.job_edges), top.jobs["A"].latest.host) == (4, "cm.example.org")


def test_a_dag_file_as_people_write_it(copy):
    folder = copy("diamond")
    write(folder / "more", "parent A \\\n# why not\n  Child B C\nPARENT B CHILD D\nPARENT C CHILD D")
    write(folder / "b/b.sub", "program = /opt/$(tool)\nExecutable = $(PROGRAM)\nrequest_cpus = $(cores:4)\nqueue")
    text = """\ufeffinclude more
        vars all_nodes tool="fit"
        Node A @=end
           executable = ./a.sh
           JOB = not a node
        @end
        job B b.sub Dir b
        JOB C {
           executable = $(JOB).exe
        } DIR b
        JOB D gone.sub
        """
    (folder / "diamond.dag").write_text(text.replace("\n", "\r\n"))
    (folder / "diamond.dag.nodes.log").unlink()
    (top,) = read(folder)
    told = [(job.latest.invocations[1].transformation, job.latest.multiplier) for job in top.jobs.values()]
    assert told == [("a.sh", 1), ("fit", 4), ("C.exe", 1), ("gone.sub", 1)]
    assert len(top.job_edges) == 4


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("INCLUDE diamond.dag", "diamond.dag:16: the included file is left out: it includes itself"),
        ("SPLICE hush diamond.dag", "diamond.dag:16: the spliced file is left out: it includes itself"),
        ("INCLUDE hush", "diamond.dag:16: the included file is left out: it is not a regular file"),
        ("INCLUDE hush\0", "diamond.dag:16: the included file is left out: its name is not valid"),
        ("PARENT A CHILD hush", "diamond.dag:16: a line is left out: it names an unknown node"),
        ("JOB hush", "diamond.dag:16: a line is left out: it is incomplete"),
        ("JOB hush node.sub", "diamond.dag has 5 nodes now, but DAGMan ran 4"),
    ],
)
def test_a_bad_line_is_named_but_not_quoted(copy, line, fault):
    folder, faults = copy("diamond"), []
    os.mkfifo(folder / "hush")
    edit(folder / "diamond.dag", lambda text: f"{text}{line}\n")
    assert statistics.summary(read(folder, faults.append)).jobs.succeeded == 4
    (told,) = (text.removeprefix(f"{folder}/") for text in faults)
    assert told.startswith(fault) and "hush" not in told


def test_a_file_that_the_dags_owner_may_not_read_is_not_read_for_them(copy):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    folder, faults = copy("diamond"), []
    write(folder / "private", "JOB hush node.sub\n").chmod(0o600)
    edit(folder / "diamond.dag", lambda text: text + "INCLUDE private\n")
    os.chown(folder / "diamond.dag.dagman.out", 54321, 54321)
    assert list(read(folder, faults.append)[0].jobs) == list("ABCD")
    assert faults[0].endswith("the DAG's owner may not read it")


def test_what_is_missing_is_said(copy):
    folder, faults = copy("everything"), []
    shutil.rmtree(folder / "inner")
    edit(folder / "all.dag.dagman.out", lambda text: re.sub(r".*Event: .* Node wide .*\n", "", text))
    read(folder, faults.append)
    assert "DAGMAN_VERBOSITY" in faults[0] and "the sub-DAG that ran as job 9 is left out" in faults[1]
    (folder / "all.dag.dagman.out").write_text("1798217695 ** condor_dagman (CONDOR_DAGMAN) STARTING UP\n")
    with pytest.raises(Failure, match="shows no DAGMan that has started"):
        read(folder)
    with pytest.raises(Failure, match=r"has no part\.dag\.dagman\.out beside it"):
        read(folder / "part/part.dag")


def test_damaged_files_give_valid_events(copy):
    folder, rng = copy("everything"), random.Random(1)
    texts = {path: path.read_text().split("\n") for path in folder.glob("all.dag*") if path.suffix != ".metrics"}
    planned = 0
    for _ in range(15):
        for path, lines in sorted(texts.items()):
            cut = (rng.choice(lines) if rng.random() < 0.05 else line for line in lines)
            path.write_text("\n".join(line[: rng.randrange(99)] if rng.random() < 0.1 else line for line in cut))
        for reader in runs_in(folder, os.listdir(folder)):
            fold = fed(Fold(), reader, lambda _: None)
            assert not fold.unplanned
            planned += bool(fold.workflows)
    assert planned > 5


def test_the_command_prints_a_dags_tables(runs):
    lines = [
        " ".join(line.split()) for line in cli("workflow", "stats", runs / "diamond/diamond.dag").stdout.split("\n")
    ]
    assert "Jobs 4 0 0 4 1 5" in lines


@pytest.mark.parametrize("case", ["held-then-removed", "retry-then-fail", "sub-workflow"])
def test_a_pegasus_folder_with_only_dagmans_logs_agrees_with_pegasus_statistics(shared, caplog, case):
    folder = shared / "data/pegasus" / case

    def expected(name):
        lines = (folder / "expected" / name).read_text().splitlines()
        return [row for row in csv.reader(lines) if row and not row[0].startswith(("#", "Workflow_Id"))]

    workflows = read(folder / "submit")
    assert "tasks and kickstart times need monitord" in caplog.text
    assert runs_in(folder / "submit", os.listdir(folder / "submit")) == []
    summary, theirs = statistics.summary(workflows), {row[0]: row[1:] for row in expected("summary.csv")}
    for ours, name in (summary.jobs, "Jobs"), (summary.sub_workflows, "Sub-Workflows"):
        assert list(map(str, ours)) == theirs[name]
    assert [
        (w.id, w.plan.label, row.job, row.site, row.try_number, row.post_time, row.queue_time, row.runtime)
        for w in workflows
        for row in rows(w).values()
    ] == [
        (*row[:3], row[4], *(None if row[at] == "-" else float(row[at]) for at in (3, 9, 10, 12)))
        for row in expected("jobs.csv")
    ]
    assert (workflows[0].plan.user, workflows[0].plan.planner_version) == ("alice", "5.0.5")
    assert workflows[0].ending.time == int(json.loads(next(folder.glob("submit/*.metrics")).read_text())["end_time"])
