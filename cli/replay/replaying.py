"""`poolstream replay`: recompute the past, from the raw topics, saved dumps or a catalog's history, into the sinks."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

from poolstream.cli.progress import Progress
from poolstream.cli.replay.shortfalls import Shortfalls
from poolstream.cli.running import wiring
from poolstream.cli.running.outlet import PATIENCE, Outlet
from poolstream.cli.running.runtime import load_rules, stop_on_signals
from poolstream.core.backoff import Backoff
from poolstream.core.config import Config, Pool
from poolstream.core.config.loading import load_config
from poolstream.core.errors import Failure, Interrupted, SetupError
from poolstream.core.kafka.clients import LogReader
from poolstream.core.kafka.topics import Topics
from poolstream.core.points import Batch
from poolstream.core.raw import Part
from poolstream.core.registry import sink_types
from poolstream.core.results import Result
from poolstream.core.times import format_time
from poolstream.metric_defs import lineage
from poolstream.metric_defs.definition import Ruleset
from poolstream.metric_defs.loading import load
from poolstream.producers.cctools import CATALOG
from poolstream.producers.cctools.catalogs import CatalogSource
from poolstream.producers.files.dumps import FileSource
from poolstream.producers.outbox.pseudonyms import Pseudonyms
from poolstream.producers.poll import Poll
from poolstream.streams.replay import LogReplay, Recomputation, ReplayRequest

if TYPE_CHECKING:
    from poolstream.sinks.opensearch.replacing import Replacer

log = logging.getLogger("poolstream")

Feed = tuple[int, Iterator[tuple[Part, int]]]  # how many snapshots; each message, and from when rates are sound


@dataclass(frozen=True)
class ReplayOptions:
    start: int
    end: int
    pools: tuple[str, ...]
    metrics: tuple[str, ...]
    defs: tuple[str, ...]
    sinks: tuple[str, ...]
    files: tuple[str, ...]
    catalog_history: bool
    rate: int | None
    replace: bool
    dry_run: bool


def _from_log(config: Config, rules: Ruleset, request: ReplayRequest, stack: ExitStack, shortfalls: Shortfalls) -> Feed:
    topics = Topics(config)
    source = LogReplay(stack.enter_context(closing(LogReader(topics.kafka, "replay"))), topics, rules, request)
    plan = source.plan()
    for warning in plan.warnings:
        log.warning("%s", warning)
    shortfalls.beyond_retention += plan.beyond_retention
    return plan.snapshots, stack.enter_context(closing(source.messages(plan)))


def _one_pool(config: Config, request: ReplayRequest, option: str) -> tuple[str, Pool]:
    if len(request.pools) != 1:
        raise SetupError(f"{option} needs exactly one --pool, to say whose past it is")
    return request.pools[0], config.pools.get(request.pools[0], Pool())


def _parts_of(polls: Iterator[Poll], pool: str, source: str, settings: Pool) -> Iterator[tuple[Part, int]]:
    if settings.pseudonym_key:
        polls = map(Pseudonyms(settings.pseudonym_key.read()).hide, polls)
    return _with_no_warm_up(polls, pool, source)


def _with_no_warm_up(polls: Iterator[Poll], pool: str, source: str) -> Iterator[tuple[Part, int]]:
    for poll in polls:
        for part in poll.parts(pool, source):
            yield part, 0


def _from_files(config: Config, rules: Ruleset, request: ReplayRequest, patterns: tuple[str, ...]) -> Feed:
    pool, settings = _one_pool(config, request, "--files")
    source = FileSource(pool, patterns, settings.redact)
    earliest = request.start - rules.horizon
    needed = [(taken, file) for taken, file in source.timeline() if earliest <= taken <= request.end]
    in_range = [taken for taken, _ in needed if taken >= request.start]
    polls = (source.poll(taken, file) for taken, file in needed)
    return len(in_range), _parts_of(polls, pool, source.name, settings)


def _from_catalogs(config: Config, rules: Ruleset, request: ReplayRequest) -> Feed:
    pool, settings = _one_pool(config, request, "--catalog-history")
    catalogs = settings.table(CATALOG)
    if catalogs is None:
        raise SetupError(f"the config has no [pools.{pool}.catalogs] table")
    source = CatalogSource(pool, catalogs, settings.redact)
    end = min(request.end, int(time.time()))

    def answered(poll: Poll) -> Poll:
        if poll.summary.error:  # it is down now, which says nothing about then
            raise Failure(f"{poll.summary.error}; it is safe to run again")
        return poll

    polls = map(answered, source.past_polls(request.start - rules.horizon, end))
    return len(source.ticks_between(request.start, end)), _parts_of(polls, pool, source.name, settings)


def _name_globs(rules: Ruleset) -> list[str]:
    globs = []
    for definition in rules.definitions:
        glob = lineage.name_glob(definition)
        if glob is None:
            raise SetupError(f"{definition}: its names can't be told beforehand; give --replace a --metric")
        globs.append(glob)
    return globs


def _replacer(
    config: Config, rules: Ruleset, options: ReplayOptions, outlets: list[Outlet], backoff: Backoff
) -> "Replacer":
    from poolstream.sinks.opensearch.replacing import Replacer
    from poolstream.sinks.opensearch.sink import OpenSearchSink

    sinks = [outlet.sink for outlet in outlets if isinstance(outlet.sink, OpenSearchSink)]
    if not sinks:
        raise SetupError("--replace removes points from OpenSearch, which is not among the sinks")
    globs = list(options.metrics)
    live = rules
    if options.defs:  # these are only some of the site's definitions, and the others' points must stay
        live = load(config.definitions)
        if not globs:
            globs = _name_globs(rules)
    return Replacer(sinks[0], globs, lineage.digests_to_keep(rules, live), backoff, options.dry_run)


def _sink_names(config: Config, options: ReplayOptions) -> list[str]:
    if options.sinks:
        return list(dict.fromkeys(options.sinks))
    return [name for name in config.sinks.configured() if sink_types()[name].takes_the_past]


class _Throttle:
    """Keeps to a number of points a second, also within one large batch."""

    def __init__(self, rate: int | None, stopping: threading.Event) -> None:
        self._rate = rate
        self._stopping = stopping
        self._next = 0.0  # when the next piece may go

    def pieces(self, batch: Result) -> Iterator[Result]:
        if self._rate and batch.size() > self._rate:
            for half in batch.halves():
                yield from self.pieces(half)
            return
        if self._stopping.wait(max(0, self._next - time.monotonic())):
            raise Interrupted
        if self._rate:
            self._next = time.monotonic() + batch.size() / self._rate
        yield batch


class _Replay:
    def __init__(self, config: Config, options: ReplayOptions) -> None:
        self._options = options
        stopping = stop_on_signals()
        self._stopping = stopping
        paths = list(options.defs) or config.definitions.paths
        self.rules = load_rules(
            config.definitions.model_copy(update={"paths": paths}), config.documents, partial=bool(options.defs)
        )
        self.request = ReplayRequest(options.start, options.end, options.pools, options.metrics, not options.defs)
        if not (self.request.wants_workflows or any(map(self.request.may_want, self.rules.definitions))):
            raise SetupError(f"no definition gives a metric called {' or '.join(options.metrics)}")
        names = _sink_names(config, options)
        if not names and not options.dry_run:
            raise SetupError("the config has no sink to replay into; --dry-run needs none")
        self._outlets = [Outlet(wiring.make_sink(config, name), stopping, PATIENCE) for name in names]
        backoff = Backoff("opensearch", stopping, PATIENCE)
        self._replacer = _replacer(config, self.rules, options, self._outlets, backoff) if options.replace else None
        self._throttle = _Throttle(options.rate, stopping)
        self._recomputation = Recomputation(self.rules, self.request)
        self.shortfalls = Shortfalls(self.rules, self.request, from_files=bool(options.files))
        self._points = 0
        self._documents = 0
        self._recomputed = 0

    def _count(self, result: Result) -> None:
        if isinstance(result, Batch):
            self._points += sum(len(family.values) for family in result.families if not family.ended)
        else:
            self._documents += result.size()

    def _write(self, results: list[Result]) -> set[str]:
        """Return the names of the sinks that rejected anything."""
        rejecting = set()
        for result in results:
            self._count(result)
            if self._options.dry_run:
                continue
            for piece in self._throttle.pieces(result):
                for outlet in self._outlets:
                    if self._deliver(outlet, piece):
                        rejecting.add(outlet.sink.name)
        return rejecting

    def _deliver(self, outlet: Outlet, result: Result) -> str | None:
        left_before = outlet.sink.documents_left
        why_rejected = outlet.deliver(result)
        if not isinstance(result, Batch):
            self.shortfalls.note_left(result, outlet.sink.documents_left - left_before)
        return why_rejected

    def run(self, parts: Iterator[tuple[Part, int]], progress: Progress) -> None:
        incomplete = set()  # snapshots that OpenSearch lacks new points of, so that their old ones must stay
        for part, warm_from in parts:
            if self._stopping.is_set():
                raise Interrupted
            step = self._recomputation.step(part, warm_from)
            if step is None:
                continue
            self.shortfalls.observe(part, step.results)
            header = step.header
            place = header.pool, header.source, header.time
            rejecting = self._write(step.results)
            if "opensearch" in rejecting:
                incomplete.add(place)
            if step.recomputed and place not in incomplete:
                self._recomputed += 1
                if self._replacer:
                    self._replacer.recomputed(*place)
            if header.last:
                progress.advance(f"at {format_time(header.time)}, {self._points} points")
        if self._replacer:
            self._replacer.flush()

    def summarise(self, snapshots: int, seconds: float) -> None:
        dry = self._options.dry_run
        log.info("%d snapshots in %.1f s, %d of them recomputed in full", snapshots, seconds, self._recomputed)
        for what, count in self._recomputation.passed_over.items():
            if count > 0:
                log.info("%s: %d", what, count)
        if dry:
            log.info("%d points and %d documents; none written, as this is a dry run", self._points, self._documents)
        else:
            log.info("%d points and %d documents", self._points, self._documents)
            for outlet in self._outlets:
                log.info("%s: %d written, %d rejected", outlet.sink.name, outlet.written, outlet.rejected)
        if self._replacer:
            what = "would be overwritten or removed" if dry else "removed"
            log.info("opensearch: %d points of older definitions %s", self._replacer.removed, what)
        for line in self.shortfalls.lines(self._recomputation.blind):
            log.warning("%s", line)
        if any(outlet.rejected for outlet in self._outlets):
            raise Failure("some points were rejected; once the cause is mended, the same replay can be run again")


def replay(config_path: str, options: ReplayOptions) -> None:
    if options.start > options.end:
        raise SetupError(f"--from ({format_time(options.start)}) is after --to ({format_time(options.end)})")
    config = load_config(config_path)
    began = time.monotonic()
    job = _Replay(config, options)
    with ExitStack() as stack:
        if options.files:
            total, parts = _from_files(config, job.rules, job.request, options.files)
        elif options.catalog_history:
            total, parts = _from_catalogs(config, job.rules, job.request)
        else:
            total, parts = _from_log(config, job.rules, job.request, stack, job.shortfalls)
        if not total:
            pools = f" of {', '.join(options.pools)}" if options.pools else ""
            raise Failure(
                f"there are no snapshots{pools} from {format_time(options.start)} to {format_time(options.end)}"
            )
        progress = stack.enter_context(closing(Progress(total, "snapshots")))
        try:
            job.run(parts, progress)
        except Interrupted:
            raise Failure(f"stopped after {progress.done} of {total} snapshots; it is safe to run again") from None
    job.summarise(progress.done, time.monotonic() - began)
