"""Publish the invented pools as a producer would: the recent past first, and then each minute as it comes."""

import logging
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event

import click

from compose.demo import managers
from compose.demo.attempts import epoch_records
from compose.demo.pools import NORTH, POOLS, SOUTH, Pool
from compose.demo.workflows import write_runs
from poolstream.cli.running.runtime import run_threads, stop_on_signals
from poolstream.core.ads.types import ATTEMPT, TRANSFER
from poolstream.core.backoff import Backoff
from poolstream.core.config.loading import load_config
from poolstream.core.errors import Failure
from poolstream.core.health import serve_health
from poolstream.core.kafka.topics import Topics
from poolstream.core.raw import CATALOG, COLLECTOR, EPOCHS, HISTORY, QUEUE, Chunk, Summary
from poolstream.producers.htcondor.epoch_join import EpochJoiner
from poolstream.producers.outbox.checkpoints import Checkpoint
from poolstream.producers.outbox.shipping import Shipper, problems
from poolstream.producers.poll import Poll, pack, pack_jobs

SCHEDD_INTERVAL = 300


def _poll(source: str, tick: int, chunks: list[Chunk], answered: list[str], missing: tuple[str, ...] = ()) -> Poll:
    summary = Summary(None, tuple(answered), missing, figures={"poll_seconds": round(0.1 + len(chunks) / 20, 2)})
    return Poll(f"demo-{source}-{tick}", tick, chunks, summary, source=source)


def _from_schedds(pool: Pool, tick: int) -> Iterator[Poll]:
    """Now and then one of north's schedds does not answer for its queue."""
    slow = pool.schedds[-1:] if pool is NORTH and tick % 1200 == 600 else ()
    for source, ad_type, jobs, missing in (
        (QUEUE, "Job", pool.queue(tick), slow),
        (HISTORY, "JobHistory", pool.finished(tick - SCHEDD_INTERVAL, tick), ()),
    ):
        answers = {name: [job for job in jobs if job["ScheddName"] == name] for name in pool.schedds}
        answered = [name for name in answers if name not in missing]
        chunks = [chunk for name in answered for chunk in pack_jobs(answers[name], ad_type, name, None, ())]
        yield _poll(source, tick, chunks, answered, missing)


def _from_epoch_histories(pool: Pool, tick: int) -> Poll:
    finished = pool.finished(tick - SCHEDD_INTERVAL, tick)
    chunks = []
    for name in pool.schedds:
        records = []
        for job in finished:
            if job["ScheddName"] == name:
                records += epoch_records(job)
        joined = EpochJoiner().take(records)
        chunks += pack_jobs(joined.attempts, ATTEMPT.name, name, None, ())
        chunks += pack_jobs(joined.transfers, TRANSFER.name, name, None, ())
    return _poll(EPOCHS, tick, chunks, list(pool.schedds))


def polls_at(pool: Pool, tick: int) -> Iterator[Poll]:
    if tick % pool.interval == 0:
        flocked = NORTH.schedd_ads(tick)[:1] if pool is SOUTH else []
        poll = _poll(COLLECTOR, tick, pack(pool.collector_ads(tick) + flocked, None), [f"cm.{pool.name}.example.org"])
        yield poll
        if pool is SOUTH and tick % 600 == 0:  # as from a second producer, so that there is a drop to show
            yield replace(poll, snapshot=f"{poll.snapshot}-again")
    if tick % SCHEDD_INTERVAL == 0:
        yield from _from_schedds(pool, tick)
        yield _from_epoch_histories(pool, tick)
    if pool is NORTH:
        missing = ("catalog2.example.org",) if tick % 1200 == 0 else ()
        yield _poll(CATALOG, tick, pack(managers.records(tick), None), ["catalog1.example.org"], missing)


class InventedSource:
    name = "demo"
    endless = True
    perishable = False

    def __init__(self, pool: Pool, folder: Path, past: int) -> None:
        self.pool = pool.name
        self._pool = pool
        self._past = past
        self._checkpoint = Checkpoint(folder, pool.name, self.name, int)

    def problem(self) -> None:
        return None

    def polls(self, stopping: Event, once: bool) -> Iterator[Poll]:
        tick = max((self._checkpoint.load() or 0) + 60, int(time.time() - self._past) // 60 * 60)
        while not (once and tick > time.time()) and not stopping.wait(max(0, tick - time.time())):
            yield from polls_at(self._pool, tick)
            self._checkpoint.save(tick)
            tick += 60


def _keep_writing(folder: Path, stopping: Event, once: bool) -> None:
    write_runs(folder, int(time.time()))
    while not once and not stopping.wait(30):
        write_runs(folder, int(time.time()))


@click.command()
@click.argument("config_path", metavar="CONFIG")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, writable=True, path_type=Path))
@click.option("--past", default=180, show_default=True, metavar="MINUTES", help="How far back to begin.")
@click.option("--once", is_flag=True, help="Stop at the present.")
@click.option("--health", metavar="[HOST:]PORT", help="Answer GET /health there.")
def feed(config_path: str, folder: Path, past: int, once: bool, health: str | None) -> None:
    """Publish invented pools to CONFIG's Kafka, and write invented workflows into FOLDER."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    stopping = stop_on_signals()
    state = folder / ".feed"
    try:
        topics = Topics(load_config(config_path))
        shippers = [
            Shipper(InventedSource(pool, state, past * 60), topics, state, 2**26, Backoff(pool.name, stopping))
            for pool in POOLS
        ]
        if health:
            serve_health(health, partial(problems, shippers))
        jobs = [job for shipper in shippers for job in shipper.jobs(stopping, once)]
        run_threads([*jobs, partial(_keep_writing, folder, stopping, once)], stopping)
    except Failure as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    feed()
