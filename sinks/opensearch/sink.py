"""Points and documents into OpenSearch."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from poolstream.core import config
from poolstream.core.attribute_lists import attribute_lists
from poolstream.core.backoff import Backoff
from poolstream.core.config import DAY, OpenSearch
from poolstream.core.documents import GAP_TYPES, HISTORY_GAP, Documents
from poolstream.core.points import Batch
from poolstream.core.workflows.document_types import WORKFLOW_TYPES
from poolstream.sinks.opensearch import schema
from poolstream.sinks.opensearch.client import Client
from poolstream.sinks.opensearch.retention import apply_policies
from poolstream.sinks.sink import Rejection, Sink, TryLater, exported_to


class OpenSearchSink(Sink):
    name, takes_documents = "opensearch", True

    def __init__(self, settings: OpenSearch, documents: config.Documents | None = None) -> None:
        self.settings, self.client = settings, Client(settings)
        lists = attribute_lists(documents or config.Documents()) | {HISTORY_GAP: GAP_TYPES} | WORKFLOW_TYPES
        self._mappings = {kind: schema.document_mapping(attributes) for kind, attributes in lists.items()}
        self._mappings["metrics"] = schema.metrics_mapping(settings)
        self._has_policies = False

    def wanted(self, batch: Batch) -> Batch:
        return exported_to(self.name, super().wanted(batch))

    def _store(self, kind: str, index: str, actions: Iterable[bytes], backoff: Backoff) -> list[Rejection]:
        rejections = self.client.store(
            index, schema.pattern(self.settings, kind), self._mappings[kind], actions, backoff
        )
        self._set_retention()
        return rejections

    def send(self, batch: Batch, backoff: Backoff) -> list[Rejection]:
        return self._store(
            "metrics", schema.index(self.settings, "metrics", batch.time), schema.point_actions(batch), backoff
        )

    def send_documents(self, batch: Documents, backoff: Backoff) -> list[Rejection]:
        if batch.kind not in self._mappings or batch.kind == "metrics":
            return [Rejection(batch.size(), f"this release knows no documents of the kind {batch.kind}")]
        actions, index_of = defaultdict(list), cache(lambda day: schema.index(self.settings, batch.kind, day * DAY))
        for document in batch.documents:
            filed = document.time if batch.filed is None else batch.filed
            actions[index_of(filed // DAY)].append(schema.document_action(batch, document))
        return [
            rejection for index, some in actions.items() for rejection in self._store(batch.kind, index, some, backoff)
        ]

    def _set_retention(self) -> None:
        """Trouble with the policies never holds up the data: the next batch tries again."""
        if not self._has_policies:
            with suppress(TryLater):
                apply_policies(self.client, self.settings)
                self._has_policies = True
