"""One stream worker for 500,000 slots in ten pools, with the default pack."""

import time
from contextlib import AbstractContextManager
from statistics import median

from confluent_kafka import TopicPartition

from bench import agreement
from bench.deployment import NO_DOCUMENTS, SLOT_DOCUMENTS, Deployment, Tail, documents_in, points_at
from bench.measuring import RUNS, cpu_seconds, peak_mb, say
from bench.recordings import Recordings

KEYS = ("cycle_s_500k", "worker_mb_500k", "rebuild_s_500k", "second_worker_gain", "cycle_s_500k_documents")
POOLS = [f"pool{number}" for number in range(10)]
_SLOTS_A_POOL = 50_000
_HORIZON, _BACKLOG = 30, 8  # cycles of a minute
_PATIENCE = 1200


class _Centre(AbstractContextManager):
    """A site's raw topic, which is fed with what a real producer published of one pool, under ten names."""

    def __init__(self, lab, pool, documents):
        with Deployment(lab, pool, {}, documents) as recorder:
            snapshots = []
            self._cores = []
            for _ in range(2):
                pool.change()
                snapshots.append(recorder.poll()[0])
                self._cores.append(pool.cores)
        self.site = lab.site(documents=documents)
        self._recordings = Recordings(snapshots)
        self._metrics = Tail(self.site, self.site.topics.metrics)
        self._start = int(time.time()) // 60 * 60 - 2 * 3600
        self.cycles = 0

    def __exit__(self, *_):
        self._metrics.__exit__()
        self.site.__exit__()

    @property
    def _newest(self):
        return self._start + 60 * self.cycles

    def _next_snapshots(self):
        self.cycles += 1
        return [self._recordings.snapshot(self.cycles, pool, self._newest, f".{pool}.example") for pool in POOLS]

    def publish(self, cycles):
        for _ in range(cycles):
            self.site.publish(*self._next_snapshots())

    def skip_what_is_published(self):
        """As if a worker had handled it."""
        consumer = self.site.kafka.consumer(f"{self.site.prefix}.stream")
        [topic] = self.site.topics.raw()
        ends = [TopicPartition(topic, n, end) for n, (_, end) in self.site.kafka.extents(consumer, topic).items()]
        consumer.commit(offsets=ends, asynchronous=False)
        consumer.close()

    def wait(self):
        """Return the time by the monotonic clock at which the newest cycle's points were out."""
        self._metrics.until_evaluated(POOLS, self._newest)
        ended = time.monotonic()
        self.site.drain("stream", seconds=_PATIENCE)
        return ended

    def cycle(self, *workers):
        """Return the CPU time and the time by the wall clock of one more cycle."""
        snapshots = self._next_snapshots()
        before = sum(map(cpu_seconds, workers))
        began = time.monotonic()
        self.site.publish(*snapshots)
        wall = self.wait() - began
        cpu = sum(map(cpu_seconds, workers)) - before
        say(f"  {cpu:.2f} s of CPU in {wall:.2f} s")
        return cpu, wall

    def median_cycle(self, *workers):
        cpu, wall = map(median, zip(*(self.cycle(*workers) for _ in range(RUNS))))
        self.check()
        return cpu, wall

    def check(self):
        cores = self._cores[self.cycles % len(self._cores)]
        agreement.with_cores(points_at(self.site, self._newest), dict.fromkeys(POOLS, cores))


def _plain(lab, pool):
    with _Centre(lab, pool, NO_DOCUMENTS) as centre:
        say(f"one worker: a rebuild from {_HORIZON} cycles, a backlog of {_BACKLOG}, and then each as it comes")
        centre.publish(_HORIZON)
        centre.skip_what_is_published()
        centre.publish(_BACKLOG)
        worker = centre.site.start("stream")
        centre.wait()
        cpu, alone = centre.median_cycle(worker)
        figures = {"cycle_s_500k": cpu, "worker_mb_500k": peak_mb(worker)}
        if lab.wants("rebuild_s_500k"):
            say("a crash")
            worker.kill()
            centre.publish(1)
            began = time.monotonic()
            worker = centre.site.start("stream")
            figures["rebuild_s_500k"] = centre.wait() - began
            centre.check()
        if lab.wants("second_worker_gain"):
            say("a second worker")
            second = centre.site.start("stream", "--name", "second")
            centre.site.wait_for(lambda: " partitions of " in second.output(), "the second worker to join")
            centre.cycle(worker, second)  # both rebuild
            figures["second_worker_gain"] = alone / centre.median_cycle(worker, second)[1]
        return figures


def _documented(lab, pool):
    with _Centre(lab, pool, SLOT_DOCUMENTS) as centre:
        say("one worker, with a document for each slot")
        worker = centre.site.start("stream")
        centre.site.wait_for(lambda: " partitions of " in worker.output(), "the worker to start")
        cpu, _ = centre.median_cycle(worker)
        wanted = centre.cycles * len(POOLS) * pool.slots
        agreement.agree("slot documents", {"count": documents_in(centre.site)}, {"count": wanted})
        return {"cycle_s_500k_documents": cpu, "worker_mb_500k_documents": peak_mb(worker)}


def measure(lab, pool):
    say(f"growing the pool to {lab.scaled(_SLOTS_A_POOL)} slots")
    pool.grow(lab.scaled(_SLOTS_A_POOL))
    if lab.wants(*set(KEYS) - {"cycle_s_500k_documents"}):
        yield _plain(lab, pool)
    if lab.wants("cycle_s_500k_documents"):
        yield _documented(lab, pool)
