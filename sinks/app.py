"""The Faust app of `poolstream sink`. Each sink is an app of its own, so that one outage holds up no other."""

from pkgutil import resolve_name
from typing import Any, NoReturn

from poolstream.core.config import Config
from poolstream.core.kafka.faust_app import new_app, run_app
from poolstream.core.kafka.worker import Worker
from poolstream.core.registry import SinkType
from poolstream.sinks.agent import SinkAgent
from poolstream.sinks.sink import Sink


def create_app(worker: Worker, inputs: list[str], agent: SinkAgent) -> Any:
    app = new_app(worker)
    results = app.topic(*inputs, key_type=bytes, value_type=bytes)
    app.agent(results, name=worker.role)(agent.consume)
    return app


def run_sink(config: Config, sink_type: SinkType, sink: Sink, name: str, health: str | None) -> NoReturn:
    worker = Worker(config, sink_type.role, name)
    inputs = worker.topics.read_by(sink_type)
    agent: SinkAgent = resolve_name(sink_type.agent)(worker, sink)
    sink.start()
    worker.start(inputs, health, sink.problems)
    agent.fill_memory()
    run_app(lambda: create_app(worker, inputs, agent), worker)
