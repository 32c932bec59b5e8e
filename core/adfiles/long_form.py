"""`Name = value` lines, as `condor_status -long` prints them and history files hold them."""

import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import orjson

from poolstream.core import ads
from poolstream.core.adfiles import long_values
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.ads.syntax import ParseError, TooDeep, parse

_ASSIGNMENT = re.compile(r"(?:([^\s='\"]+)|'([^']+)')\s*=\s*(.*)")
_COMMENTS = ("#", "--", "//")  # condor_q heads each schedd's jobs with "--"
# These take the line break before a line as part of it, which a search finds much sooner than it does a `^`.
_BANNER = re.compile(r"\n[^\S\n]*+\*\*\*.*")
_BLANK = re.compile(r"\n[^\S\n]*+(?![^\n])")
# Values that JSON spells alike. A string is printable ASCII without a quote, a backslash, `:`, `;` or `=`.
_JSON_VALUE = rb'[0-9]{1,18}+(?:\.[0-9]++)?+|"[ !#-9<>-\[\]-~]*+"|true|false'
_OTHER_VALUE = re.compile(rb"= (?![0-9]{1,18}+\n)(?!(?:%b)\n)(.*)" % _JSON_VALUE)
_NAME = re.compile(r"\w+", re.ASCII)
# In this syntax a backslash is itself, except before a quote that is not the last thing on the line.
_PLAIN_BACKSLASH = re.compile(r'\\(?!"(?!$))')
# These differ from ad to ad, so that no cache helps, and are read without the parser: reals, and a job's ToE.
_REAL = re.compile(r"-?[0-9]+\.[0-9]+(?:[eE][-+]?[0-9]+)?")
_JSON_FIELD = rb"(?!(?i:is|isnt) )[A-Za-z_]\w*+ = (?:%b)" % _JSON_VALUE
_JSON_RECORD = re.compile(rb"\[ %b(?:; %b)*+ \]" % (_JSON_FIELD, _JSON_FIELD))
_LONGEST_CACHED = 20_000  # characters of a value; a tailed history's huge ones would stay in memory for good
_DIGITS_ALIKE = bytes.maketrans(b"0123456789", b"1" * 10)


class _Block:
    def __init__(self, ad: ads.Ad) -> None:
        self.ad = ad

    @cached_property
    def spellings(self) -> dict[str, str]:
        return {name.lower(): name for name in self.ad}

    def put(self, name: str, value: Any) -> None:
        self.ad.pop(self.spellings.get(lower := name.lower(), name), None)
        self.ad[name], self.spellings[lower] = value, name

    def fits(self, other: "_Block") -> bool:
        """Two ads of one listing always share a name. Two halves of an ad never do."""
        return self.ad.keys().isdisjoint(other.ad) and self.spellings.keys().isdisjoint(other.spellings)

    def opens(self, following: "_Block", previous: "_Block") -> bool:
        """Between two ads, and fitting both, a fragment goes by the alphabetical order in which the tools print."""
        between_ads = self.fits(following) and not previous.fits(following)
        return between_ads and next(iter(self.spellings)) < next(reversed(previous.spellings))


@lru_cache(maxsize=20000)
def _parsed(source: str) -> Any:
    if "\\" in source:
        source = _PLAIN_BACKSLASH.sub(r"\\\\", source)
    if long_values.is_expression(source):
        return ads.EXPRESSION + source
    if (items := long_values.plain_list(source)) is not None:
        return items
    try:
        return ads.from_syntax(parse(source), source)
    except TooDeep:  # valid for HTCondor: it costs that attribute alone, when something evaluates it
        return ads.EXPRESSION + source


def _value(source: str) -> Any:
    if source.isdigit() and source.isascii() and len(source) < 19:
        return int(source)
    text = source[1:-1]
    if len(source) > 1 and source[0] == source[-1] == '"' and '"' not in text and "\0" not in text:
        return text
    if _REAL.fullmatch(source):
        return ads.from_real(float(source))
    return _parsed(source) if len(source) <= _LONGEST_CACHED else _parsed.__wrapped__(source)


@lru_cache(maxsize=256)
def _is_plain_record(shape: bytes) -> bool:
    names = [field.partition(b" ")[0] for field in shape[2:].lower().split(b"; ")]
    return bool(_JSON_RECORD.fullmatch(shape)) and len(set(names)) == len(names)


