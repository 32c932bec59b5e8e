"""Turn a parsed record into a Definition.

What stops condor_gangliad is a fault. What it passes over in silence is a warning, so that a working folder loads.
"""

import hashlib
from collections import Counter
from collections.abc import Callable
from typing import Any

from poolstream.core import ads
from poolstream.core.ads.syntax import ParseError, RecordOf, parse
from poolstream.core.ads.types import ATTEMPT, AUTOCLUSTER, EVENT_TYPES, TRANSFER, ad_type_named
from poolstream.core.errors import nearest
from poolstream.metric_defs import keywords
from poolstream.metric_defs.definition import Definition
from poolstream.metric_defs.diagnostics import Diagnostic, Diagnostics, Written, did_you_mean
from poolstream.metric_defs.expressions.evaluator import FUNCTIONS
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.keywords import AD_KEYWORDS, KEYWORD_TABLE, SETTING_KEYWORDS, AdKeyword, SettingKeyword
from poolstream.metric_defs.labels import DUPLICATE
from poolstream.metric_defs.names import Names

KEYWORDS = tuple(keyword.name for keyword in KEYWORD_TABLE)
_IMPURE_FUNCTIONS = ("random", "userhome", "usermap")
_LONGEST_TITLE = 70


def source_of(ad_type: str) -> str:
    """Return the source that polls this type of ad."""
    return ad_type_named(ad_type).source


