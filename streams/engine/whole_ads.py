"""Turn ads into the form in which documents hold them whole."""

from typing import Any

from poolstream.core import ads
from poolstream.core.documents import WholeAd
from poolstream.metric_defs.expressions.table import AdTable

_MAX_NAME = 1000  # OpenSearch parses no JSON with a very long key


class _AdTooDeep(Exception):
    """An ad nests lists or records deeper than the limit."""


def _stored_value(value: Any, depth: int) -> Any:
    """Spell each expression in a value as HTCondor's JSON does."""
    if type(value) is str and value.startswith(ads.EXPRESSION):
        return f"/Expr({value[1:]})/"
    if type(value) not in (dict, list):
        return value
    if depth >= ads.MAX_NESTING:
        raise _AdTooDeep
    if type(value) is list:
        return [_stored_value(item, depth + 1) for item in value]
    may_have_long_names = len("".join(value)) > _MAX_NAME
    return _stored_record(value, may_have_long_names, depth)


def _stored_record(record: ads.Ad, may_have_long_names: bool, depth: int) -> ads.Ad:
    stored = record.copy()
    # This loop runs for every attribute of every job, so it makes no call for the many that stay as they are.
    for name, value in record.items():
        kind = type(value)
        if kind is int:
            continue
        if kind is dict or kind is list or (kind is str and ads.EXPRESSION in value):
            stored[name] = _stored_value(value, depth + 1)
    if may_have_long_names:
        return {name[:_MAX_NAME]: value for name, value in stored.items()}
    return stored


def whole_ads(table: AdTable) -> list[WholeAd]:
    """Return each ad as it is to be stored, or None for one that nests too deep."""
    may_have_long_names = any(len(name) > _MAX_NAME for name in table.spellings)
    found: list[WholeAd] = []
    for ad in table.ads:
        try:
            found.append(_stored_record(ad, may_have_long_names, depth=0))
        except _AdTooDeep:
            found.append(None)
    return found
