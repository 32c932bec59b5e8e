"""The answers of `poolstream host`. As JSON they are what `--format json` prints."""

from collections import Counter

from msgspec import Struct

from poolstream.core.ads import Ad, lookup
from poolstream.core.ads.types import JOB, MACHINE
from poolstream.core.config_values import DAY
from poolstream.core.errors import Failure, SetupError
from poolstream.core.raw import COLLECTOR, EPOCHS, QUEUE
from poolstream.core.times import format_time
from poolstream.sinks.archive.past import PastPoll, last_poll, polls_that_may_name, polls_until
from poolstream.views.jobs.hosts.black_holes import judge_hosts
from poolstream.views.jobs.hosts.changes import Change, host_changes, is_on
from poolstream.views.jobs.hosts.runs import load_runs
from poolstream.views.jobs.records import Records
from poolstream.views.jobs.why.attributes import listed, several, text_of
from poolstream.views.site.model import HostRecord, Number

_MOST_RUNS = 200  # that are listed
_DAYS_OF_CHANGES = 31
_FACTS = ("OpSysAndVer", "KernelVersion", "CondorVersion", "TotalCpus", "TotalMemory", "TotalGPUs")
_BEHIND_WHOLE_POLL = 3600  # seconds by which a whole poll may be older than the last one, and still stand for it


class UnknownHost(Failure):
    """The archive has nothing of it."""


class Slot(Struct):
    name: str
    state: str | None
    activity: str | None
    cores: Number | None
    memory_mib: Number | None
    gpus: Number | None
    user: str | None
    job: str | None  # its GlobalJobId


class Run(Struct):
    job: str
    owner: str | None
    start: int | None
    end: int
    outcome: str  # succeeded, failed, or how an attempt ended that did not complete
    cause: str | None


class HostAnswer(Struct):
    verdict: str
    host: str
    pool: str
    at: int
    start: int  # of the period, which ends at `at`
    polled: int | None  # the time of the slots
    facts: dict[str, str]
    slots: list[Slot]
    record: HostRecord | None
    failure_rate: float | None
    pool_failure_rate: float | None  # of its other hosts
    outcomes: dict[str, int]
    runs: list[Run]  # the last ones, newest first
    changes: list[Change]
    unknowns: list[str]


class HostsAnswer(Struct):
    verdict: str
    start: int
    end: int
    hosts: int
    runs: int
    failure_rate: float | None
    black_holes: list[HostRecord]
    unknowns: list[str]


def _failure_rate(hosts: list[HostRecord]) -> float | None:
    runs = sum(record.runs for record in hosts)
    return sum(record.bad for record in hosts) / runs if runs else None


def _period(start: int, end: int) -> str:
    return f"from {format_time(start)} to {format_time(end)}"


def _unrecorded(records: Records, pools: set[str]) -> list[str]:
    [row] = records.rows("SELECT count(*) FILTER (is_recorded) AS recorded FROM runs")
    if row["recorded"] and pools <= set(records.pools_with(EPOCHS)):
        return []
    return [
        "Evictions, holds and all but a job's last attempt, where the schedd keeps no JOB_EPOCH_HISTORY or it is not "
        "read. Only finished jobs count there; `doctor` says how to turn it on."
    ]


def hosts_in_trouble(records: Records, start: int, end: int) -> HostsAnswer:
    load_runs(records, start, end)
    hosts = judge_hosts(records)
    holes = [record for record in hosts if record.is_black_hole]
    runs = sum(record.runs for record in hosts)
    unknowns = _unrecorded(records, {record.pool for record in hosts})
    if alone := sum(record.bad - record.compared_bad for record in hosts):
        unknowns.append(f"Whose fault {several(alone, 'bad run')} were: their users ran next to nothing elsewhere.")
    if holes:
        fail = "fails or loses" if len(holes) == 1 else "fail or lose"
        names = listed([record.host for record in holes])
        verdict = f"{names} {fail} jobs far more often than the same users' jobs do elsewhere."
    elif hosts:
        verdict = "No host fails or loses jobs far more often than the same users' jobs do elsewhere."
    else:
        verdict = f"No job is known to have ended on any host {_period(start, end)}."
    return HostsAnswer(verdict, start, end, len(hosts), runs, _failure_rate(hosts), holes, unknowns)


