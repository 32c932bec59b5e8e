"""Poll a pool's sources as a producer would, but acknowledge nothing, so that no position is saved."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from poolstream.cli.checks.doctor.volume import PollKind, Volume, polls_by_kind
from poolstream.cli.printing import counted
from poolstream.cli.running import wiring
from poolstream.core import ads, raw
from poolstream.core.ads.types import ATTEMPT, JOB_HISTORY, TRANSFER, ad_type_named
from poolstream.core.config import Config, Pool
from poolstream.core.config_values import DAY
from poolstream.core.errors import Failure
from poolstream.core.findings import Finding
from poolstream.core.points import Batch
from poolstream.core.registry import SourceType, source_intervals, source_types
from poolstream.core.times import valid_time
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.poll import Source
from poolstream.streams.engine import Engine
from poolstream.streams.reporting import describe_blind

_JOB_RATE_SECONDS = 7 * DAY  # the most recent stretch of a history from which jobs a day are counted


_TURN_ON_EPOCHS = (
    "to see every attempt of its jobs, set JOB_EPOCH_HISTORY = $(SPOOL)/epoch_history there and run `condor_reconfig`; "
    "all else works without"
)


def _event_time(ad_type: str, event: ads.Ad) -> int | None:
    if ad_type == JOB_HISTORY.name:
        return ads.finish_time(event)
    written: int | None = valid_time(ads.lookup(event, "EpochWriteDate"))
    return written


@dataclass
class _TrialPoll:
    """What one round of a source gave."""

    summary: raw.Summary = field(default_factory=raw.Summary)
    seconds: float = 0
    times: list[int] = field(default_factory=list)
    ads: Counter[str] = field(default_factory=Counter)
    finished: list[int] = field(default_factory=list)
    runs: set[str] = field(default_factory=set)
    blind: set[str] = field(default_factory=set)
    of_ads: Volume = field(default_factory=Volume)
    of_results: Volume = field(default_factory=Volume)
    of_jobs: Volume = field(default_factory=Volume)  # finished ones, which come once each and not with each poll

    def take(self, part: raw.Part, engine: Engine) -> None:
        header = part.header
        output = engine.process(part)
        is_history = ad_type_named(header.ad_type).is_event
        found = [] if header.last else part.ads()
        if found:
            self.ads[header.ad_type] += len(found)
            if is_history:
                finish_times = [_event_time(header.ad_type, ad) for ad in found]
                self.finished += [finished for finished in finish_times if finished]
        volume = self.of_jobs if is_history else self.of_ads
        volume.add_part(part, len(found))
        for result in output.results:
            if is_history and not isinstance(result, Batch):  # points come with each poll, of a history too
                self.of_jobs.add_result(result)
            else:
                self.of_results.add_result(result)
        if output.complete:
            for definition, missing in output.complete.blind.items():
                self.blind.add(describe_blind(definition, missing))


def _sample(source: Source, rules: Ruleset) -> _TrialPoll:
    sample = _TrialPoll()
    engine = Engine(rules)
    began = time.monotonic()
    try:
        for poll in source.polls(threading.Event(), True):
            if poll.source and raw.is_workflow(poll.source):
                sample.runs.add(poll.source)
                continue
            sample.summary = poll.summary
            sample.seconds = time.monotonic() - began
            sample.times.append(poll.time)
            for part in poll.parts(source.pool, source.name):
                sample.take(part, engine)
    except Failure as failure:
        sample.summary = raw.Summary(str(failure))
    return sample


def _without_other_sources() -> dict[str, object]:
    """Return the changes to a pool's settings that leave only its collectors."""
    empty = Pool()
    return {other.key: getattr(empty, other.key) for other in source_types() if other.name != raw.COLLECTOR}


