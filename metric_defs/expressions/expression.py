"""An expression of a definition or a config, compiled once."""

from functools import cached_property, lru_cache
from typing import Any

from poolstream.core.ads import Ad, syntax
from poolstream.core.ads.syntax import ERROR
from poolstream.metric_defs.expressions.evaluator import FUNCTIONS, SCOPE_NAMES, compile_node
from poolstream.metric_defs.expressions.values import Context, LimitExceeded, Scope, Value, spellings_of

_READ_AS_WRITTEN = {"unparse", "unresolved", "evalineachcontext", "countmatches"}
_OVER_COLUMNS = {("ifthenelse", 3), ("isundefined", 1), ("int", 1), ("real", 1)}
_MOST_REMEMBERED = 20_000


class Expression:
    """Two expressions with the same `key` differ only in layout and comments."""

    def __init__(self, node: syntax.Node, source: str) -> None:
        self.node, self.source = node, source
        self.evaluate = compile_node(node)
        self.key = _tokens(source)
        nodes = syntax.walk(node)
        calls = [n for n in nodes if isinstance(n, syntax.Call)]
        self.unknown_functions = sorted({call.function for call in calls} - FUNCTIONS)
        self.spelled = [n.name for n in nodes if isinstance(n, syntax.Attribute | syntax.Select)]
        names = [n.name.lower() for n in nodes if isinstance(n, syntax.Attribute)]
        selected = [n.name.lower() for n in nodes if isinstance(n, syntax.Select) and _is_scope(n.base)]
        # The attributes that it may read; with `reads_any`, it makes up names and may read others too.
        self.attributes = frozenset(names + selected) - SCOPE_NAMES - {"currenttime", "target"}
        whole_scopes = sum(name in SCOPE_NAMES for name in names) > len(selected)
        self.reads_any = whole_scopes or any(call.function == "eval" for call in calls)
        self.is_constant = not self.attributes and not self.reads_any
        # Whether the values of its attributes, and the time, decide its own.
        selects = sum(isinstance(n, syntax.Select) for n in nodes) > len(selected)
        self.by_value = not (self.reads_any or selects or any(call.function in _READ_AS_WRITTEN for call in calls))
        timed = "currenttime" in names + selected or not all(call.arguments for call in calls)
        self.is_worth_remembering = bool(calls) and not timed
        self._memory: dict[Any, Value] = {}
        self.pieces = _pieces(node)  # of the text that it gives, with None for each that depends on the ad
        self.literal: Value = node.value if isinstance(node, syntax.Literal) else None
        plain = isinstance(node, syntax.Attribute) and self.attributes
        self.attribute = names[0] if plain else None  # where the expression is just that

    @classmethod
    def parse(cls, source: str) -> "Expression":
        return cls(syntax.parse(source), source)

    @cached_property
    def identity(self) -> str:
        return repr(self.node)

    @cached_property
    def operands(self) -> list["Expression"]:
        """Its parts, if it can be evaluated over columns."""
        node = self.node
        splits = isinstance(node, syntax.OperatorChain | syntax.Conditional | syntax.Fallback | syntax.Unary) or (
            isinstance(node, syntax.Call) and (node.function, len(node.arguments)) in _OVER_COLUMNS
        )
        return [Expression(part, "") for part in syntax.children(node)] if splits and not self.reads_any else []

    def memory(self) -> dict[Any, Value]:
        """Return its values so far, by its attributes' strings. Names come again in each snapshot."""
        if len(self._memory) > _MOST_REMEMBERED:
            self._memory = {}
        return self._memory

    def of(self, ad: Ad, now: int = 0) -> Value:
        """Evaluate for one ad. AdTable is the way to do it for many."""
        try:
            return self.evaluate(Scope(ad, spellings_of(ad), None, Context(now)))
        except LimitExceeded:
            return ERROR


@lru_cache(maxsize=1000)
def _parsed(source: str) -> Expression | None:
    try:
        return Expression.parse(source)
    except syntax.ParseError:
        return None


def of_an_ad(source: str) -> Expression | None:
    """Return an ad's own expression, to see what it reads, if it is short and valid."""
    return _parsed(source) if len(source) < 1000 else None


def _pieces(node: syntax.Node) -> list[str | None]:
    if isinstance(node, syntax.Call) and node.function == "strcat":
        return [piece for argument in node.arguments for piece in _pieces(argument)]
    return [node.value if isinstance(node, syntax.Literal) and type(node.value) is str else None]


def _is_scope(node: syntax.Node) -> bool:
    return isinstance(node, syntax.Attribute) and node.name.lower() in SCOPE_NAMES


def _tokens(source: str) -> str:
    parser, tokens = syntax.Parser(source), []
    while parser.kind != "end":
        tokens.append(parser.token.lower() if parser.kind == "name" else parser.token)
        parser.advance()
    return " ".join(tokens)
