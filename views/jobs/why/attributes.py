"""Read single attributes of an ad, whose values may be anything, and put values into words."""

import math
from functools import cache
from typing import Any

import orjson

from poolstream.core.ads import EXPRESSION, Ad, lookup
from poolstream.core.ads.syntax import ERROR
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.expressions.values import Value

_LONGEST_QUOTE = 200  # characters of a user's text within a sentence
_MOST_NAMED = 4
_reference_to = cache(Expression.parse)


def is_expression(held: Any) -> bool:
    return type(held) is str and held.startswith(EXPRESSION)


def value_of(ad: Ad, name: str, now: int = 0) -> Value:
    held = lookup(ad, name)
    return _reference_to(name).of(ad, now) if is_expression(held) else held


def is_number(value: Value) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def number_of(ad: Ad, name: str, now: int = 0) -> int | float | None:
    value = value_of(ad, name, now)
    return value if is_number(value) else None


def text_of(ad: Ad, name: str) -> str:
    value = value_of(ad, name)
    return value if type(value) is str else ""


def shortened(text: str, longest: int = _LONGEST_QUOTE) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def written(held: Any) -> str:
    """Write what an ad holds, or a value, roughly as HTCondor would."""
    if held is None:
        return "undefined"
    if held is ERROR:
        return "error"
    if is_expression(held):
        return shortened(held[1:])
    if type(held) is list:
        return shortened("{" + ", ".join(map(written, held[:_LONGEST_QUOTE])) + "}")
    if type(held) in (str, bool, int, float):
        return shortened(orjson.dumps(held).decode())
    return "[...]"


def figure(number: float) -> str:
    return f"{number:,.2f}".rstrip("0").rstrip(".")


def several(number: float, thing: str) -> str:
    plural = "" if number == 1 else "s"
    return f"{figure(number)} {thing}{plural}"


def every_slot(number: int, which: str) -> str:
    """Begin a statement about some slots, up to its "is" or "are"."""
    return f"the one slot {which} is" if number == 1 else f"all {number:,} slots {which} are"


def listed(items: list[str]) -> str:
    """Join the first few items as a sentence does."""
    if len(items) > _MOST_NAMED:
        items = [*items[: _MOST_NAMED - 1], f"{len(items) - _MOST_NAMED + 1:,} more"]
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"
