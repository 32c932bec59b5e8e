"""`poolstream run`: sources, engine and sinks in one process, joined by queues instead of topics."""

import enum
import gc
import logging
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path

import msgspec

from poolstream.cli.running import wiring
from poolstream.cli.running.backlog import Backlog, find_backlogs, folder_without_documents
from poolstream.cli.running.outlet import PATIENCE, Outlet
from poolstream.cli.running.runtime import LiveRules, need_server, run_threads, stop_on_signals
from poolstream.core.ads.types import EVENT_KIND_NAMES, MACHINE, ad_type_named
from poolstream.core.backoff import QuietLog
from poolstream.core.config import Config
from poolstream.core.config.loading import load_config
from poolstream.core.documents import DocumentBatch
from poolstream.core.errors import BadMessage, Failure
from poolstream.core.health import serve_health
from poolstream.core.raw import Part, is_workflow
from poolstream.core.results import Result
from poolstream.metric_defs.document_rules import kind_of
from poolstream.producers.outbox.recovery import rewindable
from poolstream.producers.poll import Source, join_instalments
from poolstream.sinks.file.sink import TableSink
from poolstream.sinks.sink import Sink
from poolstream.streams.engine import Engine, SourceKey
from poolstream.streams.engine.snapshot import Mode
from poolstream.streams.reporting import report

log = logging.getLogger("poolstream")

_WAITING_POLLS = 120  # for each sink; past that, polling waits for it
_COMMIT_WITHIN = 1.0  # seconds, for a sink that commits in batches
_CHUNKS_AT_ONCE = 3  # of events; their documents about fill a bulk request


def _has_events(part: Part) -> bool:
    return ad_type_named(part.header.ad_type).is_event


def _join_event_documents(results: list[Result]) -> list[Result]:
    """Join the documents of some chunks of events by kind, since each result is a request."""
    joined: dict[str, DocumentBatch] = {}
    for result in results:
        if not isinstance(result, DocumentBatch) or result.kind not in EVENT_KIND_NAMES:
            return results
        if result.kind not in joined:
            joined[result.kind] = msgspec.structs.replace(result, documents=[])
        joined[result.kind].documents += result.documents
    return list(joined.values())


class _WantedResults(enum.Enum):
    EVERYTHING = enum.auto()
    DOCUMENTS = enum.auto()
    POINTS = enum.auto()


class _Work:
    """A poll on its way, or some parts of one. It is acknowledged when the last sink has it."""

    def __init__(self, parts: list[Part], wanted: _WantedResults, acknowledge: Callable[[], None], sinks: int) -> None:
        self.parts = parts
        self.wanted = wanted
        self.batches: list[Result] = []
        self._acknowledge = acknowledge
        self._sinks_left = sinks
        self._lock = threading.Lock()

    @property
    def can_wait(self) -> bool:
        """A source reads on in a long history only when the sinks have the part before."""
        return bool(self.parts) and self.parts[-1].header.last

    def delivered(self) -> None:
        with self._lock:
            self._sinks_left -= 1
            if not self._sinks_left:
                self._acknowledge()


def _more_comes(results: "queue.Queue[_Work | None]", deadline: float) -> bool:
    """Wait for more work, so that the polls of one tick share a commit."""
    while time.monotonic() < deadline:
        if not results.empty():
            return True
        time.sleep(0.1)
    return False


def _commit(outlet: Outlet, uncommitted: list[_Work]) -> None:
    outlet.commit()
    for work in uncommitted:
        work.delivered()
    uncommitted.clear()


