"""`Name = value` lines, as `condor_status -long` prints them and history files hold them."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, pairwise, repeat
from typing import Any

from poolstream.core.adfiles import long_as_json
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.adfiles.long_values import read_value
from poolstream.core.ads import Ad
from poolstream.core.ads.syntax import ParseError

# A name is bare or in single quotes. U+FEFF is invisible, and would make a bare name another one unnoticed.
_ASSIGNMENT = re.compile(r"(?:([^\s='\"\ufeff]+)|'([^']+)')\s*=\s*(.*)")
_COMMENTS = ("#", "--", "//")  # condor_q heads each schedd's jobs with "--"
# These begin with the line break before the line, which a search finds much sooner than a `^`.
_BANNER = re.compile(r"\n[^\S\n]*+(\*\*\*.*)")
_EPOCH_BANNER = re.compile(
    r"""\*\*\*\ (?:(?P<type>[A-Z]+)\ )? ClusterId=\d+\ ProcId=\d+\ RunInstanceId=\d+
    \ Owner="(?P<owner>[^"]*)"\ CurrentTime=(?P<time>\d{1,12})""",
    re.VERBOSE,
)
_BLANK = re.compile(r"\n[^\S\n]*+(?![^\n])")
_ONCE_IN_AN_AD = ("mytype", "name")


class _Block:
    """The attributes between two separators: an ad, or a fragment of one."""

    def __init__(self, ad: Ad) -> None:
        self.ad = ad

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Each name as the ad has it, by its lower case."""
        return {name.lower(): name for name in self.ad}

    def put(self, name: str, value: Any) -> None:
        """Set an attribute, replacing one of that name in any letter case."""
        lower_name = name.lower()
        if lower_name in self.spellings:
            del self.ad[self.spellings[lower_name]]
        self.ad[name] = value
        self.spellings[lower_name] = name

    def could_join(self, other: "_Block") -> bool:
        """Return whether both may be parts of one ad. Two ads of one listing always share a name."""
        if not self.ad.keys().isdisjoint(other.ad):  # the usual case, which needs no names in lower case
            return False
        return self.spellings.keys().isdisjoint(other.spellings)


def _begins_an_ad(block: _Block, previous: _Block, following: _Block | None) -> bool:
    if not previous.could_join(block):
        return True
    if following is None or not block.could_join(following) or previous.could_join(following):
        return False
    # The fragment lies between two ads and could join either. The tools print names in alphabetical order.
    first_name = next(iter(block.spellings))
    last_name_before = next(reversed(previous.spellings))
    return first_name < last_name_before


def _rejoined(blocks: Iterator[_Block]) -> Iterator[_Block]:
    """Mend ads that a stray blank line has cut in two."""
    whole = next(blocks, None)
    if whole is None:
        return
    for block, following in pairwise(chain(blocks, [None])):
        assert block is not None
        if _begins_an_ad(block, whole, following):
            yield whole
            whole = block
        else:
            for name, value in block.ad.items():
                whole.put(name, value)
    yield whole


def _add_line(block: _Block, line: str, number: int, may_repeat: bool, lenient: bool) -> None:
    match = _ASSIGNMENT.fullmatch(line)
    if not match:
        raise FormatError(number, f"expected `Name = value`, found {line[:60]!r}")
    bare_name, quoted_name, source = match.groups()
    name = bare_name or quoted_name
    if not may_repeat and name.lower() in _ONCE_IN_AN_AD and name.lower() in block.spellings:
        raise FormatError(number, f"a second {name} in one ad: a blank line must come between two ads")
    try:
        block.put(name, read_value(source, lenient))
    except ParseError as error:
        raise FormatError(number, f"in the value of {name}: {error}") from None


def _line_by_line(lines: str, first_number: int, may_repeat: bool, warn: Callable[[str], None] | None) -> _Block:
    """Read one block. A bad line is passed to `warn`, or raises FormatError if there is no `warn`."""
    block = _Block({})
    for number, raw_line in enumerate(lines.split("\n"), first_number):
        line = raw_line.strip()
        if not line or line.startswith(_COMMENTS):
            continue
        try:
            _add_line(block, line, number, may_repeat, lenient=warn is not None)
        except FormatError as error:
            if warn is None:
                raise
            warn(str(error))
    return block


def _add_from_banner(block: _Block, banner: str) -> None:
    """An epoch history has several types of record, and before HTCondor 24 only the banner says which one is which."""
    if match := _EPOCH_BANNER.match(banner):
        block.put("EpochAdType", match["type"] or "EPOCH")
        block.put("EpochWriteDate", int(match["time"]))
        if "owner" not in block.spellings:
            block.put("Owner", match["owner"])


def _between_blank_lines(texts: Iterable[str]) -> Iterator[tuple[str, str]]:
    unfinished = ""
    for text in texts:
        *pieces, unfinished = _BLANK.split(unfinished + text)
        yield from zip(pieces, repeat(""))
    yield unfinished, ""


def _before_banners(texts: Iterable[str], warn: Callable[[str], None]) -> Iterator[tuple[str, str]]:
    unfinished = ""
    line_count = 0
    for text in texts:
        line_count += text.count("\n")
        *pieces_and_banners, unfinished = _BANNER.split(unfinished + text)
        yield from zip(pieces_and_banners[::2], pieces_and_banners[1::2])
    if unfinished.strip():
        last_banner = line_count - unfinished.count("\n")
        warn(f"the ad after line {last_banner} has no closing banner yet, and is left out")


def _blocks(
    pieces: Iterable[tuple[str, str]], has_banners: bool, warn: Callable[[str], None], lenient: bool
) -> Iterator[_Block]:
    """`pieces` are each block's lines, and the banner after them."""
    separator_line = 0  # the number of the line before the piece
    for lines, banner in pieces:
        ad = long_as_json.read_ad(lines, lenient)
        if ad is None:
            block = _line_by_line(lines, separator_line, may_repeat=has_banners, warn=warn if lenient else None)
            separator_line += lines.count("\n") + 1
        else:
            block = _Block(ad)
            separator_line += len(ad) + 1
        if block.ad:
            _add_from_banner(block, banner)
            yield block


def stream(first: str, later: Iterable[str], warn: Callable[[str], None], lenient: bool = False) -> Iterator[Ad]:
    """Like `read`, for a text in parts. Each later one begins with a line break."""
    later = iter(later)
    start = "\n" + first  # so that the first line, too, has a line break before it
    while not (_BANNER.search(start) or _BLANK.search(start.strip())) and (more := next(later, None)) is not None:
        start += more
    texts = chain([start], later)
    if _BANNER.search(start):
        blocks = _blocks(_before_banners(texts, warn), True, warn, lenient)
    else:
        blocks = _rejoined(_blocks(_between_blank_lines(texts), False, warn, lenient))
    return (block.ad for block in blocks)


def read(text: str, warn: Callable[[str], None], lenient: bool = False) -> list[Ad]:
    """Return the ads in the text. Banners end them if there are any, and otherwise blank lines separate them.

    If `lenient`, a line that can't be read is a warning, and costs its ad just that attribute. A long
    expression is then taken unchecked, and is `error` if it is invalid.
    """
    return list(stream(text, (), warn, lenient))
