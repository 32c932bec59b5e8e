"""Bytes to text, and text to a terminal or a spreadsheet."""

import codecs
import re
import unicodedata
from collections.abc import Container

_WIDEST, _WIDEST_NUMBER = 140, 20  # a longer cell pushes its own row along, and no other
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_LOOKALIKES = dict.fromkeys("\u201c\u201d\u201e\u2018\u2019\xab\xbb", '"') | dict.fromkeys("\u2013\u2014\u2212", "-")


def decode(data: bytes) -> str:
    """Decode a user's file, with "\\n" for every kind of line end and U+FFFD for each byte that makes no sense."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if utf16 else "utf-8-sig", errors="replace")
    return re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text


def odd_character(bare: str) -> str:
    """Return a remark on what an editor may have put in a line, given without its strings and comments."""
    odd = next((c for c in bare if not (" " <= c <= "~" or c == "\t")), None)
    if odd is None:
        return ""
    if odd == "\ufffd":
        return "; the line has a byte that is not UTF-8, so save the file as UTF-8"
    remedy = f"type a plain {_LOOKALIKES[odd]}" if odd in _LOOKALIKES else "remove it"
    return f"; the line has a {unicodedata.name(odd, 'control character').lower()} (U+{ord(odd):04X}): {remedy}"


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def printable(text: str) -> str:
    """Spell out control characters, so that text from an ad can't drive a terminal or forge a line."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_cell(text: str) -> str:
    """A spreadsheet would run a name that begins like a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def table(heading: list[str], rows: list[list[str]], right: Container[int] = ()) -> str:
    """Lay out text in columns. Those whose numbers are in `right` are aligned to the right."""
    lines: list[list[str]] = [[] for _ in range(len(rows) + 1)]
    for number, column in enumerate(zip(heading, *rows)):
        widest, align = (_WIDEST_NUMBER, str.rjust) if number in right else (_WIDEST, str.ljust)
        width = max((len(cell) for cell in column if len(cell) <= widest), default=0)
        for line, cell in zip(lines, column):
            line.append(align(cell, width))
    return "".join("  ".join(line).rstrip() + "\n" for line in lines)
