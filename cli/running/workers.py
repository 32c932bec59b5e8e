"""`poolstream stream` and `poolstream sink`: the Faust workers."""

import signal
from typing import NoReturn

from poolstream.cli.running import wiring
from poolstream.cli.running.runtime import LiveRules, report_edits_on_sighup
from poolstream.core.config.loading import load_config
from poolstream.core.registry import sink_types
from poolstream.sinks.app import run_sink
from poolstream.streams.app import run_stream


def stream(config_path: str, name: str, health: str | None) -> NoReturn:
    config = load_config(config_path)
    run_stream(config, LiveRules(config_path, config), name, health)


def sink(kind: str, config_path: str, name: str, health: str | None) -> NoReturn:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a reload that is sent to every role must not end this one
    config = load_config(config_path)
    report_edits_on_sighup(config_path, config)
    run_sink(config, sink_types()[kind], wiring.make_sink(config, kind), name, health)
