"""A large pool, cloned from the recording of a small one, and a real collector that holds it."""

import gzip
import json
import random
import re
import time
from collections import defaultdict
from itertools import islice

from poolstream.core.ads import EXPRESSION
from tests.helpers import RECORDINGS
from tests.services.condor import COMMANDS

SLOTS = 20_000  # of "the pool"
SLOTS_A_HOST = 8
SLOTS_A_SCHEDD = 400
SLOTS_A_SUBMITTER = 40
CENTRAL_MANAGER = "central.example.org"
_ADS_A_BATCH = 5000


def long_form(ad):
    return "".join(f"{name} = {value}\n" for name, value in ad.items())


def source_of(value):
    """Return a value as the long form spells it."""
    if type(value) is list:
        return "{ " + ",".join(map(source_of, value)) + " }"
    if type(value) is dict:
        return "[ " + "; ".join(f"{name} = {source_of(item)}" for name, item in value.items()) + " ]"
    if type(value) is str and value.startswith(EXPRESSION):
        return value[1:]
    return "undefined" if value is None else json.dumps(value)


def by_type(text):
    """Each type's ads, with their values as the long form spells them."""
    found = defaultdict(list)
    for block in re.split(r"\n\s*\n", text.strip()):
        ad = dict(line.split(" = ", 1) for line in block.splitlines())
        ad.pop("LastHeardFrom", None)  # the collector's to set
        found[ad["MyType"].strip('"')].append(ad)
    return found


class PoolAds:
    """Each host has a partitionable slot and seven dynamic ones. Names and the commonly monitored numbers vary."""

    def __init__(self):
        self._recorded = by_type(gzip.decompress((RECORDINGS / "collector-1.long.gz").read_bytes()).decode())
        self._random = random.Random(1)
        self.cpus = []  # of each slot
        self._submitters = []
        [self._parent] = (ad for ad in self._recorded["Machine"] if ad.get("PartitionableSlot") == "true")
        self._children = [ad for ad in self._recorded["Machine"] if ad.get("DynamicSlot") == "true"]

    def central(self, kind):
        return self._recorded[kind][0] | {"Name": f'"{CENTRAL_MANAGER}"'}

    def slot_values(self, number):
        """New ones at each call, with what a collector knows the slot by."""
        host, child = divmod(number, SLOTS_A_HOST)
        slot_name = f"slot1_{child}" if child else "slot1"
        self.cpus[number] = self._random.choice((1, 1, 2, 4, 8))
        return {
            "MyType": '"Machine"',
            "MyAddress": self._parent["MyAddress"],
            "Name": f'"{slot_name}@ep{host:05}.example.org"',
            "Machine": f'"ep{host:05}.example.org"',
            "GLIDEIN_CMSSite": f'"T2_XX_Site{host % 40:02}"',
            "Cpus": self.cpus[number],
            "Memory": self._random.randrange(1, 33) * 512,
            "LoadAvg": round(self._random.uniform(0, 8), 2),
        }

    def slots_up_to(self, total):
        for number in range(len(self.cpus), total):
            self.cpus.append(0)
            template = self._random.choice(self._children) if number % SLOTS_A_HOST else self._parent
            yield template | self.slot_values(number)

    def _job_counts(self, pattern, most):
        return {pattern.format(status): self._random.randrange(most) for status in ("Running", "Idle", "Held")}

    def _schedd_names(self):
        return [f'"ap{number:02}.example.org"' for number in range(max(1, len(self.cpus) // SLOTS_A_SCHEDD))]

    def schedds(self):
        """They and the submitters are in proportion to the slots."""
        for name in self._schedd_names():
            own = {"Name": name, "Machine": name} | self._job_counts("Total{}Jobs", 5000)
            yield self._recorded["Scheduler"][0] | own

    def submitters(self):
        schedds = self._schedd_names()
        for number in range(len(self._submitters), len(self.cpus) // SLOTS_A_SUBMITTER):
            name = f'"{self._random.choice(("production", "analysis"))}.user{number:03}@example.org"'
            own = {"Name": name} | dict.fromkeys(("Machine", "ScheddName"), schedds[number % len(schedds)])
            self._submitters.append(self._random.choice(self._recorded["Submitter"]) | own)
        return [ad | self._job_counts("{}Jobs", 500) for ad in self._submitters]


class Pool:
    def __init__(self, collector):
        self.collector = collector
        self._ads = PoolAds()
        for kind in ("Negotiator", "Defrag"):  # the collector has an ad of its own
            self._send(COMMANDS.get(kind, "UPDATE_AD_GENERIC"), [self._ads.central(kind)])

    @property
    def slots(self):
        return len(self._ads.cpus)

    @property
    def cores(self):
        return sum(self._ads.cpus)

    def _send(self, command, ads):
        ads = iter(ads)
        words = [*self.collector.env_words, "condor_advertise", "-tcp", "-multiple", command]
        while batch := list(islice(ads, _ADS_A_BATCH)):
            self.collector.pool.run(*words, stdin="\n".join(map(long_form, batch)))

    def _holds_every_slot(self):
        cpus = self.collector.status("-any", "-constraint", 'MyType == "Machine"', "-af", "Cpus").split()
        return (len(cpus), sum(map(int, cpus))) == (self.slots, self.cores)

    def _update(self, command, slots):
        self._send(command, slots)
        self._send(COMMANDS["Scheduler"], self._ads.schedds())
        self._send(COMMANDS["Submitter"], self._ads.submitters())
        # condor_advertise ends before the collector has read it all.
        self.collector.wait_until(self._holds_every_slot, "the collector to hold every slot", 120)

    def grow(self, slots):
        self._update(COMMANDS["Machine"], self._ads.slots_up_to(slots))

    def change(self):
        """Give every slot, schedd and submitter new values."""
        heard = {"LastHeardFrom": int(time.time())}
        self._update("MERGE_STARTD_AD", (self._ads.slot_values(number) | heard for number in range(self.slots)))
