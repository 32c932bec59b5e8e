"""What holds for every entry of the table of keywords."""

from dataclasses import fields

import pytest

from poolstream.metric_defs.definition import Definition
from poolstream.metric_defs.keywords import AD_KEYWORDS, KEYWORD_TABLE, SETTING_KEYWORDS
from tests.helpers import rules


def test_the_table_and_definition_name_the_same_fields():
    not_from_one_keyword = {"file", "line", "title", "digest", "texts", "store", "optional", "prometheus_labels"}
    declared = {keyword.field for keyword in KEYWORD_TABLE if keyword.field}
    assert declared == {field.name for field in fields(Definition)} - not_from_one_keyword


@pytest.mark.parametrize("keyword", AD_KEYWORDS, ids=lambda keyword: keyword.name)
def test_an_ad_keyword_is_loaded_overridden_and_projected(keyword):
    text = f'[ Name = "X"; Aggregate = "SUM"; TargetType = "Machine"; Ganglia_{keyword.name} = Wanted ]'
    for_opensearch, for_otlp = rules(text).definitions
    assert for_opensearch.expression_of(keyword).source == "Wanted"
    assert for_opensearch.attributes is None or "wanted" in for_opensearch.attributes
    assert "wanted" not in for_otlp.attributes


@pytest.mark.parametrize("keyword", [one for one in SETTING_KEYWORDS if one.field], ids=lambda keyword: keyword.name)
def test_a_setting_that_is_left_out_has_its_default(keyword):
    [definition] = rules('[ Name = "X"; TargetType = "Machine" ]').definitions
    assert getattr(definition, keyword.field) == keyword.default


@pytest.mark.parametrize("given", ["Derivative = true; Counter = false", "Derivative = false; Counter = true"])
def test_either_synonym_makes_a_counter(given):
    [definition] = rules(f'[ Name = "X"; TargetType = "Machine"; {given} ]').definitions
    assert definition.derivative is True
