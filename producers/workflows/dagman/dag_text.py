"""The lines and words of a DAG file. DAGMan has had two parsers, which differ over both."""

import re
from collections.abc import Iterator

Lines = Iterator[tuple[int, str]]

QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_ESCAPE = re.compile(r"\\(.)")
# A quote that is never closed takes the rest of the line, so that the search for its end runs only once.
_UNCLOSED = r"""["'].*"""
_STRING = re.compile(f"({QUOTED})|{_UNCLOSED}")
_NEW_WORD = re.compile(rf"""(?:[^\s"']++|{QUOTED}|{_UNCLOSED})++""")
# For the old parser a quote counts only at the start of a word, so a node may be called o'brien.
_OLD_WORD = re.compile(r""""[^"]*+"|'[^']*+'|\S++""")


def logical_lines(text: str, new_parser: bool = False) -> Lines:
    """Yield lines, with their numbers, as HTCondor reads them: continued after a backslash, and without comments."""
    held: list[str] = []
    first = 0
    joiner = " " if new_parser else ""
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip()
        if line.startswith("#"):
            continue
        if new_parser and (not line or line.startswith("//")):
            continue
        if not held:
            first = number
        held.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := joiner.join(held).strip():
                yield first, whole
            held.clear()
    if whole := joiner.join(held).strip():
        yield first, whole


def words_of(line: str, new_parser: bool) -> list[str]:
    """Split a line at the spaces outside quotes. The quotes stay, as they do on a node's name."""
    if '"' not in line and "'" not in line:
        return line.split()
    pattern = _NEW_WORD if new_parser else _OLD_WORD
    return pattern.findall(line)


def unquoted(word: str) -> str:
    """Return the name of a file or a folder, or a variable's value, without its quotes and the escapes in them."""

    def content(string: re.Match[str]) -> str:
        closed = string[1]
        return string[0] if closed is None else _ESCAPE.sub(r"\1", closed[1:-1])

    return _STRING.sub(content, word)


def take_description(opener: str, lines: Lines) -> tuple[str, str] | None:
    """Take the submit description that `{` or `@=TAG` opens. Return it, and what follows its end on that line."""
    if not opener.startswith(("{", "@=")):
        return None
    closer = "}" if opener.startswith("{") else f"@{opener[2:]}"
    taken: list[str] = []
    for _, line in lines:
        if line.split(None, 1)[0] == closer:
            return "\n".join(taken), line.removeprefix(closer)
        taken.append(line)
    raise ValueError("the description has no end")
