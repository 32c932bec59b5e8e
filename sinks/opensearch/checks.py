"""What `doctor` tries of OpenSearch. It stores nothing."""

from collections.abc import Iterator
from typing import Any

from poolstream.core.config_values import FOREVER
from poolstream.core.findings import Finding
from poolstream.core.units import gigabytes
from poolstream.sinks.opensearch.client import Client, Refused
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.sink import TryLater

_SUBJECT = "sinks/opensearch"
_FULL = 0.85  # of a disk, OpenSearch's first watermark; and of the cap on shards
_SHARD_CAP = "cluster.max_shards_per_node"


def _shards_per_node(settings: Any) -> int:
    for level in ("transient", "persistent", "defaults"):
        if _SHARD_CAP in settings[level]:
            return int(settings[level][_SHARD_CAP])
    return 1000


def _cluster(health: Any, nodes: Any, settings: Any) -> Iterator[Finding]:
    if health["status"] == "red":
        yield Finding("failed", _SUBJECT, "the cluster's health is red", "GET _cluster/allocation/explain says why")
    for node in nodes:
        if int(node.get("disk.percent") or 0) >= 100 * _FULL:
            problem = f"the disk of {node['node']} is {node['disk.percent']}% full; by default, writes stop at 95%"
            yield Finding("warning", _SUBJECT, problem, "add disk, or shorten sinks.opensearch.retention")
    shards = health["active_shards"] + health["unassigned_shards"]
    cap = _shards_per_node(settings) * health["number_of_data_nodes"]
    if shards >= _FULL * cap:
        fix = (
            'run `poolstream opensearch prune`, drop index_period = "day", shorten the retention, '
            f"or raise {_SHARD_CAP}"
        )
        yield Finding("failed" if shards >= cap else "warning", _SUBJECT, f"{shards} of {cap} shards are in use", fix)


def _try_cluster(settings: OpenSearch) -> Iterator[Finding]:
    client = Client(settings.model_copy(update={"timeout": min(settings.timeout, 15)}))

    def optional(path: str) -> Any:
        """Return None if the request is refused: the sink needs no right on the cluster, and no plugin."""
        try:
            return client.call("GET", path)
        except Refused as refused:
            if refused.status not in (400, 403, 404, 405):
                raise
            return None

    about = optional("")
    if about is None:  # then it must at least know our indices
        client.call("GET", f"{settings.index_prefix}-*/_mapping?filter_path=*.mappings._meta")
    elif not (isinstance(about, dict) and isinstance(about.get("version"), dict)):
        raise TryLater("what answers is not OpenSearch")
    version = f", version {about['version'].get('number')}" if about else ""
    health = optional("_cluster/health")
    nodes = optional("_cat/allocation?format=json&bytes=b")
    free = ""
    if nodes:
        free_bytes = sum(int(node.get("disk.avail") or 0) for node in nodes)
        free = f", {gigabytes(free_bytes / 1e9)} GB free"
    yield Finding("ok", _SUBJECT, f"{settings.endpoint} answers{version}{free}; the right to write is not tried")
    limits = optional("_cluster/settings?include_defaults&flat_settings") if health else None
    if limits:
        yield from _cluster(health, nodes or [], limits)
    else:
        yield Finding("skipped", _SUBJECT, "this user may not see the cluster's health")
    if settings.index_period == "day" and settings.retention.metrics == FOREVER:
        problem = "points are kept for ever and take a shard every day, so a node's cap on shards will be reached"
        yield Finding("warning", _SUBJECT, problem, "remove index_period, or set sinks.opensearch.retention.metrics")
    if optional("_plugins/_ism/policies?size=1") is None:
        problem = "old indices won't be deleted, as there is no ISM plugin that this user may use"
        yield Finding("warning", _SUBJECT, problem, "run `poolstream opensearch prune` daily")


def check(settings: OpenSearch) -> Iterator[Finding]:
    try:
        yield from _try_cluster(settings)
    except TryLater as trouble:
        fix = "see that it runs, and check sinks.opensearch.endpoint, tls and the credentials"
        yield Finding("failed", _SUBJECT, f"{settings.endpoint}: {trouble}", fix)
