"""Which attributes to ask a collector for. The few central daemons' ads are whole; the many are not."""

from collections.abc import Iterable

from poolstream.core.config import Pool
from poolstream.metric_defs.definition import FIRST_SLOT, Definition, Ruleset
from poolstream.producers.bindings import Query

_ALWAYS = ("MyType", "Name", "Machine")
_FOR_RATES = ("LastHeardFrom", "MyCurrentTime", "DaemonStartTime")


def _projection(
    definitions: Iterable[Definition], rules: Ruleset, pool: Pool, base: Iterable[str] = ()
) -> frozenset[str] | None:
    """A daemon answers in the spelling that it was asked in, so each name is as its first mention has it."""
    spelled = [*_ALWAYS, *base, *pool.extra_attributes]
    wanted = set(map(str.lower, spelled))
    for definition in definitions:
        if (needed := rules.needs(definition)) is None:
            return None
        wanted.update(needed, definition.fallback, map(str.lower, _FOR_RATES if definition.derivative else ()))
        spelled += [*_FOR_RATES, *(name for expression in definition.expressions for name in expression.spelled)]
        spelled.append(definition.constant_text("Name") or "")
    spellings = {name.lower(): name for name in reversed(spelled)}
    names = frozenset(spellings.get(name, name) for name in wanted if name.isidentifier() and name.isascii())
    return None if pool.attributes == "all" else names


def collector_queries(rules: Ruleset, pool: Pool) -> list[Query]:
    queries = [Query("Any", 'MyType =!= "Machine" && MyType =!= "StartD" && MyType =!= "DaemonMaster"', None)]
    on_slots = [d for d in rules.for_type("machine") if rules.per_node or d.is_aggregate]
    first = _projection(on_slots, rules, pool, FIRST_SLOT.spelled)
    others = _projection((d for d in on_slots if not d.only_first_slot("machine")), rules, pool, FIRST_SLOT.spelled)
    if first == others:
        queries.append(Query("Startd", 'MyType == "Machine"', first))
    else:  # most definitions are about hosts, whose attributes every slot repeats
        queries.append(Query("Startd", f'MyType == "Machine" && ({FIRST_SLOT.source}) =?= true', first))
        queries.append(Query("Startd", f'MyType == "Machine" && ({FIRST_SLOT.source}) =!= true', others))
    queries.append(Query("Any", 'MyType =?= "StartD"', _projection(rules.for_type("startd"), rules, pool)))
    queries.append(Query("Master", "", _projection(rules.for_type("daemonmaster"), rules, pool)))
    return queries
