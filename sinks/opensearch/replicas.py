"""Give our indices a replica only where there is a node for it.

On one node, OpenSearch's default replica can never be placed. It keeps the cluster yellow, and counts towards the cap
on shards. The setting goes on each index and not in the template, where it would override a number that a site chose.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from poolstream.sinks.opensearch import periods

if TYPE_CHECKING:
    from poolstream.sinks.opensearch.client import Client

_REPLICAS = "index.number_of_replicas"
_AUTO_EXPAND = "index.auto_expand_replicas"
_BLOCKS_ON_SETTINGS = ("index.blocks.read_only", "index.blocks.metadata")


def fit_replicas(client: "Client", prefix: str) -> None:
    """Change the indices that have the default of one replica. Raise TryLater if the cluster refuses."""
    indices = list(_with_default_replicas(client, prefix))
    if not indices:
        return
    chosen = _templates_with_replicas(client, prefix)
    changing = [index for index in indices if index.rpartition("-")[0] not in chosen]
    for names in client.name_lists(changing):
        client.call("PUT", f"{names}/_settings?ignore_unavailable=true", {_AUTO_EXPAND: "0-1"})


def _with_default_replicas(client: "Client", prefix: str) -> Iterator[str]:
    wanted = ",".join((_REPLICAS, _AUTO_EXPAND, *_BLOCKS_ON_SETTINGS))
    for index, found in client.call("GET", f"{prefix}-*/_settings/{wanted}?flat_settings=true").items():
        settings = found["settings"]
        is_default = settings.get(_REPLICAS) == "1" and _AUTO_EXPAND not in settings
        is_blocked = any(settings.get(block) == "true" for block in _BLOCKS_ON_SETTINGS)
        if is_default and not is_blocked and periods.parse(prefix, index):
            yield index


def _templates_with_replicas(client: "Client", prefix: str) -> set[str]:
    """Return the names of our templates to which the site has added a number of replicas."""
    names = set()
    for template in client.templates(f"{prefix}-*"):
        settings = template["index_template"].get("template", {}).get("settings", {})
        if "number_of_replicas" in settings.get("index", {}):
            names.add(template["name"])
    return names
