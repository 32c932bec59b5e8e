"""Tables that fit a terminal's width, by dropping the columns that matter least and then shortening names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rich.text import Text

from poolstream.views.site import cells
from poolstream.views.site.model import Figure

GAP = 2  # between columns
WIDEST_COLUMN = 120
_READABLE_NAME = 24  # columns are dropped rather than cut names shorter than this
_SHORTEST_NAME = 6


@dataclass
class Column:
    title: str
    cells: list[Text]
    align_right: bool = True
    drop_rank: int = 0  # where room is short, the highest is dropped first, and 0 never
    can_shrink: bool = False
    width: int = 0

    def natural_width(self) -> int:
        return max(len(self.title), *(cell.cell_len for cell in self.cells))


@dataclass
class ScreenTable:
    columns: list[Column]
    count: Figure | None = None  # of the rows that there should be
    pinned: int = 0  # rows at the end that always show
    weight: int = 1  # its share of the screen's height; with 0, it is left out where not everything fits
    below: list[Text] = field(default_factory=list)
    shown: int = 0  # how many of its other rows there is room for

    @property
    def size(self) -> int:
        """The number of rows, without the pinned ones."""
        return len(self.columns[0].cells) - self.pinned


class TableLayout:
    """Turns tables into lines of at most a given width. With no width, nothing is dropped or shortened."""

    def __init__(self, width: int | None, unicode: bool) -> None:
        self._width = width
        self._ellipsis = "…" if unicode else "~"

    def lines(self, table: ScreenTable) -> list[Text]:
        title = table.columns[0].title
        count = table.count or Figure(table.size)
        if not table.size:
            none = cells.figure(count, lambda _: "none").plain
            return [self._heading(Text(f"{title}  {none}"))]
        if count.partial:
            title += f", {table.shown} of {table.size}+"
        elif table.shown < table.size:
            title += f", {table.shown} of {table.size}"

        columns = []
        for column in table.columns:
            shown_cells = column.cells[: table.shown] + column.cells[table.size :]
            columns.append(replace(column, cells=shown_cells))
        columns[0].title = title
        columns = self._fitted(columns)

        titles = [Text(column.title) for column in columns]
        lines = [self._heading(self._row(columns, titles))]
        for row in zip(*(column.cells for column in columns)):
            lines.append(self._row(columns, row))
        return lines + table.below

    def cut(self, text: Text, width: int | None, at_comma: bool = False) -> Text:
        """Shorten a text that is too wide. With `at_comma`, a list is cut between its items if it can be."""
        if not width or text.cell_len <= width:
            return text
        text = text.copy()
        text.truncate(width - 1)
        if at_comma and ", " in text.plain:
            text = text[: text.plain.rindex(", ") + 2]
        text.append(self._ellipsis)
        return text

    def _fitted(self, columns: list[Column]) -> list[Column]:
        """Return the columns that are kept, with their widths set."""
        for column in columns:
            column.width = column.natural_width()
            if self._width:
                column.width = min(column.width, WIDEST_COLUMN)

        while self._too_wide(columns, _READABLE_NAME):
            highest_rank = max(column.drop_rank for column in columns)
            if highest_rank == 0:
                break
            columns = [column for column in columns if column.drop_rank < highest_rank]

        if self._too_wide(columns):
            for column in columns:
                if column.align_right and " " in column.title:
                    column.title = column.title.removeprefix("JOBS ")
                    column.width = column.natural_width()

        shrinkable = [column for column in columns if column.can_shrink]
        while self._too_wide(columns):
            widest = max(shrinkable, key=lambda column: column.width)
            if widest.width <= _SHORTEST_NAME:
                break
            widest.width -= 1
        return columns

    def _too_wide(self, columns: list[Column], longest_name: int = WIDEST_COLUMN) -> bool:
        """Say whether the columns would overflow even with their names cut to `longest_name`."""
        if not self._width:
            return False
        needed = GAP * (len(columns) - 1)
        for column in columns:
            if column.can_shrink:
                needed += min(column.width, max(longest_name, len(column.title)))
            else:
                needed += column.width
        return needed > self._width

    def _row(self, columns: list[Column], row: Sequence[Text]) -> Text:
        line = Text()
        for column, content in zip(columns, row):
            cell = self.cut(content, column.width, at_comma=column is not columns[0])
            padding = " " * (column.width - cell.cell_len)
            if column.align_right:
                line += Text.assemble(padding, cell, " " * GAP)
            else:
                line += Text.assemble(cell, padding, " " * GAP)
        line.rstrip()
        return line

    def _heading(self, line: Text) -> Text:
        if self._width:
            line.pad_right(max(0, self._width - line.cell_len))
        line.stylize("reverse")
        return line
