"""Generated expressions must mean what HTCondor's library says they mean."""

import math
import random
from collections import Counter
from itertools import product

import classad2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolstream.core.adfiles import new_form
from poolstream.core.ads.syntax import ERROR, ParseError, parse
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.expressions.library import _stored
from poolstream.metric_defs.expressions.table import FEW_ADS, AdTable
from poolstream.metric_defs.expressions.values import Scope

AD = """[ I = 7; Neg = -3; Zero = 0; R = 2.5; Big = 9223372036854775807; Exact = 9007199254740993; T = true; F = false;
    S = "Abc"; Num = "12"; Town = "Genève"; Empty = ""; Csv = "a, b,c"; User = "ann@x.org"; U = undefined; E = error;
    L = {1, 2.5, 4}; Words = {"a", "B"}; Rec = [x = 1; y = I + x]; Recs = {[x = 1], [x = 2]};
    Ref = I * 2; Deep = Ref + MY.R; Other = TARGET.I ]"""
NAMES = "I neg ZERO R Big Exact T F S Num Town Empty Csv User U E L Words Ref Deep Other Missing".split()
ATOMS = [*NAMES, "MY.i", "Rec.x", "Rec.y", "Rec.I", 'Rec["x"]', "Recs.x", "L[1]", "Words[0]", "undefined", "error"]
ATOMS += ["0", "1", "-1", "3", "0.0", "1e3", ".5", "true", "FALSE", '"abc"', '"a"', '"^A(.)"', '"\\\\1"', '"I + 1"']
BINARY = "+ - * / % == != < <= > >= =?= =!= is isnt && || & | ^ << >> >>>".split()
FUNCTIONS = {
    1: """isUndefined isError isString isInteger isReal isBoolean isList size sum avg min max toUpper toLower int real
        string bool floor ceiling round strcat split splitUserName stringListSize interval""",
    2: "strcat member identicalMember strcmp stricmp pow quantize regexp join stringListMember split versionGT",
    3: "ifThenElse strcat regexps replace replaceAll",
}


def compound(inner):
    calls = [
        st.builds(
            lambda name, arguments: f"{name}({', '.join(arguments)})",
            st.sampled_from(names.split()),
            st.lists(inner, min_size=count, max_size=count),
        )
        for count, names in FUNCTIONS.items()
    ]
    binary = st.builds("{} {} {}".format, inner, st.sampled_from(BINARY), inner)
    return st.one_of(
        binary,
        binary.map("({})".format),
        st.builds("{}({})".format, st.sampled_from("-+!~"), inner),
        st.builds("{} ? {} : {}".format, inner, inner, inner),
        st.builds("{} ?: ({})".format, inner, inner),
        st.builds("({})[{}]".format, inner, inner),
        *calls,
    )


expressions = st.recursive(st.sampled_from(ATOMS), compound, max_leaves=6)


def comparable(value):
    if isinstance(value, classad2.Value):
        return "undefined" if value is classad2.Value.Undefined else "error"
    if value is None or value is ERROR:
        return "undefined" if value is None else "error"
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, Scope | classad2.ClassAd):
        return "record"
    return "nan" if isinstance(value, float) and math.isnan(value) else (type(value), value)


def by_library(source, ad):
    try:
        return classad2.ExprTree(source).eval(ad)
    except RuntimeError:
        return classad2.Value.Error


def check(source):
    ours = Expression.parse(source).of(new_form.read(AD)[0])
    assert comparable(ours) == comparable(by_library(source, classad2.ClassAd(AD))), source


@settings(max_examples=2000)
@given(expressions)
def test_generated_expressions(source):
    check(source)


@pytest.mark.parametrize("operator", BINARY)
def test_each_operator_on_each_pair_of_types(operator):
    for left in NAMES:
        for right in NAMES:
            check(f"{left} {operator} {right}")


@pytest.mark.parametrize(
    "source",
    r"""U ? : 1 + 2 | 1 ?: 1 + 2 | -U ?: 3 | U ?: -1 | 1 -1 | 2*-1 | "a" "b" | "\101\tq\q" | 'I' | .I | self.I | root.I
    | eval(strcat("I", "+ 1")) | eval("I +") | eval(U) | eval(R) | unparse(Ref) | unparse(Missing) | unparse(1 + 2)
    | countMatches(x == 1, Recs) | evalInEachContext(x + 1, Recs) | countMatches(x, I) | Rec["I"] | [a = 1; b = a].b
    | size(Rec) | isClassAd(Rec) | string(Rec) | formatTime(86400, "%Y-%m-%d") | getYear(absTime(0)) | debug(I)
    | splitTime(90000).Day | int(absTime(5)) | strcat(relTime(65)) | isRelTime(relTime(1)) | absTime(9) > absTime(3)
    | substr(S, 1) | substr(S, -1, 1) | noSuchFunction(1) | strcat("a"; "b") | 1 /* c */ + 2 | -9223372036854775808 / -1
    | regexp("abc", S, "i") | regexp("(?i)ABC", S) | regexpMember("^a", Words) | stringListsIntersect(Csv, "c")
    """.split(" | "),
)
def test_rarer_forms(source):
    check(source.strip())


@pytest.mark.parametrize(
    "source", ["1 2", "1.", "1K", "{1,}", "f(1,)", "[;]", "a = 1", "(1", '"a', "U ?: !T", "is", ""]
)
def test_what_the_library_refuses_is_refused(source):
    with pytest.raises(classad2.ClassAdException):
        classad2.ExprTree(source)
    with pytest.raises(ParseError):
        parse(source)


