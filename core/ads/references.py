"""Find the expressions in ads' values."""

from typing import Any

from poolstream.core.ads import EXPRESSION


def expression_sources(values: list[Any]) -> set[str]:
    """Return the source of each expression in some ads or values, at any depth."""
    sources = set()
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if type(value) is dict:
            waiting += value.values()
        elif type(value) is list:
            waiting += value
        elif type(value) is str and value.startswith(EXPRESSION):
            sources.add(value[1:])
    return sources
