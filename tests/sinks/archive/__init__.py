"""An archive in a folder, with short ways to write to it and to read it."""

import json
import threading

from poolstream.core import raw
from poolstream.core.backoff import Backoff
from poolstream.core.config.loading import load_config
from poolstream.core.documents import Document, DocumentBatch, document_id
from poolstream.core.points import Batch, Family, Metric
from poolstream.sinks.archive.config import needed_archive
from poolstream.sinks.archive.reading import open_archive
from poolstream.sinks.archive.sink import ArchiveSink
from poolstream.sinks.archive.upkeep.compaction import compact
from tests.helpers import cli_here
from tests.services.site import write_config

MIDNIGHT = 1_783_296_000  # 2026-07-06
DAY = 86400


def poll(time, *chunks, name="a", pool="north", source="collector", projection=None, ad_type="Machine", **summary):
    """A snapshot's parts. Each chunk is a list of ads."""
    wanted = None if projection is None else frozenset(projection)
    packed = [chunk for ads in chunks for chunk in raw.chunks(ad_type, wanted, ads)]
    return raw.snapshot(pool, source, f"{name}{time}", time, packed, raw.Summary(**summary))


def gauge(time, value, name="Cores", machine="ap1", coverage=None, definition="d1", **labels):
    metric = Metric(name, "gauge", tuple(sorted(labels.items())), definition=definition)
    return Batch("north", "collector", time, [Family(metric, [machine], [value])], coverage)


def job_batch(number, time=MIDNIGHT, derived=None, lacking=(), **attrs):
    document = Document(document_id("job", number), time, {"ClusterId": number, **attrs}, derived or {})
    return DocumentBatch("north", "history", "job", [document], lacking=lacking)


class Shelf:
    def __init__(self, folder, path="archive", retention=None, **tables):
        self.folder = folder
        archive = {"path": str(path), "retention": retention or {}}
        self.config = write_config(folder / "site.toml", {"sinks.archive": archive, **tables})
        self.settings = needed_archive(load_config(str(self.config)))
        self.path = folder / path

    def store(self, *messages):
        """Commit results, parts and lists of parts, together."""
        sink = ArchiveSink(self.settings)
        backoff = Backoff("archive", threading.Event(), patience=0)
        for message in messages:
            for item in message if isinstance(message, list) else [message]:
                if isinstance(item, raw.Part):
                    sink.send_raw(item)
                else:
                    sink.deliver(item, backoff)
        sink.commit(backoff)

    def compact(self, is_last=True):
        return compact(self.settings, is_last, delete_old_files=True)

    def open(self):
        return open_archive(self.settings)

    def parts(self, needs=None):
        with self.open() as archive:
            days = map(archive.raw_day, archive.source_days())
            return [part for day in days for part in day.parts(archive.database, needs)]

    def cli(self, command, *options, **how):
        return cli_here(*command.split(), self.config, *options, **how)

    def query(self, sql):
        lines = self.cli("query", sql, "--format=jsonl").stdout.splitlines()
        return [tuple(json.loads(line).values()) for line in lines]

    def steady(self, sql):
        """The answer, which must be the same before and after a compaction."""
        before = self.query(sql)
        self.compact()
        assert self.query(sql) == before
        return before

    def files(self, table):
        return sorted(file for file in (self.path / table).rglob("*.parquet") if "_delta_log" not in file.parts)


def contents(parts):
    """What a reader can tell of messages. As JSON text, 1, 1.0 and true differ."""
    return [
        (part.header, part.summary() if part.header.last else json.dumps(part.ads(), sort_keys=True)) for part in parts
    ]
