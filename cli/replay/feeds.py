"""Where a replay's messages come from, other than the archive: Kafka, saved dumps, a catalog or workflows' folders."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

from poolstream.cli.replay.shortfalls import Shortfalls
from poolstream.core.config import Config, Pool
from poolstream.core.errors import Failure, SetupError
from poolstream.core.kafka.clients import LogReader
from poolstream.core.kafka.topics import Topics
from poolstream.core.raw import Part
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.cctools import CATALOG
from poolstream.producers.cctools.catalogs import CatalogSource
from poolstream.producers.files.dumps import FileSource
from poolstream.producers.outbox.pseudonyms import Pseudonyms
from poolstream.producers.poll import Poll
from poolstream.producers.workflows import WORKFLOWS
from poolstream.producers.workflows.config import Workflows
from poolstream.producers.workflows.recorded_runs import RecordedRuns
from poolstream.streams.replay import LogReplay, ReplayRequest

log = logging.getLogger("poolstream")

Feed = tuple[int, Iterator[tuple[Part, int]]]  # how many snapshots; each message, and from when rates are sound


def from_log(config: Config, rules: Ruleset, request: ReplayRequest, stack: ExitStack, shortfalls: Shortfalls) -> Feed:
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


def from_files(config: Config, rules: Ruleset, request: ReplayRequest, patterns: tuple[str, ...]) -> Feed:
    pool, settings = _one_pool(config, request, "--files")
    source = FileSource(pool, patterns, settings.redact)
    earliest = request.start - rules.horizon
    needed = [(taken, file) for taken, file in source.timeline() if earliest <= taken <= request.end]
    in_range = [taken for taken, _ in needed if taken >= request.start]
    polls = (source.poll(taken, file) for taken, file in needed)
    return len(in_range), _parts_of(polls, pool, source.name, settings)


def from_catalogs(config: Config, rules: Ruleset, request: ReplayRequest) -> Feed:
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


def from_workflows(config: Config, request: ReplayRequest, folders: tuple[str, ...]) -> Feed:
    """Play runs back, as if they had been followed. They are read twice, since only that tells how many polls."""
    pool, settings = _one_pool(config, request, "--workflows")
    followed = settings.table(WORKFLOWS) or Workflows.model_construct(folders=[])
    chosen = followed.model_copy(update={"folders": list(folders)})

    def polls() -> Iterator[Poll]:
        return RecordedRuns(pool, chosen, request.start, request.end).polls(threading.Event(), once=True)

    count = sum(1 for poll in polls() if poll.link)
    if count:
        count += 1  # the search of the folders
    return count, _parts_of(polls(), pool, WORKFLOWS.name, settings)
