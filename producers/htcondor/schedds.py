"""Find a pool's schedds, and ask them gently: a schedd that is answering us is not starting jobs."""

import math
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from poolstream.core.backoff import QuietLog
from poolstream.core.config import Pool, Schedds
from poolstream.core.errors import Failure, SetupError
from poolstream.core.raw import Summary
from poolstream.producers.child import DeadlinePassed, NotStarted, in_child
from poolstream.producers.htcondor.bindings import Schedd, locate_schedds
from poolstream.producers.htcondor.failover import Collectors
from poolstream.producers.poll import matches_any

T = TypeVar("T")

_LONGEST_REST = 8  # polls, after one timeout upon another
_SATURATED_REST = 3  # polls: a schedd that is always saturated is still asked now and then, or its history would pass
_LARGE_QUEUE = 25_000  # jobs. The bindings hold a whole answer, at about 2 kB for each projected job
_MISSED_SECONDS = 86400  # for which a schedd that has left the collector counts as not answering


@dataclass
class Round(Generic[T]):
    """What came of asking each of a pool's schedds once, by their names."""

    results: dict[str, T] = field(default_factory=dict)
    unanswered: list[str] = field(default_factory=list)
    error: str | None = None

    def summary(self) -> Summary:
        error = self.error or None
        if error is None and self.unanswered and not self.results:
            error = "no schedd answered"
        return Summary(error, tuple(sorted(self.results)), tuple(sorted(self.unanswered)))


@dataclass
class _ScheddState:
    asking: threading.Lock = field(default_factory=threading.Lock)
    timeouts: int = 0
    rest: range = range(0)  # the ticks at which it is not asked
    saturated_since: int | None = None


class ScheddPoller:
    """The queue and history sources of a pool share one, so that its limits hold for the two together."""

    def __init__(self, pool: str, settings: Pool, schedds: Schedds, collectors: Collectors) -> None:
        self._pool = pool
        self._token = settings.token
        self.settings = schedds
        self._collectors = collectors
        self._slots = threading.Semaphore(schedds.concurrency)
        self._slots_for_large = threading.Semaphore(math.ceil(schedds.concurrency / 2))
        self._states: dict[str, _ScheddState] = defaultdict(_ScheddState)
        self._last_seen: dict[str, int] = {}
        self._log = QuietLog(3600)

    def _chosen(self, name: str) -> bool:
        return matches_any(name, self.settings.include) and not matches_any(name, self.settings.exclude)

    def query(self, function: Callable[..., T], schedd: Schedd, *arguments: Any, seconds: float | None = None) -> T:
        """Run one of the bindings' schedd queries, within `seconds` or the configured timeout."""
        seconds = seconds or self.settings.timeout
        if not self._token:
            return in_child(seconds, function, schedd, None, *arguments)
        try:
            with tempfile.TemporaryDirectory(prefix="poolstream-") as tokens:  # made here, as the child may be killed
                token = Path(tokens, "token")
                token.touch(0o600)
                token.write_text(f"{self._token.read().strip()}\n")
                return in_child(seconds, function, schedd, tokens, *arguments)
        except (OSError, SetupError) as error:
            raise NotStarted(f"can't hand the token to the query: {error}") from None

    def _reason_to_skip(self, schedd: Schedd, state: _ScheddState, tick: int) -> str | None:
        if tick in state.rest:
            return "it is left alone after a timeout"
        if schedd.duty_cycle <= self.settings.max_duty_cycle:
            state.saturated_since = None
            return None
        if state.saturated_since is None:
            state.saturated_since = tick
        polls = (tick - state.saturated_since) // self.settings.interval
        has_rested = polls % (_SATURATED_REST + 1) == _SATURATED_REST
        return None if has_rested else "it is saturated, and is left alone"

    def _ask_now(self, schedd: Schedd, tick: int, work: Callable[[Schedd], T]) -> T:
        state = self._states[schedd.name]
        if reason := self._reason_to_skip(schedd, state, tick):
            raise Failure(reason)
        try:
            result = work(schedd)
        except DeadlinePassed:
            state.timeouts += 1
            polls = min(2 ** (state.timeouts - 1), _LONGEST_REST)
            state.rest = range(tick, tick + polls * self.settings.interval)
            raise
        state.timeouts = 0
        return result

    def _ask(self, schedd: Schedd, tick: int, latest_start: float, work: Callable[[Schedd], T]) -> T:
        locks: list[threading.Lock | threading.Semaphore] = [self._states[schedd.name].asking]
        if schedd.jobs > _LARGE_QUEUE:
            locks.append(self._slots_for_large)
        locks.append(self._slots)
        with ExitStack() as held:
            for lock in locks:
                if not lock.acquire(timeout=max(0, latest_start - time.monotonic())):
                    raise Failure("the poll ran out of time before its turn")
                held.callback(lock.release)
            return self._ask_now(schedd, tick, work)

    def _start(self, *arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()

        def run() -> None:
            try:
                future.set_result(self._ask(*arguments))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()  # a pool of threads would hold up the exit
        return future

    def round(self, tick: int, work: Callable[[Schedd], T], skip: frozenset[str] = frozenset()) -> Round[T]:
        """Do `work` for each chosen schedd. It raises Failure for one that does not answer."""
        latest_start = time.monotonic() + max(0.8 * self.settings.interval, self.settings.timeout)
        try:
            _, found = self._collectors.ask(tick, locate_schedds)
        except Failure as failure:
            return Round(error=str(failure))
        chosen = {schedd.name: schedd for schedd in found if self._chosen(schedd.name)}
        self._last_seen = {name: seen for name, seen in self._last_seen.items() if seen > tick - _MISSED_SECONDS}
        self._last_seen |= dict.fromkeys(chosen, tick)
        if not self._last_seen:
            return Round(error="the collector lists no schedd that `include` and `exclude` leave")
        outcome: Round[T] = Round(unanswered=sorted(self._last_seen.keys() - chosen.keys() - skip))
        for name in outcome.unanswered:
            self._log.warn(
                (name, "absent"), f"{self._pool}: the schedd {name}: the collector does not list it any more"
            )
        futures = {
            name: self._start(schedd, tick, latest_start, work) for name, schedd in chosen.items() if name not in skip
        }
        for name, future in futures.items():
            try:
                outcome.results[name] = future.result()
            except Failure as failure:
                outcome.unanswered.append(name)
                self._log.warn((name, str(failure)), f"{self._pool}: the schedd {name}: {failure}")
        return outcome
