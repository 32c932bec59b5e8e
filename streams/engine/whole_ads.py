"""Ads as documents hold them whole."""

from contextlib import suppress
from typing import Any

import msgspec

from poolstream.core import ads
from poolstream.core.documents import WholeAd
from poolstream.metric_defs.expressions.table import AdTable

_MAX_NAME = 1000  # OpenSearch parses no JSON with a very long key
_MAX_VERBATIM = 20_000  # bytes; no key or number in so short a text is too long for it
_texts = msgspec.json.Decoder(list[msgspec.Raw])


class _AdTooDeep(Exception):
    """An ad nests lists or records deeper than the limit."""


def _written(held: Any, depth: int) -> Any:
    """An expression is spelled as HTCondor's JSON has it."""
    if type(held) is str:
        return f"/Expr({held[1:]})/" if held.startswith(ads.EXPRESSION) else held
    if type(held) not in (dict, list):
        return held
    if depth >= ads.MAX_NESTING:
        raise _AdTooDeep
    if not held:
        return held
    if type(held) is list:
        return [_written(item, depth + 1) for item in held]
    return _record_written(held, len("".join(held)) > _MAX_NAME, depth)


def _record_written(record: ads.Ad, may_have_long_names: bool, depth: int = 0) -> ads.Ad:
    written = record.copy()
    for name, held in record.items():  # most stay as they are, and a call for each would cost more than all the rest
        if type(held) is int:
            continue
        if held < "\1" if type(held) is str else type(held) is dict or type(held) is list:
            written[name] = _written(held, depth + 1)
    return {name[:_MAX_NAME]: held for name, held in written.items()} if may_have_long_names else written


def _is_shallow(text: bytes) -> bool:
    return ads.count_rare(b"{", text) + ads.count_rare(b"[", text) < ads.MAX_NESTING


def _verbatim(chunk: bytes, count: int) -> list[msgspec.Raw | None]:
    """Return each ad's own JSON, where it says what `_written` would, and can be one line of a request."""
    if chunk and not (b"\n" in chunk or b"\r" in chunk or b"\\u0000" in chunk):
        with suppress(msgspec.DecodeError, RecursionError):
            return [text if len(text) <= _MAX_VERBATIM else None for text in _texts.decode(chunk)]
    return [None] * count


def whole_ads(table: AdTable, chunk: bytes) -> list[WholeAd]:
    """`chunk` is the JSON of just these ads, or empty. Passing that on spares walking each ad and encoding it again."""
    may_have_long_names = max(map(len, table.spellings), default=0) > _MAX_NAME
    found: list[WholeAd] = []
    for ad, text in zip(table.ads, _verbatim(b"" if may_have_long_names else chunk, len(table))):
        try:
            found.append(text if text and _is_shallow(bytes(text)) else _record_written(ad, may_have_long_names))
        except _AdTooDeep:
            found.append(None)
    return found
