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
    "ADSTASH_SCHEDD_JOB_EPOCH_HISTORY": ("false", "jobs' epochs are not read"),
    "ADSTASH_SCHEDD_TRANSFER_EPOCH_HISTORY": ("false", "transfers' epochs are not read"),
}


@dataclass
class Inheritance:
    pools: dict[str, list[str]] = field(default_factory=dict)  # collectors, by a name that may be empty
    interval: int | None = None
    definitions: dict[str, Any] = field(default_factory=dict)  # keys of [definitions]
    folder: str | None = None
    folder_faults: tuple[str, ...] = ()
    taken: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)


def _text(name: str) -> str:
    """Return a setting as condor_gangliad sees it, and untyped: the bindings turn a bad value into the default."""
    htcondor2.param["POOLSTREAM_PROBE"] = f"$({'GANGLIAD.' * (f'GANGLIAD.{name}' in htcondor2.param)}{name})"
    try:
        return str(htcondor2.param.get("POOLSTREAM_PROBE") or "").strip()
    except UnicodeDecodeError as error:
        return bytes(error.object).decode(errors="replace").strip()


def _value(text: str) -> Any:
    """HTCondor takes an expression wherever it takes a number or a boolean."""
    try:
        return classad2.ExprTree(text).eval()
    except (classad2.ClassAdException, ValueError):
        return None


def _whole(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if type(value := _value(text)) not in (int, float) or not least <= value <= 10**9:
            raise ValueError(f"it is not a number from {least} up")
        return int(value)

    return convert


def _boolean(text: str) -> bool:
    if type(value := _value(text)) not in (bool, int):
        raise ValueError("it is neither true nor false")
    return bool(value)


def _constraint(text: str) -> str:
    try:
        load(Definitions(constraint=text))
    except SetupError as error:
        raise ValueError(error.faults[0]) from None
    return text


def _take(found: Inheritance, name: str, key: str, convert: Callable[[str], Any]) -> Any:
    if not (text := _text(name)):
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
    pairs = [entry.partition("/") for entry in text.replace(",", " ").split()]
    if not all(name and address for name, _, address in pairs):
        raise ValueError("each entry must be NAME/ADDRESS")
    return {name: addresses(address) for name, _, address in pairs}


def _pools(found: Inheritance) -> dict[str, list[str]]:
    if several := _take(found, "MONITOR_MULTIPLE_COLLECTORS", "a pool each", _several):
        return dict(several)
    hosts = _take(found, "COLLECTOR_HOST", "collectors", addresses)
    if hosts and (port := _text("COLLECTOR_PORT")) not in ("", "9618"):
        hosts = [host if re.search(r"[:?<]", host) else f"{host}:{port}" for host in hosts]
    return {"": hosts} if hosts else {}


def _take_gangliad(found: Inheritance, folder: str) -> None:
    found.interval = _take(found, "GANGLIAD_INTERVAL", "interval", _whole(1))
    for name, key, convert in (
        ("GANGLIAD_VERBOSITY", "verbosity", _whole(0)),
        ("GANGLIAD_REQUIREMENTS", "constraint", _constraint),
        ("GANGLIAD_PER_EXECUTE_NODE_METRICS", "per_node", _boolean),
    ):
        if (value := _take(found, name, f"definitions.{key}", convert)) is not None:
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


def inherit(with_pools: bool) -> Inheritance:
    found, daemons = Inheritance(), _text("DAEMON_LIST").upper().replace(",", " ").split()
    found.pools = _pools(found) if with_pools else {}
    folder = _text("GANGLIAD_METRICS_CONFIG_DIR")
    # HTCondor's packages put that folder on every host, so by itself it is no sign of a gangliad.
    tuned = _text("GANGLIAD_VERBOSITY") != "0" or _text("GANGLIAD_INTERVAL") != "60" or _text("GANGLIAD_REQUIREMENTS")
    own_files = os.path.isdir(folder) and os.access(folder, os.R_OK) and set(os.listdir(folder)) - {_STOCK_FILE}
    if "GANGLIAD" in daemons or tuned or own_files or _text("GANGLIAD_PER_EXECUTE_NODE_METRICS").lower() != "true":
        _take_gangliad(found, folder)
    else:
        found.left.append("condor_gangliad's settings, since this host's config shows no sign of one")
    for name, (default, instead) in _LEFT.items():
        if (text := _text(name)).lower() not in ("", default):
            found.left.append(f"{name} = {text}: {instead}")
    for daemon, page in (("ADSTASH", "condor_adstash"), ("METRICD", "condor_metricd")):
        if daemon in daemons:
            found.left.append(f"{page}'s settings; docs/moving.md has their counterparts")
    return found
