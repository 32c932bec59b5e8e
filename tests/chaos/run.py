"""`make chaos`. The last line of output counts the faults, and the points and finished jobs that went astray."""

import argparse
import json
import math
import random
import resource
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.chaos.jobs import COSTLY_SUMS, CostlyQueue, History, count_jobs
from tests.chaos.pools import DEFINITIONS, Pool
from tests.chaos.stepped_clock import set_offset
from tests.chaos.supervisor import Supervisor
from tests.helpers import PROGRAM, ROOT, cli_here, evaluated, parse_points, pool_points, values
from tests.services.broker import Kafka
from tests.services.site import Site, stored_points
from tests.services.stores import OpenSearch, VictoriaMetrics

ROLES = ("produce", "stream", "sink opensearch", "sink otlp", "sink archive")
EVERY_FAULT = [(how, role) for how in ("kill", "terminate", "freeze") for role in ROLES]
EVERY_FAULT += [("kill", "stream"), ("join", "stream"), ("join", "sink opensearch"), ("join", "sink otlp")]
EVERY_FAULT += [("join", "sink archive"), ("compact", "killed"), ("compact", "whole")]
EVERY_FAULT += [("restart", "kafka"), ("restart", "opensearch")]
EVERY_FAULT += [("starve", role) for role in ROLES]
EVERY_FAULT += [("clock", "forward"), ("clock", "back"), ("damage", "spool"), ("add", "partitions")]
EVERY_FAULT += [("outage", "kafka"), ("burden", "pool")]
FAILURES = ("missing", "wrong", "extra", "jobs_missing", "jobs_extra")
OUTAGE_SECONDS = 150
STARVED_SECONDS = 8
FROZEN_SECONDS = 9  # longer than the session timeout, so that the group goes on without it
ROUNDS_A_FAULT = 9  # of recordings at most; else a slow machine would get more work for being slow
_OURS = {"__name__", "pool", "machine", "metric_name", "metric_kind", "value", "service.name"}


def received_points(victoria, pools):
    """What the OTLP store holds, read by the rules in the docs."""
    for labels, samples in victoria.series(f'{{pool=~"{"|".join(pools)}",__name__!~"poolstream.*"}}'):
        kind = labels.get("metric_kind", "gauge")
        name = labels.get("metric_name") or labels["__name__"].removesuffix(f".{kind}")
        series = {"pool": labels["pool"], "name": name, "kind": kind, "machine": labels["machine"]}
        series["labels"] = {key: value for key, value in labels.items() if key not in _OURS}
        yield from (series | {"time": t, "value": labels.get("value", v)} for t, v in samples.items() if v is not None)


def compare(expected, found):
    def same(ours, theirs):
        return ours == theirs if isinstance(ours, str) else math.isclose(ours, theirs, rel_tol=1e-9)

    counts, met = Counter(), set()
    for point in found:
        [(key, value)] = values([point]).items()
        counts["extra"] += key not in expected or key in met
        counts["wrong"] += key in expected and not same(expected[key], value)
        met.add(key)
    return counts + Counter(missing=len(expected.keys() - met))


def _damage(file, chance):
    data = file.read_bytes()
    middle = len(data) // 2
    flipped = data[:middle] + bytes([data[middle] ^ 0xFF]) + data[middle + 1 :]
    file.write_bytes(chance.choice([b"", data[:middle], flipped, bytes(len(data))]))


