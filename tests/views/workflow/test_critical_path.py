from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolstream.producers.workflows.finding import run_at
from poolstream.streams.workflows.fold import Fold
from poolstream.views.workflow.critical_path import critical_paths, seconds_by_cause
from tests.workflows.worked import START, Worked, folded


def path_of(*worked):
    spans = critical_paths(folded(*worked))["top"]
    return " ".join(f"{span.job or ''}:{span.cause}={span.end - span.start:g}" for span in spans)


def test_it_follows_the_parent_that_ended_last_not_the_one_that_ran_longest():
    run = Worked(edges="a>long a>late long>z late>z")
    run.ran("a", "pre=1 pre_end=3 submit=4 run=6 end=10 post=11 post_end=15")
    run.ran("long", "submit=20 run=21 end=60").ran("late", "submit=20 grid=25 run=65 end=70")
    run.ran("unrelated", "submit=2 run=3 end=74").ran("z", "submit=75 run=80 end=90")
    assert path_of(run) == (
        "a:dagman=1 a:scripts=2 a:dagman=1 a:queue=2 a:run=4 a:dagman=1 a:scripts=4 "
        "late:dagman=5 late:queue=45 late:run=5 z:dagman=5 z:queue=5 z:run=10 :dagman=10"
    )


def test_earlier_tries_and_lost_runs_are_retries():
    run = Worked().ran("a", "submit=0 run=5 end=20", status=256).ran("a", "submit=25", status=None)
    run.ran("a", "submit=30 run=32 evicted=40 held=41 released=50 run=53 end=100")
    assert path_of(run) == "a:retries=30 a:queue=2 a:retries=8 a:queue=1 a:held=9 a:queue=3 a:run=47"


def test_it_goes_through_a_sub_workflow():
    top = Worked(edges="sub>z", types={"sub": "dag"}).ran("sub", "pre=0 pre_end=8 submit=8 run=10 end=80", child="in")
    inner = Worked("in", "x>y", [(12, 77)], parent="top")
    inner.ran("x", "submit=15 run=20 end=40").ran("y", "submit=40 run=60 end=75")
    assert path_of(top.ran("z", "submit=80 end=100"), inner) == (
        "sub:scripts=8 sub:queue=2 sub:dagman=2 x:dagman=3 x:queue=5 x:run=20 y:queue=20 y:run=15 :dagman=2 "
        "sub:dagman=3 z:run=20"
    )


def test_a_retried_sub_workflow_is_entered_only_for_its_last_try():
    top = Worked().ran("sub", "submit=0 run=0 end=40", 256, "in").ran("sub", "submit=50 run=50 end=100", child="in")
    inner = Worked("in", runs=[(0, 40), (50, 100)], parent="top")
    inner.ran("x", "submit=1 run=2 end=39", status=256).ran("x", "submit=55 run=60 end=100")
    assert path_of(top, inner) == "sub:retries=50 x:retries=5 x:queue=5 x:run=40"


def test_the_gap_before_a_restart_stands_apart():
    run = Worked(runs=[(0, 30), (70, 100)]).ran("a", "submit=0 run=1 end=28", 256).ran("a", "submit=72 run=72 end=100")
    assert path_of(run) == "a:retries=30 a:stopped=40 a:retries=2 a:run=28"


def test_a_run_that_is_not_over_ends_at_its_newest_event():
    run = Worked(edges="a>b", runs=[(0,)]).ran("a", "submit=0 run=0 end=10").ran("other", "submit=0 run=9 end=50")
    assert path_of(run.ran("b", "submit=12", status=None)) == "a:run=10 b:dagman=2 b:queue=38"


def test_a_node_that_never_ran_stands_for_its_parents():
    run = Worked(edges="a>join join>b gone>b", types={"join": "join"})
    assert path_of(run.ran("a", "run=0 end=10").ran("b", "run=15 end=100")) == "a:run=10 b:dagman=5 b:run=85"


def test_a_final_node_waits_for_all_and_none_waits_for_a_service():
    run = Worked(types={"last": "final", "server": "service"}).ran("server", "run=0 end=100").ran("a", "run=0 end=60")
    assert path_of(run.ran("last", "run=60 end=90")) == "a:run=60 last:run=30 :dagman=10"


def test_a_run_without_jobs():
    assert (path_of(Worked(runs=[])), path_of(Worked())) == ("", ":dagman=100")


names = st.sampled_from("abcd")
moves = st.lists(st.builds("{}={}".format, st.sampled_from(["pre", "submit", "run", "end"]), st.integers(-9, 120)))
attempts = st.lists(
    st.tuples(names, moves.map(" ".join), st.sampled_from([0, 1, None]), st.sampled_from(["in", "top"]))
)


@settings(max_examples=60)
@given(st.lists(st.builds("{}>{}".format, names, names)), attempts, attempts)
def test_the_spans_cover_the_run_once_whatever_its_edges_and_clocks(edges, outer, inner):
    both = Worked(edges=" ".join(edges)), Worked("in", " ".join(edges), [(20,)], parent="top")
    for worked, some in zip(both, (outer, inner)):
        for attempt in some:
            worked.ran(*attempt)
    spans = critical_paths(folded(*both))["top"]
    assert (spans[0].start, spans[-1].end) == (START, START + 100)
    assert all(one.start < one.end == following.start for one, following in pairwise(spans))


@pytest.mark.parametrize("case", ["montage-clustered", "sub-workflow", "retry-then-fail", "held-then-removed"])
def test_a_real_runs_path_adds_up_to_its_wall_time(shared, case):
    fold = Fold()
    fold.add(run_at(shared / "data/pegasus" / case / "events.bp").read(pytest.fail))
    workflows = fold.family(fold.tops()[0])
    paths = critical_paths(workflows)
    assert [sum(seconds_by_cause(paths[w.id]).values()) for w in workflows] == [w.wall_time for w in workflows]
    assert {span.workflow for span in paths[workflows[0].id]} == set(fold.workflows)
