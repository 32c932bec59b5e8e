"""The quick ways through the long form give what its parser gives, line by line."""

import gzip
from unittest import mock

import classad2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolstream.core.adfiles import long_as_json, long_form, long_values
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.ads.syntax import ParseError
from tests.helpers import DATA, RECORDINGS

NAMES = st.sampled_from([*"A a B Name NAME MyType is Isnt true _x 9z é 'a b' #c --d".split(), 'a":1,"b', "", " C"])
SCALARS = st.sampled_from(
    [
        *"0 7 007 -0 -3 1.5 -0.0 1. .5 1.5e3 1.0e999 1e5 true TRUE false undefined error null ٣".split(),
        *("9" * digits for digits in (18, 19, 20, 400)),
        "0.02549531413348771" + "9" * 30,
    ]
) | st.lists(st.sampled_from([*'a=:"\\;é\t\r\0\x7f', " = ", "\\n", "; B = 1"]), max_size=4).map(
    lambda pieces: '"' + "".join(pieces) + '"'
)
RECORDS = st.lists(st.tuples(NAMES, SCALARS).map(" = ".join), max_size=3).map(lambda some: f"[ {'; '.join(some)} ]")
# Nearly plain, so that each reason to refuse the shortcut is met alone.
FIELDS = st.tuples(
    st.sampled_from("A a B is ISNT true 9z".split()), st.sampled_from(["1", "01", "2.5", '"x; y"', '"z"'])
)
PLAIN_RECORDS = st.lists(FIELDS.map(" = ".join), min_size=1, max_size=3).map(lambda some: f"[ {'; '.join(some)} ]")
VALUES = (
    SCALARS
    | RECORDS
    | PLAIN_RECORDS
    | st.sampled_from(["A == 1", '{ 1, "x = y" }', "(", "", '1, "B": 2', "[" * 300 + "]" * 300])
)
PLAIN = st.tuples(st.sampled_from("DEFGHIJKLM"), VALUES).map(" = ".join)
ODD = st.tuples(NAMES, st.sampled_from([" = ", "=", " =  "]), VALUES, st.sampled_from(["", "\r", " "])).map("".join)
LINES = st.one_of(PLAIN, PLAIN, ODD, st.sampled_from(["", " \r", "*** Offset = 0", " ***", "# note", "stray"]))


def outcome(text, lenient):
    """As text, in which 1, 1.0 and true differ, and so does the order."""
    warnings = []
    try:
        return repr(long_form.read(text, warnings.append, lenient)), warnings
    except FormatError as error:
        return error.line, str(error)


def slow_outcome(text, lenient):
    with mock.patch.object(long_as_json, "read_ad", return_value=None):
        return outcome(text, lenient)


@settings(max_examples=250)
@given(st.lists(LINES, max_size=7).map("\n".join), st.booleans())
def test_any_text_reads_as_it_does_line_by_line(text, lenient):
    assert outcome(text, lenient) == slow_outcome(text, lenient)


@pytest.mark.parametrize(
    "text",
    [
        'a":1,"b = 2\na = 3',  # as JSON, two lines that give two attributes
        "\\u0041 = 1\nB = 2",
        "A= 1\nB = 2",
        "A= [ ':1,' = 2 ]\nB = 2",
        "# A = 1\nB = 2",
        "A = [ x1 = 1; x2 = 2 ]\nB = [ x1 = 1; X1 = 2 ]\nC = [ x = 01 ]",
    ],
)
def test_what_only_looks_like_json_reads_as_it_does_line_by_line(text):
    assert outcome(text, True) == slow_outcome(text, True)


@settings(max_examples=200)
@given(VALUES)
def test_any_value_reads_as_the_parser_reads_it(source):
    try:
        wanted = repr([{"A": long_values._parse(source, lenient=False), "B": 1}]), []
    except ParseError as error:
        wanted = 1, f"in the value of A: {error}"
    assert outcome(f"A = {source}\nB = 1", False) == wanted


@pytest.mark.parametrize(
    "path", [RECORDINGS / "collector-1.long.gz", DATA / "schedd/history.long.gz"], ids=lambda p: p.name
)
def test_real_ads_take_the_quick_way_to_the_librarys_values(path):
    text = gzip.decompress(path.read_bytes()).decode()
    with mock.patch.object(long_form, "_line_by_line", side_effect=AssertionError):
        found = long_form.read(text, pytest.fail)
    assert repr(found) == slow_outcome(text, False)[0]
    for ours, theirs in zip(found, classad2.parseAds(text), strict=True):
        plain = {name: value for name, value in theirs.items() if type(value) in (int, float, bool, str)}
        assert set(ours) == set(theirs) and {name: ours[name] for name in plain} == plain


def test_a_fault_after_ads_that_were_read_at_once_has_its_line():
    assert outcome("A = 1\nB = 2\n\n\nA = 3\n\nA = 4\nstray\n", False)[0] == 8
    _, warnings = outcome("A = 1\n***\nA = 2\nB = 3\n***\nA = 4\n", True)
    assert warnings == ["the ad after line 5 has no closing banner yet, and is left out"]


def test_a_schedds_own_long_expressions_are_taken_unchecked_and_no_others():
    cut_short = "Cpus + " * 10
    assert outcome(f"A = {cut_short}", lenient=True) == (repr([{"A": "\0" + cut_short.strip()}]), [])
    assert "the text ends" in outcome(f"A = {cut_short}", lenient=False)[1]
