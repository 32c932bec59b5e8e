"""Which attributes to ask a collector for. The few central daemons' ads are whole; the many are not."""

from collections.abc import Iterable

from poolstream.core.config import Pool
from poolstream.metric_defs.definition import FIRST_SLOT, Definition, Ruleset
from poolstream.producers.bindings import Query

_ALWAYS = frozenset({"mytype", "name", "machine"})
_FOR_RATES = frozenset({"lastheardfrom", "mycurrenttime", "daemonstarttime"})


def _projection(
    definitions: Iterable[Definition], rules: Ruleset, pool: Pool, base: Iterable[str] = ()
) -> frozenset[str] | None:
    wanted = _ALWAYS.union(base, map(str.lower, pool.extra_attributes))
    for definition in definitions:
        if (needed := rules.needs(definition)) is None:
            return None
        wanted = wanted.union(needed, definition.fallback, _FOR_RATES if definition.derivative else ())
    if pool.attributes == "all":
        return None
    return frozenset(name for name in wanted if name.isidentifier() and name.isascii())


def collector_queries(rules: Ruleset, pool: Pool) -> list[Query]:
    queries = [Query("Any", 'MyType =!= "Machine" && MyType =!= "StartD" && MyType =!= "DaemonMaster"', None)]
    on_slots = [d for d in rules.for_type("machine") if rules.per_node or d.is_aggregate]
    first = _projection(on_slots, rules, pool, FIRST_SLOT.attributes)
    others = _projection((d for d in on_slots if not d.only_first_slot("machine")), rules, pool, FIRST_SLOT.attributes)
    if first == others:
        queries.append(Query("Startd", 'MyType == "Machine"', first))
    else:  # most definitions are about hosts, whose attributes every slot repeats
        queries.append(Query("Startd", f'MyType == "Machine" && ({FIRST_SLOT.source}) =?= true', first))
        queries.append(Query("Startd", f'MyType == "Machine" && ({FIRST_SLOT.source}) =!= true', others))
    queries.append(Query("Any", 'MyType =?= "StartD"', _projection(rules.for_type("startd"), rules, pool)))
    queries.append(Query("Master", "", _projection(rules.for_type("daemonmaster"), rules, pool)))
    return queries
