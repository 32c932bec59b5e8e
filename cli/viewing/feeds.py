"""Where a view's points come from: its own polls, recorded files, or the bus. None leaves a trace."""

import logging
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from poolstream.cli.progress import Progress
from poolstream.cli.running import wiring
from poolstream.cli.running.runtime import run_threads
from poolstream.core import points
from poolstream.core.config import Config, Pool
from poolstream.core.errors import BadMessage, Failure
from poolstream.core.kafka.clients import KafkaUnavailable, LogReader
from poolstream.core.kafka.records import Delivery
from poolstream.core.kafka.topics import Topics
from poolstream.core.raw import COLLECTOR, Summary
from poolstream.core.registry import source_intervals
from poolstream.core.times import LATEST_TIME
from poolstream.metric_defs.definition import Ruleset
from poolstream.metric_defs.loading import DEFAULT_PACKS, load
from poolstream.producers.cctools import CATALOG
from poolstream.producers.outbox.pseudonyms import Pseudonymous, Pseudonyms
from poolstream.producers.poll import Source
from poolstream.producers.workflows import WORKFLOWS
from poolstream.producers.workflows.recorded_runs import RecordedRuns
from poolstream.streams.engine import Engine
from poolstream.views.site.history import history
from poolstream.views.site.model import Note, Overview, SiteHistory
from poolstream.views.site.overview import overview
from poolstream.views.site.point_book import MEMORY, NAMES, PointBook, SourceKey, is_shown

log = logging.getLogger("poolstream")

Period = tuple[int, int]
_BUS_PAUSE = 1.0
_PROGRESS_FROM = 2000  # messages to read
# A view needs neither finished jobs nor more attributes than its definitions read.
_LEAN_POOL: dict[str, object] = {"history_files": {}, "epoch_files": {}, "attributes": "needed", "extra_attributes": []}


def _chosen_pools(config: Config, only: tuple[str, ...]) -> dict[str, Pool]:
    return {name: pool for name, pool in config.pools.items() if name in only or not only}


def expected_sources(pools: dict[str, Pool]) -> dict[SourceKey, int]:
    found: dict[SourceKey, int] = {}
    for name, pool in pools.items():
        intervals = source_intervals(pool.model_copy(update={"files": []}))  # nothing says how often those come
        found |= {(name, source): seconds for source, seconds in intervals.items() if is_shown(source)}
    return found


class Feed(ABC):
    """A source of overviews. `run` fills the book, and another thread may call `overview` meanwhile."""

    origin = ""

    def __init__(self, config: Config, only: tuple[str, ...], period: Period | None) -> None:
        self._config = config
        self._only = only
        self._period = period
        self._pools = _chosen_pools(config, only)
        self._lock = threading.Lock()
        self.book = PointBook(expected_sources(self._pools), period)

    @abstractmethod
    def run(self, stopping: threading.Event, once: bool) -> None:
        """Add points to the book until `stopping` is set, or with `once` until each source has been read."""

    def now(self) -> int:
        return max(int(time.time()), self.book.last)

    def _expect_the_unheard(self) -> None:
        """Expect a collector of each pool that has given nothing, so that it shows as unknown and is not left out."""
        with self._lock:
            heard = {pool for pool, _ in self.book.sources()}
            for name in {*self._pools, *self._only} - heard:
                self.book.expected[name, COLLECTOR] = self._pools.get(name, Pool()).interval

    def is_loading(self, view: Overview) -> bool:
        """Say whether it is too early to show that sources have given nothing."""
        return all(source.state == "unknown" for source in view.sources)

    def _notes(self) -> list[Note]:
        return []

    def overview(self, now: int | None = None, since: int | None = None) -> Overview:
        with self._lock:
            found = overview(self.book, now or self.now(), since)
        found.notes[:0] = self._notes()
        return found

    def history(self, end: int) -> SiteHistory:
        return history(self.book, end)


def _view_rules(config: Config) -> Ruleset:
    """The shipped definitions that the view reads, whichever the site has, with the site's settings."""
    settings = config.definitions.model_copy(update={"paths": list(DEFAULT_PACKS), "verbosity": 0})
    rules = load(settings, None, partial=True)
    needed = [definition for definition in rules.definitions if definition.constant_text("Name") in NAMES]
    return replace(rules, definitions=tuple(needed))


class PollingFeed(Feed):
    """Polls the sources itself, and evaluates the definitions in this process."""

    origin = "polled directly"

    def _take(self, source: Source, rules: Ruleset, stopping: threading.Event, once: bool) -> None:
        engine = Engine(rules)
        for poll in source.polls(stopping, once):  # never acknowledged, so no position is saved
            found: list[tuple[points.Batch, Summary | None]] = []
            for part in poll.parts(source.pool, source.name):
                try:
                    output = engine.process(part)
                    found += [(batch, output.summary) for batch in output.batches]
                except BadMessage as bad:
                    log.warning("%s/%s: a snapshot is left out: %s", source.pool, part.header.source, bad)
            with self._lock:
                if not stopping.is_set():  # a poll that was cut short is no failure of its source
                    for batch, summary in found:
                        self.book.add(batch, summary)

    def _poll(self, changes: dict[str, object], stopping: threading.Event, once: bool) -> None:
        """Poll the chosen pools, with `changes` made to the settings of each."""
        pools = {}
        for name, pool in self._pools.items():
            settings = _LEAN_POOL | changes
            settings["own_topic"] = True  # only such a pool may be left with no source
            if pool.schedds:
                settings["schedds"] = pool.schedds.model_copy(update={"history": False, "epochs": False})
            pools[name] = pool.model_copy(update=settings)
        config = self._config.model_copy(update={"pools": pools})
        rules = _view_rules(self._config)
        with tempfile.TemporaryDirectory(prefix="poolstream-") as empty:
            sources = wiring.make_sources(config, lambda: rules, Path(empty))
        run_threads([partial(self._take, source, rules, stopping, once) for source in sources], stopping)

    def run(self, stopping: threading.Event, once: bool) -> None:
        self._poll({}, stopping, once)


