"""What changed in a host's ads: its system, its HTCondor, its hardware and its policy."""

import fnmatch
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

from msgspec import Struct

from poolstream.core import ads
from poolstream.core.ads import Ad
from poolstream.core.ads.types import MACHINE
from poolstream.core.raw import COLLECTOR
from poolstream.sinks.archive.database import parquet
from poolstream.sinks.archive.days import day_of
from poolstream.sinks.archive.past import PastPoll, polls_until
from poolstream.sinks.archive.raw_log.layout import ADS, CHANGES, holding
from poolstream.sinks.archive.reading import Archive
from poolstream.views.jobs.why.attributes import written

# In lower case. Most other attributes of a slot change with each job or each minute.
WATCHED = """kernelversion utsnamerelease utsnameversion opsys opsysandver opsyslongname arch microarch cpumodel
    cpumodelnumber condorversion condorplatform daemonstarttime totalcpus totalmemory totalgpus detectedcpus
    detectedmemory detectedgpus gpus_devicename gpus_driverversion cudadriverversion singularityversion dockerversion
    start healthy offline has* """.split()
_NAMES = [name for name in WATCHED if "*" not in name]
_PREFIXES = [name.removesuffix("*") for name in WATCHED if "*" in name]
_IS_DYNAMIC = r"^slot\d+_\d+@"
_UNDEFINED = written(None)


class Change(Struct):
    time: int  # of the first poll that showed it
    attribute: str
    old: str
    new: str
    slots: int  # in which it changed so, dynamic ones aside


@dataclass
class Sighting:
    """Some of a slot's values at one time. If it is complete, the watched attributes that it lacks are undefined."""

    time: int
    slot: str
    values: dict[str, str]  # by attribute
    is_complete: bool


def is_on(host: str, slot_name: str) -> bool:
    return slot_name.lower().rpartition("@")[2] == host


def _is_watched(attribute: str) -> bool:
    return any(fnmatch.fnmatchcase(attribute.lower(), glob) for glob in WATCHED)


def _compacted(archive: Archive, pool: str, host: str, start: int, end: int) -> list[Sighting]:
    """Each day's log of changes begins with its ads' full state, and so does an ad that has been away."""
    sightings = []
    for source_day in archive.source_days([pool]):
        if source_day.source != COLLECTOR or not day_of(start) <= source_day.day <= day_of(end):
            continue
        files = archive.raw_day(source_day).files
        if not holding(CHANGES, files):
            continue
        query = f"""
            WITH slots AS (
                SELECT ad, time AS first_seen, projection, lower(trim(name, '"')) AS slot
                FROM {parquet(holding(ADS, files))}
                WHERE ad_type = '{MACHINE.name}' AND occurrence = 1 AND contains(lower(name), $host)
                    AND split_part(slot, '@', -1) = $host AND NOT regexp_matches(slot, '{_IS_DYNAMIC}')
            ),
            changes AS NOT MATERIALIZED (FROM {parquet(holding(CHANGES, files))})
            SELECT epoch(time)::BIGINT, slot, time = first_seen AND projection IS NULL, list(attribute),
                '[' || string_agg(coalesce(value, 'null'), ',') || ']'
            FROM (
                FROM changes WHERE key IN ({", ".join(map(repr, _NAMES))})
                {" ".join(f"UNION ALL FROM changes WHERE starts_with(key, {prefix!r})" for prefix in _PREFIXES)}
            ) JOIN slots USING (ad)
            WHERE time <= to_timestamp({end}) GROUP BY time, slot, first_seen, projection"""
        for time, slot, is_complete, names, json in archive.database.execute(query, {"host": host}).fetchall():
            values = dict(zip(names, map(written, ads.from_json(json.encode()))))
            sightings.append(Sighting(time, slot, values, is_complete))
    return sightings


def _sighting_of(slot: Ad, time: int, is_whole: bool) -> Sighting:
    values = {name: written(value) for name, value in slot.items() if _is_watched(name)}
    return Sighting(time, str(ads.lookup(slot, "Name")).lower(), values, is_whole)


def _sightings_in(poll: PastPoll, host: str) -> list[Sighting]:
    sightings = []
    for slot in poll.named(MACHINE.name, host):
        if is_on(host, str(ads.lookup(slot, "Name"))) and ads.lookup(slot, "DynamicSlot") is not True:
            sightings.append(_sighting_of(slot, poll.time, is_whole=True))
    return sightings


def _shown(sightings: list[Sighting]) -> dict[str, dict[str, str]]:
    return {sighting.slot: sighting.values for sighting in sightings}


def _between(polls: list[PastPoll], host: str, first: list[Sighting], last: list[Sighting]) -> list[Sighting]:
    """Search the polls between two by halves, for as long as their ends differ."""
    if not polls or _shown(first) == _shown(last):
        return []
    half = len(polls) // 2
    middle = _sightings_in(polls[half], host)
    return _between(polls[:half], host, first, middle) + middle + _between(polls[half + 1 :], host, middle, last)


def _in_the_inbox(archive: Archive, pool: str, host: str, end: int) -> list[Sighting]:
    """Read the whole polls that are not compacted yet, which are an hour's at most.

    Each must be searched in full, so not all are. A change that was undone in that hour may show only afterwards.
    """
    times: set[int] = set()
    for source_day in archive.source_days([pool]):
        if source_day.source == COLLECTOR and source_day.day <= day_of(end):
            times.update(entry.header.time for entry in archive.raw_day(source_day).arrivals)
    found = polls_until(archive, pool, COLLECTOR, end, min(times)) if times else ()
    polls = [poll for poll in found if poll.time in times and poll.is_whole(MACHINE.name)]
    if len(polls) < 2:
        return _sightings_in(polls[0], host) if polls else []
    first = _sightings_in(polls[0], host)
    last = _sightings_in(polls[-1], host)
    return first + _between(polls[1:-1], host, first, last) + last


def changes_in(sightings: list[Sighting], start: int) -> list[Change]:
    """Follow each slot's values through time. What changed alike in several slots is one change."""
    slots_by_change: dict[tuple[int, str, str, str], int] = defaultdict(int)
    in_order = sorted(sightings, key=lambda sighting: (sighting.slot, sighting.time))
    for _, of_slot in groupby(in_order, key=lambda sighting: sighting.slot):
        known: dict[str, tuple[str, str]] = {}  # by key: the attribute and its value
        has_seen_all = False
        for sighting in of_slot:
            shown = {name.lower(): (name, value) for name, value in sighting.values.items()}
            if sighting.is_complete:
                shown = {key: (name, _UNDEFINED) for key, (name, _) in known.items()} | shown
            for key, (name, new) in shown.items():
                _, old = known.get(key, (name, _UNDEFINED if has_seen_all else new))
                if old != new and sighting.time >= start:
                    slots_by_change[sighting.time, name, old, new] += 1
            known |= shown
            has_seen_all = has_seen_all or sighting.is_complete
    return [Change(*change, slots) for change, slots in sorted(slots_by_change.items())]


def host_changes(archive: Archive, pool: str, host: str, start: int, end: int) -> tuple[list[Change], bool]:
    """Return the changes in a period, and whether any whole ad of the host was seen. `host` is in lower case."""
    day_before = max(0, start - 86400)  # for what the first poll differs from
    sightings = _compacted(archive, pool, host, day_before, end) + _in_the_inbox(archive, pool, host, end)
    return changes_in(sightings, start), any(sighting.is_complete for sighting in sightings)
