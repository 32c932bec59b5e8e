"""What can be said of definitions with no ads: the names that they can give, and a reference of their metrics."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from poolstream.core.ads import syntax
from poolstream.metric_defs import patterns
from poolstream.metric_defs.definition import Definition, constant_string
from poolstream.metric_defs.diagnostics import Wording
from poolstream.metric_defs.keywords import ad_keyword
from poolstream.metric_defs.labels import parse_labels
from poolstream.metric_defs.lineage import name_glob
from poolstream.metric_defs.source_text import one_line


def fixed_name(definition: Definition) -> str | None:
    """Return the one name that a definition gives, if no ad has a say in it."""
    name = definition.texts.get("Name")
    if name is None:
        return None if definition.regex else ""
    if None in name.pieces:
        return None
    text = definition.constant_text("Name")
    if text and definition.regex and "\\" in text:  # the Regex's groups fill it in
        return None
    return text


def could_give(definition: Definition, name: str) -> bool:
    """False only if no ad could make the definition give this name."""
    if (fixed := fixed_name(definition)) is not None:
        return fixed == name
    if "Name" not in definition.texts:
        pattern = constant_string(definition.regex)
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
    expression = definition.expression_of(ad_keyword(keyword))
    if expression:
        text = constant_string(expression)
        return _template(syntax.parse(expression.source)) if text is None else text
    if keyword == "Name" and definition.regex:
        return f"/{_template(syntax.parse(definition.regex.source))}/"
    return ""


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
        value = constant_string(expression)
        if value is None or (definition.regex and "\\" in value):
            labels[name] = None
        else:
            labels[name] = [value]
    if definition.buckets:
        bounds = [str(bound).removesuffix(".0") for bound in definition.buckets]
        labels["le"] = [*bounds, "+Inf"]
    return labels


def _extend_distinct(known: list[str], items: Iterable[str]) -> None:
    for item in items:
        if item and item not in known:
            known.append(item)


def _add_definition(entry: MetricReference, definition: Definition, wording: Wording) -> None:
    _extend_distinct(entry.aggregates, [template(definition, "Aggregate").upper()])
    _extend_distinct(entry.ad_types, ad_types(definition, wording))
    _extend_distinct(entry.descriptions, [template(definition, "Desc") or template(definition, "Title")])
    entry.definitions.append({"file": definition.file, "line": definition.line})
    for label, values in _labels(definition).items():
        known = entry.labels.setdefault(label, [])
        if known is None or values is None:
            entry.labels[label] = None
        else:
            _extend_distinct(known, values)


def entries(definitions: Iterable[Definition], wording: Wording) -> list[MetricReference]:
    """Return one entry for all the definitions that agree in name, kinds, unit and verbosity."""
    found: dict[tuple[str, tuple[str, ...], str, int], MetricReference] = {}
    for definition in definitions:
        name = template(definition, "Name")
        kinds = _kinds(definition)
        unit = template(definition, "Units")
        key = (name, kinds, unit, definition.verbosity)
        if key not in found:
            found[key] = MetricReference(name, list(kinds), unit, definition.verbosity)
        _add_definition(found[key], definition, wording)
    return list(found.values())
