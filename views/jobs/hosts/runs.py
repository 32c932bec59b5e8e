"""Each time that a job ran on a host: its attempt, or else the finished job's own word on its last one."""

from poolstream.sinks.archive.results.documents import ATTEMPTS, JOBS
from poolstream.views.jobs.records import Records

# A run that its user stopped says nothing of the host, so it is neither good nor bad.
_IS_BAD = "CASE WHEN outcome NOT IN ('stopped', 'removed') THEN outcome != 'succeeded' END"


def load_runs(records: Records, start: int, end: int) -> None:
    """Make the table `runs`, of those that ended from `start` to `end`, both included."""
    records.archive.database.execute(f"""
        CREATE OR REPLACE TEMP TABLE runs AS
        WITH attempts AS (FROM {records.view(ATTEMPTS, start, end + 1)} WHERE host IS NOT NULL),
        jobs AS (
            SELECT *, JobCurrentStartDate AS start FROM {records.view(JOBS, start, end + 1)}
            WHERE coalesce(runs_on, 'slot') = 'slot' AND LastRemoteHost IS NOT NULL
        ),
        every AS (
            SELECT attempts.pool, host, attempts.Owner, attempts.ScheddName, attempts.ClusterId, GlobalJobId, start,
                attempts.time AS stop, cause, true AS is_recorded,
                CASE WHEN attempts.outcome != 'completed' THEN attempts.outcome
                    WHEN jobs.outcome IN ('succeeded', 'failed') THEN jobs.outcome
                    WHEN attempts.ExitSignal IS NOT NULL OR attempts.ExitCode != 0 THEN 'failed'
                    ELSE 'succeeded' END AS outcome
            FROM attempts LEFT JOIN jobs USING (GlobalJobId, start)
            UNION ALL BY NAME
            SELECT pool, split_part(LastRemoteHost, '@', -1) AS host, Owner, ScheddName, ClusterId, GlobalJobId, start,
                time AS stop, false AS is_recorded, outcome
            FROM jobs ANTI JOIN attempts USING (GlobalJobId, start) WHERE outcome IS NOT NULL
        )
        SELECT * REPLACE (lower(host) AS host), {_IS_BAD} AS is_bad FROM every""")
