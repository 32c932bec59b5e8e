"""`poolstream run`: sources, engine and sinks in one process, joined by queues instead of topics."""

import gc
import logging
import queue
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile

import msgspec

from poolstream.cli import wiring
from poolstream.cli.outlet import PATIENCE, Outlet
from poolstream.cli.runtime import LiveRules, run_threads, stop_on_signals
from poolstream.core.backoff import QuietLog
from poolstream.core.config_file import load_config
from poolstream.core.documents import Documents
from poolstream.core.errors import BadMessage, Failure
from poolstream.core.health import serve_health
from poolstream.core.raw import Part, is_workflow
from poolstream.core.results import Result
from poolstream.producers.poll import Source, with_the_rest
from poolstream.sinks.files import TableSink
from poolstream.streams.engine import Engine, SourceKey
from poolstream.streams.reporting import report

log = logging.getLogger("poolstream")

_WAITING_POLLS = 120  # for each sink; past that, polling waits for it
_CHUNKS_AT_ONCE = 3  # of finished jobs; their documents about fill a bulk request


def _has_finished_jobs(part: Part) -> bool:
    return part.header.ad_type == "JobHistory"


def _as_one(results: list[Result]) -> list[Result]:
    """Join the documents of some chunks of finished jobs, since each result is a request."""
    batches = [result for result in results if isinstance(result, Documents) and result.kind == "job"]
    if not batches or len(batches) < len(results):
        return results
    return [msgspec.structs.replace(batches[0], documents=[d for batch in batches for d in batch.documents])]


class _Work:
    """A poll on its way, or some parts of one. It is acknowledged when the last sink has it."""

    def __init__(self, parts: list[Part], acknowledge: Callable[[], None], sinks: int) -> None:
        self.parts, self.batches = parts, list[Result]()
        self._acknowledge, self._owing, self._lock = acknowledge, sinks, threading.Lock()

    def delivered(self) -> None:
        with self._lock:
            self._owing -= 1
            if not self._owing:
                self._acknowledge()


class LocalPipeline:
    def __init__(
        self, rules: LiveRules, sources: list[Source], outlets: list[Outlet], stopping: threading.Event
    ) -> None:
        self._rules, self._sources, self._outlets, self._stopping = rules, sources, outlets, stopping
        self._engine, self._log = Engine(rules()), QuietLog(3600)
        self._polls: queue.Queue[_Work | None] = queue.Queue(2 * len(sources))
        self._results = [queue.Queue[_Work | None](_WAITING_POLLS * len(sources)) for _ in outlets]
        self._recent: dict[SourceKey, list[Part]] = defaultdict(list)  # stands in for the raw topic after a reload
        self.failed_polls = 0

    def problems(self) -> list[str]:
        found = [source.problem() for source in self._sources] + [outlet.backoff.problem for outlet in self._outlets]
        return [problem for problem in found if problem]

    def _poll(self, source: Source, once: bool) -> None:
        for first in (polls := source.polls(self._stopping, once)):
            poll = with_the_rest(first, polls) if self._a_sink_is_down() else first  # it takes one place in a queue
            if not (self._stopping.is_set() and poll.summary.error):
                parts = self._after_finished_jobs(poll.parts(source.pool, source.name))
                self._polls.put(_Work(parts, poll.acknowledge, len(self._outlets)))
        self._polls.put(None)

    def _a_sink_is_down(self) -> bool:
        return any(outlet.backoff.problem for outlet in self._outlets)

    def _after_finished_jobs(self, parts: list[Part]) -> list[Part]:
        """Pass on a history's chunks at the sinks' pace, and return the other parts.

        As documents, the jobs of a long history would not all fit in memory. But a sink that is down holds up no other.
        """
        while not self._a_sink_is_down() and (some := list(takewhile(_has_finished_jobs, parts[:_CHUNKS_AT_ONCE]))):
            delivered, parts = threading.Event(), parts[len(some) :]
            self._polls.put(_Work(some, delivered.set, len(self._outlets)))
            while not (delivered.wait(0.2) or self._a_sink_is_down()):
                pass
        return parts

    def _evaluate(self, parts: list[Part]) -> list[Result]:
        if (rules := self._rules()) is not self._engine.rules:
            self._engine = Engine(rules, self._engine.workflows)
            for key, recent in self._recent.items():
                self._engine.rebuild(key, recent)
        header, batches = parts[0].header, []
        for part in parts:
            try:
                output = self._engine.process(part)
            except BadMessage as bad:
                log.error("%s/%s: part %d is lost: %s", header.pool, header.source, part.header.part, bad)
                self.failed_polls += 1
                continue
            report(part.header, output, self._log)
            batches += output.results
            self.failed_polls += bool(output.summary and not output.complete)
        key, oldest = (header.pool, header.source), header.time - rules.horizon
        if not is_workflow(header.source):
            if header.part == 0:
                self._recent[key] = [part for part in self._recent[key] if part.header.time >= oldest]
            self._recent[key] += [replace(part, body=bytes(part.body)) for part in parts]
        return batches if parts[-1].header.last else _as_one(batches)

    def _stream(self) -> None:
        for _ in self._sources:  # each ends with a None
            for work in iter(self._polls.get, None):
                work.batches = self._evaluate(work.parts) if work.parts else []
                for results in self._results:
                    results.put(work)
        for results in self._results:
            results.put(None)

    def _drain(self, outlet: Outlet, results: "queue.Queue[_Work | None]") -> None:
        for work in iter(results.get, None):
            for batch in work.batches:
                outlet.deliver(batch)
            outlet.sink.flush()
            work.delivered()

    def run(self, once: bool) -> None:
        jobs = [partial(self._poll, source, once) for source in self._sources]
        jobs += [partial(self._drain, *pair) for pair in zip(self._outlets, self._results)]
        run_threads([*jobs, self._stream], self._stopping)


def run(config_path: str, pools: tuple[str, ...], once: bool, health: str | None) -> None:
    config = load_config(config_path)
    rules, stopping = LiveRules(config_path, config), stop_on_signals()
    folder = wiring.state_folder(config_path, config)
    sources = wiring.make_sources(config, rules, folder, pools)
    ends = once or not any(source.endless for source in sources)
    sinks = [wiring.make_sink(config, name) for name in config.sinks.configured()] or [TableSink()]
    outlets = [Outlet(sink, stopping, PATIENCE if ends else None, folder / "rejected.jsonl") for sink in sinks]
    pipeline = LocalPipeline(rules, sources, outlets, stopping)
    if health:
        serve_health(health, pipeline.problems)
    gc.freeze()  # the modules and definitions stay, so searching them for garbage is wasted, at the exit too
    pipeline.run(once)
    rejected = sum(outlet.rejected for outlet in outlets)
    if ends and stopping.is_set():
        raise Failure("stopped before the end")
    if ends and (pipeline.failed_polls or rejected):
        raise Failure(f"failed polls: {pipeline.failed_polls}; rejected results: {rejected}")
