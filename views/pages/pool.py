"""The page of `poolstream report`."""

import msgspec

from poolstream.views.pages import shell
from poolstream.views.site.model import Overview, SiteHistory


def report(subject: str, origin: str, overview: Overview, history: SiteHistory) -> bytes:
    data = {"subject": subject, "origin": origin, "overview": overview, "history": history}
    return shell.page(f"{subject} - poolstream", msgspec.to_builtins(data), ["pool.css", "pool_charts.js", "pool.js"])
