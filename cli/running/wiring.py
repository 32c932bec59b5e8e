"""From the config to the sources, sinks and folders that it names."""

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from poolstream.cli.running.runtime import need_central
from poolstream.core.config import Config, Pool
from poolstream.core.errors import SetupError, nearest
from poolstream.core.raw import HISTORY
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers import open_files
from poolstream.producers.child import limit_children
from poolstream.producers.files import FileSource
from poolstream.producers.files.followed import FollowedFiles
from poolstream.producers.htcondor.collector import CollectorSource
from poolstream.producers.htcondor.history import HistorySource
from poolstream.producers.htcondor.history_file import HistoryFileSource
from poolstream.producers.htcondor.queues import QueueSource
from poolstream.producers.htcondor.schedds import ScheddPoller
from poolstream.producers.outbox.pseudonyms import Pseudonymous, Pseudonyms
from poolstream.producers.poll import Source
from poolstream.sinks.file.sink import JsonLinesSink
from poolstream.sinks.sink import Sink


def check_pools(config: Config, names: Sequence[str]) -> None:
    for name in names:
        if name not in config.pools:
            close = nearest(name, config.pools)
            raise SetupError(f"the config has no pool {name}" + (f"; did you mean {close}?" if close else ""))


def _pool_sources(name: str, pool: Pool, rules: Callable[[], Ruleset], folder: Path) -> Iterator[Source]:
    if pool.collectors:
        yield (collector := CollectorSource(name, pool, rules))
        if pool.schedds:
            poller = ScheddPoller(name, pool, pool.schedds, collector.collectors)
            if pool.schedds.queue:
                yield QueueSource(name, pool, rules, poller)
            if pool.schedds.history:
                yield HistorySource(name, pool, rules, poller, folder)
    elif pool.files:
        yield FollowedFiles(name, pool, folder) if pool.follow else FileSource(name, pool.files, pool.redact)
    elif not (pool.history_files or pool.catalogs or pool.workflows or pool.own_topic):  # the last, at the centre
        raise SetupError(f"pools.{name}: give its collectors, catalogs, workflows, files or history_files")
    if pool.catalogs:  # these two are slow to load
        from poolstream.producers.cctools.catalogs import CatalogSource

        yield CatalogSource(name, pool.catalogs, pool.redact)
    if pool.workflows:
        from poolstream.producers.workflows.source import WorkflowSource

        yield WorkflowSource(name, pool.workflows, folder)
    yield from (HistoryFileSource(name, schedd, pool, rules, folder) for schedd in pool.history_files)


def make_sources(config: Config, rules: Callable[[], Ruleset], folder: Path, only: Sequence[str] = ()) -> list[Source]:
    check_pools(config, only)
    sources: list[Source] = []
    for name, pool in config.pools.items():
        found = list(_pool_sources(name, pool, rules, folder)) if name in only or not only else []
        pseudonyms = Pseudonyms(pool.pseudonym_key.read()) if found and pool.pseudonym_key else None
        sources += [Pseudonymous(source, pseudonyms) for source in found] if pseudonyms else found
    if not sources:
        raise SetupError('the config has nothing to poll; add a table such as [pools.north] with collectors = ["HOST"]')
    return sources


def make_sink(config: Config, name: str) -> Sink:
    sinks = config.sinks
    if name == "file" and sinks.file:
        return JsonLinesSink(sinks.file.path, sinks.file.documents)
    need_central(f"the {name} sink")
    if name == "opensearch" and sinks.opensearch:
        from poolstream.sinks.opensearch.sink import OpenSearchSink

        return OpenSearchSink(sinks.opensearch, config.documents)
    if name == "otlp" and sinks.otlp:
        from poolstream.sinks.otlp.sink import OtlpSink

        return OtlpSink(sinks.otlp)
    raise SetupError(f"the config has no [sinks.{name}] table")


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
