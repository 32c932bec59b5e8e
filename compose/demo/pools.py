"""Invented HTCondor pools. Each ad is a function of the time alone, so a restarted feed carries on where it was."""

import math
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from poolstream.core.ads import Ad

IDLE = 1
RUNNING = 2
REMOVED = 3
COMPLETED = 4
HELD = 5
LANES, LANE_CORES, LANE_MEMORY = 4, 4, 8192  # a host runs one job after another in each lane
LONGEST_WAIT = 1800
USERS = {"alice": "production", "bob": "analysis", "carol": "analysis", "dai": "simulation"}
SHARES = {"production": 0.3, "analysis": 0.45, "simulation": 0.25}


def wave(time: int, period: int, shift: float = 0) -> float:
    """Between 0 and 1."""
    return 0.5 + math.sin(2 * math.pi * time / period + shift) / 2


def daemon(my_type: str, name: str, time: int, load: float) -> Ad:
    """It restarts each midnight."""
    timing = {"LastHeardFrom": time, "DaemonStartTime": time - time % 86400}
    return {"MyType": my_type, "Name": name, "Machine": name, "RecentDaemonCoreDutyCycle": round(load, 3)} | timing


@dataclass(frozen=True)
class Pool:
    name: str
    hosts: int
    sites: tuple[str, ...]
    schedds: tuple[str, ...]
    interval: int = 60

    def host(self, number: int) -> tuple[str, str]:
        """Its name and its site."""
        site = self.sites[number % len(self.sites)]
        return f"ep{number}.{site}.example.org", site

    @lru_cache(maxsize=8192)  # noqa: B019 (pools last as long as the process)
    def _job(self, lane: int, turn: int, length: int) -> Ad | None:
        """The job of one turn in a lane, as it will have ended."""
        chance = random.Random(f"{self.name} {lane} {turn}")
        start = turn * length
        if chance.random() > 0.6 + 0.4 * wave(start, 7200, self.hosts):
            return None
        (host, site) = self.host(lane // LANES)
        owner = chance.choice(list(USERS))
        schedd = chance.choice(self.schedds)
        cluster = turn % 10**6
        broken = chance.random() < (0.8 if lane == 0 else 0.03)
        wall = chance.randint(2, 20) if broken else int(length * chance.uniform(0.85, 1))
        cores = chance.choice((2, 4, 4))
        queued = start - chance.randint(5, LONGEST_WAIT)
        return {
            "GlobalJobId": f"{schedd}#{cluster}.{lane}#{queued}", "ScheddName": schedd, "ClusterId": cluster,
            "ProcId": lane, "AutoClusterId": list(USERS).index(owner), "Owner": owner, "AcctGroup": USERS[owner],
            "JobUniverse": 5, "RequestCpus": cores, "RequestMemory": cores * 2048, "QDate": queued,
            "JobStatus": REMOVED if chance.random() < 0.04 else COMPLETED, "ExitCode": int(broken),
            "JobStartDate": start, "CompletionDate": start + wall, "EnteredCurrentStatus": start + wall,
            "RemoteWallClockTime": wall, "CommittedTime": wall if chance.random() < 0.9 else wall // 2,
            "RemoteUserCpu": round(wall * cores * chance.uniform(0.5, 0.98)), "NumJobStarts": 1,
            "MemoryUsage": int(cores * 2048 * chance.uniform(0.2, 0.9)),
            "LastRemoteHost": f"slot1_{lane % LANES + 1}@{host}", "MATCH_GLIDEIN_Site": site,
        }  # fmt: skip

    def _jobs_between(self, start: int, end: int) -> Iterator[Ad]:
        for lane in range(self.hosts * LANES):
            length = 300 + lane * 97 % 900 if lane else 60
            turns = range(start // length - 1, end // length + 1)
            yield from filter(None, (self._job(lane, turn, length) for turn in turns))

    def finished(self, after: int, until: int) -> list[Ad]:
        return [dict(job) for job in self._jobs_between(after, until) if after < job["CompletionDate"] <= until]

    def queue(self, time: int) -> list[Ad]:
        jobs = []
        for job in self._jobs_between(time, time + LONGEST_WAIT):
            if job["QDate"] <= time < job["CompletionDate"]:
                names = """GlobalJobId ScheddName ClusterId ProcId AutoClusterId Owner AcctGroup JobUniverse
                    RequestCpus RequestMemory QDate""".split()
                if job["JobStartDate"] <= time:
                    state = {"JobStatus": RUNNING, "RemoteHost": job["LastRemoteHost"]}
                    names += ["JobStartDate", "MATCH_GLIDEIN_Site"]
                elif job["QDate"] % 7 == 0:
                    state = {"JobStatus": HELD, "HoldReasonCode": (1, 13, 34)[job["QDate"] % 3]}
                else:
                    state = {"JobStatus": IDLE}
                jobs.append({name: job[name] for name in names} | state)
        return jobs

    def _slots(self, time: int, running: list[Ad]) -> Iterator[Ad]:
        for number in range(self.hosts):
            host, site = self.host(number)
            common = {"MyType": "Machine", "Machine": host, "GLIDEIN_Site": site, "LastHeardFrom": time, "Disk": 10**8}
            cores = LANES * LANE_CORES
            memory = LANES * LANE_MEMORY
            for job in (job for job in running if job["RemoteHost"].endswith(f"@{host}")):
                cores = cores - job["RequestCpus"]
                memory = memory - job["RequestMemory"]
                yield common | {
                    "Name": job["RemoteHost"], "SlotType": "Dynamic", "State": "Claimed", "Activity": "Busy",
                    "Cpus": job["RequestCpus"], "Memory": job["RequestMemory"], "CpusUsage": job["RequestCpus"] * 0.8,
                }  # fmt: skip
            yield common | {
                "Name": f"slot1@{host}", "SlotType": "Partitionable", "Activity": "Idle", "GPUs": int(number < 2),
                "State": "Drained" if number == time // 900 % self.hosts else "Unclaimed",
                "Cpus": cores, "Memory": 0 if number % 4 == 3 else memory,
            }  # fmt: skip

    def schedd_ads(self, time: int) -> list[Ad]:
        counts = Counter((job["ScheddName"], job["JobStatus"]) for job in self.queue(time))
        statuses = {"TotalIdleJobs": IDLE, "TotalRunningJobs": RUNNING, "TotalHeldJobs": HELD}
        so_far = time % 86400 * self.hosts // 240
        return [
            daemon("Scheduler", name, time, 0.1 + 0.6 * wave(time, 5400, number))
            | {total: counts[name, status] for total, status in statuses.items()}
            | {"JobsSubmitted": so_far, "JobsStarted": so_far, "UpdatesLost": 0}
            for number, name in enumerate(self.schedds)
        ]

    def _central_ads(self, time: int, queue: list[Ad]) -> Iterator[Ad]:
        name = f"cm.{self.name}.example.org"
        load = wave(time, 3600, self.hosts)
        phases = (1, 1, 2, 5 + int(30 * load))
        yield daemon("Collector", name, time, 0.05 + load / 10)
        yield (
            daemon("Negotiator", name, time, load / 2)
            | {f"LastNegotiationCyclePhase{number}Duration0": seconds for number, seconds in enumerate(phases, 1)}
            | {"LastNegotiationCycleDuration0": sum(phases), "LastNegotiationCycleMatches0": int(9 * load)}
        )
        for group, share in SHARES.items():
            own = [job for job in queue if job["AcctGroup"] == group and job["JobStatus"] != HELD]
            yield {
                "MyType": "Accounting", "Name": group, "NegotiatorName": name, "IsAccountingGroup": True,
                "EffectiveQuota": share * self.hosts * LANES * LANE_CORES, "Priority": 500.0,
                "Requested": sum(job["RequestCpus"] for job in own),
                "WeightedResourcesUsed": sum(job["RequestCpus"] for job in own if job["JobStatus"] == RUNNING),
            }  # fmt: skip

    def collector_ads(self, time: int) -> list[Ad]:
        queue = self.queue(time)
        slots = self._slots(time, [job for job in queue if job["JobStatus"] == RUNNING])
        return [*slots, *self.schedd_ads(time), *self._central_ads(time, queue)]


NORTH = Pool("demo-north", 16, ("campus", "cloud"), ("ap1.example.org", "ap2.example.org"))
SOUTH = Pool("demo-south", 9, ("valley",), ("ap3.example.org",))
WEST = Pool("demo-west", 5, ("coast",), ("ap4.example.org",), interval=300)
POOLS = (NORTH, SOUTH, WEST)
