"""What can be said of definitions with no ads: the names that they can give, and a reference of their metrics."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from poolstream.core.ads import syntax
from poolstream.metric_defs import patterns
from poolstream.metric_defs.definition import Definition
from poolstream.metric_defs.diagnostics import Wording
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.labels import parse_labels
from poolstream.metric_defs.lineage import name_glob
from poolstream.metric_defs.source_text import one_line


def _constant(expression: Expression | None) -> str | None:
    value = expression.of({}) if expression and expression.is_constant else None
    return value if type(value) is str else None


def fixed_name(definition: Definition) -> str | None:
    """Return the one name that a definition gives, if no ad has a say in it."""
    name = definition.texts.get("Name")
    if name is None:
        return None if definition.regex else ""
    text = None if None in name.pieces else definition.constant_text("Name")
    return None if text and definition.regex and "\\" in text else text


def could_give(definition: Definition, name: str) -> bool:
    """False only if no ad could make the definition give this name."""
    if (fixed := fixed_name(definition)) is not None:
        return fixed == name
    if "Name" not in definition.texts:
        pattern = _constant(definition.regex)
        return not pattern or patterns.matches(pattern, name)
    # Beside a Regex, a backslash that is not before a group's number only escapes what follows.
    glob = name_glob(definition) or "*"
    return fnmatchcase(name, re.sub(r"\\.?", "*", glob) if definition.regex else glob)


def _template(node: syntax.Node) -> str:
    match node:
        case syntax.Literal(str(text)):
            return text
        case syntax.Call("strcat", arguments):
            return "".join(map(_template, arguments))
        case syntax.Attribute(name):
            return f"<{name}>"
    return "<...>"


def template(definition: Definition, keyword: str) -> str:
    """Return a text with <...> for what the ad supplies; for a Name that a Regex supplies, the /pattern/."""
    if expression := definition.texts.get(keyword):
        text = _constant(expression)
        return _template(syntax.parse(expression.source)) if text is None else text
    return f"/{_template(syntax.parse(definition.regex.source))}/" if keyword == "Name" and definition.regex else ""


def ad_types(definition: Definition, wording: Wording) -> list[str]:
    """Return the types of TargetType in their order, and as they are spelled."""
    words = re.findall(r"\w+", one_line(wording[definition]["targettype"].source))
    spelled = {word.lower(): word for word in words if word.lower() in definition.target_types}
    return [*spelled.values(), *sorted(definition.target_types - spelled.keys())]


@dataclass
class MetricReference:
    """One metric, which several definitions may supply. A label's values are None where the ads decide them."""

    name: str
    kinds: list[str]
    unit: str
    verbosity: int
    aggregates: list[str] = field(default_factory=list)
    labels: dict[str, list[str] | None] = field(default_factory=dict)
    ad_types: list[str] = field(default_factory=list)
    descriptions: list[str] = field(default_factory=list)
    definitions: list[dict[str, str | int]] = field(default_factory=list)


def _kinds(definition: Definition) -> tuple[str, ...]:
    """Without a Type, only the ads can tell whether a value is a string."""
    if definition.is_aggregate:
        return ("rate",) if definition.derivative else ("gauge",)
    if (definition.constant_text("Type") or "").lower() == "string":
        return ("info",)
    return ("counter", "rate") if definition.derivative else ("gauge",)


def _labels(definition: Definition) -> dict[str, list[str] | None]:
    labels: dict[str, list[str] | None] = {}
    text = template(definition, "PrometheusLabels")
    if definition.constant_text("PrometheusLabels") is not None and not definition.regex:
        labels = {name: [value] for name, value in parse_labels(text)}
    else:
        labels = dict.fromkeys(re.findall(r"(?:^|[,{])\s*(\w+)\s*=", text))
    for name, expression in definition.labels.items():
        value = _constant(expression)
        labels[name] = None if value is None or (definition.regex and "\\" in value) else [value]
    bounds = [str(bound).removesuffix(".0") for bound in definition.buckets]
    return labels | ({"le": [*bounds, "+Inf"]} if bounds else {})


def _once(items: Iterable[str]) -> list[str]:
    return list(filter(None, dict.fromkeys(items)))


def entries(definitions: Iterable[Definition], wording: Wording) -> list[MetricReference]:
    alike: dict[tuple[str, tuple[str, ...], str, int], list[Definition]] = defaultdict(list)
    for d in definitions:
        alike[template(d, "Name"), _kinds(d), template(d, "Units"), d.verbosity].append(d)
    found = []
    for (name, kinds, unit, verbosity), some in alike.items():
        entry = MetricReference(name, list(kinds), unit, verbosity)
        entry.aggregates = _once(template(d, "Aggregate").upper() for d in some)
        entry.ad_types = _once(ad_type for d in some for ad_type in ad_types(d, wording))
        entry.descriptions = _once(template(d, "Desc") or template(d, "Title") for d in some)
        entry.definitions = [{"file": d.file, "line": d.line} for d in some]
        for label, values in (pair for d in some for pair in _labels(d).items()):
            known = entry.labels.get(label, [])
            entry.labels[label] = None if known is None or values is None else _once([*known, *values])
        found.append(entry)
    return found
