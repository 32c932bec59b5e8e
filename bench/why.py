"""`poolstream why` from the archive, beside `condor_q -better-analyze` on files of the same job and slots."""

import gzip
import json
import random
import re
import tempfile
from pathlib import Path

from bench import agreement
from bench.bus import Glideins, dynamic_slots
from bench.measuring import medians_in_turn, run_for_cpu, say
from bench.pool import SLOTS, SLOTS_A_HOST, by_type, long_form
from poolstream.core import raw
from poolstream.core.adfiles.reader import parse_ads
from tests.helpers import DATA, PROGRAM
from tests.services import fetch
from tests.sinks.archive import Shelf

KEYS = ("why",)
_HOSTS_A_BATCH = 100
_SUMMARY = {
    "considered": r"Of (\d+) machines",
    "rejected_by_job": r"(\d+) are rejected by",
    "reject_job": r"(\d+) reject your job",
    "matching": r"(\d+) are able to run",  # in HTCondor 23, with those that would match if drained
}


def _host(glideins, number, chance):
    """A partitionable slot with what its dynamic ones leave. No two have the same disk left."""
    parent, *children = glideins.slots_of(number)
    left = {"Cpus": chance.choice((0, 0, 1, 4)), "Memory": chance.randrange(16_000), "Disk": chance.randrange(10**8)}
    for resource, amount in left.items():
        parent[resource] = amount
        parent[f"TotalSlot{resource}"] = amount + sum(int(float(child[resource])) for child in children)
    parent.pop("RemoteUser", None)
    return [parent, *children]


def _job():
    job = by_type(gzip.decompress((DATA / "analysis/jobs.long.gz").read_bytes()).decode())["Job"][1]
    return job | {"ProjectName": '"Bench"', "RequestCpus": 4, "RequestMemory": 8000, "ScheddName": '"cm.example.org"'}


def _at_fixed_time(ads, moment):
    """condor_q would read the wall clock."""
    return "".join(long_form(ad | {"CurrentTime": moment}) + "\n" for ad in ads).replace("time()", str(moment))


def _chunks(ad_type, ads):
    text = "\n".join(map(long_form, ads))
    return list(raw.chunks(ad_type, None, parse_ads(text.encode(), "the benchmark's ads", say)))


def _write(lab, files, shelf):
    """Put the same ads into condor_q's files and into the archive, and return their time and origin."""
    origin, sample = dynamic_slots()
    moment = max(int(slot["MyCurrentTime"]) for slot in sample)
    glideins = Glideins(sample)
    chance = random.Random(1)
    hosts = range(lab.scaled(SLOTS // SLOTS_A_HOST))
    say(f"{len(hosts) * SLOTS_A_HOST} whole slots, {origin}, in a file and in an archive")
    chunks = []
    with open(files / "slots", "w") as file:
        for first in hosts[::_HOSTS_A_BATCH]:
            slots = [slot for host in hosts[first : first + _HOSTS_A_BATCH] for slot in _host(glideins, host, chance)]
            file.write(_at_fixed_time(slots, moment))
            chunks += _chunks("Machine", slots)
    (files / "jobs").write_text(_at_fixed_time([_job()], moment))
    shelf.store(
        raw.snapshot("ospool", raw.COLLECTOR, "slots", moment, chunks, raw.Summary()),
        raw.snapshot("ospool", raw.QUEUE, "jobs", moment, _chunks("Job", [_job()]), raw.Summary()),
    )
    return moment, origin


def _agree(answer, report):
    [job] = json.loads(answer)["jobs"].values()
    theirs = {key: int(re.search(pattern, report)[1]) for key, pattern in _SUMMARY.items()}
    ours = {key: job.get(key) for key in theirs} | {"matching": job["match"] + job["match_if_drained"]}
    # Its table leaves some clauses out, and has rows for several together.
    rows = {text: int(count) for count, text in re.findall(r"(?m)^\[\d+\] +(\d+) +([^[\s].*)", report)}
    of_clauses = {count["clause"]: count["all"] for count in job["clauses"] if count["clause"] in rows}
    agreement.agree("the counts of slots", ours, theirs)
    agreement.agree("the counts of clauses", of_clauses, rows)
    say(f"both count {ours}")


def measure(lab):
    shelf = Shelf(lab.folder())
    with tempfile.TemporaryDirectory(dir=lab.condor.root / "tmp") as name:
        moment, origin = _write(lab, Path(name), shelf)
        inner = f"/tmp/{Path(name).name}"
        condor_q = [fetch.HERE / "condor-pool", "run", lab.condor.root, "env", "CONDOR_CONFIG=/dev/null", "condor_q"]
        condor_q += ["-allusers", "-better-analyze", "-jobads", f"{inner}/jobs", "-slotads", f"{inner}/slots"]
        why = [PROGRAM, "why", shelf.config, _job()["ClusterId"], "--at", moment, "--format=json"]
        outputs = {}

        def timed(side, argv):
            seconds, outputs[side] = run_for_cpu(argv)
            return seconds

        uncompacted = timed("uncompacted", why)
        shelf.compact()
        theirs, ours = medians_in_turn(lambda _: timed("theirs", condor_q), lambda _: timed("ours", why))
    _agree(outputs["uncompacted"], outputs["theirs"])
    _agree(outputs["ours"], outputs["theirs"])
    yield {
        "why": theirs / ours,
        "why_input": origin,
        "why_condor_q_s": theirs,
        "why_s": ours,
        "why_uncompacted_s": uncompacted,
    }
