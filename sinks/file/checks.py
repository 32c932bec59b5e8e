"""What `doctor` tries of the file sink. It writes nothing."""

import os
from collections.abc import Iterator
from pathlib import Path

from poolstream.core.findings import Finding, why_unwritable
from poolstream.sinks.file.config import File


def check(settings: File) -> Iterator[Finding]:
    if settings.path is None:
        yield Finding("ok", "sinks/file", "standard output")
        return
    path = Path(settings.path)
    why = why_unwritable(path, is_folder=False) if os.path.isdir(path.parent) else f"{path.parent} is no folder"
    if why:
        yield Finding("failed", "sinks/file", why, "check sinks.file.path")
    else:
        yield Finding("ok", "sinks/file", f"{path} can be written")
