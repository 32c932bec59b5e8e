"""The one way in which publishers, workers and sinks try again."""

import threading

import pytest

from poolstream.core.backoff import Backoff
from poolstream.core.errors import Failure, Interrupted
from poolstream.sinks.sink import TooLarge, TryLater


class Pauses(threading.Event):
    """Records the pauses instead of making them."""

    def __init__(self):
        super().__init__()
        self.seconds = []

    def wait(self, timeout=None):
        self.seconds.append(timeout)
        return self.is_set()


def failing(*errors):
    left = list(errors)

    def attempt():
        if left:
            raise left.pop(0)
        return "done"

    return attempt


def test_pauses_grow_and_heed_the_destination():
    pauses = Pauses()
    backoff = Backoff("store", pauses)
    attempt = failing(TryLater("down"), TryLater("down"), TryLater("busy", after=90))
    assert backoff.retry(attempt, on=TryLater) == "done"
    first, second, asked = pauses.seconds
    assert 0.125 <= first <= 0.25 <= second <= 0.5
    assert asked == 90
    assert backoff.problem is None


def test_a_step_leaves_the_problem_standing():
    backoff = Backoff("store", Pauses())
    assert backoff.retry_step(failing(TryLater("down")), on=TryLater) == "done"
    assert backoff.problem == "store: down"


def test_a_stop_the_patience_and_other_errors_end_the_tries():
    stopping = Pauses()
    with pytest.raises(TooLarge):
        Backoff("store", stopping).retry(failing(TooLarge()), on=TryLater)
    with pytest.raises(Failure, match="store: down; gave up after 0 s"):
        Backoff("store", stopping, patience=0).retry(failing(TryLater("down")), on=TryLater)
    stopping.set()
    with pytest.raises(Interrupted):
        Backoff("store", stopping).retry(failing(TryLater("down")), on=TryLater)
