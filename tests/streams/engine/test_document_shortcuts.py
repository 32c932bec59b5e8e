"""Documents take whole columns as they are where they can. That must not show in them."""

from collections import Counter
from unittest import mock

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolstream.core import ads
from poolstream.core.documents import as_dicts, decode, encode
from poolstream.core.kafka import records
from poolstream.core.raw import Header, Part
from poolstream.core.times import LATEST_TIME
from poolstream.metric_defs.definition import Ruleset
from poolstream.metric_defs.document_rules import DocumentRules
from poolstream.metric_defs.expressions.table import AdTable
from poolstream.sinks.opensearch.schema import document_action
from poolstream.streams.engine import Engine, documents
from tests.helpers import job

TYPES = {"S": "string", "N": "number", "T": "time", "B": "boolean"}
VALUES = st.sampled_from(
    [None, True, False, 0, 1, -1, LATEST_TIME, 2**63, 0.5, 1.7e308, "", "a", "b" * (documents.MAX_TEXT + 1)]
    + [ads.EXPRESSION + source for source in ("error", "1 + 1", 'real("INF")', 'real("NaN")')]
    + [["a", "\0B"], {"In": ["\0S"]}]
)


def built(some):
    rules, table = DocumentRules({"daemon": TYPES}, {}, whole_ad=True), AdTable.of(some, 60, Counter())
    [batch] = documents.documents_of(table, Header("p", "s", "a", 60, 0, ad_type="Other"), rules, Counter())
    return batch.documents


@given(st.lists(VALUES, min_size=1, max_size=3))
def test_a_column_gives_what_its_values_give_one_by_one(column):
    some = [dict.fromkeys(TYPES, value) for value in column]
    with mock.patch.object(documents, "_fits", return_value=False):
        one_by_one = built(some)
    assert repr(built(some)) == repr(one_by_one)


@given(st.dictionaries(st.sampled_from("SNXY"), VALUES))
def test_a_whole_ad_is_stored_as_htcondors_json_and_left_as_it_was(ad):
    before = ads.to_json(ad)
    assert repr(built([ad])[0].ad) == repr(orjson.loads(before)) and ads.to_json(ad) == before


@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: {"In": inner}])
def test_only_an_ad_that_nests_too_deep_is_left_out(wrap):
    nested = [1]
    for _ in range(ads.MAX_NESTING):
        nested.append(wrap(nested[-1]))
    some = [{"X": value} for value in nested[-2:]]
    assert list(map(ads.nests_too_deep, some)) == [False, True]
    assert [document.ad for document in built(some)] == [some[0], None]


def test_long_names_are_cut_at_any_depth():
    long, cut = "n" * 1001, "n" * 1000
    assert [d.ad for d in built([{long: 1}, {"X": [{long: "\0X"}]}])] == [{cut: 1}, {"X": [{cut: "/Expr(X)/"}]}]


def finished(chunk):
    """The documents of a history's chunk, as they are printed, and as they cross the bus."""
    part = Part(Header("p", "history", "a", 60, 0, ad_type="JobHistory"), records.compress(chunk))
    [batch] = Engine(Ruleset((), documents=DocumentRules({"job": TYPES}, {}, whole_ad=True))).process(part).documents
    assert not any(b"\n" in document_action(batch, one).split(b"\n", 1)[1][:-1] for one in batch.documents)
    printed, [record] = list(as_dicts(batch)), encode(batch)
    assert list(as_dicts(decode(record))) == printed
    return [one.get("ad") for one in printed], [type(one.ad) for one in batch.documents]


DEEP = orjson.loads("[" * ads.MAX_NESTING + "]" * ads.MAX_NESTING)
ODD = st.sampled_from([DEEP, DEEP[0], "[" * 200, "line\nbreak", "/Expr(text)/", '\0"\xe9\\n"', {"n" * 50_001: 1}])


@given(
    st.lists(st.dictionaries(st.sampled_from(["S", "X", "n" * 1001]), VALUES | ODD), min_size=1, max_size=3),
    st.sampled_from(
        [ads.to_json, orjson.dumps, lambda some: ads.as_htcondor_json(orjson.dumps(some, None, orjson.OPT_INDENT_2))]
    ),
)
def test_a_finished_jobs_own_json_gives_the_same_whole_ad(some, spell):
    jobs = [job(number) | ad for number, ad in enumerate(some)]
    assert repr(finished(spell(jobs))[0]) == repr([document.ad for document in built(jobs)])


def test_a_jobs_whole_ad_spells_expressions_as_htcondor_does():
    assert finished(ads.to_json([job(1, X="\0Y")])) == ([job(1, X="/Expr(Y)/")], [dict])
