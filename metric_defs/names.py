"""Names that stand for expressions: `derived.NAME`, and those that a file declares with `Let`."""

import re
from collections.abc import Mapping

from poolstream.core.ads.syntax import Node, ParseError, Parser, parse
from poolstream.core.errors import nearest
from poolstream.metric_defs.derived import DERIVED, JOB_SITE
from poolstream.metric_defs.expressions.expression import Expression

_WORD = re.compile(r"[a-z_]\w*", re.ASCII)
_LONGEST = 100_000  # characters: names that each use the one before twice would grow without end


class Names:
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
        if (found := set(_WORD.findall(source.lower()))).isdisjoint(self._sources) and "derived" not in found:
            return source
        parser, tokens = Parser(source), []
        while parser.kind != "end":
            tokens.append((parser.token.lower() if parser.kind != "string" else "", parser.start, parser.token))
            parser.advance()
        words = ["", *(word for word, _, _ in tokens), "", "", ""]
        for index in reversed(range(len(tokens))):
            before, word, after, then = words[index : index + 4]
            name, last = (f"derived.{then}", index + 2) if (word, after) == ("derived", ".") else (word, index)
            if name in self._sources and before != "." and after not in ("(", "="):
                end = tokens[last][1] + len(tokens[last][2])
                source = f"{source[: tokens[index][1]]}({self._sources[name]}\n){source[end:]}"
            elif name != word and before != ".":
                close = nearest(then, DERIVED)
                raise ParseError(f"there is no {name}" + f"; did you mean derived.{close}?" * bool(close), 0)
            if len(source) > _LONGEST and name in self._sources:
                raise ParseError(f"with its names spelled out, an expression is over {_LONGEST} characters", 0)
        return source
