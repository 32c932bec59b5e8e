"""A job's story for a terminal."""

from poolstream.core.times import format_time
from poolstream.views.jobs.layout import amount, bullets, columns, lasting, paragraph, section
from poolstream.views.jobs.story.model import Attempt, Story
from poolstream.views.jobs.why.attributes import several, shortened

_MOST_EVENTS = 40
_MOST_TRANSFERS = 10
_LONGEST_TEXT = 400


def describe_attempt(attempt: Attempt) -> str:
    text = "started" if attempt.outcome == "running" else "ran"
    if attempt.start is not None and attempt.end is not None:
        text += f" {lasting(attempt.end - attempt.start)}"
    if attempt.host:
        text += f" on {attempt.host}"
    if attempt.site:
        text += f" ({attempt.site})"
    if attempt.cores:
        text += f" with {several(attempt.cores, 'core')}"
    if attempt.outcome == "running":
        return text
    text += f": {attempt.outcome}"
    if attempt.exit_signal is not None:
        text += f", by signal {attempt.exit_signal}"
    elif attempt.exit_code is not None:
        text += f", with exit code {attempt.exit_code}"
    if attempt.cause:
        text += f" ({attempt.cause})"
    if attempt.reason and attempt.outcome != "held":  # the holds have their own section
        text += f', "{shortened(attempt.reason, _LONGEST_TEXT)}"'
    return text


def _timeline(story: Story) -> list[str]:
    events = [(story.submitted, "submitted")] if story.submitted else []
    for wait in story.waits:
        if wait.seconds or wait.end is None:
            events.append((wait.start, f"{wait.state} for {lasting(wait.seconds)}{'' if wait.end else ' so far'}"))
    for attempt in filter(None, [*story.attempts, story.running]):
        events.append((attempt.start or 0, describe_attempt(attempt)))
    if story.finished:
        events.append((story.finished, f"left the queue: {story.outcome or story.status}"))
    events.sort(key=lambda event: event[0])
    lines = [paragraph(text, f"  {format_time(time)}  ") for time, text in events]
    if len(lines) > _MOST_EVENTS:
        left_out = len(lines) - _MOST_EVENTS
        lines[_MOST_EVENTS // 2 : -_MOST_EVENTS // 2] = [[f"  ... {left_out:,} more, which --format json lists"]]
    return [line for event in lines for line in event]


def _holds(story: Story) -> list[str]:
    items = []
    for hold in story.holds[-_MOST_EVENTS:]:
        when = f"{format_time(hold.time)}: " if hold.time else ""
        reason = f'"{shortened(hold.reason, _LONGEST_TEXT)}"' if hold.reason else "no reason was recorded"
        items.append(f"{when}{reason} (code {hold.code})" if hold.code else f"{when}{reason}")
    return section("Holds:", bullets(items))


def _transfers(story: Story) -> list[str]:
    items = []
    for transfer in sorted(story.transfers, key=lambda transfer: not transfer.failed)[:_MOST_TRANSFERS]:
        result = f"{amount(transfer.bytes)} bytes in {amount(transfer.seconds)} s"
        if transfer.failed:
            result = f'failed, "{shortened(transfer.error or "", _LONGEST_TEXT)}"'
        items.append(f"{transfer.direction} {shortened(transfer.url or transfer.endpoint or '')}: {result}")
    if len(story.transfers) > _MOST_TRANSFERS:
        items.append(f"and {len(story.transfers) - _MOST_TRANSFERS:,} more, which --format json lists")
    return section("Transfers by URL:", bullets(items))


def _resources(story: Story) -> list[str]:
    rows = []
    for resource in story.resources:
        name = resource.name if resource.name == resource.unit else f"{resource.name}, {resource.unit}"
        rows.append([name, *map(amount, (resource.requested, resource.allocated, resource.used))])
    lines = columns(["", "ASKED", "GIVEN", "USED"], rows, right=(1, 2, 3))
    if story.core_hours:
        lost = f", of which {amount(story.lost_core_hours)} were lost" if story.lost_core_hours else ""
        lines += paragraph(f"{amount(story.core_hours)} core-hours in the attempts that have ended{lost}.", "  ")
    return section("What it asked for and used:", lines)


def _identity(story: Story) -> list[str]:
    facts = {"Job": f"{story.global_id}, in pool {story.pool}", "Owner": story.owner, "Group": story.group}
    facts |= {"Batch": story.batch, "Command": story.command}
    if node := story.workflow:
        facts["Workflow"] = f"node {node.node}"
        if node.dagman_job is not None:
            facts["Workflow"] = f"{facts['Workflow']} of DAGMan job {node.dagman_job}"
        if node.root:
            facts["Workflow"] = f"{facts['Workflow']}, try {node.try_number}, in {node.label} ({node.root})"
    lines = [""]
    for name, fact in facts.items():
        if fact:
            lines += paragraph(shortened(fact, _LONGEST_TEXT), f"  {name:9}")
    return lines


def as_text(story: Story) -> str:
    lines = paragraph(story.verdict) + _identity(story)
    lines += section("What happened:", _timeline(story))
    lines += _holds(story) + _transfers(story) + _resources(story)
    if story.status == "idle":
        lines += ["", *paragraph("`poolstream why` says what it waits for.")]
    lines += section("Not known:", bullets(story.unknowns))
    return "\n".join(lines) + "\n"
