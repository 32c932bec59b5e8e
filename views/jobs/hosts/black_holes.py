"""The hosts that fail or lose jobs far more often than the same users' jobs do elsewhere."""

import math

from poolstream.core.config_values import DAY
from poolstream.views.jobs.hosts.runs import load_runs
from poolstream.views.jobs.records import Records
from poolstream.views.site.model import HostRecord

_FEWEST_ELSEWHERE = 3  # runs of a cluster or a user on other hosts, for a rate to go by
_FEWEST_BAD = 5
_LEAST_RATIO = 2
_LEAST_EXCESS = 0.2  # as a share of the host's runs
_CHANCE_OF_AN_ERROR = 0.01  # that any sound host of the site is named
# A black hole takes far more jobs than a sound host. If it weighed by those, it would excuse the next black hole.
_WEIGHT = "least(runs, 5)"


def _rates_elsewhere(alike: str) -> str:
    """Return SQL for how often alike runs went wrong on other hosts. Half a bad run is added, so that none is zero."""
    return f"""(
        SELECT pool, host, {alike}, CASE WHEN sum(runs) OVER alike - runs >= {_FEWEST_ELSEWHERE}
            THEN (sum({_WEIGHT} * bad / runs) OVER alike - {_WEIGHT} * bad / runs + 0.5)
                / (sum({_WEIGHT}) OVER alike - {_WEIGHT} + 1) END AS rate
        FROM (SELECT pool, host, {alike}, sum(runs) AS runs, sum(bad) AS bad FROM counted GROUP BY ALL)
        WINDOW alike AS (PARTITION BY {alike})
    )"""


def _surprise(record: HostRecord) -> float:
    """Return minus the logarithm of a bound on the chance of so many bad runs on a sound host: Chernoff's."""
    seen = record.compared_bad / record.compared
    expected = record.expected_bad / record.compared
    surprise = seen * math.log(seen / expected)
    if seen < 1:
        surprise += (1 - seen) * math.log((1 - seen) / (1 - expected))
    return record.compared * surprise


def _is_black_hole(record: HostRecord, host_count: int, others_runs: int, others_bad: int) -> bool:
    """`others_runs` are those of all users but the one with the most bad runs there."""
    if record.compared_bad < max(_FEWEST_BAD, _LEAST_RATIO * record.expected_bad):
        return False
    if record.compared_bad - record.expected_bad < _LEAST_EXCESS * record.compared:
        return False
    if others_runs >= 2 * _FEWEST_BAD and others_bad < _LEAST_EXCESS / 2 * others_runs:
        return False  # it serves everybody else well
    return _surprise(record) >= math.log(host_count / _CHANCE_OF_AN_ERROR)


def judge_hosts(records: Records) -> list[HostRecord]:
    """Return each host of the table `runs`, the worst first. A run is held against its cluster, or else its user."""
    query = f"""
        WITH counted AS (
            SELECT pool, host, coalesce(Owner, '') AS owner, hash(ScheddName, ClusterId) AS cluster, count(*) AS runs,
                count_if(is_bad) AS bad
            FROM runs WHERE is_bad IS NOT NULL GROUP BY ALL
        ),
        by_user AS (
            SELECT pool, host, owner, sum(runs) AS runs, sum(bad) AS bad,
                coalesce(sum(runs) FILTER (elsewhere IS NOT NULL), 0) AS compared,
                coalesce(sum(bad) FILTER (elsewhere IS NOT NULL), 0) AS compared_bad,
                coalesce(sum(runs * elsewhere), 0) AS expected_bad
            FROM (
                SELECT counted.*, coalesce(of_cluster.rate, of_user.rate) AS elsewhere FROM counted
                JOIN {_rates_elsewhere("owner, cluster")} AS of_cluster USING (pool, host, owner, cluster)
                JOIN {_rates_elsewhere("owner")} AS of_user USING (pool, host, owner)
            ) GROUP BY ALL
        )
        SELECT host, pool, sum(runs), sum(bad), sum(compared), sum(compared_bad), round(sum(expected_bad), 6),
            count_if(bad > 0), sum(runs) - arg_max(runs, (bad, runs)), sum(bad) - max(bad)
        FROM by_user GROUP BY ALL"""
    rows = records.archive.database.execute(query).fetchall()
    hosts = []
    for *figures, others_runs, others_bad in rows:
        record = HostRecord(*figures)
        record.is_black_hole = _is_black_hole(record, len(rows), others_runs, others_bad)
        hosts.append(record)
    return sorted(hosts, key=lambda record: (record.expected_bad - record.compared_bad, record.host, record.pool))


def black_holes_at(records: Records, moment: int) -> list[HostRecord]:
    """Return those of the day before a moment, as an overview has them."""
    load_runs(records, max(0, moment - DAY), moment)
    return [record for record in judge_hosts(records) if record.is_black_hole]
