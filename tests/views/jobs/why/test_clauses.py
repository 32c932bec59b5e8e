import pytest

from poolstream.views.jobs.why.clauses import Comparison, as_comparison, names_in, split_clauses


@pytest.mark.parametrize(
    ("text", "clauses"),
    [
        ("((a && (b)) && c)", ["a", "b", "c"]),
        ("(a) || (b) && c", ["(a) || (b) && c"]),
        ("a && b ? c : d", ["a && b ? c : d"]),
        ("a ?: b && c", ["a ?: b", "c"]),
        ('x is "a && (b" && f(a && b) && !(c && d)', ['x is "a && (b"', "f(a && b)", "!(c && d)"]),
        ("(a) + (b) && [p = q && r].p", ["(a) + (b)", "[p = q && r].p"]),
        ("(a && b", ["(a", "b"]),
        ("(" * 5000 + "a" + " && b)" * 5000, ["a"] + ["b"] * 5000),
    ],
    ids=range(8),
)
def test_clauses_are_the_operands_of_the_outermost_and(text, clauses):
    assert split_clauses(text) == clauses


def test_only_a_single_comparison_has_two_sides():
    assert as_comparison("(a + 1) >= f(b < c)") == Comparison("a + 1", ">=", "f(b < c)")
    assert [as_comparison(text) for text in ("a < b || c", "a < b == c", "a")] == [None] * 3


def test_names_leave_out_functions_strings_and_scopes():
    assert names_in('regexp("Not.Me", TARGET.Machine) && MY.x > 1e3 && true') == ["Machine", "x"]
