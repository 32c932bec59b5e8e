"""Messages into the archive's inbox."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import msgspec

from poolstream.core import results
from poolstream.core.backoff import Backoff
from poolstream.core.config import Config
from poolstream.core.documents import DocumentBatch
from poolstream.core.errors import Failure, SetupError
from poolstream.core.points import Batch
from poolstream.core.raw import Part
from poolstream.core.results import Result
from poolstream.sinks.archive import inbox
from poolstream.sinks.archive.config import ArchiveSettings
from poolstream.sinks.archive.delta import Table
from poolstream.sinks.archive.folder import Folder
from poolstream.sinks.archive.inbox import INBOX, InboxMessage
from poolstream.sinks.archive.raw_log.layout import RAW
from poolstream.sinks.archive.results.documents import layout_for
from poolstream.sinks.archive.results.points import POINTS
from poolstream.sinks.archive.upkeep.schedule import Schedule
from poolstream.sinks.sink import Rejection, Sink, TryLater

# A file of the inbox is read in one piece.
_MOST_RAW_BYTES = 16 * 2**20
_MOST_RESULT_BYTES = 2 * 2**20


class ArchiveSink(Sink):
    """Holds messages in memory until `commit`, since a commit takes as long for one as for a thousand."""

    name = "archive"
    takes_documents = True
    takes_raw = True
    commits_in_batches = True

    def __init__(self, settings: ArchiveSettings) -> None:
        self.settings = settings
        self.folder = Folder(settings.path)
        self.folder.exists()  # a later format is refused before anything is polled
        self._held: dict[str, list[InboxMessage]] = defaultdict(list)
        self._raw_bytes = 0
        self._result_bytes = 0
        self._schedule = Schedule(settings)

    def start(self) -> None:
        try:
            self.folder.create()
        except OSError as error:
            raise SetupError(f"can't use {self.folder.path}: {error.strerror}; check sinks.archive.path") from None
        self._schedule.start()

    def problems(self) -> list[str]:
        problem = self._schedule.problem
        return [problem] if problem else []

    def takes_kind(self, kind: str) -> bool:
        return layout_for(kind) is not None

    @property
    def is_full(self) -> bool:
        return self._raw_bytes >= _MOST_RAW_BYTES or self._result_bytes >= _MOST_RESULT_BYTES

    def _hold(self, destination: str, time: int, result: Result) -> None:
        for record in results.encode(result):
            self._held[destination].append(InboxMessage(time, record.value))
            self._result_bytes += len(record.value)

    def send(self, batch: Batch, backoff: Backoff) -> list[Rejection]:
        self._hold(POINTS.name, batch.time, batch)
        return []

    def send_documents(self, batch: DocumentBatch, backoff: Backoff) -> list[Rejection]:
        layout = layout_for(batch.kind)
        if layout and batch.documents:
            self._hold(layout.name, batch.documents[0].time, batch)
        return []

    def send_raw(self, part: Part) -> None:
        header = msgspec.json.encode(part.header).decode()
        self._held[RAW.name].append(InboxMessage(part.header.time, part.body, header, part.offset, part.received))
        self._raw_bytes += len(part.body)

    def discard(self) -> None:
        """Forget what is held."""
        self._held = defaultdict(list)
        self._raw_bytes = 0
        self._result_bytes = 0

    def commit(self, backoff: Backoff) -> None:
        if self._held:
            self.commit_with(backoff, {}, is_still_new=lambda _: True)

    def commit_with(self, backoff: Backoff, marks: Mapping[str, int], is_still_new: Callable[[Table], bool]) -> bool:
        """Store what is held together with some marks, if `is_still_new`, and return whether it was.

        `is_still_new` sees the inbox while nobody can add to it.
        """

        def attempt() -> bool:
            try:
                self.folder.create()
                with self.folder.appending():
                    table = Table(self.folder, INBOX)
                    if not is_still_new(table):
                        return False
                    inbox.append(table, self._held, marks)
                    return True
            except OSError as error:
                raise TryLater(f"can't write to {self.folder.path}: {error.strerror or error}") from None
            except Failure as failure:
                raise TryLater(str(failure)) from None

        is_stored = backoff.retry(attempt, on=TryLater)
        growth = self._schedule.growth
        growth.commits += 1
        growth.raw_bytes += self._raw_bytes
        growth.result_bytes += self._result_bytes
        for message in self._held.get(RAW.name, ()):
            growth.oldest = min(growth.oldest, message.time)
        self.discard()
        return is_stored

    def finish(self, is_done: bool) -> None:
        self._schedule.stop()
        if is_done and self.folder.exists():
            from poolstream.sinks.archive.upkeep.compaction import compact

            compact(self.settings, is_last=True)


def make_sink(settings: ArchiveSettings, _: Config) -> Sink:
    return ArchiveSink(settings)
