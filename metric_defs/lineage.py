"""Which stored points a set of definitions stands in for, when it is replayed in place of older ones."""

import glob
import re

from poolstream.metric_defs.definition import Definition, Ruleset


def _glob_of_pattern(pattern: object) -> str | None:
    """Return a glob for the attributes that a Regex can match, from the plain letters that it begins with."""
    if type(pattern) is not str or "|" in pattern:
        return None
    start = re.match(r"\^?(\w+)(?![*?{\w])", pattern)
    return f"{start[1]}*" if start else None


def name_glob(definition: Definition) -> str | None:
    """Return a glob for every name that a definition can give, or None if nothing about them is known."""
    name = definition.texts.get("Name")
    if name is None:  # the point is named after the matched attribute
        return _glob_of_pattern(definition.regex.literal) if definition.regex else None
    text = "".join("*" if piece is None else glob.escape(piece) for piece in name.pieces)
    if definition.regex:
        text = re.sub(r"\\\d+", "*", text)
    return text if text.strip("*") else None


def _role(definition: Definition) -> object:
    """Return what two versions of one definition have in common: all that decides which series it gives."""
    labels = sorted((name, expression.literal) for name, expression in definition.labels.items())
    naming = (definition.regex, definition.texts.get("Name"), definition.texts.get("PrometheusLabels"))
    keys = tuple(expression.key if expression else None for expression in naming)
    return definition.target_types, repr(labels), keys


def digests_to_keep(replayed: Ruleset, live: Ruleset) -> set[str]:
    """Return the digests whose points stay: the replayed ones, and those in force of which none is a new version."""
    roles = set(map(_role, replayed.definitions))
    others = (definition for definition in live.definitions if _role(definition) not in roles)
    return {definition.digest for definition in (*replayed.definitions, *others)}
