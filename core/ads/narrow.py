"""Decode just some attributes of whole ads, whatever their letter case, at half the cost of decoding them all."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec

_USABLE = re.compile(r"[ !#-\[\]-~]*")  # msgspec takes no quote or backslash, and bytes have only ASCII's case


def as_fields(names: Sequence[str]) -> dict[str, str] | None:
    """Return the names by the fields that stand for them in a struct, or None if one can't be used."""
    return {f"a{number}": name for number, name in enumerate(names)} if _USABLE.fullmatch("".join(names)) else None


@lru_cache(maxsize=64)
def _decoder(names: frozenset[str]) -> Any:
    if (spellings := as_fields(sorted(names))) is None:
        return None
    absent: Any = msgspec.Raw()
    fields = [(field, msgspec.Raw, absent) for field in spellings]
    ad: Any = msgspec.defstruct("Ad", fields, rename=spellings, omit_defaults=True, gc=False)
    return msgspec.json.Decoder(list[ad])


def narrowed(data: bytes, names: frozenset[str]) -> bytes | None:
    """Return a JSON array of ads with only `names`, which are in lower case there too; or None if that can't be done.

    Names are matched in a copy in lower case. Each value found is a view of that copy, and so shows its own letters
    again once the original has been written over it.
    """
    if (decoder := _decoder(names)) is None:
        return None
    copy = bytearray(data.lower())
    try:
        found = decoder.decode(copy)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    memoryview(copy)[:] = data
    return msgspec.json.encode(found)
