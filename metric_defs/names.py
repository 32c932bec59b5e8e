"""Names that stand for expressions: `derived.NAME`, and those that a file declares with `Let`."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from poolstream.core.ads.syntax import Node, ParseError, Parser, parse
from poolstream.core.errors import nearest
from poolstream.metric_defs.derived import DERIVED, JOB_SITE
from poolstream.metric_defs.expressions.expression import Expression

_WORD = re.compile(r"[a-z_]\w*", re.ASCII)
_LONGEST = 100_000  # characters: names that each use the one before twice would grow without end


class _NameToken(NamedTuple):
    word: str  # in lower case, and empty for a string
    start: int
    end: int


def _tokens(source: str) -> list[_NameToken]:
    parser = Parser(source)
    tokens = []
    while parser.kind != "end":
        word = "" if parser.kind == "string" else parser.token.lower()
        tokens.append(_NameToken(word, parser.start, parser.start + len(parser.token)))
        parser.advance()
    return tokens


class Names:
    """The names in force while files are read. Those of a `Let` last to the end of its file."""

    def __init__(self, overrides: Mapping[str, str]) -> None:
        """`overrides` are a site's own values, which win over those that are declared."""
        self._overrides = {name.lower(): source for name, source in overrides.items()}
        self.declared = {"JobSite"}
        self._compiled: dict[str, Expression] = {}
        self._built_in: dict[str, str] = {}
        self._sources = self._built_in
        self.declare("JobSite", JOB_SITE)
        for name, source in DERIVED.items():
            self._sources[f"derived.{name}"] = self.expand(source)
        del self._sources["jobsite"]  # in a site's old files, that may be an attribute
        self.derived = {name: Expression.parse(self._sources[f"derived.{name}"]) for name in DERIVED}

    def begin_file(self) -> None:
        self._sources = dict(self._built_in)

    def declare(self, name: str, source: str) -> None:
        self.declared.add(name)
        expanded = self.expand(self._overrides.get(name.lower(), source))
        parse(expanded)
        self._sources[name.lower()] = expanded

    def compiled(self, source: str, node: Node | None = None) -> Expression:
        """Definitions repeat each other's texts. `node` is the source's tree, if the caller has it."""
        if source not in self._compiled:
            self._compiled[source] = Expression(node or parse(source), source)
        return self._compiled[source]

    def expand(self, source: str) -> str:
        """Return the source with each name replaced by its expression. Raise ParseError for an unknown `derived`."""
        mentioned = set(_WORD.findall(source.lower()))
        if mentioned.isdisjoint(self._sources) and "derived" not in mentioned:
            return source
        tokens = _tokens(source)
        padded_words = ["", *(token.word for token in tokens), "", ""]
        # Going backwards keeps the offsets of the tokens that are still to come.
        for index in reversed(range(len(tokens))):
            before, name, after, member = padded_words[index : index + 4]
            last_index = index
            is_derived = name == "derived" and after == "."
            if is_derived:
                name = f"derived.{member}"
                last_index = index + 2
            if name in self._sources and before != "." and after not in ("(", "="):
                head = source[: tokens[index].start]
                tail = source[tokens[last_index].end :]
                source = f"{head}({self._sources[name]}\n){tail}"  # the line break ends any comment
            elif is_derived and before != ".":
                close = nearest(member, DERIVED)
                hint = f"; did you mean derived.{close}?" if close else ""
                raise ParseError(f"there is no {name}{hint}", 0)
            if len(source) > _LONGEST and name in self._sources:
                raise ParseError(f"with its names spelled out, an expression is over {_LONGEST} characters", 0)
        return source
