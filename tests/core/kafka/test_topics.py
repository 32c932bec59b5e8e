"""How many replicas must have a message, on a real cluster of two brokers."""

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from poolstream.cli.checks.doctor.kafka import check_kafka
from poolstream.core.config.loading import load_config
from tests.helpers import cli_here
from tests.services.broker import SecondBroker
from tests.services.process import wait_for
from tests.services.site import Site


def min_in_sync(kafka, topic):
    admin = kafka.admin()
    [reply] = admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]).values()
    return int(reply.result()["min.insync.replicas"].value)


def set_min_in_sync(kafka, topic, replicas):
    admin = kafka.admin()
    entry = ConfigEntry("min.insync.replicas", str(replicas), incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
    admin.incremental_alter_configs([resource])[resource].result()


def complaints(site):
    findings = check_kafka(load_config(str(site.config)), "site.toml")
    return [(found.level, found.message) for found in findings if "min.insync.replicas" in found.message]


def test_a_replicated_topic_waits_for_two_replicas(tmp_path, unique, kafka):
    topic = f"{unique}.raw"
    with SecondBroker(tmp_path, kafka):
        site = Site(tmp_path, unique, kafka, kafka_settings={"replication": 2, "partitions": 1})
        wait_for(lambda: min_in_sync(kafka, topic) == 2 and not complaints(site), "both brokers to hear of it")

        set_min_in_sync(kafka, topic, 1)  # as in a topic that was made with the broker's default
        [(level, message)] = wait_for(lambda: complaints(site), "the warning")
        assert level == "warning" and message.startswith(f"{topic} has min.insync.replicas = 1 with 2 replicas")
        asked = cli_here("topics", "create", site.config, "--update").stdout
        assert f"{topic}: changed min.insync.replicas from 1 to 2\n" in asked
        wait_for(lambda: not complaints(site), "the warning to go")

    refusal = f"{topic} has min.insync.replicas = 2 but only 1 replica in step, so writes are refused"
    assert ("failed", refusal) in complaints(site)


def test_a_topic_cannot_wait_for_more_replicas_than_it_has(tmp_path, unique, kafka):
    topic = f"{unique}.raw"
    site = Site(tmp_path, unique, kafka)
    assert min_in_sync(kafka, topic) == 1 and complaints(site) == []
    set_min_in_sync(kafka, topic, 2)
    [(level, message)] = wait_for(lambda: complaints(site), "the warning")
    assert level == "warning" and "but only 1 replica" in message
    assert "--update would change min.insync.replicas from 2 to 1" in cli_here("topics", "create", site.config).stdout
