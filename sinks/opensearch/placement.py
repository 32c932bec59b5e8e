"""Choose the index for each point or document, so that no id is ever in two.

An id is unique only within an index, and the period of a kind's indices can change: with the config, or with a release.
So the indices that exist decide, and the configured period only names a new one. Nothing is remembered between
batches, because other workers, replays and `prune` make and delete indices at any time.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable

from poolstream.core.backoff import Backoff
from poolstream.sinks.opensearch import periods, schema
from poolstream.sinks.opensearch.client import Client, Refused
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.sink import TryLater

log = logging.getLogger("poolstream")

_IDS_A_REQUEST = 5000


class Placement:
    def __init__(self, client: Client, settings: OpenSearch) -> None:
        self._client = client
        self._settings = settings
        self._has_warned = False

    def route(self, kind: str, time: int, actions: Iterable[bytes], backoff: Backoff) -> dict[str, Iterable[bytes]]:
        """Return one day's bulk actions by the index that they go to. Wait until the cluster has answered."""
        configured = schema.index(self._settings, kind, time)
        if kind in schema.ALWAYS_MONTHLY:
            return {configured: actions}
        existing = backoff.retry_step(lambda: self._existing(kind, time), on=TryLater)
        if len(existing) > 1:
            listed = list(actions)  # another try needs them again
            # Each try lists the indices anew, since the last may have failed because one was deleted.
            return backoff.retry_step(lambda: self._route_to(self._existing(kind, time), configured, listed), TryLater)
        return self._route_to(existing, configured, actions)

    def _route_to(self, existing: list[str], configured: str, actions: Iterable[bytes]) -> dict[str, Iterable[bytes]]:
        if not existing:
            self._client.forget(configured)
            return {configured: actions}
        if len(existing) == 1:
            return {existing[0]: actions}
        return self._divide(list(actions), existing)

    def _existing(self, kind: str, time: int) -> list[str]:
        """Return the indices that hold a time, the one with the shortest period first."""
        stem = f"{self._settings.index_prefix}-{kind}"
        candidates = [f"{stem}-{periods.suffix(period, time)}" for period in periods.SECONDS]
        try:
            found = self._client.indices(f"{stem}-{periods.suffix('month', time)}*")
        except Refused as refused:
            if refused.status != 403:
                raise
            self._warn_of_rights(refused)
            return [index for index in candidates if self._takes_a_mapping(index)]
        return [index for index in candidates if index in found]

    def _takes_a_mapping(self, index: str) -> bool:
        """Tell whether an index exists, with a right that every writer has. An empty mapping changes nothing."""
        try:
            self._client.call("PUT", f"{index}/_mapping", {"properties": {}})
        except Refused as refused:
            if refused.status != 404:
                raise
            return False
        return True

    def _divide(self, actions: list[bytes], indices: list[str]) -> dict[str, Iterable[bytes]]:
        """Send each action to where its id is stored, and one with a new id to the first index."""
        ids = [schema.id_of(action) for action in actions]
        homes: dict[str, str] = {}
        for index in indices[1:]:
            for stored_id in self._stored_ids(index, ids):
                homes[stored_id] = index
        divided: dict[str, list[bytes]] = defaultdict(list)
        for action_id, action in zip(ids, actions):
            divided[homes.get(action_id, indices[0])].append(action)
        return dict(divided)

    def _stored_ids(self, index: str, ids: list[str]) -> list[str]:
        stored = []
        for start in range(0, len(ids), _IDS_A_REQUEST):
            asked = {"ids": ids[start : start + _IDS_A_REQUEST]}
            try:
                answer = self._client.call("POST", f"{index}/_mget?_source=false", asked)
            except Refused as refused:
                if refused.status != 403:
                    raise
                self._warn_of_rights(refused)
                return []
            for document in answer["docs"]:
                error = document.get("error")
                if error and error.get("type") == "security_exception":
                    self._warn_of_rights(error.get("reason"))
                    return []
                if error:
                    raise TryLater(f"can't look into {index}: {error.get('type')}: {error.get('reason')}")
                if document["found"]:
                    stored.append(document["_id"])
        return stored

    def _warn_of_rights(self, refusal: object) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "this OpenSearch user may not look at what is stored (%s), so writing is slower, and a day that lies "
                "in two indices can be stored twice; give it the role in compose/opensearch/roles.yml",
                refusal,
            )
