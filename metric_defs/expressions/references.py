"""Which attributes an ad's own expression can read, for a store that gives only some of an ad's attributes."""

import re
from functools import lru_cache

from poolstream.metric_defs.expressions.evaluator import SCOPE_NAMES

_WORD = re.compile(r"[a-z_]\w*", re.ASCII)
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
# A quoted name, a name that is computed, or a scope that is used whole, as in MY["Cpus"].
_MAKES_UP_NAMES = re.compile(rf"'|\beval\b|\b(?:{'|'.join(SCOPE_NAMES)})\b(?!\s*\.\s*(?!{'|'.join(SCOPE_NAMES)}))")


@lru_cache(maxsize=1000)
def attributes_read_by(source: str) -> frozenset[str] | None:
    """Return at least those, in lower case, or None if it may read any.

    It looks at the words alone. A day's ads can have millions of expressions, which would take too long to parse.
    """
    text = source.lower()
    has_comment = "//" in text or "/*" in text  # a quote in it begins no string
    code = text if has_comment else _STRING.sub(" ", text)
    if _MAKES_UP_NAMES.search(code):
        return None
    return frozenset(_WORD.findall(code))
