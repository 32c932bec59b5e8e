"""Definitions that give no points, because the producer does not publish the attributes that they need."""

from contextlib import suppress
from dataclasses import replace

from poolstream.cli.checks.status.polls import Polls
from poolstream.cli.printing import counted
from poolstream.core.ads.types import AUTOCLUSTER, JOB
from poolstream.core.errors import BadMessage
from poolstream.core.raw import Part
from poolstream.metric_defs.definition import Definition, Ruleset
from poolstream.streams.engine import Engine

REMEDY = 'give the producer the same definitions and send it SIGHUP, or restart it with attributes = "all"'


def _suspects(rules: Ruleset, parts: list[Part]) -> set[Definition]:
    """Return the definitions that some chunk's projection does not cover."""
    found: set[Definition] = set()
    for ad_type, projection in {(part.header.ad_type.lower(), part.projection) for part in parts}:
        definitions = rules.for_type(ad_type)
        if ad_type == JOB.key:
            definitions = definitions + rules.for_type(AUTOCLUSTER.key)
        found.update(definition for definition in definitions if rules.missing_attributes(definition, projection))
    return found


def blind_in(rules: Ruleset, snapshot: list[Part]) -> dict[Definition, list[str]]:
    """Return what each blind definition lacks. The engine decides, since a suspect may apply to no ad of its chunk."""
    suspects = _suspects(rules, snapshot)
    if not suspects:
        return {}
    definitions = tuple(definition for definition in rules.definitions if definition in suspects)
    engine = Engine(replace(rules, definitions=definitions, documents=None))
    with suppress(BadMessage):  # it shows among the dead letters
        for part in snapshot:
            complete = engine.process(part).complete
            if complete:
                return complete.blind
    return {}


def describe(rules: Ruleset | None, polls: Polls) -> list[str]:
    """Return a line for each of a source's blind definitions, or one for all where only their number is known."""
    if polls.blind_count:
        return [f"{counted(polls.blind_count, 'definition')}, which the log of `poolstream run` names"]
    if rules is None:
        return []
    blind = blind_in(rules, polls.last_ads)
    return [f"{definition}, which needs {', '.join(missing)}" for definition, missing in blind.items()]
