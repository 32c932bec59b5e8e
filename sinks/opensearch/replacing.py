"""Remove the points that older definitions left where a replay has worked everything out anew."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from poolstream.core.backoff import Backoff
from poolstream.core.times import format_time
from poolstream.sinks.opensearch import schema
from poolstream.sinks.opensearch.sink import OpenSearchSink
from poolstream.sinks.sink import Replacement, TryLater

_TIMES_A_REQUEST = 200
_NAMES_A_REQUEST = 5000


def _partial_failure(answer: dict[str, Any]) -> str | None:
    if answer.get("failures"):
        return str(answer["failures"])
    if answer.get("timed_out"):
        return "it timed out"
    if answer.get("_shards", {}).get("failed"):
        return str(answer["_shards"])
    return None


class OpenSearchReplacer:
    """A Replacer."""

    def __init__(self, sink: OpenSearchSink, replacement: Replacement, backoff: Backoff) -> None:
        self._client = sink.client
        self._indices = schema.pattern(sink.settings, "metrics")
        self._is_chosen = replacement.chooses
        self._keep = sorted(replacement.digests_to_keep)
        self._backoff = backoff
        self._dry_run = replacement.dry_run
        self._times: dict[tuple[str, str], list[int]] = defaultdict(list)
        self.removed = 0

    def recomputed(self, pool: str, source: str, time: int) -> None:
        """Say that every new point of a snapshot is stored."""
        self._times[pool, source].append(time)
        if len(self._times[pool, source]) >= _TIMES_A_REQUEST:
            self.flush()

    def _post(self, path: str, body: Any = None) -> Any:
        """Try until the whole of it has worked. Half of OpenSearch's failures come as HTTP 200."""

        def attempt() -> Any:
            answer = self._client.call("POST", f"{self._indices}/{path}", body)
            self.removed += answer.get("deleted", 0)  # also of a deletion that failed in part
            if problem := _partial_failure(answer):
                operation = path.partition("?")[0]
                raise TryLater(f"{operation} failed in part: {problem}"[:400])
            return answer

        return self._backoff.retry(attempt, on=TryLater)

    def _names(self, query: dict[str, Any]) -> Iterator[list[str]]:
        """The globs are matched here, so that they mean just what they mean for the points that are written."""
        after: dict[str, Any] = {}
        while True:
            page = {"size": _NAMES_A_REQUEST, "sources": [{"name": {"terms": {"field": "name"}}}], **after}
            body = {"size": 0, "query": query, "aggs": {"names": {"composite": page}}}
            answer = self._post("_search?allow_partial_search_results=false", body)
            found = answer.get("aggregations", {}).get("names", {})
            if not found.get("buckets"):
                return
            names = [bucket["key"]["name"] for bucket in found["buckets"]]
            chosen = [name for name in names if self._is_chosen(name)]
            if chosen:
                yield chosen
            after = {"after": found["after_key"]}

    def flush(self) -> None:
        """Remove the old points of the snapshots that have been recomputed so far."""
        if self._times and not self._dry_run:
            self._post("_refresh")  # until then, a point just overwritten would still show its old digest
        for (pool, source), times in self._times.items():
            where = [
                {"term": {"pool": pool}},
                {"term": {"source": source}},
                {"exists": {"field": "definition"}},
                {"terms": {"@timestamp": [format_time(time) for time in times]}},
            ]
            old = {"bool": {"filter": where, "must_not": {"terms": {"definition": self._keep}}}}
            for names in self._names(old):
                query = {"query": {"bool": {"filter": [old, {"terms": {"name": names}}]}}}
                if self._dry_run:
                    self.removed += self._post("_count", query)["count"]
                else:  # a conflict is a point that was written again meanwhile, and should stay
                    self._post("_delete_by_query?conflicts=proceed&refresh=true", query)
        self._times.clear()
