"""JSON arrays of ads (`-json`), and ads one after another (`-jsonl`)."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import orjson

from poolstream.core import ads
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.text import line_of

_SPACE = re.compile(r"\s*")
_BETWEEN_ADS = re.compile(r"[\s,\[\]]*")


def _skip(pattern: re.Pattern[str], text: str, offset: int) -> int:
    match = pattern.match(text, offset)
    assert match  # it matches the empty text too
    return match.end()


def _value_at(text: str, start: int) -> tuple[object, int]:
    """Return a JSON value, and where it ends."""
    try:
        _, end = json.JSONDecoder().raw_decode(text, start)  # orjson can't tell where a value ends
    except json.JSONDecodeError as error:
        raise FormatError(error.lineno, f"not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise FormatError(line_of(text, start), "the JSON nests too deep or has too long a number") from None
    try:
        return ads.from_json(text[start:end].encode()), end
    except orjson.JSONDecodeError as error:
        raise FormatError(line_of(text, start) + error.lineno - 1, f"not valid JSON: {error.msg}") from None


def _values(text: str) -> Iterator[tuple[int, object]]:
    """Yield each JSON value with its offset. `condor_q -global -json` prints an array for each schedd."""
    start = _skip(_SPACE, text, 0)
    while start < len(text):
        value, end = _value_at(text, start)
        yield start, value
        start = _skip(_SPACE, text, end)


def _as_ad(item: object, text: str, offset: int) -> ads.Ad:
    if not isinstance(item, dict):
        raise FormatError(line_of(text, offset), f"expected JSON objects, one an ad; found {str(item)[:40]}")
    return ads.from_pairs(item.items())


def read(text: str) -> list[ads.Ad]:
    """Return the ads in the text, or raise FormatError."""
    try:
        values = [(0, ads.from_json(text.encode()))]
    except orjson.JSONDecodeError:  # there are several values, or a fault whose line must be found
        values = list(_values(text))
    found = []
    for offset, value in values:
        items = value if isinstance(value, list) else [value]
        found += [_as_ad(item, text, offset) for item in items]
    return found


def stream(first: str, later: Iterable[str]) -> Iterator[ads.Ad]:
    """Like `read`, for a text in parts of whole lines. It is slower, and does not check the commas between ads."""
    text = ""
    lines_before = 0
    fault = None
    open_arrays = 0
    for part in chain([first], later):
        text += part
        start = 0
        fault = None
        while fault is None:
            end = _skip(_BETWEEN_ADS, text, start)
            open_arrays += text.count("[", start, end) - text.count("]", start, end)
            start = end
            if start == len(text):
                break
            try:
                value, end = _value_at(text, start)
                yield _as_ad(value, text, start)
                start = end
            except FormatError as error:  # it may only be that the ad goes on in the next part
                fault = FormatError(lines_before + error.line, str(error))
        lines_before += text.count("\n", 0, start)
        text = text[start:]
    if fault:
        raise fault
    if open_arrays:
        raise FormatError(lines_before + 1, "not valid JSON: the array of ads has no end")
