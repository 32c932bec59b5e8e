"""Bytes to text, and text to a terminal."""

import codecs
import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def decode(data: bytes) -> str:
    """Decode a user's file, with "\\n" for every kind of line end and U+FFFD for each byte that makes no sense."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if utf16 else "utf-8-sig", errors="replace")
    return re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def printable(text: str) -> str:
    """Spell out control characters, so that text from an ad can't drive a terminal or forge a line."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
