"""`poolstream stream` and `poolstream sink`: the Faust workers."""

import signal
from typing import NoReturn

from poolstream.cli.running import wiring
from poolstream.cli.running.runtime import LiveRules, report_edits_on_sighup
from poolstream.core.config.loading import load_config
from poolstream.core.kafka.worker import Worker
from poolstream.sinks.agent import SinkAgent
from poolstream.streams.agent import StreamAgent


def stream(config_path: str, name: str, health: str | None) -> NoReturn:
    config = load_config(config_path)
    rules = LiveRules(config_path, config)
    worker = Worker(config, "stream", name)
    worker.run(worker.topics.raw() + worker.topics.workflows(), StreamAgent(worker, rules), health)


def sink(kind: str, config_path: str, name: str, health: str | None) -> NoReturn:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a reload that is sent to every role must not end this one
    config = load_config(config_path)
    report_edits_on_sighup(config_path, config)
    destination = wiring.make_sink(config, kind)
    worker = Worker(config, f"sink-{kind}", name)
    agent = SinkAgent(worker, destination, getattr(config.sinks, kind).max_reject_share)
    worker.run([worker.topics.metrics, *[worker.topics.documents] * destination.takes_documents], agent, health)
