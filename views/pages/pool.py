"""The page of `poolstream report`."""

import msgspec

from poolstream.views.pages import shell
from poolstream.views.site.model import Overview, SiteHistory
from poolstream.views.site.troubles import other_notes, troubles_in


def report(subject: str, origin: str, overview: Overview, history: SiteHistory) -> bytes:
    data = {"subject": subject, "origin": origin, "overview": overview, "history": history}
    data |= {"troubles": troubles_in(overview), "notes": other_notes(overview)}
    return shell.page(f"{subject} - poolstream", msgspec.to_builtins(data), ["site.js", "pool.js"])
