"""What one of `poolstream doctor`'s checks has to say."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Level = Literal["ok", "skipped", "warning", "failed"]


@dataclass(frozen=True)
class Finding:
    level: Level
    subject: str
    message: str
    fix: str | None = None


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path.absolute(), *path.absolute().parents) if os.path.exists(place))


def why_unwritable(path: Path, is_folder: bool) -> str | None:
    """Say, without trying it, why a path could not be written, or made along with its folders."""
    there = nearest_existing(path)
    if there.is_dir() != (is_folder or there != path.absolute()):
        return f"{there} is {'a' if there.is_dir() else 'not a'} folder"
    return None if os.access(there, os.W_OK | os.X_OK * there.is_dir()) else f"this user may not write to {there}"
