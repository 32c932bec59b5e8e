"""Operators and functions applied to values by HTCondor's own library, which is the authority on their meaning.

The library never sees an ad's expression: it would read the clock, and nothing could stop it in a long one.
"""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import classad2

from poolstream.core.ads import EXPRESSION
from poolstream.core.ads.syntax import ERROR, ParseError, parse
from poolstream.metric_defs.expressions.values import MAX_TEXT, Context, LimitExceeded, Moment, Scope, Value

_LONGEST_REMEMBERED = 500  # characters of an expression whose unparsed text is kept
_TIME_FUNCTIONS = frozenset(
    [
        "abstime",
        "reltime",
        "formattime",
        "splittime",
        "getyear",
        "getmonth",
        "getdayofyear",
        "getdayofmonth",
        "getdayofweek",
        "getdays",
        "gethours",
        "getminutes",
        "getseconds",
    ]
)
REGEX_FUNCTIONS = frozenset(["regexp", "regexps", "regexpmember", "replace", "replaceall", "stringlist_regexpmember"])
# Those whose result can be as long as two arguments multiplied, or whose work can.
_MULTIPLYING = frozenset(
    ["regexps", "replace", "replaceall", "join", "stringlistsintersect", "stringlistsubsetmatch"]
) | {"stringlistisubsetmatch"}
# All that depend on their arguments alone. random(), userHome() and userMap() don't, and so are errors.
FUNCTIONS = frozenset(
    [
        "isundefined",
        "iserror",
        "isstring",
        "isinteger",
        "isreal",
        "isboolean",
        "islist",
        "isclassad",
        "isabstime",
        "isreltime",
        "member",
        "identicalmember",
        "size",
        "sum",
        "avg",
        "min",
        "max",
        "anycompare",
        "allcompare",
        "strcat",
        "toupper",
        "tolower",
        "substr",
        "strcmp",
        "stricmp",
        "versioncmp",
        "versionle",
        "versionlt",
        "versionge",
        "versiongt",
        "versioneq",
        "version_in_range",
        "int",
        "real",
        "string",
        "bool",
        "floor",
        "ceil",
        "ceiling",
        "round",
        "pow",
        "quantize",
        "interval",
        "split",
        "splitusername",
        "splitslotname",
        "stringlistsize",
        "stringlistsum",
        "stringlistavg",
        "stringlistmin",
        "stringlistmax",
        "stringlistmember",
        "stringlistimember",
        "envv1tov2",
        "mergeenvironment",
        "listtoargs",
        "argstolist",
    ]
).union(_TIME_FUNCTIONS, REGEX_FUNCTIONS, _MULTIPLYING)

_SHORT_TEXT = 500
# What a call costs an ad's own expression, in steps. A definition's limit is coarser, and has its own prices.
CALL_STEPS = 40
_TIMED_CALL_STEPS = 320
_SPLITTING = ("split(", "argstolist(", "envv1tov2(", "mergeenvironment(")  # these take a step for each character


