"""Decode a chunk no further than its definitions need.

`Decoder.narrow` is for whole ads and `Decoder.entire` for projected ones. Both give the points that `Part.ads` would.
core/ads/narrow.py and core/ads/flat.py say which benchmark needs each.
"""

from collections.abc import Sequence
from itertools import chain

import orjson

from poolstream.core import ads
from poolstream.core.ads import Ad
from poolstream.core.ads.flat import flat_ads
from poolstream.core.ads.narrow import narrowed
from poolstream.core.ads.references import expression_sources
from poolstream.core.ads.types import MACHINE
from poolstream.core.kafka import records
from poolstream.core.raw import Part
from poolstream.metric_defs.definition import FIRST_SLOT, NOT_OF_A_COLLECTOR, PRESENT, Definition, Ruleset, may_stand_in
from poolstream.metric_defs.expressions.expression import parse_ad_expression
from poolstream.streams.engine.backfill import NEEDED_FOR_BACKFILL

_FOR_MACHINES = ("name", "machine", "scheddname", "negotiatorname")
_FOR_RATES = (*_FOR_MACHINES, "lastheardfrom", "mycurrenttime", "daemonstarttime")
_MOST_NAMES = 64  # each key in the chunk is compared with each of them
_MOST_ROUNDS = 4  # of decoding a chunk again, with the attributes that its expressions refer to
_MOST_PARSED = 20_000  # characters of a chunk's expressions; parsing them counts against no ad's limits
_MOST_FLAT_NAMES = 128
_BYTES_OF_A_NARROW_AD = 200  # a guess, which only decides how many are evaluated together


def names_read_by(definition: Definition, ad_type: str) -> list[str] | None:
    """Return the attributes that are read for one definition, or None if it may read any.

    An undefined Value falls back on the attribute of the point's name, which is among them only if it is constant.
    """
    if definition.attributes is None:
        return None
    name = definition.constant_text("Name")
    is_own_value = definition.value is None and definition.constant_aggregate != "COUNT"
    names = [name] if name and (is_own_value or may_stand_in(name)) else []
    for expression in definition.expressions:
        names += expression.spelled
    if definition.only_first_slot(ad_type):
        names += FIRST_SLOT.spelled
    if definition.derivative:
        names += _FOR_RATES
    elif not definition.always_aggregates:
        names += _FOR_MACHINES
    if "BackfillSlot" in names:
        names += NEEDED_FOR_BACKFILL
    if ad_type == MACHINE.key:
        names += PRESENT.spelled
    return names


def names_in_use(rules: Ruleset, ad_type: str) -> frozenset[str] | None:
    """Return all that the engine can read of one type of ad for its points, in lower case, or None if unknown."""
    if ad_type in NOT_OF_A_COLLECTOR:
        return None
    names: list[str] = []
    if not rules.per_node:
        names.append("machine")
    if rules.constraint:
        if rules.constraint.reads_any:
            return None
        names += rules.constraint.spelled
    for definition in rules.for_type(ad_type):
        read = names_read_by(definition, ad_type)
        if read is None or definition.constant_text("Name") is None:
            return None
        names += read
    return frozenset(name.lower() for name in names)


def _referred_to(found: list[Ad]) -> set[str] | None:
    """Return the attributes that the ads' own expressions read, in lower case, or None if that is unknown."""
    sources = expression_sources(found)
    if sum(len(source) for source in sources) > _MOST_PARSED:
        return None
    names: set[str] = set()
    for source in sources:
        expression = parse_ad_expression(source)
        if expression is None or expression.reads_any:
            return None
        names.update(name.lower() for name in expression.spelled)
    return names


class Decoder:
    """Decodes the chunks of one type of ad in one snapshot, and learns from each for the next."""

    def __init__(self, rules: Ruleset, ad_type: str) -> None:
        self._names = names_in_use(rules, ad_type)  # None if any attribute may be read
        self._may_be_flat = ad_type not in NOT_OF_A_COLLECTOR
        self._spellings: dict[str, tuple[str, ...]] = {}  # of the chunks so far, by their projection

    def entire(self, part: Part) -> Sequence[Ad]:
        """Return the ads with all their attributes.

        Chunks of one projection have the same names, so those after the first can be decoded as flat ads.
        """
        if part.decoded is not None:
            return part.decoded
        projection = part.header.projection
        if projection is None or not self._may_be_flat:
            return part.ads()
        known = self._spellings.get(projection, ())
        if known:
            flat = flat_ads(records.decompress(part.body), known)
            if flat is not None:
                return flat
        found = part.ads()
        learnt = tuple(dict.fromkeys(chain(known, *found)))
        self._spellings[projection] = learnt
        # If no name was new, then a list, a record or a null was in the way, and later chunks will have them too.
        self._may_be_flat = len(known) < len(learnt) <= _MOST_FLAT_NAMES
        return found

    def narrow(self, part: Part) -> tuple[list[Ad], int] | None:
        """Return the ads with just the attributes in use, and their size as JSON; or None if all must be decoded."""
        if part.decoded is not None:
            return part.decoded, _BYTES_OF_A_NARROW_AD * len(part.decoded)
        if self._names is None:
            return None
        data = records.decompress(part.body)
        for _ in range(_MOST_ROUNDS):
            if len(self._names) > _MOST_NAMES:
                return None
            narrow_json = narrowed(data, self._names)
            if narrow_json is None:
                return None
            try:
                found = ads.from_json(narrow_json)
            except orjson.JSONDecodeError:
                return None
            may_have_expressions = b"\\" in narrow_json
            referred = _referred_to(found) if may_have_expressions else set()
            if referred is None:
                self._names = None
                return None
            if referred <= self._names:
                return found, len(narrow_json)
            self._names |= referred
        return None