class Checker:
    """Checks one record. `line_at` turns an offset in the file into a line."""

    def __init__(self, record: RecordOf, file: str, offset: int, line_at: Callable[[int], int], names: Names) -> None:
        self.findings = Diagnostics()
        self._file = file
        self._line = line_at(offset)
        self._names = names
        # These four are keyed by the field's name in lower case.
        self.written: dict[str, Written] = {}
        self._spelled: dict[str, str] = {}
        self._times_given: Counter[str] = Counter()
        self._given: dict[str, Expression] = {}
        for name, member in record.fields:
            key = name.lower()
            self.written[key] = Written(member.text, line_at(member.offset))
            self._spelled[key] = name
            self._times_given[key] += 1
            self._given[key] = names.compiled(member.text, member.node)
        self._own_ad = ads.from_syntax(record, "")
        self._title = self._make_title()
        self._expand_names()
        self._prometheus_labels = self._take_prometheus_record()

    def definition(self) -> Definition:
        """Return the definition, which is of no use if there are faults among the findings."""
        self._check_field_names()
        self._check_ad_keywords()
        self._check_missing_quotes()
        fields = self._fields()
        fields["prometheus_labels"] = frozenset(self._prometheus_labels.keys() - fields["labels"].keys())
        fields["labels"] = self._prometheus_labels | fields["labels"]
        definition = Definition(file=self._file, line=self._line, title=self._title, digest=self._digest(), **fields)
        self._check_combination(definition)
        return definition

    def _make_title(self) -> str:
        name = self._given.get("name") or self._given.get("regex")
        if name is None:
            return "(no Name)"
        return " ".join(name.source.split())[:_LONGEST_TITLE]

    def _expand_names(self) -> None:
        """Spell out `derived.NAME` and the names of a `Let` in every field."""
        if "targettype" in self._given:  # first, as it decides what `derived` is about
            self._expand("targettype", "")
        kinds = {ad_type_named(name).document_kind for name in self._named_types()}
        kind = kinds.pop() if len(kinds) == 1 else ""
        for key in self._given:
            if key != "targettype":
                self._expand(key, kind)

    def _expand(self, key: str, kind: str) -> None:
        written = self._given[key].source
        try:
            source = self._names.expand(written, kind)
            if source != written:
                self._given[key] = self._names.compiled(source)
                self._own_ad[self._spelled[key]] = ads.EXPRESSION + source
        except ParseError as error:
            self._fault(key, str(error))

    def _diagnostic(self, keyword: str, problem: str) -> Diagnostic:
        written = self.written.get(keyword.lower())
        line = written.line if written else self._line
        return Diagnostic("keyword", problem, self._file, line, self._title)

    def _fault(self, keyword: str, problem: str) -> None:
        self.findings.faults.append(self._diagnostic(keyword, problem))

    def _warn(self, keyword: str, problem: str) -> None:
        self.findings.warnings.append(self._diagnostic(keyword, problem))

    def _digest(self) -> str:
        labels = {f"label {name}": expression for name, expression in self._prometheus_labels.items()}
        content = repr(sorted((key, expression.key) for key, expression in (self._given | labels).items()))
        return hashlib.blake2b(content.encode(), digest_size=8).hexdigest()

    def _fields(self) -> dict[str, Any]:
        """Return the fields of Definition that keywords fill."""
        own_readers: dict[str, Callable[[], object]] = {"TargetType": self._target_types, "Labels": self._labels}
        fields: dict[str, Any] = {"texts": {}}
        for keyword in KEYWORD_TABLE:
            if isinstance(keyword, AdKeyword):
                expression = self._given.get(keyword.key)
                if keyword.field:
                    fields[keyword.field] = expression
                elif expression:
                    fields["texts"][keyword.name] = expression
            elif isinstance(keyword, SettingKeyword):
                value = self._setting(keyword)
                # Where synonyms share a field, the default of one must not undo the other.
                if keyword.field and (keyword.field not in fields or value != keyword.default):
                    fields[keyword.field] = value
            elif keyword.field:
                fields[keyword.field] = own_readers[keyword.name]()
        return fields

    def _setting(self, keyword: SettingKeyword) -> Any:
        if keyword.key not in self._given:
            return keyword.default
        value = self._names.compiled(keyword.name).of(self._own_ad)
        if keyword.accepts(value):
            return tuple(value) if type(value) is list else value
        if keyword.is_strict:
            self._fault(keyword.name, f"{keyword.name} must be {keyword.wanted}")
        else:
            self._warn(keyword.name, f"{keyword.name} is ignored: it must be {keyword.wanted}, and can't read the ad")
        return keyword.default

    def _named_types(self) -> list[str]:
        expression = self._given.get("targettype")
        text = expression.of(self._own_ad) if expression else None
        return keywords.split_list(text) if type(text) is str else []

    def _target_types(self) -> frozenset[str]:
        types = self._named_types()
        if not types:
            problem = "must be a string that names ad types" if "targettype" in self._given else "is missing"
            self._fault("TargetType", f'TargetType {problem}, as in TargetType = "Scheduler"')
        return frozenset(types)

    def _labels(self) -> dict[str, Expression]:
        if "labels" not in self._given:
            return {}
        record = parse(self._given["labels"].source)
        if not isinstance(record, RecordOf):
            self._fault("Labels", "Labels must be a record, as in Labels = [site = GLIDEIN_Site]")
            return {}
        return self._labels_in("Labels", record)

    def _take_prometheus_record(self) -> dict[str, Expression]:
        """Return the members of a PrometheusLabels that is a record. One that is a string stays among the keywords."""
        if "prometheuslabels" not in self._given:
            return {}
        record = parse(self._given["prometheuslabels"].source)
        if not isinstance(record, RecordOf):
            return {}
        del self._given["prometheuslabels"]
        return self._labels_in("PrometheusLabels", record)

    def _labels_in(self, keyword: str, record: RecordOf) -> dict[str, Expression]:
        reserved = (DUPLICATE, "le") if "buckets" in self._given else (DUPLICATE,)
        for name, _ in record.fields:
            if name in reserved or not (name.isidentifier() and name.isascii()):
                self._fault(keyword, f"{name!r} is reserved, or is not a name of letters, digits and '_'")
        return {name: self._names.compiled(member.text, member.node) for name, member in record.fields}

    def _check_combination(self, definition: Definition) -> None:
        is_histogram = definition.constant_aggregate == "HISTOGRAM"
        has_buckets = "buckets" in self._given
        if is_histogram != has_buckets:
            self._fault("Aggregate", 'Aggregate = "HISTOGRAM" and Buckets go together')
        sources = {source_of(ad_type) for ad_type in definition.target_types}
        if len(sources) > 1:
            problem = "daemons, queues, histories and catalogs are polled apart, and need a definition each"
            self._fault("TargetType", problem)
        if {ATTEMPT.key, TRANSFER.key} <= definition.target_types:
            self._fault("TargetType", "attempts and transfers have different values, and need a definition each")
        if not definition.is_aggregate and (definition.on_history or definition.for_each):
            events = [ad_type.name for ad_type in EVENT_TYPES if ad_type.key in definition.target_types]
            cause = events[0] if events else "ForEach"
            self._fault("TargetType", f"{cause} needs an Aggregate")
        is_short_lived = definition.for_each or AUTOCLUSTER.key in definition.target_types
        if definition.derivative and not definition.on_history and is_short_lived:
            self._fault("Derivative", "neither an autocluster nor an Item lasts from poll to poll, so it has no rate")

    def _check_ad_keywords(self) -> None:
        for keyword in AD_KEYWORDS:
            expression = self._given.get(keyword.key)
            if expression is None:
                continue
            for function in expression.unknown_functions:
                self._warn(keyword.name, _unknown_function_problem(function))
            if keyword.gives and expression.is_constant and not expression.unknown_functions:
                self._check_constant(keyword, expression.of({}))

    def _check_constant(self, keyword: AdKeyword, value: Any) -> None:
        if type(value) is not keyword.gives:
            wanted = "true or false" if keyword.gives is bool else "a string"
            self._warn(keyword.name, f"{keyword.name} is not {wanted}, so the definition gives no points")
            return
        if keyword.check_text is None or not isinstance(value, str):
            return
        if "regex" in self._given and keyword.name != "Regex" and "\\" in value:
            return  # the text is not known until the Regex's groups are filled in
        try:
            keyword.check_text(value)
        except ValueError as error:
            self._fault(keyword.name, f"{keyword.name}: {error}")

    def _check_missing_quotes(self) -> None:
        """SUM without quotes is an attribute that no ad has."""
        for keyword in ("Aggregate", "Type"):
            expression = self._given.get(keyword.lower())
            name = expression.attribute if expression else None
            if name and (name in keywords.TYPES or name.upper() in keywords.AGGREGATES):
                self._warn(keyword, f"{keyword} needs quotes around its value, or the definition gives no points")

    def _fields_read_by_settings(self) -> set[str]:
        """A field that is no keyword still has a use if a setting reads it."""
        read: set[str] = set()
        for key in ["targettype", *(keyword.key for keyword in SETTING_KEYWORDS)]:
            if key in self._given:
                read |= self._given[key].attributes
        return read

    def _check_field_names(self) -> None:
        read_by_settings = self._fields_read_by_settings()
        for key, spelled in self._spelled.items():
            if keywords.keyword_named(key) is None and key not in read_by_settings:
                self._warn(key, f"{spelled} is no keyword, and is ignored{did_you_mean(nearest(key, KEYWORDS))}")
            if self._times_given[key] > 1:
                self._warn(key, f"{spelled} is given {self._times_given[key]} times, and only the last counts")
        if "name" not in self._given and "regex" not in self._given:
            self._warn("Name", "there is neither a Name nor a Regex, so its points have an empty name")


def _unknown_function_problem(function: str) -> str:
    if function in _IMPURE_FUNCTIONS:
        return f"{function}() could give another result in a replay, so its value is `error`"
    problem = f"{function}() is unknown, so its value is `error`"
    close = nearest(function, FUNCTIONS, 0.8)
    if close:
        problem += f"; did you mean {close}()?"
    return problem
