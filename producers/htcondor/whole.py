"""When a daemon's ads are asked for whole, and in which pages.

The bindings hold a whole answer in memory, at several times the size of its JSON. So whole ads are fetched in ranges
of one attribute's text. The ranges leave nothing out and don't overlap, whatever comes or goes between two queries.
"""

import math
from collections.abc import Sequence

from poolstream.producers.htcondor.sifting import quoted

# A daemon looks at all its ads for each page, so a fixed number of pages keeps its work linear.
_MOST_PAGES = 64


class WholeSchedule:
    """Says whether a daemon still owes a whole poll for the multiple of `whole_interval` that has last passed."""

    def __init__(self, interval: int | None) -> None:
        self._interval = interval
        self._periods: dict[str, int] = {}  # of each daemon's last whole poll

    def is_due(self, daemon: str, tick: int) -> bool:
        return self._interval is not None and self._periods.get(daemon) != tick // self._interval

    def done(self, daemon: str, tick: int) -> None:
        if self._interval is not None:
            self._periods[daemon] = tick // self._interval


def page_constraints(attribute: str, texts: Sequence[str], page_size: int) -> list[str]:
    """Return constraints of which each ad meets exactly one. `texts` are what the ads now have under `attribute`."""
    page_size = max(page_size, math.ceil(len(texts) / _MOST_PAGES))
    ordered = sorted(texts)
    starts = sorted({text for text in ordered[page_size::page_size] if text > ordered[0] and text.isprintable()})
    text_of_ad = f'(isString({attribute}) ? {attribute} : "")'
    constraints = []
    lower_bound = "true"
    for start in starts:
        comparison = f"strcmp({text_of_ad}, {quoted(start)})"
        constraints.append(f"{lower_bound} && {comparison} < 0")
        lower_bound = f"{comparison} >= 0"
    return [*constraints, lower_bound]
