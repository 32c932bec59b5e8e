"""Answer a request for usage from the archive's finished jobs."""

from collections.abc import Iterator

import pyarrow as pa

from poolstream.core.config.attribute_lists import AttributeLists
from poolstream.core.documents import HISTORY_GAP
from poolstream.core.raw import Gap
from poolstream.core.usage import EFFICIENCY, SUMMED, Grouping, Period, UsageRequest, UsageRow, UsageSums
from poolstream.sinks.archive.database import identifier, registered
from poolstream.sinks.archive.reading import Archive
from poolstream.sinks.archive.results.documents import GAPS, JOBS
from poolstream.sinks.archive.views import documents_view

_SUMS = {
    "jobs": "count(*)",
    "jobs_without_hours": "count(*) - count(core_hours)",
    **{name: f"fsum({name})" for name in SUMMED},
    "cpu_hours": f"fsum({EFFICIENCY} * core_hours)",
    "measured_core_hours": f"fsum(core_hours) FILTER ({EFFICIENCY} IS NOT NULL)",
}


def column_of(grouping: Grouping) -> str:
    return identifier(JOBS.column_for(grouping.name) if grouping.part == "attrs" else grouping.name)


def periods_of(archive: Archive, request: UsageRequest) -> str:
    """Return SQL for the request's periods, as `period_start` and `period_end` in epoch seconds."""
    starts, ends = zip(*request.periods)
    return registered(archive.database, pa.table({"period_start": starts, "period_end": ends}))


class ArchiveUsage:
    """A UsageReader. `condition` is SQL that chooses among the jobs."""

    def __init__(self, archive: Archive, lists: AttributeLists, condition: str = "true") -> None:
        self._condition = condition
        self._archive = archive
        self._lists = lists

    def rows(self, request: UsageRequest) -> Iterator[UsageRow]:
        jobs = documents_view(self._archive, JOBS, self._lists, *request.whole)
        keys = [f"jobs.{column_of(grouping)}" for grouping in request.groupings]
        query = f"""
            SELECT period_start, period_end, {", ".join([*keys, *_SUMS.values()])}
            FROM {jobs} AS jobs JOIN {periods_of(self._archive, request)}
                ON epoch(time)::BIGINT >= period_start AND epoch(time)::BIGINT < period_end
            WHERE is_mirror IS NOT TRUE AND (len($pools) = 0 OR list_contains($pools, pool)) AND {self._condition}
            GROUP BY ALL"""
        for start, end, *values in self._archive.database.execute(query, {"pools": list(request.pools)}).fetchall():
            sums = UsageSums(**dict(zip(_SUMS, values[len(keys) :])))
            yield UsageRow(Period(start, end), tuple(values[: len(keys)]), sums)

    def gaps(self, request: UsageRequest) -> list[Gap]:
        query = f"""
            SELECT ScheddName, "From"::BIGINT, "To"::BIGINT FROM {documents_view(self._archive, GAPS, self._lists)}
            WHERE kind = $kind AND "From" < $end AND "To" >= $start AND (len($pools) = 0 OR list_contains($pools, pool))
            ORDER BY time"""
        start, end = request.whole
        parameters = {"kind": HISTORY_GAP, "start": start, "end": end, "pools": list(request.pools)}
        return [Gap(*row) for row in self._archive.database.execute(query, parameters).fetchall()]
