"""Find Pegasus and DAGMan runs, and read their files as events."""

from typing import TYPE_CHECKING

from poolstream.core.registry import SourceType

if TYPE_CHECKING:
    from poolstream.core.config import Pool


def _intervals(pool: "Pool") -> dict[str, int]:
    workflows = pool.table(WORKFLOWS)
    return {WORKFLOWS.name: workflows.interval} if workflows else {}


WORKFLOWS = SourceType(
    name="workflows",
    key="workflows",
    settings="poolstream.producers.workflows.config:Workflows",
    intervals=_intervals,
    make="poolstream.producers.workflows.source:make_sources",
    gives="run",
    fix="check {table}.workflows.folders, and that this user may read them",
    example="""
# Pegasus and DAGMan runs on this host:
# [{table}.workflows]
# folders = ["/home/*/runs"]
""",
)
