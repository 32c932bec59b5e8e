"""Work out the roll-ups of the days whose points have changed."""

from collections.abc import Callable, Iterable
from datetime import date

from poolstream.sinks.archive import inbox
from poolstream.sinks.archive.database import rows_of
from poolstream.sinks.archive.delta import Table
from poolstream.sinks.archive.files import DataFile
from poolstream.sinks.archive.results.merging import KeyedLayout, file_schema, merged, write_day
from poolstream.sinks.archive.results.points import POINTS
from poolstream.sinks.archive.results.rollups import DAILY, HOURLY, days_of, hours_of
from poolstream.sinks.archive.upkeep.workspace import Workspace


def _roll_up(
    workspace: Workspace,
    layout: KeyedLayout,
    finer: KeyedLayout,
    summarise: Callable[[str], str],
    days: Iterable[date],
    absorbed: int | None,
) -> None:
    """Stored roll-ups stay unless a new one has their key: retention may have taken the points that they came from."""
    table = workspace.table(layout)
    finer_table = workspace.table(finer)
    schema = file_schema(table.schema)
    added: list[DataFile] = []
    removed: list[DataFile] = []
    for day in days:
        stored = table.files_on(day)
        damaged = workspace.set_aside_damaged(stored)
        sound = [file for file in stored if file not in damaged]
        sources = [file for file in finer_table.files_on(day) if not file.damage()]
        with workspace.database() as database:
            finer_rows = rows_of(database, sources, file_schema(finer_table.schema))
            database.execute(f"CREATE TEMP TABLE rolled AS FROM {summarise(finer_rows)}")
            rows = merged(layout, rows_of(database, sound, schema), "rolled")
            added += write_day(database, table.path, layout, schema, day, rows)
        removed += stored
    table.commit(added, removed, absorbed)


def roll_up(workspace: Workspace, days: list[date]) -> None:
    _roll_up(workspace, HOURLY, POINTS, hours_of, days, absorbed=None)
    _roll_up(workspace, DAILY, HOURLY, days_of, days, absorbed=None)


def roll_up_arrivals(workspace: Workspace, waiting: Table) -> None:
    """Roll up the days for which the inbox has points. The table of points has absorbed those already."""
    for layout, finer, summarise in ((HOURLY, POINTS, hours_of), (DAILY, HOURLY, days_of)):
        files = inbox.files_for(waiting, POINTS.name, after=workspace.table(layout).absorbed)
        if files:
            days = inbox.days_in([file for file in files if not file.damage(thorough=True)])
            _roll_up(workspace, layout, finer, summarise, days, inbox.sequence_of(files[-1]))
