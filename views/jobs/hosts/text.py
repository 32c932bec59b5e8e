"""The answers about hosts, for a terminal."""

from poolstream.core.times import format_time
from poolstream.views.jobs.hosts.answer import HostAnswer, HostsAnswer
from poolstream.views.jobs.hosts.changes import Change
from poolstream.views.jobs.layout import amount, bullets, columns, lasting, paragraph, section
from poolstream.views.jobs.why.attributes import several

_MOST_ROWS = 20
_MOST_RUNS = 10


def _and_more(count: int, shown: int) -> list[str]:
    return [f"  and {count - shown:,} more, which --format json lists"] if count > shown else []


def _short_id(global_id: str | None) -> str:
    """Give a job as `poolstream job` takes it, without its schedd's domain and its time."""
    schedd, _, rest = (global_id or "").partition("#")
    return f"{schedd.rsplit('.', 2)[0]}#{rest.partition('#')[0]}" if rest else schedd


def describe_change(change: Change) -> str:
    if change.attribute.lower() == "daemonstarttime" and change.new.isdigit():
        return f"its startd was started again, at {format_time(int(change.new))}"
    return f"{change.attribute} went from {change.old} to {change.new}"


def _slots(answer: HostAnswer) -> list[str]:
    rows = []
    for slot in answer.slots[:_MOST_ROWS]:
        sizes = [amount(slot.cores), amount(slot.memory_mib)]
        rows.append(
            [slot.name.rpartition("@")[0] or slot.name, slot.state or "?", *sizes, slot.user or "", _short_id(slot.job)]
        )
    lines = columns(["SLOT", "STATE", "CORES", "MiB", "USER", "JOB"], rows, right=(2, 3))
    return section(f"Its slots at {format_time(answer.polled or 0)}:", lines + _and_more(len(answer.slots), _MOST_ROWS))


def _runs(answer: HostAnswer) -> list[str]:
    rows = []
    for run in answer.runs[:_MOST_RUNS]:
        length = "?" if run.start is None else lasting(run.end - run.start)
        outcome = f"{run.outcome} ({run.cause})" if run.cause else run.outcome
        rows.append([format_time(run.end), _short_id(run.job), run.owner or "", length, outcome])
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in answer.outcomes.items())
    title = f"Its runs since {format_time(answer.start)}: {outcomes}. The last ones:"
    return section(title, columns(["ENDED", "JOB", "USER", "RAN", "OUTCOME"], rows, right=(3,)))


def host_as_text(answer: HostAnswer) -> str:
    lines = paragraph(answer.verdict)
    lines += section(f"In pool {answer.pool}:", bullets([f"{name} = {value}" for name, value in answer.facts.items()]))
    lines += _slots(answer) + _runs(answer)
    changes = []
    for change in answer.changes[-_MOST_ROWS:]:
        changes += paragraph(describe_change(change), f"  {format_time(change.time)}  ")
    changes = _and_more(len(answer.changes), _MOST_ROWS) + changes
    lines += section(
        "What changed in its ads:", changes or ["  No change of its system, HTCondor, hardware or policy was seen."]
    )
    return "\n".join(lines + section("Not known:", bullets(answer.unknowns))) + "\n"


def hosts_as_text(answer: HostsAnswer) -> str:
    lines = paragraph(answer.verdict)
    rows = []
    for record in answer.black_holes[:_MOST_ROWS]:
        rates = [f"{record.bad / record.runs:.0%}", f"{record.expected_bad / record.compared:.0%}"]
        rows.append(
            [record.host, record.pool, f"{record.runs:,}", f"{record.bad:,}", *rates, str(record.users_affected)]
        )
    if rows:
        heading = ["HOST", "POOL", "RUNS", "BAD", "HERE", "ELSEWHERE", "USERS"]
        lines += ["", *columns(heading, rows, right=range(2, 7)), *_and_more(len(answer.black_holes), _MOST_ROWS)]
    if answer.failure_rate is not None:
        period = f"From {format_time(answer.start)} to {format_time(answer.end)}"
        totals = f"{several(answer.hosts, 'host')} had {several(answer.runs, 'run')}"
        lines += ["", *paragraph(f"{period}, {totals}, of which {answer.failure_rate:.0%} failed or were lost.")]
    return "\n".join(lines + section("Not known:", bullets(answer.unknowns))) + "\n"
