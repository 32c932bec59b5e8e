"""From the config to the sources, sinks and folders that it names."""

import fcntl
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name

from poolstream.cli.running.runtime import need_central
from poolstream.core.config import Config
from poolstream.core.errors import SetupError, nearest
from poolstream.core.raw import EPOCHS, HISTORY
from poolstream.core.registry import sink_types, source_types
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers import open_files
from poolstream.producers.child import limit_children
from poolstream.producers.context import SourceContext, make_pool_sources
from poolstream.producers.outbox.pseudonyms import Pseudonymous, Pseudonyms
from poolstream.producers.poll import Source
from poolstream.sinks.sink import Sink


def check_pools(config: Config, names: Sequence[str]) -> None:
    for name in names:
        if name not in config.pools:
            close = nearest(name, config.pools)
            hint = f"; did you mean {close}?" if close else ""
            raise SetupError(f"the config has no pool {name}{hint}")


def _pool_sources(context: SourceContext) -> list[Source]:
    settings = context.settings
    sources = make_pool_sources(context)
    has_a_key = any(getattr(settings, source_type.key) for source_type in source_types())
    if not has_a_key and not settings.own_topic:  # a pool with its own topic may be polled by another host
        # Schedds are left out, as they are found through the collectors.
        keys = [source_type.key for source_type in source_types() if source_type.key != "schedds"]
        *others, last = dict.fromkeys(keys)
        raise SetupError(f"pools.{context.pool}: give its {', '.join(others)} or {last}")
    if sources and settings.pseudonym_key:
        pseudonyms = Pseudonyms(settings.pseudonym_key.read())
        return [Pseudonymous(source, pseudonyms) for source in sources]
    return sources


def make_sources(config: Config, rules: Callable[[], Ruleset], folder: Path, only: Sequence[str] = ()) -> list[Source]:
    """Return the sources of all pools, or of those in `only`. They keep their checkpoints in `folder`."""
    check_pools(config, only)
    is_archived = any(sink_types()[name].reads_raw for name in config.sinks.configured())
    sources: list[Source] = []
    for name, settings in config.pools.items():
        if name in only or not only:
            sources += _pool_sources(SourceContext(name, settings, rules, folder, is_archived))
    if not sources:
        raise SetupError('the config has nothing to poll; add a table such as [pools.north] with collectors = ["HOST"]')
    return sources


def make_sink(config: Config, name: str) -> Sink:
    sink_type = sink_types()[name]
    need_central(f"the {name} sink", sink_type.libraries)
    settings = config.sinks.table(name)
    if settings is None:
        raise SetupError(f"the config has no [sinks.{name}] table")
    sink: Sink = resolve_name(sink_type.make)(settings, config)
    return sink


def state_folder(config_path: str, config: Config) -> Path:
    """Return the folder that the config names, else systemd's, else one of the user's that is this config's alone."""
    from_systemd = os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
    given = config.producer.state_folder or from_systemd
    if given:
        return Path(given)
    path = Path(config_path).absolute()
    home = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
    path_hash = hashlib.blake2b(os.fsencode(path), digest_size=4).hexdigest()
    return home / "poolstream" / f"{path.stem}-{path_hash}"


def describe_sources(sources: Sequence[Source]) -> str:
    return ", ".join(f"{source.pool}/{source.name}" for source in sources)


def fit_open_files(sources: Sequence[Source]) -> None:
    """Raise the limit on open files, and allow as many queries at once as fit under it."""
    pools = {source.pool for source in sources}
    tailed_files = [source for source in sources if source.name.startswith((f"{HISTORY}@", f"{EPOCHS}@"))]
    limit = open_files.raise_limit()
    limit_children(open_files.queries_that_fit(limit, len(pools), len(tailed_files)))


def lock_pool(folder: Path, pool: str, needed: bool = True) -> None:
    """Hold a pool's state for the life of this process. Unless it is `needed`, the folder may be unusable."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(folder / f"{pool}.lock", os.O_CREAT | os.O_RDWR, 0o600)  # never closed, which would release it
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SetupError(
            f"another process polls {pool} with {folder}; give each its own producer.state_folder"
        ) from None
    except OSError as error:
        if needed:
            raise SetupError(f"can't use {folder} for state: {error.strerror}; set producer.state_folder") from None
