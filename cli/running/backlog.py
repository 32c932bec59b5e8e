"""Under `run`, keep the finished jobs for a sink that takes documents, even if that sink is added later.

While no sink takes documents, the sources keep their positions in a folder of their own, and the usual checkpoints
stand still. Once there is such a sink, the jobs between the two are read again, for their documents alone.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from poolstream.cli.running import wiring
from poolstream.core.config import Config
from poolstream.core.errors import SetupError
from poolstream.core.raw import WORKFLOWS
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.outbox.recovery import rewindable
from poolstream.producers.poll import Source
from poolstream.streams.engine import SourceKey

_FOLDER = "without-documents"


@dataclass(frozen=True)
class Backlog:
    counted: Source  # a twin of the source, which goes on from where its points have got to
    checkpoint: Path  # the twin's

    def clear(self) -> None:
        self.checkpoint.unlink(missing_ok=True)


def folder_without_documents(state_folder: Path) -> Path:
    """Return the state folder for a `run` whose sinks take no documents. It begins at the usual checkpoints."""
    folder = state_folder / _FOLDER
    try:
        for checkpoint in state_folder.glob("checkpoints/*/*.json"):
            copy = folder / checkpoint.relative_to(state_folder)
            if not copy.exists():
                copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                shutil.copy2(checkpoint, copy)
    except OSError as error:
        raise SetupError(f"can't use {folder} for state: {error.strerror}; set producer.state_folder") from None
    return folder


def find_backlogs(
    config: Config, rules: Callable[[], Ruleset], state_folder: Path, pools: tuple[str, ...]
) -> dict[SourceKey, Backlog]:
    folder = state_folder / _FOLDER
    if not any(folder.glob("checkpoints/*/*.json")):
        return {}
    backlogs = {}
    for twin in wiring.make_sources(config, rules, folder, pools):
        positioned = rewindable(twin)
        if positioned is None or not positioned.checkpoint.path.exists():
            continue
        if twin.name != WORKFLOWS:  # a run's points are its state, and giving them again counts nothing twice
            backlogs[twin.pool, twin.name] = Backlog(twin, positioned.checkpoint.path)
    return backlogs
