"""Bytes to text, and text to a terminal or a spreadsheet."""

import codecs
import re
import unicodedata
from collections.abc import Container

# A cell that is longer than these does not widen its column. It pushes the rest of its own row along.
_WIDEST_TEXT = 140
_WIDEST_NUMBER = 20
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_LOOKALIKES = dict.fromkeys("\u201c\u201d\u201e\u2018\u2019\xab\xbb", '"') | dict.fromkeys("\u2013\u2014\u2212", "-")


def decode(data: bytes) -> str:
    """Decode a user's file, with "\\n" for every kind of line end and U+FFFD for each byte that makes no sense."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    if "\r" not in text:
        return text
    return re.sub(r"\r+\n|\r", "\n", text)  # a file that was converted twice ends its lines in \r\r\n


def odd_character(bare: str) -> str:
    """Return a remark on what an editor may have put in a line, given without its strings and comments."""
    match = re.search(r"[^ -~\t]", bare)
    if match is None:
        return ""
    odd = match[0]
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
    """Make text safe for a CSV cell. A spreadsheet would run a name that begins like a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def table(heading: list[str], rows: list[list[str]], right: Container[int] = ()) -> str:
    """Lay out text in columns. Those whose numbers are in `right` are aligned to the right.

    This does not use rich's tables, which are far too slow for the tens of thousands of rows that `eval` can print.
    """
    lines: list[list[str]] = [[] for _ in range(len(rows) + 1)]
    for number, column in enumerate(zip(heading, *rows)):
        widest = _WIDEST_NUMBER if number in right else _WIDEST_TEXT
        align = str.rjust if number in right else str.ljust
        width = max((len(cell) for cell in column if len(cell) <= widest), default=0)
        for line, cell in zip(lines, column):
            line.append(align(cell, width))
    return "".join("  ".join(line).rstrip() + "\n" for line in lines)
