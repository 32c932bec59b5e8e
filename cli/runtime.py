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

from poolstream.core.config import Config, Definitions, Documents
from poolstream.core.config_file import load_config
from poolstream.core.errors import Interrupted, SetupError
from poolstream.metric_defs.definition import Ruleset, parse_exports
from poolstream.metric_defs.loading import load

log = logging.getLogger("poolstream")

_CENTRAL = ("faust", "httpx", "opentelemetry", "grpc")
_GRACE_SECONDS = 8


def has_central() -> bool:
    return all(name in sys.modules or importlib.util.find_spec(name) for name in _CENTRAL)


def how_to_add_central() -> str:
    """The command names where this copy came from, since the bare name would be looked up in an index."""
    origin = json.loads(importlib.metadata.distribution("poolstream").read_text("direct_url.json") or "{}")
    if not (url := origin.get("url")):
        return "in poolstream's folder, run: pip install '.[central]'"
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"run: pip install {shlex.quote(f'poolstream[central] @ {url}')}"


def need_central(what: str) -> None:
    if not has_central():
        raise SetupError(f"{what} needs the extra `central`; {how_to_add_central()}")


def load_rules(settings: Definitions, documents: Documents | None, partial: bool = False) -> Ruleset:
    rules = load(settings, documents, partial)
    for warning in rules.warnings:
        log.warning("%s", warning)
    return rules


def warn_of_unexported(rules: Ruleset, config: Config) -> None:
    configured = set(config.sinks.configured())
    for definition in rules.definitions if configured and "file" not in configured else ():
        text = definition.constant_text("ExportMetric") or ""
        if "\\" not in text and (sinks := parse_exports(text)) and configured.isdisjoint(sinks):
            log.warning("%s: ExportMetric sends it to %s alone, which is not configured", definition, sinks[0])


class LiveRules:
    """The definitions in force. SIGHUP reads them again, and the config's table that names them."""

    def __init__(self, config_path: str, config: Config) -> None:
        self._config_path, self._reloading = config_path, threading.Lock()
        self._rules = load_rules(config.definitions, config.documents)
        self._documents = config.documents  # not reloaded, since the sink's mappings go with it
        warn_of_unexported(self._rules, config)
        # In a thread, since the handler may have cut into a log call or Faust's loop.
        signal.signal(signal.SIGHUP, lambda *_: threading.Thread(target=self._reload, daemon=True).start())

    def __call__(self) -> Ruleset:
        return self._rules

    def _reload(self) -> None:
        with self._reloading:
            try:
                self._rules = load_rules(load_config(self._config_path).definitions, self._documents)
                log.info("reloaded: %d definitions are in force", len(self._rules.definitions))
            except SetupError as error:
                for fault in error.faults:
                    log.error("%s", fault)
                log.error("not reloaded: the definitions from before stay in force")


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
            outcomes.put(None)
        except BaseException as error:
            outcomes.put(None if isinstance(error, Interrupted) else error)

    for job in jobs:
        threading.Thread(target=run, args=(job,), daemon=True).start()
    running, deadline = len(jobs), float("inf")
    while running and time.monotonic() < deadline:
        if stopping.is_set():
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        try:
            error = outcomes.get(timeout=0.2)
        except queue.Empty:
            continue
        running -= 1
        if error:
            stopping.set()
            raise error
