"""An invented pool over the days, whose slots are as large and as varied as a real sample's.

Each host is cloned from one slot, with names, ids and measurements of its own, and has a partitionable slot and seven
dynamic ones. From one dump to the next every clock, counter and load moves, jobs end after 4 hours on average, and
hosts are replaced after 24. Values are text, as the long form spells them.
"""

import random
import re

from bench.pool import SLOTS_A_HOST

MIDNIGHT = 1_783_296_000  # 2026-07-06, soon after the OSPool's sample was taken
STEP = 900  # seconds between dumps
_JOB_SECONDS = 4 * 3600
_HOST_SECONDS = 24 * 3600
_MOVES = re.compile(
    r"Recent|LoadAvg|Usage|DutyCycle|MonitorSelf|Idle$|TotalTime|RunTime|Update|Badput|SetSize|ImageSize"
    r"|Remaining|MONITORING|ScratchDir|SHM_|ClockMin|JobStarts|Requests",
    re.IGNORECASE,
)
_OF_THE_JOB = re.compile(r"Job|Remote|Accounting|Project|Claim|Entered|Usage|SetSize|ImageSize", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_ID = re.compile(r"(?<![\d.])\d{4,}")
_PARTITIONABLE = {
    "SlotType": '"Partitionable"',
    "PartitionableSlot": "true",
    "DynamicSlot": "false",
    "State": '"Unclaimed"',
    "Activity": '"Idle"',
}


def _is_time(text):
    return text.isdigit() and 1_700_000_000 < int(text) < 1_900_000_000


def _is_measurement(name, text):
    return _NUMBER.fullmatch(text) and not _is_time(text) and _MOVES.search(name)


class _Cloner:
    def __init__(self, sample):
        self.chance = random.Random(1)
        self.sample = sample
        names = set().union(*sample)
        # An attribute with many values in the sample is a host's or a job's own.
        self._own = {name for name in names if len({ad.get(name) for ad in sample}) > len(sample) // 3}
        of_the_host = ("slot", "Recent", "GLIDEIN")
        self._of_a_job = {name for name in names if _OF_THE_JOB.search(name) and not name.startswith(of_the_host)}

    def scaled(self, text, spread):
        value = float(text) * self.chance.uniform(1 - spread, 1 + spread)
        decimals = len(text.partition(".")[2])
        return str(round(value, decimals or None))

    def _redrawn(self, text, shift, ids):
        """Times are moved, numbers scaled, and the ids inside strings drawn anew."""
        if _is_time(text):
            return str(int(text) + shift)
        if _NUMBER.fullmatch(text):
            return self.scaled(text, 0.3)
        if not text.startswith('"'):
            return text

        def new_id(match):
            return ids.setdefault(match[0], "".join(self.chance.choices("0123456789", k=len(match[0]))))

        return _ID.sub(new_id, text)

    def host(self, name, now):
        template = self.chance.choice(self.sample)
        shift = now - int(template["LastHeardFrom"])
        old_name = template["Machine"].strip('"')
        ids = {}
        ad = dict(template)
        for attribute, text in template.items():
            if attribute in self._own:
                ad[attribute] = self._redrawn(text.replace(old_name, "\0"), shift, ids).replace("\0", name)
        return ad

    def job(self, now):
        template = self.chance.choice(self.sample)
        shift = now - int(template["LastHeardFrom"])
        ids = {}
        job = {}
        for attribute, text in template.items():
            if attribute in self._of_a_job:
                job[attribute] = self._redrawn(text, shift, ids) if attribute in self._own else text
        job["Cpus"] = str(self.chance.choice((1, 1, 1, 2, 4)))
        job["Memory"] = str(self.chance.randrange(1, 17) * 512)
        return job


class _Host:
    def __init__(self, cloner, number, now):
        self._cloner = cloner
        self._name = f"ep{number:06}.example.org"
        self._ad = cloner.host(self._name, now)
        self._ad |= dict.fromkeys(("MyAddress", "StartdIpAddr"), f'"<127.0.0.1:{1024 + number % 60_000}>"')
        self._clocks = [name for name, text in self._ad.items() if _is_time(text) and abs(int(text) - now) < 1800]
        self._moving = [name for name, text in self._ad.items() if _is_measurement(name, text)]
        self._jobs = [cloner.job(now) for _ in range(SLOTS_A_HOST - 1)]

    def advance(self, now):
        cloner = self._cloner
        self._ad |= {name: str(int(self._ad[name]) + STEP) for name in self._clocks}
        self._ad |= {name: cloner.scaled(self._ad[name], 0.05) for name in self._moving}
        self._jobs = [cloner.job(now) if cloner.chance.random() < STEP / _JOB_SECONDS else job for job in self._jobs]
        for job in self._jobs:
            job |= {name: cloner.scaled(text, 0.05) for name, text in job.items() if _is_measurement(name, text)}

    def slots(self, heard):
        times = dict.fromkeys(("LastHeardFrom", "MyCurrentTime"), str(heard))
        yield self._ad | times | {"Name": f'"slot1@{self._name}"'} | _PARTITIONABLE
        for number, job in enumerate(self._jobs, 1):
            yield self._ad | job | times | {"Name": f'"slot1_{number}@{self._name}"', "DSlotId": str(number)}


class PoolDays:
    def __init__(self, sample, slots):
        self._cloner = _Cloner(sample)
        self._hosts_made = 0
        self._hosts = [self._new_host(MIDNIGHT) for _ in range(max(1, slots // SLOTS_A_HOST))]

    def _new_host(self, now):
        self._hosts_made += 1
        return _Host(self._cloner, self._hosts_made, now)

    def dump(self, now):
        """Yield the slots at a time. The pool has moved on by one step since the last call, whatever the time."""
        chance = self._cloner.chance
        if now > MIDNIGHT:
            for host in self._hosts:
                host.advance(now)
            self._hosts = [
                self._new_host(now) if chance.random() < STEP / _HOST_SECONDS else host for host in self._hosts
            ]
        for host in self._hosts:
            age = chance.randrange(300)
            # A file's time is that of its newest ad.
            yield from host.slots(now if host is self._hosts[0] else now - age)
