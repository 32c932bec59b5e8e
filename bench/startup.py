"""How soon `poolstream --help` answers, by the wall clock."""

import time
from statistics import median

from tests.helpers import cli

KEYS = ("help_s",)


def measure(lab):
    def seconds():
        began = time.monotonic()
        cli("--help")
        return time.monotonic() - began

    yield {"help_s": median(seconds() for _ in range(7))}
