"""Read the values that a user can make long, without the parser, which takes microseconds for each token."""

import re
from typing import Any

import orjson

# A longer expression is taken unchecked. If it is invalid it is `error`, as one that nests too deep is.
LONGEST_CHECKED = 10_000
_SHORTEST_WORTH_IT = 40  # for a shorter one, the parser is quick enough

_WORD_VALUE = r"(?i:true|false|undefined|error)\b"
_LITERAL = rf'-?[0-9]++(?:\.[0-9]++)?+|"(?:[^"\\]++|\\.)*+"|{_WORD_VALUE}'
# A name, or a literal and an operator. What begins so is neither a literal, nor a list, nor a record.
_EXPRESSION_START = re.compile(rf"[( ]*+(?:!|(?!{_WORD_VALUE})[A-Za-z_]|(?:{_LITERAL})[ )]*+(?:[-+*%<>=!&|^?]|/ ))")
_JSON_ITEM = r' *+(?:-?[1-9][0-9]{0,17}+(?:\.[0-9]++)?+|0(?:\.[0-9]++)?+|"[ !#-\[\]-~]*+"|true|false) *+'
_PLAIN_LIST = re.compile(rf"\{{{_JSON_ITEM}(?:,{_JSON_ITEM})*+\}}")


def is_expression(source: str) -> bool:
    """Whether an ad is to hold this text as it is. False may be wrong, and leaves the text to the parser."""
    if len(source) < _SHORTEST_WORTH_IT or "\0" in source or not _EXPRESSION_START.match(source):
        return False
    if len(source) > LONGEST_CHECKED:
        return True
    if ";" in source:  # the library would stop reading there
        return False
    import classad2  # it is slow to import, and many commands read no ads

    try:
        classad2.ExprTree(source)
    except classad2.ClassAdException:
        return False
    return True


def plain_list(source: str) -> list[Any] | None:
    """Return a list whose items JSON spells alike, or None for any other value."""
    if not _PLAIN_LIST.fullmatch(source):
        return None
    items: list[Any] = orjson.loads(f"[{source[1:-1]}]")
    return items
