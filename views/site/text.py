"""An overview as lines for a terminal. Every mark also reads without colour."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import partial

from rich.text import Text

from poolstream.core.text import printable
from poolstream.core.times import format_time
from poolstream.views.site.model import STATUSES, Figure, Number, Overview, PoolTotals, total

LEGEND = "? unknown   12+ partial   (12) stale"
_GAP, _SHORT_NAME, _LONGEST_NAME, _SHORTEST_BAR, _LONGEST_BAR = 2, 24, 120, 20, 40
# A state's colour, its glyph, and that where the terminal has only ASCII.
_STATES = {
    "claimed": ("blue", "█", "#"),
    "draining": ("yellow", "▓", "="),
    "retiring": ("magenta", "▓", "="),
    "unhealthy": ("red", "▞", "!"),
    "stranded": ("red", "▒", "x"),
    "free": ("green", "░", "."),
}
_OTHER_STATE = ("cyan", "▚", "o")


def _number(value: Number) -> str:
    with localcontext(rounding=ROUND_HALF_UP):  # as the page rounds
        return f"{Decimal(str(value)):,.1f}".removesuffix(".0")


def _percent(value: Number) -> str:
    """Only all is 100%."""
    percent = (100 * value + 0.5) // 1
    return f"{min(percent, 99) if value < 1 else percent:.0f}%"


def _duration(seconds: Number) -> str:
    size, unit = next((pair for pair in ((86400, "d"), (3600, "h"), (60, "m")) if seconds >= 2 * pair[0]), (1, "s"))
    return f"{int(seconds // size)}{unit}"


def _figure(figure: Figure | None, form: Callable[[Number], str] = _number) -> Text:
    if figure is None or figure.value is None:
        return Text("?", "magenta") if figure else Text()
    text = form(figure.value) + "+" * figure.partial
    return Text(f"({text})", "dim") if figure.stale else Text(text, "yellow" if figure.partial else "")


def _name(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _verdict(troubles: list[str], stale: bool, otherwise: str = "ok", style: str = "green") -> Text:
    words = printable(", ".join(troubles).replace("_", " ")) or otherwise
    return Text(f"({words})", "dim") if stale else Text(words, "bold red" if troubles else style)


@dataclass
class Column:
    title: str
    cells: list[Text]
    right: bool = True
    spare: int = 0  # where room is short, the highest goes first, and 0 never
    elastic: bool = False
    width: int = 0


def _names(title: str, names: Sequence[str], spare: int = 0) -> Column:
    return Column(title, list(map(_name, names)), right=False, spare=spare, elastic=True)


@dataclass
class ScreenTable:
    columns: list[Column]
    count: Figure | None = None  # of the rows that there should be
    pinned: int = 0  # rows at the end that always show
    weight: int = 1
    below: list[Text] = field(default_factory=list)
    shown: int = 0

    @property
    def size(self) -> int:
        return len(self.columns[0].cells) - self.pinned


class Screen:
    """Lays out one overview. With no width or height, nothing is left out."""

    def __init__(self, overview: Overview, width: int | None, unicode: bool = True) -> None:
        self._view, self._width, self._unicode = overview, width, unicode
        self._several = len({source.pool for source in overview.sources}) > 1

    def _glyph(self, state: str) -> Text:
        colour, glyph, plain = _STATES.get(state, _OTHER_STATE)
        return Text(glyph if self._unicode else plain, colour)

    def _bar(self, totals: PoolTotals, width: int) -> Text:
        bar, reached, whole = Text(style="dim" if totals.cores.stale else ""), 0.0, totals.cores.value
        for state, cores in totals.cores_by_state.items() if whole else ():
            reached += max(0, cores.value or 0)
            glyph = self._glyph(state)
            bar.append(glyph.plain * (min(width, round(width * reached / (whole or 1))) - len(bar)), glyph.style)
        return bar

    def _cores_by_state(self, site: PoolTotals) -> list[Text]:
        """The bar's key follows it, and goes on to further lines if it must."""
        width, lines = self._width or _LONGEST_NAME, [Text("cores ")]
        items = [
            Text.assemble("  ", self._glyph(state), " ", _name(state), " ", _figure(cores))
            for state, cores in site.cores_by_state.items()
        ]
        room = width - lines[0].cell_len
        length = min(_LONGEST_BAR, room - sum(item.cell_len for item in items))
        lines[0] += self._bar(site, length if length >= _SHORTEST_BAR else min(room, 2 * _LONGEST_BAR))
        for item in items:
            if lines[-1].cell_len + item.cell_len > width:
                lines.append(Text())
            lines[-1] += item if lines[-1] else item[2:]
        return lines if site.cores.value else []

    def _pools(self, site: PoolTotals) -> ScreenTable:
        view = self._view
        rows = [*view.pools, site] if len(view.pools) > 1 else view.pools
        names = _names("POOL", [row.name for row in rows])
        if len(rows) > 1 and site.coverage:
            names.cells[-1] = Text(f"site, {site.coverage.answered} of {site.coverage.asked}", "bold")

        def ages(row: PoolTotals) -> Figure:
            return Figure(None if row.time is None else view.time - row.time, stale=row.cores.stale)

        def other(row: PoolTotals) -> Figure:
            rest = [cores for state, cores in row.cores_by_state.items() if state not in ("claimed", "free")]
            return total([*rest, Figure(row.cores.value and 0, row.cores.partial, row.cores.stale)])

        columns = [
            names,
            Column("AGE", [_figure(ages(row), _duration) for row in rows], spare=1),
            Column("CORES", [_figure(row.cores) for row in rows]),
            *(Column(s.upper(), [_figure(row.cores_by_state[s]) for row in rows]) for s in ("claimed", "free")),
            Column("OTHER", [_figure(other(row)) for row in rows], spare=2),
        ]
        if any(row.gpus.value for row in rows):
            cells = [Text.assemble(_figure(row.gpus_claimed), "/", _figure(row.gpus)) for row in rows]
            columns.append(Column("GPUS USED", cells, spare=3))
        titles = {"running": "JOBS RUNNING"}
        columns += [Column(titles.get(s, s.upper()), [_figure(row.jobs[s]) for row in rows]) for s in STATUSES]
        if len(rows) > 1:
            columns.append(
                Column("", [*(self._bar(row, _SHORTEST_BAR) for row in view.pools), Text()], right=False, spare=4)
            )
        return ScreenTable(columns, pinned=len(rows) > 1, weight=2, below=self._cores_by_state(site))

    def _groups(self) -> ScreenTable:
        rows = self._view.groups
        jobs = [Column(status.upper(), [_figure(row.jobs[status]) for row in rows]) for status in STATUSES]
        return ScreenTable([_names("GROUP", [row.name for row in rows]), *jobs], self._view.group_count)

    def _shares(self) -> ScreenTable:
        rows = self._view.shares
        places = [_names("POOL", [row.pool for row in rows])] * self._several
        if len({(row.pool, row.negotiator) for row in rows}) > len({row.pool for row in rows}):
            places.append(_names("NEGOTIATOR", [row.negotiator for row in rows]))
        figures = [Column(n.upper(), [_figure(getattr(row, n)) for row in rows]) for n in ("usage", "quota", "demand")]
        return ScreenTable([_names("FAIR SHARE", [row.group for row in rows]), *places, *figures], weight=0)

    def _daemons(self) -> ScreenTable:
        rows = self._view.daemons
        return ScreenTable(
            [
                _names("DAEMON", [row.name for row in rows]),
                Column("KIND", [_name(row.kind) for row in rows], right=False),
                *[_names("POOL", [", ".join(row.pools) for row in rows], spare=2)] * self._several,
                Column("BUSY", [_figure(row.duty_cycle, _percent) for row in rows]),
                Column("HEARD", [_figure(row.silence, _duration) for row in rows], spare=1),
                Column("CYCLE", [_figure(row.cycle, _duration) for row in rows], spare=1),
                *(
                    Column(s.upper(), [_figure(row.jobs[s] if row.jobs else None) for row in rows], spare=3)
                    for s in STATUSES
                ),
                Column("HEALTH", [_verdict(row.troubles, row.stale) for row in rows], right=False, elastic=True),
            ]
        )

    def _managers(self) -> ScreenTable:
        rows, spare = self._view.managers, {"waiting": 0, "running": 0, "done": 1, "failed": 3}
        cores = [Text.assemble(_figure(row.cores_in_use), "/", _figure(row.cores)) for row in rows]
        columns = [
            _names("MANAGER", [row.project for row in rows]),
            _names("OWNER", [row.owner for row in rows], spare=2),
            _names("ADDRESS", [row.endpoint for row in rows], spare=5),
            *(Column(n.upper(), [_figure(row.tasks[n]) for row in rows], spare=spare[n]) for n in spare),
            Column("WORKERS", [_figure(row.workers) for row in rows]),
            Column("CORES USED", cores, spare=4),
            Column("HEALTH", [_verdict(row.troubles, row.stale) for row in rows], right=False, elastic=True),
        ]
        return ScreenTable(columns, self._view.manager_count)

    def _workflows(self) -> ScreenTable:
        rows = self._view.workflows
        spare = {"waiting": 3, "idle": 1, "running": 0, "held": 1, "succeeded": 4, "failed": 0}
        states = [_verdict(["failed"] * (row.state == "failed"), row.stale, row.state, "") for row in rows]
        columns = [
            _names("WORKFLOW", [row.label for row in rows]),
            _names("USER", [row.user for row in rows], spare=2),
            Column("DONE", [_figure(row.progress, _percent) for row in rows]),
            *(Column(n.upper(), [_figure(row.jobs[n]) for row in rows], spare=spare[n]) for n in spare),
            Column("RETRIES", [_figure(row.retries) for row in rows], spare=5),
            Column("STATE", states, right=False),
            Column("ID", [_name(row.id) for row in rows], right=False, spare=6),
        ]
        return ScreenTable(columns, self._view.workflow_count)

    def _tables(self) -> Iterator[ScreenTable]:
        view = self._view
        if view.site:
            yield self._pools(view.site)
            yield self._groups()
        for wanted, table in (
            (view.shares, self._shares),
            (view.daemons, self._daemons),
            (view.manager_count, self._managers),
            (view.workflow_count, self._workflows),
        ):
            if wanted:
                yield table()

    def _fitted(self, columns: list[Column]) -> list[Column]:
        """Drop the columns that can be spared until the names can be read, and then shorten the longest names."""
        for column in columns:
            column.width = max(len(column.title), *(cell.cell_len for cell in column.cells))
            column.width = min(column.width, _LONGEST_NAME) if self._width else column.width

        def excess(longest_name: int = _LONGEST_NAME) -> int:
            widths = (min(c.width, max(longest_name, len(c.title))) if c.elastic else c.width for c in columns)
            return sum(widths) + _GAP * (len(columns) - 1) - self._width if self._width else 0

        while excess(_SHORT_NAME) > 0 and (spare := max(column.spare for column in columns)):
            columns = [column for column in columns if column.spare < spare]
        for column in columns if excess() > 0 else ():
            if column.right and " " in column.title:
                column.title = column.title.removeprefix("JOBS ")
                column.width = max(len(column.title), *(cell.cell_len for cell in column.cells))
        while excess() > 0 and (widest := max((c for c in columns if c.elastic), key=lambda c: c.width)).width > 6:
            widest.width -= 1
        return columns

    def _cut(self, text: Text, width: int | None, in_list: bool = False) -> Text:
        if width and text.cell_len > width:
            text = text.copy()
            text.truncate(width - 1)
            if in_list and ", " in text.plain:
                text = text[: text.plain.rindex(", ") + 2]
            text.append("…" if self._unicode else "~")
        return text

    def _row(self, columns: list[Column], cells: Sequence[Text]) -> Text:
        line = Text()
        for column, whole in zip(columns, cells):
            cell = self._cut(whole, column.width, in_list=column is not columns[0])
            padding = " " * (column.width - cell.cell_len)
            line += Text.assemble(*((padding, cell) if column.right else (cell, padding)), " " * _GAP)
        line.rstrip()
        return line

    def _heading(self, line: Text) -> Text:
        line.pad_right(max(0, (self._width or 0) - line.cell_len))
        line.stylize("reverse")
        return line

    def _table_lines(self, table: ScreenTable) -> list[Text]:
        title, size, count = table.columns[0].title, table.size, table.count or Figure(table.size)
        if not size:
            return [self._heading(Text(f"{title}  {_figure(count, lambda _: 'none').plain}"))]
        if table.shown < size or count.partial:
            title += f", {table.shown} of {size}{'+' * count.partial}"
        kept = [*range(table.shown), *range(size, size + table.pinned)]
        shown = [Column(c.title, [c.cells[row] for row in kept], c.right, c.spare, c.elastic) for c in table.columns]
        shown[0].title = title
        columns = self._fitted(shown)
        rows = map(partial(self._row, columns), zip(*(column.cells for column in columns)))
        return [self._heading(self._row(columns, [Text(column.title) for column in columns])), *rows, *table.below]

    def _note_lines(self) -> list[Text]:
        lines = []
        for note in self._view.notes:
            text, style = (f"! {note.text}", "yellow") if note.level == "warning" else (f"- {note.text}", "dim")
            wrap = partial(textwrap.wrap, subsequent_indent="  ", break_on_hyphens=False)
            lines += [Text(line, style) for line in wrap(printable(text), max(10, self._width or 10_000))]
        return lines

    def title(self, subject: str, origin: str) -> Text:
        right = f"{origin}  {format_time(self._view.time)}"
        left = self._cut(_name(subject, "bold"), self._width and max(8, self._width - len(right) - _GAP))
        return Text.assemble(left, " " * max(_GAP, (self._width or 0) - left.cell_len - len(right)), right)

    def lines(self, height: int | None = None) -> list[Text]:
        tables, notes = list(self._tables()), self._note_lines()
        room = (height or 10**9) - sum(1 + table.pinned + len(table.below) for table in tables)
        if sum(table.size for table in tables) + len(notes) > room:
            room += sum(not table.weight for table in tables)
            tables = [table for table in tables if table.weight]
        noted = min(len(notes), max(room // 3, room - sum(table.size for table in tables), 1))
        room -= noted
        turns = [table for table in tables for _ in range(table.weight or 1)]
        while room > 0 and (wanting := [table for table in turns if table.shown < table.size]):
            for table in wanting:
                if room > 0 and table.shown < table.size:
                    table.shown, room = table.shown + 1, room - 1
        for table in tables:
            table.shown = max(table.shown, min(1, table.size))
        if noted < len(notes):
            notes = [*notes[: noted - 1], Text(f"! {len(notes) - noted + 1} more lines of notes", "yellow")]
        blocks = [block for block in (*map(self._table_lines, tables), notes) if block]
        space = [Text()] if room >= len(blocks) - 1 else []
        lines = [line for block in blocks for line in (*space, *block)][len(space) :]
        return [self._cut(line, self._width) for line in lines[:height]]
