"""A quick way to read an ad in the long form: rewrite its lines as a JSON object, and decode that.

The `history` benchmark needs this. Reading line by line takes over four times as long, and gives the same ads.
"""

import re
from functools import lru_cache
from itertools import repeat

import orjson

from poolstream.core.adfiles.long_values import LONGEST_CACHED, read_value
from poolstream.core.ads import Ad
from poolstream.core.ads.syntax import ParseError

# Values that JSON spells alike. A string is printable ASCII without a quote, a backslash, `:`, `;` or `=`.
_JSON_VALUE = rb'[0-9]{1,18}+(?:\.[0-9]++)?+|"[ !#-9<>-\[\]-~]*+"|true|false'
# Any other value, with the `= ` before it. Integers are the most common, so they are ruled out first.
_OTHER_VALUE = re.compile(rb"= (?![0-9]{1,18}+\n)(?!(?:%b)\n)(.*)" % _JSON_VALUE)
# A record of such values. Every finished job has one, its ToE, with a time in it, so no cache of values helps.
_JSON_FIELD = rb"(?!(?i:is|isnt) )[A-Za-z_]\w*+ = (?:%b)" % _JSON_VALUE
_JSON_RECORD = re.compile(rb"\[ %b(?:; %b)*+ \]" % (_JSON_FIELD, _JSON_FIELD))
_DIGITS_TO_ONES = bytes.maketrans(b"0123456789", b"1" * 10)
_NAME = re.compile(r"\w+", re.ASCII)


@lru_cache(maxsize=256)
def _is_plain_record(shape: bytes) -> bool:
    """Check a record in which every digit is a 1, so that records which differ only in numbers are checked once."""
    if not _JSON_RECORD.fullmatch(shape):
        return False
    fields = shape.removeprefix(b"[ ").lower().split(b"; ")
    names = {field.partition(b" ")[0] for field in fields}
    return len(names) == len(fields)


@lru_cache(maxsize=20000)
def _as_json(source: bytes, lenient: bool) -> bytes:
    """Return `= ` and the value in JSON. The JSON has no line break and no `=`, which `read_ad` would replace."""
    if len(source) > LONGEST_CACHED:
        raise ValueError("too long for the cache")  # the ad is then read line by line
    if source.startswith(b"[") and _is_plain_record(source.translate(_DIGITS_TO_ONES)):
        fields = source.removeprefix(b"[ ").removesuffix(b" ]")
        members = fields.replace(b"; ", b',"').replace(b" = ", b'":')
        return b'= {"%b}' % members
    value = read_value(source.decode().strip(), lenient)
    return b"= " + orjson.dumps(value).replace(b"=", b"\\u003d")


@lru_cache(maxsize=256)
def _are_plain_and_distinct(names: tuple[str, ...]) -> bool:
    if not all(_NAME.fullmatch(name) for name in names):
        return False
    return len({name.lower() for name in names}) == len(names)


def read_ad(lines: str, lenient: bool) -> Ad | None:
    """Read an ad whose every line gives a new attribute, as nearly all do. Return None for any other text.

    Each line must have a line break before it, and none after the last.
    """
    try:
        pieces = _OTHER_VALUE.split(lines.encode())  # every second piece is a value that must be rewritten
        unchanged = b"".join(pieces[::2])
        if b":" in unchanged or b"\\" in unchanged:  # a name with one could mean something else in JSON
            return None
        pieces[1::2] = map(_as_json, pieces[1::2], repeat(lenient))
        with_json_values = b"".join(pieces)
        members = with_json_values.replace(b"\n", b',"').replace(b" = ", b'": ')
        ad: Ad = orjson.loads(b"{%b}" % members[1:])  # without the first comma
    except (ValueError, ParseError, orjson.JSONEncodeError):
        return None
    line_count = len(members) - len(with_json_values)  # each line has grown by one byte
    if len(ad) != line_count or not _are_plain_and_distinct(tuple(ad)):
        return None
    return ad
