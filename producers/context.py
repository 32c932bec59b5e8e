"""From a pool's settings to its sources."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar

from poolstream.core.config import Pool
from poolstream.core.registry import source_types
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.poll import Source

T = TypeVar("T")


@dataclass
class SourceContext:
    """All that a type of source is given to make its sources for one pool."""

    pool: str
    settings: Pool
    rules: Callable[[], Ruleset]  # the definitions in force, which a reload may change
    state_folder: Path
    is_archived: bool = False  # a sink keeps the raw ads, for questions that are asked later
    _shared: dict[type, Any] = field(default_factory=dict)

    def shared(self, kind: type[T], make: Callable[[], T]) -> T:
        """Return the one object of a kind that the pool's sources have in common."""
        if kind not in self._shared:
            self._shared[kind] = make()
        found: T = self._shared[kind]
        return found


def make_pool_sources(context: SourceContext) -> list[Source]:
    """Only the types that the pool uses are loaded, since some are slow to."""
    sources: list[Source] = []
    for source_type in source_types():
        if source_type.intervals(context.settings):
            sources += resolve_name(source_type.make)(context)
    return sources
