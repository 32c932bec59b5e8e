"""Make up for a damaged spool file, by having its source read again what Kafka may not have."""

import logging
import threading
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from poolstream.producers.outbox.checkpoints import Checkpoint
from poolstream.producers.outbox.pseudonyms import Pseudonymous
from poolstream.producers.poll import Source

log = logging.getLogger("poolstream")


@runtime_checkable
class Rewindable(Protocol):
    """A source whose past can be read again, such as a history. A collector's can't."""

    checkpoint: Checkpoint[Any]

    def rewind(self) -> None:
        """Go back to the checkpoint's fallback, and save that position. Raise OSError if it can't be saved.

        The next call of `polls` begins there, and reports a gap if the history has lost those jobs meanwhile.
        """


def rewindable(source: Source) -> Rewindable | None:
    inner = source.inner if isinstance(source, Pseudonymous) else source
    return inner if isinstance(inner, Rewindable) else None


class Recovery:
    """The sending thread calls `note_loss`, and the polling thread the rest."""

    def __init__(self, source: Source, spool_folder: Path) -> None:
        self._name = f"{source.pool}/{source.name}"
        self._source = rewindable(source)
        self.is_possible = self._source is not None
        self._marker = spool_folder / "read-again"  # so that a restart does not forget the loss
        self._lock = threading.Lock()
        self._is_due = self._marker.exists()

    def note_loss(self) -> None:
        """Raise OSError if that can't be recorded. The damaged file must then stay where it is."""
        if self._source is None:
            return
        with self._lock:
            self._marker.touch()
            self._is_due = True

    def note_empty_spool(self) -> None:
        with self._lock:
            if self._source is not None and not self._is_due:
                self._source.checkpoint.keep_as_fallback()

    def rewind_if_due(self) -> bool:
        with self._lock:
            if self._source is None or not self._is_due:
                return False
            self._is_due = False
            log.warning("%s: reading again what the damaged spool file held", self._name)
            try:
                self._source.rewind()
                self._marker.unlink(missing_ok=True)
            except OSError as error:  # the marker stays, so the next start goes back too
                log.warning("%s: can't save its position: %s", self._name, error.strerror)
            return True
