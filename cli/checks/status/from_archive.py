"""Each source's recent polls, from the archive: their outcomes from the raw log, and the schedds from the points."""

from collections import defaultdict

from poolstream.cli.checks.status.from_kafka import SourceLog
from poolstream.cli.checks.status.polls import Key, Polls, ScheddAd
from poolstream.core.kafka import records
from poolstream.core.points import BLIND_DEFINITIONS
from poolstream.core.raw import Part
from poolstream.sinks.archive.config import ArchiveSettings
from poolstream.sinks.archive.days import day_of
from poolstream.sinks.archive.folder import Folder
from poolstream.sinks.archive.reading import Archive, open_archive
from poolstream.sinks.archive.results.points import POINTS

_HEARD = "htcondor.daemon.last_heard"
_DUTY_CYCLE = "htcondor.daemon.duty_cycle"
_VISITOR = "htcondor.visitor.last_heard"


def _outcomes(archive: Archive, start: int) -> dict[Key, Polls]:
    """No ad is restored: a chunk counts only as a part that came."""
    no_ads = records.compress(b"[]")
    logs: dict[Key, SourceLog] = defaultdict(SourceLog)
    for source_day in archive.source_days():
        if source_day.day < day_of(start):
            continue
        day = archive.raw_day(source_day)
        summaries = day.summaries()
        for header, _, _ in day.entries:
            if header.time >= start:
                logs[header.pool, header.source].take(Part(header, summaries.get(header, no_ads)), header.time)
    return {key: log.polls() for key, log in logs.items()}


def _add_points(archive: Archive, start: int, found: dict[Key, Polls]) -> None:
    query = f"""
        SELECT pool, source, name, machine, epoch(max(time))::BIGINT, max(value), arg_max(value, time)
        FROM {archive.rows(POINTS, start)} WHERE time >= to_timestamp({start}) AND (
            name IN ('{BLIND_DEFINITIONS}', '{_VISITOR}')
            OR name IN ('{_HEARD}', '{_DUTY_CYCLE}') AND (labels ->> 'daemon') = 'schedd')
        GROUP BY pool, source, name, machine ORDER BY name != '{_HEARD}'"""
    for pool, source, name, machine, time, highest, newest in archive.database.execute(query).fetchall():
        polls = found.get((pool, source), Polls())
        if name == BLIND_DEFINITIONS:
            polls.blind_count = int(newest)
        elif name == _HEARD:
            polls.schedds[machine] = ScheddAd(listed=time, heard=int(highest))
        elif name == _DUTY_CYCLE and machine in polls.schedds:
            polls.schedds[machine].highest_duty_cycle = highest
        elif name == _VISITOR and machine in polls.schedds:
            polls.schedds[machine].flocks_here = True


def read_polls(settings: ArchiveSettings, start: float) -> dict[Key, Polls]:
    if not Folder(settings.path).exists():
        return {}
    since = max(0, int(start))
    with open_archive(settings) as archive:
        found = _outcomes(archive, since)
        _add_points(archive, since, found)
    return found