@contextmanager
def _environment(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before


# split(), splitUserName() and the stringList functions are errors until htcondor2 registers them. It gets no
# config, so that this host's settings can't change what an expression means.
with _environment("CONDOR_CONFIG", "/dev/null"):
    import htcondor2  # noqa: F401


@lru_cache(maxsize=4096)
def _tree(source: str) -> Any:
    return classad2.ExprTree(source)


def _stored(held: Any, depth: int = 0) -> Any:
    """Convert what an ad holds, for the functions that take a record as it is written."""
    if depth > 100:
        raise LimitExceeded
    if type(held) is dict:
        return classad2.ClassAd({name: _stored(item, depth + 1) for name, item in held.items() if name})
    if type(held) is list:
        return [_stored(item, depth + 1) for item in held]
    if type(held) is str and held.startswith(EXPRESSION):
        try:
            parse(held[1:])  # within our limits, and a single expression
            return classad2.ExprTree(held[1:] + "\n")
        except (ParseError, classad2.ClassAdException):
            return classad2.Value.Error
    return float(held) if type(held) is int and held >= 2**63 else held


def _to_library(value: Value) -> Any:
    if type(value) is list:
        return [_to_library(item) for item in value]
    if type(value) is Scope:
        return _stored(value.ad)
    if type(value) is Moment:
        return _tree(value.source)
    return classad2.Value.Error if value is ERROR else value


def _from_library(result: Any) -> Value:
    if isinstance(result, classad2.Value):
        return None if result is classad2.Value.Undefined else ERROR
    if isinstance(result, list):
        return [_from_library(item) for item in result]
    if isinstance(result, classad2.ClassAd):  # only splitTime() makes one, of plain values
        return {name: result[name] for name in result}
    return result if result is None or type(result) in (bool, int, float, str) else ERROR


@contextmanager
def _in_utc() -> Iterator[None]:
    try:
        with _environment("TZ", "UTC"):
            time.tzset()
            yield
    finally:
        time.tzset()


def _evaluate(template: str, arguments: Sequence[Value], timed: bool) -> Value:
    """Evaluate `template`, in which a0, a1… are the arguments."""
    for number, argument in enumerate(arguments):
        if type(argument) is Moment:  # through the bindings, a relative time would turn into a real
            template = re.sub(rf"\ba{number}\b", argument.source, template)
    scope = classad2.ClassAd({f"a{number}": _to_library(argument) for number, argument in enumerate(arguments)})
    try:
        tree = _tree(template)
        if not timed:
            return _from_library(tree.eval(scope))
        with _in_utc():
            if _tree(f"isRelTime({template})").eval(scope) is True:
                return Moment(f"relTime({tree.eval(scope)!r})")
            if _tree(f"isAbsTime({template})").eval(scope) is True:
                return Moment(repr(tree.simplify(scope)))
            return _from_library(tree.eval(scope))
    except UnicodeDecodeError as error:  # substr() counts bytes, and can cut a character
        return bytes(error.object).decode(errors="replace")
    except (classad2.ClassAdException, RuntimeError, ValueError, OverflowError):
        return ERROR


@lru_cache(maxsize=50_000, typed=True)
def _remembered(template: str, timed: bool, *arguments: Value) -> Value:
    return _evaluate(template, arguments, timed)


def size_of(value: Any, room: int = MAX_TEXT) -> int:
    """Roughly how long a value is as text. Counting stops past `room`, since lists can share their items."""
    if type(value) is str:
        return len(value) + 1
    if type(value) is Scope:
        value = value.ad
    if type(value) is dict:
        value = [*value.keys(), *value.values()]
    if type(value) is not list:
        return 1
    size = 1
    for item in value:
        size += 8 + size_of(item, room - size - 8)
        if size > room:
            break
    return size


def spend_on_size(value: Value, context: Context, characters_per_step: int) -> int:
    """Pay for a value by its size, and return that."""
    room = (context.limit - context.steps + 1) * characters_per_step
    size = size_of(value, room)
    context.spend(size // characters_per_step)
    return size


def _spend_on_expressions(held: Any, context: Context) -> None:
    """Pay for parsing the expressions that the records in a value hold."""
    waiting = [held]
    for value in waiting:
        if type(value) is Scope:
            waiting.append(value.ad)
        elif type(value) is dict:
            context.spend(10)
            waiting += value.values()
        elif type(value) is list:
            waiting += value
        elif type(value) is str and value.startswith(EXPRESSION):
            context.spend_on_parsing(value)


def _apply(template: str, arguments: Sequence[Value], context: Context, timed: bool = False) -> Value:
    """Pay for a call of the library and make it, or take its result from the cache."""
    kinds = set(map(type, arguments))
    timed = timed or Moment in kinds
    if context.budget:
        context.spend(_TIMED_CALL_STEPS if timed else CALL_STEPS)
        size = spend_on_size(list(arguments), context, 1 if template.startswith(_SPLITTING) else 3)
    else:
        size = size_of(list(arguments))
        if size > MAX_TEXT:
            raise LimitExceeded
        context.spend(20 + size // 16)
    if list in kinds or Scope in kinds:
        _spend_on_expressions(list(arguments), context)
    # Minus zero equals zero, and so would share its entry.
    if size > _SHORT_TEXT or list in kinds or Scope in kinds or (float in kinds and 0.0 in arguments):
        return _evaluate(template, arguments, timed)
    return _remembered(template, timed, *arguments)


def _emptied(value: Value) -> Value:
    if type(value) is list:
        return []
    return Scope({}, {}, None, value.context) if type(value) is Scope else value


def operate(operator: str, operands: Sequence[Value], context: Context) -> Value:
    # Only `is` and `isnt` between two of a kind look inside a list or record, and converting one may take long.
    if operator not in ("=?=", "=!=") or type(operands[0]) is not type(operands[1]):
        operands = [_emptied(operand) for operand in operands]
    template = f"{operator}a0" if len(operands) == 1 else f"a0 {operator} a1"
    return _apply(template, operands, context)


def call_as_given(function: str, arguments: list[Value], context: Context) -> Value:
    """Apply a function, and pay for the call alone. The caller must have bounded the function's own work."""
    placeholders = ",".join(f"a{number}" for number in range(len(arguments)))
    return _apply(f"{function}({placeholders})", arguments, context, function in _TIME_FUNCTIONS)


def spend_on_product(function: str, arguments: list[Value], context: Context) -> None:
    """Pay beforehand for a function whose work can be that of two arguments multiplied."""
    if function not in _MULTIPLYING or len(arguments) < 2:
        return
    spend_on_size(arguments, context, 16)
    *_, second, first = sorted(map(size_of, arguments))
    if first * second > 16 * MAX_TEXT:
        raise LimitExceeded
    context.spend(first * second // 100)


def _may_overflow_format_time(layout: str) -> bool:
    """When formatTime()'s result overflows its buffer, the library returns whatever that memory held."""
    widths = sum(int(width[:6]) for width in re.findall(r"%\D?(\d+)", layout))
    return len(layout.encode()) + 30 * layout.count("%") + widths > 1000


def call(function: str, arguments: list[Value], context: Context) -> Value:
    """Apply one of FUNCTIONS; those that match a pattern go through `regexes`. A record in the result is a dict."""
    spend_on_product(function, arguments, context)
    if function in ("int", "real"):
        arguments = [_emptied(argument) for argument in arguments]
    if function == "formattime" and len(arguments) == 2 and type(arguments[1]) is str:
        layout = arguments[1]
        context.spend(len(layout) // 4)
        if not layout:
            return ""
        if _may_overflow_format_time(layout):
            return ERROR
    return call_as_given(function, arguments, context)


def _described(function: str, held: Any) -> Value:
    return _from_library(_tree(f"{function}(a0)").eval(classad2.ClassAd({"a0": _stored(held)})))


_described_before = lru_cache(maxsize=4096)(_described)


def describe(function: str, held: Any, context: Context) -> Value:
    """Apply unparse() or unresolved() to an attribute as it is written. Neither evaluates it."""
    context.spend(CALL_STEPS)
    spend_on_size(held, context, 3 if context.budget else 16)
    if function == "unparse" and type(held) is int and abs(held) < 2**63:  # each finished job's RequestMemory
        return str(held)
    _spend_on_expressions(held, context)
    if function == "unparse" and type(held) is str and len(held) <= _LONGEST_REMEMBERED:  # a cluster's jobs share it
        return _described_before(function, held)
    return _described(function, held)
