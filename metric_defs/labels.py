"""The `PrometheusLabels` keyword: a string such as `site="a",state="idle"`."""

import re
from functools import lru_cache

from poolstream.core.points import Labels

DUPLICATE = "duplicate"
_PAIR = re.compile(r'\s*([A-Za-z_]\w*)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^",]*?))\s*(?:,|\Z)', re.ASCII | re.DOTALL)


@lru_cache(maxsize=10_000)
def parse_labels(text: str) -> Labels:
    """Raise ValueError for a malformed string. An empty value is no label, as in Prometheus."""
    text = text.strip()
    if text.startswith("{") and text.endswith("}"):
        text = text[1:-1].strip()
    labels, position = {}, 0
    while position < len(text):
        pair = _PAIR.match(text, position)
        if not pair:
            raise ValueError(f'expected name="value" at {text[position : position + 30]!r}')
        if pair[1] == DUPLICATE or pair[1] in labels:
            raise ValueError(f"the label {pair[1]} is {'reserved' if pair[1] == DUPLICATE else 'given twice'}")
        quoted = re.sub(r"\\(.)", lambda escape: "\n" if escape[1] == "n" else escape[1], pair[2] or "")
        labels[pair[1]], position = quoted or pair[3], pair.end()
    return tuple(sorted((name, value) for name, value in labels.items() if value))
