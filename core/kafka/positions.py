"""Keep the positions of a role that is away, so that what retention takes from it can be counted when it returns.

Kafka forgets a consumer group's offsets a week after its last member has left, however often they are written anew.
A group that never had members keeps them for a week from each write. So the workers that are running copy an absent
role's offsets to such a group, again and again.
"""

from contextlib import closing

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from poolstream.core.config import Kafka
from poolstream.core.kafka.clients import TIMEOUT, Connection, LogReader
from poolstream.core.registry import worker_roles

KEEP_EVERY = 600  # seconds


def _keeper(role: str) -> str:
    return f"{role}.kept"


def kept_position(kafka: Kafka, role: str, topic: str, partition: int) -> int | None:
    """Return the offset that a role had reached when it was last seen to be away."""
    with closing(LogReader(kafka, _keeper(role))) as reader:
        return reader.committed(topic, partition)


def keep_for_absent_roles(kafka: Kafka) -> None:
    """Raise KafkaUnavailable if Kafka can't be used."""
    connection = Connection(kafka)
    try:
        admin = AdminClient(connection.settings)
        for role in worker_roles():
            if not _has_members(admin, kafka.named(role)):
                _copy_offsets(admin, kafka.named(role), kafka.named(_keeper(role)))
    except KafkaException as exception:
        raise connection.explain(exception.args[0]) from None


def _has_members(admin: AdminClient, group: str) -> bool:
    reply = admin.describe_consumer_groups([group], request_timeout=TIMEOUT)[group]
    try:
        return bool(reply.result().members)
    except KafkaException as exception:
        if exception.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
            return False
        raise


def _offsets(admin: AdminClient, group: str) -> dict[tuple[str, int], int]:
    reply = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)], request_timeout=TIMEOUT)[group]
    found = reply.result().topic_partitions or []
    return {(place.topic, place.partition): place.offset for place in found if place.offset >= 0}


def _copy_offsets(admin: AdminClient, group: str, keeper: str) -> None:
    # Once the group's own have expired, the copies are renewed from themselves.
    offsets = _offsets(admin, keeper) | _offsets(admin, group)
    if not offsets:
        return
    places = [TopicPartition(topic, partition, offset) for (topic, partition), offset in offsets.items()]
    request = ConsumerGroupTopicPartitions(keeper, places)
    admin.alter_consumer_group_offsets([request], request_timeout=TIMEOUT)[keeper].result()
