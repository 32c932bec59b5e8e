"""Read the config, and say where each fault is."""

import re
import typing
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from poolstream.core.config import Config
from poolstream.core.config.toml_text import parse_toml
from poolstream.core.errors import SetupError, nearest
from poolstream.core.text import decode

Location = tuple[str | int, ...]

_KEY = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_TABLE_OR_KEY = re.compile(rf"\s*(\[+)?\s*({_KEY}(?:\s*\.\s*{_KEY})*)\s*(?(1)\]|=)")
_WANTED = {
    "model_type": "a table",
    "dict_type": "a table",
    "list_type": "a list",
    "string_type": "a string",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
}
_FOUND = {str: "a string", int: "a number", float: "a fraction", bool: "a boolean", list: "a list", dict: "a table"}


def _line(text: str, location: Location) -> int:
    """Return the line that spells out the most of a location. tomllib keeps no positions."""
    table: list[str] = []
    best, longest = 1, 0
    for number, line in enumerate(text.split("\n"), 1):
        if match := _TABLE_OR_KEY.match(line):
            keys = [key.strip("\"'") for key in re.findall(_KEY, match[2])]
            table, path = (keys, keys) if match[1] else (table, table + keys)
            shared = min(len(path), len(location))
            if shared > longest and tuple(path[:shared]) == location[:shared]:
                best, longest = number, shared
    return best


def _section_of(annotation: Any) -> Any:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_of, typing.get_args(annotation))), None)


def _keys(section: Any, prefix: str = "") -> list[str]:
    """Every key under a section, with NAME where the user chooses a table's name."""
    keys = []
    for name, field in section.model_fields.items():
        keys.append(prefix + name)
        if inner := _section_of(field.annotation):
            keys += _keys(inner, prefix + name + (".NAME." if typing.get_origin(field.annotation) is dict else "."))
    return keys


def all_keys() -> list[str]:
    return _keys(Config)


def _unknown(location: Location) -> str:
    *tables, key = map(str, location)
    pattern = "".join(rf"(?:{re.escape(table)}|NAME)\." for table in tables) + r"(\w+)"
    valid = [match[1] for known in all_keys() if (match := re.fullmatch(pattern, known))]
    elsewhere = [known for known in all_keys() if known.endswith(f".{key}")]
    if close := nearest(key, valid, 0.75 if elsewhere else 0.5):
        return f"unknown key; did you mean {close}?"
    return (
        f"unknown key; did you mean {' or '.join(elsewhere)}?" if elsewhere else f"unknown key; use {', '.join(valid)}"
    )


def _problem(error: Any) -> str:
    """Never quote the value here: it may be a secret in the wrong place."""
    if error["type"] == "extra_forbidden":
        return _unknown(error["loc"])
    if error["type"] == "missing":
        return "this key is required"
    if error["type"] in _WANTED:
        return f"expected {_WANTED[error['type']]}, found {_FOUND.get(type(error['input']), 'a date or time')}"
    return str(error["msg"]).removeprefix("Value error, ").replace("Input should be", "must be")


def load_config(path: str) -> Config:
    try:
        text = decode(Path(path).read_bytes())
        return Config.model_validate(parse_toml(text, path), context=Path(path).absolute().parent)
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except ValidationError as invalid:
        faults = []
        for fault in invalid.errors():
            location = tuple(step for step in fault["loc"] if step != "[key]")
            key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)[1:]
            faults.append((_line(text, location), f"{key}: {_problem(fault)}"))
        raise SetupError(*(f"{path}:{line}: {fault}" for line, fault in sorted(faults))) from None
