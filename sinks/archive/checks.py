"""What `doctor` tries of the archive. It writes nothing."""

import shutil
from collections.abc import Iterator

from poolstream.core.errors import Failure
from poolstream.core.findings import Finding, nearest_existing, why_unwritable
from poolstream.sinks.archive.config import ArchiveSettings
from poolstream.sinks.archive.folder import Folder

_SUBJECT = "sinks/archive"
_LITTLE_ROOM = 10**9  # bytes


def check(settings: ArchiveSettings) -> Iterator[Finding]:
    folder = Folder(settings.path)
    if why := why_unwritable(folder.path, is_folder=True):
        yield Finding("failed", _SUBJECT, why, "check sinks.archive.path")
        return
    try:
        state = "can be written" if folder.exists() else "can be made"
    except Failure as failure:
        yield Finding("failed", _SUBJECT, str(failure), "check sinks.archive.path")
        return
    free = shutil.disk_usage(nearest_existing(folder.path)).free
    message = f"{folder.path} {state}; its disk has {free / 1e9:,.1f} GB free"
    if free < _LITTLE_ROOM:
        yield Finding("warning", _SUBJECT, message, "make room, or set sinks.archive.retention")
    else:
        yield Finding("ok", _SUBJECT, message)
