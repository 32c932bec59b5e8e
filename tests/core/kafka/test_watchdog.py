from types import SimpleNamespace

from poolstream.core.kafka.clients import KafkaUnavailable
from poolstream.core.kafka.watchdog import Watchdog


def watching(behind):
    """A real Faust worker can't be made to hang at will, so the clock and the offsets are made up."""
    clock = SimpleNamespace(now=0)
    reader = SimpleNamespace(lag=lambda *_: behind)
    watchdog = Watchdog(reader, 100, lambda: clock.now)
    watchdog.assigned([("raw", 0)])
    return watchdog, clock, reader


def test_a_worker_that_is_behind_and_does_nothing_is_first_unhealthy_and_then_stuck():
    watchdog, clock, _ = watching(behind=3)
    clock.now = 60
    assert watchdog.check(waiting=False) is None
    assert watchdog.problems() == ["the worker has been behind by 3 messages for 60 s with no progress"]
    clock.now = 101
    assert "behind by 3" in watchdog.check(waiting=False)
    watchdog.progressed()
    assert watchdog.check(waiting=False) is None and watchdog.problems() == []


def test_rebalancing_without_end_is_being_stuck():
    watchdog, clock, _ = watching(behind=0)
    for clock.now in (0, 50, 100):
        watchdog.assigned(None)
    clock.now = 101
    assert "joining its group for 101 s" in watchdog.check(waiting=False)


def test_being_idle_or_waiting_for_a_store_or_for_kafka_is_not():
    def down(*_):
        raise KafkaUnavailable("down")

    for behind, waiting, kafka_is_down in ((0, False, False), (3, True, False), (3, False, True)):
        watchdog, clock, reader = watching(behind)
        reader.lag = down if kafka_is_down else reader.lag
        clock.now = 1000
        assert watchdog.check(waiting) is None
        assert watchdog.problems() == ["down"] * kafka_is_down
