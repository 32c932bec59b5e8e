"""How far a source has got, kept across restarts. Format version 1: a JSON file for each source."""

import logging
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from poolstream.core.errors import SetupError
from poolstream.producers.spool import write_durably

log = logging.getLogger("poolstream")

VERSION = 1
T = TypeVar("T")


class _Envelope(msgspec.Struct):
    version: int
    position: msgspec.Raw


class Checkpoint(Generic[T]):
    def __init__(self, folder: Path, pool: str, source: str, kind: type[T]) -> None:
        self._path, self._kind = folder / "checkpoints" / pool / f"{source}.json", kind

    def load(self) -> T | None:
        try:
            envelope = msgspec.json.decode(self._path.read_bytes(), type=_Envelope)
            if envelope.version != VERSION:
                raise msgspec.DecodeError(f"its format is version {envelope.version}, and this release reads {VERSION}")
            return (
                msgspec.json.decode(envelope.position, type=self._kind)
                if envelope.position != msgspec.Raw(b"null")
                else None
            )
        except FileNotFoundError:
            return None
        except (OSError, msgspec.DecodeError) as error:
            raise SetupError(f"can't read {self._path}: {error}; without that file, the source starts over") from None

    def save(self, position: T | None) -> None:
        """Call this only once the next stage has acknowledged all before `position`."""
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_durably(self._path, msgspec.json.encode({"version": VERSION, "position": position}))
        except OSError as error:  # the old one stands, and only makes for repeats
            log.warning("can't save %s: %s", self._path, error.strerror)
