"""Remove the points that older definitions left where a replay has worked everything out anew."""

import fnmatch
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from poolstream.core.backoff import Backoff
from poolstream.core.times import format_time
from poolstream.sinks.opensearch import schema
from poolstream.sinks.opensearch.sink import OpenSearchSink
from poolstream.sinks.sink import TryLater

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


class Replacer:
    """Removes points whose name fits `globs` (any, if there are none) and whose digest is not in `keep`."""

    def __init__(self, sink: OpenSearchSink, globs: list[str], keep: set[str], backoff: Backoff, dry_run: bool) -> None:
        self._client, self._indices = sink.client, schema.pattern(sink.settings, "metrics")
        self._globs, self._keep, self._backoff, self._dry_run = globs, sorted(keep), backoff, dry_run
        self._times: dict[tuple[str, str], list[int]] = defaultdict(list)
        self.removed = 0

    def recomputed(self, pool: str, source: str, time: int) -> None:
        """Say that every new point of a snapshot is stored."""
        self._times[pool, source].append(time)
        if len(self._times[pool, source]) >= _TIMES_A_REQUEST:
            self.flush()

    def _post(self, path: str, body: Any = None) -> Any:
        """Try until the whole of it has worked. Half of OpenSearch's failures come as HTTP 200."""
        while True:
            try:
                answer = self._client.call("POST", f"{self._indices}/{path}", body)
            except TryLater as trouble:
                self._backoff.wait(str(trouble), trouble.after)
                continue
            self.removed += answer.get("deleted", 0)  # also of a deletion that failed in part
            problem = _partial_failure(answer)
            if problem is None:
                self._backoff.succeeded()
                return answer
            self._backoff.wait(f"{path.partition('?')[0]} failed in part: {problem}"[:400])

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
            yield [n for n in names if not self._globs or any(fnmatch.fnmatchcase(n, glob) for glob in self._globs)]
            after = {"after": found["after_key"]}

    def flush(self) -> None:
        if self._times and not self._dry_run:
            self._post("_refresh")  # until then, a point just overwritten would still show its old digest
        for (pool, source), times in self._times.items():
            where: list[Any] = [
                {"term": {"pool": pool}},
                {"term": {"source": source}},
                {"exists": {"field": "definition"}},
            ]
            where.append({"terms": {"@timestamp": [format_time(time) for time in times]}})
            old = {"bool": {"filter": where, "must_not": {"terms": {"definition": self._keep}}}}
            for names in filter(None, self._names(old)):
                query = {"query": {"bool": {"filter": [old, {"terms": {"name": names}}]}}}
                if self._dry_run:
                    self.removed += self._post("_count", query)["count"]
                else:  # a conflict is a point that was written again meanwhile, and should stay
                    self._post("_delete_by_query?conflicts=proceed&refresh=true", query)
        self._times.clear()