def _slot_poll(records: Records, pool: str, at: int) -> PastPoll | None:
    """Prefer a poll whose slots name their jobs: a whole one, or one that was made for slots' documents."""
    last = last_poll(records.archive, pool, COLLECTOR, at)
    if last is None:
        return None
    for poll in polls_until(records.archive, pool, COLLECTOR, last.time, max(0, last.time - _BEHIND_WHOLE_POLL)):
        if poll.may_have(MACHINE.name, "GlobalJobId"):
            return poll
    return last


def _host_of(slot: Ad) -> str:
    return text_of(slot, "Name").lower().rpartition("@")[2]


def _is_meant(typed: str, host: str) -> bool:
    return host == typed or host.startswith(f"{typed}.")


def _find(
    records: Records, typed: str, at: int, judged: list[HostRecord]
) -> tuple[str, str, PastPoll | None, list[Ad]]:
    """Return the pool and the full name of the host that is meant, and its slots."""
    needs = records.maker.needs("startd", *_FACTS, "RemoteUser")
    polls = {pool: _slot_poll(records, pool, at) for pool in records.pools_with(COLLECTOR)}
    slots: dict[tuple[str, str], list[Ad]] = {}
    for pool, poll in polls.items():
        for slot in poll.named(MACHINE.name, typed, needs) if poll else ():
            slots.setdefault((pool, _host_of(slot)), []).append(slot)
    found = {place for place in slots if _is_meant(typed, place[1])}
    # A job that flocks is of its schedd's pool, and its host is not.
    ran = {record.host: record.pool for record in reversed(judged) if _is_meant(typed, record.host)}
    found |= {(pool, host) for host, pool in ran.items() if all(host != other for _, other in found)}
    found = found or _in_earlier_polls(records, typed)
    found = {place for place in found if place[1] == typed} or found
    if not found:
        raise UnknownHost(f"the archive has no slot and no job of a host {typed}")
    if len({host for _, host in found}) > 1:
        raise SetupError(f"{typed} fits several hosts: {listed(sorted(host for _, host in found))}")
    pool, host = min(found)
    return pool, host, polls.get(pool), slots.get((pool, host), [])


def _in_earlier_polls(records: Records, typed: str) -> set[tuple[str, str]]:
    for pool in records.pools_with(COLLECTOR):
        for poll in polls_that_may_name(records.archive, pool, COLLECTOR, typed, _DAYS_OF_CHANGES):
            hosts = map(_host_of, poll.named(MACHINE.name, typed, records.maker.needs("startd")))
            if found := {(pool, host) for host in hosts if _is_meant(typed, host)}:
                return found
    return set()


def _jobs_by_slot(records: Records, pool: str, host: str, at: int) -> dict[str, Ad]:
    """Ask the queues which job is in which slot, for slots that were published without that."""
    poll = last_poll(records.archive, pool, QUEUE, at, max(0, at - _BEHIND_WHOLE_POLL))
    if poll is None:
        return {}
    jobs = poll.ads(JOB.name, records.maker.needs("queued_job"))
    return {text_of(job, "RemoteHost").lower(): job for job in jobs if is_on(host, text_of(job, "RemoteHost"))}


def _slots(records: Records, pool: str, host: str, poll: PastPoll, ads: list[Ad]) -> list[Slot]:
    jobs = {} if poll.may_have(MACHINE.name, "GlobalJobId") else _jobs_by_slot(records, pool, host, poll.time)
    slots = []
    for ad, row in zip(ads, records.maker.rows(ads, "startd", poll.time)):
        job = jobs.get(row.get("Name", "").lower(), {})
        slot = Slot(
            name=row.get("Name", ""),
            state=row.get("state"),
            activity=row.get("Activity"),
            cores=row.get("Cpus"),
            memory_mib=row.get("Memory"),
            gpus=row.get("GPUs"),
            user=row.get("RemoteOwner") or text_of(ad, "RemoteUser") or text_of(job, "Owner") or None,
            job=row.get("GlobalJobId") or text_of(job, "GlobalJobId") or None,
        )
        slots.append(slot)
    return sorted(slots, key=lambda slot: (len(slot.name), slot.name))


