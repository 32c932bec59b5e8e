"""How far a source has got, kept across restarts. Format version 1: a JSON file for each source."""

import logging
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from poolstream.core.errors import SetupError
from poolstream.producers.outbox.spool import write_durably

log = logging.getLogger("poolstream")
VERSION = 1
T = TypeVar("T")


class _Envelope(msgspec.Struct):
    version: int
    position: msgspec.Raw


class Checkpoint(Generic[T]):
    """A source's position, and an earlier one to fall back to.

    The position moves when the spool has a poll. The fallback is a position before which Kafka has everything, so
    that the source can read again whatever a damaged spool file held.
    """

    def __init__(self, folder: Path, pool: str, source: str, kind: type[T]) -> None:
        self.path = folder / "checkpoints" / pool / f"{source}.json"
        self._fallback_path = folder / "published" / pool / f"{source}.json"
        self._kind = kind
        self._fallback_is_current = False

    def _read(self, path: Path) -> T | None:
        try:
            envelope = msgspec.json.decode(path.read_bytes(), type=_Envelope)
            if envelope.version != VERSION:
                raise msgspec.DecodeError(f"its format is version {envelope.version}, and this release reads {VERSION}")
            if envelope.position == msgspec.Raw(b"null"):
                return None
            return msgspec.json.decode(envelope.position, type=self._kind)
        except FileNotFoundError:
            return None
        except (OSError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise SetupError(f"can't read {path}: {error}; without that file, the source starts over") from None

    def _write(self, path: Path, data: bytes) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_durably(path, data)

    def load(self) -> T | None:
        return self._read(self.path)

    def save_or_raise(self, position: T | None) -> None:
        self._fallback_is_current = False
        self._write(self.path, msgspec.json.encode({"version": VERSION, "position": position}))

    def save(self, position: T | None) -> None:
        """Call this only once the next stage has acknowledged all before `position`."""
        try:
            self.save_or_raise(position)
        except OSError as error:  # the old one stands, and only makes for repeats
            log.warning("can't save %s: %s", self.path, error.strerror)

    def load_fallback(self) -> T | None:
        try:
            return self._read(self._fallback_path)
        except SetupError as error:
            log.warning("%s", error)
            return None

    def keep_as_fallback(self) -> None:
        """Call this only while Kafka has all before the saved position."""
        if self._fallback_is_current:
            return
        try:
            if self.path.exists():
                self._write(self._fallback_path, self.path.read_bytes())
            else:
                self._fallback_path.unlink(missing_ok=True)
            self._fallback_is_current = True
        except OSError as error:  # the older one stands, and is just as safe
            log.warning("can't save %s: %s", self._fallback_path, error.strerror)
