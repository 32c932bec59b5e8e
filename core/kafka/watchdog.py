"""Tell a worker that is getting on from one that is stuck. Faust can stay alive and consume nothing."""

import time
from collections.abc import Callable

from poolstream.core.kafka.clients import KafkaUnavailable, LogReader

Partition = tuple[str, int]


class Watchdog:
    """The worker reports to it from its processing loop, and calls `check` now and then from another thread."""

    def __init__(self, reader: LogReader, stall_timeout: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._reader = reader
        self._stall_timeout = stall_timeout
        self._clock = clock
        self._assigned: list[Partition] | None = None  # None while the group is rebalancing
        self._last_progress = clock()
        self._trouble: str | None = None
        self.lag: dict[str, int] = {}

    def progressed(self) -> None:
        self._last_progress = self._clock()

    def assigned(self, partitions: list[Partition] | None) -> None:
        if partitions is not None or self._assigned is not None:
            self.progressed()
        self._assigned = partitions

    def owns(self, partition: Partition) -> bool:
        return self._assigned is None or partition in self._assigned

    def check(self, waiting: bool) -> str | None:
        """Return why the worker is stuck, if it is. One that is `waiting` for its destination is not."""
        assigned = self._assigned  # the other thread may change it
        try:
            self.lag = self._lag_by_topic(assigned or [])
            self._trouble = None
        except KafkaUnavailable as error:  # a restart would not bring Kafka back
            self._trouble = str(error)
        has_nothing_to_do = assigned is not None and not any(self.lag.values())
        if waiting or self._trouble or has_nothing_to_do:
            self.progressed()
        return self._stall(self._stall_timeout)

    def _lag_by_topic(self, partitions: list[Partition]) -> dict[str, int]:
        by_topic: dict[str, list[int]] = {}
        for topic, number in partitions:
            by_topic.setdefault(topic, []).append(number)
        return {topic: self._reader.lag(topic, numbers) for topic, numbers in by_topic.items()}

    def _stall(self, seconds: float) -> str | None:
        idle = self._clock() - self._last_progress
        if idle <= seconds:
            return None
        doing = "joining its group" if self._assigned is None else f"behind by {sum(self.lag.values())} messages"
        return f"the worker has been {doing} for {idle:.0f} s with no progress"

    def problems(self) -> list[str]:
        """Return what /health should list. A stall shows there at half the time after which the worker ends."""
        problems = []
        if self._trouble:
            problems.append(self._trouble)
        if stall := self._stall(self._stall_timeout / 2):
            problems.append(stall)
        elif self._assigned is None:
            problems.append("the worker is joining its group")
        return problems
