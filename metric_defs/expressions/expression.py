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
        self.node = node
        self.source = source
        self.evaluate = compile_node(node)
        self.key = _tokens(source)
        self._memory: dict[Any, Value] = {}

        nodes = syntax.walk(node)
        calls = [part for part in nodes if isinstance(part, syntax.Call)]
        selects = [part for part in nodes if isinstance(part, syntax.Select)]
        functions = {call.function for call in calls}
        bare_names = [part.name.lower() for part in nodes if isinstance(part, syntax.Attribute)]
        scoped_names = [select.name.lower() for select in selects if _is_scope(select.base)]  # as in MY.Cpus
        names = frozenset(bare_names + scoped_names)

        self.unknown_functions = sorted(functions - FUNCTIONS)
        self.spelled = [part.name for part in nodes if isinstance(part, syntax.Attribute | syntax.Select)]
        # The attributes that it may read; with `reads_any`, it makes up names and may read others too.
        self.attributes = names - SCOPE_NAMES - {"currenttime", "target"}
        scope_mentions = [name for name in bare_names if name in SCOPE_NAMES]
        uses_whole_scope = len(scope_mentions) > len(scoped_names)
        self.reads_any = uses_whole_scope or "eval" in functions
        self.is_constant = not self.attributes and not self.reads_any
        # Whether the values of its attributes, and the time, decide its own.
        selects_from_record = len(selects) > len(scoped_names)
        self.by_value = not (self.reads_any or selects_from_record or functions & _READ_AS_WRITTEN)
        reads_time = "currenttime" in names or any(not call.arguments for call in calls)
        self.is_worth_remembering = bool(calls) and not reads_time

        self.pieces = _pieces(node)  # of the text that it gives, with None for each that depends on the ad
        self.literal: Value = node.value if isinstance(node, syntax.Literal) else None
        is_one_attribute = isinstance(node, syntax.Attribute) and self.attributes
        self.attribute = bare_names[0] if is_one_attribute else None

    @classmethod
    def parse(cls, source: str) -> "Expression":
        return cls(syntax.parse(source), source)

    @cached_property
    def identity(self) -> str:
        return repr(self.node)

    @cached_property
    def operands(self) -> list["Expression"]:
        """Its parts, if it can be evaluated over columns."""
        if self.reads_any or not _works_on_columns(self.node):
            return []
        return [Expression(part, "") for part in syntax.children(self.node)]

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


def parse_ad_expression(source: str) -> Expression | None:
    """Return an ad's own expression, to see what it reads, if it is short and valid."""
    return _parsed(source) if len(source) < 1000 else None


def _works_on_columns(node: syntax.Node) -> bool:
    if isinstance(node, syntax.Call):
        return (node.function, len(node.arguments)) in _OVER_COLUMNS
    return isinstance(node, syntax.OperatorChain | syntax.Conditional | syntax.Fallback | syntax.Unary)


def _pieces(node: syntax.Node) -> list[str | None]:
    if isinstance(node, syntax.Call) and node.function == "strcat":
        pieces = []
        for argument in node.arguments:
            pieces += _pieces(argument)
        return pieces
    if isinstance(node, syntax.Literal) and type(node.value) is str:
        return [node.value]
    return [None]


def _is_scope(node: syntax.Node) -> bool:
    return isinstance(node, syntax.Attribute) and node.name.lower() in SCOPE_NAMES


def _tokens(source: str) -> str:
    parser = syntax.Parser(source)
    tokens = []
    while parser.kind != "end":
        tokens.append(parser.token.lower() if parser.kind == "name" else parser.token)
        parser.advance()
    return " ".join(tokens)
