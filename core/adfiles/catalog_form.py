"""Records of a CCTools catalog: its nearly-JSON, which the status tools print too, and `| key | value |` tables."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from poolstream.core import ads
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.ads.syntax import read_number

_MARK = re.compile(r'"type"\s*:\s*"(?:wq_master|vine_manager|wq_factory|vine_factory|catalog)"')
_STRING_OR_WORD = re.compile(r'"(?:[^"\\\n]|\\.)*"|-?\b(?:nan|inf)\b')
_ESCAPE = re.compile(r'(\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])|\\(.)')
_ROW = re.compile(r"\|\s*([^|\s]+)\s*\|(.*)\|")
_TEXT_FIELDS = {"project", "owner", "name", "version", "working_dir"}  # even where one looks like a number


def is_catalog_json(text: str) -> bool:
    return bool(_MARK.search(text)) and '"MyType"' not in text


def _repaired(text: str) -> str:
    """The catalog writes an apostrophe as \\', and C's nan and inf as they come."""

    def repair(match: re.Match[str]) -> str:
        return _ESCAPE.sub(lambda escape: escape[1] or escape[2], match[0]) if match[0][0] == '"' else "null"

    return _STRING_OR_WORD.sub(repair, text)


def _plain(value: Any) -> Any:
    """Nothing in a record may pass for an expression, or be something that JSON can't carry on."""
    if type(value) is str:
        return value.replace(ads.EXPRESSION, "").encode(errors="replace").decode()
    if type(value) is list:
        return [_plain(item) for item in value]
    return None if type(value) is float and not math.isfinite(value) else value


def _object(pairs: list[tuple[str, Any]]) -> ads.Ad:
    """Of a key that comes twice, the newest value is printed first."""
    first: dict[str, tuple[str, Any]] = {}
    for name, value in pairs:
        first.setdefault(name.lower(), (_plain(name), _plain(value)))
    return dict(first.values())


def _loads(text: str) -> Any:
    try:
        return json.loads(_repaired(text), object_pairs_hook=_object, parse_int=read_number, strict=False)
    except RecursionError:
        raise ValueError("it nests too deep") from None


def _is_record(value: Any) -> bool:
    return type(value) is dict and not ads.nests_too_deep(value)


def read_json(text: str, warn: Callable[[str], None]) -> list[ads.Ad]:
    """A record that can't be read is a warning. A list that is cut short is an error, since its totals would be low."""
    try:
        whole = _loads(text)
        if all(map(_is_record, found := whole if type(whole) is list else [whole])):
            return found
    except ValueError:
        pass
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines or lines[0][1].startswith("[") != lines[-1][1].endswith("]"):
        raise FormatError(lines[-1][0] if lines else 1, "the list of records is cut short")
    found, problems = [], []
    for number, line in lines:  # the catalog puts each record on a line of its own
        if line := line.removeprefix("[").removesuffix("]").strip(", "):
            try:
                if not _is_record(record := _loads(line)):
                    raise ValueError("it is no record")
                found.append(record)
            except ValueError as error:
                problems.append((number, getattr(error, "msg", str(error))))
    if problems and not found:
        raise FormatError(problems[0][0], f"not a catalog's records: {problems[0][1]}")
    for number, problem in problems:
        warn(f"the record on line {number} is left out: {problem}")
    return found


def _cell(key: str, text: str, number: int) -> Any:
    try:
        return _plain(text if key in _TEXT_FIELDS else _loads(text))
    except ValueError as error:
        if text.startswith(("[", "{")):
            raise FormatError(number, f"in the value of {key}: {getattr(error, 'msg', error)}") from None
        return _plain(text)


def read_tables(text: str) -> list[ads.Ad]:
    """A key that comes again begins the next record."""
    found: list[ads.Ad] = [{}]
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line.strip("|-: "):
            continue
        if not (row := _ROW.fullmatch(line)):
            raise FormatError(number, f"expected `| key | value |`, found {line[:60]!r}")
        if (row[1].lower(), row[2].strip().lower()) != ("key", "value"):
            if row[1] in found[-1]:
                found.append({})
            found[-1][row[1]] = _cell(row[1], row[2].strip(), number)
    return [record for record in found if record]
