"""Ask the first of a pool's collectors that answers. They hold the same ads, so two would count double."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from poolstream.core.backoff import QuietLog
from poolstream.core.config import Pool
from poolstream.core.errors import Failure
from poolstream.producers.child import NotStarted, in_child
from poolstream.producers.htcondor.diagnosis import diagnose

log = logging.getLogger("poolstream")
T = TypeVar("T")

_BENCHED_POLLS = 10  # for which a collector that failed is tried last, so that it does not delay each one


class Collectors:
    def __init__(self, pool: str, settings: Pool) -> None:
        self._pool = pool
        self._settings = settings
        self._timeout = settings.timeout or max(2.0, 0.8 * settings.interval / len(settings.collectors))
        self.longest_wait = (self._timeout + 5) * len(settings.collectors)
        self._benched_until: dict[str, int] = {}
        self._log = QuietLog(600)
        if settings.token:
            settings.token.read()  # a wrong path should stop the start; each poll reads it anew, for renewals

    def ask_only(self, address: str, query: Callable[..., T], *arguments: Any) -> T:
        """Return one collector's answer to a query, or raise Failure."""
        token = self._settings.token.read().strip() if self._settings.token else None
        try:
            return in_child(self._timeout, query, address, token, *arguments)
        except NotStarted:  # the trouble is this host's, not the collector's
            raise
        except Failure as failure:
            raise Failure(in_child(4, diagnose, address, token is not None, str(failure))) from None

    def ask(self, tick: int, query: Callable[..., T], *arguments: Any) -> tuple[str, T]:
        """Return who answered one of the bindings' collector queries, and what."""
        problems = []
        for address in sorted(self._settings.collectors, key=lambda known: self._benched_until.get(known, 0) > tick):
            try:
                answer = self.ask_only(address, query, *arguments)
            except Failure as failure:
                problems.append(f"the collector {address}: {failure}")
                self._log.warn((address, str(failure)), f"{self._pool}: {problems[-1]}")
                self._benched_until[address] = tick + _BENCHED_POLLS * self._settings.interval
            else:
                if self._benched_until.pop(address, None):
                    log.info("%s: the collector %s answers again", self._pool, address)
                return address, answer
        raise Failure("; ".join(problems))
