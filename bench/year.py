"""An archive of a year of the pool's points, and of a million finished jobs with their attempts.

Two hours of polls and a day's jobs go through the real engine and the real compaction. The other days are copies of
those, moved in time, with the points' values varied and the jobs' ids drawn anew.
"""

import hashlib
import shutil
from datetime import timedelta
from pathlib import Path

from bench import jobs
from bench.measuring import say
from bench.pool import SLOTS, PoolAds, long_form
from poolstream.core import raw
from poolstream.core.adfiles.reader import parse_ads
from poolstream.core.config_values import DAY
from poolstream.producers.poll import pack
from poolstream.sinks.archive.database import parquet
from poolstream.sinks.archive.days import HOUR, day_of
from poolstream.sinks.archive.folder import Folder
from poolstream.sinks.archive.results.documents import ATTEMPTS, JOBS
from poolstream.sinks.archive.results.merging import file_schema, write_day
from poolstream.sinks.archive.results.points import POINTS
from poolstream.sinks.archive.results.rollups import DAILY, HOURLY
from poolstream.sinks.archive.upkeep.rolling_up import roll_up
from poolstream.sinks.archive.upkeep.workspace import open_workspace
from poolstream.streams.engine import Engine
from tests.helpers import loaded
from tests.services import fetch
from tests.sinks.archive import MIDNIGHT, Shelf

POOL = "north"
DAYS = 365
JOB_COUNT = 1_000_000
END = MIDNIGHT + 23 * HOUR  # of the polls
_QUEUED_JOBS = 50_000
_JOB_TIMES = ("QDate", "JobStartDate", "JobCurrentStartDate", "EnteredCurrentStatus", "CompletionDate", "start", "end")


def _parsed(texts):
    return parse_ads("\n".join(texts).encode(), "the benchmark's ads", say)


def _finished_jobs(count, day):
    """Return jobs that finish evenly over a day."""
    found = _parsed(jobs.history(count))
    for number, job in enumerate(found):
        shift = day + number * (DAY - HOUR) // count - job["EnteredCurrentStatus"]
        job |= {name: job[name] + shift for name in _JOB_TIMES if job.get(name)}
        job |= {
            "ScheddName": jobs.SCHEDD,
            "GlobalJobId": f"{jobs.SCHEDD}#{job['ClusterId']}.{job['ProcId']}#{job['QDate']}",
        }
    return found


def _attempts(job):
    """Return its records. The first job of each cluster was evicted once, which this adds to its totals."""
    start = job.get("JobCurrentStartDate")
    if not start or "LastRemoteHost" not in job:
        return []
    last = job | {"MyType": "JobAttempt", "RemoteHost": job["LastRemoteHost"], "AttemptOutcome": "completed"}
    last["EpochWriteDate"] = job["EnteredCurrentStatus"]
    if job["ProcId"]:
        return [last]
    job |= {"NumShadowStarts": 2, "RemoteWallClockTime": job["RemoteWallClockTime"] + 600}
    return [
        last | {"JobCurrentStartDate": start - 700, "EpochWriteDate": start - 100, "AttemptOutcome": "evicted"},
        last,
    ]


def _store(shelf, engine, source, time, chunks):
    parts = raw.snapshot(POOL, source, f"{source}{time}", time, chunks, raw.Summary())
    shelf.store(parts, *(result for part in parts for result in engine.process(part).results))


