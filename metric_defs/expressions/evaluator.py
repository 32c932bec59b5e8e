"""Turn an expression's tree into a function of a scope. Names and control flow are here; values are the library's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from poolstream.core import ads
from poolstream.core.ads import syntax
from poolstream.core.ads.syntax import ERROR, Node
from poolstream.metric_defs.expressions import budgets, library, operators
from poolstream.metric_defs.expressions.operators import truth
from poolstream.metric_defs.expressions.values import (
    MAX_REFERENCE_DEPTH,
    CircularMatch,
    Context,
    LimitExceeded,
    Scope,
    Value,
)

Evaluator = Callable[[Scope], Value]
SCOPE_NAMES = frozenset({"my", "self", "parent", "root", "toplevel"})
_TARGET_NAMES = frozenset({"target", "other"})  # undefined outside a match
# Without arguments these functions would read the clock. They get the snapshot's time instead.
_AS_OF_NOW = {
    "time": "CurrentTime",
    "currenttime": "absTime(CurrentTime)",
    "abstime": "absTime(CurrentTime)",
    "formattime": "formatTime(CurrentTime)",
    "daytime": "relTime(CurrentTime % 86400)",
    "timezoneoffset": "relTime(0)",
}
_SPECIAL = {"ifthenelse", "eval", "debug", "unparse", "unresolved", "evalineachcontext", "countmatches"}
_STEPS_PER_REFERENCE = 6  # to an attribute that holds an expression
_STEPS_PER_LIST = 20
_STEPS_PER_ITEM = 5  # of a list that an ad holds; a document converts each one too
_NOT_FOUND = object()  # None would be an attribute that holds `undefined`
FUNCTIONS = library.FUNCTIONS.union(_AS_OF_NOW, _SPECIAL)


@dataclass(frozen=True, slots=True)
class _Compiled:
    evaluate: Evaluator
    steps: int
    depth: int


def _compile_source(source: str) -> _Compiled:
    try:
        node = syntax.parse(source)
    except syntax.TooDeep:
        return _Compiled(_constant(ERROR), 1, MAX_REFERENCE_DEPTH + 1)
    except syntax.ParseError:
        node = syntax.Literal(ERROR)
    steps = 0
    depth = 0
    level = [node]
    while level:
        steps += len(level)
        depth += 1
        next_level: list[Node] = []
        for parent in level:
            next_level += syntax.children(parent)
        level = next_level
    return _Compiled(compile_node(node), steps, depth)


# Users can make every text new. A large cache would then only keep the garbage collector busy.
_compile_short = lru_cache(maxsize=1024)(_compile_source)
_compile_long = lru_cache(maxsize=32)(_compile_source)


def _handed_over(value: Value, context: Context) -> Value:
    """Return the value of an ad's expression for a definition, which pays for what it goes on to do with it."""
    if type(value) is Scope:
        return value.under(context)
    if type(value) is not list:
        return value
    context.spend(len(value))
    if {Scope, list}.isdisjoint(map(type, value)):
        return value
    return [_handed_over(item, context) for item in value]


def _run_for_definition(source: str, scope: Scope) -> Value:
    """Evaluate a text that is no attribute of the ad itself, such as eval()'s, with a budget of its own."""
    outer = scope.context
    budget = outer.accounts.budget if outer.accounts else budgets.DAEMON
    context = Context(outer.now, budget, budget.steps)
    context.active = set(outer.active)
    value = _run(source, scope.under(context))
    outer.spend(context.steps)
    return _handed_over(value, outer)


