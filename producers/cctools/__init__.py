"""The catalogs of Work Queue and TaskVine as a source."""

from typing import TYPE_CHECKING

from poolstream.core.registry import SourceType

if TYPE_CHECKING:
    from poolstream.core.config import Pool


def _intervals(pool: "Pool") -> dict[str, int]:
    catalogs = pool.table(CATALOG)
    return {CATALOG.name: catalogs.interval} if catalogs else {}


CATALOG = SourceType(
    name="catalog",
    key="catalogs",
    settings="poolstream.producers.cctools.config:Catalogs",
    intervals=_intervals,
    make="poolstream.producers.cctools.catalogs:make_sources",
    asks="catalog",
    gives="record",
    fix="check {table}.catalogs.endpoints; a catalog's HTTP port is 9097 by default",
    example="""
# Work Queue and TaskVine managers:
# [{table}.catalogs]
# endpoints = ["http://catalog.example.org:9097"]
""",
)
