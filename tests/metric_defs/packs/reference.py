"""The manual's tables of metrics. `python -m tests.metric_defs.packs.reference` writes them anew."""

import re

from tests.helpers import ROOT, cli

_TABLE = re.compile(r"(?s)(<!-- poolstream (defs list .*?) -->\n).*?(<!-- end -->)")


def renewed():
    """Return each page that has such a table, with the text that it should have."""
    pages = {page: page.read_text() for page in (ROOT / "docs").glob("*.md")}
    return {
        page: _TABLE.sub(lambda table: f"{table[1]}\n{cli(*table[2].split()).stdout}\n{table[3]}", text)
        for page, text in pages.items()
        if _TABLE.search(text)
    }


if __name__ == "__main__":
    for page, text in renewed().items():
        page.write_text(text)
