"""Check `poolstream doctor`'s GB a day against what Kafka and OpenSearch then hold. It takes about seven minutes."""

import json
import re
import time

from bench import jobs
from bench.lab import Lab
from bench.pool import Pool
from tests.services.site import Site

DAY = 86400
SLOTS = 2000
JOBS = 10_000
SECONDS_A_JOB = 2
INTERVAL, SLOT_INTERVAL, POLLS = 10, 150, 30  # six times as fast as the defaults, and in their proportion


def _site(lab, name, pool, **tables):
    sinks = {"opensearch": {"endpoint": lab.opensearch.url, "index_prefix": name}}
    return lab.enter_context(Site(lab.folder(), name, lab.kafka, pools={name: pool}, sinks=sinks, **tables))


def _held(lab, site):
    """Bytes in the broker's log files, and in the indices' primary shards, with no merge forced."""
    site.start("stream"), site.start("sink opensearch")
    site.drain("stream", "sink-opensearch", seconds=300)
    for verb in ("_refresh", "_flush"):
        lab.opensearch.call("POST", f"{site.prefix}-*/{verb}")
    stored = lab.opensearch.call("GET", f"{site.prefix}-*/_stats/segments?include_segment_file_sizes")
    files = stored["_all"]["primaries"]["segments"]["file_sizes"].values()
    logs = (lab.kafka.log.parent / "data").glob(f"{site.prefix}.*/*.log")
    return {"kafka": sum(log.stat().st_size for log in logs), "opensearch": sum(f["size_in_bytes"] for f in files)}


def _compare(name, estimate, held, seconds):
    for store, size in held.items():
        expected = estimate[store]["gb_per_day"]
        actual = size / 1e9 * DAY / seconds
        print(f"{name} {store}: estimated {expected:.3g} GB a day, held {actual:.3g}, {expected / actual - 1:+.0%}")


def _estimate(site):
    return json.loads(site.cli("doctor", "--format=json").stdout)["estimate"]


def collector(lab):
    pool = Pool(lab.enter_context(lab.condor.scratch_collector()))
    pool.grow(SLOTS)
    source = {"collectors": [pool.collector.address], "interval": INTERVAL, "timeout": 60}
    definitions = {"paths": ["builtin:htcondor", "builtin:cctools", "builtin:gangliad"], "verbosity": 1}
    site = _site(lab, "slots", source, definitions=definitions, documents={"slot_interval": SLOT_INTERVAL})
    estimate = _estimate(site)
    time.sleep(SLOT_INTERVAL - time.time() % SLOT_INTERVAL)  # so that the run has its share of slot documents
    end = time.time() + (POLLS - 0.3) * INTERVAL
    producer = site.start("produce")
    while time.time() < end - 2 * INTERVAL:
        pool.change()
        time.sleep(INTERVAL)
    time.sleep(max(0, end - time.time()))
    producer.stop()
    polls = sum(part.header.last for part in site.raw_parts())
    _compare(f"{SLOTS} slots, {polls} polls", estimate, _held(lab, site), polls * INTERVAL)


def history(lab):
    text = "".join(jobs.history(JOBS))
    path = lab.folder() / "history"
    shift = int(time.time()) - max(map(int, re.findall(r"CompletionDate = (\d+)", text)))
    path.write_text(re.sub(r"\b17\d{8}\b", lambda match: str(int(match[0]) + shift), text))
    seconds = JOBS * SECONDS_A_JOB
    site = _site(lab, "jobs", {"history_files": {jobs.SCHEDD: path}})
    estimate = _estimate(site)
    for store in ("kafka", "opensearch"):  # the stores will get one poll's points, and not a day's
        estimate[store]["gb_per_day"] -= estimate[store]["parts"]["metrics"]["gb_per_day"]
    site.cli("produce", "--once")
    _compare(f"{JOBS} finished jobs", estimate, _held(lab, site), seconds)


if __name__ == "__main__":
    with Lab(1, ()) as lab:
        history(lab)
        collector(lab)
