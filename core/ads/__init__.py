"""Ads in memory, and as HTCondor's JSON.

An ad is a dict of JSON values under the names as they were spelled; None is `undefined`. An unevaluated
expression is its source behind a NUL, the one character that no ClassAd string can hold.
"""

import math
import re
from collections.abc import Iterable
from typing import Any

import orjson

from poolstream.core.ads.catalog_records import RECORD_TYPES
from poolstream.core.ads.syntax import ERROR, ListOf, Literal, Node, RecordOf
from poolstream.core.ads.types import AUTOCLUSTER, JOB, JOB_HISTORY
from poolstream.core.times import valid_time

Ad = dict[str, Any]
EXPRESSION = "\0"
FINISH_TIMES = ("CompletionDate", "EnteredCurrentStatus", "QDate")  # the first that is set; a removed job has no first
MAX_NESTING = 100  # of lists and records in an ad
_LONGEST_NAME = 200  # characters of it that are logged

# Each begins after a string's opening quote, and looks back at that: a search stops far less often at a backslash.
_JSON_EXPRESSION = re.compile(rb'\\/Expr\((?<="\\/Expr\()(?<!\\"\\/Expr\()((?:[^"\\)]++|\\.|\)(?!\\/"))*+)\)\\/"')
_MARKED_EXPRESSION = re.compile(rb'\\u0000(?<="\\u0000)(?<!\\"\\u0000)((?:[^"\\]++|\\.)*+)"')
_TIME_ATTRIBUTES = {"lastheardfrom", "mycurrenttime", "servertime", "completiondate", "enteredcurrentstatus"}


def _rewritten(data: bytes, expression: re.Pattern[bytes], form: bytes) -> bytes:
    pieces = expression.split(data) if b"\\" in data else [data]
    pieces[1::2] = [form % source for source in pieces[1::2]]
    return b"".join(pieces)


def as_plain_json(data: bytes) -> bytes:
    """Turn HTCondor's JSON, in which only the escaped slashes tell an expression from a string, into plain JSON."""
    return _rewritten(data, _JSON_EXPRESSION, b'\\u0000%b"')


def from_json(data: bytes) -> Any:
    return orjson.loads(as_plain_json(data))


def as_htcondor_json(plain: bytes) -> bytes:
    """Turn the plain JSON of ads into HTCondor's."""
    return _rewritten(plain, _MARKED_EXPRESSION, b'\\/Expr(%b)\\/"')


def count_rare(byte: bytes, data: bytes) -> int:
    """Like `data.count(byte)`, which looks at each byte in turn, where `replace` leaps from one to the next."""
    return len(data) - len(data.replace(byte, b""))


def to_json(value: Any) -> bytes:
    return as_htcondor_json(orjson.dumps(value))


def from_real(number: float) -> float | str:
    """JSON has no way to write a number that is not finite, so that becomes an expression."""
    if math.isfinite(number):
        return number
    return EXPRESSION + ('real("NaN")' if math.isnan(number) else 'real("INF")' if number > 0 else 'real("-INF")')


def from_syntax(node: Node, source: str) -> Any:
    """Return what an ad holds for a parsed expression."""
    match node:
        case Literal(float(number)):
            return from_real(number)
        case Literal(value) if value is not ERROR:
            return value
        case ListOf(items):
            return [from_syntax(item.node, item.text) for item in items]
        case RecordOf(fields):
            return from_pairs((name, from_syntax(member.node, member.text)) for name, member in fields)
    return EXPRESSION + source


def from_pairs(pairs: Iterable[tuple[str, Any]]) -> Ad:
    """Of names that differ only in letter case, the last one wins."""
    return dict({name.lower(): (name, value) for name, value in pairs}.values())


def nests_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        inner = (held.values() if type(held) is dict else held for held in level)
        level = [item for items in inner for item in items if type(item) in (dict, list)]
        if not level:
            return False
    return True


def lookup(ad: Ad, name: str) -> Any:
    """Return an attribute unevaluated, in whatever letter case the ad has it."""
    if name in ad:
        return ad[name]
    lower = name.lower()
    return next((value for key, value in ad.items() if key.lower() == lower), None)


def type_of(ad: Ad) -> str:
    """Return the type that definitions know an ad by, or "" if it has none. A schedd's ads may lack a MyType."""
    if "type" in ad and str(ad["type"]) in RECORD_TYPES and "GlobalJobId" not in ad:  # a catalog's record
        return str(ad["type"])
    value = lookup(ad, "MyType")
    if not isinstance(value, str) or value.startswith(EXPRESSION):
        if lookup(ad, "JobCount") is not None and lookup(ad, "AutoClusterId") is not None:
            return AUTOCLUSTER.name
        value = "" if lookup(ad, "JobStatus") is None else JOB.name
    # Only an ad from the queue has a ServerTime.
    is_history = value.lower() == JOB.key and lookup(ad, "JobStatus") in (3, 4) and lookup(ad, "ServerTime") is None
    return JOB_HISTORY.name if is_history else value


def name_of(ad: Ad) -> str:
    """Return what an operator knows an ad by, for the log. Nothing is evaluated, and the text is as the ad has it."""

    def plain(attribute: str) -> str:
        value = lookup(ad, attribute)
        if type(value) not in (str, int) or str(value).startswith(EXPRESSION):
            return ""
        return str(value)[:_LONGEST_NAME]

    if plain("GlobalJobId"):
        return f"job {plain('GlobalJobId')}"
    if plain("ClusterId"):
        return f"job {plain('ClusterId')}.{plain('ProcId')} of {plain('ScheddName') or 'an unknown schedd'}"
    if plain("Name"):
        return f"the ad {plain('Name')}"
    return "an ad whose name was not read"


def finish_time(job: Ad) -> int | None:
    times = (lookup(job, name) for name in FINISH_TIMES)
    return next(map(int, filter(valid_time, times)), None)


def newest_time(ads: list[Ad]) -> int | None:
    names = [name for name in set().union(*ads) if name.lower() in _TIME_ATTRIBUTES]
    values = (ad[name] for name in names for ad in ads if name in ad)
    return max(map(int, filter(valid_time, values)), default=None)
