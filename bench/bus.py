"""What a pool of slots as large as the OSPool's puts on the raw topic in a day, with the config that `init` writes."""

import random
import re
import tomllib
from itertools import islice

from bench import agreement, whole_ads
from bench.deployment import Tail
from bench.measuring import cpu_seconds, say, watching_memory
from bench.pool import SLOTS, SLOTS_A_HOST, Pool, by_type, long_form, source_of
from poolstream.cli.checks.doctor.volume import Volume, polls_by_kind
from poolstream.core import config, raw
from tests.helpers import cli
from tests.services.condor import COMMANDS

KEYS = ("bus_gb_per_day", "whole_poll_mb")
_OF_A_JOB = re.compile(r"(?!slot|Recent|GLIDEIN).*(?:Job|Remote|Accounting|Project|Claim|Entered|Usage|Size)")
_NUMBER = re.compile(r"-?\d+(?:\.(\d+))?")
_ID = re.compile(r"(?<![\d.])\d{4,}")
_SLOTS_A_BATCH = 1000


class Glideins:
    """Each host is cloned from one slot of a sample, and each job from another, with ids and measurements redrawn."""

    def __init__(self, sample):
        self._chance = random.Random(1)
        self._sample = sample
        # An attribute with many values in the sample is a host's or a job's own.
        names = set().union(*sample)
        self._own = {name for name in names if len({ad.get(name) for ad in sample}) > len(sample) // 3}
        self._of_a_job = {name for name in names if _OF_A_JOB.match(name)}

    def _redrawn(self, text, ids):
        if number := _NUMBER.fullmatch(text):
            is_time = 1.7e9 < float(text) < 1.9e9
            spread = 3600 if is_time else 0.3 * float(text)
            return f"{float(text) + self._chance.uniform(-spread, spread):.{len(number[1] or '')}f}"
        if not text.startswith('"'):
            return text

        def new_id(match):
            return ids.setdefault(match[0], "".join(self._chance.choices("0123456789", k=len(match[0]))))

        return _ID.sub(new_id, text)

    def _clone(self, only=None):
        template = self._chance.choice(self._sample)
        ids = {}
        clone = {}
        for name, text in template.items():
            if only is None or name in only:
                clone[name] = self._redrawn(text, ids) if name in self._own else text
        return clone

    def slots_of(self, number):
        name = f"ep{number:05}.example.org"
        host = self._clone()
        old_name = host["Machine"].strip('"')
        host = {attribute: text.replace(old_name, name) for attribute, text in host.items()}
        host |= dict.fromkeys(("MyAddress", "StartdIpAddr"), f'"<127.0.0.1:{1024 + number % 60_000}>"')
        host |= {"Machine": f'"{name}"', "SlotID": "1"}
        parent = {"SlotType": '"Partitionable"', "PartitionableSlot": "true", "DynamicSlot": "false"}
        yield host | parent | {"Name": f'"slot1@{name}"', "State": '"Unclaimed"', "Activity": '"Idle"'}
        for child in range(1, SLOTS_A_HOST):
            own = {"Name": f'"slot1_{child}@{name}"', "Cpus": self._chance.choice((1, 1, 1, 2, 4))}
            own["Memory"] = self._chance.randrange(1, 17) * 512
            yield host | self._clone(self._of_a_job) | own


def dynamic_slots():
    """Return dynamic slots, with their values as the long form spells them, and where they are from."""
    if whole_ads.OSPOOL.exists():
        origin = "the OSPool's"
        slots = by_type(whole_ads.OSPOOL.read_text())["Machine"]
    else:
        origin, generated = whole_ads.sample_slots(random.Random(1))
        slots = [{name: source_of(value) for name, value in ad.items()} for ad in generated]
    return origin, [ad for ad in slots if ad.get("DynamicSlot") == "true"]


def advertise(collector, slots):
    """`slots` is an iterator."""
    words = [*collector.env_words, "condor_advertise", "-tcp", "-multiple", COMMANDS["Machine"]]
    count = 0
    while batch := list(map(long_form, islice(slots, _SLOTS_A_BATCH))):
        collector.pool.run(*words, stdin="\n".join(batch))
        count += len(batch)

    def holds_all():
        return collector.status("-any", "-af", "MyType").split().count("Machine") == count

    collector.wait_until(holds_all, "the collector to hold every slot", 300)


def _next_poll(records, slots):
    """Return whether the next poll's slots are whole, its bytes on the topic, and how long it took."""
    volume = Volume()
    projections = set()
    count = 0
    for part in map(raw.decode, records):
        volume.add_part(part, ad_count=0)
        if part.header.last:
            break
        if part.header.ad_type == "Machine":
            projections.add(part.header.projection)
            count += len(part.ads())
    agreement.agree(f"a poll, which says {part.summary()}", {"slots": count}, {"slots": slots})
    return projections == {None}, volume.kafka["raw"], part.summary().figures["poll_seconds"]


def measure(lab):
    origin, sample = dynamic_slots()
    hosts = lab.scaled(SLOTS // SLOTS_A_HOST)
    say(f"{hosts * SLOTS_A_HOST} whole slots, {origin}, in a real collector")
    with lab.condor.scratch_collector() as collector:
        Pool(collector)  # for its central daemons' ads
        glideins = Glideins(sample)
        advertise(collector, (slot for number in range(hosts) for slot in glideins.slots_of(number)))
        written = tomllib.loads(cli("init", "-", "--collector", collector.address, "--pool=ospool").stdout)
        pool = written["pools"]["ospool"]
        del pool["schedds"]  # this pool has none
        site = lab.site(definitions=written["definitions"], pools={"ospool": pool})
        peaks = []
        with site, Tail(site, site.topics.topic_for("ospool", raw.COLLECTOR)) as tail:
            producer = site.start("produce")
            with watching_memory(producer, peaks):
                is_whole, whole_bytes, whole_seconds = _next_poll(tail.records(), hosts * SLOTS_A_HOST)
            whole_cpu = cpu_seconds(producer)
            agreement.agree("the first poll", {"is whole": is_whole}, {"is whole": True})
            while is_whole:
                is_whole, projected_bytes, _ = _next_poll(tail.records(), hosts * SLOTS_A_HOST)

    settings = config.Pool(**pool)
    kinds = polls_by_kind(settings.interval, settings.whole_interval, document_interval=None)
    daily = sum(polls * (whole_bytes if kind.is_whole else projected_bytes) for kind, polls in kinds.items())
    yield {
        "bus_gb_per_day": daily / 1e9,
        "bus_input": origin,
        "bus_bytes_per_whole_slot": whole_bytes / (hosts * SLOTS_A_HOST),
        "bus_bytes_per_projected_slot": projected_bytes / (hosts * SLOTS_A_HOST),
        "whole_poll_mb": max(peaks),
        "whole_poll_cpu_s": whole_cpu,
        "whole_poll_s": whole_seconds,
    }
