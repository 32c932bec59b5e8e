"""Measure poolstream beside its peers. The last line of output is one JSON object; a disagreement fails the run."""

import argparse
import json
import operator
import os
import platform
import re
import signal
import sys
import time
from pathlib import Path

from bench import (
    answers,
    archive,
    bus,
    costly_ads,
    crowds,
    engine_growth,
    history,
    otlp,
    pipeline,
    startup,
    whole_ads,
    why,
    workflow,
)
from bench.agreement import Disagreement
from bench.lab import Lab
from bench.measuring import say
from tests.services.fetch import Unavailable

PARTS = (
    startup,
    whole_ads,
    costly_ads,
    engine_growth,
    workflow,
    otlp,
    history,
    why,
    answers,
    bus,
    archive,
    crowds,
    pipeline,
)
KEYS = [key for part in PARTS for key in part.KEYS]
TARGETS = {
    "idle_cpu_s_per_minute": ("<=", 0.35),
    "pipeline_v2": (">=", 4.5),
    "pipeline_v0": (">=", 1.3),
    "run_v2": (">=", 8),
    "pipeline_default": (">=", 2.5),
    "replay_v2": (">=", 40),
    "cycle_s_500k_documents": ("<=", 15),
    "queue_1m_mb": ("<=", 1000),
    "queue_1m_s": ("<=", 40),
    "dump_mb": ("<=", 500),
    "series_kb": ("<=", 2),
    "window_growth": ("<=", 1.5),
    "pools_200_mb": ("<=", 1000),
    "whole_ads": (">=", 1),
    "history": (">=", 3),
    "otlp": (">=", 6),
    "workflow": (">=", 30),
    "cycle_s_500k": ("<=", 10),
    "worker_mb_500k": ("<=", 400),
    "growth_10x": ("<=", 1.3),
    "producer_mb_200k": ("<", 1000),
    "help_s": ("<", 0.3),
    "why": (">=", 3),
    "costly_ads": ("<=", 10),
    "bus_gb_per_day": ("<=", 4.5),
    "whole_poll_mb": ("<", 1000),
    "archive_bytes_per_ad": ("<=", 350),
    "archive_replay": (">=", 100),
    "archive_mb": ("<=", 1000),
    "job_s": ("<=", 2),
    "waste_s": ("<=", 5),
    "page_s": ("<=", 1),
    "viewers_p95_s": ("<=", 1),
    "serve_mb": ("<=", 600),
}
_COMPARISONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt}


def missed(figures):
    return [key for key, (how, goal) in TARGETS.items() if key in figures and not _COMPARISONS[how](figures[key], goal)]


def _rounded(figures):
    return {key: float(f"{value:.4g}") if isinstance(value, float) else value for key, value in figures.items()}


def _show(figures):
    for key, value in _rounded(figures).items():
        verdict = ""
        if key in TARGETS:
            how, goal = TARGETS[key]
            verdict = f"{how} {goal}: {'MISSED' if key in missed(figures) else 'met'}"
        print(f"{key:30} {value!s:>12}  {verdict}".rstrip(), flush=True)


def _hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, Python {platform.python_version()}"


def _keys(text):
    if unknown := [key for key in text.split(",") if key not in KEYS]:
        raise argparse.ArgumentTypeError(f"there is no key {unknown[0]!r}; the keys are {', '.join(KEYS)}")
    return text.split(",")


def _scale(text):
    if not 0.01 <= (scale := float(text)) <= 10:
        raise argparse.ArgumentTypeError("it must be from 0.01 to 10")
    return scale


def main():
    parser = argparse.ArgumentParser(prog="make bench BENCH=", description=__doc__)
    parser.add_argument("--only", type=_keys, default=KEYS, metavar="KEY,...", help=f"of {', '.join(KEYS)}")
    parser.add_argument("--scale", type=_scale, default=1.0, help="multiplies each input's size; targets are for 1")
    options = parser.parse_args()
    figures = {}
    began = time.monotonic()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the services are stopped
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pip has compiled the peers, as it does any installed program
    try:
        with Lab(options.scale, options.only) as lab:
            for part in PARTS:
                if not lab.wants(*part.KEYS):
                    continue
                for found in part.measure(lab):
                    _show(found)
                    figures |= found
    except (Disagreement, Unavailable) as reason:
        sys.exit(f"error: {reason}")
    say(f"done in {time.monotonic() - began:.0f} s")
    print(json.dumps(_rounded(figures) | {"missed": missed(figures), "scale": options.scale, "hardware": _hardware()}))


if __name__ == "__main__":
    main()
