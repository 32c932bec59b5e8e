"""One of the archive's Delta tables, as it was when it was opened.

We write the Parquet files ourselves, since their order of rows is what makes them small and quick. Delta Lake keeps
the list of them, and changes it in atomic commits.
"""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, Transaction
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, RemoveAction

from poolstream.core.errors import Failure
from poolstream.sinks.archive.files import DataFile
from poolstream.sinks.archive.folder import Folder, sync

_ABSORBED = "inbox"
_PROPERTIES = {
    "delta.logRetentionDuration": "interval 1 hours",
    "delta.deletedFileRetentionDuration": "interval 1 hours",
    "delta.checkpointInterval": "25",
    "delta.dataSkippingNumIndexedCols": "0",
}


@dataclass(frozen=True, eq=False)
class Layout:
    """What a table is called, and the columns that it begins with."""

    name: str
    schema: pa.Schema
    partition_by: tuple[str, ...] = ("day",)


class Table:
    """A table that nothing has been committed to has no folder, and reads as empty."""

    def __init__(self, folder: Folder, layout: Layout) -> None:
        self.layout = layout
        self.path = folder.path / layout.name
        self._log = self.path / "_delta_log"
        self._delta: DeltaTable | None = None
        if any(self._log.glob("*.json")):
            with self._explaining("read"):
                self._delta = DeltaTable(self.path)

    @contextmanager
    def _explaining(self, action: str) -> Iterator[None]:
        try:
            yield
        except (DeltaError, OSError) as error:
            cause = " ".join(str(error).split())[:300]
            raise Failure(f"can't {action} the table's log in {self._log}: {cause}") from None

    @property
    def version(self) -> int:
        return self._delta.version() if self._delta else 0

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(self._delta.schema().to_arrow()) if self._delta else self.layout.schema

    @cached_property
    def files(self) -> list[DataFile]:
        if self._delta is None:
            return []
        with self._explaining("read"):
            actions = pa.table(self._delta.get_add_actions(flatten=True))
        if not len(actions):
            return []
        names = self.layout.partition_by
        described = (actions[name].to_pylist() for name in ("path", "size_bytes", "modification_time", "num_records"))
        partitions = zip(*(actions[f"partition.{name}"].to_pylist() for name in names))
        return [
            DataFile(self.path / path, size, modified, rows, dict(zip(names, values)))
            for path, size, modified, rows, values in zip(*described, partitions)
        ]

    def files_on(self, day: date) -> list[DataFile]:
        return [file for file in self.files if file.day == day]

    def mark(self, name: str) -> int | None:
        """Return the number that was last committed under this name."""
        if self._delta is None:
            return None
        with self._explaining("read"):
            return self._delta.transaction_version(name)

    @cached_property
    def absorbed(self) -> int:
        """The sequence number up to which the table holds what the inbox has for it."""
        return self.mark(_ABSORBED) or 0

    def _relative(self, file: DataFile) -> str:
        return file.path.relative_to(self.path).as_posix()

    def _actions(self, added: Iterable[DataFile], removed: Iterable[DataFile]) -> list[AddAction | RemoveAction]:
        actions: list[AddAction | RemoveAction] = []
        for file in added:
            statistics = json.dumps({"numRecords": file.rows})
            actions.append(AddAction(self._relative(file), file.size, _texts(file), file.modified, True, statistics))
        now = int(1000 * time.time())
        for file in removed:
            actions.append(RemoveAction(self._relative(file), True, now, file.size, _texts(file)))
        return actions

    def _created(self) -> DeltaTable:
        self.path.mkdir(exist_ok=True)
        return DeltaTable.create(
            self.path, self.layout.schema, partition_by=list(self.layout.partition_by), configuration=_PROPERTIES
        )

    def commit(
        self,
        added: Iterable[DataFile] = (),
        removed: Iterable[DataFile] = (),
        absorbed: int | None = None,
        marks: Mapping[str, int] | None = None,
        new_columns: Sequence[pa.Field] = (),
    ) -> None:
        """Change the files and the marks, all or nothing. The caller holds the table's lock, and opens it anew after.

        A Failure does not prove that nothing was committed, so the added files must stay.
        """
        transactions = [Transaction(name, number) for name, number in (marks or {}).items()]
        if absorbed is not None:
            transactions.append(Transaction(_ABSORBED, absorbed))
        with self._explaining("write"):
            first_new_version = self.version
            delta = self._delta or self._created()
            if new_columns:
                delta.alter.add_columns(Schema.from_arrow(pa.schema(new_columns)).fields)
            delta.create_write_transaction(
                self._actions(added, removed),
                "append",
                delta.schema(),
                list(self.layout.partition_by),
                commit_properties=CommitProperties(app_transactions=transactions),
            )
            self._sync_log(first_new_version)

    def _sync_log(self, first_version: int) -> None:
        """The library does not wait for the disk, and our caller is about to acknowledge the data."""
        for entry in self._log.glob("0*"):
            if entry.name >= f"{first_version:020}":
                with suppress(FileNotFoundError):  # the library has just cleaned it up
                    sync(entry)
        sync(self._log)

    def vacuum(self, hours_kept: int) -> None:
        """Delete the files that are no part of the table. The caller holds its lock."""
        if self._delta is None:
            return
        with self._explaining("clean up"):
            self._delta.vacuum(hours_kept, dry_run=False, enforce_retention_duration=False, full=True)
        for day_folder in self.path.glob("????-??-??"):
            if not any(day_folder.iterdir()):
                day_folder.rmdir()


def _texts(file: DataFile) -> dict[str, str | None]:
    return {name: str(value) for name, value in file.partition.items()}
