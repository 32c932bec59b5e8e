"""The name and labels that Prometheus 3 gives a point which it gets from the OTLP sink.

With the same names here, alert rules and dashboards work whichever way the points arrive.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from poolstream.core.points import Metric
from poolstream.sinks.otlp import naming as otlp

# What Prometheus spells out of the units that the OTLP sink sends. It appends any other, such as kBy, as it is.
_UNIT_WORDS = {
    "1": "",
    "%": "percent",
    "us": "microseconds",
    "ms": "milliseconds",
    "s": "seconds",
    "min": "minutes",
    "h": "hours",
    "d": "days",
    "By": "bytes",
    "MBy": "megabytes",
    "GBy": "gigabytes",
    "TBy": "terabytes",
    "KiBy": "kibibytes",
    "MiBy": "mebibytes",
    "GiBy": "gibibytes",
    "TiBy": "tibibytes",
    "Hz": "hertz",
    "W": "watts",
    "Cel": "celsius",
}
_DIVISOR_WORDS = {"s": "second", "h": "hour", "d": "day"}
_WORD = re.compile(r"[A-Za-z0-9]+")


@dataclass(frozen=True)
class ExposedMetric:
    name: str
    is_counter: bool
    help: str
    labels: tuple[tuple[str, str], ...]  # but for the pool, the machine and an info metric's value


def _spelled_out(unit: str, words: dict[str, str]) -> str:
    if "{" in unit:  # braces hold what is counted, which adds nothing to the name
        return ""
    return "_".join(_WORD.findall(words.get(unit, unit)))


def _ending_in(words: list[str], last: str) -> list[str]:
    return [*(word for word in words if word != last), last]


def _name(metric: Metric) -> str:
    words = _WORD.findall(otlp.metric_name(metric))
    unit = otlp.unit(metric.unit, metric.kind)
    dividend, _, divisor = unit.partition("/")
    dividend_word = _spelled_out(dividend, _UNIT_WORDS)
    if dividend_word and dividend_word not in words:
        words.append(dividend_word)
    if divisor_word := _spelled_out(divisor, _DIVISOR_WORDS):
        words.append(f"per_{divisor_word}")
    if metric.kind == "counter":
        words = _ending_in(words, "total")
    elif unit == "1":
        words = _ending_in(words, "ratio")
    return "_".join(words)


@lru_cache(maxsize=50_000)
def exposed(metric: Metric) -> ExposedMetric:
    help_text = metric.description or metric.title
    return ExposedMetric(_name(metric), metric.kind == "counter", help_text, tuple(otlp.attributes(metric)))
