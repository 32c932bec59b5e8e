"""`poolstream produce`: poll the pools and publish their snapshots."""

import logging
from functools import partial

from poolstream.cli.running import wiring
from poolstream.cli.running.outlet import PATIENCE
from poolstream.cli.running.runtime import LiveRules, run_threads, stop_on_signals
from poolstream.core.backoff import Backoff
from poolstream.core.config.loading import load_config
from poolstream.core.errors import Failure
from poolstream.core.health import serve_health
from poolstream.core.kafka.topics import Topics
from poolstream.producers.outbox.publishers import SharedPublishers
from poolstream.producers.outbox.shipping import Shipper, problems

log = logging.getLogger("poolstream")


def produce(config_path: str, pools: tuple[str, ...], once: bool, health: str | None) -> None:
    config = load_config(config_path)
    topics = Topics(config)
    rules = LiveRules(config_path, config)
    stopping = stop_on_signals()
    folder = wiring.state_folder(config_path, config)
    sources = wiring.make_sources(config, rules, folder, pools)
    ends = once or not any(source.endless for source in sources)
    wiring.fit_open_files(sources)
    for pool in dict.fromkeys(source.pool for source in sources):
        wiring.lock_pool(folder, pool)
    publishers = SharedPublishers(topics.kafka)
    shippers = []
    for source in sources:
        backoff = Backoff(f"publishing {source.pool}/{source.name}", stopping, PATIENCE if ends else None)
        shippers.append(Shipper(source, topics, folder, config.producer.spool_size, backoff, publishers))
    if health:
        serve_health(health, partial(problems, shippers))
    log.info("polling %s; the spool is in %s", wiring.describe_sources(sources), folder)
    jobs = []
    for shipper in shippers:
        jobs += shipper.jobs(stopping, once)
    try:
        run_threads(jobs, stopping)
    finally:
        waiting = sum(len(shipper.spool) for shipper in shippers)
        if waiting:
            log.warning("snapshots that wait in the spool for the next start: %d", waiting)
    if ends and stopping.is_set():
        raise Failure("stopped before the end")
    if ends and any(shipper.failures for shipper in shippers):
        raise Failure("not every poll succeeded")
