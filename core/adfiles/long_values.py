"""Read the value of one `Name = value` line.

The parser takes microseconds for each token. So plain values, and those that a user can make long, go around it.
"""

import re
from functools import lru_cache
from typing import Any

import orjson

from poolstream.core import ads
from poolstream.core.ads.syntax import TooDeep, parse

# A longer expression is taken unchecked. If it is invalid it is `error`, as one that nests too deep is.
LONGEST_CHECKED = 10_000
_SHORTEST_WORTH_IT = 40  # for a shorter one, the parser is quick enough
LONGEST_CACHED = 20_000  # characters of a value; a tailed history's huge ones would stay in memory for good
_MOST_DIGITS = 18  # an integer of this length always fits 64 bits

_REAL = re.compile(r"-?[0-9]+\.[0-9]+(?:[eE][-+]?[0-9]+)?")
# In this syntax a backslash is itself, except before a quote that is not the last thing on the line.
_PLAIN_BACKSLASH = re.compile(r'\\(?!"(?!$))')
_WORD_VALUE = r"(?i:true|false|undefined|error)\b"
_LITERAL = rf'-?[0-9]++(?:\.[0-9]++)?+|"(?:[^"\\]++|\\.)*+"|{_WORD_VALUE}'
# A name, or a literal and an operator. What begins so is neither a literal, nor a list, nor a record.
_EXPRESSION_START = re.compile(rf"[( ]*+(?:!|(?!{_WORD_VALUE})[A-Za-z_]|(?:{_LITERAL})[ )]*+(?:[-+*%<>=!&|^?]|/ ))")
_JSON_ITEM = r' *+(?:-?[1-9][0-9]{0,17}+(?:\.[0-9]++)?+|0(?:\.[0-9]++)?+|"[ !#-\[\]-~]*+"|true|false) *+'
_PLAIN_LIST = re.compile(rf"\{{{_JSON_ITEM}(?:,{_JSON_ITEM})*+\}}")


def _is_long_expression(source: str, lenient: bool) -> bool:
    """Return True if the text is surely an expression. False only means that the parser must decide."""
    if len(source) < _SHORTEST_WORTH_IT or "\0" in source or not _EXPRESSION_START.match(source):
        return False
    if lenient or len(source) > LONGEST_CHECKED:
        return True
    if ";" in source:  # the library would stop reading there
        return False
    import classad2  # it is slow to import, and many commands read no ads

    try:
        classad2.ExprTree(source)
    except classad2.ClassAdException:
        return False
    return True


def _parse(source: str, lenient: bool) -> Any:
    if "\\" in source:
        source = _PLAIN_BACKSLASH.sub(r"\\\\", source)
    if _is_long_expression(source, lenient):
        return ads.EXPRESSION + source
    if _PLAIN_LIST.fullmatch(source):  # JSON spells its items alike
        return orjson.loads(f"[{source[1:-1]}]")
    try:
        return ads.from_syntax(parse(source), source)
    except TooDeep:  # HTCondor accepts it. Only this attribute is lost, when something evaluates it.
        return ads.EXPRESSION + source


_parse_cached = lru_cache(maxsize=20000)(_parse)


def read_value(source: str, lenient: bool = False) -> Any:
    """Return what an ad holds for the text after the `=`, or raise ParseError.

    If `lenient`, no long expression is checked. That is for a schedd's own files, since it has parsed each already.
    """
    if source.isdigit() and source.isascii() and len(source) <= _MOST_DIGITS:
        return int(source)
    if len(source) > 1 and source[0] == source[-1] == '"':
        text = source[1:-1]
        if '"' not in text and "\0" not in text:
            return text
    if _REAL.fullmatch(source):
        return ads.from_real(float(source))
    if len(source) > LONGEST_CACHED:
        return _parse(source, lenient)
    return _parse_cached(source, lenient)
