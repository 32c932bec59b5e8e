"""An ad's own expressions have a budget. Real ones fit it, and what one ad spends bears on no other."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolstream.core import ads
from poolstream.core.adfiles.reader import read_ads
from poolstream.core.ads.syntax import ERROR
from poolstream.metric_defs.expressions import budgets, library
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.expressions.table import FEW_ADS, AdTable
from poolstream.metric_defs.expressions.values import Context


def job(**sources):
    return {name: f"\0{source}" if type(source) is str else source for name, source in sources.items()}


def table_of(jobs, named=None):
    if named is None:
        named = {name for ad in jobs for name in ad}
    return AdTable.of_jobs(jobs, 0, Counter(), set(), frozenset(map(str.lower, named)))


def doubling(template, first, times):
    return {"A0": first} | {f"A{n}": template.format(f"A{n - 1}") for n in range(1, times + 1)}


LONG = '"' + "a" * 30_000 + 'cb!"'
SHORT = '"' + "a" * 30 + 'cb!"'
COSTLY = {
    "long subject": {"X": f'regexp("(a|aa){{1,12}}b$", {LONG})'},
    "long subject by name": {"X": 'regexp("(a|aa){1,12}b$", S[0])', "S": ["a" * 30_000]},
    **{
        function: {"X": f'{function}("(a|aa)+b$", {arguments})'}
        for function, arguments in [
            ("regexp", SHORT),
            ("regexps", f'{SHORT}, "x"'),
            ("replace", f'{SHORT}, "x"'),
            ("replaceAll", f'{SHORT}, "x"'),
            ("regexpMember", f"{{{SHORT}}}"),
            ("stringList_regexpMember", SHORT),
        ]
    },
    "costly to compile": {"X": 'regexp("((a?b?){1,50}){1,50}", "")'},
    "unicode range": {"X": r'regexp("(*UTF)(?i)[\\x{100}-\\x{10ffff}]", "")'},
    "sums": {"X": "A10", **doubling("{0} + {0}", "1", 10)},
    "strings": {"X": "size(A10)", **doubling("strcat({0}, {0})", f'"{"x" * 500}"', 10)},
    "long text": {"X": "+".join("1" * 400)},
    "long list": {"X": "sum(L)", "L": [1] * 5000},
    "split": {"X": f'size(split("{"a," * 2000}"))'},
    "eval": {"X": "eval(S[0])", "S": ["+".join("1" * 400)]},
    "text in a record": {"X": "string(R)", "R": job(a="+".join("1" * 400))},
    "unparse": {"X": "unparse(R)", "R": "+".join("1" * 400)},
    "one long string again": {"X": "S[0]", "S": ["a" * 500_000]},
}


@pytest.mark.parametrize("kind", COSTLY)
def test_a_costly_attribute_is_an_error_and_spares_a_cheap_one(kind):
    table = table_of([job(**COSTLY[kind], Y="2 * 1024")], named=["X", "Y"])
    assert (table.attribute("x"), table.attribute("y")) == ([ERROR], [2048])
    assert table.drops == {"expression_limit": 1}


@pytest.mark.parametrize("count", [1, 5, 20, 200])
def test_however_many_attributes_are_costly_a_job_spends_one_budget(monkeypatch, count):
    spent, spend = [], Context.spend

    def counting(context, steps):
        spend(context, steps)
        spent.append(steps)

    monkeypatch.setattr(Context, "spend", counting)
    names = [f"x{n}" for n in range(count)]
    table = table_of([job(**doubling("{0} + {0}", "1", 18), **dict.fromkeys(names, "A18"))], names)
    for name in names:
        assert table.values(Expression.parse(f"{name} + 1")) == table.attribute(name) == [ERROR]
    assert 0 < sum(spent) <= budgets.JOB.steps


@settings(max_examples=20)
@given(st.lists(st.lists(st.integers(0, 7), min_size=1, max_size=5), min_size=1, max_size=4), st.integers(0, 99))
def test_a_value_depends_neither_on_other_jobs_nor_on_what_is_read_first(depths, seed):
    names = [f"x{n}" for n in range(5)]
    sums = ["+".join(["1"] * 3 * depth) or "0" for depth in range(8)]
    chain = doubling("{0} + {0}", "1", 7)
    kinds = [job(**chain, **{x: f"A{d}" if d % 2 else sums[d] for x, d in zip(names, some)}) for some in depths]
    alone = [[table_of([kind], names).attribute(name)[0] for name in names] for kind in kinds]
    together = table_of([dict(kind) for kind in kinds * 2 * FEW_ADS], names)
    for name in random.Random(seed).sample(names, 5):
        assert together.attribute(name) == [values[names.index(name)] for values in alone] * 2 * FEW_ADS


def test_a_job_whose_budget_is_spent_is_no_example_for_its_like():
    sound = job(X="+".join("1" * 20))
    spent = sound | job(**doubling("{0} + {0}", "1", 18), **{f"B{n}": "A18" for n in range(12)})
    named = ["X", *(f"B{n}" for n in range(12))]
    assert table_of([spent], named).attribute("x") == [ERROR]
    others = [dict(sound) for _ in range(99)]
    assert table_of([spent, *others], named).attribute("x") == [ERROR] + [20] * 99
    assert table_of([*others, spent], named).attribute("x") == [20] * 99 + [ERROR]


def test_a_cms_job_fits_with_all_its_expressions_read():
    sites = ",".join(f"T2_XX_Site{n}" for n in range(100))
    cms = job(
        RequestResizedCpus="(Cpus > MaxCores) ? MaxCores : ((Cpus < MinCores) ? MinCores : Cpus)",
        JobCpus="""((JobStatus =!= 1) && (JobStatus =!= 5) && !isUndefined(MATCH_EXP_JOB_GLIDEIN_Cpus)
            && (int(MATCH_EXP_JOB_GLIDEIN_Cpus) =!= error)) ? int(MATCH_EXP_JOB_GLIDEIN_Cpus) : OriginalCpus""",
        RequestCpus="WMCore_ResizeJob ? (!isUndefined(Cpus) ? RequestResizedCpus : JobCpus) : OriginalCpus",
        RequestMemory="OriginalMemory + ExtraMemory * (WMCore_ResizeJob ? (RequestCpus - OriginalCpus) : 0)",
        MemoryUsage="((ResidentSetSize + 1023) / 1024)",
        MayOverflow='regexp("^T[12]_US_", Site) || stringListMember(Site, DESIRED_Sites)',
        Requirements=" && ".join(f'Site =!= "bad{n}"' for n in range(200)),
    )
    cms |= {"WMCore_ResizeJob": True, "JobStatus": 2, "MATCH_EXP_JOB_GLIDEIN_Cpus": "8", "OriginalCpus": 4}
    cms |= {"OriginalMemory": 8000, "ExtraMemory": 500, "ResidentSetSize": 2048}
    cms |= {"Site": "T2_XX_Site99", "DESIRED_Sites": sites}
    table = table_of([cms])
    wanted = {"requestcpus": 8, "requestmemory": 10_000, "memoryusage": 2, "mayoverflow": True, "requirements": True}
    assert {name: table.attribute(name)[0] for name in wanted} == wanted


def test_expressions_that_nothing_names_take_nothing_from_those_that_are_named():
    crowded = job(**{f"Mine{n}": f"{n} + 1" for n in range(300)}, RequestMemory="2 * 1024")
    assert table_of([crowded], ["RequestMemory"]).attribute("requestmemory") == [2048]


def test_what_a_slot_copies_from_its_job_has_a_small_budget():
    table = AdTable.of([job(MemoryUsage="+".join("1" * 100), Start="+".join("1" * 100))], 0, Counter())
    assert (table.attribute("memoryusage"), table.attribute("start")) == ([ERROR], [100])


@pytest.mark.parametrize(
    "source",
    [
        'regexp("(a|b)*c$", "ababababc")',
        'regexp(".*MEMORY.*", "Job has gone over its memory limit of 2048 megabytes. Peak usage: 4000 MB.", "i")',
        'regexps("([a-z]+)\\\\.(.*)", "ep1.example.org", "\\\\2")',
        'replaceAll("(a|b)+c", "ababababc abc", "x")',
        'regexpMember("(a|b)*c$", {"x", "ababababc"})',
        'regexpMember("(a|b)*c$", {"x", 1, "ababababc"})',
        'stringList_regexpMember("(a|b)*C$", "x; ababababc", ";", "i")',
        'isError(regexp("(", "a"))',
        'regexp("a", undefined)',
        'int("008")',
    ],
)
def test_a_call_that_fits_means_in_an_ad_what_it_does_to_the_library(source):
    assert table_of([job(X=source)]).attribute("x") == [library._evaluate(source, [], timed=False)]


@pytest.mark.parametrize("pattern", [r"(?<=\\Ka)", r"(?=a\\K)", r"(*plb:\\Ka)"])
def test_a_match_that_could_end_before_it_starts_is_an_error_and_no_crash(pattern):
    source = f'replaceAll("{pattern}", "aaa", "X")'
    assert table_of([job(X=source)]).attribute("x") == [Expression.parse(source).of({})] == [ERROR]


def test_real_ads_lose_no_value(shared):
    patterns = ["data/public/*.ads", "data/public/*.xml", "analysis/*/*.long", "data/htcondor/*.long"]
    paths = [path for pattern in patterns for path in shared.glob(pattern)]
    assert paths
    for path in paths:
        found = read_ads(str(path), print)
        jobs = [ad for ad in found if ads.type_of(ad).startswith("Job")]
        others = [ad for ad in found if not ads.type_of(ad).startswith("Job")]
        for table in (table_of(jobs), AdTable.of(others, 0, Counter())):
            for name in table.spellings:
                table.attribute(name)
            assert not table.drops, path


def test_the_tokens_of_a_text_are_counted_no_further_than_can_be_paid():
    text = "+".join("1" * 3000)
    assert budgets.tokens_to_parse(text, most=10_000) == 8 + 5999
    assert 100 < budgets.tokens_to_parse(text, most=100) < 120


def test_a_job_may_list_some_hundred_strings_but_not_thousands():
    table = table_of([job(X=[f"T2_XX_Site{n}" for n in range(count)]) for count in (500, 1000)])
    fitting, long = table.attribute("x")
    assert (len(fitting), long) == (500, ERROR)
