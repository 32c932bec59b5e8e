"""Saved dumps as a source, read once or followed."""

from typing import TYPE_CHECKING, Any

from poolstream.core.registry import SourceType

if TYPE_CHECKING:
    from poolstream.core.config import Pool


def _intervals(pool: "Pool") -> dict[str, int]:
    return {"collector": pool.interval} if pool.files else {}


FILES = SourceType(
    name="collector",  # until a dump's content says otherwise
    key="files",
    intervals=_intervals,
    make="poolstream.producers.files.followed:make_sources",
    fix="check {table}.files; `poolstream eval FILE` tries one",
)


def __getattr__(name: str) -> Any:
    """Sites' scripts import `saved_poll` from here. It is loaded on request, so that the declaration stays light."""
    if name != "saved_poll":
        raise AttributeError(name)
    from poolstream.producers.files.dumps import saved_poll

    return saved_poll
