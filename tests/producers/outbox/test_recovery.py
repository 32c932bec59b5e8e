"""A producer loses no finished job to a damaged spool file, to a shortage of open files, or to its clock."""

import os
import resource
import subprocess
import threading
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from poolstream.core import raw
from poolstream.core.backoff import Backoff
from poolstream.core.config import Pool
from poolstream.core.errors import Failure
from poolstream.core.kafka.records import Record
from poolstream.producers.child import NotStarted, in_child
from poolstream.producers.htcondor.history_file import HistoryFileSource
from poolstream.producers.outbox.shipping import Shipper
from poolstream.producers.outbox.spool import Spool
from tests.helpers import PROGRAM, job, loaded, snapshot
from tests.services.site import Site, write_config

T = 1_700_000_000
RULES = loaded(documents={})


def finish(path, *numbers):
    with path.open("a") as history:
        for n in numbers:
            history.write(f'GlobalJobId = "{path.name}#{n}.0#1"\nClusterId = {n}\nCompletionDate = {T + n}\n*** {n}\n')


def on_the_bus(site):
    parts = site.raw_parts()
    jobs = [ad for part in parts if part.header.ad_type == "JobHistory" for ad in part.ads()]
    gaps = [gap for part in parts if part.header.last for gap in part.summary().gaps]
    return jobs, gaps


@contextmanager
def no_open_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


class Producer:
    """Each call is a start of `produce --once` for one history file, with Kafka up or away."""

    def __init__(self, folder, site):
        self.folder, self.site, self.history = folder, site, folder / "history"
        self.spool = folder / "spool/north/history@ap1"

    def shipper(self):
        pool = Pool(history_files={"ap1": str(self.history)})
        source = HistoryFileSource("north", "ap1", pool, lambda: RULES, self.folder)
        return Shipper(source, self.site.topics, self.folder, 10**6, Backoff("Kafka", threading.Event(), 120))

    def poll(self, *finished, send=True):
        finish(self.history, *finished)
        shipper = self.shipper()
        shipper.poll(threading.Event(), once=True)
        if send:
            shipper.send()

    def damage(self, index):
        file = sorted(self.spool.glob("*.snapshot"))[index]
        file.write_bytes(file.read_bytes()[:-9])

    def outcome(self):
        jobs, gaps = on_the_bus(self.site)
        return Counter(ad["ClusterId"] for ad in jobs), gaps


@pytest.fixture
def producer(tmp_path, unique, kafka):
    return Producer(tmp_path, Site(tmp_path, unique, kafka))


def test_the_jobs_of_a_damaged_spool_file_are_read_again(producer):
    producer.poll(1)
    producer.poll(2, 3, send=False)
    producer.poll(4, send=False)
    producer.damage(0)
    producer.poll(5)
    producer.poll(6)
    assert producer.outcome() == ({1: 1, 2: 1, 3: 1, 4: 2, 5: 1, 6: 1}, [])
    assert [file.suffix for file in producer.spool.iterdir()] == [".unreadable"]


def test_damage_that_is_found_after_the_last_poll_is_made_up_for_at_the_next_start(producer):
    finish(producer.history, 1, 2)
    shipper = producer.shipper()
    shipper.poll(threading.Event(), once=True)
    producer.damage(0)
    shipper.send()
    producer.poll(3)
    assert producer.outcome() == ({1: 1, 2: 1, 3: 1}, [])


@pytest.mark.parametrize(("published", "since"), [([1], T + 1), ([], T + 2)], ids=["a later poll", "the first poll"])
def test_they_are_a_gap_if_the_history_has_lost_them_too(producer, published, since):
    if published:
        producer.poll(*published)
    producer.poll(2, 3, send=False)
    producer.damage(0)
    producer.history.unlink()
    producer.poll(4)
    assert producer.outcome() == (dict.fromkeys([*published, 4], 1), [raw.Gap("ap1", since, T + 4)])


def test_a_shortage_of_open_files_is_no_damage(tmp_path):
    spool, records = Spool(tmp_path, 10**6), [Record(b"key", [], b"value")]
    spool.put(records)
    assert in_child(60, abs, -1) == 1
    with no_open_files():
        with pytest.raises(OSError, match="Too many open files"):
            spool.oldest(wait=0)
        with pytest.raises(NotStarted, match="Too many open files"):
            in_child(60, abs, -1)
    assert (spool.oldest(wait=0)[1], spool.dropped) == (records, 0)
    assert in_child(60, abs, -1) == 1


def test_a_failed_query_keeps_no_file_open():
    in_child(60, abs, -1)
    before = len(os.listdir("/proc/self/fd"))
    failures = []
    for _ in range(20):
        with pytest.raises(Failure) as failure:
            in_child(60, int, "x")
        failures.append(failure)
    assert len(os.listdir("/proc/self/fd")) < before + len(failures)


def produce_within(soft, hard, config):
    command = ["prlimit", f"--nofile={soft}:{hard}", PROGRAM, "produce", config, "--once"]
    return subprocess.run(command, capture_output=True, text=True)


def test_fifty_pools_fit_in_1024_open_files_whatever_the_soft_limit(tmp_path, unique, kafka, condor):
    pools = {}
    for number in range(50):
        finish(tmp_path / f"ap{number}", 1, 2)
        pools[f"p{number}"] = {
            "collectors": [condor.address],
            "timeout": 120,
            "history_files": {"ap": tmp_path / f"ap{number}"},
        }
    for number in range(1100):  # as with a large MAX_HISTORY_ROTATIONS
        finish(tmp_path / f"ap0.20231114T{number:06}", 0)
    site = Site(tmp_path, unique, kafka, pools=pools)
    result = produce_within(64, 1024, site.config)
    assert result.returncode == 0, result.stderr
    jobs, gaps = on_the_bus(site)
    assert (len({ad["GlobalJobId"] for ad in jobs}), gaps) == (1200, [])


def test_a_hard_limit_that_is_too_low_is_refused_at_the_start(tmp_path):
    pools = {f"p{number}": {"collectors": ["127.0.0.1:9"]} for number in range(50)}
    config = write_config(tmp_path / "site.toml", {"kafka": {"brokers": ["127.0.0.1:9"]}, "pools": pools})
    result = produce_within(256, 256, config)
    assert result.returncode == 2
    assert "takes at least 360 open files, and the hard limit is 256; raise it" in result.stderr


def test_jobs_from_a_clock_that_was_a_day_ahead_can_be_retried_at_once(tmp_path, unique, kafka):
    now = int(time.time())
    with Site(tmp_path, unique, kafka) as site:
        site.publish(snapshot(now + 86400, [job(1, CompletionDate=now - 5)], source="history"))
        site.start("stream")
        site.drain("stream")
        assert [letter.reason for letter in site.letters()] == ["future", "future"]
        assert site.cli("dead retry", "--reason=future").stdout.count("its finished jobs are stored") == 2
        site.drain("stream")
        assert len(kafka.read(site.topics.documents)) == 1
        assert site.cli("dead list").stdout == ""
