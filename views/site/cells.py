"""Figures, names and bars as styled text for a terminal. Every mark also reads without colour."""

from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import NamedTuple

from rich.text import Text

from poolstream.core.text import printable
from poolstream.views.site.model import Figure, Number, PoolTotals


class _StateLook(NamedTuple):
    colour: str
    glyph: str
    ascii_glyph: str


_STATE_LOOKS = {
    "claimed": _StateLook("blue", "█", "#"),
    "draining": _StateLook("yellow", "▓", "="),
    "retiring": _StateLook("magenta", "▓", "="),
    "unhealthy": _StateLook("red", "▞", "!"),
    "stranded": _StateLook("red", "▒", "x"),
    "free": _StateLook("green", "░", "."),
}
_OTHER_STATE = _StateLook("cyan", "▚", "o")


def number(value: Number) -> str:
    with localcontext(rounding=ROUND_HALF_UP):  # as the page rounds
        return f"{Decimal(str(value)):,.1f}".removesuffix(".0")


def percent(share: Number) -> str:
    """Format a share. One that is below 1 is never rounded up to 100%."""
    rounded = (100 * share + 0.5) // 1
    if share < 1:
        rounded = min(rounded, 99)
    return f"{rounded:.0f}%"


def duration(seconds: Number) -> str:
    """Format seconds in the largest unit of which there are at least two."""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)}{unit}"
    return f"{int(seconds // 1)}s"


def figure(given: Figure | None, form: Callable[[Number], str] = number) -> Text:
    """Format a figure, marked if it is unknown, partial or stale. None is an empty cell."""
    if given is None:
        return Text()
    if given.value is None:
        return Text("?", "magenta")
    text = form(given.value)
    if given.partial:
        text += "+"
    if given.stale:
        return Text(f"({text})", "dim")
    return Text(text, "yellow" if given.partial else "")


def fraction(part: Figure, whole: Figure) -> Text:
    return Text.assemble(figure(part), "/", figure(whole))


def name(text: str, style: str = "") -> Text:
    """Return text from an ad, with its control characters spelt out."""
    return Text(printable(text), style)


def health(troubles: list[str], stale: bool, otherwise: str = "ok", style: str = "green") -> Text:
    """List the troubles. If there are none, say `otherwise`, in `style`."""
    words = printable(", ".join(troubles).replace("_", " ")) or otherwise
    if stale:
        return Text(f"({words})", "dim")
    return Text(words, "bold red" if troubles else style)


def state_glyph(state: str, unicode: bool) -> Text:
    look = _STATE_LOOKS.get(state, _OTHER_STATE)
    return Text(look.glyph if unicode else look.ascii_glyph, look.colour)


def cores_bar(totals: PoolTotals, width: int, unicode: bool) -> Text:
    """Draw a bar in which each state takes its share of the cores."""
    bar = Text(style="dim" if totals.cores.stale else "")
    all_cores = totals.cores.value
    if not all_cores:
        return bar
    cores_so_far = 0.0
    for state, cores in totals.cores_by_state.items():
        cores_so_far += max(0, cores.value or 0)
        end = min(width, round(width * cores_so_far / all_cores))
        glyph = state_glyph(state, unicode)
        bar.append(glyph.plain * (end - len(bar)), glyph.style)
    return bar
