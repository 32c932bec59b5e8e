"""Which attributes to ask for. The few central daemons' ads are whole; the many are not."""

import re
from collections.abc import Iterable
from dataclasses import replace

from poolstream.core import ads
from poolstream.core.ads.types import AUTOCLUSTER, JOB, JOB_HISTORY, MACHINE, MASTER, STARTD
from poolstream.core.config import Pool
from poolstream.metric_defs.definition import FIRST_SLOT, Definition, Ruleset
from poolstream.producers.htcondor.bindings import Query
from poolstream.producers.outbox.pseudonyms import NAME_ATTRIBUTES

Projection = frozenset[str] | None

_OF_DAEMONS = ("MyType", "Name", "Machine")
_OF_JOBS = ("MyType", "GlobalJobId", "ScheddName", "JobStatus")
_FOR_RATES = ("LastHeardFrom", "MyCurrentTime", "DaemonStartTime")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def _projection(
    definitions: Iterable[Definition], rules: Ruleset, pool: Pool, base: Iterable[str], *kinds: str
) -> Projection:
    """A daemon answers in the spelling that it was asked in, so each name is as its first mention has it."""
    spelled = [*base, *pool.extra_attributes, *(NAME_ATTRIBUTES if pool.pseudonym_key else ())]
    for kind in kinds:
        if (listed := rules.documents.needs(kind) if rules.documents else []) is None:
            return None
        spelled += listed
    wanted = set(map(str.lower, spelled))
    for definition in definitions:
        if (needed := rules.needs(definition)) is None:
            return None
        wanted.update(needed, definition.fallback, map(str.lower, _FOR_RATES if definition.derivative else ()))
        spelled += [*_FOR_RATES, *(name for expression in definition.expressions for name in expression.spelled)]
        spelled.append(definition.constant_text("Name") or "")
    spellings = {name.lower(): name for name in reversed(spelled)}
    names = frozenset(spellings.get(name, name) for name in wanted if _NAME.fullmatch(name))
    return None if pool.attributes == "all" else names


def collector_queries(rules: Ruleset, pool: Pool, slot_documents: bool) -> list[Query]:
    def query(table: str, constraint: str, definitions: Iterable[Definition], kind: str, *more: str) -> Query:
        base = (*_OF_DAEMONS, *more, *(rules.constraint.spelled if rules.constraint else ()))
        return Query(
            table, constraint, _projection(definitions, rules, pool, base, *[kind] * slot_documents), not slot_documents
        )

    on_slots = [d for d in rules.for_type(MACHINE.key) if rules.per_node or d.is_aggregate]
    slots = 'MyType == "Machine"'
    on_all = [definition for definition in on_slots if not definition.only_first_slot(MACHINE.key)]
    # Many definitions are about hosts, whose attributes every slot repeats.
    every = query("Startd", slots, on_slots, "startd", *FIRST_SLOT.spelled)
    first = replace(every, constraint=f"{slots} && ({FIRST_SLOT.source}) =?= true")
    # With its SlotID or without, none of these can pass for a first slot.
    others = query("Startd", f"{slots} && ({FIRST_SLOT.source}) =!= true", on_all, "startd", "DynamicSlot")
    parted = others.projection is not None and every.projection != others.projection | {*FIRST_SLOT.spelled}
    return [
        Query("Any", 'MyType =!= "Machine" && MyType =!= "StartD" && MyType =!= "DaemonMaster"', None),
        *([first, others] if parted else [every]),
        query("Any", 'MyType =?= "StartD"', rules.for_type(STARTD.key), "daemon"),
        query("Master", "", rules.for_type(MASTER.key), "daemon"),
    ]


def queue_projection(rules: Ruleset, pool: Pool) -> Projection:
    base = (*_OF_JOBS, "AutoClusterId", *rules.derived["site"].spelled)
    return _projection(
        [*rules.for_type(JOB.key), *rules.for_type(AUTOCLUSTER.key)], rules, pool, base, "queued_job", "autocluster"
    )


def history_projection(rules: Ruleset, pool: Pool) -> Projection:
    base = (*_OF_JOBS, "CompletionDate", "EnteredCurrentStatus", "QDate", "ClusterId", "ProcId")
    return _projection(rules.for_type(JOB_HISTORY.key), rules, pool, base, "job")


def projected(ad: ads.Ad, projection: Projection) -> ads.Ad:
    """Do as a daemon does: keep the attributes asked for, and those that they refer to."""
    if projection is None:
        return ad
    spellings = {name.lower(): name for name in ad}
    kept = {}
    wanted = list(projection)
    for asked in wanted:
        if (name := spellings.pop(asked.lower(), None)) is not None:
            kept[name] = value = ad[name]
            if type(value) in (list, dict) or (type(value) is str and value.startswith(ads.EXPRESSION)):
                wanted += _NAME.findall(value if type(value) is str else repr(value).replace("\\x00", " "))
    return kept
