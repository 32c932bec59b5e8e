"""The table [pools.NAME.catalogs]."""

from typing import Annotated

from pydantic import Field

from poolstream.core.config_values import Seconds, Section, Tls, Url


class Catalogs(Section):
    endpoints: Annotated[list[Url], Field(min_length=1)]
    projects: list[str] = ["*"]
    owners: list[str] = ["*"]
    interval: Seconds = 60
    timeout: Seconds = 20
    tls: Tls = Tls()