held = st.sampled_from([1, 1.0, True, 0, 0.0, False, "a", "A", None, "\0y + 1", [1], 2**63])
small_ads = st.dictionaries(st.sampled_from(["x", "y"]), held).flatmap(
    lambda ad: st.sampled_from([ad, {name.upper(): value for name, value in ad.items()}])
)


@settings(max_examples=300)
@given(st.lists(small_ads, max_size=6), st.sampled_from(["x", "x =?= 1", "strcat(x, y)", "x / 2", 'eval("y")', "3"]))
def test_a_table_gives_what_each_ad_gives_alone(ads, source):
    expression = Expression.parse(source)
    together = AdTable.of(ads, 0, Counter()).values(expression)
    assert comparable(together) == comparable([expression.of(ad) for ad in ads])


def varied_ads(seed):
    """The sample ad, with some of its plain attributes swapped, left out, or spelled another way."""
    rng, [sample] = random.Random(seed), new_form.read(AD)
    plain = "I Neg Zero R Big T F S Num Empty U E".split()
    for _ in range(4 * FEW_ADS):
        changes = {name: sample[rng.choice(plain)] for name in rng.sample(plain, seed % 7)}
        yield {rng.choice([name, name.upper()]): value for name, value in (sample | changes).items() if name != "U"}


TABLES = [list(varied_ads(seed)) for seed in (0, 1, 3, 6)]
LIBRARY_ADS = [[_stored(ad) for ad in ads[:3]] for ads in TABLES]


@settings(max_examples=600)
@given(expressions, st.integers(0, len(TABLES) - 1))
def test_columns_give_what_each_ad_gives_alone_and_what_the_library_does(source, number):
    expression, ads = Expression.parse(source), TABLES[number]
    alone = comparable([expression.of(ad) for ad in ads])
    for _ in range(2):  # the second time, some values are remembered
        assert comparable(AdTable.of(ads, 0, Counter()).values(expression)) == alone, source
    assert alone[:3] == [comparable(by_library(source, ad)) for ad in LIBRARY_ADS[number]], source


@pytest.mark.parametrize("odd", [2, 1.0, True, None, "\0 1 + 1"])
@pytest.mark.parametrize("source", ["string(x)", "x + y", "x =?= 1 && y == 1"])
def test_one_odd_value_amid_like_ones_shows(source, odd):
    expression, alike = Expression.parse(source), [{"x": 1, "y": 1}] * FEW_ADS
    found = comparable(AdTable.of([*alike, {"x": odd, "y": 1}, *alike], 0, Counter()).values(expression))
    usual = comparable([expression.of(alike[0])]) * FEW_ADS
    assert found == [*usual, comparable(expression.of({"x": odd, "y": 1})), *usual]


@pytest.mark.parametrize("others", [[], [1.5], [0, None]])
def test_a_negative_zero_is_not_taken_for_a_zero(others):
    expression, ads = Expression.parse("string(x)"), [{"x": x} for x in (0.0, -0.0, *others, 0.0)] * FEW_ADS
    alone = [expression.of(ad) for ad in ads]
    assert alone[0] != alone[1] and AdTable.of(ads, 0, Counter()).values(expression) == alone


KINDS_OF_COLUMN = [
    [1, 0, -3],
    [1.0, 0.5, -3.0],
    [1, 1.0, 2.5],
    [True, False],
    [1, True, 0],
    ["a", "A", None],
    [None],
    [2**53 + 1, 2**62, -(2**63)],
    [float(2**53), 1e308],
    ['\0real("NaN")', 2**53 + 1, 1.0],
]


@pytest.mark.parametrize("symbol", ["=?=", "=!=", "==", "!=", "<", "<=", ">", ">=", "+", "-", "*"])
def test_an_operator_over_two_columns_gives_what_it_does_for_each_pair(symbol):
    expression = Expression.parse(f"x {symbol} y")
    for left, right in product(KINDS_OF_COLUMN, repeat=2):
        pairs = [{"x": x, "y": y} for x, y in product(left, right)]
        found = comparable(AdTable.of(pairs * FEW_ADS, 0, Counter()).values(expression))
        assert found == comparable([expression.of(ad) for ad in pairs]) * FEW_ADS, (left, right)


def test_a_remembered_value_is_not_of_another_time_or_type():
    timed, typed = Expression.parse('strcat(Name, time(), "")'), Expression.parse("string(x)")
    assert [AdTable.of([{"Name": "a"}], now, Counter()).values(timed) for now in (1, 2)] == [["a1"], ["a2"]]
    found = [AdTable.of([{"x": value}], 0, Counter()).values(typed)[0] for value in (1, True, "1.5", 1)]
    assert found == ["1", "true", "1.5", "1"]


def test_over_columns_too_a_limit_ends_the_whole_expression_for_that_ad_alone():
    bomb = {f"b{n}": f"\0b{n + 1} + b{n + 1}" for n in range(30)} | {"b30": 1, "x": "\0b0"}
    table = AdTable.of([bomb, *({"x": n, "y": n} for n in range(FEW_ADS))], 0, Counter())
    assert table.values(Expression.parse("x =?= error || y == 0")) == [ERROR, True, *[False] * (FEW_ADS - 1)]
    assert table.drops == {"expression_limit": 1}
