"""Which ads reach a definition, and what keeps the others from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from poolstream.core.ads.catalog_records import CCTOOLS_TYPES
from poolstream.core.times import format_time
from poolstream.metric_defs.definition import Definition, Ruleset
from poolstream.metric_defs.diagnostics import Wording
from poolstream.metric_defs.reference import ad_types
from poolstream.metric_defs.source_text import one_line
from poolstream.streams.defs_tools import probes
from poolstream.streams.defs_tools.trials import SavedSnapshot, counted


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
    """One keyword or setting that the ads must get past, and how they fared."""

    keyword: str
    text: str
    left: int  # how many ads go on
    cases: list[Case] = field(default_factory=list)


def _whole_ads(definition: Definition) -> Definition:
    return replace(probes.counting(definition), regex=None, for_each=None)


def _unfiltered(definition: Definition) -> Definition:
    """Return a probe that counts every ad of a definition's types, with all slots and silent managers."""
    return replace(
        _whole_ads(definition), target_types=probes.with_all_slots(definition), value=probes.ONE_EVEN_IF_SILENT
    )


def _of_type(definition: Definition, wording: Wording, count: int, snapshots: Sequence[SavedSnapshot]) -> FunnelStep:
    text = f"{', '.join(ad_types(definition, wording))}: {counted(count, 'ad')}"
    if not count:
        held = ", ".join(f"{number} {name or 'with no MyType'}" for name, number in snapshots[-1].types.most_common())
        text += f"; {snapshots[-1].name} has {held or 'none at all'}"
    return FunnelStep("TargetType", text, count)


def _type_rule(definition: Definition, rules: Ruleset, time: int) -> tuple[str, str]:
    """Return the name and the words of the rule that leaves out some ads of the definition's type."""
    if definition.on_history:
        return "Window", f"finished, each once, in the {definition.window} s up to {format_time(time)}"
    if not definition.target_types.isdisjoint(CCTOOLS_TYPES):
        return "silent", f"reported in the last {rules.silent_after} s; the others need a mention of `silent`"
    return "Machine_slot1", "are left without the dynamic slots and those whose SlotID is not 1"


def _events(definition: Definition, snapshots: Sequence[SavedSnapshot]) -> int:
    total = 0
    for snapshot in snapshots:
        total += sum(count for name, count in snapshot.types.items() if definition.targets(name.lower()))
    return total


def _add_if_narrower(steps: list[FunnelStep], keyword: str, text: str, left: int) -> None:
    before = steps[-1].left
    if left != before:
        steps.append(FunnelStep(keyword, f"{left} of {before} {text}", left))


def funnels(
    rules: Ruleset, definitions: Sequence[Definition], wording: Wording, snapshots: Sequence[SavedSnapshot]
) -> list[list[FunnelStep]]:
    """Return for each definition the steps that come before its own expressions. The last has what is left."""
    # Count the ads again with each further limit switched on.
    unfiltered = [_unfiltered(definition) for definition in definitions]
    filtered = [_whole_ads(definition) for definition in definitions]
    counts = probes.totals(replace(rules, constraint=None, per_node=True), [*unfiltered, *filtered], snapshots)
    of_type = counts[: len(definitions)]
    after_type_rule = counts[len(definitions) :]
    after_constraint = after_type_rule
    if rules.constraint:
        after_constraint = probes.totals(replace(rules, per_node=True), filtered, snapshots)
    after_per_node = after_constraint
    if not rules.per_node:
        after_per_node = probes.totals(rules, filtered, snapshots)

    found = []
    for index, definition in enumerate(definitions):
        count = _events(definition, snapshots) if definition.on_history else of_type[index]
        steps = [_of_type(definition, wording, count, snapshots)]
        keyword, text = _type_rule(definition, rules, snapshots[-1].time)
        _add_if_narrower(steps, keyword, text, after_type_rule[index])
        if rules.constraint:
            _add_if_narrower(steps, "constraint", f"meet {one_line(rules.constraint.source)}", after_constraint[index])
        _add_if_narrower(steps, "per_node", "are not about a single execute host", after_per_node[index])
        found.append(steps)
    return found
