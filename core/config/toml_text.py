"""TOML as users write it."""

import re
import tomllib
from typing import Any

from poolstream.core.errors import SetupError
from poolstream.core.text import odd_character

_STRING_OR_COMMENT = r""""(?:[^"\\]|\\.)*"|'[^']*'|#.*"""


def parse_toml(text: str, path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise SetupError(f"{path}: not valid TOML: it nests too deep") from None
    except tomllib.TOMLDecodeError as error:
        lines = text.split("\n")
        position = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        line = int(position[1]) if position else len(lines)
        hint = odd_character(re.sub(_STRING_OR_COMMENT, "", lines[line - 1]))
        raise SetupError(f"{path}:{line}: not valid TOML: {error}{hint}") from None
