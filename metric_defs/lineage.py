"""Which stored points a set of definitions stands in for, when it is replayed in place of older ones."""

import glob
import re

from poolstream.metric_defs.definition import Definition, Ruleset


def name_glob(definition: Definition) -> str | None:
    """Return a glob for every name that a definition can give, or None if nothing about them is known."""
    name = definition.texts.get("Name")
    if name is None:  # it is the matched attribute's, which starts as the pattern does
        pattern = definition.regex.literal if definition.regex else None
        start = re.match(r"\^?(\w+)(?![*?{\w])", pattern) if type(pattern) is str and "|" not in pattern else None
        return f"{start[1]}*" if start else None
    text = "".join("*" if piece is None else glob.escape(piece) for piece in name.pieces)
    text = re.sub(r"\\\d+", "*", text) if definition.regex else text
    return text if text.strip("*") else None


def _role(definition: Definition) -> object:
    keywords = ("Name", "PrometheusLabels")
    labels = sorted((name, expression.literal) for name, expression in definition.labels.items())
    return (
        definition.target_types,
        repr(labels),
        *(e and e.key for e in (definition.regex, *map(definition.texts.get, keywords))),
    )


def digests_to_keep(replayed: Ruleset, live: Ruleset) -> set[str]:
    """Return the digests whose points stay: the replayed ones, and those in force of which none is a new version."""
    roles = set(map(_role, replayed.definitions))
    others = (definition for definition in live.definitions if _role(definition) not in roles)
    return {definition.digest for definition in (*replayed.definitions, *others)}
