"""Points and documents into OpenSearch."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain

from poolstream.core import config
from poolstream.core.backoff import Backoff, QuietLog
from poolstream.core.config.attribute_lists import attribute_lists
from poolstream.core.config_values import DAY
from poolstream.core.documents import EPOCH_GAP, GAP_TYPES, HISTORY_GAP, DocumentBatch
from poolstream.core.points import Batch
from poolstream.core.workflows.document_types import WORKFLOW_TYPES
from poolstream.sinks.opensearch import schema
from poolstream.sinks.opensearch.client import Client
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.opensearch.placement import Placement
from poolstream.sinks.opensearch.retention import PolicyKeeper
from poolstream.sinks.sink import Rejection, Sink, exported_to


class OpenSearchSink(Sink):
    """Stores each point and document under a stable id, so that writing it again changes nothing."""

    name = "opensearch"
    takes_documents = True

    def __init__(self, settings: OpenSearch, documents: config.Documents | None = None) -> None:
        self.settings = settings
        self.client = Client(settings)
        gaps = {HISTORY_GAP: GAP_TYPES, EPOCH_GAP: GAP_TYPES}
        lists = attribute_lists(documents or config.Documents()) | gaps | WORKFLOW_TYPES
        self._mappings = {kind: schema.document_mapping(kind, attributes) for kind, attributes in lists.items()}
        self._mappings["metrics"] = schema.metrics_mapping(settings)
        self._placement = Placement(self.client, settings)
        self._policies = PolicyKeeper(self.client, settings)
        self._log = QuietLog()
        self.max_reject_share = settings.max_reject_share

    def wanted(self, batch: Batch) -> Batch:
        return exported_to(self.name, super().wanted(batch))

    def _store(self, kind: str, by_day: Mapping[int, Iterable[bytes]], backoff: Backoff) -> list[Rejection]:
        by_index: dict[str, list[Iterable[bytes]]] = defaultdict(list)
        for day, actions in by_day.items():
            for index, some in self._placement.route(kind, day * DAY, actions, backoff).items():
                by_index[index].append(some)
        pattern = schema.pattern(self.settings, kind)
        rejections = []
        for index, groups in by_index.items():
            rejections += self.client.store(index, pattern, self._mappings[kind], chain(*groups), backoff)
        self._policies.apply_if_due()
        return rejections

    def send(self, batch: Batch, backoff: Backoff) -> list[Rejection]:
        return self._store("metrics", {batch.time // DAY: schema.point_actions(batch)}, backoff)

    def send_documents(self, batch: DocumentBatch, backoff: Backoff) -> list[Rejection]:
        if batch.kind not in self._mappings or batch.kind == "metrics":
            return [Rejection(batch.size(), f"this release knows no documents of the kind {batch.kind}")]
        by_day = defaultdict(list)
        for document in batch.documents:
            filed = document.time if batch.filed is None else batch.filed
            by_day[filed // DAY].append(schema.document_action(batch, document))
        rejections = self._store(batch.kind, by_day, backoff)
        if self.client.not_created > self.documents_left:
            self.documents_left = self.client.not_created
            self._log.warn(
                (batch.pool, batch.kind),
                f"{batch.pool}: stored {batch.kind} documents are left as they are, since the ads to replace them "
                f"lack {', '.join(batch.lacking)[:300]}; {self.documents_left} documents so far",
            )
        return rejections


def make_sink(settings: OpenSearch, whole_config: config.Config) -> Sink:
    return OpenSearchSink(settings, whole_config.documents)
