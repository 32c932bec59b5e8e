"""`poolstream init`: write a first config."""

import logging
import re
import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import TypeAdapter, ValidationError

from poolstream.cli.setup.init_host import HostSettings, addresses, read_host_settings
from poolstream.core.config import Config
from poolstream.core.config_values import Url, Word
from poolstream.core.errors import Failure, SetupError
from poolstream.core.registry import SinkType, sink_types, source_types
from poolstream.core.text import printable
from poolstream.metric_defs.loading import DEFAULT_PACKS

log = logging.getLogger("poolstream")

_NO_COLLECTOR = "this host's HTCondor config has no COLLECTOR_HOST"


@dataclass(frozen=True)
class InitOptions:
    collectors: tuple[str, ...]
    pool: str | None
    endpoints: dict[str, str | None]  # by sink
    brokers: tuple[str, ...]


def _checked(option: str, kind: Any, value: Any) -> Any:
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as invalid:
        raise SetupError(f"{option}: {invalid.errors()[0]['msg'].removeprefix('Value error, ')}") from None


def _hosts(option: str, given: tuple[str, ...]) -> list[str]:
    try:
        hosts = []
        for text in given:
            hosts += addresses(text)
        return hosts
    except ValueError as error:
        raise SetupError(f"{option}: {error}") from None


def _toml(value: Any) -> str:
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return tomlkit.string(value, literal=True).as_string()  # an expression reads better without backslashes
    return str(tomlkit.item(value).as_string())


def _setting(name: str, value: Any, example: Any, remark: str) -> str:
    """Return a key's line. With no value it is commented out, and shows the example."""
    line = f"# {name} = {_toml(example)}" if value is None else f"{name} = {_toml(value)}"
    return f"{line:39} # {remark}"


def _pool_name(text: str) -> str:
    """Make a valid name of a pool from a label or a collector's address."""
    host = re.split(r"[:?]", text.strip("<>"))[0]
    name = re.sub(r"[^\w.-]+", "-", host, flags=re.ASCII).strip("_.-")
    return name[:100] or "pool"


def _pool(name: str, collectors: list[str], interval: int | None, with_examples: bool) -> str:
    table = tomlkit.key(["pools", name]).as_string()
    text = f"""
[{table}]
{_setting("collectors", collectors, None, "redundant ones, in the order to try them")}
{_setting("interval", interval, 60, "seconds between polls")}
# token = {{ file = "pool.token" }}       # an IDTOKEN with READ rights, if the pool asks for one
whole_interval = "15m"                  # so that a later definition can read any attribute
# With that, every attribute of every slot leaves the pool, not only those in use. Claim ids and keys still don't.
# attributes = "all"                    # whole ads at every poll

# The queues, the finished jobs and their attempts. Remove this table to leave the schedds alone.
[{table}.schedds]
# interval = "5m"
whole_interval = "1h"                   # also makes finished jobs whole, and a few idle ones at each poll
# With that, users' commands, arguments, paths and own attributes leave the pool. Their environments don't.
# epochs = false                        # no attempts; a schedd has them if JOB_EPOCH_HISTORY is set there
# exclude = ["*.elsewhere.org"]         # schedds that flock in, and are polled in their own pool
"""
    if with_examples:
        text += "".join(source_type.example.format(table=table) for source_type in source_types())
    return text


def _definitions(host: HostSettings) -> str:
    given = host.definitions
    folder = ""
    if host.folder_faults:
        folder = f"\n    # {printable(_toml(host.folder))},    # it did not load; `poolstream defs check` says why"
    elif host.folder:
        folder = f"\n    {_toml(host.folder)},    # condor_gangliad's"
    return f"""
[definitions]
paths = [
    {", ".join(map(_toml, DEFAULT_PACKS))},    # `top` and the dashboards read these{folder}
]
{_setting("verbosity", given.get("verbosity"), 0, "apply definitions up to this Verbosity")}
{_setting("per_node", given.get("per_node"), True, "false gives no points about single execute hosts")}
{_setting("constraint", given.get("constraint"), 'Machine =!= "test"', "use only these ads, in the default packs too")}
"""


