"""The tables of `top`: which columns each has, and which of them may be dropped."""

from collections.abc import Callable, Sequence

from rich.text import Text

from poolstream.views.site import cells
from poolstream.views.site.columns import WIDEST_COLUMN, Column, ScreenTable
from poolstream.views.site.model import (
    STATUSES,
    Daemon,
    Figure,
    HoldReason,
    HostRecord,
    Manager,
    Number,
    Overview,
    PoolTotals,
    WorkflowStatus,
    total,
)

_SHORTEST_BAR = 20
_LONGEST_BAR = 40  # beside its key; on a line of its own it may be twice as long
_TASK_DROP_RANKS = {"waiting": 0, "running": 0, "done": 1, "failed": 3}
_JOB_DROP_RANKS = {"waiting": 3, "idle": 1, "running": 0, "held": 1, "succeeded": 4, "failed": 0}


def screen_tables(view: Overview, width: int | None, unicode: bool) -> list[ScreenTable]:
    """Return a table for each kind of thing that is watched."""
    several_pools = len({source.pool for source in view.sources}) > 1
    tables = []
    if view.site:
        tables.append(_pools(view, view.site, width, unicode))
        tables.append(_groups(view))
    if view.black_holes:
        tables.append(_black_holes(view.black_holes))
    if view.holds:
        tables.append(_holds(view.holds))
    if view.shares:
        tables.append(_shares(view, several_pools))
    if view.daemons:
        tables.append(_daemons(view.daemons, several_pools))
    if view.manager_count:
        tables.append(_managers(view.managers, view.manager_count))
    if view.workflow_count:
        tables.append(_workflows(view.workflows, view.workflow_count))
    return tables


def _names(title: str, names: Sequence[str], drop_rank: int = 0) -> Column:
    return Column(title, [cells.name(name) for name in names], align_right=False, drop_rank=drop_rank, can_shrink=True)


def _figures(
    title: str, figures: Sequence[Figure | None], form: Callable[[Number], str] = cells.number, drop_rank: int = 0
) -> Column:
    return Column(title, [cells.figure(figure, form) for figure in figures], drop_rank=drop_rank)


def _health(rows: Sequence[Daemon | Manager]) -> Column:
    return Column("HEALTH", [cells.health(row.troubles, row.stale) for row in rows], align_right=False, can_shrink=True)


def _age(pool: PoolTotals, now: int) -> Figure:
    seconds = None if pool.time is None else now - pool.time
    return Figure(seconds, stale=pool.cores.stale)


def _other_cores(pool: PoolTotals) -> Figure:
    """Add up the cores that are neither claimed nor free."""
    others = [cores for state, cores in pool.cores_by_state.items() if state not in ("claimed", "free")]
    # With no such states the sum is a zero, which is no better known than the pool's cores are.
    zero = None if pool.cores.value is None else 0
    return total([*others, Figure(zero, pool.cores.partial, pool.cores.stale)])


def _cores_by_state(site: PoolTotals, width: int, unicode: bool) -> list[Text]:
    """Return the site's bar and then its key, which goes on to further lines if it must."""
    if not site.cores.value:
        return []
    key = []
    for state, cores in site.cores_by_state.items():
        glyph = cells.state_glyph(state, unicode)
        key.append(Text.assemble("  ", glyph, " ", cells.name(state), " ", cells.figure(cores)))

    label = Text("cores ")
    room = width - label.cell_len
    bar_width = min(_LONGEST_BAR, room - sum(item.cell_len for item in key))
    if bar_width < _SHORTEST_BAR:
        bar_width = min(room, 2 * _LONGEST_BAR)

    lines = [label + cells.cores_bar(site, bar_width, unicode)]
    for item in key:
        if lines[-1].cell_len + item.cell_len > width:
            lines.append(item[2:])  # without the spaces before it
        else:
            lines[-1] += item
    return lines


def _pools(view: Overview, site: PoolTotals, width: int | None, unicode: bool) -> ScreenTable:
    has_site_row = len(view.pools) > 1
    rows = [*view.pools, site] if has_site_row else view.pools
    names = _names("POOL", [row.name for row in rows])
    if has_site_row and site.coverage:
        names.cells[-1] = Text(f"site, {site.coverage.answered} of {site.coverage.asked}", "bold")
    columns = [
        names,
        _figures("AGE", [_age(row, view.time) for row in rows], cells.duration, drop_rank=1),
        _figures("CORES", [row.cores for row in rows]),
        _figures("CLAIMED", [row.cores_by_state["claimed"] for row in rows]),
        _figures("FREE", [row.cores_by_state["free"] for row in rows]),
        _figures("OTHER", [_other_cores(row) for row in rows], drop_rank=2),
    ]
    if any(row.gpus.value for row in rows):
        columns.append(Column("GPUS USED", [cells.fraction(row.gpus_claimed, row.gpus) for row in rows], drop_rank=3))
    for status in STATUSES:
        title = "JOBS RUNNING" if status == "running" else status.upper()
        columns.append(_figures(title, [row.jobs[status] for row in rows]))
    if has_site_row:
        bars = [cells.cores_bar(pool, _SHORTEST_BAR, unicode) for pool in view.pools]
        columns.append(Column("", [*bars, Text()], align_right=False, drop_rank=4))
    below = _cores_by_state(site, width or WIDEST_COLUMN, unicode)
    return ScreenTable(columns, pinned=1 if has_site_row else 0, weight=2, below=below)