def _run(source: str, scope: Scope) -> Value:
    """Evaluate an expression that comes from an ad, and so from anyone, within the limits."""
    context = scope.context
    if context.budget is None:
        return _run_for_definition(source, scope)
    if len(source) > context.budget.longest_source:  # before it is hashed
        raise LimitExceeded
    if source not in context.parsed:
        context.spend_on_parsing(source)
        context.parsed.add(source)
    compiled = _compile_short(source) if len(source) < budgets.SHORT_SOURCE else _compile_long(source)
    context.spend(_STEPS_PER_REFERENCE + compiled.steps + len(source) // 256)
    context.depth += compiled.depth + 1
    if context.depth > MAX_REFERENCE_DEPTH:
        raise LimitExceeded
    value = compiled.evaluate(scope)
    context.depth -= compiled.depth + 1
    return value


def resolve(held: Any, scope: Scope, nesting: int = 0) -> Value:
    """Return the value of something that an ad holds."""
    kind = type(held)
    if kind is str:
        return _run(held[1:], scope) if held.startswith(ads.EXPRESSION) else held
    if kind is dict:
        return scope.nested(held)
    if kind is list:
        scope.context.spend(_STEPS_PER_LIST + _STEPS_PER_ITEM * len(held))
        if nesting > ads.MAX_NESTING:
            raise LimitExceeded
        scope.context.depth += 1
        items = [resolve(item, scope, nesting + 1) for item in held]
        scope.context.depth -= 1
        return items
    return float(held) if kind is int and held >= 2**63 else held


def _attribute_value(scope: Scope, spelling: str) -> Value:
    held = scope.ad[spelling]
    kind = type(held)
    if kind is not list and not (kind is str and held.startswith(ads.EXPRESSION)):
        return resolve(held, scope)
    context = scope.context
    if context.accounts and scope.parent is None:
        return _handed_over(context.accounts.value(scope, spelling), context)
    active = context.active
    key = (id(scope.ad), spelling)
    if key in active:
        if scope.target:
            raise CircularMatch
        return None  # a cycle
    active.add(key)
    value = resolve(held, scope)
    active.remove(key)
    return value


def own_value(scope: Scope, spelling: str) -> Value:
    """Return an attribute's value, in a scope whose context has the ad's budget."""
    value = _attribute_value(scope, spelling)
    if type(value) is str or type(value) is list:  # or else many attributes could each repeat one long string
        library.spend_on_size(value, scope.context, characters_per_step=64)
    return value


def look_up(start: Scope, name: str, or_in_target: bool = False) -> Value:
    """Return the value of a name, given in lower case, in a scope or those around it.

    In a match, a name that is written without MY or TARGET is then sought in the other ad: that is `or_in_target`.
    """
    if name == "currenttime":
        return start.context.now
    scope: Scope | None = start
    while scope is not None:
        spelling = scope.spelling(name)
        if spelling is not None:
            return _attribute_value(scope, spelling)
        scope = scope.parent
        if scope is not None:
            start.context.spend(1)
    if name in _TARGET_NAMES:
        return start.target
    if name not in SCOPE_NAMES:
        return look_up(start.target, name) if or_in_target and start.target else None
    if name == "parent":
        return start.parent
    if name in ("root", "toplevel"):
        return start.root()
    return start


def _not_a_record(value: Value) -> Value:
    """Return what comes of using another value as a record: `undefined` stays, and all else is an error."""
    return None if value is None else ERROR


def _select(base: Value, name: str, context: Context) -> Value:
    """Evaluate `base.name`. Selecting from a list selects from each of its items."""
    if type(base) is Scope:
        return look_up(base, name)
    if type(base) is list:
        context.spend(len(base))
        return [look_up(item, name) if type(item) is Scope else _not_a_record(item) for item in base]
    return _not_a_record(base)


def _subscript(base: Value, index: Value) -> Value:
    if base is ERROR or index is ERROR:
        return ERROR
    if base is None or index is None:
        return None
    if type(base) is list and type(index) is int:
        return base[index] if 0 <= index < len(base) else ERROR
    if type(base) is Scope and type(index) is str:
        base.context.spend(4 + len(index) // 64)
        spelling = base.spelling(index.lower())
        return None if spelling is None else look_up(base, spelling.lower())
    return ERROR


def _constant(value: Value) -> Evaluator:
    return lambda _: value


def _attribute(name: str) -> Evaluator:
    if name == "currenttime":
        return lambda scope: scope.context.now

    def evaluate(scope: Scope) -> Value:
        for spelling in scope.spellings.get(name, ()):  # most attributes are plain, and this is the hot path
            held: Any = scope.ad.get(spelling)
            kind = type(held)
            # A string from "\1" upwards does not begin with the mark of an expression.
            if kind is float or kind is bool or (kind is int and held < 2**63) or (kind is str and held >= "\1"):
                return held
        return look_up(scope, name, or_in_target=True)

    return evaluate


def _logic(decisive: bool, operands: list[Evaluator]) -> Evaluator:
    """`decisive` is the value that ends the evaluation: true for `||`, and false for `&&`."""

    def evaluate(scope: Scope) -> Value:
        result: bool | None = not decisive
        for operand in operands:
            value = truth(operand(scope))
            if value is decisive or value is ERROR:
                return value
            if value is None:
                result = None
        return result

    return evaluate


def _chain(node: syntax.OperatorChain) -> Evaluator:
    first = compile_node(node.first)
    symbol, _ = node.rest[0]
    if symbol in ("&&", "||"):
        return _logic(symbol == "||", [first, *(compile_node(operand) for _, operand in node.rest)])
    rest = [(operators.BINARY[symbol], compile_node(operand)) for symbol, operand in node.rest]

    def evaluate(scope: Scope) -> Value:
        value = first(scope)
        for apply, operand in rest:
            value = apply(value, operand(scope), scope.context)
        return value

    return evaluate


def _conditional(condition: Evaluator, then: Evaluator, otherwise: Evaluator) -> Evaluator:
    def evaluate(scope: Scope) -> Value:
        chosen = truth(condition(scope))
        if chosen is True:
            return then(scope)
        if chosen is False:
            return otherwise(scope)
        return chosen  # undefined or error

    return evaluate


def _fallback(preferred: Evaluator, otherwise: Evaluator) -> Evaluator:
    def evaluate(scope: Scope) -> Value:
        value = preferred(scope)
        return otherwise(scope) if value is None else value

    return evaluate


def _eval(argument: Evaluator) -> Evaluator:
    def evaluate(scope: Scope) -> Value:
        value = argument(scope)
        if type(value) is str:
            return _run(value, scope)
        return ERROR if value is None else value

    return evaluate


def _as_written(node: Node, start: Scope) -> Any:
    """Return what the ad holds for a node that is an attribute's name, unevaluated; otherwise _NOT_FOUND."""
    if not isinstance(node, syntax.Attribute):
        return _NOT_FOUND
    scope: Scope | None = start
    while scope is not None:
        spelling = scope.spelling(node.name.lower())
        if spelling is not None:
            return scope.ad[spelling]
        scope = scope.parent
    return _NOT_FOUND


def _named_expression(node: Node, scope: Scope) -> Any:
    """Like `_as_written`, but the name may also be MY.Name or TARGET.Name, or that of the other ad's attribute."""
    if isinstance(node, syntax.Select) and isinstance(node.base, syntax.Attribute):
        base_name = node.base.name.lower()
        base = look_up(scope, base_name) if base_name == "my" or base_name in _TARGET_NAMES else None
        return _as_written(syntax.Attribute(node.name), base) if type(base) is Scope else _NOT_FOUND
    held = _as_written(node, scope)
    if held is _NOT_FOUND and scope.target:
        return _as_written(node, scope.target)
    return held


def _describe(function: str, argument: Node) -> Evaluator:
    """Compile unparse() or unresolved()."""
    if not isinstance(argument, syntax.Attribute | syntax.Select):
        return _constant(ERROR)

    def evaluate(scope: Scope) -> Value:
        held = _as_written(argument, scope)
        if held is _NOT_FOUND:
            return "" if function == "unparse" else None
        return library.describe(function, held, scope.context)

    return evaluate


def _in_each(counting: bool, expression: Node, records: Evaluator) -> Evaluator:
    """Compile countMatches() if `counting`, and otherwise evalInEachContext()."""
    direct = compile_node(expression)
    steps = len(syntax.walk(expression))

    def evaluate(scope: Scope) -> Value:
        items = records(scope)
        if items is None:
            return 0 if counting else None
        if type(items) is not list:
            return ERROR
        scope.context.spend((steps + 2) * len(items))
        # A name stands for the expression that it holds, such as a job's RequireGPUs.
        held = _named_expression(expression, scope)
        values = []
        for item in items:
            if type(item) is not Scope:
                values.append(_not_a_record(item))
                continue
            if scope.target:  # a GPU's record can then read the job's GPUsMinMemory
                item.target = item.root().target
            values.append(direct(item) if held is _NOT_FOUND else resolve(held, item))
        if counting:
            return len([value for value in values if truth(value) is True])
        return values

    return evaluate


def _call(node: syntax.Call) -> Evaluator:
    function = node.function
    if not node.arguments and function in _AS_OF_NOW:
        return compile_node(syntax.parse(_AS_OF_NOW[function]))
    match function, node.arguments:
        case "unparse" | "unresolved", [argument]:
            return _describe(function, argument)
        case "evalineachcontext" | "countmatches", [expression, records]:
            return _in_each(function == "countmatches", expression, compile_node(records))
    arguments = [compile_node(argument) for argument in node.arguments]
    match function, arguments:
        case "ifthenelse", [condition, then, otherwise]:
            return _conditional(condition, then, otherwise)
        case "eval", [source]:
            return _eval(source)
        case "debug", [inner]:
            return inner

    def evaluate(scope: Scope) -> Value:
        result = operators.call(function, [argument(scope) for argument in arguments], scope.context)
        return scope.nested(result) if type(result) is dict else result

    return evaluate if function in library.FUNCTIONS else _constant(ERROR)


def compile_node(node: Node) -> Evaluator:
    """Return a function that evaluates `node`. It raises LimitExceeded, and nothing else."""
    match node:
        case syntax.Literal(value):
            return _constant(value)
        case syntax.Attribute(name, absolute):
            attribute = _attribute(name.lower())
            return (lambda scope: attribute(scope.root())) if absolute else attribute
        case syntax.RecordOf():
            record = ads.from_syntax(node, "")
            return lambda scope: scope.nested(record)
        case syntax.OperatorChain():
            return _chain(node)
        case syntax.Call():
            return _call(node)
    parts = [compile_node(child) for child in syntax.children(node)]
    match node:
        case syntax.Select(_, name):
            [base] = parts
            lower = name.lower()
            return lambda scope: _select(base(scope), lower, scope.context)
        case syntax.Subscript():
            return lambda scope: _subscript(parts[0](scope), parts[1](scope))
        case syntax.Unary(symbol):
            return lambda scope: operators.unary(symbol, parts[0](scope), scope.context)
        case syntax.Fallback():
            return _fallback(*parts)
        case syntax.Conditional():
            return _conditional(*parts)
    return lambda scope: [part(scope) for part in parts]
