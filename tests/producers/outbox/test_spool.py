import threading
import time
from functools import partial
from types import SimpleNamespace

from poolstream.cli.running.runtime import run_threads
from poolstream.core.backoff import Backoff
from poolstream.core.kafka.records import Record
from poolstream.core.raw import Summary
from poolstream.producers.outbox.shipping import Shipper
from poolstream.producers.outbox.spool import Spool, encode
from poolstream.producers.poll import pack
from poolstream.producers.timed import new_poll
from tests.helpers import schedd
from tests.services.process import free_port
from tests.services.site import Site


def records(n):
    return [Record(b"key", [("part", b"%d" % part)], b"%03d" % n) for part in range(2)]


def drained(spool):
    found = []
    while taken := spool.oldest(wait=0):
        found.append(taken[1])
        spool.remove(taken[0])
    return found


def test_a_full_spool_drops_its_oldest_and_counts_them(tmp_path):
    spool = Spool(tmp_path, limit=3 * len(encode(records(0))))
    for n in range(12):
        assert spool.put(records(n))
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) == spool.size and not spool.has_room(records(0), 0)
    assert spool.dropped == 9
    assert drained(Spool(tmp_path, 10**6)) == [records(n) for n in (9, 10, 11)]


def test_a_damaged_file_is_set_aside_and_holds_up_nothing(tmp_path):
    spool = Spool(tmp_path, 10**6)
    spool.put(records(0))
    spool.put(records(1))
    first = min(tmp_path.iterdir())
    first.write_bytes(first.read_bytes()[:-1] + b"x")
    assert drained(spool) == [records(1)] and spool.dropped == 1
    assert [file.suffix for file in tmp_path.iterdir()] == [".unreadable"]


def test_a_disk_that_takes_nothing_does_not_stop_publishing(tmp_path):
    spool = Spool(tmp_path / "gone", 10**6)
    (tmp_path / "gone").rmdir()
    assert not spool.put(records(0))
    assert drained(spool) == [records(0)] and spool.dropped == 0


def test_polls_made_while_kafka_is_down_arrive_in_order_after_a_restart(tmp_path, unique, kafka, condor):
    with Site(tmp_path, unique, kafka, pools={"north": {"collectors": [condor.address], "interval": 1}}) as site:
        cut_off = site.start("produce", config=site.variant("down", kafka={"brokers": [f"127.0.0.1:{free_port()}"]}))
        folder = tmp_path / "state/spool/north/collector"
        site.wait_for(lambda: len(list(folder.glob("*.snapshot"))) >= 3, "three snapshots in the spool")
        assert "another process polls north" in site.cli("produce", status=2).stderr
        cut_off.kill()
        spooled = len(list(folder.glob("*.snapshot")))
        site.cli("produce", "--once")
    parts = site.raw_parts()
    times = [part.header.time for part in parts]
    assert times == sorted(times) and sum(part.header.last for part in parts) == spooled + 1
    assert not list(folder.iterdir())
    assert [part.summary().figures["spool_bytes"] > 0 for part in parts if part.header.last][:3] == [False, True, True]


def test_a_poll_that_ends_after_the_signal_to_stop_is_still_sent(tmp_path, unique, kafka):
    site, stopping = Site(tmp_path, unique, kafka), threading.Event()

    def polls(*_):
        stopping.set()
        time.sleep(0.5)
        yield new_poll(60, pack([schedd()], None), Summary())

    source = SimpleNamespace(pool="north", name="collector", perishable=True, polls=polls)
    shipper = Shipper(source, site.topics, tmp_path, 10**6, Backoff("Kafka", threading.Event()))
    run_threads([partial(shipper.poll, stopping, False), shipper.send], threading.Event())
    assert [part.header.last for part in site.raw_parts()] == [False, True]
