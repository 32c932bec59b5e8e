"""One Apache Kafka broker, with a plain listener that may do anything and two secured ones under ACLs."""

import base64
import subprocess
import time
import uuid
from contextlib import closing

from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    NewPartitions,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from poolstream.core.kafka.clients import retry_until_settled
from tests.services import fetch
from tests.services.certificates import Certificates
from tests.services.process import PATIENCE, Process, free_port, listens, wait_for

SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners={listeners},CONTROLLER://127.0.0.1:{controller}
advertised.listeners={listeners}
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL:SASL_SSL,MUTUAL:SSL
inter.broker.listener.name=PLAINTEXT
log.dirs={folder}/data
log.retention.ms=-1
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=500
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
ssl.keystore.type=PEM
ssl.keystore.location={certificates.server}
ssl.truststore.type=PEM
ssl.truststore.location={certificates.ca}
ssl.principal.mapping.rules=RULE:^.*CN=([a-z]+).*$/$1/
listener.name.mutual.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.sasl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
user_plain="plain-password";
"""
SECOND_SETTINGS = """
process.roles=broker
node.id=2
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:{port}
log.dirs={folder}/data
log.retention.ms=-1
auto.create.topics.enable=false
broker.heartbeat.interval.ms=500
"""


def _java():
    """These options spend the least CPU on a short life."""
    options = ["-Xms256m", "-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
    options += ["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote", "-Dlog4j2.level=WARN"]
    return ["java", *options, "-cp", f"{fetch.kafka()}/*"]


def _format(settings, cluster):
    storage = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "--config", settings]
    subprocess.run([*_java(), *storage], check=True, capture_output=True)


def answer(ask, about):
    return retry_until_settled(lambda: ask(about, timeout=PATIENCE), PATIENCE)


class Kafka(Process):
    def __init__(self, folder):
        self.certificates = Certificates(folder)
        self.port = free_port(4)
        self.address, self.sasl_address, self.mutual_address = (f"127.0.0.1:{self.port + n}" for n in range(3))
        listeners = f"PLAINTEXT://{self.address},SASL://{self.sasl_address},MUTUAL://{self.mutual_address}"
        settings = folder / "server.properties"
        settings.write_text(
            SETTINGS.format(
                listeners=listeners, controller=self.port + 3, folder=folder, certificates=self.certificates
            )
        )
        self.cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        _format(settings, self.cluster)
        super().__init__([*_java(), "kafka.Kafka", settings], folder / "kafka.log")
        self.reserve_ports(self.port, 4)

    def admin(self):
        return AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def ready(self):
        try:
            return listens(self.port) and bool(self.admin().list_topics(timeout=2).brokers)
        except KafkaException:
            return False

    def add_scram_user(self, name, password):
        admin, method = self.admin(), ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        admin.alter_user_scram_credentials([UserScramCredentialUpsertion(name, method, password.encode())])[
            name
        ].result()

    def delete_before(self, topic, offset):
        """Do to a topic's first partition what retention would."""
        admin = self.admin()
        [future] = admin.delete_records([TopicPartition(topic, 0, offset)]).values()
        future.result()

    def add_partitions(self, topic, total):
        admin = self.admin()
        admin.create_partitions([NewPartitions(topic, total)])[topic].result()
        wait_for(lambda: len(admin.list_topics(topic, timeout=PATIENCE).topics[topic].partitions) == total, "them")

    def expire_group(self, group):
        """Do to a group with no members what offsets.retention.minutes would."""
        admin = self.admin()
        admin.delete_consumer_groups([group])[group].result()

    def brokers(self):
        admin = self.admin()
        return len(admin.list_topics(timeout=PATIENCE).brokers)

    def groups(self, prefix):
        admin = self.admin()
        return {
            group.group_id for group in admin.list_consumer_groups().result().valid if group.group_id.startswith(prefix)
        }

    def consumer(self, group="tests"):
        return Consumer({"bootstrap.servers": self.address, "group.id": group, "enable.auto.commit": False})

    def extents(self, consumer, topic):
        partitions = consumer.list_topics(topic, timeout=20).topics[topic].partitions
        return {n: answer(consumer.get_watermark_offsets, TopicPartition(topic, n)) for n in partitions}

    def read(self, topic):
        """Every message now in a topic."""
        consumer = self.consumer()
        try:
            extents = self.extents(consumer, topic)
            consumer.assign([TopicPartition(topic, n, low) for n, (low, _) in extents.items()])
            wanted, messages = sum(high - low for low, high in extents.values()), []
            deadline = time.monotonic() + PATIENCE
            while len(messages) < wanted:
                assert time.monotonic() < deadline, f"could not read {topic}"
                messages += [m for m in consumer.consume(500, 0.1) if m.offset() < extents[m.partition()][1]]
            return messages
        finally:
            consumer.close()

    def lag(self, group, topic):
        """How many of a topic's messages the group has not committed."""
        consumer = self.consumer(group)
        try:
            extents = self.extents(consumer, topic)
            committed = answer(consumer.committed, [TopicPartition(topic, n) for n in extents])
            return sum(extents[c.partition][1] - max(c.offset, extents[c.partition][0]) for c in committed)
        finally:
            consumer.close()


class SecondBroker(Process):
    """Joins a Kafka's cluster for a while. Topics that are made meanwhile may lie on it, and go with it."""

    def __init__(self, folder, first):
        self._first = first
        with closing(first.consumer()) as consumer:  # the groups' own topic is made on first use, and must stay
            answer(consumer.committed, [TopicPartition("any", 0)])
        settings = folder / "second.properties"
        settings.write_text(SECOND_SETTINGS.format(controller=first.port + 3, port=free_port(), folder=folder))
        _format(settings, first.cluster)
        super().__init__([*_java(), "kafka.Kafka", settings], folder / "second.log")

    def __exit__(self, *_):
        self.kill()
        wait_for(lambda: self._first.brokers() == 1, "the second broker to be missed")

    def ready(self):
        return self._first.brokers() == 2
