"""An expression sees its ad and the snapshot's time, and nothing else; nor can it run on for ever."""

import time
from collections import Counter

import pytest

from poolstream.core.ads.syntax import ERROR
from poolstream.metric_defs.expressions.table import AdTable

NOW = 1700000000


def value(source, **others):
    drops = Counter()
    ad = {name: f"\0{text}" for name, text in {"X": source, "CurrentTime": "time()", **others}.items()}
    return AdTable.of([ad], NOW, drops).attribute("x")[0], drops["expression_limit"]


@pytest.fixture
def in_tokyo(monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("time()", NOW),
        ("MY.CurrentTime", NOW),
        ('eval("ti" "me()")', NOW),
        ("[a = time()].a", NOW),
        ("int(absTime())", NOW),
        ("formatTime()", "Tue Nov 14 22:13:20 2023"),
        ('formatTime(time(), "%H")', "22"),
        ("splitTime(time()).Hours", 22),
        ("random(10)", ERROR),
        ('eval("random()")', ERROR),
        ('userHome("root")', ERROR),
        ('userMap("a", "b")', ERROR),
        ('formatTime(0, "%9999c")', ERROR),
        ('substr("é", 0, 1)', "\ufffd"),
        ("X + 1", None),
        ("1 +", ERROR),
        ("1; Y = 2", ERROR),
        (" || ".join(f'"h{n}" == "h2999"' for n in range(3000)), True),
    ],
    ids=lambda given: str(given)[:30],
)
def test_results_depend_on_the_snapshot_alone(in_tokyo, source, expected):
    assert value(source) == (expected, 0)
    assert time.localtime(0).tm_hour == 9


def doubling(template, first):
    return {"A0": first} | {f"A{n}": template.format(f"A{n - 1}") for n in range(1, 61)}


@pytest.mark.parametrize(
    ("source", "others"),
    [
        ("A60", doubling("{0} + {0}", "1")),
        ("A60", doubling("strcat({0}, {0})", '"xx"')),
        ("size(A60)", doubling("{{{0}, {0}}}", "1")),
        ("A60", doubling('eval("{0}") + MY["{0}"]', "1")),
        ("A9", doubling('replaceAll(".", {0}, {0})', '"abcdefgh"')),
        ("[" + "; ".join(f"{name} = {text}" for name, text in doubling("{0} + {0}", "1").items()) + "].A60", {}),
        ("eval(S)", {"S": '"eval(S)"'}),
        ("[a = X2].a", {"X2": "[b = 1].b + " * 30000 + "1"}),
        ("(" * 5000 + "1" + ")" * 5000, {}),
        ("A5000", {f"A{n}": f"A{n - 1}" for n in range(1, 5001)}),
        ("evalInEachContext(" * 12 + "1" + ", L)" * 12, {"L": "{" + ",".join(["[a = 1]"] * 20) + "}"}),
    ],
    ids=lambda given: str(given)[:30],
)
def test_an_expression_that_would_not_end_is_an_error_and_is_counted(source, others):
    assert value(source, **others) == (ERROR, 1)


def test_a_regex_that_backtracks_without_end_gives_up():
    assert value(f'regexp("(a+)+$", "{"a" * 200}!")') == (ERROR, 1)
