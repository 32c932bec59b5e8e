"""Decode a chunk no further than its definitions need."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import orjson

from poolstream.core import ads
from poolstream.core.ads import EXPRESSION, Ad
from poolstream.core.ads.flat import flat_ads
from poolstream.core.ads.narrow import narrowed
from poolstream.core.kafka import records
from poolstream.core.raw import Part
from poolstream.metric_defs.definition import FIRST_SLOT, NOT_OF_A_COLLECTOR, Definition, Ruleset
from poolstream.metric_defs.expressions.expression import of_an_ad

_FOR_MACHINES = ("name", "machine", "scheddname", "negotiatorname")
_FOR_RATES = (*_FOR_MACHINES, "lastheardfrom", "mycurrenttime", "daemonstarttime")
_MOST_NAMES = 64  # each key in the chunk is compared with each of them
_MOST_ROUNDS = 4
_MOST_PARSED = 20_000  # characters of a chunk's expressions; no ad's budget pays for that
_MOST_FLAT_NAMES = 128


def _read_by(definition: Definition, ad_type: str) -> list[str] | None:
    name = definition.constant_text("Name")  # an undefined Value falls back on the attribute of that name
    if name is None or definition.attributes is None:
        return None
    return [
        name,
        *(spelled for expression in definition.expressions for spelled in expression.spelled),
        *(FIRST_SLOT.spelled if definition.only_first_slot(ad_type) else ()),
        *(_FOR_RATES if definition.derivative else () if definition.always_aggregates else _FOR_MACHINES),
    ]


def names_in_use(rules: Ruleset, ad_type: str) -> frozenset[str] | None:
    """Return all that the engine can read of one type of ad for its points, in lower case, or None if unknown."""
    names = [*(() if rules.per_node else ["machine"]), *(rules.constraint.spelled if rules.constraint else ())]
    if ad_type in NOT_OF_A_COLLECTOR or (rules.constraint and rules.constraint.reads_any):
        return None
    for definition in rules.for_type(ad_type):
        if (read := _read_by(definition, ad_type)) is None:
            return None
        names += read
    return frozenset(map(str.lower, names))


def _sources(held: Any) -> Iterator[str]:
    level = [held]
    for value in level:
        if type(value) in (list, dict):
            level += value.values() if type(value) is dict else value
        elif type(value) is str and value.startswith(EXPRESSION):
            yield value[1:]


def _referred_to(found: list[Ad]) -> set[str] | None:
    names: set[str] = set()
    sources = set(_sources(found))
    if sum(map(len, sources)) > _MOST_PARSED:
        return None
    for source in sources:
        if (expression := of_an_ad(source)) is None or expression.reads_any:
            return None
        names.update(map(str.lower, expression.spelled))
    return names


class Decoder:
    """For one type of ad in one snapshot. It learns what the ads' own expressions refer to."""

    def __init__(self, rules: Ruleset, ad_type: str) -> None:
        self._names = names_in_use(rules, ad_type)
        self._may_be_flat = ad_type not in NOT_OF_A_COLLECTOR
        self._spellings: dict[str, tuple[str, ...]] = {}  # of the chunks so far, by their projection

    def entire(self, part: Part) -> Sequence[Ad]:
        """Return the ads with all their attributes. Projected chunks are alike, so the first shows the way."""
        if (projection := part.header.projection) is None or not self._may_be_flat:
            return part.ads()
        known = self._spellings.get(projection, ())
        if known and (flat := flat_ads(records.decompress(part.body), known)) is not None:
            return flat
        found = part.ads()
        learnt = self._spellings[projection] = tuple(dict.fromkeys(chain(known, *found)))
        self._may_be_flat = len(known) < len(learnt) <= _MOST_FLAT_NAMES
        return found

    def narrow(self, part: Part) -> tuple[list[Ad], int] | None:
        """Return the ads with just the attributes in use, and their size as JSON; or None if all must be decoded."""
        data = b"" if self._names is None else records.decompress(part.body)
        for _ in range(_MOST_ROUNDS):
            if self._names is None or len(self._names) > _MOST_NAMES or (few := narrowed(data, self._names)) is None:
                break
            try:
                found = ads.from_json(few)
            except orjson.JSONDecodeError:
                break
            referred = _referred_to(found) if b"\\" in few else set()
            if referred is not None and referred <= self._names:
                return found, len(few)
            self._names = None if referred is None else self._names | referred
        return None
