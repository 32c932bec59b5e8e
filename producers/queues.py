"""All of a pool's queues as one source."""

from collections.abc import Callable

from poolstream.core.config import Pool
from poolstream.core.raw import QUEUE
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.bindings import query_queue
from poolstream.producers.poll import Poll
from poolstream.producers.projection import queue_projection
from poolstream.producers.schedds import ScheddPoller
from poolstream.producers.timed import TimedSource, new_poll


class QueueSource(TimedSource):
    def __init__(self, pool: str, settings: Pool, rules: Callable[[], Ruleset], poller: ScheddPoller) -> None:
        super().__init__(pool, QUEUE, poller.settings.interval, 3 * poller.settings.timeout + settings.interval)
        self._settings, self._rules, self._poller = settings, rules, poller

    def poll(self, tick: int) -> Poll:
        arguments = queue_projection(self._rules(), self._settings), self._settings.redact
        answers = self._poller.round(tick, lambda schedd: self._poller.query(query_queue, schedd, *arguments))
        return new_poll(
            tick, [chunk for name in sorted(answers.results) for chunk in answers.results[name]], answers.summary()
        )
