"""Names that stand for expressions: `derived.NAME`, and those that a file declares with `Let`."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from poolstream.core.ads.syntax import Node, ParseError, Parser, parse
from poolstream.core.errors import SetupError, nearest
from poolstream.metric_defs.derived import GROUPS, OWN_SCHEDDS, OWN_SOURCES, REPLACED_BY, SETTINGS, derived_sources
from poolstream.metric_defs.expressions.expression import Expression

_WORD = re.compile(r"[a-z_]\w*", re.ASCII)
_LISTED = re.compile(r"[\w.@-]{1,100}", re.ASCII)
_LONGEST_LIST = 15_000  # characters; its names are spelled out in several expressions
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


def _replaced(source: str, first: _NameToken, last: _NameToken, expression: str) -> str:
    source = f"{source[: first.start]}({expression}\n){source[last.end :]}"  # the line break ends any comment
    if len(source) > _LONGEST:
        raise ParseError(f"with its names spelled out, an expression is over {_LONGEST} characters", 0)
    return source


def _with_lets(source: str, lets: Mapping[str, str]) -> str:
    if set(_WORD.findall(source.lower())).isdisjoint(lets):
        return source
    tokens = _tokens(source)
    padded_words = ["", *(token.word for token in tokens), ""]
    # Going backwards keeps the offsets of the tokens that are still to come.
    for index in reversed(range(len(tokens))):
        before, name, after = padded_words[index : index + 3]
        is_derived = name == "derived" and after == "."
        if name in lets and before != "." and after not in ("(", "=") and not is_derived:
            source = _replaced(source, tokens[index], tokens[index], lets[name])
    return source


def _with_derived(source: str, derived: Mapping[str, str]) -> str:
    if "derived" not in source.lower():
        return source
    tokens = _tokens(source)
    padded_words = ["", *(token.word for token in tokens), "", ""]
    for index in reversed(range(len(tokens))):
        before, name, after, member = padded_words[index : index + 4]
        if name != "derived" or after != "." or before == ".":
            continue
        if member not in derived:
            close = nearest(member, derived)
            hint = f"; did you mean derived.{close}?" if close else ""
            raise ParseError(f"there is no derived.{member}{hint}", 0)
        source = _replaced(source, tokens[index], tokens[index + 2], derived[member])
    return source


@contextmanager
def _blaming(setting: str) -> Iterator[None]:
    try:
        yield
    except ParseError as error:
        raise SetupError(f"definitions.let.{setting}: {error}") from None


_parsed = lru_cache(maxsize=100)(Expression.parse)


class Names:
    """The names in force while files are read. Those of a `Let` last to the end of its file."""

    def __init__(self, overrides: Mapping[str, str]) -> None:
        """`overrides` are a site's own values, which win over the declared ones. Raise SetupError for a bad one."""
        self._overrides = {name.lower(): source for name, source in overrides.items()}
        self.declared = {GROUPS, OWN_SCHEDDS, *REPLACED_BY.values()}
        self._compiled: dict[str, Expression] = {}
        self._lets: dict[str, str] = {}  # in these, `derived.NAME` is not spelled out: it depends on the definition
        self._derived: dict[str, str] = {}
        self._own_derived: dict[str, dict[str, str]] = {}  # by kind of document
        self.derived: dict[str, Expression] = {}  # by NAME, or KIND.NAME for a kind that has its own
        sources = derived_sources(self._listed(GROUPS), self._listed(OWN_SCHEDDS))
        for name, source in SETTINGS.items():
            with _blaming(name):
                self.declare(name, source)
        for name, source in sources.items():
            self._derive(name, source)
        for kind, own_sources in OWN_SOURCES.items():
            self._derive_own(kind, own_sources)
        self._settings = dict(self._lets)

    def _listed(self, setting: str) -> list[str]:
        """Return the names in a setting, which is a list of strings or one string."""
        with _blaming(setting):
            value = Expression.parse(self._overrides.get(setting.lower(), "{}")).of({})
        names = value.replace(",", " ").split() if type(value) is str else value
        if type(names) is not list or not all(type(name) is str and _LISTED.fullmatch(name) for name in names):
            wanted = """a list of names of letters, digits, '.', '_', '-' and '@', as in ["a", "b.c"]"""
            raise SetupError(f"definitions.let.{setting}: must be {wanted}")
        if len(", ".join(names)) > _LONGEST_LIST:
            raise SetupError(f"definitions.let.{setting}: the list is over the limit of {_LONGEST_LIST} characters")
        return list({name.lower(): name for name in names}.values())

    def _derive(self, name: str, source: str) -> None:
        self._derived[name] = self.expand(source)
        setting = REPLACED_BY.get(name, "")
        if setting.lower() in self._overrides:
            with _blaming(setting):
                self._derived[name] = self.expand(self._overrides[setting.lower()])
        self.derived[name] = _parsed(self._derived[name])

    def _derive_own(self, kind: str, sources: Mapping[str, str]) -> None:
        self._own_derived[kind] = {name: self.expand(source) for name, source in sources.items()}
        for name, source in self._own_derived[kind].items():
            self.derived[f"{kind}.{name}"] = _parsed(source)

    def begin_file(self, is_pack: bool = False) -> None:
        """In a site's own files, a setting's name may be an attribute."""
        self._lets = dict(self._settings) if is_pack else {}

    def declare(self, name: str, source: str) -> None:
        self.declared.add(name)
        expanded = _with_lets(self._overrides.get(name.lower(), source), self._lets)
        of_any_kind = ChainMap(self._derived, *self._own_derived.values())
        parse(_with_derived(expanded, of_any_kind))
        self._lets[name.lower()] = expanded

    def compiled(self, source: str, node: Node | None = None) -> Expression:
        """Definitions repeat each other's texts. `node` is the source's tree, if the caller has it."""
        if source not in self._compiled:
            self._compiled[source] = Expression(node or parse(source), source)
        return self._compiled[source]

    def expand(self, source: str, kind: str = "") -> str:
        """Return the source with each name replaced by its expression. Raise ParseError for an unknown `derived`.

        `kind` is the kind of document that the ads give for which the source is meant.
        """
        return _with_derived(_with_lets(source, self._lets), self._own_derived.get(kind, self._derived))
