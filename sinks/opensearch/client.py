"""Calls to OpenSearch, and the one place that decides what each failure means."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import httpx
import orjson

from poolstream.core.backoff import Backoff, QuietLog
from poolstream.sinks import web
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.opensearch.replicas import fit_replicas
from poolstream.sinks.sink import Rejection, TooLarge, TryLater

log = logging.getLogger("poolstream")

_REQUEST_BYTES = 5_000_000
_NAME_LIST_BYTES = 3000  # OpenSearch takes a request line of 4 kB
# An item's status can't tell a bad document from a closed index or the cap on shards: all are 400.
_DOCUMENT_FAULTS = {
    "mapper_parsing_exception",
    "document_parsing_exception",
    "strict_dynamic_mapping_exception",
    "illegal_argument_exception",
}
# Lucene's limit on the documents in a shard comes as an illegal_argument_exception, in several wordings.
_SHARD_IS_FULL = "number of documents in the "


class Refused(TryLater):
    """OpenSearch answered with an error. `kind` is the error's type, such as index_not_found_exception."""

    def __init__(self, cause: TryLater, status: int, kind: str) -> None:
        super().__init__(str(cause), cause.after)
        self.status = status
        self.kind = kind


def _pieces(actions: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Group bulk actions into requests of a moderate size."""
    piece: list[bytes] = []
    size = 0
    for action in actions:
        if piece and size + len(action) > _REQUEST_BYTES:
            yield piece
            piece = []
            size = 0
        piece.append(action)
        size += len(action)
    if piece:
        yield piece


def _is_document_fault(status: int, error: dict[str, Any]) -> bool:
    if _SHARD_IS_FULL in str(error.get("reason")).lower():
        return False
    return status == 400 and error.get("type") in _DOCUMENT_FAULTS


def _refusal(reply: httpx.Response, answer: Any) -> Refused:
    fields = answer if isinstance(answer, dict) else {}
    error = fields.get("error")
    if isinstance(error, dict):
        kind = error.get("type", "")
        reason = error.get("reason")
    else:
        kind = ""
        reason = error
    if fields.get("failures"):  # a deletion by query takes its worst item's status
        reason = f"it failed in part: {fields['failures']}"
    return Refused(web.try_later(reply, f"{kind} {reason or ''}"), reply.status_code, kind)


class Client:
    """A connection to one cluster. It remembers which indices and templates it has prepared."""

    def __init__(self, settings: OpenSearch) -> None:
        auth = (settings.username or "", settings.password.read()) if settings.password else None
        self._session = web.client(settings.endpoint, settings.tls, settings.timeout, {}, auth)
        self._endpoint = settings.endpoint.rstrip("/")
        self._templates: set[str] = set()
        self._prepared: set[str] = set()
        self._prefix = settings.index_prefix
        self._log = QuietLog(3600)
        self.not_created = 0  # documents that were to be stored only if new, and were not new

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """Return the reply's JSON, or raise TryLater or TooLarge. Bytes go as they are, as NDJSON."""
        if isinstance(body, bytes):
            content = body
            content_type = "application/x-ndjson"
        else:
            content = b"" if body is None else orjson.dumps(body)
            content_type = "application/json"
        reply = web.request(self._session, method, f"{self._endpoint}/{path}", content, content_type)
        try:
            answer = orjson.loads(reply.content)
        except orjson.JSONDecodeError:
            raise Refused(web.try_later(reply, f"not OpenSearch's JSON: {reply.text}"), reply.status_code, "") from None
        if reply.is_success:
            return answer
        raise _refusal(reply, answer)

    def indices(self, pattern: str) -> list[str]:
        """Return the names that fit a pattern with a `*`, of closed indices too."""
        return sorted(self.call("GET", f"{pattern}/_settings/index.uuid?expand_wildcards=open,closed"))

    def templates(self, pattern: str) -> list[dict[str, Any]]:
        """Return the index templates whose names fit a pattern, or none if this user may not see them."""
        try:
            return list(self.call("GET", f"_index_template/{pattern}")["index_templates"])
        except Refused as refused:
            if refused.status not in (400, 403, 404):
                raise
            return []

    @staticmethod
    def name_lists(indices: list[str]) -> Iterator[str]:
        """Join names with commas, into lists that each fit a URL."""
        if not indices:
            return
        count = _NAME_LIST_BYTES // (max(map(len, indices)) + 1)
        for start in range(0, len(indices), count):
            yield ",".join(indices[start : start + count])

    def forget(self, index: str) -> None:
        """Make the index anew before the next write. Called when it turns out not to exist."""
        self._prepared.discard(index)

    def _template_with(self, name: str, pattern: str, mapping: dict[str, Any]) -> Any:
        """Return the template to store. It keeps the settings, such as replicas, that a site has added."""
        try:
            [found] = self.call("GET", f"_index_template/{name}")["index_templates"]
        except Refused as refused:
            if refused.status != 404:
                raise
            return {"index_patterns": [pattern], "priority": 100, "template": {"mappings": mapping}}
        template = found["index_template"]
        template.setdefault("template", {})["mappings"] = mapping
        return template

    def _put_template(self, pattern: str, mapping: dict[str, Any]) -> None:
        name = pattern.removesuffix("-*")
        try:
            self.call("PUT", f"_index_template/{name}", self._template_with(name, pattern, mapping))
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
            if refused.kind == "validation_exception":  # the cap on shards, which replicas with no node may fill
                self._fit_replicas()
            if refused.kind != "resource_already_exists_exception":
                raise
            try:
                self.call("PUT", f"{index}/_mapping", mapping)  # adds the fields that the config has gained
            except Refused as conflict:
                if conflict.kind != "illegal_argument_exception":
                    raise
                log.warning("%s keeps its own mapping: %s", index, conflict)
        self._fit_replicas()
        self._prepared.add(index)

    def _fit_replicas(self) -> None:
        """Trouble here never holds up the data. The next new index, or the next start, tries again."""
        try:
            fit_replicas(self, self._prefix)
        except TryLater as trouble:
            consequence = "on a single node the indices stay yellow, and take twice the shards"
            self._log.warn("replicas", f"can't set auto_expand_replicas ({trouble}); {consequence}")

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
        again = []
        why = ""
        for action, item in zip(actions, answer["items"]):
            [(verb, outcome)] = item.items()
            error = outcome.get("error")
            if not error:
                continue
            problem = f"{error.get('type')}: {error.get('reason')}"
            if error.get("type") == "version_conflict_engine_exception":  # what is stored is newer, or is to stay
                if verb == "create":
                    self.not_created += 1
            elif _is_document_fault(outcome["status"], error):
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
        for piece in _pieces(actions):
            rejections += self._store_piece(index, pattern, mapping, piece, backoff)
        return rejections

    def _store_piece(
        self, index: str, pattern: str, mapping: dict[str, Any], pending: list[bytes], backoff: Backoff
    ) -> list[Rejection]:
        rejections: list[Rejection] = []

        def send_pending() -> None:
            nonlocal pending
            rejected: Counter[str] = Counter()
            try:
                if index not in self._prepared:
                    self._prepare(index, pattern, mapping)
                pending, why = self._bulk(index, pending, rejected)
                rejections.extend(Rejection(count, detail) for detail, count in rejected.items())
                if pending:
                    raise TryLater(why)
            except TryLater:
                self._prepared.clear()  # the cluster may come back empty
                self._templates.clear()
                raise

        backoff.retry(send_pending, on=TryLater)
        return rejections
