"""The topics' names and settings, and their creation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType
from confluent_kafka.cimpl import NewTopic

from poolstream.core import results
from poolstream.core.config import Config
from poolstream.core.config_values import FOREVER
from poolstream.core.errors import SetupError
from poolstream.core.kafka.clients import (
    DEAD_MESSAGE_BYTES,
    TIMEOUT,
    TOPIC_MESSAGE_BYTES,
    Connection,
    retry_on_codes,
    retry_until_settled,
)
from poolstream.core.kafka.records import Record
from poolstream.core.points import Batch
from poolstream.core.raw import is_workflow
from poolstream.core.registry import SinkType
from poolstream.core.results import Result

T = TypeVar("T")

MIN_IN_SYNC = "min.insync.replicas"


def safe_min_in_sync(replicas: int) -> int:
    """Return how many replicas must have a message before it is acknowledged, for it to outlive one broker."""
    return min(2, replicas)


@dataclass(frozen=True)
class TopicPlan:
    """A topic as the config asks for it."""

    name: str
    partitions: int
    settings: dict[str, str]


class Topics:
    """The names of a site's topics, and which message goes to which."""

    def __init__(self, config: Config) -> None:
        if config.kafka is None:
            raise SetupError("the config has no [kafka] table; `poolstream run` is the way to do without a broker")
        self.kafka = config.kafka
        self.metrics = self.kafka.named("metrics")
        self.documents = self.kafka.named("documents")
        self.dead = self.kafka.named("dead")
        self._pools_with_own_topic = [name for name, pool in config.pools.items() if pool.own_topic]

    def _named(self, kind: str, pool: str) -> str:
        return self.kafka.named(f"{kind}.{pool}" if pool in self._pools_with_own_topic else kind)

    def _of_kind(self, kind: str, pools: Sequence[str] = ()) -> list[str]:
        if pools:
            names = [self._named(kind, pool) for pool in pools]
            return list(dict.fromkeys(names))
        own_topics = [self._named(kind, pool) for pool in self._pools_with_own_topic]
        return [self.kafka.named(kind), *own_topics]

    def raw(self, pools: Sequence[str] = ()) -> list[str]:
        """Return the topics of some pools, or of all."""
        return self._of_kind("raw", pools)

    def workflows(self, pools: Sequence[str] = ()) -> list[str]:
        return self._of_kind("workflows", pools)

    def read_by(self, sink_type: SinkType) -> list[str]:
        topics = [self.metrics]
        if sink_type.reads_documents:
            topics.append(self.documents)
        if sink_type.reads_raw:
            topics += self.raw() + self.workflows()
        return topics

    def topic_for(self, pool: str, source: str) -> str:
        """Return the one topic in which a source's messages count."""
        return self._named("workflows" if is_workflow(source) else "raw", pool)

    def records_for(self, result: Result) -> list[tuple[str, Record]]:
        topic = self.metrics if isinstance(result, Batch) else self.documents
        return [(topic, record) for record in results.encode(result)]

    def _plan(self, topic: str, partitions: int, retention: int) -> TopicPlan:
        settings = {
            "cleanup.policy": "delete",  # compaction would keep one message a source
            "message.timestamp.type": "LogAppendTime",
            "retention.ms": str(retention if retention == FOREVER else retention * 1000),
            "max.message.bytes": str(DEAD_MESSAGE_BYTES if topic == self.dead else TOPIC_MESSAGE_BYTES),
        }
        return TopicPlan(topic, partitions, settings)

    def plans(self) -> Iterator[TopicPlan]:
        """Yield every topic that should exist."""
        kafka = self.kafka
        for kind in ("raw", "workflows"):
            for topic in self._of_kind(kind):
                is_shared = topic == kafka.named(kind)
                yield self._plan(topic, kafka.partitions if is_shared else 1, getattr(kafka.retention, kind))
        yield self._plan(self.metrics, kafka.partitions, kafka.retention.metrics)
        yield self._plan(self.dead, 1, kafka.retention.dead)
        yield self._plan(self.documents, kafka.partitions, kafka.retention.documents)

    def create(self, update: bool) -> Iterator[str]:
        """Make the topics that are missing, and yield a line on each topic. `update` changes existing ones."""
        connection = Connection(self.kafka)
        admin = AdminClient(connection.settings)
        for plan in self.plans():
            try:
                admin.list_topics(plan.name, timeout=TIMEOUT / 3)  # fails sooner than the request would
                outcome = _create(admin, plan, self.kafka.replication)
                if outcome is None:
                    outcome = _compare(admin, plan.name, plan.settings, update)
                yield f"{plan.name}: {outcome}"
            except KafkaException as exception:
                admin.poll(0)  # delivers the cause
                raise connection.explain(exception.args[0], plan.name) from None


