"""The table [pools.NAME.workflows]."""

from typing import Annotated

from pydantic import Field

from poolstream.core.config_values import DAY, LocalPath, Seconds, Section


class Workflows(Section):
    folders: Annotated[list[LocalPath], Field(min_length=1)]
    depth: Annotated[int, Field(ge=0, le=100)] = 6
    interval: Annotated[Seconds, Field(le=3600)] = 30
    abandoned_after: Seconds = 7 * DAY
