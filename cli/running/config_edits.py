"""Which edits of the config a running process does not follow. SIGHUP reloads only `[definitions]`."""

import os
from collections.abc import Iterator
from typing import Any

from poolstream.core.config import SHIPPED_PROFILES, Config
from poolstream.core.config_values import Secret, Section, Tls

Table = dict[str, Any]


def _version_of(path: str) -> tuple[int, int] | None:
    """The file is not opened, since it may hold another role's secret."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _files_of(key: str, value: object) -> Iterator[tuple[str, str | None]]:
    """Yield the key and path of each secret and TLS file in a part of the config."""
    if isinstance(value, Secret):
        yield key, value.file
    elif isinstance(value, Tls):
        for name in ("ca_file", "cert_file", "key_file"):
            yield f"{key}.{name}", getattr(value, name)
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _files_of(f"{key}.{name}", inner)
    elif isinstance(value, Section):
        yield from _files_of(key, vars(value))


def _files_read_at_start(config: Config) -> dict[str, str]:
    """A pool's token and a catalog's certificates are not among them: each poll reads those anew."""
    files = [*_files_of("kafka", config.kafka), *_files_of("sinks", config.sinks)]
    for name, pool in config.pools.items():
        files += _files_of(f"pools.{name}.pseudonym_key", pool.pseudonym_key)
    if config.documents.profile not in SHIPPED_PROFILES:
        files.append(("documents.profile", config.documents.profile))
    return {key: path for key, path in files if path}


def _differences(old: Table, new: Table, prefix: str = "") -> Iterator[str]:
    """Yield the keys that differ. Their values stay out of the log, since a header may be a secret."""
    for name in dict.fromkeys([*old, *new]):
        key = prefix + name
        before = old.get(name)
        after = new.get(name)
        if before == after:
            continue
        if before is None:
            yield f"{key} (added)"
        elif after is None:
            yield f"{key} (removed)"
        elif isinstance(before, dict):
            yield from _differences(before, after, f"{key}.")
        else:
            yield key


class StartingConfig:
    """The config as it was when the process started."""

    def __init__(self, config: Config) -> None:
        self._tables = config.model_dump(exclude={"definitions"})
        self._files = _files_read_at_start(config)
        self._versions = {key: _version_of(path) for key, path in self._files.items()}

    def edits_needing_restart(self, edited: Config) -> list[str]:
        edits = list(_differences(self._tables, edited.model_dump(exclude={"definitions"})))
        for key, path in _files_read_at_start(edited).items():
            if self._files.get(key) == path and self._versions[key] != _version_of(path):
                edits.append(f"{key} (its file has changed)")
        return edits
