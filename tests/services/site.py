"""A poolstream deployment on the real services: its config, its processes, and what its stores hold."""

import json
import threading
from datetime import datetime

from confluent_kafka import Producer

from poolstream.core import points, raw
from poolstream.core.backoff import Backoff
from poolstream.core.config.loading import load_config
from poolstream.core.kafka import dead
from poolstream.core.kafka.clients import Publisher
from poolstream.core.kafka.records import Delivery, record_from_client
from poolstream.core.kafka.topics import Topics
from poolstream.core.registry import sink_types
from tests.helpers import PROGRAM, cli, cli_here, pool_points
from tests.services.process import PATIENCE, Process, wait_for


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, default=str)


def write_config(path, tables):
    lines = (f"[{name}]\n" + "".join(f"{k} = {toml(v)}\n" for k, v in table.items()) for name, table in tables.items())
    path.write_text("\n".join(lines))
    return path


def record_of(message):
    return record_from_client(message.key(), message.headers(), message.value())


def stored_points(opensearch, prefix, own=False):
    """What OpenSearch holds, in the shape that `eval` prints."""
    found = [
        {"labels": {}, **document}
        | {"value": document.get("value", document.get("text"))}
        | {"time": int(datetime.fromisoformat(document["@timestamp"]).timestamp())}
        for document in opensearch.documents(f"{prefix}-metrics-*")
    ]
    return found if own else pool_points(found)


class Site:
    def __init__(self, folder, prefix, kafka, metrics=None, kafka_settings=None, create_topics=True, **tables):
        self.folder, self.prefix, self.kafka = folder, prefix, kafka
        self.processes = []
        self.tables = {
            "kafka": {"brokers": [kafka.address], "topic_prefix": prefix, "partitions": 3, "session_timeout": 6},
            "producer": {"state_folder": folder / "state"},
            "definitions": {},
        }
        self.metrics = folder / "site.metrics"
        if metrics:
            self.metrics.write_text(metrics)
            self.tables["definitions"]["paths"] = [self.metrics]
        for name, table in (tables | {"kafka": kafka_settings or {}}).items():
            self.tables[name] = self.tables.get(name, {}) | table
        self.config = self.variant("site")
        self.topics = Topics(load_config(str(self.config)))
        self._publisher = Publisher(self.topics.kafka)  # first, as it takes half a second to be ready
        if create_topics:
            list(self.topics.create(update=False))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()

    def variant(self, name, **changes):
        """Write the config under another name, with some keys changed."""
        tables = self.tables | {key: self.tables.get(key, {}) | table for key, table in changes.items()}
        return write_config(self.folder / f"{name}.toml", tables)

    def start(self, command, *options, config=None, env=None, program=(PROGRAM,)):
        log = self.folder / f"{command.replace(' ', '-')}-{len(self.processes)}.log"
        self.processes.append(Process([*program, *command.split(), config or self.config, *options], log, env).start())
        return self.processes[-1]

    def cli(self, command, *options, config=None, **how):
        return cli(*command.split(), config or self.config, *options, **how)

    def cli_here(self, command, *options, config=None, **how):
        """For a command that is no role, and needs no environment of its own."""
        return cli_here(*command.split(), config or self.config, *options, **how)

    def send(self, record, topic="raw"):
        self._publisher.publish_with_retry(
            f"{self.prefix}.{topic}", record, Backoff("Kafka", threading.Event(), patience=120)
        )

    def publish_to(self, partition, *snapshots):
        """Publish as a producer does that takes the source's key to belong in that partition."""
        producer = Producer({"bootstrap.servers": self.kafka.address, "enable.idempotence": True})
        for parts in snapshots:
            for record in map(raw.encode, parts):
                producer.produce(f"{self.prefix}.raw", record.value, record.key, partition, headers=record.headers)
        assert producer.flush(PATIENCE) == 0

    def publish(self, *snapshots, topic="raw"):
        for part in (part for parts in snapshots for part in parts):
            self.send(raw.encode(part), topic)

    def lag(self, role):
        topics = self.topics.raw() + self.topics.workflows()
        if role != "stream":
            topics = self.topics.read_by(sink_types()[role.removeprefix("sink-")])
        return sum(self.kafka.lag(f"{self.prefix}.{role}", topic) for topic in topics)

    def logs(self):
        return "".join(f"\n--- {process.log.name}\n{process.output()[-1500:]}" for process in self.processes)

    def wait_for(self, condition, what, seconds=PATIENCE):
        def check():
            ended = [process.log.name for process in self.processes if process.meant_to_run and not process.running()]
            assert not ended, f"{ended} ended before {what}{self.logs()}"
            return condition()

        return wait_for(check, lambda: what + self.logs(), seconds)

    def drain(self, *roles, seconds=PATIENCE):
        for role in roles:
            self.wait_for(lambda role=role: self.lag(role) == 0, f"{role} to catch up", seconds)

    def raw_parts(self, topic="raw"):
        return [raw.decode(record_of(message)) for message in self.kafka.read(f"{self.prefix}.{topic}")]

    def batches(self):
        return [points.decode(record_of(message)) for message in self.kafka.read(self.topics.metrics)]

    def points(self, own=False):
        found = [point for batch in self.batches() for point in points.as_dicts(batch)]
        return found if own else pool_points(found)

    def letters(self):
        messages = self.kafka.read(self.topics.dead)
        return [dead.decode(Delivery(record_of(m), m.topic(), m.partition(), m.offset(), 0)) for m in messages]