class _Polls:
    """The collector's polls, whole each quarter of an hour, and the queues'."""

    def __init__(self, lab, shelf):
        self._shelf = shelf
        self._engine = Engine(loaded(documents={"kinds": ["job", "attempt"]}))
        self._pool = PoolAds()
        slots = _parsed(map(long_form, self._pool.slots_up_to(lab.scaled(SLOTS))))
        self._whole = pack(slots, None)
        needed = frozenset(
            "MyType Name Machine State Activity Cpus Memory Disk SlotID DynamicSlot GLIDEIN_CMSSite".split()
        )
        # They are said to be whole, so that no definition is blind. Only their size differs from a projection's.
        self._lean = pack([{name: slot[name] for name in needed if name in slot} for slot in slots], None)
        queued = _finished_jobs(lab.scaled(_QUEUED_JOBS), MIDNIGHT)
        kept = "MyType ScheddName Owner AcctGroup QDate ClusterId ProcId RequestCpus RequestMemory Requirements".split()
        self._queue = []
        for number, job in enumerate(queued):
            own = {"JobStatus": 1, "ClusterId": 10**9 + job["ClusterId"], "AutoClusterId": number // 10}
            own["GlobalJobId"] = f"{jobs.SCHEDD}#{own['ClusterId']}.{job['ProcId']}#{job['QDate']}"
            self._queue.append({name: job[name] for name in kept if name in job} | own)
        self._queue = pack(self._queue, None)

    def store(self, start, end):
        for time in range(start, end, 60):
            daemons = [self._pool.central("Negotiator"), *self._pool.schedds(), *self._pool.submitters()]
            central = [ad | {"LastHeardFrom": time} for ad in _parsed(map(long_form, daemons))]
            slots = self._lean if time % 900 else self._whole
            _store(self._shelf, self._engine, raw.COLLECTOR, time, pack(central, None) + slots)
            if time % 300 == 0:
                _store(self._shelf, self._engine, raw.QUEUE, time, self._queue)


def _copy(workspace, layout, template, copies):
    """`copies` has, by day, SQL for that day's rows from those of the table `template`."""
    table = workspace.table(layout)
    added = []
    with workspace.database() as database:
        database.execute(
            f"CREATE TEMP TABLE template AS FROM {parquet(table.files_on(template), 'union_by_name = true')}"
        )
        for day, rows in copies.items():
            added += write_day(database, table.path, layout, file_schema(table.schema), day, f"({rows})")
    table.commit(added, [file for file in table.files if file.day in copies])


def _moved(seconds):
    return f"time + to_seconds({seconds}) AS time"


def _fill_points(workspace, days):
    """The last day's polls end an hour before END, and that hour is left to the inbox."""
    last = day_of(MIDNIGHT)
    varied = f"""CASE WHEN name LIKE '%.last_heard' THEN epoch(time) + step * {HOUR}
        WHEN name LIKE 'poolstream.%' OR value < 1 THEN value
        ELSE round(value * (1 + 0.3 * sin(step / 4 + hash(labels) % 7))) END AS value"""

    def hours(first, end):
        moved = _moved(f"step * {HOUR}")
        return f"SELECT template.* REPLACE ({moved}, {varied}) FROM template, range({first}, {end}) AS steps(step)"

    yesterday = last - timedelta(days=1)
    _copy(workspace, POINTS, last, {last: hours(-21, 1), yesterday: hours(-45, -21)})
    roll_up(workspace, [yesterday, last])
    for layout in (POINTS, HOURLY, DAILY):
        copies = {}
        for age in range(1, days - 1):
            shift = -age * DAY
            names = ["value"] if layout is POINTS else ["min", "mean", "max"]
            heard = [f"{name} + if(name LIKE '%.last_heard', {shift}, 0) AS {name}" for name in names]
            copies[yesterday - timedelta(days=age)] = (
                f"SELECT * REPLACE ({_moved(shift)}, {', '.join(heard)}) FROM template"
            )
        _copy(workspace, layout, yesterday, copies)


def _fill_jobs(workspace, days):
    last = day_of(MIDNIGHT)
    for layout in (JOBS, ATTEMPTS):
        names = set(workspace.table(layout).schema.names)
        copies = {}
        for age in range(1, days):
            shift = -age * DAY
            cluster = f"ClusterId + {age * 10**5}"
            changed = [f'"{name}" + {shift} AS "{name}"' for name in _JOB_TIMES if name in names]
            changed += [_moved(shift), f"md5(id || {age}) AS id", f"{cluster} AS ClusterId"]
            id_parts = f"ScheddName, {cluster}, ProcId, QDate + {shift}"
            changed.append(f"format('{{}}#{{:.0f}}.{{:.0f}}#{{:.0f}}', {id_parts}) AS GlobalJobId")
            copies[last - timedelta(days=age)] = f"SELECT * REPLACE ({', '.join(changed)}) FROM template"
        _copy(workspace, layout, last, copies)


def _add_jobs(lab, shelf, days):
    say(f"{lab.scaled(JOB_COUNT)} jobs in {days} days")
    engine = Engine(loaded(documents={}))
    finished = _finished_jobs(-(-lab.scaled(JOB_COUNT) // days), MIDNIGHT)
    attempts = [attempt for job in finished for attempt in _attempts(job) if attempt["EpochWriteDate"] >= MIDNIGHT]
    for source, ad_type, some in ((raw.HISTORY, "JobHistory", finished), (raw.EPOCHS, "JobAttempt", attempts)):
        parts = raw.snapshot(POOL, source, source, END, raw.chunks(ad_type, None, some), raw.Summary())
        shelf.store(parts[-1:], *(batch for part in parts for batch in engine.process(part).documents))
    shelf.compact()
    with open_workspace(Folder(shelf.path)) as workspace:
        _fill_jobs(workspace, days)
    shelf.compact()


def _cached(lab, name, fill):
    """Return an archive that is kept for as long as this module stays the same."""
    digest = hashlib.blake2b(Path(__file__).read_bytes(), digest_size=4).hexdigest()
    folder = fetch.CACHE / "bench-inputs" / f"{name}-{lab.scale}-{digest}"
    if not (folder / "done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        fill(Shelf(folder))
        (folder / "done").touch()
    return Shelf(folder)


def month_of_jobs(lab):
    """All the jobs in 30 days, beside an hour of the pool's polls."""

    def fill(shelf):
        _Polls(lab, shelf).store(END - HOUR, END)
        _add_jobs(lab, shelf, 30)

    return _cached(lab, "month", fill)


def year_of_points(lab):
    """The jobs are spread over the year. The last hour is not compacted, as on a live site at its worst."""

    def fill(shelf):
        days = max(3, lab.scaled(DAYS))
        say(f"{days} days of points")
        polls = _Polls(lab, shelf)
        polls.store(END - 2 * HOUR, END - HOUR)
        shelf.compact()
        with open_workspace(Folder(shelf.path)) as workspace:
            _fill_points(workspace, days)
        _add_jobs(lab, shelf, days)
        polls.store(END - HOUR, END)

    return _cached(lab, "year", fill)
