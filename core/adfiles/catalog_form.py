"""Records of a CCTools catalog: its nearly-JSON, which the status tools print too, and `| key | value |` tables."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from poolstream.core import ads
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.ads.syntax import read_number

_CATALOG_TYPE = re.compile(r'"type"\s*:\s*"(?:wq_master|vine_manager|wq_factory|vine_factory|catalog)"')
_STRING_OR_WORD = re.compile(r'"(?:[^"\\\n]|\\.)*"|-?\b(?:nan|inf)\b')
_ESCAPE = re.compile(r'(\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])|\\(.)')
_ROW = re.compile(r"\|\s*([^|\s]+)\s*\|(.*)\|")
_TEXT_FIELDS = {"project", "owner", "name", "version", "working_dir"}  # even where one looks like a number


def is_catalog_json(text: str) -> bool:
    """Return whether some JSON holds a catalog's records and not HTCondor's ads."""
    return bool(_CATALOG_TYPE.search(text)) and '"MyType"' not in text


def _repaired_escape(escape: re.Match[str]) -> str:
    valid_escape, needlessly_escaped = escape.groups()
    return valid_escape or needlessly_escaped


def _repaired_token(match: re.Match[str]) -> str:
    token = match[0]
    if token.startswith('"'):
        return _ESCAPE.sub(_repaired_escape, token)
    return "null"


def _repaired(text: str) -> str:
    """Return valid JSON. The catalog writes an apostrophe as \\', and C's nan and inf as bare words."""
    return _STRING_OR_WORD.sub(_repaired_token, text)


def _sanitized(value: Any) -> Any:
    """Remove what would pass for an expression, and what JSON can't hold: lone surrogates and infinite numbers."""
    if type(value) is str:
        return value.replace(ads.EXPRESSION, "").encode(errors="replace").decode()
    if type(value) is list:
        return [_sanitized(item) for item in value]
    if type(value) is float and not math.isfinite(value):
        return None
    return value


def _object(pairs: list[tuple[str, Any]]) -> ads.Ad:
    """Build a JSON object. A repeated key keeps its first value, as the catalog prints the newest first."""
    first: dict[str, tuple[str, Any]] = {}
    for name, value in pairs:
        first.setdefault(name.lower(), (_sanitized(name), _sanitized(value)))
    return dict(first.values())


def _loads(text: str) -> Any:
    try:
        return json.loads(_repaired(text), object_pairs_hook=_object, parse_int=read_number, strict=False)
    except RecursionError:
        raise ValueError("it nests too deep") from None


def _is_record(value: Any) -> bool:
    return type(value) is dict and not ads.nests_too_deep(value)


def _problem_of(error: ValueError) -> str:
    """Return an error's message without JSON's position, which is not the position in the file."""
    return error.msg if isinstance(error, json.JSONDecodeError) else str(error)


def _read_record(line: str) -> ads.Ad:
    record: ads.Ad = _loads(line)
    if not _is_record(record):
        raise ValueError("it is no record")
    return record


def _check_not_cut_short(text: str) -> None:
    content = text.strip()
    if not content:
        raise FormatError(1, "the list of records is cut short")
    if content.startswith("[") != content.endswith("]"):
        last_line = text.rstrip().count("\n") + 1
        raise FormatError(last_line, "the list of records is cut short")


def _read_line_by_line(text: str, warn: Callable[[str], None]) -> list[ads.Ad]:
    """Save the sound records of a damaged list. The catalog puts each record on a line of its own."""
    found = []
    problems = []
    for number, line in enumerate(text.split("\n"), 1):
        record_text = line.strip().removeprefix("[").removesuffix("]").strip(", ")
        if not record_text:
            continue
        try:
            found.append(_read_record(record_text))
        except ValueError as error:
            problems.append((number, _problem_of(error)))
    if problems and not found:
        number, problem = problems[0]
        raise FormatError(number, f"not a catalog's records: {problem}")
    for number, problem in problems:
        warn(f"the record on line {number} is left out: {problem}")
    return found


def read_json(text: str, warn: Callable[[str], None]) -> list[ads.Ad]:
    """Return the records in a catalog's JSON.

    A record that can't be read is a warning. A list that is cut short is an error, since its totals would be low.
    """
    try:
        whole = _loads(text)
    except ValueError:
        pass
    else:
        found = whole if type(whole) is list else [whole]
        if all(_is_record(value) for value in found):
            return found
    _check_not_cut_short(text)
    return _read_line_by_line(text, warn)


def _cell_value(key: str, text: str, line_number: int) -> Any:
    if key in _TEXT_FIELDS:
        return _sanitized(text)
    try:
        return _sanitized(_loads(text))
    except ValueError as error:
        if text.startswith(("[", "{")):
            raise FormatError(line_number, f"in the value of {key}: {_problem_of(error)}") from None
        return _sanitized(text)


def read_tables(text: str) -> list[ads.Ad]:
    """Return the records in `| key | value |` tables. A key that comes again begins the next record."""
    found: list[ads.Ad] = []
    for number, raw_line in enumerate(text.split("\n"), 1):
        line = raw_line.strip()
        if not line.strip("|-: "):  # a blank line, or the rule under a heading
            continue
        row = _ROW.fullmatch(line)
        if row is None:
            raise FormatError(number, f"expected `| key | value |`, found {line[:60]!r}")
        key = row[1]
        value_text = row[2].strip()
        if key.lower() == "key" and value_text.lower() == "value":  # the heading
            continue
        if not found or key in found[-1]:
            found.append({})
        found[-1][key] = _cell_value(key, value_text, number)
    return found
