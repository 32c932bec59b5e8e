"""Names that stand for expressions: `derived.NAME`, and those that a file declares with `Let`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from poolstream.core.ads.syntax import Node, ParseError, Parser, parse
from poolstream.core.errors import SetupError, nearest
from poolstream.metric_defs.derived import GROUPS, OWN_SCHEDDS, REPLACED_BY, SETTINGS, derived_sources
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
        self._sources: dict[str, str] = {}
        self.derived: dict[str, Expression] = {}
        sources = derived_sources(self._listed(GROUPS), self._listed(OWN_SCHEDDS))
        self._derived_names = list(sources)
        for name, source in SETTINGS.items():
            with _blaming(name):
                self.declare(name, source)
        for name, source in sources.items():
            self._derive(name, source)
        self._for_packs = dict(self._sources)
        # In a site's own files, a setting's name may be an attribute.
        self._for_own_files = {name: source for name, source in self._sources.items() if name.startswith("derived.")}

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
        key = f"derived.{name}"
        self._sources[key] = self.expand(source)
        setting = REPLACED_BY.get(name, "")
        if setting.lower() in self._overrides:
            with _blaming(setting):
                self._sources[key] = self.expand(self._overrides[setting.lower()])
        self.derived[name] = _parsed(self._sources[key])

    def begin_file(self, is_pack: bool = False) -> None:
        self._sources = dict(self._for_packs if is_pack else self._for_own_files)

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
                close = nearest(member, self._derived_names)
                hint = f"; did you mean derived.{close}?" if close else ""
                raise ParseError(f"there is no {name}{hint}", 0)
            if len(source) > _LONGEST and name in self._sources:
                raise ParseError(f"with its names spelled out, an expression is over {_LONGEST} characters", 0)
        return source
