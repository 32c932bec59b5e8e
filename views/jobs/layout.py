"""Lay an answer out for a terminal, and for pasting into a reply."""

from rich.cells import cell_len, chop_cells

from poolstream.core.text import printable

WIDTH = 100


def paragraph(text: str, lead: str = "") -> list[str]:
    """Return lines that fit the width. The first begins with `lead`, and the others hang under its end."""
    room = WIDTH - cell_len(lead)
    lines = [""]
    for word in printable(text).split(" "):
        for piece in chop_cells(word, room):
            joined = f"{lines[-1]} {piece}" if lines[-1] else piece
            if cell_len(joined) <= room:
                lines[-1] = joined
            else:
                lines.append(piece)
    indent = " " * cell_len(lead)
    return [(lead + lines[0]).rstrip(), *(indent + line for line in lines[1:])]


def section(title: str, lines: list[str]) -> list[str]:
    """Return lines under a heading, after a blank line, or nothing if there are none."""
    return ["", *paragraph(title), *lines] if lines else []


def bullets(items: list[str]) -> list[str]:
    return [line for item in items for line in paragraph(item, "  - ")]
