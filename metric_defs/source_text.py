"""Take an expression's source apart, to show it to its author."""

from collections.abc import Iterator
from typing import NamedTuple

from poolstream.core.ads import syntax
from poolstream.metric_defs.expressions.expression import Expression


class _Token(NamedTuple):
    text: str
    start: int
    end: int
    depth: int  # in brackets of any kind


def _tokens(source: str) -> Iterator[_Token]:
    parser, depth = syntax.Parser(source), 0
    while parser.kind != "end":
        text = parser.token
        if text in ("=?=", "=!=") and source[parser.start] != "=":  # the parser has respelled `is` or `isnt`
            text = source[parser.start : parser.start + (2 if text == "=?=" else 4)]
        depth -= text in (")", "]", "}")
        yield _Token(text, parser.start, parser.start + len(text), depth)
        depth += text in ("(", "[", "{")
        parser.advance()


def one_line(source: str) -> str:
    """Return the source without its comments and line breaks."""
    tokens = list(_tokens(source))
    spaced = [False, *(before.end < token.start for before, token in zip(tokens, tokens[1:]))]  # noqa: RUF007
    return "".join(" " * space + token.text for space, token in zip(spaced, tokens))


def quoted(text: str, quote: str = '"') -> str:
    """Return a string's literal or, between single quotes, any attribute's name."""
    return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote).replace("\n", "\\n") + quote


def _operands(source: str) -> list[str]:
    node, tokens = syntax.parse(source), list(_tokens(source))
    if not (isinstance(node, syntax.OperatorChain) and node.rest[0][0] == "&&"):
        return [source]
    depth = min(token.depth for token in tokens if token.text == "&&")
    operands: list[list[_Token]] = [[]]
    for token in tokens[depth : len(tokens) - depth]:
        if token.text == "&&" and token.depth == depth:
            operands.append([])
        else:
            operands[-1].append(token)
    return [source[some[0].start : some[-1].end] for some in operands]


def clauses(written: str, expanded: str) -> list[tuple[str, str]]:
    """Return the conditions that `&&` joins, each as written and with the names of a `Let` spelled out."""
    ours, theirs = _operands(written), _operands(expanded)
    if len(theirs) == 1:
        return [(one_line(written), expanded)]
    if len(ours) != len(theirs):  # a name that stands for several
        ours = theirs
    return [clause for pair in zip(ours, theirs) for clause in clauses(*pair)]


def renamed(source: str, old: str, new: str) -> str:
    """Replace an attribute, whose name is given in lower case."""
    for token in reversed(list(_tokens(source))):
        if token.text.lower() == old:
            source = source[: token.start] + new + source[token.end :]
    return source


def _path(node: syntax.Node) -> list[str]:
    if isinstance(node, syntax.Select) and (base := _path(node.base)):
        return [*base, node.name]
    return [node.name] if isinstance(node, syntax.Attribute) else []


def _uses(node: syntax.Node, guarded: bool) -> Iterator[tuple[list[str], bool]]:
    if path := _path(node):
        yield path[1:] if path[0].lower() == "my" and path[1:] else path, guarded
        return
    tests = isinstance(node, syntax.Call) and node.function.startswith("is")
    compares = isinstance(node, syntax.OperatorChain) and node.rest[0][0] in ("=?=", "=!=")
    for child in syntax.children(node):
        yield from _uses(child, guarded or tests or compares or isinstance(node, syntax.Fallback))


def references(source: str) -> dict[tuple[str, ...], bool]:
    """Return the attributes that are read, as spelled, each with the fields that are taken from it.

    True means that the expression allows for its being undefined, wherever it is used.
    """
    read, spelled = Expression.parse(source).attributes, dict[str, tuple[str, ...]]()
    found: dict[tuple[str, ...], bool] = {}
    for path, guarded in _uses(syntax.parse(source), False):
        if path[0].lower() in read:
            key = spelled.setdefault(".".join(path).lower(), tuple(path))
            found[key] = guarded and found.get(key, True)
    return found


def members(record: str) -> dict[str, str]:
    """Return the source of each field of a record; nothing, if this is no record as it stands."""
    node = syntax.parse(record)
    return {name: member.text for name, member in node.fields} if isinstance(node, syntax.RecordOf) else {}
