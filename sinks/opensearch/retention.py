"""Delete old indices: by ISM policies where the cluster has that plugin, and on request where not."""

import time
from collections.abc import Iterator

from poolstream.core.backoff import QuietLog
from poolstream.core.config_values import FOREVER
from poolstream.sinks.opensearch import periods
from poolstream.sinks.opensearch.client import Client
from poolstream.sinks.opensearch.config import IndexRetention, OpenSearch
from poolstream.sinks.opensearch.policies import apply_policies
from poolstream.sinks.sink import TryLater

_BETWEEN_PASSES = 3600  # seconds


class PolicyKeeper:
    """Applies the ISM policies now and then. Trouble with them never holds up the data."""

    def __init__(self, client: Client, settings: OpenSearch) -> None:
        self._client = client
        self._settings = settings
        self._log = QuietLog()
        self._due = float("-inf")
        self._pause_after_failure = 0

    def apply_if_due(self) -> None:
        if time.monotonic() < self._due:
            return
        try:
            has_ism = apply_policies(self._client, self._settings)
        except TryLater as trouble:
            self._log.warn("ism", f"the ISM policies are not all in force yet, and will be tried again: {trouble}")
            self._due = time.monotonic() + self._pause_after_failure
            self._pause_after_failure = min(2 * self._pause_after_failure + 1, _BETWEEN_PASSES)
            return
        self._pause_after_failure = 0
        self._due = time.monotonic() + _BETWEEN_PASSES if has_ism else float("inf")


def expired(client: Client, settings: OpenSearch, now: float) -> Iterator[str]:
    """Yield each of our indices whose whole period is beyond its kind's retention."""
    for index in client.indices(f"{settings.index_prefix}-*"):
        dated = periods.parse(settings.index_prefix, index)
        if dated is None or dated.kind not in IndexRetention.model_fields:
            continue
        retention = getattr(settings.retention, dated.kind)
        if retention != FOREVER and dated.end + retention <= now:
            yield index
