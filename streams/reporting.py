"""Tell the operator what the engine noticed."""

from poolstream.core.backoff import QuietLog
from poolstream.core.raw import Gap, Header, is_workflow
from poolstream.core.text import printable
from poolstream.core.times import format_time
from poolstream.streams.engine.engine import Output, TrimmedAd
from poolstream.streams.engine.snapshot import Snapshot

_IGNORED = {
    "older_snapshot": "it is older than the source's newest; `poolstream replay --files` backfills the past",
    "second_snapshot": "another snapshot has that time",
    "repeated_part": "it has been here before",
}
_MOST_NAMED = 50  # ads of one message


def describe_ignored(header: Header, reason: str) -> str:
    return f"the snapshot of {format_time(header.time)} is ignored: {_IGNORED[reason]}"


def describe_blind(definition: object, missing: list[str]) -> str:
    """Say that a definition gives no points for lack of some attributes, and what to do."""
    remedy = 'give the producer this definition, or set attributes = "all"'
    return f"{definition}: gives no points, as it needs {', '.join(missing)}, which the snapshot lacks; {remedy}"


def describe_gap(gap: Gap, history: str = "history") -> str:
    if gap.start == 0:
        return f"the {history} of {gap.schedd} has a gap before {format_time(gap.end)}"
    return f"the {history} of {gap.schedd} has a gap from {format_time(gap.start)} to {format_time(gap.end)}"


def _describe_trimmed(ad: TrimmedAd) -> str:
    lost = ", ".join(ad.attributes)
    if ad.count > len(ad.attributes):
        lost += f" and {ad.count - len(ad.attributes)} more"
    return f"{ad.name} was too large for a message, and lost its largest attributes: {lost}"


def describe_ads(output: Output) -> list[str]:
    """Return a line for each ad that lost values to a limit."""
    lines = [_describe_trimmed(ad) for ad in output.trimmed]
    for name in output.over_limit[:_MOST_NAMED]:
        lines.append(f"{name} has expressions that are over the limits on work or depth, and count as `error`")
    if len(output.over_limit) > _MOST_NAMED:
        lines.append(f"so have {len(output.over_limit) - _MOST_NAMED} more ads, up to {output.over_limit[-1]}")
    return [printable(line) for line in lines]


def _report_losses(source: str, snapshot: Snapshot, log: QuietLog) -> None:
    for definition, missing in snapshot.blind.items():
        log.warn((source, definition), f"{source}: {describe_blind(definition, missing)}")
    for reason in ("series_limit", "expression_limit"):
        count = snapshot.drops[reason]
        if count:
            log.warn((source, reason), f"{source}: {count} values were dropped at the {reason.replace('_', ' ')}")


def report(header: Header, output: Output, log: QuietLog) -> None:
    """Log a warning for each thing in a message's output that an operator should know."""
    source = f"{header.pool}/{header.source}"
    if output.ignored == "older_snapshot":  # the other two are routine with two producers, or after a restart
        log.warn((source, "older"), f"{source}: {describe_ignored(header, output.ignored)}")
    if output.incomplete and is_workflow(header.source):
        remedy = "it gives no results until its producer sends it anew, within a day or at a restart"
        log.warn((source, "incomplete"), f"{source}: some of the workflow's messages are missing; {remedy}")
    elif output.incomplete:
        log.warn((source, "incomplete"), f"{source}: a snapshot lacks parts, so it gives no aggregates or rates")
    for line in describe_ads(output):
        log.warn((source, line), f"{source}: {line}")
    if output.summary:
        for gap in output.summary.gaps:
            log.warn((source, gap), f"{source}: {describe_gap(gap)}")
        for gap in output.summary.epoch_gaps:
            log.warn((source, gap), f"{source}: {describe_gap(gap, 'epoch history')}")
    if output.complete:
        _report_losses(source, output.complete, log)
