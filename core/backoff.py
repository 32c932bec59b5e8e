"""Waiting for something that is down, and logging without a flood."""

import logging
import random
import threading
import time

from poolstream.core.errors import Failure, Interrupted

log = logging.getLogger("poolstream")

_FIRST_DELAY, _LONGEST_DELAY = 0.25, 30.0
_LONGEST_ASKED = 3600.0


class QuietLog:
    """Says each kind of thing at most once a period."""

    def __init__(self, period: float = 60) -> None:
        self._period = period
        self._last_said: dict[object, float] = {}

    def warn(self, kind: object, message: str) -> None:
        now = time.monotonic()
        if now - self._last_said.get(kind, -self._period) >= self._period:
            self._last_said = {k: said for k, said in self._last_said.items() if now - said < self._period}
            self._last_said[kind] = now
            log.warning("%s", message)


class Backoff:
    """The pauses between tries at one destination. `problem` says why it is waiting, while it is."""

    def __init__(self, destination: str, stopping: threading.Event, patience: float | None = None) -> None:
        self._destination, self._stopping, self._patience = destination, stopping, patience
        self._log = QuietLog()
        self._delay, self._since = _FIRST_DELAY, 0.0
        self.problem: str | None = None

    def wait(self, problem: str, asked: float | None = None) -> None:
        """Pause, for at least the seconds that the destination `asked` for.

        Raise Interrupted if the process is stopping, and Failure once the patience has run out.
        """
        if self.problem is None:
            self._since = time.monotonic()
        self.problem = f"{self._destination}: {problem}"
        if self._patience is not None and time.monotonic() - self._since >= self._patience:
            raise Failure(f"{self.problem}; gave up after {self._patience:g} s")
        self._log.warn(problem[:40], f"{self.problem}; will try again")
        pause = max(min(asked or 0, _LONGEST_ASKED), self._delay * random.uniform(0.5, 1))
        if self._patience is not None:
            pause = min(pause, self._patience)
        self._delay = min(2 * self._delay, _LONGEST_DELAY)
        if self._stopping.wait(pause):
            raise Interrupted

    def succeeded(self) -> None:
        if self.problem is not None:
            log.info("%s works again", self._destination)
        self.problem, self._delay = None, _FIRST_DELAY