@lru_cache(maxsize=20000)
def _as_json(source: bytes) -> bytes:
    """Return a value behind its `= `. Nothing in it reads as a line's end, or as another `=`."""
    if len(source) > _LONGEST_CACHED:
        raise ValueError("too long for the cache")  # the ad is then read line by line
    if source.startswith(b"[") and _is_plain_record(source.translate(_DIGITS_ALIKE)):
        return b'= {"%b}' % source[2:-2].replace(b"; ", b',"').replace(b" = ", b'":')
    return b"= " + orjson.dumps(_value(source.decode().strip())).replace(b"=", b"\\u003d")


@lru_cache(maxsize=256)
def _plain_and_distinct(names: tuple[str, ...]) -> bool:
    return all(map(_NAME.fullmatch, names)) and len(set(map(str.lower, names))) == len(names)


def _at_once(lines: str) -> ads.Ad | None:
    """Read an ad whose every line gives a new attribute, as nearly all do. Each line comes after its line break.

    Most lines are JSON but for their punctuation, and a JSON parser is many times faster than a loop over them.
    """
    try:
        pieces = _OTHER_VALUE.split(lines.encode())
        # Without these, what stands before a `=` can pass for nothing but the very name that it spells.
        if b":" in (plain := b"".join(pieces[::2])) or b"\\" in plain:
            return None
        pieces[1::2] = map(_as_json, pieces[1::2])
        mixed = b"".join(pieces)
        members = mixed.replace(b"\n", b',"').replace(b" = ", b'": ')
        ad: ads.Ad = orjson.loads(b"{%b}" % members[1:])
    except (ValueError, ParseError, orjson.JSONEncodeError):
        return None
    count = len(members) - len(mixed)  # each line has grown by one
    return ad if len(ad) == count and _plain_and_distinct(tuple(ad)) else None


def _add_line(block: _Block, line: str, number: int, may_repeat: bool) -> None:
    match = _ASSIGNMENT.fullmatch(line)
    if not match:
        raise FormatError(number, f"expected `Name = value`, found {line[:60]!r}")
    name = match[1] or match[2]
    if not may_repeat and name.lower() in ("mytype", "name") and name.lower() in block.spellings:
        raise FormatError(number, f"a second {name} in one ad: a blank line must come between two ads")
    try:
        block.put(name, _value(match[3]))
    except ParseError as error:
        raise FormatError(number, f"in the value of {name}: {error}") from None


def _rejoined(blocks: list[_Block]) -> list[ads.Ad]:
    """Mend ads that a stray blank line has cut in two."""
    whole: list[_Block] = []
    for block, following in zip(blocks, [*blocks[1:], None]):
        if not whole or not whole[-1].fits(block) or (following and block.opens(following, whole[-1])):
            whole.append(block)
        else:
            for name, value in block.ad.items():
                whole[-1].put(name, value)
    return [block.ad for block in whole]


def _line_by_line(lines: str, before: int, may_repeat: bool, warn: Callable[[str], None] | None) -> _Block:
    block = _Block({})
    for number, line in enumerate(map(str.strip, lines.split("\n")), before):
        if line and not line.startswith(_COMMENTS):
            try:
                _add_line(block, line, number, may_repeat)
            except FormatError as error:
                if warn is None:
                    raise
                warn(str(error))
    return block


def _between_banners(text: str) -> list[str]:
    """Like `_BANNER.split`. A search for the rare stars is quicker than one that stops at every line."""
    pieces, start, searched = [], 0, 0
    while (star := text.find("*", searched)) >= 0:
        banner = _BANNER.match(text, text.rfind("\n", 0, star))
        if banner:
            pieces.append(text[start : banner.start()])
            start = banner.end()
        searched = text.find("\n", star) % (len(text) + 1)  # the line's end, or the text's
    return [*pieces, text[start:]]


def read(text: str, warn: Callable[[str], None], lenient: bool = False) -> list[ads.Ad]:
    """If `lenient`, a line that can't be read is a warning, and costs its ad just that attribute."""
    text = f"\n{text}"
    pieces = _between_banners(text)
    if not (has_banners := len(pieces) > 1):
        pieces = _BLANK.split(text)
    elif (unfinished := pieces.pop()).strip():
        last_banner = text.count("\n") - unfinished.count("\n")
        warn(f"the ad after line {last_banner} has no closing banner yet, and is left out")
    blocks, before = [], 0
    for lines in pieces:
        ad = _at_once(lines)
        block = _line_by_line(lines, before, has_banners, warn if lenient else None) if ad is None else _Block(ad)
        before += (lines.count("\n") if ad is None else len(ad)) + 1
        if block.ad:
            blocks.append(block)
    return [block.ad for block in blocks] if has_banners else _rejoined(blocks)
