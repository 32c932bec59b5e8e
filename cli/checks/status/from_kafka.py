"""Each source's recent polls, from the messages of the raw topics."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from poolstream.cli.checks.status.polls import Polls, ScheddAd
from poolstream.core.ads import Ad
from poolstream.core.ads.types import SCHEDULER, SUBMITTER
from poolstream.core.errors import BadMessage
from poolstream.core.raw import COLLECTOR, Part, Summary


def _ads_in(part: Part) -> Iterator[Ad]:
    """Yield the ads with their attributes' names in lower case."""
    with suppress(BadMessage):  # it shows among the dead letters
        for ad in part.ads():
            yield {name.lower(): value for name, value in ad.items()}


class SourceLog:
    """Takes one source's messages, in the order of the log."""

    def __init__(self) -> None:
        self._polls = Polls()
        self._unfinished: dict[str, dict[int, Part]] = defaultdict(dict)  # each snapshot's parts, by number
        self._last_appended = 0.0
        self._submitter_chunks: list[Part] = []

    def take(self, part: Part, appended: float) -> None:
        header = part.header
        self._last_appended = appended
        self._unfinished[header.snapshot][header.part] = part
        if not header.last:
            return
        parts = self._unfinished.pop(header.snapshot)
        try:
            summary = part.summary()
        except BadMessage:  # it shows among the dead letters
            return
        is_whole = len(parts) > header.part
        if is_whole and not summary.error and header.time >= (self._polls.complete or 0):
            self._take_complete(header.time, summary, list(parts.values()))
        self._take_outcome(header.time, summary)

    def _take_complete(self, time: int, summary: Summary, parts: list[Part]) -> None:
        polls = self._polls
        polls.complete = time
        polls.missing = ", ".join(summary.unanswered) or None
        if len(parts) > 1:
            polls.last_ads = parts
        if parts[0].header.source != COLLECTOR:
            return
        for part in parts:
            if part.header.ad_type.lower() == SCHEDULER.key:
                self._take_schedds(part)
            elif part.header.ad_type.lower() == SUBMITTER.key:
                self._submitter_chunks.append(part)

    def _take_outcome(self, time: int, summary: Summary) -> None:
        polls = self._polls
        polls.times.add(time)
        for name in summary.answered:
            polls.last_answers[name] = max(time, polls.last_answers.get(name, 0))
        if time < max(polls.times):
            return
        if polls.complete == time and summary.error:  # of two producers, the other got through
            return
        polls.error = summary.error
        polls.unanswered = list(summary.unanswered)

    def _take_schedds(self, part: Part) -> None:
        for ad in _ads_in(part):
            name = ad.get("name")
            if not isinstance(name, str):
                continue
            schedd = self._polls.schedds.setdefault(name, ScheddAd())
            schedd.listed = part.header.time
            heard = ad.get("lastheardfrom")
            if isinstance(heard, int):
                schedd.heard = max(heard, schedd.heard or 0)
            duty_cycle = ad.get("recentdaemoncoredutycycle")
            if isinstance(duty_cycle, int | float):
                schedd.highest_duty_cycle = max(duty_cycle, schedd.highest_duty_cycle)

    def _mark_visitors(self) -> None:
        """A submitter's ad has a tag in each pool that its schedd flocks to, and none at home."""
        for part in self._submitter_chunks:
            for ad in _ads_in(part):
                schedd = self._polls.schedds.get(str(ad.get("scheddname")))
                if schedd and ad.get("submittertag"):
                    schedd.flocks_here = True

    def polls(self) -> Polls:
        polls = self._polls
        polls.first = min(polls.times, default=None)
        if not polls.times and len(self._unfinished) == 1:
            polls.first_poll_advanced = self._last_appended
        # Submitters are many, so their ads are unpacked only when it matters whose schedd is missing.
        if any(schedd.trouble(polls.complete or 0) for schedd in polls.schedds.values()):
            self._mark_visitors()
        return polls
