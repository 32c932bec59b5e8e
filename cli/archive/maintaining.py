"""`poolstream archive info` and `poolstream archive compact`."""

import logging
import time
from collections.abc import Iterator
from dataclasses import asdict

from poolstream.cli.printing import counted, json_text
from poolstream.core.config.loading import load_config
from poolstream.core.errors import Failure
from poolstream.core.text import printable, table
from poolstream.core.times import format_duration, format_time
from poolstream.core.units import printed_bytes
from poolstream.sinks.archive.config import needed_archive
from poolstream.sinks.archive.inventory import Inventory, PoolHoldings, Stretch, take_inventory
from poolstream.sinks.archive.reading import open_archive
from poolstream.sinks.archive.upkeep.compaction import compact

log = logging.getLogger("poolstream")

_MOST_GAPS = 10  # of a pool, in the text


def _minute(seconds: int | None) -> str:
    return "-" if seconds is None else time.strftime("%Y-%m-%d %H:%M", time.gmtime(seconds))


def _sources_table(pools: list[PoolHoldings]) -> str:
    rows = []
    for pool in pools:
        for held in pool.sources:
            name = printable(f"{pool.pool}/{held.source}")
            every = format_duration(held.interval) if held.interval else "-"
            span = [_minute(held.first), _minute(held.last)]
            rows.append([name, *span, f"{held.polls:,}", every, _minute(held.last_whole), printed_bytes(held.bytes)])
    return table(["SOURCE", "FROM (UTC)", "TO", "POLLS", "EVERY", "LAST WHOLE", "BYTES"], rows, right=(3, 4, 6))


def _gap_lines(pool: PoolHoldings) -> Iterator[str]:
    gaps: list[tuple[Stretch, str]] = [(gap, pool.pool) for gap in pool.gaps]
    for held in pool.sources:
        gaps += [(gap, f"{pool.pool}/{held.source}") for gap in held.gaps]
    gaps.sort(key=lambda named: named[0].end)
    if len(gaps) > _MOST_GAPS:
        yield printable(f"{pool.pool}: {len(gaps) - _MOST_GAPS} earlier gaps; --format json lists them")
    for gap, name in gaps[-_MOST_GAPS:]:
        since = f"from {format_time(gap.start)} to" if gap.start else "before"
        yield printable(f"{name}: {since} {format_time(gap.end)}, {gap.what}")


def _tables_table(inventory: Inventory) -> str:
    rows = []
    for held in inventory.tables:
        days = [held.first_day or "-", held.last_day or "-"]
        rows.append([held.table, *days, f"{held.rows:,}", f"{held.files:,}", printed_bytes(held.bytes)])
    return table(["TABLE", "FIRST DAY", "LAST DAY", "ROWS", "FILES", "BYTES"], rows, right=(3, 4, 5))


def _as_text(inventory: Inventory) -> str:
    heading = (
        f"{printable(inventory.path)}: {counted(len(inventory.pools), 'pool')}, {printed_bytes(inventory.bytes)}\n"
    )
    gaps = []
    for pool in inventory.pools:
        gaps += [f"  {line}\n" for line in _gap_lines(pool)]
    gaps_text = "".join(["Gaps\n", *gaps]) if gaps else "No gaps.\n"
    return "\n".join([heading, _sources_table(inventory.pools), gaps_text, _tables_table(inventory)])


def info(config_path: str, verify: bool, as_json: bool) -> None:
    with open_archive(needed_archive(load_config(config_path))) as archive:
        inventory = take_inventory(archive, verify)
    if as_json:
        described = asdict(inventory)
        for pool, held in zip(described["pools"], inventory.pools):
            pool["bytes"] = held.bytes
        print(json_text(described), end="", flush=True)
    else:
        print(_as_text(inventory), end="", flush=True)
    for path in inventory.set_aside:
        log.warning("%s has been taken out of its table; delete it once its day is replayed, or given up", path)
    if inventory.damaged:
        raise Failure(f"{counted(len(inventory.damaged), 'damaged file')}; restore from a backup, or replay those days")


def compact_now(config_path: str) -> None:
    settings = needed_archive(load_config(config_path))
    began = time.monotonic()
    done = compact(settings, is_last=True, delete_old_files=True)
    log.info("compacted %s of the inbox in %.1f s", counted(done.inbox_files, "file"), time.monotonic() - began)
    for name, days in done.days_dropped.items():
        log.info("%s: dropped %s beyond its retention", name, counted(days, "day"))
    if not done.has_vacuumed:
        log.warning("the old files stay for now, since a command is reading the archive")
