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
# A job finished at the first of these that is set. A removed job has no CompletionDate.
FINISH_TIMES = ("CompletionDate", "EnteredCurrentStatus", "QDate")
FINISHED_STATUSES = (3, 4)  # a JobStatus of removed or completed
MAX_NESTING = 100  # of lists and records in an ad
_LONGEST_NAME = 200  # characters of an ad's name that are logged

# These find the strings "\/Expr(SOURCE)\/" and "\u0000SOURCE". Each starts at the backslash, which is far rarer than
# a quote and so quicker to search for, and then looks back for an opening quote that is not itself escaped.
# The first alternative is for a source with no quote in it. Searching for one character is five times as quick.
_JSON_EXPRESSION = re.compile(
    rb"""\\/Expr\( (?<="\\/Expr\() (?<!\\"\\/Expr\()
    ( (?=[^"]*+(?<=\)\\/)) [^"]* | (?:[^"\\)]++|\\.|\)(?!\\/"))*+ ) \)\\/" """,
    re.VERBOSE,
)
_MARKED_EXPRESSION = re.compile(rb'\\u0000(?<="\\u0000)(?<!\\"\\u0000)([^"]*+(?<!\\)|(?:[^"\\]++|\\.)*+)"')
TIME_ATTRIBUTES = {
    "lastheardfrom",
    "mycurrenttime",
    "servertime",
    "completiondate",
    "enteredcurrentstatus",
    "epochwritedate",
}


def _rewritten(data: bytes, expression: re.Pattern[bytes], form: bytes) -> bytes:
    """Put the source of each expression into `form`. Splitting and joining is quicker than `re.sub` with a group."""
    if b"\\" not in data:
        return data
    pieces = expression.split(data)  # every second piece is an expression's source
    pieces[1::2] = [form % source for source in pieces[1::2]]
    return b"".join(pieces)


def as_plain_json(data: bytes) -> bytes:
    """Turn HTCondor's JSON, in which only the escaped slashes tell an expression from a string, into plain JSON."""
    return _rewritten(data, _JSON_EXPRESSION, b'\\u0000%b"')


def from_json(data: bytes) -> Any:
    """Decode HTCondor's JSON."""
    return orjson.loads(as_plain_json(data))


def as_htcondor_json(plain: bytes) -> bytes:
    """Turn the plain JSON of ads into HTCondor's."""
    return _rewritten(plain, _MARKED_EXPRESSION, b'\\/Expr(%b)\\/"')


def to_json(value: Any) -> bytes:
    """Encode ads, or a value of one, as HTCondor's JSON."""
    return as_htcondor_json(orjson.dumps(value))


def from_real(number: float) -> float | str:
    """Return what an ad holds for a real. JSON can't write one that is not finite, so that becomes an expression."""
    if math.isfinite(number):
        return number
    if math.isnan(number):
        return EXPRESSION + 'real("NaN")'
    if number > 0:
        return EXPRESSION + 'real("INF")'
    return EXPRESSION + 'real("-INF")'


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
    """Build an ad from names and values. Of names that differ only in letter case, the last one wins."""
    by_lower_name = {name.lower(): (name, value) for name, value in pairs}
    return dict(by_lower_name.values())


def nests_too_deep(value: Any) -> bool:
    """Return whether a record or list has more than MAX_NESTING levels. It is walked a level at a time."""
    level = [value]
    for _ in range(MAX_NESTING):
        next_level = []
        for container in level:
            items = container.values() if type(container) is dict else container
            next_level += [item for item in items if type(item) in (dict, list)]
        if not next_level:
            return False
        level = next_level
    return True


def lookup(ad: Ad, name: str) -> Any:
    """Return an attribute unevaluated, in whatever letter case the ad has it."""
    if name in ad:
        return ad[name]
    lower_name = name.lower()
    for spelling, value in ad.items():
        if spelling.lower() == lower_name:
            return value
    return None


def _is_catalog_record(ad: Ad) -> bool:
    return "type" in ad and str(ad["type"]) in RECORD_TYPES and "GlobalJobId" not in ad


def _inferred_type(ad: Ad) -> str:
    """Tell the type of an ad without a MyType, as a schedd may give them."""
    if lookup(ad, "JobCount") is not None and lookup(ad, "AutoClusterId") is not None:
        return AUTOCLUSTER.name
    if lookup(ad, "JobStatus") is not None:
        return JOB.name
    return ""


def _is_from_history(job: Ad) -> bool:
    # Only an ad from the queue has a ServerTime.
    return lookup(job, "JobStatus") in FINISHED_STATUSES and lookup(job, "ServerTime") is None


def type_of(ad: Ad) -> str:
    """Return the type that definitions know an ad by, or "" if it has none."""
    if _is_catalog_record(ad):
        return str(ad["type"])
    ad_type = lookup(ad, "MyType")
    if not isinstance(ad_type, str) or ad_type.startswith(EXPRESSION):
        ad_type = _inferred_type(ad)
    if ad_type.lower() == JOB.key and _is_from_history(ad):
        return JOB_HISTORY.name
    return ad_type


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
    """Return when a job finished, if its ad says."""
    for name in FINISH_TIMES:
        time = lookup(job, name)
        if valid_time(time):
            return int(time)
    return None


def newest_time(ads: list[Ad]) -> int | None:
    """Return the latest time at which any of the ads was heard of or changed, if one says."""
    times = []
    for name in set().union(*ads):
        if name.lower() in TIME_ATTRIBUTES:
            times += [int(ad[name]) for ad in ads if valid_time(ad.get(name))]
    return max(times, default=None)
