"""The list of the archive's tables."""

from poolstream.sinks.archive.config import TableRetention
from poolstream.sinks.archive.delta import Layout
from poolstream.sinks.archive.raw_log.layout import RAW
from poolstream.sinks.archive.results.documents import DOCUMENT_LAYOUTS, DocumentLayout
from poolstream.sinks.archive.results.points import POINTS
from poolstream.sinks.archive.results.rollups import DAILY, HOURLY

# All but the inbox.
FILED_BY_DAY: tuple[Layout, ...] = (RAW, POINTS, HOURLY, DAILY, *DOCUMENT_LAYOUTS)


def seconds_kept(layout: Layout, retention: TableRetention) -> int:
    seconds: int = getattr(retention, layout.retention if isinstance(layout, DocumentLayout) else layout.name)
    return seconds
