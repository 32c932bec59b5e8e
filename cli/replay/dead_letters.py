"""`poolstream dead`: look at rejected messages, and give them another try."""

import logging
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import orjson

from poolstream.cli.printing import json_text
from poolstream.cli.replay.dead_retry import Outcome, Retrier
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


def _row(fields: dict[str, Any]) -> list[str]:
    time = format_time(fields["time"])
    cells = [fields["id"], time, fields["stage"], fields["key"][:60], fields["reason"], fields["detail"][:100]]
    return [printable(cell) for cell in cells]


class DeadLetters:
    """The letters in the dead topic that have not been retried with success."""

    def __init__(self, config_path: str) -> None:
        self._config = load_config(config_path)
        self._topics = Topics(self._config)
        self._reader = LogReader(self._topics.kafka, "dead")

    def close(self) -> None:
        self._reader.close()

    def _open_entries(self) -> list[_ListedLetter]:
        """A message that was rejected twice, as after a restart, is listed once."""
        topic = self._topics.dead
        entries: dict[str, _ListedLetter] = {}
        foreign = 0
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
        if ids:
            entries = [entry for entry in entries if entry.id in ids]
        if reason is not None:
            entries = [entry for entry in entries if entry.letter.reason == reason]
        if stage is not None:
            entries = [entry for entry in entries if entry.letter.stage == stage]
        return entries

    def _message(self, entry: _ListedLetter) -> Record:
        for delivery in list(self._reader.read(self._topics.dead, entry.partition, entry.offset, entry.offset + 1)):
            letter = dead.decode(delivery)
            if isinstance(letter, dead.Letter):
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
        return table(["ID", "REJECTED", "STAGE", "KEY", "REASON", "DETAIL"], [_row(fields) for fields in found])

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
        for name, value in facts.items():
            print(printable(f"{name}: {value}"))
        for name, value in headers:
            print(printable(f"header {name}: {value}"))
        if body is None:
            body = f"({len(message.value)} bytes that can't be unpacked; --raw writes them) {message.value[:200]!r}"
        print(f"\n{printable(body)}")

    def _outcomes(self, entries: dict[str, _ListedLetter], publisher: Publisher) -> Iterator[Outcome]:
        retrier = Retrier(self._config, publisher, stop_on_signals())
        for name, entry in entries.items():
            yield from retrier.attempt(name, entry.letter, self._message(entry))
        yield from retrier.finish()

    def retry(self, ids: tuple[str, ...], reason: str | None, stage: str | None) -> Iterator[str]:
        """Yield a line on each letter."""
        entries = {entry.id: entry for entry in self._chosen(ids, reason, stage)}
        publisher = Publisher(self._topics.kafka)
        failed = 0
        for name, outcome in self._outcomes(entries, publisher):
            if isinstance(outcome, BadMessage):
                failed += 1
                yield printable(f"{name}: still {outcome.reason}: {outcome}")
            else:
                publisher.publish(self._topics.dead, dead.resolution(entries[name].letter))
                yield printable(f"{name}: {outcome}")
        if failed:
            raise Failure(f"letters that stay in {self._topics.dead}: {failed}")


def opened(config_path: str) -> "closing[DeadLetters]":
    return closing(DeadLetters(config_path))
