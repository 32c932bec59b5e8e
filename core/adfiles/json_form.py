"""JSON arrays of ads (`-json`), and ads one after another (`-jsonl`)."""

import json
import re
from collections.abc import Iterator

import orjson

from poolstream.core import ads
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.text import line_of

_SPACE = re.compile(r"\s*")


def _after_space(text: str, offset: int) -> int:
    space = _SPACE.match(text, offset)
    assert space  # it matches the empty text too
    return space.end()


def _values(text: str) -> Iterator[tuple[int, object]]:
    """Yield each JSON value with its offset. `condor_q -global -json` prints an array for each schedd."""
    start = _after_space(text, 0)
    while start < len(text):
        try:
            _, end = json.JSONDecoder().raw_decode(text, start)  # orjson can't tell where a value ends
        except json.JSONDecodeError as error:
            raise FormatError(error.lineno, f"not valid JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise FormatError(line_of(text, start), "the JSON nests too deep or has too long a number") from None
        try:
            yield start, ads.from_json(text[start:end].encode())
        except orjson.JSONDecodeError as error:
            raise FormatError(line_of(text, start) + error.lineno - 1, f"not valid JSON: {error.msg}") from None
        start = _after_space(text, end)


def read(text: str) -> list[ads.Ad]:
    """Return the ads in the text, or raise FormatError."""
    try:
        values = [(0, ads.from_json(text.encode()))]
    except orjson.JSONDecodeError:  # there are several values, or a fault whose line must be found
        values = list(_values(text))
    found = []
    for offset, value in values:
        items = value if isinstance(value, list) else [value]
        for item in items:
            if not isinstance(item, dict):
                raise FormatError(line_of(text, offset), f"expected JSON objects, one an ad; found {str(item)[:40]}")
            found.append(ads.from_pairs(item.items()))
    return found
