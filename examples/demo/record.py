"""Record the demo's two pools and its catalog anew, from real daemons on loopback. It needs root, and 20 minutes.

.venv/bin/python -m examples.demo.record examples/demo
"""

import gzip
import random
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx

from tests.services.cctools import CCTools
from tests.services.condor import CondorPool, ScratchDaemon

SNAPSHOTS = 40
INTERVAL = 30
ATTRIBUTES = """MyType Name Machine LastHeardFrom DaemonStartTime State Activity SlotID DynamicSlot PartitionableSlot
    Cpus Memory Disk Draining CollectorHost TotalRunningJobs TotalIdleJobs TotalHeldJobs TotalFlockedJobs JobsStarted
    JobsSubmitted ScheddName SubmitterTag RunningJobs IdleJobs HeldJobs FlockedJobs NegotiatorName IsAccountingGroup
    Requested EffectiveQuota WeightedResourcesUsed Priority LastNegotiationCycleDuration0 LastNegotiationCycleMatches0
    RecentDaemonCoreDutyCycle UpdatesLost""".split()
SETTINGS = {
    **dict.fromkeys(("UPDATE_INTERVAL", "SCHEDD_INTERVAL", "NEGOTIATOR_INTERVAL", "NEGOTIATOR_CYCLE_DELAY"), 10),
    **dict.fromkeys(("NEGOTIATOR_UPDATE_INTERVAL", "COLLECTOR_UPDATE_INTERVAL"), 10),
    **dict.fromkeys(("USE_PROCD", "RUNBENCHMARKS", "DISCARD_SESSION_KEYRING_ON_STARTUP"), "false"),
    **dict.fromkeys(("BASE_CGROUP", "SINGULARITY", "DOCKER"), ""),
    "ALLOW_ADMINISTRATOR": "127.0.0.1",
    "MAIL": "/bin/true",
    "LIBEXEC": "/usr/libexec/condor",
    "UID_DOMAIN": "example.org",
    "TRUST_UID_DOMAIN": "true",
    "EXECUTE": "$(LOCAL_DIR)/execute",
    "SCHEDD_ADDRESS_FILE": "$(LOG)/.schedd_address",
    "CLAIM_WORKLIFE": 0,
    "GROUP_NAMES": "production, analysis",
    "GROUP_QUOTA_DYNAMIC_production": 0.6,
    "GROUP_QUOTA_DYNAMIC_analysis": 0.4,
    "GROUP_ACCEPT_SURPLUS": "true",
    "NUM_CPUS": 64,
    "MEMORY": 128000,
    "NUM_SLOTS_TYPE_1": 1,
    "SLOT_TYPE_1": "100%",
    "SLOT_TYPE_1_PARTITIONABLE": "true",
    "MaxJobRetirementTime": 600,
}
# By snapshot: the pool, user, group, jobs, and each one's cores and memory. A group of None is held.
WORK = {
    0: [("east", "alice", "production", 9, 8, 8000), ("west", "carol", "analysis", 8, 4, 4000)],
    3: [("east", "bob", "analysis", 10, 4, 4000)],
    7: [("east", "alice", "production", 40, 8, 8000)],
    12: [("west", "carol", "analysis", 10, 4, 4000), ("west", "carol", None, 3, 1, 1000)],
    18: [("east", "bob", "analysis", 12, 4, 15950)],
    24: [("east", "bob", None, 6, 1, 1000), ("west", "carol", "analysis", 8, 4, 15950)],
    30: [("east", "alice", "production", 36, 8, 8000), ("east", "bob", "analysis", 12, 4, 4000)],
    35: [("west", "carol", "analysis", 10, 4, 4000)],
}
DRAINED_AT = 36
NOT_RECORDED = {"west": range(19, 25)}


def start_pool(stack, chroot, name, hosts, **of_schedd):
    def start(program, host, **settings):
        settings = SETTINGS | {"NETWORK_HOSTNAME": f"{host}.{name}.example.org"} | settings
        daemon = ScratchDaemon(chroot, f"condor_{program}", settings)
        daemon.folder.chmod(0o755)  # for the users and their jobs
        chroot.run("install", "-d", "-o", "condor", f"/tmp/{daemon.folder.name}/execute")
        stack.enter_context(daemon)
        stack.callback(lambda: daemon.child.send_signal(signal.SIGQUIT) or daemon.child.wait(60))
        return daemon

    collector = start("collector", "cm", COLLECTOR_NAME=name)
    there = {"COLLECTOR_HOST": collector.address}
    start("negotiator", "cm", **there)
    for number in range(hosts):
        start("startd", f"ep{number + 1}", **there)
    return collector, start("schedd", "ap1", **there, **of_schedd)


def submit(schedd, rng, user, group, jobs, cores, memory):
    lines = ["executable = /bin/sleep", "transfer_executable = false", "should_transfer_files = yes"]
    lines += [f"request_cpus = {cores}", f"request_memory = {memory}", "request_disk = 1024", "requirements = true"]
    lines += [f"accounting_group = {group or 'analysis'}", f"hold = {group is None}"]
    lines += [f"queue arguments in ({' '.join(str(rng.randint(150, 400)) for _ in range(jobs))})\n"]
    command = ["runuser", "-u", user, "--", "env", "-C", f"/home/{user}", *schedd.env_words, "condor_submit", "-"]
    schedd.pool.run(*command, stdin="\n".join(lines))


def save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data, mtime=0))


def record(out):
    chroot = CondorPool()
    rng = random.Random(1)
    with ExitStack() as stack:
        cctools = CCTools(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        cctools.argv[-1] = str(Path(__file__).with_name("manager.py").resolve())
        stack.enter_context(cctools)
        pools = {"west": start_pool(stack, chroot, "west", 2)}
        pools["east"] = start_pool(stack, chroot, "east", 3, FLOCK_TO=pools["west"][0].address, MIN_FLOCK_LEVEL=1)
        first = (time.time() // INTERVAL + 2) * INTERVAL
        for number in range(SNAPSHOTS):
            for pool, *work in WORK.get(number, ()):
                submit(pools[pool][1], rng, *work)
            if number == DRAINED_AT:
                chroot.run(*pools["east"][0].env_words, "condor_drain", "ep3.east.example.org")
            time.sleep(max(0, first + number * INTERVAL - time.time()))
            for name, (collector, _) in pools.items():
                status = ["condor_status", "-any", "-long", "-attributes", ",".join(ATTRIBUTES)]
                if number not in NOT_RECORDED.get(name, ()):
                    save(out / name / f"{number:02}.ads.gz", chroot.run(*collector.env_words, *status).encode())
            if number % 2:  # a manager reports once a minute
                save(out / "catalog" / f"{number:02}.json.gz", httpx.get(f"{cctools.url}/query.json").content)


if __name__ == "__main__":
    record(Path(sys.argv[1]))
