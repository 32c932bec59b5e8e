"""How `poolstream status` judges a source by its recent polls."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low

from poolstream.cli.checks.blind_definitions import REMEDY
from poolstream.cli.checks.status.polls import Polls
from poolstream.cli.printing import span
from poolstream.core.config import Pool, Schedds
from poolstream.core.raw import COLLECTOR
from poolstream.core.registry import source_intervals, source_type_of
from poolstream.producers.poll import matches_any

MISSED_POLLS = 3
_LEAST_AGE = 60
_RESTED_POLLS = 3  # for which a producer leaves a saturated schedd alone
_MOST_NAMES = 10  # in one line


@dataclass
class SourceReport:
    """A row of `sources` in the JSON."""

    pool: str
    source: str
    state: str = "ok"
    age_seconds: int | None = None
    last_complete: int | None = None
    interval_seconds: int | None = None
    detail: str | None = None
    down: list[str] = field(default_factory=list)  # schedds or catalogs
    blind: list[str] = field(default_factory=list)  # definitions
    problems: list[str] = field(default_factory=list)


def _listed(names: Sequence[str]) -> str:
    text = ", ".join(names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        return f"{text} and {len(names) - _MOST_NAMES} more"
    return text


@dataclass
class PoolStatus:
    """One pool's sources, as they stand at `now`."""

    name: str
    settings: Pool
    polls: dict[str, Polls]  # by source
    now: float
    looked_back: int  # seconds
    max_age: int | None
    set_up_here: float | None  # when this host began to poll it as it is configured

    def _interval(self, source: str) -> int | None:
        """Another host's config may set the interval, and nothing sets that of files which are handed over."""
        if not self.settings.files and source in source_intervals(self.settings):
            return source_intervals(self.settings)[source]
        times = sorted(self.polls.get(source, Polls()).times)
        gaps = [later - earlier for earlier, later in pairwise(times)]
        return median_low(gaps) if gaps else None

    def _likely_interval(self, source: str) -> int:
        return self._interval(source) or Schedds().interval

    def _age_limit(self, source: str) -> int:
        return self.max_age or max(_LEAST_AGE, MISSED_POLLS * self._likely_interval(source))

    def _is_saved_files(self, source: str) -> bool:
        if not self.settings.files or self.settings.follow:
            return False
        return source not in source_intervals(self.settings.model_copy(update={"files": []}))

    def _first_delivery(self) -> float | None:
        """Return when the pool's first poll was made, or None if it may have been polled since before we look."""
        latest_starts = []
        for source, polls in self.polls.items():
            if polls.first is None:
                continue
            interval = self._likely_interval(source)
            if polls.first - interval <= self.now - self.looked_back:
                return None
            latest_starts.append(polls.first + interval)  # a poll is dated to the start of its interval
        return min(latest_starts, default=None)

    def _is_starting(self, source: str) -> bool:
        """Whether a source that has finished no poll has had less time for that than it may take between two."""
        signs_of_a_start = (
            self.polls.get(source, Polls()).first_poll_advanced,
            self._first_delivery(),
            self.set_up_here,
        )
        return any(time is not None and self.now - time <= self._age_limit(source) for time in signs_of_a_start)

    def _is_resting(self, schedd: str, source: str) -> bool:
        """Whether the producer only spares a saturated schedd, which has answered whenever it was asked."""
        source_type = source_type_of(source)
        if source_type is None or source_type.key != "schedds":
            return False
        collector = self.polls.get(COLLECTOR, Polls())
        ad = collector.schedds.get(schedd)
        if ad is None or ad.trouble(collector.complete or 0):
            return False
        if ad.highest_duty_cycle <= (self.settings.schedds or Schedds()).max_duty_cycle:
            return False
        polls = self.polls[source]
        last_answer = polls.last_answers.get(schedd, polls.first or 0)
        return max(polls.times) - last_answer <= _RESTED_POLLS * self._likely_interval(source)

    def _lost_schedds(self, collector: Polls) -> dict[str, str]:
        """Return what is wrong with each schedd whose ad has left the collector, or is not renewed."""
        if self.settings.files:  # a dump need not hold the schedds
            return {}
        chosen = self.settings.schedds or Schedds()
        lost = {}
        for name, ad in sorted(collector.schedds.items()):
            if ad.flocks_here or not matches_any(name, chosen.include) or matches_any(name, chosen.exclude):
                continue
            if trouble := ad.trouble(collector.complete or 0):
                lost[name] = trouble
        return lost

    def _judge_age(self, report: SourceReport, polls: Polls) -> None:
        failure = f"the last poll failed: {polls.error}" if polls.error else None
        limit = self._age_limit(report.source)
        if not polls.times and self._is_starting(report.source):
            report.state = "starting"
            report.detail = "its first poll has not arrived yet"
        elif report.age_seconds is None:
            report.state = "stale" if polls.times else "silent"
            report.detail = failure or f"no complete poll in the last {span(self.looked_back)}"
        elif report.age_seconds > limit:
            report.state = "stale"
            report.detail = failure or f"no complete poll for over {span(limit)}; is it still being polled?"
        elif failure:
            report.state = "failing"
            report.detail = failure
        elif polls.missing:
            report.state = "partial"
            report.detail = f"no answer from {polls.missing}"

    def _judge_listed_schedds(self, report: SourceReport, polls: Polls) -> None:
        lost = self._lost_schedds(polls)
        if not lost:
            return
        problem = _listed([f"the schedd {name} {trouble}" for name, trouble in lost.items()])
        report.down = list(lost)
        report.problems.append(f"{self.name}/{report.source}: {problem}")
        if report.state == "ok":
            report.state = "partial"
            report.detail = problem

    def _judge_answers(self, report: SourceReport, polls: Polls) -> None:
        report.down = [name for name in polls.unanswered if not self._is_resting(name, report.source)]
        if polls.unanswered and not report.down:
            report.state = "partial"  # also if it is the only schedd, and so the polls fail
            report.detail = f"asked less often while saturated: {_listed(polls.unanswered)}"
        elif report.down:
            source_type = source_type_of(report.source)
            kind = source_type.asks if source_type and source_type.asks else "daemon"
            problem = "no answer from " + _listed([f"the {kind} {name}" for name in report.down])
            report.problems.append(f"{self.name}/{report.source}: {problem}")
            if report.state == "partial":
                report.detail = f"no answer from {_listed(polls.unanswered)}"
        elif report.state == "partial":  # points from an earlier release name nobody
            report.problems.append(f"{self.name}/{report.source}: {report.detail}")

    def judge(self, source: str, blind: list[str]) -> SourceReport:
        polls = self.polls.get(source, Polls())
        report = SourceReport(self.name, source, last_complete=polls.complete, interval_seconds=self._interval(source))
        if polls.complete is not None:
            report.age_seconds = max(0, round(self.now - polls.complete))
        if self._is_saved_files(source):
            report.detail = "saved files, which don't age"
            return report

        self._judge_age(report, polls)
        # What a source said before it stopped is no news of its daemons.
        is_polled = bool(polls.times) and self.now - max(polls.times) <= self._age_limit(source)
        if is_polled and source == COLLECTOR:
            self._judge_listed_schedds(report, polls)
        elif is_polled:
            self._judge_answers(report, polls)
        if report.state in ("stale", "silent"):
            report.problems.insert(0, f"{self.name}/{source} is {report.state}")

        if blind:
            report.blind = blind
            report.problems.append(f"{self.name}/{source} has blind definitions")
            if report.state == "ok":
                report.state = "blind"
                report.detail = REMEDY
        return report
