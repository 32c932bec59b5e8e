"""A definition file's text, and what editors do to it."""

import re

from poolstream.core.text import decode, line_of, odd_character

_STRING_OR_COMMENT = r'"(?:[^"\\]|\\.)*"|(?://|#)[^\n]*|/\*.*?\*/'
_UNSEEN = re.compile(rf"({_STRING_OR_COMMENT})|[\xa0\u2000-\u200b\u202f\u2060\u3000\ufeff]|\x1a\s*\Z", re.DOTALL)


def text_of(data: bytes) -> str:
    """Decode a file. Outside strings and comments, spaces that look like plain ones become plain."""

    def plain_space(match: re.Match[str]) -> str:
        string_or_comment = match[1]
        return string_or_comment or " "

    return _UNSEEN.sub(plain_space, decode(data))


def undecoded_lines(text: str) -> list[int]:
    """Return the lines on which a string has lost a character, as one saved in a Windows code page does."""
    if "\ufffd" not in text:
        return []
    lines = set()
    for match in re.finditer(_STRING_OR_COMMENT, text, re.DOTALL):
        if match[0].startswith('"') and "\ufffd" in match[0]:
            lines.add(line_of(text, match.start()))
    return sorted(lines)


def hint_for(line: str) -> str:
    """Name a character that a line which can't be parsed may owe to an editor."""
    return odd_character(re.sub(_STRING_OR_COMMENT, "", line))
