"""The keywords of a definition, each declared once. See docs/adding-a-keyword.md."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from poolstream.metric_defs import patterns
from poolstream.metric_defs.labels import parse_labels

DEFAULT_WINDOW = 600
MAX_WINDOW = 7 * 86400
MAX_SERIES = 500_000  # of one definition in one snapshot
MAX_BUCKETS = 100

AGGREGATES = ("SUM", "AVG", "MIN", "MAX", "COUNT", "HISTOGRAM")
_PERCENTILE = re.compile(r"P(100|\d\d?(\.\d{1,6})?)", re.ASCII)
_INTEGER = frozenset({int})
_NUMBER = frozenset({int, float, bool})
# The values that fit each Type. The widths mean nothing here: every value has 64 bits.
TYPES: dict[str, frozenset[type]] = {
    "": frozenset({int, float, bool, str}),
    "string": frozenset({str}),
    "boolean": frozenset({bool}),
    "float": _NUMBER,
    "double": _NUMBER,
} | dict.fromkeys(("int8", "uint8", "int16", "uint16", "int32", "uint32"), _INTEGER)
# The store that stands in for each of condor_metricd's back ends.
EXPORTS = {"ganglia": "opensearch", "opensearch": "opensearch", "prometheus": "otlp", "otlp": "otlp"}


@dataclass(frozen=True)
class Keyword:
    """A name that a definition may give a value. One of this base class has its own code in the checker."""

    name: str
    field: str | None = None  # the field of Definition that holds it
    can_be_overridden: bool = True  # by Ganglia_NAME and Prometheus_NAME

    @property
    def key(self) -> str:
        """Keywords are compared in lower case."""
        return self.name.lower()


@dataclass(frozen=True, kw_only=True)
class AdKeyword(Keyword):
    """A keyword that is evaluated in each ad. Without a `field`, its expression is kept in `Definition.texts`."""

    gives: type[str] | type[bool] | None = str  # None allows any type
    check_text: Callable[[str], object] | None = None  # raises ValueError for a string that is not valid


@dataclass(frozen=True, kw_only=True)
class SettingKeyword(Keyword):
    """A keyword that is evaluated once, and sees only the definition. Without a `field`, it has no effect."""

    default: Any
    accepts: Callable[[Any], bool]
    wanted: str  # completes "NAME must be ..."
    is_strict: bool = False  # a bad value is a fault; otherwise it is ignored with a warning, as condor_gangliad's are


def is_aggregate_name(text: str) -> bool:
    return text in AGGREGATES or bool(_PERCENTILE.fullmatch(text))


def split_list(text: str) -> list[str]:
    """Return the words of a list that commas or spaces separate, in lower case."""
    return text.lower().replace(",", " ").split()


def parse_exports(text: str) -> tuple[str, ...]:
    """Return the stores that an ExportMetric names. Raise ValueError for an unknown one."""
    try:
        return tuple(sorted({EXPORTS[name] for name in split_list(text)}))
    except KeyError as error:
        raise ValueError(f"{error} is none of {', '.join(EXPORTS)}") from None


def _check_aggregate(text: str) -> None:
    if text and not is_aggregate_name(text.upper()):
        raise ValueError(f"{text!r} is none of {', '.join(AGGREGATES)}, nor a percentile such as P95")


def _check_type(text: str) -> None:
    if text.lower() not in TYPES:
        names = [name for name in TYPES if name]
        raise ValueError(f"{text!r} is none of {', '.join(names)}")


def _check_regex(text: str) -> None:
    if not patterns.is_valid(text):
        raise ValueError(f"{text!r} is not a valid regular expression")


def _is_integer(value: Any) -> bool:
    return type(value) is int


def _is_boolean(value: Any) -> bool:
    return type(value) is bool


def _is_finite_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _are_bucket_bounds(value: Any) -> bool:
    if type(value) is not list or not all(_is_finite_number(bound) for bound in value):
        return False
    return 0 < len(value) <= MAX_BUCKETS and value == sorted(set(value))


def _count_keyword(name: str, field: str, default: int, most: int) -> SettingKeyword:
    def accepts(value: Any) -> bool:
        return _is_integer(value) and 0 < value <= most

    wanted = f"an integer from 1 to {most}"
    return SettingKeyword(name, field, default=default, accepts=accepts, wanted=wanted, is_strict=True)


# Findings are reported in this order.
KEYWORD_TABLE: tuple[Keyword, ...] = (
    AdKeyword("Name"),
    AdKeyword("Title"),
    AdKeyword("Desc"),
    AdKeyword("Units"),
    AdKeyword("Group"),
    AdKeyword("Cluster"),
    AdKeyword("IP"),
    AdKeyword("Aggregate", check_text=_check_aggregate),
    AdKeyword("AggregateGroup"),
    AdKeyword("Type", check_text=_check_type),
    AdKeyword("PrometheusLabels", check_text=parse_labels),
    AdKeyword("ExportMetric", check_text=parse_exports),
    AdKeyword("Value", "value", gives=None),
    AdKeyword("Requirements", "requirements", gives=bool),
    AdKeyword("Regex", "regex", check_text=_check_regex),
    AdKeyword("Machine", "machine"),
    AdKeyword("ForEach", "for_each", gives=None),
    SettingKeyword("Lifetime", default=0, accepts=_is_integer, wanted="an integer"),
    SettingKeyword("Derivative", "derivative", default=False, accepts=_is_boolean, wanted="true or false"),
    SettingKeyword("Counter", "derivative", default=False, accepts=_is_boolean, wanted="true or false"),
    Keyword("TargetType", "target_types"),
    Keyword("Labels", "labels"),
    SettingKeyword(
        "Buckets",
        "buckets",
        default=(),
        accepts=_are_bucket_bounds,
        wanted=f"1 to {MAX_BUCKETS} rising numbers, as in Buckets = {{60, 600, 3600}}",
        is_strict=True,
    ),
    SettingKeyword("Verbosity", "verbosity", default=0, accepts=_is_integer, wanted="an integer"),
    SettingKeyword("Scale", "scale", default=1, accepts=_is_finite_number, wanted="a finite number"),
    _count_keyword("Window", "window", DEFAULT_WINDOW, MAX_WINDOW),
    _count_keyword("MaxSeries", "max_series", MAX_SERIES, MAX_SERIES),
    Keyword("Let", can_be_overridden=False),
)
AD_KEYWORDS = tuple(keyword for keyword in KEYWORD_TABLE if isinstance(keyword, AdKeyword))
SETTING_KEYWORDS = tuple(keyword for keyword in KEYWORD_TABLE if isinstance(keyword, SettingKeyword))
_BY_KEY = {keyword.key: keyword for keyword in KEYWORD_TABLE}


def ad_keyword(name: str) -> AdKeyword:
    """Return the entry of a keyword that is evaluated in each ad. Raise KeyError if the table has none."""
    keyword = keyword_named(name)
    if not isinstance(keyword, AdKeyword):
        raise KeyError(name)
    return keyword


def keyword_named(name: str) -> Keyword | None:
    """The name may be in any letter case."""
    return _BY_KEY.get(name.lower())
