"""Delete old indices: by an ISM policy where the cluster has that plugin, and on request where not."""

import logging
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from poolstream.core.config import IndexRetention, OpenSearch
from poolstream.core.config_types import FOREVER
from poolstream.sinks.opensearch import schema
from poolstream.sinks.opensearch.client import Client, Refused

log = logging.getLogger("poolstream")

_PERIOD_SECONDS = {"day": 86400, "month": 31 * 86400}


def _policy(settings: OpenSearch, kind: str, seconds: int) -> dict[str, Any]:
    """ISM counts from an index's creation, and an index is written to for a whole period after that."""
    age = seconds + _PERIOD_SECONDS[schema.period(settings, kind)]
    expiry = [] if seconds == FOREVER else [{"state_name": "delete", "conditions": {"min_index_age": f"{age}s"}}]
    return {
        "description": "poolstream keeps these "
        + ("for ever" if seconds == FOREVER else f"for {age} s from their creation"),
        "default_state": "keep",
        "states": [
            {"name": "keep", "actions": [], "transitions": expiry},
            {"name": "delete", "actions": [{"delete": {}}], "transitions": []},
        ],
        "ism_template": [{"index_patterns": [schema.pattern(settings, kind)], "priority": 100}],
    }


def _apply(client: Client, settings: OpenSearch, kind: str, seconds: int) -> None:
    name, indices, policy = (
        f"{settings.index_prefix}-{kind}",
        schema.pattern(settings, kind),
        _policy(settings, kind, seconds),
    )
    try:
        found = client.call("GET", f"_plugins/_ism/policies/{name}")
    except Refused as refused:
        if refused.status != 404:
            raise
        found = None
    if found["policy"]["description"] == policy["description"] if found else seconds == FOREVER:
        return
    version = f"?if_seq_no={found['_seq_no']}&if_primary_term={found['_primary_term']}" if found else ""
    client.call("PUT", f"_plugins/_ism/policies/{name}{version}", {"policy": policy})
    # An index keeps the version of the policy that it began with, and so would still go at the old age.
    client.call("POST", f"_plugins/_ism/remove/{indices}")
    client.call("POST", f"_plugins/_ism/add/{indices}", {"policy_id": name})


def apply_policies(client: Client, settings: OpenSearch) -> None:
    """Raise TryLater if the cluster can't answer now."""
    try:
        for kind in IndexRetention.model_fields:
            _apply(client, settings, kind, getattr(settings.retention, kind))
    except Refused as refused:
        if refused.status not in (400, 403, 404, 405):
            raise
        why = "this user may not manage ISM policies" if refused.status == 403 else "the cluster takes no ISM policy"
        log.info("%s, so old indices stay until `poolstream opensearch prune` is run", why)


def expired(client: Client, settings: OpenSearch, now: float) -> Iterator[str]:
    """Yield each of our indices whose whole period is beyond its kind's retention."""
    ours = re.compile(rf"{re.escape(settings.index_prefix)}-([a-z_]+)-(\d{{4}})\.(0[1-9]|1[0-2])(?:\.([0-3]\d))?")
    for index in sorted(
        client.call("GET", f"{settings.index_prefix}-*/_settings/index.uuid?expand_wildcards=open,closed")
    ):
        if not (match := ours.fullmatch(index)) or match[1] not in IndexRetention.model_fields:
            continue
        seconds, month = (
            getattr(settings.retention, match[1]),
            datetime(int(match[2]) or 1, int(match[3]), 1, tzinfo=UTC),
        )
        end = month + timedelta(days=int(match[4])) if match[4] else (month + timedelta(days=31)).replace(day=1)
        if seconds != FOREVER and end.timestamp() + seconds <= now:
            yield index
