"""`Name = value` lines, as `condor_status -long` prints them and history files hold them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from poolstream.core import ads
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.classad_syntax import ParseError, TooDeep, parse

_ASSIGNMENT = re.compile(r"(?:([^\s='\"]+)|'([^']+)')\s*=\s*(.*)")
_BANNER = re.compile(r"^[ \t]*\*\*\*", re.MULTILINE)
# In this syntax a backslash is itself, except before a quote that is not the last thing on the line.
_PLAIN_BACKSLASH = re.compile(r'\\(?!"(?!$))')


@dataclass
class _Block:
    ad: ads.Ad = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)

    def put(self, name: str, value: Any) -> None:
        self.ad.pop(self.spellings.get(lower := name.lower(), name), None)
        self.ad[name], self.spellings[lower] = value, name

    def fits(self, other: "_Block") -> bool:
        """Two ads of one listing always share a name. Two halves of an ad never do."""
        return self.spellings.keys().isdisjoint(other.spellings)

    def opens(self, following: "_Block", previous: "_Block") -> bool:
        """Between two ads, and fitting both, a fragment goes by the alphabetical order in which the tools print."""
        between_ads = self.fits(following) and not previous.fits(following)
        return between_ads and next(iter(self.spellings)) < next(reversed(previous.spellings))


@lru_cache(maxsize=20000)
def _parsed(source: str) -> Any:
    source = _PLAIN_BACKSLASH.sub(r"\\\\", source)
    try:
        return ads.from_syntax(parse(source), source)
    except TooDeep:  # valid for HTCondor: it costs that attribute alone, when something evaluates it
        return ads.EXPRESSION + source


def read_value(source: str) -> Any:
    if source.isdigit() and source.isascii() and len(source) < 19:
        return int(source)
    text = source[1:-1]
    if len(source) > 1 and source[0] == source[-1] == '"' and '"' not in text and "\0" not in text:
        return text
    return _parsed(source)


def _add_line(block: _Block, line: str, number: int, may_repeat: bool) -> None:
    match = _ASSIGNMENT.fullmatch(line)
    if not match:
        raise FormatError(number, f"expected `Name = value`, found {line[:60]!r}")
    name = match[1] or match[2]
    if not may_repeat and name.lower() in ("mytype", "name") and name.lower() in block.spellings:
        raise FormatError(number, f"a second {name} in one ad: a blank line must come between two ads")
    try:
        block.put(name, read_value(match[3]))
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


def read(text: str, warn: Callable[[str], None], lenient: bool = False) -> list[ads.Ad]:
    """If `lenient`, a line that can't be read is a warning, and costs its ad just that attribute."""
    has_banners = bool(_BANNER.search(text))
    lines = text.split("\n")
    blocks, block = [], _Block()
    if has_banners:
        last_banner = max(n for n, line in enumerate(lines) if _BANNER.match(line))
        if any(line.strip() for line in lines[last_banner + 1 :]):
            warn(f"the ad after line {last_banner + 1} has no closing banner yet, and is left out")
        del lines[last_banner + 1 :]
    for number, line in enumerate([*map(str.strip, lines), ""], 1):
        if line.startswith("***") if has_banners else not line:
            if block.ad:
                blocks.append(block)
                block = _Block()
        elif line and not line.startswith(("#", "--", "//")):  # condor_q heads each schedd's jobs with "--"
            try:
                _add_line(block, line, number, may_repeat=has_banners)
            except FormatError as error:
                if not lenient:
                    raise
                warn(str(error))
    return [block.ad for block in blocks] if has_banners else _rejoined(blocks)