class Chaos:
    def __init__(self, folder, prefix, kafka, opensearch, victoria, seed, rebuild=True, pools=5):
        self._servers, self._victoria = {"kafka": kafka, "opensearch": opensearch}, victoria
        self._random, self._rebuild = random.Random(seed), rebuild
        start = int(time.time()) // 60 * 60 - 3 * 86400
        self._pools = {f"{prefix}-{n}": Pool(folder / f"pool-{n}", seed * 10 + n, start) for n in range(pools)}
        self._history = History(folder / "history", "sound")
        self._costly_history = History(folder / "costly-history", "costly")
        self._costly_queue = CostlyQueue(folder / "costly-queue", start)
        self._jobs_pool = f"{prefix}-jobs"
        self._costly_pool = f"{prefix}-costly"
        self._dumps = self._pools | {self._costly_pool: self._costly_queue}

        tables = {name: {"files": [pool.folder], "follow": True, "interval": 1} for name, pool in self._dumps.items()}
        tables[self._jobs_pool] = {"history_files": {"sound": self._history.path}, "interval": 2}
        tables[f"{prefix}-costly-jobs"] = {
            "history_files": {"costly": self._costly_history.path},
            "attributes": "all",
            "interval": 10,
        }
        self._site = Site(
            folder,
            prefix,
            kafka,
            DEFINITIONS,
            pools=tables,
            sinks={
                "opensearch": {"endpoint": opensearch.url, "index_prefix": prefix},
                "otlp": {"endpoint": victoria.otlp},
                "archive": {"path": folder / "archive"},
            },
            monitoring={"interval": 10, "stall_timeout": 60},
        )
        self._supervisor = Supervisor(self._site)
        self._rounds = threading.Semaphore(ROUNDS_A_FAULT)
        self._frozen = []
        self._partitions = self._site.topics.kafka.partitions
        self._damaged_dumps = Counter()  # by pool
        self._clock_file = folder / "clock"
        self._clock_offset = 0
        set_offset(self._clock_file, 0)

    def _start(self, role):
        if role == "produce":
            program = [sys.executable, "-P", ROOT / "tests/chaos/stepped_clock.py"]
            return self._site.start(role, program=program, env={"CLOCK_OFFSET": str(self._clock_file)})
        program = [PROGRAM] if self._rebuild else [sys.executable, ROOT / "tests/chaos/without_rebuild.py"]
        return self._site.start(role, program=program)

    def _victim(self, role):
        return self._random.choice(self._supervisor.processes(role))

    def _start_again(self, server):
        server.start()
        while not server.ready():
            assert server.running(), server.output()[-3000:]
            self._supervisor.supervise(0.5)

    # Each fault is the method of its name.

    def kill(self, role):
        self._victim(role).kill()

    def terminate(self, role):
        victim = self._victim(role)
        victim.meant_to_run = False
        victim.child.terminate()

    def freeze(self, role):
        child = self._victim(role).child
        child.send_signal(signal.SIGSTOP)
        self._frozen.append(child)
        self._supervisor.after(FROZEN_SECONDS, lambda: self._frozen.pop(0).send_signal(signal.SIGCONT))

    def join(self, role):
        self._supervisor.after(12, self._start(role).kill)

    def restart(self, name, seconds=3):
        server = self._servers[name]
        self._random.choice([server.kill, server.stop])()
        self._supervisor.supervise(seconds)
        self._start_again(server)

    def outage(self, name):
        self._rounds.release(4 * ROUNDS_A_FAULT)
        self.restart(name, OUTAGE_SECONDS)

    def starve(self, role):
        """For a while the process can open no file or socket. It keeps those that it has."""
        pid = self._victim(role).child.pid
        with suppress(ProcessLookupError):  # it may end meanwhile
            soft, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, hard))
            self._supervisor.supervise(STARVED_SECONDS)
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (soft, hard))

    def clock(self, direction):
        """The producer's clock steps forward a day and returns, or steps back an hour and stays there."""
        if direction == "forward":
            set_offset(self._clock_file, self._clock_offset + 86400)
            self._supervisor.supervise(8)
        else:
            self._clock_offset -= 3600
        set_offset(self._clock_file, self._clock_offset)

    def damage(self, _):
        """With the broker away, spoil all that the history has in the spool, and one pool's newest snapshot."""
        pool = self._random.choice(list(self._pools))

        def spooled(name):
            return sorted((self._site.folder / "state/spool" / name).glob("*/*.snapshot"))

        def filled():
            self._rounds.release()
            return len(spooled(self._jobs_pool)) > 2 and len(spooled(pool)) > 2

        self._servers["kafka"].kill()
        self._supervisor.until(filled, "the spools to fill")
        self.kill("produce")
        for file in (*spooled(self._jobs_pool), spooled(pool)[-1]):
            _damage(file, self._random)
        self._damaged_dumps[pool] += 1
        self._start_again(self._servers["kafka"])

    def add(self, _):
        """Give the topics another partition. The sources move when their producer is started again."""
        topics = self._site.topics
        self._partitions += 1
        for topic in (*topics.raw(), topics.metrics, topics.documents):
            self._servers["kafka"].add_partitions(topic, self._partitions)
        self._supervisor.supervise(2)
        self.kill("produce")

    def compact(self, how):
        """`archive compact` runs beside the sinks, and deletes the old files. It may be killed at any step."""
        compaction = self._site.start("archive compact")
        compaction.meant_to_run = False
        if how == "killed":
            self._supervisor.supervise(self._random.uniform(1, 4))
            compaction.kill()

    def burden(self, _):
        self._costly_queue.record(30)
        self._costly_history.finish(600, **COSTLY_SUMS)

    def _record_round(self):
        for pool in self._pools.values():
            pool.record()
        self._history.finish(3)

    def _record(self, done):
        while not done.wait(0.7):
            if self._rounds.acquire(blocking=False):
                self._record_round()

    def _published_dumps(self, parts):
        return {(part.header.pool, part.header.time) for part in parts if part.header.last}

    def _all_published(self):
        parts = self._site.raw_parts()
        last_dumps = {(name, pool.time) for name, pool in self._dumps.items() if pool.files}
        last_jobs = {history.last_job for history in (self._history, self._costly_history) if history.finished}
        jobs = {ad["GlobalJobId"] for part in parts if part.header.ad_type == "JobHistory" for ad in part.ads()}
        return last_dumps <= self._published_dumps(parts) and last_jobs <= jobs

    def _settled(self):
        return not any(map(self._site.lag, ("stream", "sink-opensearch", "sink-otlp", "sink-archive")))

    def _expected_points(self):
        """A dump whose spool file was damaged may be lost. No other may."""
        published = self._published_dumps(self._site.raw_parts())
        expected = {}
        for name, pool in self._dumps.items():
            files = [file for file in pool.files if (name, int(file.stem)) in published]
            if len(pool.files) - len(files) > self._damaged_dumps[name]:
                files = pool.files
            if files:
                expected |= values(evaluated("--defs", self._site.metrics, "--pool", name, *files))
        return expected

    def _archived(self, sql):
        return list(map(json.loads, cli_here("query", self._site.config, sql, "--format=jsonl").stdout.splitlines()))

    def _archived_points(self):
        """Those that the stream gave, and those that the archive's raw log gives again."""
        stored = pool_points(self._archived("FROM points"))
        config = self._site.variant("replay", sinks={"file": {}})
        pools = [f"--pool={name}" for name in self._dumps]
        replayed = parse_points(cli_here("replay", config, "--archive", "--sink=file", *pools).stdout)
        return [point | {"value": point["text"] or point["value"]} for point in stored], replayed

    def _count(self):
        opensearch, prefix = self._servers["opensearch"], self._site.prefix
        expected = self._expected_points()
        counts = compare(expected, stored_points(opensearch, prefix))
        counts += compare(expected, received_points(self._victoria, self._dumps))
        for found in self._archived_points():
            counts += compare(expected, found)
        points = {"points": len(expected)} | {name: counts[name] for name in ("missing", "wrong", "extra")}
        histories = [self._history, self._costly_history]
        indexed = count_jobs(
            histories, *(opensearch.documents(f"{prefix}-{kind}-*") for kind in ("job", "history_gap"))
        )
        archived = count_jobs(
            histories, *(self._archived(f"SELECT attrs FROM {view} AS attrs") for view in ("jobs", "gaps"))
        )
        return points | {name: max(indexed[name], archived[name]) for name in indexed}

    def run(self, faults):
        site, supervisor, done = self._site, self._supervisor, threading.Event()
        recorder = threading.Thread(target=self._record, args=(done,), daemon=True)

        def dumps_delivered():
            return len({batch.time for batch in site.batches() if batch.pool in self._pools})

        with site:
            for role in (*ROLES, "stream"):
                supervisor.keep_running(role, self._start(role))
            recorder.start()
            supervisor.until(lambda: dumps_delivered() > 5, "the first points")
            for number, (how, target) in enumerate(faults, 1):
                print(f"fault {number} of {len(faults)}: {how} {target}", file=sys.stderr)
                self._rounds.release(ROUNDS_A_FAULT)
                getattr(self, how)(target)
                supervisor.supervise(self._random.uniform(2, 6))
            supervisor.until(lambda: not self._frozen, "the frozen to go on")
            done.set()
            recorder.join()
            self._record_round()
            supervisor.until(self._all_published, "the last recordings to be published")
            supervisor.retire("produce")  # or its polls would never let the others catch up
            supervisor.until(self._settled, "everything to be delivered")
            letters = site.letters()
            if any(letter.reason == "future" for letter in letters):
                cli_here("dead", "retry", site.config, "--reason=future", status=None)  # as an operator would
                supervisor.until(self._settled, "the retried letters to be delivered")
        print(
            f"dead letters: {len(letters)}; processes that ended unasked: {supervisor.unplanned_ends}", file=sys.stderr
        )
        return {"faults": len(faults)} | self._count()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, help="by default, each fault three times")
    parser.add_argument("--only", nargs="+", choices=sorted(dict(EVERY_FAULT)), help="cause only these kinds of fault")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-rebuild", action="store_true", help="show that the comparison can fail")
    parser.add_argument("--keep", action="store_true", help="keep the folder with the logs")
    options = parser.parse_args()
    chance = random.Random(options.seed)
    wanted = [fault for fault in EVERY_FAULT if not options.only or fault[0] in options.only]
    count = 3 * len(wanted) if options.faults is None else options.faults
    rounds = range(math.ceil(count / len(wanted)))
    faults = [fault for _ in rounds for fault in chance.sample(wanted, len(wanted))][:count]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with ExitStack() as stack:

        def folder():
            return Path(
                tempfile.mkdtemp(prefix="chaos-")
                if options.keep
                else stack.enter_context(tempfile.TemporaryDirectory())
            )

        servers = [stack.enter_context(server(folder())) for server in (Kafka, OpenSearch, VictoriaMetrics)]
        result = Chaos(folder(), "chaos", *servers, options.seed, not options.no_rebuild).run(faults)
    print(json.dumps(result))
    sys.exit(any(result[count] for count in FAILURES))


if __name__ == "__main__":
    main()
