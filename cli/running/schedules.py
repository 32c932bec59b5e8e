"""Which sources a pool's config gives, without making them: that would take its secrets and its files."""

from poolstream.core import raw
from poolstream.core.config import Pool


def intervals(pool: Pool) -> dict[str, int]:
    """Return each source's name, and the seconds between its polls."""
    found = {raw.COLLECTOR: pool.interval} if pool.collectors or pool.files else {}
    if schedds := pool.schedds:
        found |= {
            name: schedds.interval for name, on in ((raw.QUEUE, schedds.queue), (raw.HISTORY, schedds.history)) if on
        }
    found |= {f"{raw.HISTORY}@{schedd}": pool.interval for schedd in pool.history_files}
    tables = {raw.CATALOG: pool.catalogs, raw.WORKFLOWS: pool.workflows}
    return found | {name: table.interval for name, table in tables.items() if table}
