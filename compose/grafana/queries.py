"""Queries for Grafana's OpenSearch data source, in the few shapes that are right for a time bucket of any width."""

from typing import Any

Json = dict[str, Any]
DATASOURCE = {"type": "grafana-opensearch-datasource", "uid": "${datasource}"}
COUNT = {"type": "count"}
_TIME = {"type": "date_histogram", "field": "@timestamp", "settings": {"interval": "auto", "min_doc_count": "0"}}


def points(name: str, *conditions: str, kind: str = "gauge") -> str:
    """A counter and its rate have one name, so the kind is always given."""
    return " AND ".join((f'name:"{name}"', f"kind:{kind}", *conditions))


def documents(kind: str, *conditions: str) -> str:
    return " AND ".join((f"kind:{kind}", *conditions))


def of(function: str, field: str = "value") -> Json:
    return {"type": function, "field": field}


def target(query: str, metrics: list[Json], by: str = "", top: int = 15, alias: str = "", timed: bool = True) -> Json:
    """`by` has fields to split by. Of each, the `top` terms are kept: those that are highest by the first metric."""
    order = {"size": str(top), "order": "desc", "orderBy": "_count" if metrics[0] == COUNT else "1"}
    settings = order | {"min_doc_count": "1", "missing": "(none)"}  # a job with no group still counts
    buckets = [{"type": "terms", "field": field, "settings": settings} for field in by.split()]
    return {
        "datasource": DATASOURCE,
        "queryType": "lucene",
        "luceneQueryType": "Metric",
        "timeField": "@timestamp",
        "query": query,
        "alias": alias or " ".join(f"{{{{term {field}}}}}" for field in by.split()),
        "metrics": [metric | {"id": str(number)} for number, metric in enumerate(metrics, 1)],
        "bucketAggs": [bucket | {"id": str(n)} for n, bucket in enumerate(buckets + [_TIME] * timed, 11)],
    }


def narrowed(query: Json, *sizes: int) -> Json:
    """Give each split its own number of terms. The data source refuses a chart whose numbers multiply to over 2,949."""
    splits = [bucket for bucket in query["bucketAggs"] if bucket["type"] == "terms"]
    for split, size in zip(splits, sizes, strict=True):
        split["settings"] = split["settings"] | {"size": str(size)}
    return query


def ratio(query: str, part: Json, whole: Json, **how: Any) -> Json:
    variables = [{"name": "part", "pipelineAgg": "1"}, {"name": "whole", "pipelineAgg": "2"}]
    script = "params.whole > 0 ? params.part / params.whole : null"
    divided = {"type": "bucket_script", "pipelineVariables": variables, "settings": {"script": script}}
    return target(query, [part | {"hide": True}, whole | {"hide": True}, divided], **how)


def level(query: str, **how: Any) -> Json:
    """Series added up within each poll, and averaged over the bucket's polls.

    A plain sum would grow with the bucket, and a plain mean would not add the series. They must be of one pool and
    source, since others are polled at other times.
    """
    return ratio(query, of("sum"), of("cardinality", "@timestamp"), **how)


def parts(query: str, label: str, values: str, **how: Any) -> list[Json]:
    """A level for each value of a label. A poll that lacks the value counts as 0, so the parts add up to the whole."""

    def only(value: str) -> Json:
        return of("sum") | {"settings": {"script": f"doc['labels.{label}'].contains('{value}') ? _value : 0"}}

    polls = of("cardinality", "@timestamp")
    return [ratio(query, only(value), polls, **how, alias="" if how else value) for value in values.split()]


def peak(query: str, **how: Any) -> Json:
    """For what can't be added up."""
    return target(query, [of("max")], **how)


def mean(query: str, **how: Any) -> Json:
    """For one series, or for copies of it in several pools."""
    return target(query, [of("avg")], **how)
