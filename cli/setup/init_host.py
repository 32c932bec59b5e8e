"""What a host's HTCondor config says of its pool, its condor_gangliad and its condor_adstash."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import classad2
import htcondor2

from poolstream.core.config import Definitions
from poolstream.core.errors import SetupError
from poolstream.core.text import decode
from poolstream.metric_defs.loading import DEFAULT_PACKS, load

_STOCK_FILE = "00_default_metrics"
# Settings with no counterpart: HTCondor's default for each, and what to do instead.
_LEFT = {
    "GANGLIAD_DEFAULT_CLUSTER": ("", "points carry the pool's name; a definition may still set Cluster"),
    "GANGLIAD_DEFAULT_MACHINE": ("", "set Machine in the definitions that need it"),
    "GANGLIAD_DEFAULT_IP": ("", "set IP in the definitions that need it"),
    "GANGLIAD_MIN_METRIC_LIFETIME": ("86400", "a series ends when its ads do"),
    "GANGLIA_SEND_DATA_FOR_ALL_HOSTS": ("false", "every host's points are always sent"),
    "MONITOR_COLLECTOR": ("", "pools are not discovered; add a [pools.NAME] table for each"),
    "ADSTASH_STARTD_HISTORY": ("false", "startds' histories are not read"),
    "ADSTASH_SCHEDD_JOB_EPOCH_HISTORY": ("false", "attempts are read without being asked for"),
    "ADSTASH_SCHEDD_TRANSFER_EPOCH_HISTORY": ("false", "transfers are read without being asked for"),
}


@dataclass
class HostSettings:
    """What `init` takes over from this host. `taken` and `left` tell the user which settings it did and did not."""

    pools: dict[str, list[str]] = field(default_factory=dict)  # collectors, by a name that may be empty
    interval: int | None = None
    definitions: dict[str, Any] = field(default_factory=dict)  # keys of [definitions]
    folder: str | None = None
    folder_faults: tuple[str, ...] = ()
    taken: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)


def _text(name: str) -> str:
    """Return a setting as condor_gangliad sees it, and untyped: the bindings turn a bad value into the default."""
    prefix = "GANGLIAD." if f"GANGLIAD.{name}" in htcondor2.param else ""
    htcondor2.param["POOLSTREAM_PROBE"] = f"$({prefix}{name})"
    try:
        return str(htcondor2.param.get("POOLSTREAM_PROBE") or "").strip()
    except UnicodeDecodeError as error:
        return decode(bytes(error.object)).strip()


def _value(text: str) -> Any:
    """HTCondor takes an expression wherever it takes a number or a boolean."""
    try:
        return classad2.ExprTree(text).eval()
    except (classad2.ClassAdException, ValueError):
        return None


def _whole(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        value = _value(text)
        if type(value) not in (int, float) or not least <= value <= 10**9:
            raise ValueError(f"it is not a number from {least} up")
        return int(value)

    return convert


def _boolean(text: str) -> bool:
    value = _value(text)
    if type(value) not in (bool, int):
        raise ValueError("it is neither true nor false")
    return bool(value)


def _constraint(text: str) -> str:
    try:
        load(Definitions(constraint=text))
    except SetupError as error:
        raise ValueError(error.faults[0]) from None
    return text


def _take(found: HostSettings, name: str, key: str, convert: Callable[[str], Any]) -> Any:
    """Return a setting's value, or None if it is unset or wrong, and note which of those it is."""
    text = _text(name)
    if not text:
        return None
    try:
        value = convert(text)
    except ValueError as error:
        found.left.append(f"{name} = {text}: {error}")
        return None
    found.taken.append(f"{name} = {text}, as {key}")
    return value


def addresses(text: str) -> list[str]:
    hosts = text.replace(",", " ").split()
    if "#" in text:
        raise ValueError("HTCondor reads a # after a value as part of it")
    for host in hosts or [text]:
        if not re.fullmatch(r"<\S+>|([\w.-]+|\[[\w:.%]+\])(:\d+)?(\?\S+)?", host, re.ASCII):
            raise ValueError(f"{host!r} is not HOST or HOST:PORT")
    return hosts


def _several(text: str) -> dict[str, list[str]]:
    pools = {}
    for entry in text.replace(",", " ").split():
        name, _, address = entry.partition("/")
        if not name or not address:
            raise ValueError("each entry must be NAME/ADDRESS")
        pools[name] = addresses(address)
    return pools


def _pools(found: HostSettings) -> dict[str, list[str]]:
    if several := _take(found, "MONITOR_MULTIPLE_COLLECTORS", "a pool each", _several):
        return dict(several)
    hosts = _take(found, "COLLECTOR_HOST", "collectors", addresses)
    if not hosts:
        return {}
    port = _text("COLLECTOR_PORT")
    if port not in ("", "9618"):
        hosts = [host if re.search(r"[:?<]", host) else f"{host}:{port}" for host in hosts]
    return {"": hosts}


def _take_gangliad(found: HostSettings, folder: str) -> None:
    found.interval = _take(found, "GANGLIAD_INTERVAL", "interval", _whole(1))
    for name, key, convert in (
        ("GANGLIAD_VERBOSITY", "verbosity", _whole(0)),
        ("GANGLIAD_REQUIREMENTS", "constraint", _constraint),
        ("GANGLIAD_PER_EXECUTE_NODE_METRICS", "per_node", _boolean),
    ):
        value = _take(found, name, f"definitions.{key}", convert)
        if value is not None:
            found.definitions[key] = value
    if not folder:
        return
    found.folder = os.path.abspath(folder)
    try:
        load(Definitions(paths=[*DEFAULT_PACKS, found.folder], **found.definitions))
        found.taken.append(f"GANGLIAD_METRICS_CONFIG_DIR = {folder}, in definitions.paths")
    except SetupError as error:
        found.folder_faults = error.faults
        found.left += [f"GANGLIAD_METRICS_CONFIG_DIR: {fault}" for fault in error.faults]


def _gangliad_is_tuned() -> bool:
    return (
        _text("GANGLIAD_VERBOSITY") != "0"
        or _text("GANGLIAD_INTERVAL") != "60"
        or _text("GANGLIAD_REQUIREMENTS") != ""
        or _text("GANGLIAD_PER_EXECUTE_NODE_METRICS").lower() != "true"
    )


def _has_own_definitions(folder: str) -> bool:
    """HTCondor's packages put the folder on every host, so with only the stock file it is no sign of a gangliad."""
    if not os.path.isdir(folder) or not os.access(folder, os.R_OK):
        return False
    return any(name != _STOCK_FILE for name in os.listdir(folder))


def read_host_settings(with_pools: bool) -> HostSettings:
    found = HostSettings()
    if with_pools:
        found.pools = _pools(found)
    daemons = _text("DAEMON_LIST").upper().replace(",", " ").split()
    folder = _text("GANGLIAD_METRICS_CONFIG_DIR")
    if "GANGLIAD" in daemons or _gangliad_is_tuned() or _has_own_definitions(folder):
        _take_gangliad(found, folder)
    else:
        found.left.append("condor_gangliad's settings, since this host's config shows no sign of one")
    for name, (default, instead) in _LEFT.items():
        text = _text(name)
        if text.lower() not in ("", default):
            found.left.append(f"{name} = {text}: {instead}")
    for daemon, page in (("ADSTASH", "condor_adstash"), ("METRICD", "condor_metricd")):
        if daemon in daemons:
            found.left.append(f"{page}'s settings; docs/moving.md has their counterparts")
    return found
