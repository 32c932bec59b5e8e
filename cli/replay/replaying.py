"""`poolstream replay`: recompute the past, from Kafka, the archive, saved dumps or a catalog, into the sinks."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pkgutil import resolve_name

from poolstream.cli.progress import Progress
from poolstream.cli.replay.feeds import Feed, from_catalogs, from_files, from_log, from_workflows
from poolstream.cli.replay.shortfalls import Shortfalls
from poolstream.cli.running import wiring
from poolstream.cli.running.outlet import PATIENCE, Outlet
from poolstream.cli.running.runtime import load_rules, need_archive, stop_on_signals
from poolstream.core.config import Config
from poolstream.core.config.loading import load_config
from poolstream.core.errors import Failure, Interrupted, SetupError
from poolstream.core.points import Batch
from poolstream.core.raw import Part
from poolstream.core.registry import sink_types
from poolstream.core.results import Result
from poolstream.core.times import format_time
from poolstream.metric_defs import lineage
from poolstream.metric_defs.definition import Ruleset
from poolstream.metric_defs.loading import load
from poolstream.sinks.sink import Replacement, Replacer
from poolstream.streams.replay import Recomputation, ReplayRequest

log = logging.getLogger("poolstream")


@dataclass(frozen=True)
class ReplayOptions:
    start: int
    has_start: bool
    end: int
    pools: tuple[str, ...]
    metrics: tuple[str, ...]
    defs: tuple[str, ...]
    sinks: tuple[str, ...]
    files: tuple[str, ...]
    workflows: tuple[str, ...]
    catalog_history: bool
    archive: bool
    rate: int | None
    replace: bool
    dry_run: bool


def _name_globs(rules: Ruleset) -> list[str]:
    globs = []
    for definition in rules.definitions:
        glob = lineage.name_glob(definition)
        if glob is None:
            raise SetupError(f"{definition}: its names can't be told beforehand; give --replace a --metric")
        globs.append(glob)
    return globs


def _replacers(config: Config, rules: Ruleset, options: ReplayOptions, outlets: list[Outlet]) -> dict[str, Replacer]:
    """Return what removes older definitions' points, for each sink that can."""
    able = [name for name, sink_type in sink_types().items() if sink_type.replacer]
    chosen = [outlet for outlet in outlets if outlet.sink.name in able]
    if not chosen:
        raise SetupError(f"--replace removes points from the sink {' or '.join(able)}, and neither is among the sinks")
    globs = list(options.metrics)
    live = rules
    if options.defs:  # these are only some of the site's definitions, and the others' points must stay
        live = load(config.definitions)
        if not globs:
            globs = _name_globs(rules)
    replacement = Replacement(globs, lineage.digests_to_keep(rules, live), options.dry_run)
    replacers = {}
    for outlet in chosen:
        make = resolve_name(sink_types()[outlet.sink.name].replacer)
        replacers[outlet.sink.name] = make(outlet.sink, replacement, outlet.backoff)
    return replacers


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
        self._replacers = _replacers(config, self.rules, options, self._outlets) if options.replace else {}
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

    def _keep_raw(self, part: Part) -> None:
        if not (self._options.dry_run or self._options.archive):
            for outlet in self._outlets:
                outlet.deliver_raw(part)

    def run(self, parts: Iterator[tuple[Part, int]], progress: Progress) -> None:
        if not self._options.dry_run:
            for outlet in self._outlets:
                outlet.sink.start()
        incomplete = set()  # snapshots that a store lacks new points of, so that their old ones must stay
        for part, warm_from in parts:
            if self._stopping.is_set():
                raise Interrupted
            self._keep_raw(part)
            step = self._recomputation.step(part, warm_from)
            if step is None:
                continue
            self.shortfalls.observe(part, step.results)
            header = step.header
            place = header.pool, header.source, header.time
            rejecting = self._write(step.results)
            if not rejecting.isdisjoint(self._replacers):
                incomplete.add(place)
            if step.recomputed and place not in incomplete:
                self._recomputed += 1
                for replacer in self._replacers.values():
                    replacer.recomputed(*place)
            if header.last:
                progress.advance(f"at {format_time(header.time)}, {self._points} points")
        for outlet in self._outlets:
            outlet.commit()

    def finish(self, is_done: bool) -> None:
        for outlet in self._outlets:
            outlet.sink.finish(is_done and not self._options.dry_run)
        if is_done:
            for replacer in self._replacers.values():
                replacer.flush()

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
        for name, replacer in self._replacers.items():
            what = "would be overwritten or removed" if dry else "removed"
            log.info("%s: %d points of older definitions %s", name, replacer.removed, what)
        for line in self.shortfalls.lines(self._recomputation.blind):
            log.warning("%s", line)
        if any(outlet.rejected for outlet in self._outlets):
            raise Failure("some points were rejected; once the cause is mended, the same replay can be run again")


def _feed(config: Config, options: ReplayOptions, job: _Replay, stack: ExitStack) -> Feed:
    if options.files:
        return from_files(config, job.rules, job.request, options.files)
    if options.workflows:
        return from_workflows(config, job.request, options.workflows)
    if options.catalog_history:
        return from_catalogs(config, job.rules, job.request)
    if not options.archive:
        return from_log(config, job.rules, job.request, stack, job.shortfalls)
    need_archive("a replay from the archive")
    from poolstream.cli.replay.from_archive import from_archive

    return from_archive(config, job.rules, job.request, stack, job.shortfalls)


def _run(config: Config, options: ReplayOptions, job: _Replay) -> int:
    """Return the number of snapshots."""
    with ExitStack() as stack:
        total, parts = _feed(config, options, job, stack)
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
    return progress.done


def _with_origin(options: ReplayOptions, config: Config) -> ReplayOptions:
    """Without Kafka, the archive is where the past is."""
    is_from_elsewhere = options.files or options.workflows or options.catalog_history
    if not is_from_elsewhere and config.kafka is None and config.sinks.table("archive"):
        options = replace(options, archive=True)
    if not (options.has_start or options.files or options.workflows or options.archive):
        raise SetupError("give --from, such as --from 7d")
    return options


def replay(config_path: str, options: ReplayOptions) -> None:
    if options.start > options.end:
        raise SetupError(f"--from ({format_time(options.start)}) is after --to ({format_time(options.end)})")
    config = load_config(config_path)
    options = _with_origin(options, config)
    began = time.monotonic()
    job = _Replay(config, options)
    try:
        snapshots = _run(config, options, job)
    except BaseException:
        job.finish(is_done=False)
        raise
    job.finish(is_done=True)
    job.summarise(snapshots, time.monotonic() - began)
