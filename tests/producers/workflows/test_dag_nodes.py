"""DAG syntax, and the nodes that are no ordinary jobs, from recordings of real runs."""

import json
import re
import shutil
import tarfile

import pytest

from poolstream.core.workflows import statistics
from poolstream.views.workflow import graphs
from poolstream.views.workflow.critical_path import critical_paths
from tests.helpers import DATA, fault, write
from tests.workflows.reading import edit, read

VERSIONS = ["", "-25"]
SPECIAL = {"s": "watcher", "p": "cloud", "f": "finish"}
ORDINARY = {
    "ok": {"a": "succeeded"},
    "failed": {"a": "failed", "b": "waiting"},
    "aborted": {"a": "failed", "b": "failed"},
    "removed": {"a": "failed"},
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    with tarfile.open(DATA / "dagman/nodes.tar.xz") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture
def copy(runs, tmp_path):
    return lambda name: shutil.copytree(runs / name, tmp_path / name)


def states(workflow):
    return {job.name: job.state for job in workflow.jobs.values()}


def described(workflow):
    """Return each job's transformation and cores."""
    return {
        job.name: (job.latest.invocations[1].transformation, job.latest.multiplier) for job in workflow.jobs.values()
    }


def path_of(workflow):
    return list(dict.fromkeys(span.job for span in critical_paths([workflow])[workflow.id] if span.job))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("ending", ORDINARY)
def test_no_node_that_dagman_ends_has_failed_in_any_combination(runs, ending, version):
    for letters in ("s", "p", "f", "sp", "sf", "pf", "spf"):
        (top,) = read(runs / f"{ending}-{letters}{version}")
        assert states(top) == ORDINARY[ending] | {SPECIAL[letter]: "succeeded" for letter in letters}
        assert top.state == ("succeeded" if ending == "ok" or "f" in letters else "failed")
        lost = [attempt.runtime * attempt.multiplier for attempt in top.attempts() if attempt.job in ("a", "b")]
        assert statistics.times([top]).submit_side_badput == (0 if ending == "ok" else sum(lost))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("name", "failed"),
    [
        ("own-ends", {"fails", "byhand"}),
        ("provisioner-fails", {"cloud"}),
        ("final-fails", {"finish"}),
        ("scripts", {"a", "b"}),
        ("rescued-sf", set()),
        ("recovered-spf", set()),
    ],
)
def test_such_a_node_fails_only_by_itself(runs, name, failed, version):
    (top,) = read(runs / f"{name}{version}")
    assert states(top) == {job: "failed" if job in failed else "succeeded" for job in top.jobs}


def test_a_provisioner_is_on_the_critical_path_only_while_dagman_waits_for_it(runs):
    assert path_of(read(runs / "ok-spf")[0]) == ["a", "cloud", "finish"]
    assert path_of(read(runs / "removed-sp")[0]) == ["a"]
    assert path_of(read(runs / "own-ends")[0]) == ["a", "finish"]


def test_a_final_node_that_runs_a_dag_comes_after_the_others(copy):
    folder = copy("ok-sf-25")
    edit(folder / "run.dag", lambda text: text.replace("finish node.sub", "finish last.dag.condor.sub"))
    shutil.copy(folder / "run.dag", folder / "last.dag")
    (top,) = read(folder, lambda _: None)  # it has no log
    assert (top.jobs["finish"].type, path_of(top)) == ("dag", ["a", "finish"])


@pytest.mark.parametrize(("name", "status"), [("held-removed", 1), ("crashed", 11)])
def test_a_dagman_that_could_not_log_its_end_is_over(copy, name, status):
    folder = copy(name)
    (top,) = read(folder)
    assert (top.ending.status, states(top)) == (status, {"a": "failed", "watcher": "succeeded"})
    edit(folder / "run.dag.dagman.log", lambda text: re.split(r"(?m)^00[59] ", text)[0])
    assert read(folder)[0].state == "running"


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ["pins", "order"])
def test_the_edges_are_those_that_dagman_drew(runs, name, version):
    drawn = (runs / name / "run.dot").read_text()
    if version:  # the new parser counts its join nodes from 0
        drawn = re.sub(r"(?<=join_node)\d", lambda number: str(int(number[0]) - 1), drawn)
    (top,) = read(runs / f"{name}{version}")
    assert top.job_edges == set(re.findall(r'"(\S+)" -> "(\S+)"', drawn)) != set()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("plain-syntax", {"o'brien": ("date", 2), "a=b": ("date", 3), '"q"': ("date", 2)}),
        (
            "syntax-25",
            {"first": ("echo", 2), '"quoted"': ("true", 2), "it\\s": ("date", 2), "appended": ("date", 3)}
            | {"plain": ("date", 2), "part+x": ("true", 2), "inner": ("condor::dagman", 1)}
            | dict.fromkeys(["z", "_condor_join_node0"], ("dagman::noop", 1)),
        ),
    ],
)
def test_quotes_and_variables_give_the_cores_that_the_jobs_got(copy, name, expected):
    folder = copy(name)
    assert described(read(folder / "run.dag")[0]) == expected
    (folder / "run.dag.nodes.log").unlink()  # which leaves the DAG and submit files to tell
    assert described(read(folder / "run.dag")[0]) == expected


