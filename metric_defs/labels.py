"""The `PrometheusLabels` keyword: a string such as `site="a",state="idle"`."""

import re
from functools import lru_cache

from poolstream.core.points import Labels

DUPLICATE = "duplicate"
_PAIR = re.compile(r'\s*([A-Za-z_]\w*)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^",]*?))\s*(?:,|\Z)', re.ASCII | re.DOTALL)


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda escape: "\n" if escape[1] == "n" else escape[1], text)


@lru_cache(maxsize=10_000)
def parse_labels(text: str) -> Labels:
    """Raise ValueError for a malformed string. An empty value is no label, as in Prometheus."""
    text = text.strip()
    if text.startswith("{") and text.endswith("}"):
        text = text[1:-1].strip()
    labels: dict[str, str] = {}
    position = 0
    while position < len(text):
        pair = _PAIR.match(text, position)
        if not pair:
            raise ValueError(f'expected name="value" at {text[position : position + 30]!r}')
        name, quoted_value, bare_value = pair.groups()
        if name == DUPLICATE:
            raise ValueError(f"the label {name} is reserved")
        if name in labels:
            raise ValueError(f"the label {name} is given twice")
        labels[name] = _unescape(quoted_value) if quoted_value else bare_value
        position = pair.end()
    return tuple(sorted((name, value) for name, value in labels.items() if value))