class LocalPipeline:
    """A thread for each source, one for the engine, and one for each sink. None in a queue means the end."""

    def __init__(
        self,
        rules: LiveRules,
        sources: list[Source],
        outlets: list[Outlet],
        stopping: threading.Event,
        backlogs: dict[SourceKey, Backlog] | None = None,
    ) -> None:
        self._backlogs = backlogs or {}
        self._backlog_engine = Engine(rules())  # apart, so that a backlog's jobs reach no window of the other
        self._rules = rules
        self._sources = sources
        self._outlets = outlets
        self._stopping = stopping
        self._engine = Engine(rules())
        self._log = QuietLog(3600)
        self._polls: queue.Queue[_Work | None] = queue.Queue(2 * len(sources))
        self._results = [queue.Queue[_Work | None](_WAITING_POLLS * len(sources)) for _ in outlets]
        self._recent: dict[SourceKey, list[Part]] = defaultdict(list)  # stands in for the raw topic after a reload
        self._failed_polls = 0
        self._failed_sources: list[Source] = []

    def problems(self) -> list[str]:
        found = [source.problem() for source in self._sources] + [outlet.backoff.problem for outlet in self._outlets]
        for outlet in self._outlets:
            found += outlet.sink.problems()
        return [problem for problem in found if problem]

    def _pass_on_polls(self, source: Source, once: bool, wanted: _WantedResults) -> bool:
        """Pass on a source's polls. Return whether every daemon answered each."""
        all_answered = True
        polls = source.polls(self._stopping, once)
        for first in polls:
            poll = first
            if self._a_sink_is_down():
                poll = join_instalments(first, polls)  # in one piece, it takes only one place in that sink's queue
            if poll.summary.error or poll.summary.unanswered:
                all_answered = False
            if not (self._stopping.is_set() and poll.summary.error):
                now = time.time()
                parts = [replace(part, received=now) for part in poll.parts(source.pool, source.name)]
                parts = self._pass_on_events(parts, wanted)
                self._polls.put(_Work(parts, wanted, poll.acknowledge, len(self._outlets)))
        return all_answered

    def _catch_up(self, source: Source, backlog: Backlog) -> None:
        log.info("%s/%s: reading the jobs again that no sink has stored as documents", source.pool, source.name)
        is_whole = self._pass_on_polls(source, True, _WantedResults.DOCUMENTS)
        self._pass_on_polls(backlog.counted, True, _WantedResults.POINTS)
        if is_whole and not self._stopping.is_set():
            self._polls.put(_Work([], _WantedResults.EVERYTHING, backlog.clear, len(self._outlets)))

    def _poll(self, source: Source, once: bool) -> None:
        backlog = self._backlogs.get((source.pool, source.name))
        try:
            if backlog:
                self._catch_up(source, backlog)
            if not (backlog and once):
                self._pass_on_polls(source, once, _WantedResults.EVERYTHING)
        except Failure as failure:  # such as a file that can't be read; the other sources go on
            log.error("%s", failure)
            self._failed_sources.append(source)
        self._polls.put(None)

    def failures(self) -> int:
        return self._failed_polls + len(self._failed_sources)

    def _a_sink_is_down(self) -> bool:
        return any(outlet.backoff.problem for outlet in self._outlets)

    def _pass_on_events(self, parts: list[Part], wanted: _WantedResults) -> list[Part]:
        """Pass on a history's chunks at the sinks' pace, and return the other parts.

        As documents, the jobs of a long history would not all fit in memory. But a sink that is down holds up no other.
        """
        while not self._a_sink_is_down():
            job_parts = list(takewhile(_has_events, parts[:_CHUNKS_AT_ONCE]))
            if not job_parts:
                break
            parts = parts[len(job_parts) :]
            delivered = threading.Event()
            self._polls.put(_Work(job_parts, wanted, delivered.set, len(self._outlets)))
            while not delivered.wait(0.2):
                if self._a_sink_is_down():
                    break
        return parts

    def _mode_for(self, part: Part) -> Mode:
        """Slots' documents are most of a poll's work, and the archive does not keep them."""
        is_of_slots = part.header.ad_type.lower() == MACHINE.key
        if is_of_slots and not any(outlet.sink.takes_kind(kind_of(MACHINE.key)) for outlet in self._outlets):
            return Mode.POINTS
        return Mode.LIVE

    def _process(self, engine: Engine, parts: list[Part]) -> list[Result]:
        results: list[Result] = []
        for part in parts:
            header = part.header
            try:
                output = engine.process(part, self._mode_for(part))
            except BadMessage as bad:
                log.error("%s/%s: part %d is lost: %s", header.pool, header.source, header.part, bad)
                self._failed_polls += 1
                continue
            report(header, output, self._log)
            results += output.results
            if output.summary and not output.complete:
                self._failed_polls += 1
        return results if parts[-1].header.last else _join_event_documents(results)

    def _remember(self, parts: list[Part]) -> None:
        """Keep the recent parts, from which the engine is rebuilt when the definitions change."""
        header = parts[0].header
        if is_workflow(header.source):
            return
        key = header.pool, header.source
        if header.part == 0:
            oldest = header.time - self._engine.rules.horizon
            self._recent[key] = [part for part in self._recent[key] if part.header.time >= oldest]
        self._recent[key] += [replace(part, contents=None) for part in parts]

    def _evaluate(self, parts: list[Part], wanted: _WantedResults) -> list[Result]:
        if wanted is _WantedResults.DOCUMENTS:
            results = self._process(self._backlog_engine, parts)
            return [result for result in results if isinstance(result, DocumentBatch)]
        rules = self._rules()
        if rules is not self._engine.rules:
            self._engine = Engine(rules, self._engine.workflows)
            for key, recent in self._recent.items():
                self._engine.rebuild(key, recent)
        results = self._process(self._engine, parts)
        self._remember(parts)
        if wanted is _WantedResults.POINTS:
            return [result for result in results if not isinstance(result, DocumentBatch)]
        return results

    def _stream(self) -> None:
        for _ in self._sources:  # each ends with a None
            for work in iter(self._polls.get, None):
                work.batches = self._evaluate(work.parts, work.wanted) if work.parts else []
                for results in self._results:
                    results.put(work)
        for results in self._results:
            results.put(None)

    def _drain(self, outlet: Outlet, results: "queue.Queue[_Work | None]") -> None:
        uncommitted: list[_Work] = []
        commit_by = 0.0
        for work in iter(results.get, None):
            if not uncommitted:
                commit_by = time.monotonic() + _COMMIT_WITHIN
            for part in work.parts:
                outlet.deliver_raw(part)
            for batch in work.batches:
                outlet.deliver(batch)
            outlet.sink.flush()
            uncommitted.append(work)
            if not (outlet.sink.commits_in_batches and work.can_wait and _more_comes(results, commit_by)):
                _commit(outlet, uncommitted)
        _commit(outlet, uncommitted)

    def run(self, once: bool) -> None:
        jobs = [partial(self._poll, source, once) for source in self._sources]
        jobs += [partial(self._drain, outlet, results) for outlet, results in zip(self._outlets, self._results)]
        run_threads([*jobs, self._stream], self._stopping)


