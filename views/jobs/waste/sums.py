"""Work out the waste of some finished jobs, in SQL. docs/tickets.md has the rules in words."""

from collections.abc import Sequence

from poolstream.core.config_values import DAY
from poolstream.core.times import format_time
from poolstream.sinks.archive.database import Database
from poolstream.sinks.archive.results.documents import ATTEMPTS, JOBS
from poolstream.views.jobs.layout import amount
from poolstream.views.jobs.records import Records, Row, rows_of
from poolstream.views.jobs.waste.model import FEWEST_JOBS, QUANTILE, Advice, Lost, Waste, WasteRow
from poolstream.views.jobs.why.attributes import several, shortened

GROUPINGS = {
    "user": "Owner",
    "group": '"group"',
    "batch": "coalesce(JobBatchName, 'cluster ' || ClusterId::BIGINT)",
    "site": "site",
    "schedd": "ScheddName",
    "pool": "pool",
}
_CPU_SLACK = 0.1  # of a core, which a job may use beyond its request
_MEMORY_HEADROOM = 1.1
_MEMORY_STEP = 128  # MiB, to which a slot rounds a request up by default
_SLACK_SECONDS = 2  # for each attempt, by which its record and the job's total may differ
_LONGEST_JOB = 31 * DAY  # attempts that ended longer before the period are taken to have no record
_HOLDS_BEFORE_A_START = (15, 16)  # the codes of submitting on hold, and of spooling
_LOSSES = Lost.__struct_fields__
# A job that went on to succeed has shown what it needs.
_STOPPED_FOR_MEMORY = """outcome != 'succeeded' AND (
    LastHoldReasonCode = 34 AND NOT regexp_matches(coalesce(LastHoldReason, ''), '(?i)disk')
    OR LastHoldReasonCode IN (3, 21, 26) AND regexp_matches(LastHoldReason, '(?i)memory')
    OR regexp_matches(RemoveReason, '(?i)memory'))"""


def _recorded_losses(attempts: str) -> str:
    """Return SQL for what each job's recorded attempts lost. A stopped one was held if the job's holds then rose."""
    return f"""(
        WITH troubled AS (FROM finished WHERE evicted_core_hours > 0 OR NumShadowStarts > 1),
        followed AS (
            SELECT *, lead(start) OVER in_order IS NULL AS is_last,
                lead(CASE WHEN NOT rebuilt THEN coalesce(NumHolds, 0) END IGNORE NULLS) OVER in_order AS next_holds
            FROM {attempts} SEMI JOIN troubled USING (GlobalJobId)
            WINDOW in_order AS (PARTITION BY GlobalJobId ORDER BY start)
        ),
        settled AS (
            SELECT GlobalJobId, followed.core_hours, lost_core_hours, start = JobCurrentStartDate AS is_the_last,
                CASE WHEN followed.outcome = 'completed' AND NOT is_last AND ExitCode IS DISTINCT FROM 0 THEN 'retried'
                    WHEN followed.outcome != 'stopped' THEN followed.outcome
                    WHEN coalesce(next_holds, troubled.NumHolds, 0) > coalesce(followed.NumHolds, 0) THEN 'held'
                    WHEN is_last AND troubled.outcome = 'removed' THEN 'removed'
                    ELSE 'evicted' END AS ending
            FROM followed JOIN troubled USING (GlobalJobId)
        )
        SELECT GlobalJobId, count(*) AS records, bool_or(is_the_last) AS has_last,
            count_if(ending = 'held') AS holds_seen,
            sum(lost_core_hours) FILTER (ending IN ('evicted', 'lost')) AS evicted,
            sum(lost_core_hours) FILTER (ending = 'held') AS held,
            sum(lost_core_hours) FILTER (ending = 'removed') AS removed,
            sum(core_hours) FILTER (ending = 'retried') AS retried
        FROM settled GROUP BY ALL
    )"""


