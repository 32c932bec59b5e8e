"""Keep an ISM policy for each kind, and keep its indices on that policy.

Each pass compares what is there with what should be, so one that fails or is cut short is finished by the next.
"""

import logging
from typing import Any

from poolstream.core.config_values import FOREVER
from poolstream.sinks.opensearch import periods, schema
from poolstream.sinks.opensearch.client import Client, Refused
from poolstream.sinks.opensearch.config import IndexRetention, OpenSearch
from poolstream.sinks.sink import TryLater

log = logging.getLogger("poolstream")

_ISM = "_plugins/_ism"
_POLICY_ID_KEYS = (
    "index.plugins.index_state_management.policy_id",
    "index.opendistro.index_state_management.policy_id",
    "policy_id",
)


class _NoIsm(Exception):
    """The cluster has no ISM plugin that this user may use."""


def apply_policies(client: Client, settings: OpenSearch) -> bool:
    """Return whether the cluster has ISM. Raise TryLater if any of the work is left undone."""
    problems = []
    for kind in IndexRetention.model_fields:
        try:
            _apply(client, settings, kind)
        except _NoIsm as why:
            log.info("%s, so old indices stay until `poolstream opensearch prune` is run", why)
            return False
        except Refused as refused:  # the other kinds may fare better
            problems.append(f"{settings.index_prefix}-{kind}: {refused}")
    if problems:
        raise TryLater("; ".join(problems)[:600])
    return True


def _apply(client: Client, settings: OpenSearch, kind: str) -> None:
    name = f"{settings.index_prefix}-{kind}"
    retention = getattr(settings.retention, kind)
    stored = _stored_policy(client, name)
    if stored is None and retention == FOREVER:
        return

    policy = _policy(client, settings, kind, retention)
    is_changed = stored is None or stored["policy"]["description"] != policy["description"]
    if stored is None:
        stored = client.call("PUT", f"{_ISM}/policies/{name}", {"policy": policy})
    elif is_changed:
        version = f"if_seq_no={stored['_seq_no']}&if_primary_term={stored['_primary_term']}"
        stored = client.call("PUT", f"{_ISM}/policies/{name}?{version}", {"policy": policy})

    # An index keeps the version of the policy that it began with, and so would still go at the old age.
    outdated = []
    unmanaged = []
    for index, state in _states(client, schema.pattern(settings, kind)).items():
        attached = _attached_policy(state)
        if attached == name and (is_changed or _is_outdated(state, stored)):
            outdated.append(index)
        elif attached is None and retention != FOREVER and _is_of_kind(settings, index, kind):
            unmanaged.append(index)
    failures = _attach(client, "change_policy", outdated, name)
    failures += _attach(client, "add", unmanaged, name)
    if failures:
        raise Refused(TryLater(", ".join(failures)), 200, "")


def _stored_policy(client: Client, name: str) -> Any:
    try:
        return client.call("GET", f"{_ISM}/policies/{name}")
    except Refused as refused:
        if refused.status == 404:
            return None
        if refused.status == 403:
            raise _NoIsm("this user may not manage ISM policies") from None
        if refused.status in (400, 405):
            raise _NoIsm("the cluster takes no ISM policy") from None
        raise


def _policy(client: Client, settings: OpenSearch, kind: str, retention: int) -> dict[str, Any]:
    if retention == FOREVER:
        description = "poolstream keeps these for ever"
        transitions = []
    else:
        # ISM counts from an index's creation, and an index is written to for a whole period after that.
        age = retention + _longest_period(client, settings, kind)
        description = f"poolstream keeps these for {age} s from their creation"
        transitions = [{"state_name": "delete", "conditions": {"min_index_age": f"{age}s"}}]
    return {
        "description": description,
        "default_state": "keep",
        "states": [
            {"name": "keep", "actions": [], "transitions": transitions},
            {"name": "delete", "actions": [{"delete": {}}], "transitions": []},
        ],
        "ism_template": [{"index_patterns": [schema.pattern(settings, kind)], "priority": 100}],
    }


def _longest_period(client: Client, settings: OpenSearch, kind: str) -> int:
    """Indices from an earlier config count too, or a month's would be deleted while it is being written to."""
    try:
        indices = client.indices(schema.pattern(settings, kind))
    except Refused as refused:
        if refused.status != 403:
            raise
        return max(periods.SECONDS.values())
    in_use = {schema.period(settings, kind)}
    for index in indices:
        if dated := periods.parse(settings.index_prefix, index):
            in_use.add(dated.period)
    return max(periods.SECONDS[period] for period in in_use)


def _is_of_kind(settings: OpenSearch, index: str, kind: str) -> bool:
    dated = periods.parse(settings.index_prefix, index)
    return dated is not None and dated.kind == kind


def _states(client: Client, pattern: str) -> dict[str, dict[str, Any]]:
    """Return what ISM knows of each index. Its answer has a total beside them."""
    answer = client.call("GET", f"{_ISM}/explain/{pattern}")
    return {index: state for index, state in answer.items() if isinstance(state, dict)}


def _attached_policy(state: dict[str, Any]) -> str | None:
    for key in _POLICY_ID_KEYS:
        if state.get(key):
            return str(state[key])
    return None


def _is_outdated(state: dict[str, Any], stored: dict[str, Any]) -> bool:
    """ISM shows an index's version of its policy only after its job has run. Until then, a later pass must tell."""
    version = state.get("policy_seq_no")
    return version is not None and version != stored["_seq_no"]


def _attach(client: Client, verb: str, indices: list[str], policy: str) -> list[str]:
    """Return what failed. ISM answers 200 whatever became of each index."""
    failures = []
    for names in client.name_lists(indices):
        answer = client.call("POST", f"{_ISM}/{verb}/{names}", {"policy_id": policy})
        if answer.get("failures"):
            failed = answer.get("failed_indices") or [{"index_name": names, "reason": "no reason was given"}]
            failures += [f"{each.get('index_name')} did not get it ({each.get('reason')})" for each in failed]
    return failures
