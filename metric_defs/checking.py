"""Turn a parsed record into a Definition.

What stops condor_gangliad is a fault. What it passes over in silence is a warning, so that a working folder loads.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Callable
from typing import Any

from poolstream.core import ads
from poolstream.core.ads.syntax import ParseError, RecordOf, parse
from poolstream.core.ads.types import AUTOCLUSTER, JOB_HISTORY, ad_type_named
from poolstream.core.errors import nearest
from poolstream.metric_defs import definition as language
from poolstream.metric_defs import patterns
from poolstream.metric_defs.definition import Definition
from poolstream.metric_defs.diagnostics import Diagnostic, Diagnostics, Written
from poolstream.metric_defs.expressions.evaluator import FUNCTIONS
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.labels import DUPLICATE, parse_labels
from poolstream.metric_defs.names import Names

_FROM_THE_AD = (*language.TEXT_KEYWORDS, "Value", "Requirements", "Regex", "Machine", "ForEach")
_FROM_THE_DEFINITION = (
    "TargetType",
    "Verbosity",
    "Scale",
    "Derivative",
    "Counter",
    "Lifetime",
    "Window",
    "MaxSeries",
    "Buckets",
)
KEYWORDS = (*_FROM_THE_AD, *_FROM_THE_DEFINITION, "Labels", "Let")
_IMPURE = ("random", "userhome", "usermap")
_MAX_BUCKETS = 100
_MAX_WINDOW = 7 * 86400


def _one_of(valid: list[str]) -> Callable[[str], None]:
    def check(text: str) -> None:
        if text and text.lower() not in map(str.lower, valid):
            raise ValueError(f"{text!r} is none of {', '.join(valid)}")

    return check


def _check_aggregate(text: str) -> None:
    if text and not language.is_aggregate_name(text.upper()):
        raise ValueError(f"{text!r} is none of {', '.join(language.AGGREGATES)}, nor a percentile such as P95")


def source_of(ad_type: str) -> str:
    return ad_type_named(ad_type).source


def _check_regex(text: str) -> None:
    if not patterns.is_valid(text):
        raise ValueError(f"{text!r} is not a valid regular expression")


TEXT_CHECKS: dict[str, Callable[[str], object]] = {
    "Aggregate": _check_aggregate,
    "Type": _one_of([name for name in language.TYPES if name]),
    "Regex": _check_regex,
    "PrometheusLabels": parse_labels,
    "ExportMetric": language.parse_exports,
}


class Checker:
    """Checks one record. `line_at` turns an offset in the file into a line."""

    def __init__(self, record: RecordOf, file: str, offset: int, line_at: Callable[[int], int], names: Names) -> None:
        self.findings = Diagnostics()
        self._file, self._line, self._names = file, line_at(offset), names
        self._spelled = {name.lower(): name for name, _ in record.fields}
        self.written = {name.lower(): Written(member.text, line_at(member.offset)) for name, member in record.fields}
        self._counts = Counter(name.lower() for name, _ in record.fields)
        self._given = {name.lower(): names.compiled(member.text, member.node) for name, member in record.fields}
        self._own_ad = ads.from_syntax(record, "")
        named = self._given.get("name") or self._given.get("regex")
        self._title = " ".join(named.source.split())[:70] if named else "(no Name)"
        for keyword, expression in self._given.items():
            try:
                if (source := names.expand(expression.source)) != expression.source:
                    self._given[keyword] = names.compiled(source)
                    self._own_ad[self._spelled[keyword]] = ads.EXPRESSION + source
            except ParseError as error:
                self._fault(keyword, str(error))

    def _note(self, notes: list[Diagnostic], keyword: str, problem: str) -> None:
        line = self.written[keyword.lower()].line if keyword.lower() in self.written else self._line
        notes.append(Diagnostic("keyword", problem, self._file, line, self._title))

    def _fault(self, keyword: str, problem: str) -> None:
        self._note(self.findings.faults, keyword, problem)

    def _warn(self, keyword: str, problem: str) -> None:
        self._note(self.findings.warnings, keyword, problem)

    def _setting(self, keyword: str, default: Any, wanted: str, *kinds: type) -> Any:
        """Evaluate a keyword that sees only the definition."""
        if keyword.lower() not in self._given:
            return default
        value = self._names.compiled(keyword).of(self._own_ad)
        if type(value) in kinds and (type(value) is not float or math.isfinite(value)):
            return value
        self._warn(keyword, f"{keyword} is ignored: it must be {wanted}, and can't read the ad")
        return default

    def _count(self, keyword: str, default: int, most: int) -> int:
        value = self._names.compiled(keyword).of(self._own_ad) if keyword.lower() in self._given else default
        if type(value) is int and 0 < value <= most:
            return value
        self._fault(keyword, f"{keyword} must be an integer from 1 to {most}")
        return default

    def _target_types(self) -> frozenset[str]:
        expression = self._given.get("targettype")
        text = expression.of(self._own_ad) if expression else None
        types = frozenset(language.split_list(text) if type(text) is str else ())
        if not types:
            problem = "must be a string that names ad types" if expression else "is missing"
            self._fault("TargetType", f'TargetType {problem}, as in TargetType = "Scheduler"')
        return types

    def _labels(self) -> dict[str, Expression]:
        if "labels" not in self._given:
            return {}
        record = parse(self._given["labels"].source)
        if not isinstance(record, RecordOf):
            self._fault("Labels", "Labels must be a record, as in Labels = [site = GLIDEIN_Site]")
            return {}
        reserved = (DUPLICATE, "le") if "buckets" in self._given else (DUPLICATE,)
        for name, _ in record.fields:
            if name in reserved or not (name.isidentifier() and name.isascii()):
                self._fault("Labels", f"{name!r} is reserved, or is not a name of letters, digits and '_'")
        return {name: self._names.compiled(member.text, member.node) for name, member in record.fields}

    def _buckets(self) -> tuple[int | float, ...]:
        if "buckets" not in self._given:
            return ()
        bounds = self._names.compiled("Buckets").of(self._own_ad)
        numeric = type(bounds) is list and all(type(b) in (int, float) and math.isfinite(b) for b in bounds)
        if numeric and 0 < len(bounds) <= _MAX_BUCKETS and bounds == sorted(set(bounds)):
            return tuple(bounds)
        self._fault("Buckets", f"Buckets must be 1 to {_MAX_BUCKETS} rising numbers, as in Buckets = {{60, 600, 3600}}")
        return (0,)

    def _check_combination(self, made: Definition) -> None:
        if ((made.constant_text("Aggregate") or "").upper() == "HISTOGRAM") != bool(made.buckets):
            self._fault("Aggregate", 'Aggregate = "HISTOGRAM" and Buckets go together')
        types = made.target_types
        if len(set(map(source_of, types))) > 1:
            self._fault(
                "TargetType", "daemons, queues, histories and catalogs are polled apart, and need a definition each"
            )
        if not made.is_aggregate and (made.on_history or made.for_each):
            self._fault("TargetType", f"{JOB_HISTORY.name if made.on_history else 'ForEach'} needs an Aggregate")
        if made.derivative and not made.on_history and (made.for_each or AUTOCLUSTER.key in types):
            self._fault("Derivative", "neither an autocluster nor an Item lasts from poll to poll, so it has no rate")

    def _awaits_match(self, keyword: str, text: str) -> bool:
        return "regex" in self._given and keyword != "Regex" and "\\" in text

    def _check_constant(self, keyword: str, value: Any) -> None:
        wanted, kind = ("true or false", bool) if keyword == "Requirements" else ("a string", str)
        if type(value) is not kind:
            self._warn(keyword, f"{keyword} is not {wanted}, so the definition gives no points")
        elif type(value) is str and keyword in TEXT_CHECKS and not self._awaits_match(keyword, value):
            try:
                TEXT_CHECKS[keyword](value)
            except ValueError as error:
                self._fault(keyword, f"{keyword}: {error}")

    def _check_expressions(self) -> None:
        for keyword in _FROM_THE_AD:
            if not (expression := self._given.get(keyword.lower())):
                continue
            for function in expression.unknown_functions:
                close = nearest(function, FUNCTIONS, 0.8)
                why = "could give another result in a replay" if function in _IMPURE else "is unknown"
                hint = f"; did you mean {close}()?" if close and function not in _IMPURE else ""
                self._warn(keyword, f"{function}() {why}, so its value is `error`{hint}")
            if expression.is_constant and keyword not in ("Value", "ForEach") and not expression.unknown_functions:
                self._check_constant(keyword, expression.of({}))
        for keyword in ("Aggregate", "Type"):  # SUM without quotes is an attribute that no ad has
            name = expression.attribute if (expression := self._given.get(keyword.lower())) else None
            if name and (name in language.TYPES or name.upper() in language.AGGREGATES):
                self._warn(keyword, f"{keyword} needs quotes around its value, or the definition gives no points")

    def _check_keywords(self) -> None:
        settings = [self._given[name] for name in map(str.lower, _FROM_THE_DEFINITION) if name in self._given]
        known = set(map(str.lower, KEYWORDS)).union(*(expression.attributes for expression in settings))
        for name, spelled in self._spelled.items():
            if name not in known:
                close = nearest(name, KEYWORDS)
                self._warn(name, f"{spelled} is no keyword, and is ignored" + f"; did you mean {close}?" * bool(close))
            if self._counts[name] > 1:
                self._warn(name, f"{spelled} is given {self._counts[name]} times, and only the last counts")
        if "name" not in self._given and "regex" not in self._given:
            self._warn("Name", "there is neither a Name nor a Regex, so its points have an empty name")

    def definition(self) -> Definition:
        """Return the definition, which is of no use if there are faults among the findings."""
        self._check_keywords()
        self._check_expressions()
        self._setting("Lifetime", 0, "an integer", int)
        counts_up = [self._setting(word, False, "true or false", bool) for word in ("Derivative", "Counter")]
        content = repr(sorted((name, expression.key) for name, expression in self._given.items()))
        made = Definition(
            file=self._file,
            line=self._line,
            title=self._title,
            digest=hashlib.blake2b(content.encode(), digest_size=8).hexdigest(),
            target_types=self._target_types(),
            texts={word: self._given[word.lower()] for word in language.TEXT_KEYWORDS if word.lower() in self._given},
            value=self._given.get("value"),
            requirements=self._given.get("requirements"),
            regex=self._given.get("regex"),
            machine=self._given.get("machine"),
            for_each=self._given.get("foreach"),
            labels=self._labels(),
            buckets=self._buckets(),
            verbosity=self._setting("Verbosity", 0, "an integer", int),
            scale=self._setting("Scale", 1, "a finite number", int, float),
            derivative=True in counts_up,
            window=self._count("Window", language.DEFAULT_WINDOW, _MAX_WINDOW),
            max_series=self._count("MaxSeries", language.MAX_SERIES, language.MAX_SERIES),
        )
        self._check_combination(made)
        return made
