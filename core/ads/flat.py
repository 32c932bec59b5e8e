"""Decode ads of plain values under known names into structs, which are cheaper than dicts.

With dicts the engine takes a quarter longer for projected slots, which is all the margin of `cycle_s_500k`.
`names_in`, `column_of` and `chosen` take any sequence of ads, so their callers need not know which kind they have.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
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
    """Ads that are held as structs. One becomes a dict only when it is asked for."""

    def __init__(self, rows: list[Any], field_by_name: dict[str, str]) -> None:
        self.rows = rows
        self.field_by_name = field_by_name

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return msgspec.to_builtins(self.rows[index])

    def __iter__(self) -> Iterator[Ad]:
        return iter(self._as_dicts)

    @cached_property
    def _as_dicts(self) -> list[Ad]:
        return list(msgspec.to_builtins(self.rows))


def names_in(some: Sequence[Ad]) -> Iterable[str]:
    """Return the names of the ads' attributes. For flat ads, this may include names that none of them has."""
    if isinstance(some, FlatAds):
        return some.field_by_name
    return set().union(*some)


def column_of(some: Sequence[Ad], spelling: str) -> Iterable[Any]:
    """Return each ad's value, or None, for a name from `names_in(some)`."""
    if isinstance(some, FlatAds):
        return map(attrgetter(some.field_by_name[spelling]), some.rows)
    return map(dict.get, some, repeat(spelling))


def select_ads(some: Sequence[Ad], wanted: Iterable[bool]) -> Sequence[Ad]:
    """Return the ads for which `wanted` is true."""
    if isinstance(some, FlatAds):
        return FlatAds(list(compress(some.rows, wanted)), some.field_by_name)
    return list(compress(some, wanted))


@dataclass(frozen=True)
class _StructLayout:
    decoder: msgspec.json.Decoder[Any]
    field_by_name: dict[str, str]


@lru_cache(maxsize=64)
def _layout(names: tuple[str, ...]) -> _StructLayout | None:
    name_by_field = as_fields(names)
    if name_by_field is None:
        return None
    fields: list[Any] = [(field, _Plain, None) for field in name_by_field]
    ad_struct: Any = msgspec.defstruct(
        "Ad", fields, rename=name_by_field, omit_defaults=True, forbid_unknown_fields=True, gc=False
    )
    field_by_name = {name: field for field, name in name_by_field.items()}
    return _StructLayout(msgspec.json.Decoder(list[ad_struct]), field_by_name)


def flat_ads(data: bytes, names: tuple[str, ...]) -> FlatAds | None:
    """Decode HTCondor's JSON. Return None if an ad has another name, a list, a record or a null.

    It is quickest if the names are in the order in which the ads have them.
    """
    layout = _layout(names)
    if layout is None:
        return None
    try:
        rows = layout.decoder.decode(ads.as_plain_json(data))
    except (msgspec.DecodeError, UnicodeError):
        return None
    return FlatAds(rows, layout.field_by_name)
