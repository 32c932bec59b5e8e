"""Try each sink without storing anything."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from poolstream.cli.printing import gigabytes
from poolstream.cli.running.runtime import has_central, how_to_add_central
from poolstream.core.config import Config, File, OpenSearch, Otlp
from poolstream.core.config_values import FOREVER
from poolstream.core.errors import Failure
from poolstream.core.findings import Finding, why_unwritable
from poolstream.sinks.sink import TooLarge, TryLater

_SUBJECT = "sinks/opensearch"
_FULL = 0.85  # of a disk, OpenSearch's first watermark; and of the cap on shards


def _cluster(health: Any, nodes: Any, settings: Any) -> Iterator[Finding]:
    if health["status"] == "red":
        yield Finding("failed", _SUBJECT, "the cluster's health is red", "GET _cluster/allocation/explain says why")
    for node in nodes:
        if int(node.get("disk.percent") or 0) >= 100 * _FULL:
            problem = f"the disk of {node['node']} is {node['disk.percent']}% full; by default, writes stop at 95%"
            yield Finding("warning", _SUBJECT, problem, "add disk, or shorten sinks.opensearch.retention")
    key = "cluster.max_shards_per_node"
    per_node = next((settings[at][key] for at in ("transient", "persistent", "defaults") if key in settings[at]), 1000)
    shards, cap = health["active_shards"] + health["unassigned_shards"], int(per_node) * health["number_of_data_nodes"]
    if shards >= _FULL * cap:
        fix = f'run `poolstream opensearch prune`, drop index_period = "day", shorten the retention, or raise {key}'
        yield Finding("failed" if shards >= cap else "warning", _SUBJECT, f"{shards} of {cap} shards are in use", fix)


def _opensearch(settings: OpenSearch) -> Iterator[Finding]:
    from poolstream.sinks.opensearch.client import Client, Refused

    client = Client(settings.model_copy(update={"timeout": min(settings.timeout, 15)}))

    def optional(path: str) -> Any:
        """The sink needs no right on the cluster, and no plugin."""
        try:
            return client.call("GET", path)
        except Refused as refused:
            if refused.status not in (400, 403, 404, 405):
                raise
            return None

    if (about := optional("")) is None:  # then it must at least know our indices
        client.call("GET", f"{settings.index_prefix}-*/_mapping?filter_path=*.mappings._meta")
    elif not (isinstance(about, dict) and isinstance(about.get("version"), dict)):
        raise TryLater("what answers is not OpenSearch")
    version = f", version {about['version'].get('number')}" if about else ""
    health, nodes = optional("_cluster/health"), optional("_cat/allocation?format=json&bytes=b")
    free = f", {gigabytes(sum(int(node.get('disk.avail') or 0) for node in nodes) / 1e9)} GB free" if nodes else ""
    yield Finding("ok", _SUBJECT, f"{settings.endpoint} answers{version}{free}; the right to write is not tried")
    if health and (limits := optional("_cluster/settings?include_defaults&flat_settings")):
        yield from _cluster(health, nodes or [], limits)
    else:
        yield Finding("skipped", _SUBJECT, "this user may not see the cluster's health")
    if settings.index_period == "day" and settings.retention.metrics == FOREVER:
        problem = "points are kept for ever and take a shard every day, so a node's cap on shards will be reached"
        yield Finding("warning", _SUBJECT, problem, "remove index_period, or set sinks.opensearch.retention.metrics")
    if optional("_plugins/_ism/policies?size=1") is None:
        problem = "old indices won't be deleted, as there is no ISM plugin that this user may use"
        yield Finding("warning", _SUBJECT, problem, "run `poolstream opensearch prune` daily")


def _otlp(config: Otlp) -> Iterator[Finding]:
    from poolstream.sinks.otlp import transport
    from poolstream.sinks.otlp.prometheus_checks import failed_writes, fix_for_prometheus
    from poolstream.sinks.otlp.settings import resolve

    settings = resolve(config.model_copy(update={"timeout": min(config.timeout or 15, 15)}), os.environ)
    try:
        (transport.over_grpc if settings.protocol == "grpc" else transport.over_http)(settings)(b"")
    except (TryLater, TooLarge, transport.Refused) as trouble:
        fix = (
            "check sinks.otlp.endpoint and protocol; by custom, HTTP is on port 4318 and gRPC on 4317, "
            "and Prometheus takes only HTTP, at http://HOST:9090/api/v1/otlp"
        )
        if str(trouble).startswith("HTTP "):  # something answers there
            fix = fix_for_prometheus(settings) or fix
        yield Finding("failed", "sinks/otlp", f"{settings.url}: {trouble}", fix)
    else:
        yield Finding("ok", "sinks/otlp", f"{settings.url} takes an empty request over {settings.protocol}")
        if finding := failed_writes(settings):
            yield finding


def _file(settings: File) -> Iterator[Finding]:
    if settings.path is None:
        yield Finding("ok", "sinks/file", "standard output")
        return
    path = Path(settings.path)
    if why := why_unwritable(path, is_folder=False) if os.path.isdir(path.parent) else f"{path.parent} is no folder":
        yield Finding("failed", "sinks/file", why, "check sinks.file.path")
    else:
        yield Finding("ok", "sinks/file", f"{path} can be written")


def check_sink(config: Config, name: str) -> Iterator[Finding]:
    subject, settings = f"sinks/{name}", getattr(config.sinks, name)
    if name != "file" and not has_central():
        # With Kafka this may be a producer's host, which needs no sink. Without, `run` will need it here.
        fix = f"if the sink is to run on this host, {how_to_add_central()}"
        yield Finding("skipped" if config.kafka else "failed", subject, "it needs the extra `central`", fix)
        return
    try:
        yield from _file(settings) if name == "file" else _otlp(settings) if name == "otlp" else _opensearch(settings)
    except TryLater as trouble:
        fix = f"see that it runs, and check sinks.{name}.endpoint, tls and the credentials"
        yield Finding("failed", subject, f"{settings.endpoint}: {trouble}", fix)
    except Failure as failure:
        yield Finding("failed", subject, str(failure), f"check [sinks.{name}]")
