"""Ads of plain values under known names, decoded without a dict for each. That halves the cost of their columns."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import compress, repeat
from operator import attrgetter
from typing import Annotated, Any

import msgspec

from poolstream.core import ads
from poolstream.core.ads import Ad
from poolstream.core.ads.narrow import as_fields

# orjson would make a real of a larger integer.
_Plain = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | float | str | bool


class FlatAds(Sequence[Ad]):
    """An ad is put together when it is asked for."""

    def __init__(self, rows: list[Any], fields: dict[str, str]) -> None:
        self._rows, self.fields = rows, fields

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return msgspec.to_builtins(self._rows[index])

    def __iter__(self) -> Iterator[Ad]:
        return iter(self._all)

    @cached_property
    def _all(self) -> list[Ad]:
        return list(self[:])


def names_in(some: Sequence[Ad]) -> Iterable[str]:
    """Flat ads may name more than they have."""
    return some.fields if isinstance(some, FlatAds) else set().union(*some)


def column_of(some: Sequence[Ad], spelling: str) -> Iterable[Any]:
    """`spelling` is one of `names_in(some)`."""
    if isinstance(some, FlatAds):
        return map(attrgetter(some.fields[spelling]), some._rows)
    return map(dict.get, some, repeat(spelling))


def chosen(some: Sequence[Ad], wanted: Iterable[bool]) -> Sequence[Ad]:
    if isinstance(some, FlatAds):
        return FlatAds(list(compress(some._rows, wanted)), some.fields)
    return list(compress(some, wanted))


@lru_cache(maxsize=64)
def _decoder(names: tuple[str, ...]) -> tuple[Any, dict[str, str]] | None:
    if (spellings := as_fields(names)) is None:
        return None
    fields: list[Any] = [(field, _Plain, None) for field in spellings]
    options: dict[str, Any] = {"rename": spellings, "omit_defaults": True, "forbid_unknown_fields": True, "gc": False}
    row: Any = msgspec.defstruct("Ad", fields, **options)
    return msgspec.json.Decoder(list[row]), {name: field for field, name in spellings.items()}


def flat_ads(data: bytes, names: tuple[str, ...]) -> FlatAds | None:
    """Decode HTCondor's JSON, unless an ad has another name, a list, a record or a null. Ordered names are quickest."""
    if (made := _decoder(names)) is None:
        return None
    try:
        return FlatAds(made[0].decode(ads.as_plain_json(data)), made[1])
    except (msgspec.DecodeError, UnicodeError):
        return None
