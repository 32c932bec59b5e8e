"""A definition file's text, and what editors do to it."""

import re

from poolstream.core.text import decode, odd_character

# Whole files that are something else. Each would give a fault for every few lines.
_OTHER_FILES = {
    r"PK\x03\x04|\{\\rtf|%PDF-": "this is a word processor's document or an archive; save it as plain text",
    r"\x1f\ufffd\x08": "this is gzip data; unpack it first",
    r"(?s).?\0.\0": "this is binary, or UTF-16 with no byte order mark; save it as UTF-8",
    r"(?ms).*^\[\[test\]\]": "this is a file for `poolstream defs test`; keep it out of the definitions' folder",
    r"\[\.ShellClassInfo\]": "this is Windows' own file about the folder; remove it",
}
_STRING_OR_COMMENT = r'"(?:[^"\\]|\\.)*"|(?://|#)[^\n]*|/\*.*?\*/'
_UNSEEN = re.compile(rf"({_STRING_OR_COMMENT})|[\xa0\u2000-\u200b\u202f\u2060\u3000\ufeff]|\x1a\s*\Z", re.DOTALL)


def text_of(data: bytes) -> str:
    """Raise ValueError for a file of another kind. Spaces that can't be told from plain ones become plain."""
    text = decode(data)
    for start, problem in _OTHER_FILES.items():
        if re.match(start, text):
            raise ValueError(problem)
    return _UNSEEN.sub(lambda match: match[1] or " ", text)


def undecoded_lines(text: str) -> list[int]:
    """Return the lines on which a string has lost a character, as one saved in a Windows code page does."""
    strings = (m for m in re.finditer(_STRING_OR_COMMENT, text, re.DOTALL) if m[0][0] == '"' and "\ufffd" in m[0])
    return sorted({text.count("\n", 0, match.start()) + 1 for match in strings}) if "\ufffd" in text else []


def hint_for(line: str) -> str:
    """Name a character that a line which can't be parsed may owe to an editor."""
    return odd_character(re.sub(_STRING_OR_COMMENT, "", line))
