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
    """Return the path if it exists, or else the closest folder above it that does."""
    place = path.absolute()
    while not os.path.exists(place):
        place = place.parent
    return place


def why_unwritable(path: Path, is_folder: bool) -> str | None:
    """Say, without trying it, why a path could not be written, or made along with its folders."""
    existing = nearest_existing(path)
    must_be_folder = is_folder or existing != path.absolute()
    if must_be_folder and not existing.is_dir():
        return f"{existing} is not a folder"
    if existing.is_dir() and not must_be_folder:
        return f"{existing} is a folder"
    rights = os.W_OK | os.X_OK if must_be_folder else os.W_OK
    if not os.access(existing, rights):
        return f"this user may not write to {existing}"
    return None
