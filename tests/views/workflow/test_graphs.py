from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from poolstream.views.workflow.graphs import MOST_IN_A_ROW, MOST_ROWS, collapsed, job_kinds
from poolstream.views.workflow.layout import laid_out
from tests.workflows.worked import Worked, folded


def graph_of(names, edges):
    return collapsed({name: name[0] for name in names}, [tuple(edge.split(">")) for edge in edges])


def test_like_nodes_of_a_wide_level_collapse_and_implied_edges_go():
    middle = [f"m{n}" for n in range(5000)] + ["n1", "n2"]
    graph = graph_of(["a", "z", *middle], ["a>z", *(f"a>{m}" for m in middle), *(f"{m}>z" for m in middle)])
    assert [(g.row, *g.kinds, len(g.members)) for g in graph.groups] == [
        (0, "a", 1),
        (1, "m", 5000),
        (1, "n", 2),
        (2, "z", 1),
    ]
    assert graph.edges == [(0, 1), (0, 2), (1, 3), (2, 3)]


def test_of_too_many_kinds_the_loose_ones_share_a_group():
    graph = graph_of("abcdefghz", ["h>z"])
    assert ["".join(group.members) for group in graph.groups] == ["h", "a", "b", "c", "d", "efg", "z"]


def test_a_long_chain_folds_into_few_rows():
    graph = graph_of([f"s{n}" for n in range(3000)], [f"s{n}>s{n + 1}" for n in range(2999)])
    assert [len(group.members) for group in graph.groups] == [100] * MOST_ROWS
    assert graph.edges == [(row, row + 1) for row in range(MOST_ROWS - 1)]


def test_dangling_and_cyclic_edges_are_counted():
    graph = graph_of("abcr", ["r>b", "b>c", "c>b", "c>a", "a>a", "a>gone"])
    assert ([group.members[0] for group in graph.groups], graph.dangling, graph.cyclic) == (list("rbca"), 1, 2)


def test_jobs_are_alike_by_transformation_type_or_name():
    run = Worked(types={"in_1": "stage-in-tx", "fit_12": "compute"}).ran("merge_1", "run=1", task="align")
    assert job_kinds(*folded(run)) == {"in_1": "stage-in-tx", "fit_12": "fit_*", "merge_1": "align"}


def test_edges_that_need_not_cross_do_not():
    a, b, x, y = laid_out(graph_of("abxy", ["a>y", "b>x"])).centres
    assert (a, b) == (y, x)


nodes = st.sampled_from([f"{kind}{n}" for kind in "abcdefgh" for n in range(3)])


@settings(max_examples=60)
@given(st.sets(nodes), st.sets(st.builds("{}>{}".format, nodes, nodes), max_size=60))
def test_each_node_is_drawn_once_and_none_overlap(names, edges):
    graph = graph_of(names, edges)
    layout, rows = laid_out(graph), [group.row for group in graph.groups]
    assert sorted(name for group in graph.groups for name in group.members) == sorted(names)
    assert all(rows.count(row) <= MOST_IN_A_ROW for row in rows)
    assert all(rows[parent] < rows[child] for parent, child in graph.edges)
    assert all(r != s or abs(x - y) > 0.99 for (r, x), (s, y) in combinations(zip(rows, layout.centres), 2))
