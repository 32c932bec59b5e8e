"""`usage --spread`: book hours to the periods in which they were used.

A job's time is cut into pieces: each attempt that has a record; its last or running attempt, as the job's own ad
tells it; and what is left of its total, of which only the earliest start and the latest end are known.
"""

from collections.abc import Iterator

from poolstream.core.ads import Ad, lookup
from poolstream.core.ads.types import JOB
from poolstream.core.documents import DocumentBatch
from poolstream.core.raw import QUEUE, Gap
from poolstream.core.usage import Grouping, Period, UsageRequest, UsageRow, UsageSums
from poolstream.sinks.archive.database import identifier
from poolstream.sinks.archive.results.documents import ATTEMPTS, JOBS
from poolstream.sinks.archive.usage import ArchiveUsage, column_of, periods_of
from poolstream.sinks.archive.views import unstored_view
from poolstream.views.jobs.records import HAS_A_SLOT, Records

_SLACK_SECONDS = 2  # by which a schedd's total and a shadow's record of one attempt may differ
_HAS_A_SLOT = f"coalesce(JobStatus IN {HAS_A_SLOT}, false)"
_JOB_COLUMNS = """GlobalJobId, JobStatus, JobStartDate, JobCurrentStartDate, CompletionDate, RemoteWallClockTime,
    LastRemoteWallClockTime, NumShadowStarts, NumJobStarts, is_mirror, runs_on, cores, gpus, core_hours,
    evicted_core_hours, cpu_efficiency"""
# The share of a stretch that lies in a period. One of no length lies wholly where it is.
_SHARE = """CASE WHEN stop <= {start} THEN (stop >= period_start AND stop < period_end)::INT
    ELSE greatest(0, least(stop, period_end) - greatest({start}, period_start)) / (stop - {start}) END"""


def _has_run(job: Ad) -> bool:
    return lookup(job, "JobStatus") in HAS_A_SLOT or lookup(job, "RemoteWallClockTime") not in (None, 0)


