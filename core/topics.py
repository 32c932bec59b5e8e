"""The topics' names and settings, and their creation."""

from collections.abc import Iterator, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType
from confluent_kafka.cimpl import NewTopic

from poolstream.core import results
from poolstream.core.bus import DEAD_MESSAGE_BYTES, TIMEOUT, TOPIC_MESSAGE_BYTES, Connection
from poolstream.core.config import Config
from poolstream.core.config_types import FOREVER
from poolstream.core.errors import SetupError
from poolstream.core.points import Batch
from poolstream.core.raw import is_workflow
from poolstream.core.records import Record
from poolstream.core.results import Result


class Topics:
    def __init__(self, config: Config) -> None:
        if config.kafka is None:
            raise SetupError("the config has no [kafka] table; `poolstream run` is the way to do without a broker")
        self.kafka = kafka = config.kafka
        self.metrics, self.documents, self.dead = map(kafka.named, ("metrics", "documents", "dead"))
        self._apart = [name for name, pool in config.pools.items() if pool.own_topic]

    def _named(self, kind: str, pool: str) -> str:
        return self.kafka.named(f"{kind}.{pool}" if pool in self._apart else kind)

    def _of_kind(self, kind: str, pools: Sequence[str] = ()) -> list[str]:
        return list(dict.fromkeys(self._named(kind, pool) for pool in pools or ("", *self._apart)))

    def raw(self, pools: Sequence[str] = ()) -> list[str]:
        """Return the topics of some pools, or of all."""
        return self._of_kind("raw", pools)

    def workflows(self, pools: Sequence[str] = ()) -> list[str]:
        return self._of_kind("workflows", pools)

    def topic_for(self, pool: str, source: str) -> str:
        """Return the one topic in which a source's messages count."""
        return self._named("workflows" if is_workflow(source) else "raw", pool)

    def records_for(self, result: Result) -> list[tuple[str, Record]]:
        topic = self.metrics if isinstance(result, Batch) else self.documents
        return [(topic, record) for record in results.encode(result)]

    def _wanted(self) -> Iterator[tuple[str, int, dict[str, str]]]:
        kafka, retention = self.kafka, self.kafka.retention
        plans = [
            (topic, kafka.partitions if topic == kafka.named(kind) else 1, getattr(retention, kind))
            for kind in ("raw", "workflows")
            for topic in self._of_kind(kind)
        ]
        plans += [(self.metrics, kafka.partitions, retention.metrics), (self.dead, 1, retention.dead)]
        plans.append((self.documents, kafka.partitions, retention.documents))
        for topic, partitions, seconds in plans:
            settings = {
                "cleanup.policy": "delete",  # compaction would keep one message a source
                "message.timestamp.type": "LogAppendTime",
                "retention.ms": str(seconds if seconds == FOREVER else seconds * 1000),
                "max.message.bytes": str(DEAD_MESSAGE_BYTES if topic == self.dead else TOPIC_MESSAGE_BYTES),
            }
            yield topic, partitions, settings

    def create(self, update: bool) -> Iterator[str]:
        """Make the topics that are missing, and yield a line on each topic. `update` changes existing ones."""
        connection = Connection(self.kafka)
        admin = AdminClient(connection.settings)
        for topic, partitions, settings in self._wanted():
            try:
                admin.list_topics(topic, timeout=TIMEOUT / 3)  # fails sooner than the request would
                new = NewTopic(topic, partitions, self.kafka.replication or -1, config=settings)
                yield f"{topic}: {_create(admin, new) or _compare(admin, topic, settings, update)}"
            except KafkaException as exception:
                admin.poll(0)
                raise connection.explain(exception.args[0], topic) from None


def _create(admin: AdminClient, topic: NewTopic) -> str | None:
    try:
        admin.create_topics([topic], request_timeout=2 * TIMEOUT, operation_timeout=TIMEOUT)[topic.topic].result()
    except KafkaException as exception:
        if exception.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS:
            return None
        raise
    return "created"


def _compare(admin: AdminClient, topic: str, wanted: dict[str, str], update: bool) -> str:
    [described] = admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)], request_timeout=TIMEOUT).values()
    found: dict[str, Any] = described.result()
    differing = {key: value for key, value in wanted.items() if found[key].value != value}
    changes = ", ".join(f"{key} from {found[key].value} to {value}" for key, value in differing.items())
    if not differing:
        return "exists"
    if not update:  # a shorter retention deletes data, so it is never set in passing
        return f"exists; --update would change {changes}"
    entries = [ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET) for key, value in differing.items()]
    resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries)
    admin.incremental_alter_configs([resource], request_timeout=TIMEOUT)[resource].result()
    return f"changed {changes}"
