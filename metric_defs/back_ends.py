"""`Ganglia_KEY` and `Prometheus_KEY`, which override a definition's KEY for one of condor_metricd's back ends.

Such a definition becomes two, one for the store that stands in for each back end.
"""

from dataclasses import replace

from poolstream.core.ads.syntax import RecordOf
from poolstream.metric_defs.definition import Definition
from poolstream.metric_defs.diagnostics import Wording
from poolstream.metric_defs.keywords import EXPORTS, keyword_named, parse_exports
from poolstream.metric_defs.reference import could_give, fixed_name

_BACK_ENDS = ("ganglia", "prometheus")


def _overriding(name: str) -> str | None:
    """Return the back end for which a field of this name overrides a keyword."""
    back_end, _, rest = name.lower().partition("_")
    keyword = keyword_named(rest)
    if back_end in _BACK_ENDS and keyword and keyword.can_be_overridden:
        return back_end
    return None


def records_by_store(record: RecordOf) -> dict[str, RecordOf]:
    """Return the record as each store sees it. One with no overrides is returned as it is, for the store ""."""
    common = [(name, value) for name, value in record.fields if not _overriding(name)]
    if len(common) == len(record.fields):
        return {"": record}
    found = {}
    for back_end in _BACK_ENDS:
        own = [(name.partition("_")[2], value) for name, value in record.fields if _overriding(name) == back_end]
        overridden = {name.lower() for name, _ in own}
        kept = [(name, value) for name, value in common if name.lower() not in overridden]
        found[EXPORTS[back_end]] = RecordOf((*kept, *own))
    return found


def for_store(definition: Definition, store: str) -> Definition | None:
    """Return a definition whose points go to one store alone, or None if its ExportMetric leaves that store out."""
    exports = definition.constant_text("ExportMetric")
    if exports and "\\" not in exports:  # a backslash stands for a Regex's group, which only the ad fills in
        stores = parse_exports(exports)
        if stores and store not in stores:
            return None
    digest = f"{definition.digest}-{store}"  # as store_of reads it
    return replace(definition, store=store, title=f"{definition.title} for {store}", digest=digest)


def _could_share_a_series(one: Definition, other: Definition) -> bool:
    if "AggregateGroup" in one.texts and "AggregateGroup" in other.texts:
        groups = one.constant_text("AggregateGroup"), other.constant_text("AggregateGroup")
        if None in groups or groups[0] == groups[1]:
            return True
    if (name := fixed_name(one)) is not None:
        return could_give(other, name)
    if (name := fixed_name(other)) is not None:
        return could_give(one, name)
    return True


def split_where_shared(definitions: list[Definition], wording: Wording) -> list[Definition]:
    """Also split by store each definition that could share a series or a sum with one that is split.

    Otherwise a store would get two partial sums under one name, and the later would overwrite the earlier.
    """
    sharing: set[Definition] = set()
    unvisited = [definition for definition in definitions if definition.store]
    while unvisited:
        split = unvisited.pop()
        for other in definitions:
            if not other.store and other not in sharing and _could_share_a_series(split, other):
                sharing.add(other)
                unvisited.append(other)

    result = []
    for definition in definitions:
        if definition not in sharing:
            result.append(definition)
            continue
        for back_end in _BACK_ENDS:
            if copy := for_store(definition, EXPORTS[back_end]):
                result.append(copy)
                wording[copy] = wording[definition]
    return result
