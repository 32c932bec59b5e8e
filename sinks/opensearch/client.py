"""Calls to OpenSearch, and the one place that decides what each failure means."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from poolstream.core.backoff import Backoff
from poolstream.core.config import OpenSearch
from poolstream.sinks import web
from poolstream.sinks.sink import Rejection, TooLarge, TryLater

log = logging.getLogger("poolstream")

_REQUEST_BYTES = 5_000_000
# An item's status can't tell a bad document from a closed index or the cap on shards: all are 400.
_DOCUMENT_FAULTS = {
    "mapper_parsing_exception",
    "document_parsing_exception",
    "strict_dynamic_mapping_exception",
    "illegal_argument_exception",
}


class Refused(TryLater):
    def __init__(self, cause: TryLater, status: int, kind: str) -> None:
        super().__init__(str(cause), cause.after)
        self.status, self.kind = status, kind


def _pieces(actions: Iterable[bytes]) -> Iterator[list[bytes]]:
    piece: list[bytes] = []
    size = 0
    for action in actions:
        if piece and size + len(action) > _REQUEST_BYTES:
            yield piece
            piece, size = [], 0
        piece.append(action)
        size += len(action)
    if piece:
        yield piece


class Client:
    def __init__(self, settings: OpenSearch) -> None:
        auth = (settings.username or "", settings.password.read()) if settings.password else None
        self._session = web.client(settings.endpoint, settings.tls, settings.timeout, {}, auth)
        self._endpoint = settings.endpoint.rstrip("/")
        self._templates: set[str] = set()
        self._prepared: set[str] = set()

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """Return the reply's JSON, or raise TryLater or TooLarge. Bytes go as they are, as NDJSON."""
        lines = isinstance(body, bytes)
        content = body if lines else b"" if body is None else orjson.dumps(body)
        content_type = "application/x-ndjson" if lines else "application/json"
        reply = web.request(self._session, method, f"{self._endpoint}/{path}", content, content_type)
        try:
            answer = orjson.loads(reply.content)
        except orjson.JSONDecodeError:
            raise Refused(web.try_later(reply, f"not OpenSearch's JSON: {reply.text}"), reply.status_code, "") from None
        if reply.is_success:
            return answer
        error = answer.get("error") if isinstance(answer, dict) else None
        kind, reason = (error.get("type", ""), error.get("reason")) if isinstance(error, dict) else ("", error)
        raise Refused(web.try_later(reply, f"{kind} {reason or ''}"), reply.status_code, kind)

    def insist(self, method: str, path: str, body: Any, backoff: Backoff) -> Any:
        while True:
            try:
                answer = self.call(method, path, body)
                backoff.succeeded()
                return answer
            except TryLater as trouble:
                backoff.wait(str(trouble), trouble.after)

    def _put_template(self, pattern: str, mapping: dict[str, Any]) -> None:
        template = {"index_patterns": [pattern], "priority": 100, "template": {"mappings": mapping}}
        name = pattern.removesuffix("-*")
        try:
            try:
                # A site may have added its own settings, such as replicas, to the template.
                [found] = self.call("GET", f"_index_template/{name}")["index_templates"]
                template = found["index_template"]
                template["template"] = template.get("template", {}) | {"mappings": mapping}
            except Refused as refused:
                if refused.status != 404:
                    raise
            self.call("PUT", f"_index_template/{name}", template)
        except Refused as refused:
            if refused.status not in (400, 403):  # templates take cluster rights, and we can do without them
                raise
            log.info("no index template for %s (%s); each index gets its mapping directly", pattern, refused)
        self._templates.add(pattern)

    def _prepare(self, index: str, pattern: str, mapping: dict[str, Any]) -> None:
        """No document may reach an index first: the first value would fix each field's type."""
        if pattern not in self._templates:
            self._put_template(pattern, mapping)
        try:
            self.call("PUT", index, {"mappings": mapping})
        except Refused as refused:
            if refused.kind != "resource_already_exists_exception":
                raise
            try:
                self.call("PUT", f"{index}/_mapping", mapping)  # adds the fields that the config has gained
            except Refused as conflict:
                if conflict.kind != "illegal_argument_exception":
                    raise
                log.warning("%s keeps its own mapping: %s", index, conflict)
        self._prepared.add(index)

    def _bulk(self, index: str, actions: list[bytes], rejected: Counter[str]) -> tuple[list[bytes], str]:
        """Return the actions to send again, and why."""
        try:
            answer = self.call(
                "POST", f"{index}/_bulk?filter_path=errors,items.*.status,items.*.error", b"".join(actions)
            )
        except TooLarge:
            if len(actions) == 1:
                rejected["the document is larger than the server takes"] += 1
                return [], ""
            middle = len(actions) // 2
            first, why = self._bulk(index, actions[:middle], rejected)
            second, why_else = self._bulk(index, actions[middle:], rejected)
            return first + second, why or why_else
        if not isinstance(answer, dict) or len(answer.get("items", ())) != len(actions):
            raise TryLater("the reply to a bulk request does not list its items")
        again, why = [], ""
        for action, item in zip(actions, answer["items"]):
            [outcome] = item.values()
            # Only a versioned document can conflict, and then a newer one is stored.
            if (error := outcome.get("error")) and error.get("type") != "version_conflict_engine_exception":
                problem = f"{error.get('type')}: {error.get('reason')}"
                if outcome["status"] == 400 and error.get("type") in _DOCUMENT_FAULTS:
                    rejected[problem] += 1
                else:
                    again.append(action)
                    why = problem
        return again, why

    def store(
        self, index: str, pattern: str, mapping: dict[str, Any], actions: Iterable[bytes], backoff: Backoff
    ) -> list[Rejection]:
        """Send bulk actions until each is stored or rejected. HTTP 200 alone proves neither."""
        rejections = []
        for pending in _pieces(actions):
            while pending:
                rejected: Counter[str] = Counter()
                try:
                    if index not in self._prepared:
                        self._prepare(index, pattern, mapping)
                    pending, why = self._bulk(index, pending, rejected)
                    rejections += [Rejection(count, detail) for detail, count in rejected.items()]
                    if pending:
                        raise TryLater(why)
                except TryLater as trouble:
                    self._prepared.clear()  # the cluster may come back empty
                    self._templates.clear()
                    backoff.wait(str(trouble), trouble.after)
        backoff.succeeded()
        return rejections
