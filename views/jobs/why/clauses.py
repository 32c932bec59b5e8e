"""Take an expression's text apart. The pieces keep the user's own spelling and layout."""

import re
from dataclasses import dataclass

from poolstream.core.ads import syntax

LONGEST_SPLIT = 200_000  # characters; a longer expression is one clause
_COMPARISONS = {"==", "!=", "=?=", "=!=", "<", "<=", ">", ">="}
_BELOW_AND = {"||", "?"}
_BELOW_COMPARISONS = {"&&", "|", "^", "&", *_BELOW_AND}
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
_NAME = re.compile(r"\b[A-Za-z_]\w*+(?!\s*\()", re.ASCII)
_EXCLUSION = re.compile(r'((?:TARGET\.)?[A-Z_]\w*) *(?:!=|=!=| isnt) *"([\w.@:/ +-]*)"', re.ASCII | re.IGNORECASE)
_QUOTED_NAME = re.compile(r"'([^'\\]+)'")
_KEYWORDS = {"true", "false", "undefined", "error", "is", "isnt", "my", "target", "other", "currenttime"}


@dataclass(frozen=True)
class Comparison:
    left: str
    operator: str
    right: str


class _Tokens:
    """An expression's tokens. A piece of it is a range of their numbers."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.words: list[str] = []
        self._starts: list[int] = []
        self._closers: dict[int, int] = {}  # of each opening bracket
        opened = []
        parser = syntax.Parser(text)
        while parser.kind != "end":
            if parser.token in ("(", "[", "{"):
                opened.append(len(self.words))
            elif parser.token in (")", "]", "}") and opened:
                self._closers[opened.pop()] = len(self.words)
            self.words.append(parser.token)
            self._starts.append(parser.start)
            parser.advance()
        self._starts.append(len(text))
        self.whole = range(len(self.words))

    def text(self, piece: range) -> str:
        return self._text[self._starts[piece.start] : self._starts[piece.stop]].strip()

    def without_parentheses(self, piece: range) -> range:
        while piece and self.words[piece[0]] == "(" and self._closers.get(piece[0]) == piece[-1]:
            piece = piece[1:-1]
        return piece

    def outermost(self, piece: range, wanted: set[str]) -> list[int]:
        """Return the numbers of the wanted tokens that are in no bracket."""
        found = []
        number = piece.start
        while number < piece.stop:
            if self.words[number] in wanted:
                found.append(number)
            number = self._closers.get(number, number) + 1
        return found


def split_clauses(text: str) -> list[str]:
    """Return the operands of the outermost `&&`, from left to right, looking through parentheses."""
    if len(text) > LONGEST_SPLIT:
        return [text]
    tokens = _Tokens(text)
    clauses = []
    waiting = [tokens.whole]
    while waiting:
        piece = tokens.without_parentheses(waiting.pop())
        ands = tokens.outermost(piece, {"&&"})
        if not ands or tokens.outermost(piece, _BELOW_AND):
            clauses.append(tokens.text(piece))
            continue
        starts = [piece.start, *(number + 1 for number in ands)]
        operands = list(map(range, starts, [*ands, piece.stop]))
        waiting += reversed(operands)
    return clauses


def as_comparison(clause: str) -> Comparison | None:
    """Return the parts of a clause that compares two things."""
    if len(clause) > LONGEST_SPLIT:
        return None
    tokens = _Tokens(clause)
    operators = tokens.outermost(tokens.whole, _COMPARISONS)
    if len(operators) != 1 or tokens.outermost(tokens.whole, _BELOW_COMPARISONS):
        return None
    [number] = operators
    left = tokens.without_parentheses(tokens.whole[:number])
    right = tokens.without_parentheses(tokens.whole[number + 1 :])
    return Comparison(tokens.text(left), tokens.words[number], tokens.text(right))


def attribute_in(text: str, scope: str) -> str | None:
    """Return the name in a text that is just `Name` or `SCOPE.Name`."""
    match = re.fullmatch(rf"(?:{scope}\.)?([A-Za-z_]\w*)", text, re.ASCII | re.IGNORECASE)
    if match is None or match[1].lower() in _KEYWORDS:
        return None
    return match[1]


def as_exclusion(clause: str) -> tuple[str, str] | None:
    """Return the name and the string in a clause such as `Machine != "ep7"`. The name keeps its `TARGET.`."""
    match = _EXCLUSION.fullmatch(clause)
    return (match[1], match[2]) if match else None


def without_strings(text: str) -> str:
    return _STRING.sub('""', text)


def names_in(text: str) -> list[str]:
    """Return the attributes that an expression mentions, in order."""
    code = without_strings(text)
    names = dict.fromkeys(_NAME.findall(code) + _QUOTED_NAME.findall(code))
    return [name for name in names if name.lower() not in _KEYWORDS]


def as_in_submit_file(text: str) -> str:
    """Write a clause as condor_q does, where a backslash in a string stands for itself."""
    return text.replace("\\\\", "\\")
