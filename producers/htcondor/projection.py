"""Which attributes to ask for. The few central daemons' ads are whole; the many are not."""

import re
from collections.abc import Iterable
from dataclasses import replace

from poolstream.core import ads
from poolstream.core.ads.types import AUTOCLUSTER, JOB, JOB_HISTORY, MACHINE, MASTER, STARTD, AdType
from poolstream.core.config import Pool
from poolstream.metric_defs.definition import FIRST_SLOT, Definition, Ruleset
from poolstream.producers.htcondor.bindings import Query
from poolstream.producers.outbox.pseudonyms import NAME_ATTRIBUTES

Projection = frozenset[str] | None

_OF_DAEMONS = ("MyType", "Name", "Machine")
_OF_JOBS = ("MyType", "GlobalJobId", "ScheddName", "JobStatus")
_OF_EPOCHS = (
    *("MyType", "GlobalJobId", "ScheddName", "ClusterId", "ProcId", "NumShadowStarts", "JobCurrentStartDate"),
    *("EpochWriteDate", "AttemptOutcome", "AttemptRebuilt", "TransferClass", "TransferIndex"),
)
# What `job`, `why` and `usage --spread` read of a job that is in the queue.
_FOR_ANSWERS = """Owner QDate JobBatchName DAGManJobId DAGNodeName EnteredCurrentStatus JobStartDate JobCurrentStartDate
    RemoteHost LastRemoteHost RemoteWallClockTime LastRemoteWallClockTime CommittedTime NumShadowStarts NumHolds
    HoldReason HoldReasonCode""".split()
_FOR_RATES = ("LastHeardFrom", "MyCurrentTime", "DaemonStartTime")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def _projection(
    definitions: Iterable[Definition], rules: Ruleset, pool: Pool, base: Iterable[str], *document_kinds: str
) -> Projection:
    """Return `base`, and the attributes that the definitions and these kinds of document need. None means all.

    A daemon answers in the spelling that it was asked in, so each name is as its first mention has it.
    """
    if pool.attributes == "all":
        return None
    spelled = [*base, *pool.extra_attributes]
    if pool.pseudonym_key:
        spelled += NAME_ATTRIBUTES
    if rules.documents:
        for kind in document_kinds:
            listed = rules.documents.needs(kind)
            if listed is None:
                return None
            spelled += listed
    wanted = {name.lower() for name in spelled}
    # From here on, `spelled` only gathers spellings.
    for definition in definitions:
        needed = rules.needs(definition)
        if needed is None:
            return None
        wanted.update(needed, definition.fallback)
        if definition.derivative:
            wanted.update(name.lower() for name in _FOR_RATES)
        spelled += _FOR_RATES
        for expression in definition.expressions:
            spelled += expression.spelled
        spelled.append(definition.constant_text("Name") or "")
    first_spelling = {name.lower(): name for name in reversed(spelled)}
    return frozenset(first_spelling.get(name, name) for name in wanted if _NAME.fullmatch(name))


def collector_queries(rules: Ruleset, pool: Pool, slot_documents: bool) -> list[Query]:
    """Return the queries that between them bring each of a collector's ads once. The central daemons' is first."""

    def query(table: str, constraint: str, definitions: Iterable[Definition], kind: str, *more: str) -> Query:
        base = [*_OF_DAEMONS, *more]
        if rules.constraint:
            base += rules.constraint.spelled
        document_kinds = [kind] if slot_documents else []
        projection = _projection(definitions, rules, pool, base, *document_kinds)
        # Whole ads come in pages of hosts. The `duplicate` label follows the ads' order, so every poll has that one.
        sorted_by = "Machine" if pool.whole_interval else None
        return Query(table, constraint, projection, metrics_only=not slot_documents, sorted_by=sorted_by)

    is_slot = 'MyType == "Machine"'
    on_slots = [definition for definition in rules.for_type(MACHINE.key) if rules.per_node or definition.is_aggregate]
    on_every_slot = [definition for definition in on_slots if not definition.only_first_slot(MACHINE.key)]
    of_slots = []
    if any(definition.sees_absent for definition in on_slots):
        # A collector gives its absent ads only to a query that mentions the attribute.
        is_slot += " && (Absent =?= true || Absent =!= true)"
        of_slots.append("Absent")
    all_slots = query("Startd", is_slot, on_slots, "startd", *FIRST_SLOT.spelled, *of_slots)
    # Many definitions are about hosts, whose attributes every slot repeats. Only the first slots need bring those.
    first_slots = replace(all_slots, constraint=f"{is_slot} && ({FIRST_SLOT.source}) =?= true")
    # With its SlotID or without, none of these can pass for a first slot.
    is_other_slot = f"{is_slot} && ({FIRST_SLOT.source}) =!= true"
    other_slots = query("Startd", is_other_slot, on_every_slot, "startd", "DynamicSlot", *of_slots)

    queries = [Query("Any", 'MyType =!= "Machine" && MyType =!= "StartD" && MyType =!= "DaemonMaster"', None)]
    if other_slots.projection is None or all_slots.projection == other_slots.projection | set(FIRST_SLOT.spelled):
        queries.append(all_slots)  # two queries would save nothing
    else:
        queries += [first_slots, other_slots]
    queries.append(query("Any", 'MyType =?= "StartD"', rules.for_type(STARTD.key), "daemon"))
    queries.append(query("Master", "", rules.for_type(MASTER.key), "daemon"))
    return queries


def queue_projection(rules: Ruleset, pool: Pool, is_archived: bool = False) -> Projection:
    base = [*_OF_JOBS, "AutoClusterId", *rules.derived["site"].spelled]
    if is_archived or (pool.schedds and pool.schedds.whole_interval):
        base += _FOR_ANSWERS
        for name in ("cores", "gpus", "memory_mib", "group"):
            base += sorted(rules.derived[name].attributes)
    return _projection(
        [*rules.for_type(JOB.key), *rules.for_type(AUTOCLUSTER.key)], rules, pool, base, "queued_job", "autocluster"
    )


def history_projection(rules: Ruleset, pool: Pool) -> Projection:
    if pool.schedds and pool.schedds.whole_interval:
        return None
    base = (*_OF_JOBS, "CompletionDate", "EnteredCurrentStatus", "QDate", "ClusterId", "ProcId")
    return _projection(rules.for_type(JOB_HISTORY.key), rules, pool, base, "job")


def epoch_projection(rules: Ruleset, pool: Pool, ad_type: AdType) -> Projection:
    """Return what is published of attempts, or of transfers."""
    return _projection(rules.for_type(ad_type.key), rules, pool, _OF_EPOCHS, ad_type.document_kind)


def projected(ad: ads.Ad, projection: Projection) -> ads.Ad:
    """Do as a daemon does: keep the attributes asked for, and those that they refer to."""
    if projection is None:
        return ad
    spellings = {name.lower(): name for name in ad}
    kept = {}
    wanted = list(projection)
    for asked in wanted:  # the list grows as references are found
        name = spellings.pop(asked.lower(), None)
        if name is None:
            continue
        value = ad[name]
        kept[name] = value
        if type(value) is str:
            if value.startswith(ads.EXPRESSION):
                wanted += _NAME.findall(value)
        elif type(value) in (list, dict):
            # It may hold expressions. `repr` spells their mark out, and that must not run into a name.
            wanted += _NAME.findall(repr(value).replace("\\x00", " "))
    return kept
