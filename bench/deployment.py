"""A producer and a stream worker on real Kafka, a cycle at a time."""

import json
import signal
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from bench.measuring import cpu_seconds, watching_memory
from poolstream.core import points, raw, results
from tests.services.site import record_of

POOL = "cm.example.org"  # as gangliad calls the machine of an aggregate
NO_DOCUMENTS = {"kinds": []}
SLOT_DOCUMENTS = {"kinds": ["startd"], "slot_interval": 1}  # at every poll
_PATIENCE = 600


class Tail(AbstractContextManager):
    """Follows one of a site's topics from its start."""

    def __init__(self, site, topic):
        self._site = site
        self._consumer = site.kafka.consumer()
        partitions = range(site.topics.kafka.partitions)
        self._consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in partitions])

    def __exit__(self, *_):
        self._consumer.close()

    def records(self):
        """Never ends, but fails if nothing comes for long or a process of the site has ended."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            if (message := self._consumer.poll(0.5)) and not message.error():
                yield record_of(message)
            else:
                self._site.wait_for(lambda: True, "its next message")
                assert time.monotonic() < deadline, f"no message came{self._site.logs()}"

    def until_evaluated(self, pools, moment):
        """On the metrics topic, wait for the end of these pools' snapshots."""
        waiting = set(pools)
        for batch in map(points.decode, self.records()):
            if batch.time == moment and any(f.metric.name == "poolstream.source.up" for f in batch.families):
                waiting.discard(batch.pool)
                if not waiting:
                    return


def points_at(site, moment):
    return [point for batch in site.batches() if batch.time == moment for point in points.as_dicts(batch)]


def documents_in(site):
    return sum(results.decode(record_of(message)).size() for message in site.kafka.read(site.topics.documents))


@dataclass
class Cycle:
    parts: list  # the snapshot
    began: float  # by the monotonic clock
    producer_cpu: float
    worker_cpu: float

    @property
    def time(self):
        return self.parts[0].header.time

    @property
    def cpu(self):
        return self.producer_cpu + self.worker_cpu


class Deployment(AbstractContextManager):
    """The producer is frozen between cycles, so that the pool can change and a peer can have its turn."""

    def __init__(self, lab, pool, definitions, documents=NO_DOCUMENTS, **tables):
        self._interval = 6 + pool.slots // 20_000
        source = {"collectors": [pool.collector.address], "interval": self._interval, "timeout": _PATIENCE}
        self.site = lab.site(definitions=definitions, documents=documents, **{f'pools."{POOL}"': source}, **tables)
        self._raw = Tail(self.site, self.site.topics.topic_for(POOL, raw.COLLECTOR))
        self.producer = None
        self.worker = None
        self.cycles = []
        self.producer_peaks = []

    def __exit__(self, *_):
        self._raw.__exit__()
        self.site.__exit__()

    def _next_snapshot(self):
        parts = []
        coming = map(raw.decode, self._raw.records())
        while not (parts and parts[-1].header.last):
            parts.append(next(coming))
        assert parts[-1].summary().error is None, parts[-1].summary().error
        return parts

    def _freeze_if_idle(self, polled):
        """The next poll begins at the next tick, unless this one ran into it."""
        self.producer.child.send_signal(signal.SIGSTOP)
        now = time.time()
        if now < polled + self._interval or now % self._interval > self._interval / 2:
            return True
        self.producer.child.send_signal(signal.SIGCONT)
        return False

    def poll(self):
        """Return the next snapshot, how many polls were made, and when the last began."""
        began = time.monotonic()
        polls = 1
        self.producer = self.producer or self.site.start("produce")
        self.producer.child.send_signal(signal.SIGCONT)
        while not self._freeze_if_idle((parts := self._next_snapshot())[0].header.time):
            began = None
            polls = polls + 1
        return parts, polls, began

    def _wait_until_due(self):
        """A producer that is woken then polls at once, and has half an interval before its next tick."""
        while (now := time.time()) < self.cycles[-1].time + self._interval or now % self._interval > self._interval / 2:
            time.sleep(0.05)

    def cycle(self, memory=False, then=lambda cycle: None):
        """The first includes the start of both processes. `then` is called as soon as the snapshot is published."""
        if self.cycles:
            self._wait_until_due()
        self.worker = self.worker or self.site.start("stream")
        before = [cpu_seconds(process) if self.cycles else 0 for process in (self.producer, self.worker)]
        with watching_memory(self.producer, self.producer_peaks) if memory else nullcontext():
            parts, polls, began = self.poll()
        self.cycles.append(cycle := Cycle(parts, began, 0, 0))
        then(cycle)
        self.site.drain("stream", seconds=_PATIENCE)
        after = map(cpu_seconds, (self.producer, self.worker))
        cycle.producer_cpu, cycle.worker_cpu = ((end - start) / polls for start, end in zip(before, after))
        return cycle


class LocalDeployment(Deployment):
    """`run` in place of the two, with its points in a file. Its time is booked as the producer's."""

    def __init__(self, lab, pool, definitions):
        self._path = lab.folder() / "points.jsonl"
        self._path.touch()
        self._read = 0
        self._lines = []
        super().__init__(lab, pool, definitions, **{"sinks.file": {"path": self._path}})

    def _has_whole_poll(self):
        with self._path.open("rb") as file:
            file.seek(max(self._read, self._path.stat().st_size - 10_000))
            return b"poolstream.source.up" in file.read()

    def last_points(self):
        return map(json.loads, self._lines)

    def _next_snapshot(self):
        """Only its time is known."""
        self.site.wait_for(self._has_whole_poll, "the next poll's points", _PATIENCE)
        time.sleep(0.2)  # for the rest of its last batch
        with self._path.open("rb") as file:
            file.seek(self._read)
            self._lines = file.readlines()
            self._read = file.tell()
        return raw.snapshot(POOL, raw.COLLECTOR, "run", json.loads(self._lines[-1])["time"], [], raw.Summary())

    def cycle(self):
        if self.cycles:
            self._wait_until_due()
        self.producer = self.producer or self.site.start("run")
        before = cpu_seconds(self.producer) if self.cycles else 0
        parts, polls, began = self.poll()
        self.cycles.append(cycle := Cycle(parts, began, (cpu_seconds(self.producer) - before) / polls, 0))
        return cycle