def _load(database: Database, jobs: str, attempts: str, by: Sequence[str]) -> None:
    """Make the table `wasted`, with a row for each job. What its records leave of its loss goes by its own ad."""
    key = ", ".join(f"{GROUPINGS[name]}::VARCHAR" for name in by)
    # Keeping the order of a year's 365 files would take a third of the time, and no answer depends on it.
    database.execute("SET SESSION preserve_insertion_order = false")
    database.execute(f"""
        CREATE OR REPLACE TEMP TABLE wasted AS
        WITH finished AS NOT MATERIALIZED (
            SELECT [{key}] AS key, GlobalJobId, outcome, cores, gpus, core_hours, evicted_core_hours, memory_mib,
                memory_used_mib, cpu_efficiency, GPUsAverageUsage, JobUniverse, JobCurrentStartDate, NumShadowStarts,
                NumHolds, LastHoldReasonCode, LastRemoteWallClockTime,
                coalesce({_STOPPED_FOR_MEMORY}, false) AS is_censored
            FROM {jobs} WHERE is_mirror IS NOT TRUE AND core_hours > 0 AND cores > 0
        ),
        split AS (
            SELECT *, coalesce(evicted_core_hours, 0) AS not_kept, core_hours - not_kept AS kept,
                not_kept - coalesce(evicted, 0) - coalesce(held, 0) - coalesce(removed, 0) AS not_interrupted,
                least(coalesce(retried, 0), greatest(0, not_interrupted)) AS of_retries,
                CASE WHEN not_interrupted - of_retries > cores * {_SLACK_SECONDS} * coalesce(records, 0) / 3600
                    THEN not_interrupted - of_retries ELSE 0 END AS unrecorded,
                greatest(coalesce(NumHolds, 0), (LastHoldReasonCode IS NOT NULL)::INT) - coalesce(holds_seen, 0)
                    - coalesce(LastHoldReasonCode IN {_HOLDS_BEFORE_A_START}, false)::INT AS holds_left,
                coalesce(NumShadowStarts - (outcome != 'removed')::INT - coalesce(records, 0), 1) AS losses_left,
                CASE WHEN holds_left <= 0 AND outcome = 'removed' AND has_last IS NOT TRUE
                    THEN least(unrecorded, cores * LastRemoteWallClockTime / 3600) ELSE 0 END AS of_the_removal
            FROM finished LEFT JOIN {_recorded_losses(attempts)} USING (GlobalJobId)
        )
        SELECT key, outcome, cores, core_hours, memory_mib, memory_used_mib, is_censored, JobUniverse,
            coalesce(gpus, 0) / cores AS gpus_a_core, memory_mib / 1024 / cores AS gb_a_core,
            cpu_efficiency * cores AS cores_used,
            GPUsAverageUsage / nullif(gpus, 0) AS gpu_share, memory_used_mib / nullif(memory_mib, 0) AS memory_share,
            coalesce(evicted, 0) + if(holds_left <= 0, unrecorded - of_the_removal, 0) AS evictions,
            coalesce(held, 0) + if(holds_left > 0 AND holds_left >= losses_left, unrecorded, 0) AS holds,
            if(holds_left > 0 AND holds_left < losses_left, unrecorded, 0) AS unsettled,
            coalesce(removed, 0) + of_the_removal + if(outcome = 'removed', kept, 0) AS removals,
            of_retries + if(outcome = 'failed', kept, 0) AS failures,
            if(outcome IN ('failed', 'removed'), 0, kept) AS useful
        FROM split""")
    database.execute("RESET SESSION preserve_insertion_order")


def _unused(size: str, share: str) -> str:
    """The sum is unknown if there were hours to use, and no job that had them measured the resource."""
    measured = f"fsum({size} * useful * (1 - least(1, {share}))) FILTER (useful > 0 AND {share} IS NOT NULL)"
    return f"coalesce({measured}, CASE WHEN NOT bool_or(useful > 0 AND coalesce({size}, 1) > 0) THEN 0 END)"


def _sums(database: Database) -> list[Row]:
    lost = " + ".join(_LOSSES)
    query = f"""
        SELECT key, grouping(key) = 1 AS is_total, count(*) AS jobs, fsum(core_hours) AS core_hours,
            {_unused("1", "cores_used / cores")} AS unused_core_hours,
            {_unused("gb_a_core", "memory_share")} AS unused_gb_hours,
            {_unused("gpus_a_core", "gpu_share")} AS unused_gpu_hours,
            {", ".join(f"fsum({name}) AS {name}" for name in _LOSSES)},
            fsum(gb_a_core * ({lost})) AS lost_gb_hours, fsum(gpus_a_core * ({lost})) AS lost_gpu_hours,
            count_if(is_censored) AS stopped_for_memory,
            count_if(useful > 0 AND cores_used IS NULL) AS without_cpu,
            count_if(useful > 0 AND memory_share IS NULL) AS without_memory,
            count_if(useful > 0 AND gpus_a_core > 0 AND gpu_share IS NULL) AS without_gpu
        FROM wasted GROUP BY ROLLUP (key) HAVING count(*) > 0"""
    return rows_of(database, query)


def _advice(database: Database, sample: str, request: str, hours: str) -> dict[tuple[str | None, ...], Advice]:
    """`sample` has each job's `given` and `needed`, and `request` makes a request of a group's `usual` need."""
    query = f"""
        WITH sample AS ({sample} AND JobUniverse IS DISTINCT FROM 11),  -- a parallel job's figures are of all its nodes
        requests AS (
            SELECT key, quantile_disc(needed, {QUANTILE}) AS most,
                count_if(is_bound) > {1 - QUANTILE} * count(*) AS is_lower_bound,
                CASE WHEN is_lower_bound THEN greatest(most, max(needed) FILTER (is_bound)) ELSE most END AS usual,
                ({request})::BIGINT AS request
            FROM sample GROUP BY key HAVING count(*) >= {FEWEST_JOBS}
        )
        SELECT key, request, count(*), max(given), fsum(greatest(0, given - request) * {hours}),
            count_if(needed > request), is_lower_bound
        FROM sample JOIN requests USING (key) GROUP BY key, request, is_lower_bound"""
    return {tuple(key): Advice(*figures) for key, *figures in database.execute(query).fetchall()}


