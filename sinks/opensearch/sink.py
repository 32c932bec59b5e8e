"""Points as OpenSearch documents."""

from poolstream.core.backoff import Backoff
from poolstream.core.config import OpenSearch
from poolstream.core.points import Batch
from poolstream.sinks.opensearch import schema
from poolstream.sinks.opensearch.client import Client
from poolstream.sinks.sink import Rejection, Sink, exported_to


class OpenSearchSink(Sink):
    name = "opensearch"

    def __init__(self, settings: OpenSearch) -> None:
        self.settings, self.client = settings, Client(settings)
        self._mapping = schema.metrics_mapping(settings)

    def wanted(self, batch: Batch) -> Batch:
        return exported_to(self.name, super().wanted(batch))

    def send(self, batch: Batch, backoff: Backoff) -> list[Rejection]:
        index, pattern = schema.metrics_index(self.settings, batch.time), schema.metrics_pattern(self.settings)
        return self.client.store(index, pattern, self._mapping, schema.point_actions(batch), backoff)
