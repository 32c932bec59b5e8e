"""The table [sinks.archive]."""

from typing import TYPE_CHECKING

from poolstream.core.config_values import FOREVER, LocalPath, Retention, Section
from poolstream.core.errors import SetupError

if TYPE_CHECKING:
    from poolstream.core.config import Config


class TableRetention(Section):
    raw: Retention = FOREVER
    points: Retention = FOREVER
    points_hourly: Retention = FOREVER
    points_daily: Retention = FOREVER
    jobs: Retention = FOREVER
    attempts: Retention = FOREVER
    transfers: Retention = FOREVER
    gaps: Retention = FOREVER
    workflows: Retention = FOREVER  # with their jobs and transformations


class ArchiveSettings(Section):
    path: LocalPath
    retention: TableRetention = TableRetention()


def archive_settings(config: "Config") -> ArchiveSettings | None:
    settings: ArchiveSettings | None = config.sinks.table("archive")
    return settings


def needed_archive(config: "Config") -> ArchiveSettings:
    settings = archive_settings(config)
    if settings is None:
        raise SetupError('the config has no archive; add [sinks.archive] with path = "FOLDER"')
    return settings