def _cpu_advice(database: Database) -> dict[tuple[str | None, ...], Advice]:
    sample = f"""SELECT *, cores AS given, cores_used - {_CPU_SLACK} AS needed, false AS is_bound FROM wasted
        WHERE outcome = 'succeeded' AND cores_used IS NOT NULL"""
    return _advice(database, sample, "greatest(1, ceil(usual))", "core_hours / cores")


def _memory_advice(database: Database) -> dict[tuple[str | None, ...], Advice]:
    """A job that was stopped for memory needed more than it had."""
    sample = """SELECT *, memory_mib AS given, is_censored AS is_bound,
            CASE WHEN is_censored THEN greatest(memory_used_mib, memory_mib + 1) ELSE memory_used_mib END AS needed
        FROM wasted WHERE (outcome = 'succeeded' OR is_censored) AND needed IS NOT NULL AND given IS NOT NULL"""
    request = f"ceil(usual * {_MEMORY_HEADROOM} / {_MEMORY_STEP}) * {_MEMORY_STEP}"
    return _advice(database, sample, request, "core_hours / cores / 1024")


def _waste_row(row: Row, by: Sequence[str]) -> WasteRow:
    return WasteRow(
        key=dict(zip(by, row.get("key", ()))),
        jobs=row["jobs"],
        core_hours=row["core_hours"],
        unused_core_hours=row.get("unused_core_hours"),
        unused_gb_hours=row.get("unused_gb_hours"),
        unused_gpu_hours=row.get("unused_gpu_hours"),
        lost_core_hours=Lost(*(row[name] for name in _LOSSES)),
        lost_gb_hours=row.get("lost_gb_hours"),
        lost_gpu_hours=row.get("lost_gpu_hours"),
        stopped_for_memory=row["stopped_for_memory"],
    )


def _unknowns(total: Row, rows: list[WasteRow]) -> list[str]:
    unknowns = []
    for name, what in (("without_cpu", "CPU time"), ("without_memory", "memory"), ("without_gpu", "GPUs")):
        if total[name]:
            unknowns.append(f"How much of their {what} {several(total[name], 'job')} used: their ads don't say.")
    if total["unsettled"]:
        unknowns.append(
            f"Whether {amount(total['unsettled'])} core-hours were lost to evictions or to holds. The schedd's "
            "JOB_EPOCH_HISTORY would tell."
        )
    if stopped := total["stopped_for_memory"]:
        unknowns.append(f"How much memory {several(stopped, 'job')} needed, beyond the limit that stopped them.")
    if without := sum(not (row.request_cpus or row.request_memory) for row in rows):
        too_few = f"fewer than {FEWEST_JOBS} jobs that succeeded and were measured"
        unknowns.append(f"What to suggest for {several(without, 'row')}, with {too_few}.")
    return unknowns


def _verdict(total: WasteRow, first: WasteRow, row_count: int) -> str:
    given = f"Of {amount(total.core_hours)} core-hours in {several(total.jobs, 'job')}"
    cores = f"{amount(total.unused_core_hours)} went unused and {amount(total.lost_core_hours.total)} were lost"
    if total.unused_core_hours is None:
        cores = f"{amount(total.lost_core_hours.total)} were lost"
    memory = f"; {amount(total.unused_gb_hours)} GB-hours of memory went unused" if total.unused_gb_hours else ""
    verdict = f"{given}, {cores}{memory}."
    if row_count > 1 and first.wasted_core_hours:
        share = first.wasted_core_hours / total.wasted_core_hours
        verdict += f" The largest part, {share:.0%} of those core-hours, is that of {shortened(first.name, 100)}."
    return verdict


def waste_of(database: Database, jobs: str, attempts: str, by: Sequence[str], start: int, end: int) -> Waste:
    """`jobs` is SQL for the jobs that finished in the period, and `attempts` for at least theirs."""
    _load(database, jobs, attempts, by)
    sums = _sums(database)
    if not sums:
        verdict = f"No job that held a slot finished from {format_time(start)} until {format_time(end)}."
        return Waste(verdict, start, end, list(by), None, [], [])
    [total] = [row for row in sums if row["is_total"]]
    rows = [_waste_row(row, by) for row in sums if not row["is_total"]]
    cpus = _cpu_advice(database)
    memory = _memory_advice(database)
    for row in rows:
        row.request_cpus = cpus.get(tuple(row.key.values()))
        row.request_memory = memory.get(tuple(row.key.values()))
    rows.sort(key=lambda row: (-row.wasted_core_hours, -(row.unused_gb_hours or 0), row.name))
    whole = _waste_row(total, by)
    return Waste(_verdict(whole, rows[0], len(rows)), start, end, list(by), whole, rows, _unknowns(total, rows))


def archived_waste(records: Records, by: Sequence[str], start: int, end: int, condition: str = "true") -> Waste:
    """`condition` is SQL that chooses among the jobs."""
    jobs = f"(FROM {records.view(JOBS, start, end)} WHERE {condition})"
    attempts = records.view(ATTEMPTS, max(0, start - _LONGEST_JOB), end + DAY)
    return waste_of(records.archive.database, jobs, attempts, by, start, end)
