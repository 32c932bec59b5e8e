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
from poolstream.core.raw import HISTORY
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
            raise SetupError(f"the config has no pool {name}" + (f"; did you mean {close}?" if close else ""))


def _pool_sources(context: SourceContext) -> list[Source]:
    settings = context.settings
    sources = make_pool_sources(context)
    has_a_key = any(getattr(settings, source_type.key) for source_type in source_types())
    if not has_a_key and not settings.own_topic:  # with that, it may be named at the centre alone
        *others, last = dict.fromkeys(t.key for t in source_types() if t.key != "schedds")
        raise SetupError(f"pools.{context.pool}: give its {', '.join(others)} or {last}")
    if sources and settings.pseudonym_key:
        pseudonyms = Pseudonyms(settings.pseudonym_key.read())
        return [Pseudonymous(source, pseudonyms) for source in sources]
    return sources


def make_sources(config: Config, rules: Callable[[], Ruleset], folder: Path, only: Sequence[str] = ()) -> list[Source]:
    check_pools(config, only)
    sources: list[Source] = []
    for name, settings in config.pools.items():
        if name in only or not only:
            sources += _pool_sources(SourceContext(name, settings, rules, folder))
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
    if given := config.producer.state_folder or os.environ.get("STATE_DIRECTORY", "").partition(":")[0]:
        return Path(given)
    path = Path(config_path).absolute()
    home = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
    return home / "poolstream" / f"{path.stem}-{hashlib.blake2b(os.fsencode(path), digest_size=4).hexdigest()}"


def describe_sources(sources: Sequence[Source]) -> str:
    return ", ".join(f"{source.pool}/{source.name}" for source in sources)


def fit_open_files(sources: Sequence[Source]) -> None:
    pools = {source.pool for source in sources}
    tailed_files = [source for source in sources if source.name.startswith(f"{HISTORY}@")]
    limit_children(open_files.queries_that_fit(open_files.raise_limit(), len(pools), len(tailed_files)))


def lock_pool(folder: Path, pool: str, needed: bool = True) -> None:
    """Hold a pool's state for the life of this process. Unless it is `needed`, the folder may be unusable."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        fcntl.flock(os.open(folder / f"{pool}.lock", os.O_CREAT | os.O_RDWR, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SetupError(
            f"another process polls {pool} with {folder}; give each its own producer.state_folder"
        ) from None
    except OSError as error:
        if needed:
            raise SetupError(f"can't use {folder} for state: {error.strerror}; set producer.state_folder") from None
