import time

from poolstream.core.backoff import Backoff
from poolstream.core.errors import Failure
from poolstream.core.points import Batch, Family, Metric

NOW = int(time.time()) // 60 * 60


class Waits(Backoff):
    """A backoff that takes no time, keeps what it was told, and can mend the fault."""

    def __init__(self, mend=lambda: None, most=20):
        self.problems, self.asked, self._mend, self._most = [], [], mend, most

    def wait(self, problem, asked=None):
        self.problems.append(problem)
        self.asked.append(asked)
        if len(self.problems) > self._most:
            raise Failure(problem)
        self._mend()

    def succeeded(self):
        pass


def gauges(pool, values, name="Jobs", time=NOW):
    return Batch(pool, "collector", time, [Family(Metric(name, "gauge"), list(values), list(values.values()))])
