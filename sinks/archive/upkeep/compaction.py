"""One whole compaction."""

import logging
import time
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from poolstream.core.errors import Failure
from poolstream.sinks.archive.config import ArchiveSettings
from poolstream.sinks.archive.folder import Folder
from poolstream.sinks.archive.inbox import INBOX
from poolstream.sinks.archive.tables import FILED_BY_DAY
from poolstream.sinks.archive.upkeep.absorbing import absorb_inbox
from poolstream.sinks.archive.upkeep.tidying import Occasion, apply_retention, join_small_files
from poolstream.sinks.archive.upkeep.workspace import Workspace, open_workspace

log = logging.getLogger("poolstream")

# Other programs that read the folder take no lock, so old files stay for this long unless the admin says otherwise.
_HOURS_OLD_FILES_STAY = 1
_WAIT_FOR_READERS = 10  # seconds


@dataclass(frozen=True)
class Compacted:
    inbox_files: int
    days_dropped: dict[str, int]  # by table
    has_vacuumed: bool  # else a reader still needed the old files


def _vacuum(workspace: Workspace, hours_kept: int) -> bool:
    if not workspace.folder.outlast_readers(_WAIT_FOR_READERS):
        return False
    for layout in FILED_BY_DAY:
        workspace.table(layout).vacuum(hours_kept)
    with workspace.folder.appending():  # else a file that is about to be committed would look left over
        workspace.table(INBOX).vacuum(hours_kept)
    return True


def compact(settings: ArchiveSettings, is_last: bool, delete_old_files: bool = False) -> Compacted:
    """Absorb the inbox, roll up, apply retention and tidy. `is_last` says that the caller has no more to write."""
    folder = Folder(settings.path)
    folder.require()
    try:
        with open_workspace(folder) as workspace:
            # On a full disk, this may be what makes room for the rest.
            dropped = apply_retention(workspace, settings.retention, time.time())
            if dropped:
                _vacuum(workspace, hours_kept=0)
            absorbed = absorb_inbox(workspace)
            dropped |= apply_retention(workspace, settings.retention, time.time())
            join_small_files(workspace, Occasion(time.time(), is_last))
            has_vacuumed = _vacuum(workspace, 0 if delete_old_files else _HOURS_OLD_FILES_STAY)
    except (OSError, duckdb.Error, pa.ArrowException) as error:
        raise Failure(f"can't compact the archive in {folder.path}: {error}; nothing is lost") from None
    return Compacted(absorbed, dropped, has_vacuumed)
