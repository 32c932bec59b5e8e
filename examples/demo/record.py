"""Record the demo's two pools and its catalog anew, from real daemons on loopback. It needs root, and 20 minutes.

.venv/bin/python -m examples.demo.record examples/demo
"""

import gzip
import random
import re
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import datetime, timedelta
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
    RecentDaemonCoreDutyCycle UpdatesLost Requirements Start WithinResourceLimits MachineResources SlotType Arch OpSys
    OpSysAndVer CondorVersion HasFileTransfer TotalCpus TotalMemory TotalSlotCpus TotalSlotMemory TotalSlotDisk
    ChildCpus ChildMemory ChildDisk RemoteUser RemoteOwner RemoteGroup AccountingGroup GlobalJobId EnteredCurrentState
    MaxJobsRunning CurbMatchmaking ConfigQuota SurplusPolicy SubmitterLimit LastNegotiationCycleTime0""".split()
JOB_ATTRIBUTES = """MyType GlobalJobId ClusterId ProcId Owner User AcctGroup AcctGroupUser AccountingGroup JobBatchName
    Cmd QDate JobStatus LastJobStatus JobUniverse JobPrio AutoClusterId Requirements RequestCpus RequestMemory
    RequestDisk CpusProvisioned MemoryProvisioned EnteredCurrentStatus JobStartDate JobCurrentStartDate CompletionDate
    RemoteHost LastRemoteHost RemoteWallClockTime LastRemoteWallClockTime CommittedTime RemoteUserCpu RemoteSysCpu
    CumulativeRemoteUserCpu CumulativeRemoteSysCpu ResidentSetSize ResidentSetSize_RAW MemoryUsage NumShadowStarts
    NumJobStarts NumHolds HoldReason HoldReasonCode HoldReasonSubCode LastHoldReason LastHoldReasonCode RemoveReason
    ExitCode ExitBySignal LastRejMatchReason LastRejMatchTime ServerTime""".split()
SETTINGS = {
    **dict.fromkeys(("UPDATE_INTERVAL", "SCHEDD_INTERVAL", "NEGOTIATOR_INTERVAL", "NEGOTIATOR_CYCLE_DELAY"), 10),
    **dict.fromkeys(("NEGOTIATOR_UPDATE_INTERVAL", "COLLECTOR_UPDATE_INTERVAL"), 10),
    **dict.fromkeys(("RUNBENCHMARKS", "DISCARD_SESSION_KEYRING_ON_STARTUP"), "false"),
    **dict.fromkeys(("BASE_CGROUP", "SINGULARITY", "DOCKER"), ""),
    "ALLOW_ADMINISTRATOR": "127.0.0.1",
    "MAIL": "/bin/true",
    "LIBEXEC": "/usr/libexec/condor",
    "UID_DOMAIN": "example.org",
    "TRUST_UID_DOMAIN": "true",
    "EXECUTE": "$(LOCAL_DIR)/execute",
    "SCHEDD_ADDRESS_FILE": "$(LOG)/.schedd_address",
    "PROCD_ADDRESS": "$(LOCK)/procd",
    "PROCD_MAX_SNAPSHOT_INTERVAL": 15,
    "JOB_EPOCH_HISTORY": "$(SPOOL)/epoch_history",
    "STARTER_UPDATE_INTERVAL": 20,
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
# A job fills some memory, and then sleeps.
PROGRAM = """#!/usr/bin/perl
my $memory = "x";
$memory x= $ARGV[1] * 2**20;
sleep $ARGV[0];
"""
MISSING_INPUT = "transfer_input_files = file:///data/run7/calibration.db"
# By snapshot: the pool, user, group, batch, jobs, each one's cores and memory, and further lines to submit.
WORK = {
    0: [
        ("east", "alice", "production", "reco", 9, 8, 8000),
        ("west", "carol", "analysis", "fits", 8, 4, 4000),
    ],
    3: [("east", "bob", "analysis", "skim", 10, 4, 4000, "transfer_input_files = file:///etc/services")],
    7: [("east", "alice", "production", "reco", 40, 8, 8000)],
    9: [("east", "bob", "analysis", "merge", 1, 96, 4000)],  # no host is that large
    12: [
        ("west", "carol", "analysis", "fits", 10, 4, 4000),
        ("west", "carol", "analysis", "toys", 3, 1, 1000, "hold = true"),
    ],
    18: [("east", "bob", "analysis", "skim", 12, 4, 15950)],
    24: [
        ("east", "bob", "analysis", "calibrate", 6, 1, 1000, MISSING_INPUT),
        ("west", "carol", "analysis", "fits", 8, 4, 15950),
    ],
    30: [
        ("east", "alice", "production", "reco", 36, 8, 8000),
        ("east", "bob", "analysis", "skim", 12, 4, 4000),
    ],
    35: [("west", "carol", "analysis", "fits", 10, 4, 4000)],
}
BLACK_HOLE = range(9, 13)  # a small host on which every job fails at once is in the east for these snapshots
REBOOTED_AT = 21  # a host of the west loses its jobs, and comes back with half its memory
DRAINED_AT = 36
NOT_RECORDED = {"west": range(19, 25)}


class Pool:
    def __init__(self, stack, chroot, name, hosts, **of_schedd):
        self._stack, self._chroot, self._name = stack, chroot, name
        self._there = {}
        self.daemons = {}
        self.collector = self.start("collector", "cm", COLLECTOR_NAME=name)
        self._there = {"COLLECTOR_HOST": self.collector.address}
        self.start("negotiator", "cm")
        for number in range(hosts):
            self.start("startd", f"ep{number + 1}")
        self.schedd = self.start("schedd", "ap1", **of_schedd)

    def start(self, program, host, **settings):
        settings = SETTINGS | {"NETWORK_HOSTNAME": f"{host}.{self._name}.example.org"} | self._there | settings
        daemon = ScratchDaemon(self._chroot, f"condor_{program}", settings)
        daemon.folder.chmod(0o755)  # for the users and their jobs
        self._chroot.run("install", "-d", "-o", "condor", f"/tmp/{daemon.folder.name}/execute")
        self._stack.enter_context(daemon)
        self._stack.callback(stop, daemon)
        self.daemons[host] = daemon
        return daemon

    def submit(self, rng, user, group, batch, jobs, cores, memory, *more):
        lines = ["executable = /usr/local/bin/work", "transfer_executable = false", "should_transfer_files = yes"]
        lines += [f"request_cpus = {cores}", f"request_memory = {memory}", "request_disk = 1024"]
        lines += [f"accounting_group = {group}", f"batch_name = {batch}", *more, "queue arguments from ("]
        lines += [f"{rng.randint(150, 400)} {rng.randint(40, 90)}" for _ in range(jobs)]
        command = ["runuser", "-u", user, "--", "env", "-C", f"/home/{user}", *self.schedd.env_words]
        self._chroot.run(*command, "condor_submit", "-", stdin="\n".join([*lines, ")\n"]))

    def ask(self, tool, attributes, *options):
        words = [tool, *options, "-long", "-attributes", ",".join(attributes)]
        return self._chroot.run(*self.schedd.env_words, *words).encode()

    def epochs(self):
        """The file's own lines, but for the attributes that name the recording's folders and addresses."""
        lines = (self.schedd.folder / "epoch_history").read_text().splitlines(keepends=True)
        return "".join(line for line in lines if not re.search(r"/tmp/|127\.0\.0\.1|ClaimId", line)).encode()


def stop(daemon):
    daemon.child.send_signal(signal.SIGQUIT)
    daemon.child.wait(60)


def save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data, mtime=0))


def move_workflow(path, start):
    """Make the invented run begin at another time."""
    text = path.read_text()
    shift = int(start - datetime.fromisoformat(re.search(r"ts=(\S+)", text)[1]).timestamp())

    def moved(match):
        return f"ts={datetime.fromisoformat(match[1]) + timedelta(seconds=shift):%Y-%m-%dT%H:%M:%S.%fZ}"

    text = re.sub(r"(?m)^ts=(\S+)", moved, text)
    path.write_text(re.sub(r"start_time=(\d+)", lambda match: f"start_time={int(match[1]) + shift}", text))


def disturb(chroot, pools, number):
    if number == BLACK_HOLE.start:
        pools["east"].start("startd", "ep4", NUM_CPUS=8, MEMORY=16000, USER_JOB_WRAPPER="/bin/false")
    if number == BLACK_HOLE.stop:
        stop(pools["east"].daemons["ep4"])
    if number == REBOOTED_AT:
        stop(pools["west"].daemons["ep2"])
        pools["west"].start("startd", "ep2", MEMORY=64000)
    if number == DRAINED_AT:
        chroot.run(*pools["east"].collector.env_words, "condor_drain", "ep3.east.example.org")


def record(out):
    chroot = CondorPool()
    chroot.run("sh", "-ec", "for user in alice bob carol; do id $user || useradd -m $user; done")
    chroot.run("install", "/dev/stdin", "/usr/local/bin/work", stdin=PROGRAM)
    rng = random.Random(1)
    with ExitStack() as stack:
        cctools = CCTools(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        cctools.argv[-1] = str(Path(__file__).with_name("manager.py").resolve())
        stack.enter_context(cctools)
        pools = {"west": Pool(stack, chroot, "west", 2)}
        pools["east"] = Pool(stack, chroot, "east", 3, FLOCK_TO=pools["west"].collector.address, MIN_FLOCK_LEVEL=1)
        first = (time.time() // INTERVAL + 2) * INTERVAL
        move_workflow(out / "runs/survey.bp", first + INTERVAL)
        for number in range(SNAPSHOTS):
            for name, *work in WORK.get(number, ()):
                pools[name].submit(rng, *work)
            disturb(chroot, pools, number)
            time.sleep(max(0, first + number * INTERVAL - time.time()))
            for name, pool in pools.items():
                if number in NOT_RECORDED.get(name, ()):
                    continue
                save(out / name / f"{number:02}.ads.gz", pool.ask("condor_status", ATTRIBUTES, "-any"))
                if number % 2:
                    save(out / name / f"{number:02}.queue.gz", pool.ask("condor_q", JOB_ATTRIBUTES, "-allusers"))
            if number % 2:  # a manager reports once a minute
                save(out / "catalog" / f"{number:02}.json.gz", httpx.get(f"{cctools.url}/query.json").content)
        for name, pool in pools.items():
            save(out / name / "history.gz", pool.ask("condor_history", JOB_ATTRIBUTES))
            save(out / name / "epochs.gz", pool.epochs())


if __name__ == "__main__":
    record(Path(sys.argv[1]))