def _optional_table(name: str, key: str, value: Any, example: Any, *comments: str) -> str:
    """Return a table with one key. With no value, all of it is commented out and shows the example."""
    lines = [f"[{name}]", f"{key} = {_toml(value or example)}"]
    if not value:
        lines = [f"# {line}" for line in lines]
    lines += [f"# {comment}" for comment in comments]
    return "\n".join(lines)


def _sink_table(sink_type: SinkType, endpoint: str | None) -> str:
    first_line, *more = sink_type.example
    [(key, example)] = tomllib.loads(first_line).items()
    value = example if sink_type.is_default else endpoint
    return _optional_table(f"sinks.{sink_type.name}", key, value, example, *more)


def _config_text(host: HostSettings, pools: dict[str, list[str]], options: InitOptions) -> str:
    """Most of the file is comments, so it is a template. tomlkit writes each value and each pool's key in it."""
    with_examples = [sink_type for sink_type in sink_types().values() if sink_type.example]
    sinks = "\n\n".join(_sink_table(sink_type, options.endpoints.get(sink_type.name)) for sink_type in with_examples)
    sasl = 'sasl = { username = "poolstream", password = { file = "kafka.password" } }'
    tables = ""
    for number, (name, collectors) in enumerate(pools.items()):
        tables += _pool(name, collectors, host.interval, with_examples=number == 0)
    return f"""\
# poolstream's config. docs/configuration.md has every key, and `poolstream doctor` tries this file.
# Paths are relative to this file. A pool's name is in every result, so settle it before anything is stored.
{tables}{_definitions(host)}
# Where results go. With no sink, `poolstream run` prints them.
{sinks}

# `poolstream run --serve` shows the archive at http://127.0.0.1:8780/.
# [serve]
# name = "Campus HTC"

# Kafka is for many pools, polled from many hosts. `poolstream run` does without it.
{_optional_table("kafka", "brokers", _hosts("--kafka", options.brokers), ["localhost:9092"], sasl)}
"""


def _why_no_collector(host: HostSettings) -> str:
    for line in host.left:
        if line.startswith("COLLECTOR_HOST"):
            return line
    return _NO_COLLECTOR


def _pools(host: HostSettings, options: InitOptions) -> dict[str, list[str]]:
    """Return each pool's collectors, by the name that it gets in the config."""
    found = host.pools or {"": _hosts("--collector", options.collectors)}
    if not all(found.values()):
        raise SetupError(f"{_why_no_collector(host)}; give --collector HOST")
    if options.pool is not None and len(found) > 1:
        raise SetupError("MONITOR_MULTIPLE_COLLECTORS names several pools; leave --pool out, or give --collector too")
    pools: dict[str, list[str]] = {}
    for label, collectors in found.items():
        name = _pool_name(label or collectors[0]) if options.pool is None else _checked("--pool", Word, options.pool)
        if name in pools:
            name = f"{name[:90]}-{len(pools) + 1}"
        pools[name] = collectors
    return pools


def _write(path: str, data: bytes, force: bool) -> None:
    try:
        with Path(path).open("wb" if force else "xb") as file:
            file.write(data)
    except FileExistsError:
        raise SetupError(f"{path} exists, and is left as it is; name another file, or give --force") from None
    except OSError as error:
        raise Failure(f"can't write {path}: {error.strerror}") from None


def init(path: str, options: InitOptions, force: bool) -> None:
    for name, endpoint in options.endpoints.items():
        _checked(f"--{name}", Url | None, endpoint)
    host = read_host_settings(with_pools=not options.collectors)
    text = _config_text(host, _pools(host, options), options)
    Config.model_validate(tomllib.loads(text))  # a fault here is ours, and must not reach the file
    if path == "-":
        print(text, end="")
    else:
        _write(path, text.encode(errors="replace"), force)
    for line in host.taken:
        log.info("took %s", line)
    for line in host.left:
        log.info("did not take %s", line)
    if path != "-":
        log.info("wrote %s; next: poolstream doctor %s", path, shlex.quote(path))