def _merged(host: str, pool: str, judged: list[HostRecord]) -> HostRecord | None:
    """A host has a record for each pool whose jobs it ran."""
    own = [record for record in judged if record.host == host]
    if not own:
        return None
    merged = HostRecord(host, pool, 0, 0, 0, 0, 0, 0)
    for record in own:
        for name in ("runs", "bad", "compared", "compared_bad", "expected_bad", "users_affected"):
            setattr(merged, name, getattr(merged, name) + getattr(record, name))
        merged.is_black_hole |= record.is_black_hole
    return merged


def _percent(share: float | None) -> str:
    return "?" if share is None else f"{share:.0%}"


def _state(answer: HostAnswer) -> str:
    if answer.polled is None:
        return "is known only by its jobs."
    if not answer.slots:
        return f"had no slot in the collector at {format_time(answer.polled)}."
    claimed = [slot for slot in answer.slots if slot.state == "claimed"]
    claimed_cores = sum(slot.cores or 0 for slot in claimed)
    cores = sum(slot.cores or 0 for slot in answer.slots if slot.state != "standby")
    when = format_time(answer.polled)
    return f"had {claimed_cores:g} of its {cores:g} cores claimed, in {several(len(claimed), 'slot')}, at {when}."


def _verdict(answer: HostAnswer) -> str:
    record = answer.record
    if record is None:
        return f"{answer.host} {_state(answer)} No job is known to have ended on it in the period."
    rates = f"{record.bad:,} of its {several(record.runs, 'run')} failed or were lost ({_percent(answer.failure_rate)})"
    if answer.pool_failure_rate is not None:
        rates += f", against {_percent(answer.pool_failure_rate)} on the pool's other hosts"
    if not record.is_black_hole:
        return f"{answer.host} {_state(answer)} {rates}."
    elsewhere = f"about {_percent(record.expected_bad / record.compared)} of the same users' runs elsewhere"
    return f"{answer.host} looks like a black hole: {rates}, and {elsewhere}. It {_state(answer)}"


def about_host(records: Records, name: str, start: int, at: int) -> HostAnswer:
    """`name` may lack its domain, or be a slot's. Raise UnknownHost, or SetupError if it fits several."""
    load_runs(records, start, at)
    judged = judge_hosts(records)
    pool, host, poll, ads = _find(records, name.strip().lower().rpartition("@")[2], at, judged)
    record = _merged(host, pool, judged)
    runs = records.rows(
        "SELECT GlobalJobId, Owner, start, stop, outcome, cause FROM runs WHERE host = $host ORDER BY stop DESC, 1",
        host=host,
    )
    changes_start = max(start, at - _DAYS_OF_CHANGES * DAY)
    changes, has_whole_ads = host_changes(records.archive, pool, host, changes_start, at)
    unknowns = _unrecorded(records, {pool})
    if not has_whole_ads:
        remedy = f'`whole_interval = "15m"` in [pools.{pool}] keeps them'
        unknowns.append(f"Most of what changed on it: there is no whole ad of it. {remedy}.")
    if changes_start > start:
        unknowns.append(f"Changes before {format_time(changes_start)}; an earlier --at shows those.")
    facts = {
        fact: str(lookup(ads[0], fact)) for fact in _FACTS if ads and type(lookup(ads[0], fact)) in (str, int, float)
    }
    answer = HostAnswer(
        verdict="",
        host=host,
        pool=pool,
        at=at,
        start=start,
        polled=poll.time if poll else None,
        facts=facts,
        slots=_slots(records, pool, host, poll, ads) if poll else [],
        record=record,
        failure_rate=_failure_rate([record] if record else []),
        pool_failure_rate=_failure_rate([other for other in judged if other.pool == pool and other.host != host]),
        outcomes=dict(Counter(run["outcome"] for run in runs).most_common()),
        runs=[
            Run(run["GlobalJobId"], run.get("Owner"), run.get("start"), run["stop"], run["outcome"], run.get("cause"))
            for run in runs[:_MOST_RUNS]
        ],
        changes=changes,
        unknowns=unknowns,
    )
    answer.verdict = _verdict(answer)
    return answer
