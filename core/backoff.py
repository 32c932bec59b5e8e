"""Waiting for something that is down, and logging without a flood."""

import logging
import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

import tenacity

from poolstream.core.errors import Failure, Interrupted

log = logging.getLogger("poolstream")
T = TypeVar("T")

_FIRST_DELAY = 0.25  # seconds
_LONGEST_DELAY = 30.0
_LONGEST_ASKED = 3600.0


class Retryable(Exception):
    """A failure that may pass. `after` is how many seconds the destination asked us to wait, if it did."""

    after: float | None = None


class QuietLog:
    """Says each kind of thing at most once a period."""

    def __init__(self, period: float = 60) -> None:
        self._period = period
        self._last_said: dict[object, float] = {}

    def warn(self, kind: object, message: str) -> None:
        now = time.monotonic()
        if not self._is_recent(kind, now):
            self._last_said = {other: said for other, said in self._last_said.items() if now - said < self._period}
            self._last_said[kind] = now
            log.warning("%s", message)

    def _is_recent(self, kind: object, now: float) -> bool:
        said = self._last_said.get(kind)
        return said is not None and now - said < self._period


class Backoff:
    """The pauses between tries at one destination. `problem` says why it is waiting, while it is.

    Each method that pauses raises Interrupted if the process is stopping, and Failure once the destination has been
    failing for `patience` seconds.
    """

    def __init__(self, destination: str, stopping: threading.Event, patience: float | None = None) -> None:
        self._destination = destination
        self._stopping = stopping
        self._patience = patience
        self._log = QuietLog()
        self._delay = _FIRST_DELAY
        self._failing_since = 0.0
        self.problem: str | None = None

    def retry(self, attempt: Callable[[], T], on: type[Retryable]) -> T:
        """Call `attempt` until it does not raise `on`, and then take the destination to be working."""
        result = self.retry_step(attempt, on)
        self.succeeded()
        return result

    def retry_step(self, attempt: Callable[[], T], on: type[Retryable]) -> T:
        """Like `retry`, for a step whose success proves too little to clear `problem` and renew the patience."""
        retrying = tenacity.Retrying(retry=tenacity.retry_if_exception_type(on), before_sleep=self._wait_after_attempt)
        return retrying(attempt)

    def _wait_after_attempt(self, state: tenacity.RetryCallState) -> None:
        """The pause is ours and not tenacity's, since a stop must end it and one outage can span several calls."""
        assert state.outcome is not None
        error = state.outcome.exception()
        assert isinstance(error, Retryable)
        self.wait(str(error), error.after)

    def wait(self, problem: str, asked: float | None = None) -> None:
        """Pause once, for at least the seconds that the destination `asked` for."""
        if self.problem is None:
            self._failing_since = time.monotonic()
        self.problem = f"{self._destination}: {problem}"
        if self._patience is not None and time.monotonic() - self._failing_since >= self._patience:
            raise Failure(f"{self.problem}; gave up after {self._patience:g} s")
        self._log.warn(problem[:40], f"{self.problem}; will try again")
        if self._stopping.wait(self._next_pause(asked)):
            raise Interrupted

    def _next_pause(self, asked: float | None) -> float:
        pause = self._delay * random.uniform(0.5, 1)
        self._delay = min(2 * self._delay, _LONGEST_DELAY)
        if asked:
            pause = max(pause, min(asked, _LONGEST_ASKED))
        if self._patience is not None:
            pause = min(pause, self._patience)
        return pause

    def succeeded(self) -> None:
        if self.problem is not None:
            log.info("%s works again", self._destination)
        self.problem = None
        self._delay = _FIRST_DELAY
