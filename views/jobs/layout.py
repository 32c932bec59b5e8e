"""Lay an answer out for a terminal, and for pasting into a reply."""

from collections.abc import Container

from rich.cells import cell_len, chop_cells, set_cell_size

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


def columns(heading: list[str], rows: list[list[str]], right: Container[int] = ()) -> list[str]:
    """Return an indented table that fits the width. Its widest columns are cut until it does."""
    if not rows:
        return []
    cells = [[printable(cell) for cell in row] for row in [heading, *rows]]
    widths = [min(WIDTH, max(map(cell_len, column))) for column in zip(*cells)]
    while sum(widths) + 2 * len(widths) > WIDTH:
        widths[widths.index(max(widths))] -= 1
    lines = []
    for row in cells:
        fitted = [_fitted(cell, width, number in right) for number, (cell, width) in enumerate(zip(row, widths))]
        lines.append(("  " + "  ".join(fitted)).rstrip())
    return lines


def _fitted(cell: str, width: int, is_right: bool) -> str:
    if cell_len(cell) > width:
        return set_cell_size(cell, width - 3) + "..."
    padding = " " * (width - cell_len(cell))
    return padding + cell if is_right else cell + padding


def lasting(seconds: float) -> str:
    """Write a duration in its two largest units."""
    minutes, rest = divmod(round(seconds), 60)
    if not minutes:
        return f"{rest} s"
    hours, minutes = divmod(minutes, 60)
    if not hours:
        return f"{minutes} min {rest} s".removesuffix(" 0 s")
    days, hours = divmod(hours, 24)
    if not days:
        return f"{hours} h {minutes} min".removesuffix(" 0 min")
    return f"{days} d {hours} h".removesuffix(" 0 h")


def amount(number: float | None) -> str:
    """Write a figure with about three digits, or a mark if it is unknown."""
    if number is None:
        return "?"
    if abs(number) >= 100 or number == int(number):
        return f"{number:,.0f}"
    return f"{number:.3g}" if abs(number) >= 0.001 else "<0.001"
