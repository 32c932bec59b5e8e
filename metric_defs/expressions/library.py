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
from poolstream.core.classad_syntax import ERROR, ParseError, parse
from poolstream.metric_defs.expressions.values import MAX_TEXT, Context, LimitExceeded, Moment, Scope, Value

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
_REGEX_FUNCTIONS = frozenset(["regexp", "regexps", "regexpmember", "replace", "replaceall", "stringlist_regexpmember"])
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
).union(_TIME_FUNCTIONS, _REGEX_FUNCTIONS, _MULTIPLYING)

# PCRE2 counts these steps anew at each place in the text, and by default allows ten million.
_REGEX_STEPS = 20_000
_REGEX_OVERRIDE = re.compile(r"\(\*LIMIT_")
_SHORT_TEXT = 500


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
    for n, argument in enumerate(arguments):
        if type(argument) is Moment:  # through the bindings, a relative time would turn into a real
            template = re.sub(rf"\ba{n}\b", argument.source, template)
    scope = classad2.ClassAd({f"a{n}": _to_library(argument) for n, argument in enumerate(arguments)})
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


def _size(value: Any, room: int = MAX_TEXT) -> int:
    """Roughly how long a value is as text. Counting stops past `room`, since lists can share their items."""
    if type(value) is str:
        return len(value) + 1
    if type(value) is Scope:
        value = value.ad
    size = 1
    if type(value) in (list, dict):
        for item in [*value, *value.values()] if type(value) is dict else value:
            size += 8 + _size(item, room - size - 8)
            if size > room:
                break
    return size


def _apply(template: str, arguments: Sequence[Value], context: Context, timed: bool = False) -> Value:
    size = _size(list(arguments))
    if size > MAX_TEXT:
        raise LimitExceeded
    context.spend(20 + size // 16)
    kinds = set(map(type, arguments))
    timed = timed or Moment in kinds
    # Minus zero equals zero, and so would share its entry.
    if size > _SHORT_TEXT or list in kinds or Scope in kinds or (float in kinds and 0.0 in arguments):
        return _evaluate(template, arguments, timed)
    return _remembered(template, timed, *arguments)


def operate(operator: str, operands: Sequence[Value], context: Context) -> Value:
    return _apply(f"{operator}a0" if len(operands) == 1 else f"a0 {operator} a1", operands, context)


def call(function: str, arguments: list[Value], context: Context) -> Value:
    """Apply one of FUNCTIONS. A record in the result is a dict."""
    if function in _MULTIPLYING and len(arguments) > 1:
        *_, second, first = sorted(map(_size, arguments))
        if first * second > 16 * MAX_TEXT:
            raise LimitExceeded
        context.spend(first * second // 100)
    if function in _REGEX_FUNCTIONS and len(arguments) > 1 and type(arguments[0]) is str:
        if _REGEX_OVERRIDE.search(arguments[0]):
            return ERROR
        context.spend(_size(arguments[1]) * 4)
        arguments = [f"(*LIMIT_MATCH={_REGEX_STEPS}){arguments[0]}", *arguments[1:]]
    if function == "formattime" and len(arguments) == 2 and type(layout := arguments[1]) is str:
        # When the result overflows its buffer, the library returns whatever that memory held.
        widths = sum(int(width[:6]) for width in re.findall(r"%\D?(\d+)", layout))
        if not layout or len(layout.encode()) + 30 * layout.count("%") + widths > 1000:
            return ERROR if layout else ""
    template = f"{function}({','.join(f'a{n}' for n in range(len(arguments)))})"
    return _apply(template, arguments, context, function in _TIME_FUNCTIONS)


def describe(function: str, held: Any, context: Context) -> Value:
    """Apply unparse() or unresolved() to an attribute as it is written. Neither evaluates it."""
    context.spend(20 + _size(held) // 16)
    return _from_library(_tree(f"{function}(a0)").eval(classad2.ClassAd({"a0": _stored(held)})))
