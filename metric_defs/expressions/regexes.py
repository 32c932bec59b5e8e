"""The functions that match a regular expression, each with a limit on its backtracking that is paid for beforehand."""

import re

from poolstream.core.ads.syntax import ERROR
from poolstream.metric_defs.expressions import library, regex_costs
from poolstream.metric_defs.expressions.values import Context, LimitExceeded, Value

# PCRE2 counts these steps anew at each place in the text, and by default allows ten million.
_REGEX_STEPS = 20_000
_REGEX_OVERRIDE = re.compile(r"\(\*LIMIT_")
# With \K in a lookaround a match can end before it starts, and the library then aborts the process.
_LOOKAROUND = re.compile(r"\(\?<?[=!*]|\(\*[a-z]")
_FIRST_REGEX_STEPS = 4  # for an ad's own pattern, which gets more as it needs them


def _match(function: str, arguments: list[Value], turns: int, context: Context) -> Value:
    limited = [f"(*LIMIT_MATCH={turns}){arguments[0]}", *arguments[1:]]
    return library.call_as_given(function, limited, context)


def _is_faulty(function: str, arguments: list[Value], context: Context) -> bool:
    """Tell an invalid pattern or argument from a match that was given up. The library says `error` for both."""
    pattern, _, *rest = arguments
    if not all(type(argument) is str for argument in rest):
        return True
    if pattern.startswith("(*"):  # such a setting must come first, so the test below would fail it
        return False
    options = rest if function == "regexp" else rest[1:]
    context.spend(regex_costs.steps_for(pattern, "", 1, every_match=False))
    # This matches at once if it compiles.
    return _match("regexp", [f"|{pattern}", "", *options], _FIRST_REGEX_STEPS, context) is ERROR


def _metered_match(function: str, arguments: list[Value], context: Context) -> tuple[Value, int]:
    """Match with ever more turns, paying for each try beforehand. Return the result, and the turns that sufficed."""
    pattern, subject, *rest = arguments
    every_match = function == "replaceall" or (function != "regexp" and len(rest) > 1)  # the options may ask for that
    library.spend_on_size([pattern, subject], context, 16)  # for working out the price
    turns = _FIRST_REGEX_STEPS
    while True:
        context.spend(library.CALL_STEPS // 2)
        context.spend(regex_costs.steps_for(pattern, subject, turns, every_match))
        result = _match(function, arguments, turns, context)
        if result is not ERROR:
            return result, turns
        if turns == _FIRST_REGEX_STEPS and _is_faulty(function, arguments, context):
            return ERROR, turns
        if turns >= _REGEX_STEPS:
            raise LimitExceeded
        turns *= 4


def _subjects(function: str, arguments: list[Value]) -> tuple[list[str], list[Value]]:
    """Return the strings that a function of a list matches in turn, and its options."""
    listed = arguments[1]
    if function == "regexpmember":
        strings = [item for item in listed if type(item) is str] if type(listed) is list else []
        return strings, arguments[2:]
    delimiters = arguments[2] if len(arguments) > 2 else " ,"
    if type(listed) is not str or type(delimiters) is not str:
        return [], []
    pieces = listed.translate(dict.fromkeys(map(ord, delimiters), "\0")).split("\0")
    return [piece.strip() for piece in pieces if piece.strip()], arguments[3:]


def _match_for_ad(function: str, arguments: list[Value], context: Context) -> Value:
    if function not in ("regexpmember", "stringlist_regexpmember"):
        if type(arguments[1]) is not str:
            return _match(function, arguments, _FIRST_REGEX_STEPS, context)
        return _metered_match(function, arguments, context)[0]
    # These take a match that was given up for no match. So first find out how many turns the items need.
    library.spend_on_size(arguments, context, 3)
    subjects, options = _subjects(function, arguments)
    before = context.steps
    enough = _FIRST_REGEX_STEPS
    for subject in subjects:
        found, turns = _metered_match("regexp", [arguments[0], subject, *options], context)
        enough = max(enough, turns)
        if found is True:
            break
    context.spend((context.steps - before) // 4)
    return _match(function, arguments, enough, context)


def has_pattern(function: str, arguments: list[Value]) -> bool:
    return function in library.REGEX_FUNCTIONS and len(arguments) > 1 and type(arguments[0]) is str


def call(function: str, arguments: list[Value], context: Context) -> Value:
    """Apply a function for which `has_pattern` is true."""
    library.spend_on_product(function, arguments, context)
    pattern = arguments[0]
    context.spend(len(pattern) // 16)
    if _REGEX_OVERRIDE.search(pattern) or ("\\K" in pattern and _LOOKAROUND.search(pattern)):
        return ERROR
    if context.budget:
        return _match_for_ad(function, arguments, context)
    context.spend(library.size_of(arguments[1]) * 4)
    return _match(function, arguments, _REGEX_STEPS, context)
