"""Valid OTLP names, attributes and units. Whatever renaming would lose goes into an attribute."""

import re
from functools import lru_cache

from poolstream.core.points import Metric

# Prometheus turns dots into underscores, so a name with an underscore may already be another's.
_UNMISTAKABLE = re.compile(r"[A-Za-z][A-Za-z0-9]*(\.[A-Za-z0-9]+)*")
_SUFFIXES = {"rate": ".rate", "info": ".info"}
_RESERVED = {"pool", "machine", "value", "metric_name", "metric_kind", "job", "instance", "service_name"}
_UNITS = {
    "s": "s second seconds sec secs",
    "ms": "ms millisecond milliseconds",
    "us": "us microsecond microseconds",
    "min": "min minute minutes",
    "h": "h hour hours hr hrs",
    "d": "d day days",
    "By": "by b byte bytes",
    "kBy": "kby kb kilobytes",
    "MBy": "mby mb megabytes",
    "GBy": "gby gb gigabytes",
    "TBy": "tby tb terabytes",
    "KiBy": "kiby kib",
    "MiBy": "miby mib",
    "GiBy": "giby gib",
    "TiBy": "tiby tib",
    "bit": "bit bits",
    "%": "% percent",
    "1": "1 ratio fraction",
    "Hz": "hz",
    "W": "w watts",
    "Cel": "cel celsius",
    "{flop}/s": "flops",
}
_UCUM = {spelling: unit for unit, spellings in _UNITS.items() for spelling in spellings.split()}
_AMBIGUOUS_BITS = re.compile(r"[kKMGT]?b")


def metric_name(metric: Metric) -> str:
    name = re.sub(r"[^A-Za-z0-9_.]+", "_", metric.name or "unnamed").strip("_.")
    if not name[:1].isalpha():
        name = f"metric_{name}".rstrip("_")
    return name[:240] + _SUFFIXES.get(metric.kind, "")


def _attribute_name(label: str) -> str:
    if label in _RESERVED or label.startswith(("exported_", "_")):
        return f"exported_{label}"
    return label


def attributes(metric: Metric) -> list[tuple[str, str]]:
    """With the name, these tell any two metrics apart, in Prometheus too."""
    pairs = [(_attribute_name(label), value) for label, value in metric.labels]
    if len(metric.name) > 240 or not _UNMISTAKABLE.fullmatch(metric.name):
        pairs.append(("metric_name", metric.name or "-"))
    if metric.kind != "gauge":
        pairs.append(("metric_kind", metric.kind))
    return pairs


def _term(word: str) -> str:
    word = word.strip()
    if word.lower() in _UCUM and not _AMBIGUOUS_BITS.fullmatch(word):
        return _UCUM[word.lower()]
    annotation = re.sub(r"[^!-z|~]+", "_", word).strip("_") or "_"
    return "{" + annotation + "}"  # UCUM's way to count things


@lru_cache(maxsize=1000)
def unit(text: str, kind: str) -> str:
    """Translate a definition's Units to UCUM, the notation that OTLP uses."""
    if kind == "info":
        return ""
    pieces = re.split(r"([*/])", text.replace(" per ", "/")) if text.strip() else []
    operators = {"*": ".", "/": "/"}
    result = "".join(operators.get(piece) or _term(piece) for piece in pieces)
    if len(result) > 60:  # OTLP allows 63 characters
        result = _term(text[:55])
    if kind == "rate" and not result.endswith("/s"):
        return f"{result or 1}/s"
    return result
