"""What `poolstream status` reads: the recent polls in Kafka, OpenSearch or the archive, and the consumer groups."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from poolstream.cli.checks.status.from_kafka import SourceLog
from poolstream.cli.checks.status.polls import Key, Polls
from poolstream.cli.running.runtime import has_central, need_archive, need_central
from poolstream.core.config import Config
from poolstream.core.errors import SetupError
from poolstream.core.kafka import positions
from poolstream.core.kafka.admission import admitted
from poolstream.core.kafka.clients import TIMEOUT, Connection, LogReader
from poolstream.core.kafka.topics import Topics
from poolstream.core.registry import sink_types
from poolstream.sinks.archive.config import ArchiveSettings, archive_settings
from poolstream.sinks.opensearch.config import OpenSearch, opensearch_settings


@dataclass
class Stage:
    """How a role that reads from Kafka is getting on."""

    stage: str
    workers: int = 0
    lag_messages: int = 0
    lag_seconds: int = 0  # for which the oldest of those has waited
    lost_messages: int = 0  # retention took them before they were read


def _partitions(reader: LogReader, topics: list[str]) -> Iterator[tuple[str, int]]:
    for topic in topics:
        for partition in reader.partitions(topic):
            yield topic, partition


def polls_in_kafka(topics: Topics, pools: Sequence[str], start: float) -> dict[Key, Polls]:
    logs: dict[Key, SourceLog] = defaultdict(SourceLog)
    with closing(LogReader(topics.kafka, "status")) as reader:
        for topic, partition in _partitions(reader, topics.raw(pools)):
            first = reader.offset_at(topic, partition, start)
            if first is None:
                continue
            _, end = reader.extent(topic, partition)
            for delivery, part in admitted(reader.read(topic, partition, first, end), topics):
                logs[part.header.pool, part.header.source].take(part, delivery.appended)
    return {key: log.polls() for key, log in logs.items()}


def polls_in_opensearch(settings: OpenSearch, start: float) -> dict[Key, Polls]:
    need_central("`poolstream status` with no [kafka] table")
    from poolstream.cli.checks.status.from_opensearch import read_polls

    return read_polls(settings, start)


def polls_in_archive(settings: ArchiveSettings, start: float) -> dict[Key, Polls]:
    need_archive("`poolstream status` with no [kafka] table")
    from poolstream.cli.checks.status.from_archive import read_polls

    return read_polls(settings, start)


def can_read_polls(config: Config) -> bool:
    """Whether the config names a place that holds the recent polls, and this install can read it."""
    if config.kafka:
        return True
    return bool(opensearch_settings(config) or archive_settings(config)) and has_central()


def recent_polls(config: Config, pools: Sequence[str], start: float) -> dict[Key, Polls]:
    """Return the polls since `start`, of some pools or of all."""
    if config.kafka:
        found = polls_in_kafka(Topics(config), pools, start)
    elif opensearch := opensearch_settings(config):
        found = polls_in_opensearch(opensearch, start)
    elif archive := archive_settings(config):
        found = polls_in_archive(archive, start)
    else:
        raise SetupError(
            "status reads [kafka], [sinks.opensearch] or [sinks.archive], and the config has none; see `run --health`"
        )
    return {(pool, source): polls for (pool, source), polls in found.items() if pool in pools or not pools}


def _stage(topics: Topics, role: str, inputs: list[str], now: float) -> Stage:
    stage = Stage(role)
    with closing(LogReader(topics.kafka, role)) as reader:
        for topic, partition in _partitions(reader, inputs):
            committed = reader.committed(topic, partition)
            if committed is None:  # Kafka may have forgotten it
                committed = positions.kept_position(topics.kafka, role, topic, partition)
            first, end = reader.extent(topic, partition)
            start = max(first, committed or 0)
            stage.lag_messages += max(0, end - start)
            if committed is not None:
                stage.lost_messages += start - committed
            for oldest in list(reader.read(topic, partition, start, min(end, start + 1))):
                stage.lag_seconds = max(stage.lag_seconds, round(now - oldest.appended))
    return stage


def stages(config: Config, now: float) -> list[Stage]:
    topics = Topics(config)
    inputs = {"stream": topics.raw() + topics.workflows()}
    for name in config.sinks.configured():
        sink_type = sink_types()[name]
        if sink_type.has_role:
            inputs[sink_type.role] = topics.read_by(sink_type)
    connection = Connection(topics.kafka)
    admin = AdminClient(connection.settings)
    found = [_stage(topics, role, some, now) for role, some in inputs.items()]
    for stage in found:
        group = topics.kafka.named(stage.stage)
        try:
            reply = admin.describe_consumer_groups([group], request_timeout=TIMEOUT)[group]
            stage.workers = len(reply.result().members)
        except KafkaException as exception:
            if exception.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
                raise connection.explain(exception.args[0]) from None
    return found
