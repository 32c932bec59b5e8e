"""JSON arrays of ads (`-json`), and ads one after another (`-jsonl`)."""

import json
import re
from collections.abc import Iterator

import orjson

from poolstream.core import ads
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.text import line_of

_SPACE = re.compile(r"\s*")


def _values(text: str) -> Iterator[tuple[int, object]]:
    """Yield each JSON value with its offset. `condor_q -global -json` prints an array for each schedd."""
    start = 0
    while (space := _SPACE.match(text, start)) and (start := space.end()) < len(text):
        try:
            _, end = json.JSONDecoder().raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise FormatError(error.lineno, f"not valid JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise FormatError(line_of(text, start), "the JSON nests too deep or has too long a number") from None
        try:
            yield start, ads.from_json(text[start:end].encode())
        except orjson.JSONDecodeError as error:
            raise FormatError(line_of(text, start) + error.lineno - 1, f"not valid JSON: {error.msg}") from None
        start = end


def read(text: str) -> list[ads.Ad]:
    try:
        values = [(0, ads.from_json(text.encode()))]
    except orjson.JSONDecodeError:
        values = list(_values(text))
    found = []
    for offset, value in values:
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, dict):
                raise FormatError(line_of(text, offset), f"expected JSON objects, one an ad; found {str(item)[:40]}")
            found.append(ads.from_pairs(item.items()))
    return found
