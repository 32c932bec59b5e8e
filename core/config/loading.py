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
    best_line = 1
    longest = 0
    for number, line in enumerate(text.split("\n"), 1):
        match = _TABLE_OR_KEY.match(line)
        if match is None:
            continue
        brackets, dotted_key = match.groups()
        keys = [key.strip("\"'") for key in re.findall(_KEY, dotted_key)]
        if brackets:
            table = keys
            path = keys
        else:
            path = table + keys
        shared = min(len(path), len(location))
        if shared > longest and tuple(path[:shared]) == location[:shared]:
            best_line = number
            longest = shared
    return best_line


def _section_of(annotation: Any) -> Any:
    """Return the class of the table within a type such as `dict[str, Pool] | None`, if it has one."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    for argument in typing.get_args(annotation):
        if section := _section_of(argument):
            return section
    return None


def _keys(section: Any, prefix: str = "") -> list[str]:
    """Return every key under a section, with NAME where the user chooses a table's name."""
    keys = []
    for name, field in section.model_fields.items():
        key = prefix + name
        keys.append(key)
        if inner := _section_of(field.annotation):
            user_names_it = typing.get_origin(field.annotation) is dict
            keys += _keys(inner, f"{key}.NAME." if user_names_it else f"{key}.")
    return keys


def all_keys() -> list[str]:
    return _keys(Config)


def _keys_of_table(tables: list[str]) -> list[str]:
    """Return the keys that a table such as ["pools", "north"] takes."""
    keys = []
    for known in all_keys():
        *path, key = known.split(".")
        if len(path) == len(tables) and all(step in (table, "NAME") for step, table in zip(path, tables)):
            keys.append(key)
    return keys


def _unknown(location: Location) -> str:
    *tables, key = map(str, location)
    valid = _keys_of_table(tables)
    elsewhere = [known for known in all_keys() if known.endswith(f".{key}")]
    if close := nearest(key, valid, 0.75 if elsewhere else 0.5):
        return f"unknown key; did you mean {close}?"
    if elsewhere:
        return f"unknown key; did you mean {' or '.join(elsewhere)}?"
    return f"unknown key; use {', '.join(valid)}"


def _problem(error: Any) -> str:
    """Never quote the value here: it may be a secret in the wrong place."""
    if error["type"] == "extra_forbidden":
        return _unknown(error["loc"])
    if error["type"] == "missing":
        return "this key is required"
    if error["type"] in _WANTED:
        found = _FOUND.get(type(error["input"]), "a date or time")
        return f"expected {_WANTED[error['type']]}, found {found}"
    return str(error["msg"]).removeprefix("Value error, ").replace("Input should be", "must be")


def _faults(invalid: ValidationError, text: str, path: str) -> list[str]:
    """Return a message for each fault, in the order of the file."""
    faults = []
    for error in invalid.errors():
        location = tuple(step for step in error["loc"] if step != "[key]")
        steps = [f"[{step}]" if isinstance(step, int) else f".{step}" for step in location]
        key = "".join(steps).removeprefix(".")
        faults.append((_line(text, location), f"{key}: {_problem(error)}"))
    return [f"{path}:{line}: {fault}" for line, fault in sorted(faults)]


def load_config(path: str) -> Config:
    """Raise SetupError with every fault in the file."""
    try:
        text = decode(Path(path).read_bytes())
        return Config.model_validate(parse_toml(text, path), context=Path(path).absolute().parent)
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except ValidationError as invalid:
        raise SetupError(*_faults(invalid, text, path)) from None
