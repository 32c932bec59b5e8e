"""Take claim ids, capabilities, environments and credentials out of ads, before they leave the pool."""

import fnmatch
import re
from collections.abc import Sequence
from typing import Any

import orjson

from poolstream.core.ads import EXPRESSION, Ad
from poolstream.core.ads.syntax import unescape
from poolstream.producers.outbox import urls
from poolstream.producers.outbox.secret_names import is_secret

# Secrets that show by their form, under any name and inside any text. The first group stays.
_SECRET_TEXT = re.compile(
    r"""(<[^<>\s]{1,2000}>)\#\d+\#\d+\#(?:\[[^\]]{0,2000}\])?[0-9a-fA-F]{16,}  # a claim id
    | ()\beyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+                                  # a JSON web token""",
    re.VERBOSE | re.ASCII,
)
# Those, and URLs, hold one of these. A search that begins at the rarest character is twice as quick as `in`.
_TELLTALES = [re.compile(pattern) for pattern in (rb"#(?<=>#)", rb"yJ(?<=eyJ)", rb"//(?<=://)")]
# A GPU's Capability is a number, and JOB_INHERITS_STARTER_ENVIRONMENT a boolean.
_HARMLESS = frozenset({type(None), int, float, bool})
REDACTED = "REDACTED"

# In an expression, a single `=` is found only after the name of a record's attribute. Strings and comments are matched
# so that the search passes over them. The parser is no help here: it is slow, and refuses what nests too deep.
_SPACE = r"(?:\s+|//[^\n]*|\#[^\n]*|/\*.*?(?:\*/|\Z))"
_RECORD_ATTRIBUTE = re.compile(
    rf""" "(?:[^"\\]++|\\.)*+"? | {_SPACE}
    | (?: (?P<name>\w++) | '(?P<quoted>(?:[^'\\]++|\\.)*+)'? )
      (?P<assigned> {_SPACE}*+ = (?!=|[?!]=)
        (?P<harmless> \s*+ (?:-?[0-9][0-9.]*+(?:e[-+]?[0-9]++)?|true|false|undefined) \s*+ [;\]] )? )?""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
# In plain JSON, an expression that has a square bracket, and so may have a record.
_EXPRESSION_WITH_BRACKET = re.compile(rb'\\u0000(?:[^"\\\[]++|\\(?!u0000).)*+\[')


class _Redactor:
    def __init__(self, patterns: Sequence[str]) -> None:
        globs = "|".join(fnmatch.translate(pattern.lower()) for pattern in patterns)
        self._globs = re.compile(globs) if patterns else None

    def is_unwanted(self, name: str, harmless: bool) -> bool:
        """A site's globs take out any value. A secret's name spares a number or a boolean, which is `harmless`."""
        if self._globs and self._globs.match(name.lower()):
            return True
        return not harmless and is_secret(name)

    def remove_by_name(self, ads: list[Ad], names: set[str]) -> None:
        for name in names:
            if not self.is_unwanted(name, harmless=False):
                continue
            for ad in ads:
                if name in ad and self.is_unwanted(name, type(ad[name]) in _HARMLESS):
                    del ad[name]

    def cleaned(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return self._cleaned_text(value)
        if kind is list:
            return [self.cleaned(item) for item in value]
        if kind is not dict:
            return value
        record = {}
        for name, item in value.items():
            harmless = type(item) in _HARMLESS
            if not self.is_unwanted(name, harmless):
                record[name] = item if harmless else self.cleaned(item)
        return record

    def _cleaned_text(self, text: str) -> str:
        cleaned = text
        if ">#" in text or "eyJ" in text:
            cleaned = _SECRET_TEXT.sub(lambda match: match[match.lastindex or 0] + REDACTED, text)
        if "://" in text:
            cleaned = urls.masked(cleaned, REDACTED)
        if not text.startswith(EXPRESSION):
            return cleaned
        # Cutting into an expression could unbalance its quotes, so all of it goes.
        if cleaned != text or self._has_unwanted_attribute(text):
            return EXPRESSION + "error"
        return text

    def _has_unwanted_attribute(self, expression: str) -> bool:
        if "[" not in expression:
            return False
        for match in _RECORD_ATTRIBUTE.finditer(expression):
            if match["assigned"]:
                name = match["name"] or unescape(match["quoted"])
                if self.is_unwanted(name, harmless=bool(match["harmless"])):
                    return True
        return False


def _kinds_to_clean(encoded: bytes, ad_count: int) -> tuple[type, ...]:
    """Return the types of value that can hold a secret in some ads, going by every byte of their JSON."""
    may_have_record = encoded.find(b"[", 1) != -1 and _EXPRESSION_WITH_BRACKET.search(encoded)  # `find` is far quicker
    if may_have_record or any(telltale.search(encoded) for telltale in _TELLTALES):
        return (list, dict, str)
    has_records = encoded.count(b"{") > ad_count
    return (list, dict) if has_records else ()


def _clean_reasons(ads: list[Ad], names: set[str]) -> None:
    """Take the query strings out of the names of files in HoldReason and its like."""
    for name in names:
        if not name.lower().endswith("reason"):
            continue
        for ad in ads:
            reason = ad.get(name)
            if type(reason) is str and "?" in reason and not reason.startswith(EXPRESSION):
                ad[name] = urls.without_loose_queries(reason)


def redact(ads: list[Ad], patterns: Sequence[str] = (), names: set[str] | None = None) -> bytes:
    """Change ads in place, and return their plain JSON.

    `patterns` are a site's own globs of names to take out. `names` are all that the ads have, if the caller knows.
    """
    redactor = _Redactor(patterns)
    names = names or set().union(*ads)
    redactor.remove_by_name(ads, names)
    _clean_reasons(ads, names)
    encoded = orjson.dumps(ads)
    kinds = frozenset(_kinds_to_clean(encoded, len(ads)))
    if not kinds:
        return encoded
    changed = False
    for ad in ads:
        for name, value in ad.items():
            if type(value) not in kinds:
                continue
            cleaned = redactor.cleaned(value)
            if cleaned != value:
                ad[name] = cleaned
                changed = True
    return orjson.dumps(ads) if changed else encoded