def _groups(view: Overview) -> ScreenTable:
    columns = [_names("GROUP", [group.name for group in view.groups])]
    for status in STATUSES:
        columns.append(_figures(status.upper(), [group.jobs[status] for group in view.groups]))
    return ScreenTable(columns, view.group_count)


def _black_holes(rows: list[HostRecord]) -> ScreenTable:
    columns = [
        _names("BLACK HOLE", [row.host for row in rows]),
        _names("POOL", [row.pool for row in rows], drop_rank=2),
        _figures("RUNS IN A DAY", [Figure(row.runs) for row in rows]),
        _figures("FAILED OR LOST", [Figure(row.bad / row.runs) for row in rows], cells.percent),
        _figures("ELSEWHERE", [Figure(row.expected_bad / row.compared) for row in rows], cells.percent, drop_rank=1),
    ]
    return ScreenTable(columns)


def _holds(rows: list[HoldReason]) -> ScreenTable:
    return ScreenTable([_names("HELD FOR", [row.reason for row in rows]), _figures("JOBS", [row.jobs for row in rows])])


def _shares(view: Overview, several_pools: bool) -> ScreenTable:
    rows = view.shares
    columns = [_names("FAIR SHARE", [row.group for row in rows])]
    if several_pools:
        columns.append(_names("POOL", [row.pool for row in rows]))
    negotiators = {(row.pool, row.negotiator) for row in rows}
    pools = {row.pool for row in rows}
    if len(negotiators) > len(pools):
        columns.append(_names("NEGOTIATOR", [row.negotiator for row in rows]))
    columns.append(_figures("USAGE", [row.usage for row in rows]))
    columns.append(_figures("QUOTA", [row.quota for row in rows]))
    columns.append(_figures("DEMAND", [row.demand for row in rows]))
    return ScreenTable(columns, weight=0)


def _daemons(rows: list[Daemon], several_pools: bool) -> ScreenTable:
    columns = [
        _names("DAEMON", [row.name for row in rows]),
        Column("KIND", [cells.name(row.kind) for row in rows], align_right=False),
    ]
    if several_pools:
        columns.append(_names("POOL", [", ".join(row.pools) for row in rows], drop_rank=2))
    columns.append(_figures("BUSY", [row.duty_cycle for row in rows], cells.percent))
    columns.append(_figures("HEARD", [row.silence for row in rows], cells.duration, drop_rank=1))
    columns.append(_figures("CYCLE", [row.cycle for row in rows], cells.duration, drop_rank=1))
    for status in STATUSES:
        jobs = [row.jobs[status] if row.jobs else None for row in rows]
        columns.append(_figures(status.upper(), jobs, drop_rank=3))
    columns.append(_health(rows))
    return ScreenTable(columns)


def _managers(rows: list[Manager], count: Figure) -> ScreenTable:
    columns = [
        _names("MANAGER", [row.project for row in rows]),
        _names("OWNER", [row.owner for row in rows], drop_rank=2),
        _names("ADDRESS", [row.endpoint for row in rows], drop_rank=5),
    ]
    for state, drop_rank in _TASK_DROP_RANKS.items():
        columns.append(_figures(state.upper(), [row.tasks[state] for row in rows], drop_rank=drop_rank))
    columns.append(_figures("WORKERS", [row.workers for row in rows]))
    columns.append(Column("CORES USED", [cells.fraction(row.cores_in_use, row.cores) for row in rows], drop_rank=4))
    columns.append(_health(rows))
    return ScreenTable(columns, count)


def _workflow_state(workflow: WorkflowStatus) -> Text:
    troubles = ["failed"] if workflow.state == "failed" else []
    return cells.health(troubles, workflow.stale, otherwise=workflow.state, style="")


def _workflows(rows: list[WorkflowStatus], count: Figure) -> ScreenTable:
    columns = [
        _names("WORKFLOW", [row.label for row in rows]),
        _names("USER", [row.user for row in rows], drop_rank=2),
        _figures("DONE", [row.progress for row in rows], cells.percent),
    ]
    for state, drop_rank in _JOB_DROP_RANKS.items():
        columns.append(_figures(state.upper(), [row.jobs[state] for row in rows], drop_rank=drop_rank))
    columns.append(_figures("RETRIES", [row.retries for row in rows], drop_rank=5))
    columns.append(Column("STATE", [_workflow_state(row) for row in rows], align_right=False))
    columns.append(Column("ID", [cells.name(row.id) for row in rows], align_right=False, drop_rank=6))
    return ScreenTable(columns, count)
