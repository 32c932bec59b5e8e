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
    parser = syntax.Parser(source)
    depth = 0
    while parser.kind != "end":
        text = parser.token
        if text in ("=?=", "=!=") and source[parser.start] != "=":  # the parser has respelled `is` or `isnt`
            word = "is" if text == "=?=" else "isnt"
            text = source[parser.start : parser.start + len(word)]
        if text in (")", "]", "}"):
            depth -= 1
        yield _Token(text, parser.start, parser.start + len(text), depth)
        if text in ("(", "[", "{"):
            depth += 1
        parser.advance()


def one_line(source: str) -> str:
    """Return the source without its comments and line breaks."""
    pieces: list[str] = []
    previous_end = 0
    for token in _tokens(source):
        if pieces and previous_end < token.start:
            pieces.append(" ")
        pieces.append(token.text)
        previous_end = token.end
    return "".join(pieces)


def quoted(text: str, quote: str = '"') -> str:
    """Return a string's literal or, between single quotes, any attribute's name."""
    return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote).replace("\n", "\\n") + quote


def _operands(source: str) -> list[str]:
    """Split the source at its outermost `&&`s."""
    node = syntax.parse(source)
    tokens = list(_tokens(source))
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
    written_operands = _operands(written)
    expanded_operands = _operands(expanded)
    if len(expanded_operands) == 1:
        return [(one_line(written), expanded)]
    if len(written_operands) != len(expanded_operands):  # a name that stands for several
        written_operands = expanded_operands
    found = []
    for written_operand, expanded_operand in zip(written_operands, expanded_operands):
        found += clauses(written_operand, expanded_operand)
    return found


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
        if len(path) > 1 and path[0].lower() == "my":
            path = path[1:]
        yield path, guarded
        return
    tests = isinstance(node, syntax.Call) and node.function.startswith("is")
    compares = isinstance(node, syntax.OperatorChain) and node.rest[0][0] in ("=?=", "=!=")
    for child in syntax.children(node):
        yield from _uses(child, guarded or tests or compares or isinstance(node, syntax.Fallback))


def references(source: str) -> dict[tuple[str, ...], bool]:
    """Return the attributes that are read, as spelled, each with the fields that are taken from it.

    True means that the expression allows for its being undefined, wherever it is used.
    """
    read = Expression.parse(source).attributes
    spelled: dict[str, tuple[str, ...]] = {}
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
