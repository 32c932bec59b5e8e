"""What `top` and `report` are to look at: a config, or the addresses and folders on the command line."""

import os
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from poolstream.core.config import Config
from poolstream.core.config.loading import load_config
from poolstream.core.config_values import check_url
from poolstream.core.errors import SetupError

INTERVAL = 15
_TIMEOUT = 60  # a large pool takes longer than the interval; its polls are then further apart
_CATALOG_PORT = 9097


def _catalog_url(text: str) -> str:
    """Return a URL as it is, and make one of HOST[:PORT]."""
    is_url = "://" in text
    url = text if is_url else f"http://{text}"
    try:
        parts = urlsplit(check_url(url))
        port = parts.port
    except ValueError:
        raise SetupError("--catalog: expected HOST[:PORT], or an http or https URL with no password") from None
    if is_url or port:
        return url
    return parts._replace(netloc=f"{parts.netloc}:{_CATALOG_PORT}").geturl()


@dataclass(frozen=True)
class Target:
    """The argument and the options of `top` and `report`, as they were given."""

    target: str | None
    pools: tuple[str, ...]
    catalogs: tuple[str, ...]
    workflows: tuple[str, ...]
    interval: int | None
    token_file: str | None
    archive: bool = False

    @property
    def is_config(self) -> bool:
        name = self.target or ""
        return name.lower().endswith(".toml") or os.path.isfile(name) or ("/" in name and "://" not in name)

    @property
    def title(self) -> str:
        return self.target or [*self.catalogs, *self.workflows][0]

    def config(self) -> Config:
        if not self.is_config:
            return self._own_config()
        options = {
            "--catalog": self.catalogs,
            "--workflows": self.workflows,
            "--interval": self.interval,
            "--token-file": self.token_file,
        }
        for option, value in options.items():
            if value:
                raise SetupError(f"{option} is for use with no config; in {self.target}, each pool has such a key")
        return load_config(self.target or "")

    def _own_config(self) -> Config:
        """Make a config of one pool from the command line."""
        collectors = (self.target or "").replace(",", " ").split()
        if not (collectors or self.catalogs or self.workflows):
            raise SetupError("name a collector, as `condor_config_val COLLECTOR_HOST` prints it, or a config file")
        if self.archive:
            raise SetupError("--archive reads the archive of a config")
        if self.pools:
            raise SetupError("--pool picks among the pools of a config")
        if any("://" in collector for collector in collectors):
            raise SetupError("a collector is HOST[:PORT]; for the URL of a CCTools catalog, use --catalog")
        interval = self.interval or INTERVAL
        pool: dict[str, Any] = {"collectors": collectors, "timeout": _TIMEOUT, "interval": interval}
        if self.catalogs:
            pool["catalogs"] = {"endpoints": list(map(_catalog_url, self.catalogs)), "interval": interval}
        if self.workflows:
            if not all(self.workflows):
                raise SetupError("--workflows: the folder's name is empty")
            pool["workflows"] = {"folders": list(self.workflows), "interval": interval}
        if self.token_file:
            pool["token"] = {"file": self.token_file}
        host = re.search(r"[A-Za-z0-9][\w.-]{0,99}", collectors[0], re.ASCII) if collectors else None
        pool_name = host[0] if host else "local"
        return Config.model_validate({"pools": {pool_name: pool}})