def _create(admin: AdminClient, plan: TopicPlan, replication: int | None) -> str | None:
    """Return what was done, or None if the topic exists."""
    topic = plan.name
    new = NewTopic(topic, plan.partitions, replication or -1, config=plan.settings)
    try:
        admin.create_topics([new], request_timeout=2 * TIMEOUT, operation_timeout=TIMEOUT)[topic].result()
    except KafkaException as exception:
        if exception.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS:
            return None
        raise
    # Only now is it known how many replicas the broker gives a topic, and how many of them it waits for.
    replicas = _replicas(admin, topic)
    try:
        found = _once_known(lambda: _describe(admin, topic))
        if change := _min_in_sync_change(found, replicas):
            _alter(admin, topic, change)
    except KafkaException as exception:
        if exception.args[0].code() != KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise
        return f"created; this user may not see to its {MIN_IN_SYNC}, which should be {safe_min_in_sync(replicas)}"
    return "created"


def _once_known(ask: Callable[[], T]) -> T:
    """Ask about a topic until the broker that answers has heard of it."""
    return retry_on_codes(
        lambda: retry_until_settled(ask, TIMEOUT), (KafkaError.UNKNOWN_TOPIC_OR_PART,), TIMEOUT, pause=0.02
    )


def _replicas(admin: AdminClient, topic: str) -> int:
    """Return the fewest replicas that any of the topic's partitions has."""

    def ask() -> int:
        found = admin.list_topics(topic, timeout=TIMEOUT).topics[topic]
        if found.error:
            raise KafkaException(found.error)
        return min(len(partition.replicas) for partition in found.partitions.values())

    return _once_known(ask)


def _describe(admin: AdminClient, topic: str) -> dict[str, Any]:
    [reply] = admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)], request_timeout=TIMEOUT).values()
    found: dict[str, Any] = reply.result()
    return found


def _alter(admin: AdminClient, topic: str, settings: dict[str, str]) -> None:
    entries = [ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET) for key, value in settings.items()]
    resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries)
    admin.incremental_alter_configs([resource], request_timeout=TIMEOUT)[resource].result()


def _min_in_sync_change(found: dict[str, Any], replicas: int) -> dict[str, str]:
    """A site's stricter setting stays, as long as there are that many replicas."""
    safe = safe_min_in_sync(replicas)
    if safe <= int(found[MIN_IN_SYNC].value) <= replicas:
        return {}
    return {MIN_IN_SYNC: str(safe)}


def _compare(admin: AdminClient, topic: str, wanted: dict[str, str], update: bool) -> str:
    replicas = _replicas(admin, topic)
    found = _describe(admin, topic)
    differing = {key: value for key, value in wanted.items() if found[key].value != value}
    differing |= _min_in_sync_change(found, replicas)
    changes = ", ".join(f"{key} from {found[key].value} to {value}" for key, value in differing.items())
    if not differing:
        return "exists"
    if not update:  # a shorter retention deletes data, so it is never set in passing
        return f"exists; --update would change {changes}"
    _alter(admin, topic, differing)
    return f"changed {changes}"