class SpreadUsage:
    """A UsageReader."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._database = records.archive.database
        self.queues_read: dict[str, int] = {}  # by pool, the time up to which running jobs are counted

    def _queued_jobs(self) -> Iterator[DocumentBatch]:
        """Yield the jobs that have run and are in the queues' last polls, each timed at its poll."""
        maker = self._records.maker
        for pool in self._records.pools_with(QUEUE):
            for poll, schedds in self._records.last_queues(pool):
                self.queues_read.setdefault(pool, poll.time)
                for _, some in poll.chunks(JOB.name, maker.needs("job")):
                    jobs = [job for job in some if schedds is None or lookup(job, "ScheddName") in schedds]
                    documents = maker.documents(list(filter(_has_run, jobs)), "job", poll.time)
                    yield DocumentBatch(pool, QUEUE, "job", documents)

    def _load_jobs(self, request: UsageRequest) -> None:
        """A job that has finished since its queue was polled counts as finished."""
        keys = ", ".join(f"{column_of(grouping)} AS key_{n}" for n, grouping in enumerate(request.groupings))
        queued = unstored_view(self._database, JOBS, self._records.maker.lists, self._queued_jobs())
        self._database.execute(f"""
            CREATE OR REPLACE TEMP TABLE known AS
            WITH finished AS (SELECT {keys}, time, {_JOB_COLUMNS} FROM {self._records.view(JOBS)}),
            queued AS (
                SELECT {keys}, epoch(time)::BIGINT AS time, {_JOB_COLUMNS} FROM {queued}
                ANTI JOIN finished USING (GlobalJobId)
                QUALIFY row_number() OVER (PARTITION BY GlobalJobId ORDER BY time DESC) = 1
            )
            SELECT *, CASE WHEN JobCurrentStartDate > 0 THEN CASE
                    WHEN {_HAS_A_SLOT} THEN greatest(0, time - JobCurrentStartDate)
                    WHEN LastRemoteWallClockTime >= 0 THEN least(LastRemoteWallClockTime, RemoteWallClockTime)
                    WHEN coalesce(NumShadowStarts, NumJobStarts) <= 1 THEN RemoteWallClockTime
                    WHEN CompletionDate >= JobCurrentStartDate
                        THEN least(CompletionDate - JobCurrentStartDate, RemoteWallClockTime) END END AS last_seconds
            FROM (FROM finished UNION ALL BY NAME FROM queued)
            WHERE time >= {request.whole.start} AND coalesce(JobStartDate, 0) < {request.whole.end}""")

    def _attempt_key(self, number: int, grouping: Grouping) -> str:
        """An attempt has a site of its own. For all else it goes by its job, where that is known."""
        own_names = {"pool", *self._records.maker.lists["attempt"], *ATTEMPTS.derived_types}
        of_job = f"known.key_{number}"
        if grouping.name not in own_names:
            return of_job
        name = ATTEMPTS.column_for(grouping.name) if grouping.part == "attrs" else grouping.name
        own = f"attempts.{identifier(name)}"
        if grouping == Grouping("derived", "site"):
            return own
        return f"CASE WHEN known.time IS NULL THEN {own} ELSE {of_job} END"

    def _pieces(self, request: UsageRequest) -> str:
        """Return SQL for the pieces. Each has its hours, of which the lost ones begin at `lost_from`."""
        keys = ", ".join(f"key_{number}" for number in range(len(request.groupings)))
        attempt_keys = [f"{self._attempt_key(n, grouping)} AS key_{n}" for n, grouping in enumerate(request.groupings)]
        return f"""(
            WITH attempts AS (FROM {self._records.view(ATTEMPTS)} WHERE core_hours IS NOT NULL),
            recorded AS (
                SELECT GlobalJobId, count(*) AS records, sum(attempts.lost_core_hours) AS recorded_lost,
                    bool_or(start = JobCurrentStartDate) AS has_last,
                    sum("end" - start) FILTER (last_seconds IS NULL OR start < JobCurrentStartDate) AS recorded_seconds
                FROM attempts JOIN known USING (GlobalJobId) GROUP BY ALL
            ),
            timed AS (
                SELECT *, {_HAS_A_SLOT} AS is_running,
                    CASE WHEN core_hours IS NOT NULL THEN RemoteWallClockTime ELSE 0 END - coalesce(recorded_seconds, 0)
                        - CASE WHEN is_running THEN 0 ELSE coalesce(last_seconds, 0) END AS left_seconds,
                    CASE WHEN left_seconds > {_SLACK_SECONDS} * (1 + coalesce(records, 0))
                        THEN cores * left_seconds / 3600 ELSE 0 END AS left_hours,
                    CASE WHEN evicted_core_hours IS NOT NULL
                        THEN greatest(0, evicted_core_hours - coalesce(recorded_lost, 0)) END AS unrecorded_lost
                FROM known LEFT JOIN recorded USING (GlobalJobId) WHERE is_mirror IS NOT TRUE
            )
            SELECT {", ".join(attempt_keys)}, GlobalJobId, start, "end" AS stop, true AS is_exact, false AS is_running,
                attempts.core_hours, attempts.gpus * (stop - start) / 3600 AS gpu_hours, lost_core_hours AS lost_hours,
                stop - coalesce(3600 * lost_hours / nullif(attempts.cores, 0), 0) AS lost_from,
                cpu_seconds / 3600 / nullif(attempts.core_hours, 0) AS efficiency
            FROM attempts LEFT JOIN known USING (GlobalJobId)
            UNION ALL BY NAME
            SELECT {keys}, GlobalJobId, JobCurrentStartDate AS start, start + last_seconds AS stop, true AS is_exact,
                is_running, cores * last_seconds / 3600 AS core_hours, gpus * last_seconds / 3600 AS gpu_hours,
                CASE WHEN NOT is_running AND unrecorded_lost IS NOT NULL
                    THEN least(cores * last_seconds / 3600, greatest(0, unrecorded_lost - left_hours))
                    END AS lost_hours,
                stop - coalesce(3600 * lost_hours / nullif(cores, 0), 0) AS lost_from,
                CASE WHEN NOT is_running THEN cpu_efficiency END AS efficiency
            FROM timed WHERE last_seconds IS NOT NULL AND has_last IS NOT TRUE AND (is_running OR timed.core_hours >= 0)
            UNION ALL BY NAME
            SELECT {keys}, GlobalJobId, coalesce(JobStartDate, 0) AS start, start AS lost_from, false AS is_exact,
                CASE WHEN last_seconds IS NULL THEN time ELSE JobCurrentStartDate END AS stop, false AS is_running,
                left_hours AS core_hours, gpus * left_seconds / 3600 AS gpu_hours,
                CASE WHEN unrecorded_lost IS NOT NULL THEN least(left_hours, unrecorded_lost) END AS lost_hours
            FROM timed WHERE left_hours > 0
            UNION ALL BY NAME
            SELECT {keys}, GlobalJobId, time AS start, time AS stop, time AS lost_from, true AS is_exact, is_running
            FROM timed WHERE CASE WHEN is_running THEN last_seconds IS NULL
                ELSE records IS NULL AND core_hours IS NULL AND JobStartDate > 0 END
        )"""

    def rows(self, request: UsageRequest) -> Iterator[UsageRow]:
        self._load_jobs(request)
        keys = [f"key_{number}" for number in range(len(request.groupings))]
        sums = {
            "jobs": "count(DISTINCT GlobalJobId)",
            "jobs_without_hours": "count(DISTINCT GlobalJobId) FILTER (core_hours IS NULL)",
            "core_hours": "fsum(core_hours * share)",
            "committed_core_hours": "greatest(fsum(core_hours * share - lost_hours * lost_share), sum(0 * lost_hours))",
            "evicted_core_hours": "fsum(lost_hours * lost_share)",
            "gpu_hours": "fsum(gpu_hours * share)",
            "cpu_hours": "fsum(efficiency * core_hours * share)",
            "measured_core_hours": "fsum(core_hours * share) FILTER (efficiency IS NOT NULL)",
            "running_core_hours": "coalesce(fsum(core_hours * share) FILTER (is_running), 0)",
            "unplaced_core_hours": "coalesce(fsum(core_hours) FILTER (NOT is_placed), 0)",
        }
        query = f"""
            WITH booked AS (
                SELECT *, is_exact OR start >= period_start AS is_placed,
                    CASE WHEN is_placed THEN {_SHARE.format(start="start")} ELSE 0 END AS share,
                    CASE WHEN is_placed THEN {_SHARE.format(start="lost_from")} ELSE 0 END AS lost_share
                FROM {self._pieces(request)} JOIN {periods_of(self._records.archive, request)}
                    ON start < period_end AND stop >= period_start
                WHERE (is_exact OR stop <= period_end) AND (stop > period_start OR stop = start)
            )
            SELECT period_start, period_end, {", ".join([*keys, *sums.values()])} FROM booked GROUP BY ALL"""
        for start, end, *values in self._database.execute(query).fetchall():
            figures = dict(zip(sums, values[len(keys) :]))
            yield UsageRow(Period(start, end), tuple(values[: len(keys)]), UsageSums(**figures))

    def gaps(self, request: UsageRequest) -> list[Gap]:
        return ArchiveUsage(self._records.archive, self._records.maker.lists).gaps(request)
