"""Write ads as HTCondor's tools do with `-long` and with `-json`."""

import re
from collections.abc import Callable
from typing import Any

import orjson

from poolstream.core import ads
from poolstream.core.ads import Ad
from poolstream.core.ads.syntax import unescape

# These would end a line or drive a terminal. JSON escapes those below a space by itself.
_HIGH_CONTROLS = r"\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069"
_HIGH_CONTROL = re.compile(f"[{_HIGH_CONTROLS}]")
_CONTROL = re.compile(rf"[\x00-\x08\x0a-\x1f{_HIGH_CONTROLS}]")
_NEEDS_ESCAPE = re.compile(rf'["\\]|{_CONTROL.pattern}')
_NEEDS_REWRITING = re.compile(rf"[\\#]|//|/\*|{_CONTROL.pattern}")
_PIECE_OF_SOURCE = re.compile(
    r"""(?P<string>"(?:[^"\\]++|\\.)*+") | (?P<name>'(?:[^'\\]++|\\.)*+') | //[^\n]* | \#[^\n]* | /\*.*?\*/ | \s""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_IDENTIFIER = re.compile(r"(?!(?:true|false|undefined|error|is|isnt|parent)\Z)[a-z_]\w*", re.ASCII | re.IGNORECASE)
# Before the `=` of a line, HTCondor takes any word for a name.
_WORD = re.compile(r"\w[^\s='\"]*")


class _Unwritable(Exception):
    """The long form has no way to write a name."""


def _octal(match: re.Match[str]) -> str:
    return "".join(f"\\{byte:03o}" for byte in match[0].encode())


def _in_quotes(text: str) -> str:
    """The long form has one escape, for a quote. Any other backslash is itself."""
    return '"' + text.replace('"', '\\"') + '"'


def _string(text: str, ends_line: bool = False) -> str:
    would_escape_its_quote = text.endswith("\\") and not ends_line
    if would_escape_its_quote or _CONTROL.search(text):
        # `eval` reads the new syntax, which has an escape for each character.
        return "eval(" + _in_quotes('"' + _NEEDS_ESCAPE.sub(_octal, text) + '"') + ")"
    return _in_quotes(text)


def _quoted_name(name: str) -> str:
    if not name or not name.isprintable() or "'" in name or "\\" in name:
        raise _Unwritable
    return f"'{name}'"


def _name_in_record(name: str) -> str:
    return name if _IDENTIFIER.fullmatch(name) else _quoted_name(name)


def _name_of_line(name: str) -> str:
    if _WORD.fullmatch(name) and name.isprintable():
        return name
    if "=" in name:
        raise _Unwritable
    return _quoted_name(name)


def _rewritten(piece: re.Match[str]) -> str:
    if piece["string"]:
        return _string(unescape(piece["string"][1:-1]))
    if piece["name"]:
        return _quoted_name(unescape(piece["name"][1:-1]))
    return " "  # for a comment or a line break


def _expression(source: str) -> str:
    """An ad holds its expressions in the new syntax."""
    if not _NEEDS_REWRITING.search(source):
        return source
    rewritten = _PIECE_OF_SOURCE.sub(_rewritten, source)
    return "error" if _CONTROL.search(rewritten) else rewritten  # outside a string, one is a fault of syntax


def _value(value: Any, ends_line: bool = False) -> str:
    match value:
        case str() if value.startswith(ads.EXPRESSION):
            return _expression(value.removeprefix(ads.EXPRESSION))
        case str():
            return _string(value, ends_line)
        case bool():
            return "true" if value else "false"
        case None:
            return "undefined"
        case list():
            return "{ " + ",".join(map(_value, value)) + " }"
        case dict():
            members = [f"{_name_in_record(name)} = {_value(member)}" for name, member in value.items()]
            return "[ " + "; ".join(members) + " ]"
    return repr(value)


def _sorted(ad: Ad) -> Ad:
    return {name: ad[name] for name in sorted(ad, key=str.lower)}


def as_long(ad: Ad, leave_out: Callable[[str], None]) -> str:
    """Return a line for each attribute. `leave_out` is told of any that has, or holds, a name that can't be written."""
    lines = []
    for name, value in _sorted(ad).items():
        try:
            lines.append(f"{_name_of_line(name)} = {_value(value, ends_line=True)}\n")
        except _Unwritable:
            leave_out(name)
    return "".join(lines)


def as_json(ad: Ad) -> str:
    """Return one object, over several lines. It loses nothing."""
    text = ads.as_htcondor_json(orjson.dumps(_sorted(ad), option=orjson.OPT_INDENT_2)).decode()
    return _HIGH_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
