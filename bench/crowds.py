"""Memory at the extremes: one huge dump, a million queued jobs, and 200 pools."""

import json
import time
from collections import Counter
from itertools import count

from bench import agreement, bus
from bench.deployment import Tail
from bench.measuring import cpu_seconds, say, watching_memory
from bench.pool import long_form
from poolstream.core import points, raw
from tests.helpers import PROGRAM
from tests.services.process import Process, wait_for
from tests.services.site import write_config

KEYS = ("dump_mb", "queue_1m_mb", "queue_1m_s", "pools_200_mb")
_DUMP_BYTES = 660_000_000
_SCHEDDS = 20
_JOBS_A_SCHEDD = 50_000
_JOBS_A_CLUSTER = 1000
_POOLS = 200
_PATIENCE = 900
_SUBMIT = """executable = /bin/sleep
arguments = 600
transfer_executable = false
accounting_group = group{group}
batch_name = batch{cluster}
request_memory = {memory}
queue {jobs}
"""


def _dump(lab):
    origin, sample = bus.dynamic_slots()
    glideins = bus.Glideins(sample)

    def slots():
        size = 0
        for host in count():
            for slot in glideins.slots_of(host):
                text = long_form({name.lower(): text for name, text in slot.items()}) + "\n"
                size += len(text)
                yield text
            if size >= lab.scaled(_DUMP_BYTES):
                return

    dump = lab.input(f"dump-{lab.scale}", bus, slots)
    with dump.open() as lines:
        cores = sum(int(line.removeprefix("cpus = ")) for line in lines if line.startswith("cpus = "))
    say(f"a dump of {dump.stat().st_size // 10**6} MB, of slots like {origin}")
    folder = lab.folder()
    tables = {"pools.ospool": {"files": [dump]}, "sinks.file": {"path": "points.jsonl"}}
    peaks = []
    run = Process([PROGRAM, "run", write_config(folder / "site.toml", tables)], folder / "log")
    with run, watching_memory(run, peaks):
        assert run.child.wait() == 0, run.output()
    found = map(json.loads, (folder / "points.jsonl").read_text().splitlines())
    agreement.with_cores(found, {"ospool": cores})
    return {"dump_mb": max(peaks)}


def _fill_queue(collector, schedd, jobs):
    schedd.folder.chmod(0o755)  # the users read its config
    for cluster, first in enumerate(range(0, jobs, _JOBS_A_CLUSTER)):
        size = min(_JOBS_A_CLUSTER, jobs - first)
        text = _SUBMIT.format(group=cluster % 5, cluster=cluster, memory=1024 * (1 + cluster % 8), jobs=size)
        user = ("alice", "bob")[cluster % 2]
        as_user = ["runuser", "-u", user, "--", "env", "-C", f"/home/{user}", *schedd.env_words[1:]]
        collector.pool.run(*as_user, "condor_submit", "-name", schedd.name, "-terse", "-", stdin=text)


def _queues(lab):
    """One real schedd answers under twenty names, since twenty such would not fit the machine."""
    jobs = lab.scaled(_JOBS_A_SCHEDD)
    say(f"{jobs} queued jobs on each of {_SCHEDDS} schedds")
    with lab.condor.scratch_collector() as collector, collector.schedd("ap", MAX_JOBS_PER_OWNER=10**6) as schedd:
        _fill_queue(collector, schedd, jobs)
        address, version = collector.status("-schedd", "-af:n", "MyAddress", "CondorVersion").strip().split("\n")
        wait_for(lambda: collector.status("-schedd", "-af", "TotalJobAds").strip() == str(jobs), "the schedd's ad")
        for number in range(1, _SCHEDDS):
            own = {"MyType": "Scheduler", "Name": f"ap{number}@", "MyAddress": address, "CondorVersion": version}
            own["TotalJobAds"] = jobs
            collector.advertise(long_form({name: json.dumps(value) for name, value in own.items()}))
        schedds = {"interval": 86400, "timeout": _PATIENCE, "history": False, "epochs": False, "max_duty_cycle": 1}
        site = lab.site(pools={"north": {"collectors": [collector.address], "interval": 86400, "schedds": schedds}})
        with site, Tail(site, site.topics.metrics) as metrics:
            roles = [site.start("stream"), site.start("produce")]
            peaks = [[], []]
            counted = 0
            with watching_memory(roles[0], peaks[0]), watching_memory(roles[1], peaks[1]):
                for batch in map(points.decode, metrics.records()):
                    if batch.source != raw.QUEUE:
                        continue
                    by_name = Counter()
                    for family in batch.families:
                        by_name[family.metric.name] += sum(family.values)
                    counted += by_name["htcondor.queue.jobs"]
                    if "poolstream.source.up" in by_name:
                        break
            worker_s, producer_s = map(cpu_seconds, roles)
    agreement.agree("the queued jobs", {"count": counted}, {"count": jobs * _SCHEDDS})
    worker_mb, producer_mb = map(max, peaks)
    return {
        "queue_1m_mb": max(worker_mb, producer_mb),
        "queue_1m_s": worker_s + producer_s,
        "queue_1m_worker_mb": worker_mb,
        "queue_1m_worker_s": worker_s,
    }


def _pools(lab):
    """They share one real collector and one real schedd, and are polled as `init` would have it."""
    count = lab.scaled(_POOLS)
    say(f"{count} small pools, under 1,024 open files")
    with lab.condor.scratch_collector() as collector, collector.schedd("ap"):
        collector.advertise(
            "\n\n".join(ad for ad in lab.condor.recorded_ads().split("\n\n") if 'MyType = "Machine"' in ad)
        )
        pool = {"collectors": [collector.address], "whole_interval": "15m", "schedds": {"whole_interval": "1h"}}
        site = lab.site(pools={f"pool{number}": pool for number in range(count)})
        with site, Tail(site, site.topics.raw()[0]) as tail:
            producer = site.start("produce", program=("prlimit", "--nofile=1024:1024", PROGRAM))
            waiting = {(f"pool{number}", source) for number in range(count) for source in (raw.COLLECTOR, raw.QUEUE)}
            peaks = []
            began = time.monotonic()
            with watching_memory(producer, peaks):
                for part in map(raw.decode, tail.records()):
                    if part.header.last and (part.header.pool, part.header.source) in waiting:
                        agreement.agree("a poll", {"error": str(part.summary().error)}, {"error": "None"})
                        waiting.remove((part.header.pool, part.header.source))
                    if not waiting:
                        break
    return {"pools_200_mb": max(peaks), "pools_200_first_polls_s": time.monotonic() - began}


def measure(lab):
    if lab.wants("dump_mb"):
        yield _dump(lab)
    if lab.wants("queue_1m_mb", "queue_1m_s"):
        yield _queues(lab)
    if lab.wants("pools_200_mb"):
        yield _pools(lab)
