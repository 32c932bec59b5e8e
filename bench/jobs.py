"""A history file of many jobs, cloned from a few real ones."""

import gzip
import random
import re

from bench.pool import by_type, long_form
from tests.helpers import DATA

SCHEDD = "ap1.example.org"
_DURATIONS = """ActivationDuration ActivationExecutionDuration CommittedTime LastRemoteWallClockTime RemoteWallClockTime
    RecentStatsLifetimeStarter StatsLifetimeStarter CommittedSlotTime CumulativeSlotTime""".split()
_AMOUNTS = """BlockReadKbytes BlockReads BlockWriteKbytes BlockWrites BytesRecvd BytesSent DiskUsage DiskUsage_RAW
    DiskProvisioned ImageSize ImageSize_RAW ResidentSetSize ResidentSetSize_RAW ScratchDirFileCount""".split()
_TIME = re.compile(r"\b17\d{8}\b")


def _cluster(number, chance):
    """What the jobs of one submission share."""
    owner = f"user{chance.randrange(500):03}"
    cores = chance.choice((1, 1, 2, 4, 8))
    return {
        "ClusterId": number,
        "Owner": f'"{owner}"',
        "User": f'"{owner}@example.org"',
        "AcctGroupUser": f'"{owner}"',
        "Iwd": f'"/home/{owner}/run{number}"',
        "UserLog": f'"/home/{owner}/run{number}/jobs.log"',
        "RequestCpus": cores,
        "CpusProvisioned": cores,
        "RequestMemory": f"{chance.randrange(1, 33) * 125} * {cores}",
        "RequestDisk": chance.randrange(10**4, 10**7),
    }


def _job(template, cluster, process, finished, chance):
    wall = chance.randrange(30, 40_000)
    cpu = round(wall * cluster["RequestCpus"] * chance.random())
    numbers = dict.fromkeys(_DURATIONS, wall) | {name: chance.randrange(10**7) for name in _AMOUNTS}
    numbers |= {"RemoteUserCpu": cpu, "CumulativeRemoteUserCpu": cpu, "CpusUsage": cpu / wall}
    numbers |= dict.fromkeys(("RemoteSysCpu", "CumulativeRemoteSysCpu"), cpu // 50)
    ended = int(template["EnteredCurrentStatus"])
    queued = finished - wall - chance.randrange(20_000)

    def moved(match):
        """A time near the recorded job's end stays near the end, and the others are near the start."""
        return str(finished if int(match[0]) >= ended - 1 else finished - wall)

    job = {name: _TIME.sub(moved, value) for name, value in template.items()}
    job |= {name: float(value) if "." in job[name] else value for name, value in numbers.items() if name in job}
    own = {"ProcId": process, "QDate": queued, "GlobalJobId": f'"{SCHEDD}#{cluster["ClusterId"]}.{process}#{queued}"'}
    own["Args"] = f'"--seed {chance.getrandbits(32)} --input part{process}.root"'
    own["LastRemoteHost"] = f'"slot1_{chance.randrange(1, 8)}@ep{chance.randrange(2500):05}.example.org"'
    return job | {name: value for name, value in (cluster | own).items() if name in job}


def history(count):
    """Yield each job's text, with its banner. They are in clusters of ten, and finish two seconds apart."""
    templates = by_type(gzip.decompress((DATA / "schedd/history.long.gz").read_bytes()).decode())["Job"]
    chance = random.Random(1)
    offset = 0
    last = max(int(template["EnteredCurrentStatus"]) for template in templates)
    for number in range(count):
        if number % 10 == 0:
            template = chance.choice(templates)
            cluster = _cluster(number // 10 + 1, chance)
        job = _job(template, cluster, number % 10, last - 2 * (count - number), chance)
        facts = " ".join(f"{name} = {job.get(name, 0)}" for name in ("ClusterId", "ProcId", "Owner", "CompletionDate"))
        yield (text := f"{long_form(job)}*** Offset = {offset} {facts}\n")
        offset += len(text)
