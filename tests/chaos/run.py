"""`make chaos`. The last line of output is the count of faults and of points that are missing, wrong or extra."""

import argparse
import json
import math
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests.chaos.pools import DEFINITIONS, Pool
from tests.helpers import PROGRAM, ROOT, evaluated, values
from tests.services.broker import Kafka
from tests.services.site import Site, stored_points
from tests.services.stores import OpenSearch, VictoriaMetrics

ROLES = ("produce", "stream", "sink opensearch", "sink otlp")
EVERY_FAULT = [(how, role) for how in ("kill", "terminate", "freeze") for role in ROLES]
EVERY_FAULT += [("kill", "stream"), ("join", "stream"), ("join", "sink opensearch"), ("join", "sink otlp")]
EVERY_FAULT += [("restart", "kafka"), ("restart", "opensearch")]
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


class Chaos:
    def __init__(self, folder, prefix, kafka, opensearch, victoria, seed, rebuild=True):
        self._servers, self._victoria = {"kafka": kafka, "opensearch": opensearch}, victoria
        self._random, self._rebuild = random.Random(seed), rebuild
        start = int(time.time()) // 60 * 60 - 3 * 86400
        self._pools = {f"{prefix}-{n}": Pool(folder / f"pool-{n}", seed * 10 + n, start) for n in range(5)}
        self._site = Site(
            folder,
            prefix,
            kafka,
            DEFINITIONS,
            pools={name: {"files": [p.folder], "follow": True, "interval": 1} for name, p in self._pools.items()},
            sinks={
                "opensearch": {"endpoint": opensearch.url, "index_prefix": prefix},
                "otlp": {"endpoint": victoria.otlp},
            },
            monitoring={"interval": 10, "stall_timeout": 60},
        )
        self._running, self._thaw, self._leave = [], {}, {}
        self._rounds = threading.Semaphore(ROUNDS_A_FAULT)
        self.unplanned_ends = 0

    def _start(self, role):
        program = [PROGRAM] if self._rebuild else [sys.executable, ROOT / "tests/chaos/without_rebuild.py"]
        self._running.append((role, self._site.start(role, program=program)))
        return self._running[-1][1]

    def _supervise(self, seconds):
        """Do what systemd would, and end the faults whose time is up."""
        deadline = time.monotonic() + seconds
        while (now := time.monotonic()) < deadline:
            for process in [process for process, when in self._thaw.items() if when < now]:
                process.child.send_signal(signal.SIGCONT)
                del self._thaw[process]
            for role, process in list(self._running):
                if self._leave.get(process, math.inf) < now:
                    process.kill()
                    self._running.remove((role, process))
                elif not process.running() and process not in self._leave:
                    self.unplanned_ends += process.meant_to_run
                    process.start()
            time.sleep(0.1)

    def _cause(self, how, target):
        if how == "restart":
            server = self._servers[target]
            self._random.choice([server.kill, server.stop])()
            self._supervise(3)
            server.start()
            while not server.ready():
                assert server.running(), server.output()[-3000:]
                self._supervise(1)
        elif how == "join":
            self._leave[self._start(target)] = time.monotonic() + 12
        else:
            victim = self._random.choice([p for role, p in self._running if role == target and p not in self._leave])
            if how == "freeze":
                self._thaw[victim] = time.monotonic() + FROZEN_SECONDS
            victim.meant_to_run = how == "freeze"
            victim.child.send_signal(
                {"kill": signal.SIGKILL, "terminate": signal.SIGTERM, "freeze": signal.SIGSTOP}[how]
            )

    def _record(self, done):
        while not done.wait(0.7):
            for pool in self._pools.values() if self._rounds.acquire(blocking=False) else ():
                pool.record()

    def _published(self):
        ends = {(part.header.pool, part.header.time) for part in self._site.raw_parts() if part.header.last}
        return all((name, pool.time) in ends for name, pool in self._pools.items())

    def _settled(self):
        return not any(map(self._site.lag, ("stream", "sink-opensearch", "sink-otlp")))

    def _wait_until(self, condition, what):
        deadline = time.monotonic() + 240
        while not condition():
            assert time.monotonic() < deadline, f"gave up waiting for {what}{self._site.logs()}"
            self._supervise(1)

    def run(self, faults):
        site, done = self._site, threading.Event()
        recorder = threading.Thread(target=self._record, args=(done,), daemon=True)
        with site:
            for role in (*ROLES, "stream"):
                self._start(role)
            recorder.start()
            self._wait_until(lambda: len({batch.time for batch in site.batches()}) > 5, "the first points")
            for number, fault in enumerate(faults, 1):
                print(f"fault {number} of {len(faults)}: {' '.join(fault)}", file=sys.stderr)
                self._rounds.release(ROUNDS_A_FAULT)
                self._cause(*fault)
                self._supervise(self._random.uniform(2, 6))
            self._wait_until(lambda: not self._thaw, "the frozen to go on")
            done.set()
            recorder.join()
            self._wait_until(self._published, "the last recordings to be published")
            self._wait_until(self._settled, "everything to be delivered")
            letters = site.letters()
        expected = {}
        for name, pool in self._pools.items():
            expected |= values(evaluated("--defs", site.metrics, "--pool", name, *pool.files))
        counts = compare(expected, stored_points(self._servers["opensearch"], site.prefix))
        counts += compare(expected, received_points(self._victoria, self._pools))
        print(f"dead letters: {len(letters)}; processes that ended unasked: {self.unplanned_ends}", file=sys.stderr)
        return {"faults": len(faults), "points": len(expected)} | {k: counts[k] for k in ("missing", "wrong", "extra")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=3 * len(EVERY_FAULT))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-rebuild", action="store_true", help="show that the comparison can fail")
    parser.add_argument("--keep", action="store_true", help="keep the folder with the logs")
    options = parser.parse_args()
    chance = random.Random(options.seed)
    rounds = range(math.ceil(options.faults / len(EVERY_FAULT)))
    faults = [fault for _ in rounds for fault in chance.sample(EVERY_FAULT, len(EVERY_FAULT))][: options.faults]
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
    sys.exit(any(result[count] for count in ("missing", "wrong", "extra")))


if __name__ == "__main__":
    main()