def _describe_sinks(sinks: list[Sink]) -> str:
    return " and ".join(f"the {sink.name} sink" for sink in sinks)


def _lock_pools(folder: Path, sources: list[Source]) -> None:
    """Saved files that are read once have no state, and any number of processes may read them."""
    with_checkpoints = {source.pool for source in sources if rewindable(source)}
    for pool in dict.fromkeys(source.pool for source in sources if source.endless):
        wiring.lock_pool(folder, pool, needed=pool in with_checkpoints)


def run(
    config_path: str,
    pools: tuple[str, ...],
    once: bool,
    health: str | None,
    serve: bool = False,
    listen: str | None = None,
) -> None:
    config = load_config(config_path)
    rules = LiveRules(config_path, config)
    stopping = stop_on_signals()
    if not serve:
        _run(config_path, config, rules, pools, once, health, stopping)
        return
    need_server("`run --serve`")
    from poolstream.cli.running.serving import Listener

    with Listener(config, listen).in_child(stopping):
        _run(config_path, config, rules, pools, once, health, stopping)
        stopping.wait()  # saved files have ended, and can still be looked at


def _run(
    config_path: str,
    config: Config,
    rules: LiveRules,
    pools: tuple[str, ...],
    once: bool,
    health: str | None,
    stopping: threading.Event,
) -> None:
    folder = wiring.state_folder(config_path, config)
    sources = wiring.make_sources(config, rules, folder, pools)
    wiring.fit_open_files(sources)
    _lock_pools(folder, sources)
    sinks = [wiring.make_sink(config, name) for name in config.sinks.configured()] or [TableSink()]
    for sink in sinks:
        sink.start()
    backlogs = {}
    if any(sink.takes_documents for sink in sinks):
        backlogs = find_backlogs(config, rules, folder, pools)
    else:
        sources = wiring.make_sources(config, rules, folder_without_documents(folder), pools)
    ends = once or not any(source.endless for source in sources)
    patience = PATIENCE if ends else None
    outlets = [Outlet(sink, stopping, patience, folder / "rejected.jsonl") for sink in sinks]
    pipeline = LocalPipeline(rules, sources, outlets, stopping, backlogs)
    log.info("polling %s, for %s", wiring.describe_sources(sources), _describe_sinks(sinks))
    if health:
        serve_health(health, pipeline.problems)
    gc.freeze()  # the modules and definitions stay, so searching them for garbage is wasted, at the exit too
    try:
        pipeline.run(once)
    finally:
        for sink in sinks:
            sink.finish(is_done=not stopping.is_set())
    rejected = sum(outlet.rejected for outlet in outlets)
    if ends and stopping.is_set():
        raise Failure("stopped before the end")
    if ends and (pipeline.failures() or rejected):
        raise Failure(f"failed polls: {pipeline.failures()}; rejected results: {rejected}")
