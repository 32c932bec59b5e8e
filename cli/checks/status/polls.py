"""What `poolstream status` learns of a source's recent polls, from Kafka or from a store."""

from dataclasses import dataclass, field

from poolstream.cli.printing import span
from poolstream.core.raw import Part
from poolstream.views.site.pool import SILENT_SECONDS

Key = tuple[str, str]  # pool, source


@dataclass
class ScheddAd:
    """What a collector has said of a schedd."""

    listed: int = 0  # the time of the last poll that had its ad
    heard: int | None = None  # when the collector last heard from it
    highest_duty_cycle: float = 0
    flocks_here: bool = False  # so its ad leaves with its last job, which is no fault

    def trouble(self, newest_poll: int) -> str | None:
        if self.listed < newest_poll:
            return "has left the collector"
        if self.heard and newest_poll - self.heard > SILENT_SECONDS:
            return f"has not reported for {span(newest_poll - self.heard)}"
        return None


@dataclass
class Polls:
    """A source's recent polls."""

    times: set[int] = field(default_factory=set)
    complete: int | None = None  # the newest that succeeded and is whole
    error: str | None = None  # of the newest
    missing: str | None = None  # who did not answer the newest complete one, or else what share
    first: int | None = None  # the oldest that was looked at
    unanswered: list[str] = field(default_factory=list)  # the schedds or catalogs that did not answer the newest
    last_answers: dict[str, int] = field(default_factory=dict)  # the last poll that each did answer
    schedds: dict[str, ScheddAd] = field(default_factory=dict)  # of a collector

    # Only Kafka has these.
    first_poll_advanced: float | None = None  # when the last part came, if the only poll is not finished
    last_ads: list[Part] = field(default_factory=list)  # the newest complete poll that had any ads

    # Only the stores have this.
    blind_count: int = 0
