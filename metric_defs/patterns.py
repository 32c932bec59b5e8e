"""The `Regex` keyword: PCRE2, as in condor_gangliad, matched at the start of attribute names."""

import re
from functools import lru_cache

from poolstream.metric_defs.expressions import regexes
from poolstream.metric_defs.expressions.values import Context, LimitExceeded, Value

_MACRO = re.compile(r"\\(?:(\d+)|(.?))", re.DOTALL | re.ASCII)


def _call(function: str, *arguments: str) -> Value:
    try:
        return regexes.call(function, list(arguments), Context(0))
    except LimitExceeded:
        return None


def is_valid(pattern: str) -> bool:
    return type(_call("regexp", pattern, "")) is bool


@lru_cache(maxsize=100_000)
def matches(pattern: str, attribute: str) -> bool:
    return _call("regexp", rf"\A(?:{pattern})", attribute) is True


def substitute(text: str, pattern: str, attribute: str) -> str:
    """Replace \\0 to \\9 with what the groups matched. Any other backslash just escapes what follows."""

    def replacement(macro: re.Match[str]) -> str:
        if macro[1] is None:
            return macro[2]
        number = macro[1].lstrip("0") or "0"
        group = _call("regexps", rf"\A(?:{pattern})", attribute, f"\\{number}") if len(number) == 1 else ""
        return group if type(group) is str else ""

    return _MACRO.sub(replacement, text) if "\\" in text else text