class PoolExamination:
    """Tries one pool's sources, and adds up their daily volume.

    `said` holds the warnings logged so far, which is where a source tells why a daemon did not answer.
    """

    def __init__(self, config: Config, name: str, rules: Ruleset, scratch: Path, said: list[str]) -> None:
        self._config = config
        self._name = name
        self._rules = rules
        self._scratch = scratch
        self._said = said
        self._pool = config.pools[name]
        self._intervals = source_intervals(self._pool)
        self._answering: list[str] = []
        self.daily = Volume()
        self.estimated: list[str] = []
        self._absent: list[str] = []
        self._unused: list[str] = []  # sources that have nothing to poll

    def left_out(self) -> list[str]:
        """What the estimate lacks, whether it failed, is not done, or has no steady volume."""
        sources = (f"{self._name}/{source}" for source in self._intervals)
        return [source for source in sources if source not in self.estimated + self._unused] + self._absent

    def _sources(self, **changes: object) -> list[Source]:
        """With an empty state folder, so that a history is read from its start."""
        config = self._config.model_copy(update={"pools": {self._name: self._pool.model_copy(update=changes)}})
        return wiring.make_sources(config, lambda: self._rules, self._scratch)

    def _take_warnings(self, containing: str = "") -> list[str]:
        """Remove some of this pool's warnings from those logged, so that each is reported once, and return them."""
        prefix = f"{self._name}: "
        lines = [line for line in self._said if line.startswith(prefix) and containing in line]
        for line in lines:
            self._said.remove(line)
        return [line.removeprefix(prefix) for line in lines]

    def _type_of(self, source: str) -> SourceType:
        return next(source_type for source_type in source_types() if source in source_type.intervals(self._pool))

    def _fix(self, source: str) -> str:
        return self._type_of(source).fix.format(table=f"pools.{self._name}")

    def _content(self, source: str, sample: _TrialPoll) -> str:
        source_type = self._type_of(source)
        answered = sample.summary.answered
        total = len(sample.runs) + sample.ads.total()
        if source.partition("@")[0] == raw.EPOCHS:
            events = [counted(sample.ads[ad_type.name], ad_type.document_kind) for ad_type in (ATTEMPT, TRANSFER)]
            return (
                f"{' and '.join(events)} from {counted(len(answered) - len(sample.summary.without_epochs), 'schedd')}"
            )
        if source_type.asks:
            return f"{counted(total, source_type.gives)} from {counted(len(answered), source_type.asks)}"
        if source != raw.COLLECTOR:
            return counted(total, source_type.gives)
        if self._pool.files:
            return f"{counted(total, 'ad')} in {counted(len(sample.times), 'file')}"
        kinds = f"{counted(sample.ads['Machine'], 'slot')}, {counted(sample.ads['Scheduler'], 'schedd')}"
        return f"{counted(total, 'ad')} ({kinds}) from {answered[0]}"

    def _findings(self, source: str, sample: _TrialPoll) -> Iterator[Finding]:
        subject = f"{self._name}/{source}"
        summary = sample.summary
        interval = self._intervals[source]
        for name in summary.unanswered:
            why = self._take_warnings(f" {name}: ") or [f"{name} did not answer"]
            yield Finding("failed", subject, why[0], self._fix(source))
        if summary.error:
            self._take_warnings(summary.error)
            if not summary.unanswered:
                yield Finding("failed", subject, summary.error, self._fix(source))
            return
        for name in summary.without_epochs:
            yield Finding("skipped", subject, f"{name} keeps no epoch history", _TURN_ON_EPOCHS)
        if summary.without_epochs and summary.without_epochs == summary.answered:
            self._unused.append(subject)
            return
        yield Finding("ok", subject, f"{self._content(source, sample)}, in {sample.seconds:.1f} s")
        is_slow = self._repeats_its_work(source) and sample.seconds > interval
        if is_slow and self._whole_interval(source):
            problem = f"a whole poll takes longer than the interval of {interval} s, so the poll after it is skipped"
            yield Finding("warning", subject, problem, "raise interval, or whole_interval to skip fewer")
        elif is_slow:
            yield Finding("warning", subject, f"a poll takes longer than its interval of {interval} s", "raise that")
        for blind in sorted(sample.blind):
            yield Finding("warning", subject, blind)

    def _repeats_its_work(self, source: str) -> bool:
        """Whether each poll takes about as long as this first one, which for the others reads all of the past."""
        return not (self._type_of(source).gives_events or source == raw.WORKFLOWS or self._pool.files)

    def _polls_a_day(self, source: str, sample: _TrialPoll) -> float:
        if source != raw.COLLECTOR or not self._pool.files:
            return DAY / self._intervals[source]
        seconds = max(sample.times, default=0) - min(sample.times, default=0)
        if not seconds:
            return 0
        return DAY / seconds * (1 - 1 / len(sample.times))  # the sample is all the files, which span one gap fewer

    def _whole_interval(self, source: str) -> int | None:
        if source == raw.COLLECTOR:
            return self._pool.whole_interval
        if source == raw.QUEUE and self._pool.schedds:
            return self._pool.schedds.whole_interval
        return None

    def _later_sample(self, source: Source, first: _TrialPoll) -> _TrialPoll:
        """Return a poll that is not the first of its intervals, or `first` if that fails."""
        later = _sample(source, self._rules)
        whole_interval = self._whole_interval(source.name)
        if whole_interval and len({time // whole_interval for time in first.times + later.times}) > 1:
            later = _sample(source, self._rules)
        return first if later.summary.error else later

    def _projected_sample(self, first: _TrialPoll) -> _TrialPoll:
        """Return a collector's poll that has the slots' documents and is not whole, or `first` if that fails."""
        changes = {"collectors": self._answering, "timeout": self._timeout(), "whole_interval": None}
        [source] = self._sources(**changes, **_without_other_sources())
        sample = _sample(source, self._rules)
        return first if sample.summary.error else sample

    def _add_polls_of_each_kind(self, source: Source, first: _TrialPoll) -> None:
        """A source's first poll is whole, if any is, and has the slots' documents. Most later ones are lighter."""
        whole_interval = self._whole_interval(source.name)
        documents = self._rules.documents
        slot_interval = documents.slot_interval if documents and source.name == raw.COLLECTOR else None
        kinds = polls_by_kind(self._intervals[source.name], whole_interval, slot_interval)
        kind_of_first = PollKind(is_whole=whole_interval is not None, has_documents=True)
        later = first if kinds.keys() == {kind_of_first} else self._later_sample(source, first)
        for kind, polls in kinds.items():
            if kind.is_whole or kind == kind_of_first:
                with_its_ads = first
            elif kind.has_documents and slot_interval:
                with_its_ads = self._projected_sample(first)
            else:
                with_its_ads = later
            with_its_results = first if kind.has_documents else later
            self.daily.add(with_its_ads.of_ads, polls)
            self.daily.add(with_its_results.of_results, polls)

    def _add_to_estimate(self, source: Source, sample: _TrialPoll) -> None:
        subject = f"{self._name}/{source.name}"
        polls = self._polls_a_day(source.name, sample)
        if sample.summary.error or source.name == raw.WORKFLOWS or not polls or subject in self._unused:
            return
        self.estimated.append(subject)
        if source.name != raw.CATALOG:  # catalogs list the same managers, so one that is down leaves nothing out
            self._absent += [f"{subject} of {name}" for name in sample.summary.unanswered]
        if source.name == raw.QUEUE or (source.name == raw.COLLECTOR and self._pool.collectors):
            self._add_polls_of_each_kind(source, sample)
        else:
            self.daily.add(sample.of_ads, polls)
            self.daily.add(sample.of_results, polls)
        if sample.finished:
            now = max(sample.times)
            seconds = min(_JOB_RATE_SECONDS, max(3600, now - min(sample.finished)))
            recent = [finished for finished in sample.finished if finished >= now - seconds]
            self.daily.add(sample.of_jobs, len(recent) / len(sample.finished) * DAY / seconds)

    def _collectors(self) -> Iterator[Finding]:
        """Each is asked by itself: a producer would not notice that the spare one is down."""
        for address in self._pool.collectors:
            [source] = self._sources(collectors=[address], timeout=self._timeout(), **_without_other_sources())
            sample = _sample(source, self._rules)
            yield from self._findings(source.name, sample)
            if not sample.summary.error:
                self._answering.append(address)
                if len(self._answering) == 1:
                    self._add_to_estimate(source, sample)

    def _timeout(self) -> int:
        """A collector's share of the interval, as a producer gives it."""
        return self._pool.timeout or max(2, round(0.8 * self._pool.interval / len(self._pool.collectors)))

    def _archive_findings(self) -> Iterator[Finding]:
        pool = self._pool
        if "archive" not in self._config.sinks.configured() or pool.attributes == "all":
            return
        table = f"pools.{self._name}"
        problem = "the archive gets no whole {}, so a later definition can read only the attributes in use today"
        if pool.collectors and not pool.whole_interval:
            yield Finding("warning", self._name, problem.format("slots"), f'set {table}.whole_interval = "15m"')
        if pool.schedds and not pool.schedds.whole_interval:
            yield Finding("warning", self._name, problem.format("jobs"), f'set {table}.schedds.whole_interval = "1h"')
        if pool.history_files and not pool.schedds:
            yield Finding("warning", self._name, problem.format("jobs"), f'set {table}.attributes = "all"')

    def run(self) -> Iterator[Finding]:
        pool = self._pool
        if not self._intervals:
            yield Finding("skipped", self._name, "this config names no source of it")
            return
        yield from self._archive_findings()
        try:
            yield from self._collectors()
            for source in self._sources(collectors=self._answering or pool.collectors):
                if source.name == raw.COLLECTOR and pool.collectors:
                    continue
                if self._type_of(source.name).key == "schedds" and not self._answering:
                    yield Finding("skipped", f"{self._name}/{source.name}", "schedds are found through a collector")
                    continue
                sample = _sample(source, self._rules)
                yield from self._findings(source.name, sample)
                self._add_to_estimate(source, sample)
        except Failure as failure:
            yield Finding("failed", self._name, str(failure), f"check [pools.{self._name}]")
        for line in self._take_warnings():
            yield Finding("warning", self._name, line)
