"""An overview as lines for a terminal: a title, tables and notes, which share the screen's height."""

import sys
import textwrap

from rich.text import Text

from poolstream.core.text import printable
from poolstream.core.times import format_time
from poolstream.views.site import cells
from poolstream.views.site.columns import GAP, ScreenTable, TableLayout
from poolstream.views.site.model import Overview
from poolstream.views.site.tables import screen_tables

LEGEND = "? unknown   12+ partial   (12) stale"
_SHORTEST_SUBJECT = 8
_NARROWEST_NOTE = 10
_WIDEST_NOTE = 10_000


def _deal_rows(tables: list[ScreenTable], room: int) -> int:
    """Give lines to the tables in turn, by their weights, and return how many are left. Each shows at least a row."""
    turns = []
    for table in tables:
        turns.extend([table] * max(1, table.weight))
    while room > 0 and any(table.shown < table.size for table in tables):
        for table in turns:
            if room > 0 and table.shown < table.size:
                table.shown += 1
                room -= 1
    for table in tables:
        if table.size and not table.shown:
            table.shown = 1
    return room


class Screen:
    """Lays out one overview. With no width or height, nothing is left out."""

    def __init__(self, overview: Overview, width: int | None, unicode: bool = True) -> None:
        self._view = overview
        self._width = width
        self._unicode = unicode
        self._layout = TableLayout(width, unicode)

    def title(self, subject: str, origin: str) -> Text:
        """Return the top line: what is watched on the left, and how and when on the right."""
        left = cells.name(subject, "bold")
        right = f"{origin}  {format_time(self._view.time)}"
        gap = GAP
        if self._width:
            left = self._layout.cut(left, max(_SHORTEST_SUBJECT, self._width - len(right) - GAP))
            gap = max(GAP, self._width - left.cell_len - len(right))
        return Text.assemble(left, " " * gap, right)

    def footer(self, scrolling: bool) -> Text:
        """Return the bottom line of the live view: the keys on the left, and the legend on the right."""
        keys = "q quit   a fit   j k space b scroll" if scrolling else "q quit   a all rows"
        return Text(keys + LEGEND.rjust((self._width or 0) - len(keys) - 1), "dim")

    def waiting_lines(self) -> list[Text]:
        """Return what the live view shows until the first points have come."""
        return [Text(), Text("Reading...")]

    def printout(self, subject: str, origin: str) -> list[Text]:
        """Return the whole view, with its title and legend, to be printed once."""
        return [self.title(subject, origin), *self.lines(), Text(), Text(LEGEND, "dim")]

    def lines(self, height: int | None = None) -> list[Text]:
        """Return the tables and the notes, in at most `height` lines."""
        tables = screen_tables(self._view, self._width, self._unicode)
        notes = self._note_lines()

        room = height or sys.maxsize
        for table in tables:
            room -= 1 + table.pinned + len(table.below)  # its heading, and the other lines that always show
        if sum(table.size for table in tables) + len(notes) > room:
            kept = [table for table in tables if table.weight]
            room += len(tables) - len(kept)
            tables = kept

        # The notes may take a third of the room, or all that the tables don't need.
        row_count = sum(table.size for table in tables)
        note_room = min(len(notes), max(room // 3, room - row_count, 1))
        if note_room < len(notes):
            hidden = len(notes) - note_room + 1
            notes = notes[: note_room - 1]
            notes.append(Text(f"! {hidden} more lines of notes", "yellow"))
        room = _deal_rows(tables, room - note_room)

        blocks = [self._layout.lines(table) for table in tables]
        if notes:
            blocks.append(notes)
        has_room_for_gaps = room >= len(blocks) - 1
        lines: list[Text] = []
        for block in blocks:
            if lines and has_room_for_gaps:
                lines.append(Text())
            lines.extend(block)
        return [self._layout.cut(line, self._width) for line in lines[:height]]

    def _note_lines(self) -> list[Text]:
        width = max(_NARROWEST_NOTE, self._width or _WIDEST_NOTE)
        lines = []
        for note in self._view.notes:
            if note.level == "warning":
                text = f"! {note.text}"
                style = "yellow"
            else:
                text = f"- {note.text}"
                style = "dim"
            for line in textwrap.wrap(printable(text), width, subsequent_indent="  ", break_on_hyphens=False):
                lines.append(Text(line, style))
        return lines