def test_a_setting_may_be_made_of_the_variable_of_its_own_name(copy):
    folder = copy("ok-f-25")
    write(folder / "node.sub", "executable = /bin/$(executable)\nqueue\n")
    edit(folder / "run.dag", lambda text: f'{text}VARS a executable="fit"\n')
    assert described(read(folder)[0])["a"] == ("fit", 1)


def test_quoted_files_and_weak_edges():
    folder, expected = fault("26-dag-syntax")
    (quoted,), (weak,) = read(folder / "quoted.dag"), read(folder / "weak.dag")
    right = expected["quoted.dag"]
    assert list(described(quoted).values()) == list(zip(right["transformations"], right["multipliers"]))
    assert statistics.times([quoted]).submit_side_job_time == right["submit_side_job_time"]
    assert statistics.summary([weak]).jobs.succeeded == expected["weak.dag"]["jobs_succeeded"]
    runs = [span.job for span in critical_paths([weak])[weak.id] if span.cause == "run"]
    assert runs == expected["weak.dag"]["critical_path_runs"]


def test_a_description_with_no_end_is_reported(copy):
    folder, faults = copy("ok-f-25"), []
    edit(folder / "run.dag", lambda text: f"{text}JOB c {{\nexecutable = x\n")
    read(folder, faults.append)
    assert faults == [f"{folder}/run.dag:5: a line is left out: it is incomplete, or a name is too long"]


def test_failed_procs_that_dagman_tolerates_do_not_fail_their_node(copy):
    folder = copy("tolerant-25")
    theirs, counts = json.loads((folder / "run.dag.metrics").read_text()), statistics.summary(read(folder)).jobs
    assert (counts.succeeded, counts.failed) == (theirs["nodes_succeeded"], theirs["nodes_failed"]) == (3, 1)
    edit(folder / "run.dag", lambda text: f"{text}TOLERANCE ALL_NODES 33%\ntolerance two 2 WAIT\n")
    assert states(read(folder)[0]) == {"one": "failed", "two": "succeeded", "single": "failed", "after": "succeeded"}


def test_a_line_of_many_parents_and_children_is_kept_as_a_join(tmp_path):
    folder = shutil.copytree(fault("26-dag-syntax")[0], tmp_path / "run")
    parents = ["a", "b", *(f"p{number}" for number in range(1998))]
    children = ["c", "d", *(f"q{number}" for number in range(1998))]
    jobs = "".join(f"JOB {name} third.sub\n" for name in parents + children)
    write(folder / "weak.dag", f"{jobs}PARENT {' '.join(parents)} CHILD {' '.join(children)}\n")
    # This is the log of a DAGMan with DAGMAN_USE_JOIN_NODES = False.
    edit(folder / "weak.dag.dagman.out", lambda text: re.sub(".*_join_.*\n", "", text).replace("5 total", "4000 total"))
    (top,) = read(folder / "weak.dag")
    assert (len(top.jobs), len(top.job_edges), path_of(top)) == (4000, 4000, ["b", "d"])
    kinds = graphs.job_kinds(top)
    graph = graphs.collapsed(kinds, top.job_edges)
    assert (graphs.edge_count(kinds, top.job_edges), graph.dangling, graph.cyclic) == (2000 * 2000, 0, 0)
    assert [group.row for group in graph.groups] == [0, 0, 0, 1, 1, 1]
    assert graph.edges == [(parent, child) for parent in (0, 1, 2) for child in (3, 4, 5)]
