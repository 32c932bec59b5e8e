"""Sum the finished jobs of a period."""

from collections.abc import Iterator
from typing import Any

from poolstream.core.documents import HISTORY_GAP
from poolstream.core.errors import Failure
from poolstream.core.raw import Gap
from poolstream.core.times import format_time
from poolstream.sinks.opensearch import schema
from poolstream.sinks.opensearch.client import Client
from poolstream.sinks.opensearch.config import OpenSearch

SUMS = ("core_hours", "committed_core_hours", "evicted_core_hours", "gpu_hours")
GROUPINGS = {
    "group": "derived.group",
    "site": "derived.site",
    "status": "derived.status",
    "user": "attrs.Owner",
    "schedd": "attrs.ScheddName",
    "pool": "pool",
}


def _row(bucket: dict[str, Any], key_length: int) -> dict[str, Any]:
    row = {
        "key": [bucket["key"][str(position)] for position in range(key_length)],
        "jobs": bucket["doc_count"],
        "jobs_without_hours": bucket["doc_count"] - bucket["core_hours"]["count"],
    }
    for name in SUMS:
        row[name] = bucket[name]["sum"] if bucket[name]["count"] else None
    return row


class UsageQuery:
    """The period includes its start and not its end."""

    def __init__(self, settings: OpenSearch, start: int, end: int, pools: tuple[str, ...]) -> None:
        self._settings = settings
        self._client = Client(settings)
        self._start = start
        self._end = end
        self._pools = [{"terms": {"pool": pools}}] if pools else []

    def _search(self, kind: str, conditions: list[Any], **rest: Any) -> Any:
        body = {"query": {"bool": {"filter": conditions + self._pools}}, **rest}
        answer = self._client.call("POST", f"{schema.pattern(self._settings, kind)}/_search", body)
        if answer["timed_out"] or answer["_shards"]["successful"] < answer["_shards"]["total"]:
            raise Failure(f"OpenSearch answered only in part, so the sums would be low: {answer['_shards']}"[:500])
        return answer

    def rows(self, fields: list[str]) -> Iterator[dict[str, Any]]:
        """Yield each group's `key`, its jobs, how many of those have unknown core hours, and its sums."""
        period = {"range": {"@timestamp": {"gte": format_time(self._start), "lt": format_time(self._end)}}}
        sources = [
            {str(position): {"terms": {"field": field, "missing_bucket": True}}}
            for position, field in enumerate(fields)
        ]
        stats = {name: {"stats": {"field": f"derived.{name}"}} for name in SUMS}
        after: dict[str, Any] = {}
        while True:
            groups = {"composite": {"size": 1000, "sources": sources, **after}, "aggs": stats}
            answer = self._search("job", [period], size=0, aggs={"groups": groups})
            page = answer.get("aggregations", {}).get("groups", {})
            if not page.get("buckets"):
                return
            for bucket in page["buckets"]:
                yield _row(bucket, len(fields))
            after = {"after": page["after_key"]}

    def gaps(self) -> list[Gap]:
        overlap = [{"range": {"attrs.From": {"lt": self._end}}}, {"range": {"attrs.To": {"gte": self._start}}}]
        hits = self._search(HISTORY_GAP, overlap, size=10000, sort=["@timestamp"])["hits"]["hits"]
        found = [hit["_source"]["attrs"] for hit in hits]
        return [Gap(attrs["ScheddName"], attrs["From"], attrs["To"]) for attrs in found]
