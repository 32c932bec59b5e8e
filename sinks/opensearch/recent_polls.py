"""The search by which `poolstream status` learns of each source's recent polls from the stored points."""

from typing import Any

from poolstream.core.errors import Failure
from poolstream.core.points import BLIND_DEFINITIONS
from poolstream.core.times import format_time
from poolstream.sinks.opensearch import schema
from poolstream.sinks.opensearch.client import Client
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.sink import TryLater

Json = dict[str, Any]

_MOST_SOURCES = 1000
_MOST_DAEMONS = 10_000  # of one source
_LAST_TIME = {"max": {"field": "@timestamp"}}
_HIGHEST_VALUE = {"max": {"field": "value"}}


def _is(field: str, *values: object) -> Json:
    return {"terms": {field: list(values)}}


def _where(*conditions: Json, **aggregations: Json) -> Json:
    return {"filter": {"bool": {"filter": list(conditions)}}, "aggs": aggregations}


def _newest(count: int) -> Json:
    times = [{"field": "@timestamp", "format": "epoch_second"}]
    hits = {"size": count, "sort": [{"@timestamp": "desc"}], "_source": ["value"], "docvalue_fields": times}
    return {"top_hits": hits}


def _each_machine(**aggregations: Json) -> Json:
    return {"terms": {"field": "machine", "size": _MOST_DAEMONS}, "aggs": aggregations}


def _each_daemon() -> Json:
    """By `label_pairs`, since an index may be older than the mapping of these labels."""
    terms = {"field": "label_pairs", "include": "(schedd|catalog)=.*", "size": _MOST_DAEMONS}
    return {"terms": terms, "aggs": {"time": _LAST_TIME}}


def _query(start: float) -> Json:
    source_up = _is("name", "poolstream.source.up")
    daemon_up = _is("name", "poolstream.schedd.up", "poolstream.catalog.up")
    of_schedd = _is("label_pairs", "daemon=schedd")
    questions = {
        "polls": _where(source_up, newest=_newest(10), first={"min": {"field": "@timestamp"}}),
        "complete": _where(source_up, _is("value", 1), newest=_newest(1)),
        "coverage": _where(_is("name", "poolstream.source.coverage"), newest=_newest(1)),
        "blind": _where(_is("name", BLIND_DEFINITIONS), newest=_newest(1)),
        "answered": _where(daemon_up, _is("value", 1), each=_each_daemon()),
        "unanswered": _where(daemon_up, _is("value", 0), each=_each_daemon()),
        "heard": _where(
            _is("name", "htcondor.daemon.last_heard"),
            of_schedd,
            each=_each_machine(time=_LAST_TIME, highest=_HIGHEST_VALUE),
        ),
        "duty_cycles": _where(
            _is("name", "htcondor.daemon.duty_cycle"), of_schedd, each=_each_machine(highest=_HIGHEST_VALUE)
        ),
        "visitors": _where(_is("name", "htcondor.visitor.last_heard"), each=_each_machine()),
    }
    recent = {"range": {"@timestamp": {"gte": format_time(max(0, start))}}}
    wanted = [question["filter"] for question in questions.values()]
    sources = {"terms": {"field": "source", "size": _MOST_SOURCES}, "aggs": questions}
    return {
        "size": 0,
        "query": {"bool": {"filter": [recent], "should": wanted, "minimum_should_match": 1}},
        "aggs": {"pool": {"terms": {"field": "pool", "size": _MOST_SOURCES}, "aggs": {"source": sources}}},
    }


def search_polls(settings: OpenSearch, start: float) -> dict[tuple[str, str], Json]:
    """Return the answers to the questions of `_query`, by pool and source."""
    path = f"{schema.pattern(settings, 'metrics')}/_search?allow_partial_search_results=false"
    try:
        answer = Client(settings).call("POST", path, _query(start))
    except TryLater as trouble:
        raise Failure(f"OpenSearch at {settings.endpoint}: {trouble}") from None
    answers = {}
    for pool in answer.get("aggregations", {}).get("pool", {}).get("buckets", ()):
        for source in pool["source"]["buckets"]:
            answers[pool["key"], source["key"]] = source
    return answers
