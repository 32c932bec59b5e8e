"""`poolstream job`, `host` and `waste`: the answers that come from the archive, or from history files."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from poolstream.core import documents
from poolstream.core.adfiles.reader import read_ads
from poolstream.core.config import Definitions, Documents
from poolstream.core.config.loading import load_config
from poolstream.core.config_values import DAY
from poolstream.core.documents import DocumentBatch
from poolstream.core.errors import Failure, SetupError, nearest
from poolstream.core.kafka.records import Record
from poolstream.core.periods import Calendar, chosen_period, time_zone
from poolstream.core.raw import HISTORY
from poolstream.core.times import LATEST_TIME
from poolstream.core.usage import Period
from poolstream.sinks.archive.config import needed_archive
from poolstream.sinks.archive.database import open_database
from poolstream.sinks.archive.reading import open_archive
from poolstream.sinks.archive.results.documents import ATTEMPTS, JOBS
from poolstream.sinks.archive.views import unstored_view
from poolstream.streams.engine import Engine
from poolstream.views.jobs.hosts.answer import HostAnswer, HostsAnswer, about_host, hosts_in_trouble
from poolstream.views.jobs.naming import JobName
from poolstream.views.jobs.records import DocumentMaker, Records
from poolstream.views.jobs.story.finding import find_job
from poolstream.views.jobs.story.model import Story
from poolstream.views.jobs.story.telling import tell
from poolstream.views.jobs.waste.model import Waste
from poolstream.views.jobs.waste.sums import GROUPINGS, archived_waste, waste_of

log = logging.getLogger("poolstream")

_HOST_PERIOD = 7 * DAY
_WASTE_PERIOD = 30 * DAY


@contextmanager
def _records(config_path: str, pools: Sequence[str]) -> Iterator[Records]:
    config = load_config(config_path)
    with open_archive(needed_archive(config), memory="1GB") as archive:
        known = sorted({source_day.pool for source_day in archive.source_days()} | set(config.pools))
        for pool in pools:
            if pool not in known:
                raise SetupError(f"--pool {pool}: the archive's pools are {', '.join(known) or 'none'}")
        yield Records.of(archive, config, pools)


def job(config_path: str, name: JobName, pools: Sequence[str]) -> Story:
    with _records(config_path, pools) as records:
        return tell(find_job(records, name))


def host(
    config_path: str, name: str | None, start: int | None, at: int | None, pools: Sequence[str]
) -> HostAnswer | HostsAnswer:
    with _records(config_path, pools) as records:
        if at is None:
            at = records.last_time() or int(time.time())
        if start is None:
            start = max(0, at - _HOST_PERIOD)
        if start > at:
            raise SetupError("--from is after the moment that is asked about")
        return about_host(records, name, start, at) if name else hosts_in_trouble(records, start, at)


@dataclass(frozen=True)
class WasteOptions:
    """The options of `poolstream waste`, as they were typed."""

    month: str | None
    start: str | None
    end: str | None
    zone: str
    by: str
    pools: tuple[str, ...]

    def groupings(self) -> list[str]:
        """Two users' batches of one name are not one batch."""
        names = list(dict.fromkeys(name.strip().lower() for name in self.by.split(",")))
        for name in names:
            if name not in GROUPINGS:
                close = nearest(name, GROUPINGS)
                hint = f"did you mean {close}?" if close else f"use {', '.join(GROUPINGS)}"
                raise SetupError(f"--by {name!r} is unknown; {hint}")
        return ["user", *names] if "batch" in names and "user" not in names else names

    def period(self) -> Period | None:
        calendar = Calendar(time_zone(self.zone))
        if (self.month, self.start, self.end) == (None, None, None):
            return None
        return chosen_period(calendar, int(time.time()), self.month, self.start, self.end)


def waste_in_archive(config_path: str, options: WasteOptions) -> Waste:
    by = options.groupings()
    period = options.period()
    with _records(config_path, options.pools) as records:
        if period is None:
            end = (records.last_time() or int(time.time())) + 1
            period = Period(max(0, end - _WASTE_PERIOD), end)
        return archived_waste(records, by, *period)


def _documents_in(files: Sequence[str], maker: DocumentMaker) -> Iterator[DocumentBatch]:
    from poolstream.producers.files.dumps import saved_poll

    assert maker.ruleset.documents is not None
    wanted = replace(maker.ruleset.documents, lists={kind: maker.lists[kind] for kind in ("job", "attempt")})
    for file in files:
        engine = Engine(replace(maker.ruleset, definitions=(), documents=wanted))
        count = 0
        for part in saved_poll(read_ads(file, log.warning), int(time.time())).parts("pool", HISTORY):
            for batch in engine.process(part).documents:
                count += batch.size()
                yield batch
        if not count:
            log.warning("%s: holds no finished job and no attempt", file)


def waste_in_files(files: Sequence[str], options: WasteOptions) -> Waste:
    """Epoch files may be among the histories. A job that is in two files counts once."""
    by = options.groupings()
    start, end = options.period() or (0, LATEST_TIME)
    maker = DocumentMaker(Definitions(), Documents())
    with open_database(memory="1GB") as database:
        # As messages they take a hundredth of the memory.
        packed: dict[str, list[Record]] = {"job": [], "attempt": []}
        for batch in _documents_in(files, maker):
            packed[batch.kind] += documents.encode(batch)
        views = [
            unstored_view(database, layout, maker.lists, map(documents.decode, packed[layout.kinds[0]]))
            for layout in (JOBS, ATTEMPTS)
        ]
        jobs, attempts = (f"(SELECT DISTINCT ON (id) * FROM {view})" for view in views)
        [(first, last)] = database.execute(f"SELECT epoch(min(time)), epoch(max(time)) FROM {jobs}").fetchall()
        if first is None:
            raise Failure("none of the files holds a finished job; give a schedd's history, or `condor_history -long`")
        if options.period() is None:
            start, end = int(first), int(last) + 1
        in_period = f"(FROM {jobs} WHERE epoch(time) >= {start} AND epoch(time) < {end})"
        return waste_of(database, in_period, attempts, by, start, end)
