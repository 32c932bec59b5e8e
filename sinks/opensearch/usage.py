"""Answer a request for usage from the indices of finished jobs."""

import logging
from collections.abc import Iterator
from typing import Any

from poolstream.core.documents import HISTORY_GAP
from poolstream.core.errors import Failure
from poolstream.core.raw import Gap
from poolstream.core.times import format_time
from poolstream.core.usage import EFFICIENCY, SUMMED, Grouping, Period, UsageRequest, UsageRow, UsageSums
from poolstream.sinks.opensearch import schema
from poolstream.sinks.opensearch.client import Client
from poolstream.sinks.opensearch.config import OpenSearch

log = logging.getLogger("poolstream")

_PAGE_ROWS = 1000
# A routed job has two documents, and counts as its copy. Documents of earlier releases lack the field.
_IS_COUNTED = {"bool": {"must_not": {"term": {"derived.is_mirror": True}}}}


def _field(grouping: Grouping) -> str:
    if grouping.part == "document":
        return grouping.name
    return f"{grouping.part}.{grouping.name}"


def _sum_aggregations() -> dict[str, Any]:
    aggregations: dict[str, Any] = {name: {"stats": {"field": f"derived.{name}"}} for name in SUMMED}
    efficiency = {"field": f"derived.{EFFICIENCY}"}
    core_hours = {"field": "derived.core_hours"}
    aggregations["measured"] = {
        "filter": {"bool": {"filter": [{"exists": efficiency}, {"exists": core_hours}]}},
        "aggs": {
            "efficiency": {"weighted_avg": {"value": efficiency, "weight": core_hours}},
            "core_hours": {"sum": core_hours},
        },
    }
    return aggregations


def _sums(bucket: dict[str, Any]) -> UsageSums:
    known = {name: bucket[name]["sum"] for name in SUMMED if bucket[name]["count"]}
    measured_core_hours = bucket["measured"]["core_hours"]["value"]
    if measured_core_hours:
        known["measured_core_hours"] = measured_core_hours
        known["cpu_hours"] = bucket["measured"]["efficiency"]["value"] * measured_core_hours
    jobs = bucket["doc_count"]
    return UsageSums(jobs=jobs, jobs_without_hours=jobs - bucket["core_hours"]["count"], **known)


class OpenSearchUsage:
    """A UsageReader."""

    def __init__(self, settings: OpenSearch) -> None:
        self._settings = settings
        self._client = Client(settings)

    def _search(self, kind: str, request: UsageRequest, conditions: list[Any], **rest: Any) -> Any:
        if request.pools:
            conditions = [*conditions, {"terms": {"pool": request.pools}}]
        body = {"query": {"bool": {"filter": conditions}}, **rest}
        answer = self._client.call("POST", f"{schema.pattern(self._settings, kind)}/_search", body)
        if answer["timed_out"] or answer["_shards"]["successful"] < answer["_shards"]["total"]:
            raise Failure(f"OpenSearch answered only in part, so the sums would be low: {answer['_shards']}"[:500])
        return answer

    def rows(self, request: UsageRequest) -> Iterator[UsageRow]:
        # A query for each period keeps every answer far below the cluster's limit on buckets.
        for period in request.periods:
            yield from self._rows_of(period, request)

    def _rows_of(self, period: Period, request: UsageRequest) -> Iterator[UsageRow]:
        finished = {"range": {"@timestamp": {"gte": format_time(period.start), "lt": format_time(period.end)}}}
        conditions = [finished, _IS_COUNTED]
        sources = {
            str(position): {"terms": {"field": _field(grouping), "missing_bucket": True}}
            for position, grouping in enumerate(request.groupings)
        }
        composite = {"size": _PAGE_ROWS, "sources": [{name: source} for name, source in sources.items()]}
        aggregations = {"groups": {"composite": composite, "aggs": _sum_aggregations()}}
        jobs_in_rows = 0
        while True:
            answer = self._search("job", request, conditions, size=0, track_total_hits=True, aggs=aggregations)
            page = answer.get("aggregations", {}).get("groups", {"buckets": []})
            for bucket in page["buckets"]:
                jobs_in_rows += bucket["doc_count"]
                yield UsageRow(period, tuple(bucket["key"][name] for name in sources), _sums(bucket))
            if len(page["buckets"]) < _PAGE_ROWS:
                break
            composite["after"] = page["after_key"]
        if jobs_in_rows > answer["hits"]["total"]["value"]:
            log.warning("a job with a list in an attribute of --by counts in the row of each item, so totals are high")

    def gaps(self, request: UsageRequest) -> list[Gap]:
        start, end = request.whole
        overlap = [{"range": {"attrs.From": {"lt": end}}}, {"range": {"attrs.To": {"gte": max(start, 0)}}}]
        hits = self._search(HISTORY_GAP, request, overlap, size=10000, sort=["@timestamp"])["hits"]["hits"]
        found = [hit["_source"]["attrs"] for hit in hits]
        return [Gap(attrs["ScheddName"], attrs["From"], attrs["To"]) for attrs in found]
