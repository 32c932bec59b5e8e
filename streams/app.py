"""The Faust app of `poolstream stream`. Its one agent turns the raw log into points and documents."""

from collections.abc import Callable
from typing import Any, NoReturn

from poolstream.core.config import Config
from poolstream.core.kafka.faust_app import new_app, run_app
from poolstream.core.kafka.worker import Worker
from poolstream.metric_defs.definition import Ruleset
from poolstream.streams.agent import StreamAgent


def create_app(worker: Worker, inputs: list[str], agent: StreamAgent) -> Any:
    """Return a Faust app whose agent consumes these topics."""
    app = new_app(worker)
    raw_log = app.topic(*inputs, key_type=bytes, value_type=bytes)
    app.agent(raw_log, name=worker.role)(agent.consume)
    return app


def run_stream(config: Config, rules: Callable[[], Ruleset], name: str, health: str | None) -> NoReturn:
    """Run a stream worker until the process is stopped."""
    worker = Worker(config, "stream", name)
    inputs = worker.topics.raw() + worker.topics.workflows()
    agent = StreamAgent(worker, rules)
    worker.start(inputs, health)
    run_app(lambda: create_app(worker, inputs, agent), worker)
