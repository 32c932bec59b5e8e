"""`poolstream dead`: look at rejected messages, and give them another try."""

import logging
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import orjson

from poolstream.cli.printing import json_text
from poolstream.cli.replay.dead_retry import Retrier
from poolstream.cli.running.runtime import stop_on_signals
from poolstream.core.config.loading import load_config
from poolstream.core.errors import BadMessage, Failure, SetupError
from poolstream.core.kafka import dead, records
from poolstream.core.kafka.clients import LogReader, Publisher
from poolstream.core.kafka.records import Record
from poolstream.core.kafka.topics import Topics
from poolstream.core.text import printable, table
from poolstream.core.times import format_time

log = logging.getLogger("poolstream")


@dataclass(frozen=True)
class _ListedLetter:
    """A letter without its message, which may be megabytes, and where to find that."""

    id: str
    partition: int
    offset: int
    letter: dead.Letter

    def fields(self) -> dict[str, Any]:
        letter = self.letter
        return {
            "id": self.id,
            "time": int(letter.rejected),
            "stage": letter.stage,
            "key": letter.record.key.decode(errors="replace"),
            "reason": letter.reason,
            "detail": letter.detail,
            "origin": letter.id.partition(":")[2],
        }


class DeadLetters:
    def __init__(self, config_path: str) -> None:
        self._config = load_config(config_path)
        self._topics = Topics(self._config)
        self._reader = LogReader(self._topics.kafka, "dead")

    def close(self) -> None:
        self._reader.close()

    def _open_entries(self) -> list[_ListedLetter]:
        """A message that was rejected twice, as after a restart, is listed once."""
        topic, entries, foreign = self._topics.dead, dict[str, _ListedLetter](), 0
        for partition in self._reader.partitions(topic):
            for delivery in self._reader.read(topic, partition, *self._reader.extent(topic, partition)):
                match dead.decode(delivery):
                    case dead.Letter() as letter:
                        name = f"{partition}.{delivery.offset}" if partition else str(delivery.offset)
                        light = replace(letter, record=Record(letter.record.key, [], b""))
                        entries.setdefault(letter.id, _ListedLetter(name, partition, delivery.offset, light))
                    case str(resolved):
                        entries.pop(resolved, None)
                    case None:
                        foreign += 1
        if foreign:
            log.warning("%d messages in %s are in no format that this release reads", foreign, topic)
        return list(entries.values())

    def _chosen(self, ids: tuple[str, ...], reason: str | None, stage: str | None) -> list[_ListedLetter]:
        entries = self._open_entries()
        if unknown := set(ids) - {entry.id for entry in entries}:
            raise SetupError(f"there is no dead letter {', '.join(sorted(unknown))}; `poolstream dead list` shows them")
        return [
            entry
            for entry in entries
            if (not ids or entry.id in ids)
            and reason in (None, entry.letter.reason)
            and stage in (None, entry.letter.stage)
        ]

    def _message(self, entry: _ListedLetter) -> Record:
        for delivery in list(self._reader.read(self._topics.dead, entry.partition, entry.offset, entry.offset + 1)):
            if isinstance(letter := dead.decode(delivery), dead.Letter):
                return letter.record
        raise Failure(f"the dead letter {entry.id} has just passed out of retention")

    def waiting(self, reason: str | None = None, stage: str | None = None) -> list[dict[str, Any]]:
        return [entry.fields() for entry in self._chosen((), reason, stage)]

    def listing(self, reason: str | None, stage: str | None, form: str) -> str:
        found = self.waiting(reason, stage)
        if form == "json":
            return json_text({"letters": found})
        if form == "jsonl":
            return "".join(orjson.dumps(fields).decode() + "\n" for fields in found)
        if not found:
            log.info("there are no dead letters")
            return ""
        rows = [
            [f["id"], format_time(f["time"]), f["stage"], f["key"][:60], f["reason"], f["detail"][:100]] for f in found
        ]
        return table(["ID", "REJECTED", "STAGE", "KEY", "REASON", "DETAIL"], [list(map(printable, r)) for r in rows])

    def show(self, id: str, form: str) -> None:
        [entry] = self._chosen((id,), None, None)
        message = self._message(entry)
        if form == "raw":
            sys.stdout.buffer.write(message.value)
            return
        headers = [(name, value.decode(errors="replace")) for name, value in message.headers]
        try:
            body = records.decompress(message.value).decode(errors="replace")
        except BadMessage:
            body = None
        if form == "json":
            print(json_text(entry.fields() | {"headers": headers, "content": body}), end="")
            return
        facts = entry.fields() | {"time": format_time(entry.letter.rejected)}
        for name, value in (*facts.items(), *((f"header {name}", value) for name, value in headers)):
            print(printable(f"{name}: {value}"))
        if body is None:
            body = f"({len(message.value)} bytes that can't be unpacked; --raw writes them) {message.value[:200]!r}"
        print(f"\n{printable(body)}")

    def retry(self, ids: tuple[str, ...], reason: str | None, stage: str | None) -> Iterator[str]:
        """Yield a line on each letter."""
        entries = {entry.id: entry for entry in self._chosen(ids, reason, stage)}
        publisher, failed = Publisher(self._topics.kafka), 0
        retrier = Retrier(self._config, publisher, stop_on_signals())
        attempts = (retrier.attempt(name, entry.letter, self._message(entry)) for name, entry in entries.items())
        for name, outcome in chain(chain.from_iterable(attempts), retrier.finish()):
            if isinstance(outcome, BadMessage):
                outcome, failed = f"still {outcome.reason}: {outcome}", failed + 1
            else:
                publisher.publish(self._topics.dead, dead.resolution(entries[name].letter))
            yield printable(f"{name}: {outcome}")
        if failed:
            raise Failure(f"letters that stay in {self._topics.dead}: {failed}")


def opened(config_path: str) -> "closing[DeadLetters]":
    return closing(DeadLetters(config_path))
