"""Look at Kafka without writing to it: brokers, topics, rights and clocks."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AclOperation, AdminClient, ConfigResource, ResourceType

from poolstream.cli.printing import counted, span
from poolstream.core import raw
from poolstream.core.config import Config
from poolstream.core.errors import Failure
from poolstream.core.findings import Finding
from poolstream.core.kafka.clients import TIMEOUT, Connection, KafkaUnavailable, LogReader
from poolstream.core.kafka.records import Delivery
from poolstream.core.kafka.topics import MIN_IN_SYNC, Topics, safe_min_in_sync
from poolstream.core.raw import MAX_AHEAD
from poolstream.core.registry import source_intervals

_HARM = {
    "cleanup.policy": "compaction keeps only a source's last message",
    "message.timestamp.type": "replay and recovery find their place by the broker's time",
    "max.message.bytes": "large messages would be refused",
}
_RECENT = 20  # messages of each partition that are looked at for the clocks
_SKEW = 5  # seconds that are not worth a word


def _min_in_sync(topic: Any, required: int, fix: str) -> Iterator[Finding]:
    """A write is acknowledged once the replicas in step have it, however few the topic lets those be."""
    replicas = min(len(partition.replicas) for partition in topic.partitions)
    in_step = min(len(partition.isr) for partition in topic.partitions)
    setting = f"{topic.name} has {MIN_IN_SYNC} = {required}"
    if required < safe_min_in_sync(replicas):
        harm = "a message that only one broker has is acknowledged, and is lost with that broker"
        yield Finding("warning", "kafka/topics", f"{setting} with {replicas} replicas: {harm}", fix)
    elif required > replicas:
        harm = "a broker may refuse every write"
        yield Finding("warning", "kafka/topics", f"{setting} but only {counted(replicas, 'replica')}: {harm}", fix)
    elif required > in_step:
        problem = f"{setting} but only {counted(in_step, 'replica')} in step, so writes are refused"
        yield Finding("failed", "kafka/topics", problem, "see that every broker is up")


def _settings(admin: AdminClient, described: Any, wanted: dict[str, str], fix: str) -> Iterator[Finding]:
    topic = described.name
    [reply] = admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)], request_timeout=TIMEOUT).values()
    found: dict[str, Any] = reply.result()
    yield from _min_in_sync(described, int(found[MIN_IN_SYNC].value), fix)
    for key, value in wanted.items():
        actual = found[key].value
        if actual == value or (key == "max.message.bytes" and int(actual) > int(value)):
            continue
        difference = f"{topic} has {key} = {actual}, not {value}"
        if key in _HARM:
            yield Finding("failed", "kafka/topics", f"{difference}: {_HARM[key]}", fix)
        else:
            yield Finding("warning", "kafka/topics", f"{difference} as the config asks", fix)


def _partitions(topic: Any, brokers: int) -> Iterator[Finding]:
    fix = "see that every broker is up"
    leaderless = [partition for partition in topic.partitions if not partition.leader or partition.leader.id < 0]
    if leaderless:
        problem = f"{topic.name}: {counted(len(leaderless), 'partition')} with no leader"
        yield Finding("failed", "kafka/topics", problem, fix)
    elif any(len(partition.isr) < len(partition.replicas) for partition in topic.partitions):
        yield Finding("warning", "kafka/topics", f"{topic.name} has replicas that are out of step", fix)
    if brokers > 1 and any(len(partition.replicas) == 1 for partition in topic.partitions):
        fix = "set kafka.replication before topics are made, or add replicas with kafka-reassign-partitions"
        yield Finding("warning", "kafka/topics", f"{topic.name} has one copy, which goes with its broker", fix)


def _rights(topics: Topics, config: Config, allowed: dict[str, set[Any]]) -> Finding:
    def may(operation: Any, *names: str) -> bool:
        return all(operation in allowed.get(name, ()) for name in names)

    def may_produce(name: str) -> bool:
        needed = topics.raw([name])
        if raw.WORKFLOWS in source_intervals(config.pools[name]):
            needed += topics.workflows([name])
        return may(AclOperation.WRITE, *needed)

    roles = []
    producing = [name for name in config.pools if may_produce(name)]
    if producing:
        roles.append(f"produce ({', '.join(producing)})")
    results = (topics.metrics, topics.documents, topics.dead)
    if may(AclOperation.READ, *topics.raw(), *topics.workflows(), *results) and may(AclOperation.WRITE, *results):
        roles += ["stream", "sink"]
    if not roles:
        return Finding("failed", "kafka/rights", "the topics' ACLs allow no role", "docs/security.md lists the rights")
    return Finding("ok", "kafka/rights", f"the topics' ACLs allow {', '.join(roles)}")


def _clock(topics: Topics, readable: list[str]) -> Iterator[Finding]:
    """Kafka tells the time only by stamping messages, so this can show a clock to be wrong, and never to be right."""
    recent: list[Delivery] = []
    with closing(LogReader(topics.kafka, "doctor")) as reader:
        for topic in readable:
            for partition in reader.partitions(topic):
                first, end = reader.extent(topic, partition)
                recent += reader.read(topic, partition, max(first, end - _RECENT), end)
    if not recent:
        yield Finding("skipped", "kafka/clock", "it shows only in snapshots, and there is none that this user can read")
        return
    fix = "run NTP on the brokers and the producers' hosts"
    findings = []
    broker_lead = max(delivery.appended for delivery in recent) - time.time()
    if broker_lead > _SKEW:
        findings.append(
            Finding("warning", "kafka/clock", f"it is {span(broker_lead)} or more ahead of this host's", fix)
        )
    last_by_source = {delivery.record.key: delivery for delivery in recent}
    for key, delivery in last_by_source.items():
        dated = dict(delivery.record.headers).get("time", b"")[:20]
        if not dated.isdigit():
            continue
        lead = int(dated) - delivery.appended
        problem = f"the last snapshot of {key.decode(errors='replace')} is dated {span(lead)} ahead of the broker"
        if lead > MAX_AHEAD:
            findings.append(Finding("failed", "kafka/clock", f"{problem}, and so refused", fix))
        elif lead > _SKEW:
            findings.append(Finding("warning", "kafka/clock", problem, fix))
    yield from findings or [Finding("ok", "kafka/clock", "no snapshot is ahead of it, nor is it ahead of this host's")]


def _topics(admin: AdminClient, topics: Topics, config: Config, path: str, brokers: int) -> Iterator[Finding]:
    wanted = {plan.name: plan.settings for plan in topics.plans()}
    replies = admin.describe_topics(
        TopicCollection(list(wanted)), include_authorized_operations=True, request_timeout=TIMEOUT
    )
    create = f"poolstream topics create {path}"
    missing = []
    compared = 0
    allowed: dict[str, set[Any]] = {}
    findings: list[Finding] = []
    for name, reply in replies.items():
        try:
            topic = reply.result()
        except KafkaException as exception:
            if exception.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                missing.append(name)
            elif exception.args[0].code() != KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise
            continue
        allowed[name] = set(topic.authorized_operations or ())
        findings += _partitions(topic, brokers)
        if AclOperation.DESCRIBE_CONFIGS in allowed[name]:
            findings += _settings(admin, topic, wanted[name], f"{create} --update")
            compared += 1
    if missing:
        findings.append(Finding("failed", "kafka/topics", f"missing: {', '.join(missing)}", create))
    yield from findings
    if compared and not findings:
        yield Finding("ok", "kafka/topics", f"{counted(compared, 'topic')} with the right settings")
    if unseen := len(wanted) - len(missing) - compared:
        yield Finding("skipped", "kafka/topics", f"this user may not see the settings of {counted(unseen, 'topic')}")
    if not missing:
        yield _rights(topics, config, allowed)
    yield from _clock(topics, [name for name in topics.raw() if AclOperation.READ in allowed.get(name, ())])


def check_kafka(config: Config, quoted_path: str) -> Iterator[Finding]:
    if config.kafka is None:
        yield Finding("skipped", "kafka", "there is no [kafka] table; `poolstream run` needs none")
        return
    try:
        connection = Connection(config.kafka)
        admin = AdminClient(connection.settings)
        try:
            brokers = admin.list_topics(config.kafka.named("raw"), timeout=TIMEOUT / 3).brokers.values()
            addresses = ", ".join(f"{broker.host}:{broker.port}" for broker in brokers)
            yield Finding("ok", "kafka", f"brokers: {addresses}")
            yield from _topics(admin, Topics(config), config, quoted_path, len(brokers))
        except KafkaException as exception:
            admin.poll(0)
            raise connection.explain(exception.args[0]) from None
    except KafkaUnavailable as error:
        fix = "check kafka.brokers, tls and sasl; this host must also reach each broker's advertised.listeners"
        yield Finding("failed", "kafka", str(error), fix)
    except Failure as failure:
        yield Finding("failed", "kafka", str(failure), "check [kafka]")