class RecordedFeed(PollingFeed):
    """Reads recorded files and workflow folders once. The present is the time of the newest file."""

    origin = "recorded"

    def is_loading(self, view: Overview) -> bool:
        return True  # until `run` has returned

    def now(self) -> int:
        return max(0, self.book.last)

    def run(self, stopping: threading.Event, once: bool) -> None:
        if any(pool.files for pool in self._pools.values()):
            self._poll({"follow": False, "workflows": None}, stopping, True)
            if self._period and self.book.first == LATEST_TIME:
                raise Failure("none of the files is of a time from --from to --to")
            self._expect_the_unheard()
        self._read_workflows(stopping)

    def _workflow_period(self) -> tuple[int, int | None]:
        """Return the period for which to read workflows: that of the files, if there are any."""
        start, end = self._period or (0, LATEST_TIME)
        if self.book.last >= 0:
            files_start = self.book.first if self._period else self.book.last - MEMORY
            return max(start, files_start), self.book.last
        return start, None if end == LATEST_TIME else end

    def _read_workflows(self, stopping: threading.Event) -> None:
        rules = _view_rules(self._config)
        start, end = self._workflow_period()
        for name, pool in self._pools.items():
            workflows = pool.table(WORKFLOWS)
            if workflows:
                source: Source = RecordedRuns(name, workflows, start, end)
                if pool.pseudonym_key:
                    source = Pseudonymous(source, Pseudonyms(pool.pseudonym_key.read()))
                self._take(source, rules, stopping, True)


class BusFeed(Feed):
    """Reads the metrics topic by offset, so that it takes nothing from the sinks, and commits nothing."""

    origin = "from the bus"

    def __init__(self, config: Config, only: tuple[str, ...], period: Period | None) -> None:
        super().__init__(config, only, period)
        self._topics = Topics(config)
        self._positions: dict[int, int] = {}
        self._problem = ""
        self._unreadable = 0
        self._started = False

    def is_loading(self, view: Overview) -> bool:
        return not self._started

    def _notes(self) -> list[Note]:
        texts = [self._problem] if self._problem else []
        if self._unreadable:
            texts.append(f"messages on {self._topics.metrics} that can't be read, and are left out: {self._unreadable}")
        if self._started and self.book.last < 0:
            texts.append(f"{self._topics.metrics} has no points for the period; are `produce` and `stream` running?")
        return [Note("warning", text) for text in texts]

    def _take(self, delivery: Delivery) -> None:
        pool, _, source = delivery.record.key.decode(errors="replace").partition("/")
        if self._only and pool not in self._only:
            return
        if source and not is_shown(source):
            return
        try:
            batch = points.decode(delivery.record)
        except BadMessage:
            self._unreadable += 1
            return
        with self._lock:
            self.book.add(batch)

    def _catch_up(self, reader: LogReader, stopping: threading.Event) -> None:
        """Read each partition up to its present end."""
        topic = self._topics.metrics
        first_shown = self._period[0] if self._period else time.time()
        since = first_shown - MEMORY
        ends = {partition: reader.extent(topic, partition)[1] for partition in reader.partitions(topic)}
        for partition in ends.keys() - self._positions.keys():
            start = reader.offset_at(topic, partition, since)
            self._positions[partition] = ends[partition] if start is None else start
        waiting = sum(end - self._positions[partition] for partition, end in ends.items())
        progress = Progress(waiting, "messages") if self._period and waiting > _PROGRESS_FROM else None
        for partition, end in ends.items():
            for delivery in reader.read(topic, partition, self._positions[partition], end):
                self._take(delivery)
                self._positions[partition] = delivery.offset + 1
                if progress:
                    progress.advance(topic)
                if stopping.is_set():
                    return
            self._positions[partition] = end
        if progress:
            progress.close()

    def run(self, stopping: threading.Event, once: bool) -> None:
        reader = LogReader(self._topics.kafka, "view")
        try:
            self._catch_up(reader, stopping)
            self._expect_the_unheard()
            self._started = True
            while not once and not stopping.wait(_BUS_PAUSE):
                try:
                    self._catch_up(reader, stopping)
                    self._problem = ""
                except KafkaUnavailable as error:
                    self._problem = f"{error}; will try again"
        finally:
            reader.close()


def has_live_sources(pools: Iterable[Pool], watching: bool) -> bool:
    return any(pool.collectors or pool.table(CATALOG) or (watching and pool.follow) for pool in pools)


def feed_kind(config: Config, only: tuple[str, ...], watching: bool = True) -> type[Feed]:
    """Choose the feed for a config. Unless `watching`, followed files and workflows are read as recordings too."""
    if config.kafka:
        return BusFeed
    wiring.check_pools(config, only)
    pools = _chosen_pools(config, only).values()
    live = has_live_sources(pools, watching)
    recorded = any(pool.files or (pool.table(WORKFLOWS) and not watching) for pool in pools)
    return RecordedFeed if recorded and not live else PollingFeed
