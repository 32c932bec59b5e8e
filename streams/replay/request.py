"""What a replay is asked to work out again."""

import fnmatch
from dataclasses import dataclass
from functools import lru_cache

from poolstream.metric_defs.definition import Definition
from poolstream.streams.workflows.points import METRICS as WORKFLOW_METRICS


@lru_cache(maxsize=100_000)
def _matches(name: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(name, glob) for glob in globs)


@dataclass(frozen=True)
class ReplayRequest:
    """A range of time, and the pools and metric names to replay. No pools, or no globs, means all."""

    start: int
    end: int  # included
    pools: tuple[str, ...] = ()
    globs: tuple[str, ...] = ()
    own_points: bool = True  # they describe the whole set of definitions, so a part of it must not rewrite them

    @property
    def documents(self) -> bool:
        return self.own_points and not self.globs

    @property
    def wants_workflows(self) -> bool:
        return self.own_points and any(self.wants_name(name) for name in WORKFLOW_METRICS)

    def wants_pool(self, pool: str) -> bool:
        return not self.pools or pool in self.pools

    def wants_name(self, name: str) -> bool:
        return not self.globs or _matches(name, self.globs)

    def may_want(self, definition: Definition) -> bool:
        """Return whether a definition can give a wanted name. Some names are only known from the ads."""
        name = definition.constant_text("Name")
        return name is None or definition.regex is not None or self.wants_name(name)
