"""What the long-running commands share: the definitions in force, signals and threads."""

import importlib.metadata
import importlib.util
import json
import logging
import queue
import shlex
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence

from poolstream.cli.running.config_edits import StartingConfig
from poolstream.core.config import Config, Definitions, Documents
from poolstream.core.config.loading import load_config
from poolstream.core.errors import Interrupted, SetupError
from poolstream.core.registry import sink_types
from poolstream.metric_defs.definition import Ruleset, parse_exports
from poolstream.metric_defs.loading import load

log = logging.getLogger("poolstream")

_CENTRAL = ("faust", "httpx", "opentelemetry", "grpc")
_GRACE_SECONDS = 8


def has_central(libraries: Sequence[str] = _CENTRAL) -> bool:
    """Whether some libraries of the extra `central` are installed; by default those that the workers need."""
    return all(name in sys.modules or importlib.util.find_spec(name) for name in libraries)


def how_to_add_central() -> str:
    """The command names where this copy came from, since the bare name would be looked up in an index."""
    origin = json.loads(importlib.metadata.distribution("poolstream").read_text("direct_url.json") or "{}")
    url = origin.get("url")
    if not url:
        return "in poolstream's folder, run: pip install '.[central]'"
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"run: pip install {shlex.quote(f'poolstream[central] @ {url}')}"


def need_central(what: str, libraries: Sequence[str] = _CENTRAL) -> None:
    if not has_central(libraries):
        raise SetupError(f"{what} needs the extra `central`; {how_to_add_central()}")


def need_archive(what: str) -> None:
    need_central(what, sink_types()["archive"].libraries)


def need_server(what: str) -> None:
    need_central(what, (*sink_types()["archive"].libraries, "fastapi", "uvicorn", "jinja2", "plotly", "networkx"))


def load_rules(settings: Definitions, documents: Documents | None, partial: bool = False) -> Ruleset:
    rules = load(settings, documents, partial)
    for warning in rules.warnings:
        log.warning("%s", warning)
    return rules


def warn_of_unexported(rules: Ruleset, config: Config) -> None:
    stores = {sink_types()[name].store for name in config.sinks.configured()}
    if not stores or None in stores:  # every point is printed, or some sink takes them all
        return
    for definition in rules.definitions:
        text = definition.constant_text("ExportMetric") or ""
        if "\\" in text:  # it depends on what a Regex matches
            continue
        sinks = parse_exports(text)
        if sinks and stores.isdisjoint(sinks):
            log.warning("%s: ExportMetric sends it to %s alone, which is not configured", definition, sinks[0])


def _on_sighup(react: Callable[[], None]) -> None:
    one_at_a_time = threading.Lock()

    def run() -> None:
        with one_at_a_time:
            react()

    # In a thread, since the handler may have cut into a log call or Faust's loop.
    signal.signal(signal.SIGHUP, lambda *_: threading.Thread(target=run, daemon=True).start())


def _log_faults(error: SetupError, consequence: str) -> None:
    for fault in error.faults:
        log.error("%s", fault)
    log.error("%s", consequence)


def _warn_of_restart(edits: list[str]) -> None:
    if edits:
        log.warning("these edits need a restart of the roles that use them: %s", ", ".join(edits))


def report_edits_on_sighup(config_path: str, config: Config) -> None:
    """For a role that has no definitions to reload: SIGHUP only says which edits need a restart."""
    started = StartingConfig(config)

    def report() -> None:
        try:
            edits = started.edits_needing_restart(load_config(config_path))
        except SetupError as error:
            _log_faults(error, "the config is not valid, so a restart would fail")
            return
        _warn_of_restart(edits)
        if not edits:
            log.info("this role has nothing to reload, and no edit needs a restart")

    _on_sighup(report)


class LiveRules:
    """The definitions in force. SIGHUP reads them again, and says which other edits of the config need a restart."""

    def __init__(self, config_path: str, config: Config) -> None:
        self._config_path = config_path
        self._config = config
        self._started = StartingConfig(config)
        self._rules = self._load(config.definitions)
        _on_sighup(self._reload)

    def __call__(self) -> Ruleset:
        return self._rules

    def _load(self, definitions: Definitions) -> Ruleset:
        # [documents] stays as it was at the start, since the sink's mappings go with it.
        rules = load_rules(definitions, self._config.documents)
        warn_of_unexported(rules, self._config)
        return rules

    def _reload(self) -> None:
        edits: list[str] = []
        try:
            edited = load_config(self._config_path)
            edits = self._started.edits_needing_restart(edited)
            self._rules = self._load(edited.definitions)
        except SetupError as error:
            _log_faults(error, "not reloaded: the definitions from before stay in force")
        else:
            what = "reloaded only the definitions" if edits else "reloaded"
            log.info("%s: %d definitions are in force", what, len(self._rules.definitions))
        _warn_of_restart(edits)


def stop_on_signals() -> threading.Event:
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    return stopping


def run_threads(jobs: Sequence[Callable[[], None]], stopping: threading.Event) -> None:
    """Run jobs side by side until all return. If one raises, the others are stopped, and that is raised here."""
    outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def run(job: Callable[[], None]) -> None:
        try:
            job()
        except Interrupted:
            outcomes.put(None)
        except BaseException as error:
            outcomes.put(error)
        else:
            outcomes.put(None)

    for job in jobs:
        threading.Thread(target=run, args=(job,), daemon=True).start()
    running = len(jobs)
    deadline = float("inf")
    while running and time.monotonic() < deadline:
        if stopping.is_set():
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        try:
            error = outcomes.get(timeout=1)
        except queue.Empty:
            continue
        running -= 1
        if error:
            stopping.set()
            raise error
