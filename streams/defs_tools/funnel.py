"""Which ads reach a definition, and what keeps the others from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from poolstream.core.ads.catalog_records import CCTOOLS_TYPES
from poolstream.core.ads.types import JOB_HISTORY
from poolstream.core.times import format_time
from poolstream.metric_defs.definition import NOT_OF_A_COLLECTOR, Definition, Ruleset
from poolstream.metric_defs.diagnostics import Wording
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.reference import ad_types
from poolstream.metric_defs.source_text import one_line
from poolstream.streams.defs_tools import probes
from poolstream.streams.defs_tools.trials import Saved, counted


@dataclass
class Case:
    """What became of one ad at a step, or of `count` that are alike."""

    ad: str
    count: int
    passed: bool
    outcome: str
    attributes: dict[str, str] = field(default_factory=dict)
    reason: str | None = None  # under which poolstream.values.dropped counts it


@dataclass
class FunnelStep:
    keyword: str
    text: str
    left: int  # how many ads go on
    cases: list[Case] = field(default_factory=list)


def _whole_ads(definition: Definition) -> Definition:
    return replace(probes.counting(definition), regex=None, for_each=None)


def _unfiltered(definition: Definition) -> Definition:
    types = frozenset(name.replace("machine_slot1", "machine") for name in definition.target_types)
    return replace(_whole_ads(definition), target_types=types, value=Expression.parse("silent =?= true ? 1 : 1"))


def _of_type(definition: Definition, wording: Wording, count: int, snapshots: Sequence[Saved]) -> FunnelStep:
    text = f"{', '.join(ad_types(definition, wording))}: {counted(count, 'ad')}"
    if not count:
        held = ", ".join(f"{number} {name or 'with no MyType'}" for name, number in snapshots[-1].types.most_common())
        text += f"; {snapshots[-1].name} has {held or 'none at all'}"
    return FunnelStep("TargetType", text, count)


def _by_its_type(definition: Definition, rules: Ruleset, time: int) -> tuple[str, str]:
    if definition.on_history:
        return "Window", f"finished, each once, in the {definition.window} s up to {format_time(time)}"
    if not definition.target_types.isdisjoint(CCTOOLS_TYPES):
        return "silent", f"reported in the last {rules.silent_after} s; the others need a mention of `silent`"
    return "Machine_slot1", "are left without the dynamic slots and those whose SlotID is not 1"


def funnels(
    rules: Ruleset, definitions: Sequence[Definition], wording: Wording, snapshots: Sequence[Saved]
) -> list[list[FunnelStep]]:
    """Return for each definition the steps that come before its own expressions. The last has what is left."""
    unlimited, own = replace(rules, constraint=None, per_node=True), list(map(_whole_ads, definitions))
    counts = probes.totals(unlimited, [*map(_unfiltered, definitions), *own], snapshots)
    typed, picked = counts[: len(own)], counts[len(own) :]
    constrained = probes.totals(replace(rules, per_node=True), own, snapshots) if rules.constraint else picked
    kept = constrained if rules.per_node else probes.totals(rules, own, snapshots)
    finished = sum(n for snapshot in snapshots for name, n in snapshot.types.items() if name.lower() == JOB_HISTORY.key)
    found = []
    for definition, count, *later in zip(definitions, typed, picked, constrained, kept):
        steps = [_of_type(definition, wording, finished if definition.on_history else count, snapshots)]
        constraint = rules.constraint if definition.target_types.isdisjoint(NOT_OF_A_COLLECTOR) else None
        limits = [
            _by_its_type(definition, rules, snapshots[-1].time),
            ("constraint", f"meet {one_line(constraint.source)}" if constraint else ""),
            ("per_node", "are not about a single execute host"),
        ]
        for (keyword, text), left in zip(limits, later):
            if left != steps[-1].left:
                steps.append(FunnelStep(keyword, f"{left} of {steps[-1].left} {text}", left))
        found.append(steps)
    return found
