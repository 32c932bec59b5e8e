import threading

import pytest

from poolstream.core.backoff import QuietLog
from poolstream.producers import ticks as module
from poolstream.producers.ticks import Ticks

DAY = 86400


class Clock(threading.Event):
    """Waiting moves it on, and takes no time."""

    def __init__(self, now):
        super().__init__()
        self.now = now

    def wait(self, seconds):
        self.now += seconds


@pytest.fixture(autouse=True)
def fresh_log(monkeypatch):
    monkeypatch.setattr(module, "_log", QuietLog())


def polled(ticks, clock, moves):
    """Return each tick with the clock's time at it. The clock moves by one of `moves` during each poll."""
    seen = []
    for move, tick in zip(moves, ticks.run(clock, once=False)):
        seen.append((tick, clock.now))
        clock.now += move
    return seen


def test_ticks_are_multiples_of_the_interval_and_one_that_was_run_into_is_skipped():
    clock = Clock(1013.0)
    ticks = Ticks(60, 60, lambda: clock.now)
    assert polled(ticks, clock, [1, 61, 90, 1]) == [(960, 1013), (1020, 1020), (1080, 1081), (1200, 1200)]
    assert ticks.missed == 1


def test_polling_goes_on_after_the_clock_steps_forward_a_day_and_back(caplog):
    clock = Clock(6000)
    ticks = Ticks(60, 60, lambda: clock.now)
    seen = polled(ticks, clock, [DAY, 1, -DAY, 1, 1])
    assert [tick for tick, _ in seen] == [6000, DAY + 6060, DAY + 6120, 6180, 6240]
    assert all(tick == now for tick, now in seen) and ticks.behind() is None
    assert "the clock has jumped forward by" in caplog.text
    assert "the clock has gone back from 1970-01-02T01:42:00Z to 1970-01-01T01:42:00Z" in caplog.text


def test_a_clock_that_is_set_back_an_hour_is_followed_and_is_a_problem_until_it_has_caught_up():
    clock = Clock(6000)
    ticks = Ticks(60, 60, lambda: clock.now)
    assert polled(ticks, clock, [-3600, 1, 1]) == [(6000, 6000), (2460, 2460), (2520, 2520)]
    assert (ticks.behind(), ticks.missed) == (6000, 0)
    clock.now = 6000
    assert ticks.behind() is None


def test_a_small_step_back_repeats_no_tick():
    clock = Clock(6000)
    assert polled(Ticks(60, 60, lambda: clock.now), clock, [-30, 1]) == [(6000, 6000), (6060, 6060)]
