"""Decode just some attributes of whole ads, whatever their letter case.

The `whole_ads` benchmark needs this: the engine takes over four times as long if it decodes every attribute.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec

# Printable ASCII, as `bytes.lower` knows no other letters. msgspec allows no quote or backslash in a name.
_USABLE_NAME = re.compile(r"[ !#-\[\]-~]*")


def as_fields(names: Sequence[str]) -> dict[str, str] | None:
    """Map a made-up struct field to each attribute's name. Return None if msgspec can't use one of the names."""
    if not _USABLE_NAME.fullmatch("".join(names)):
        return None
    return {f"a{number}": name for number, name in enumerate(names)}


@lru_cache(maxsize=64)
def _decoder(names: frozenset[str]) -> Any:
    """Return a decoder that skips all other attributes, and leaves the values of these undecoded."""
    name_by_field = as_fields(sorted(names))
    if name_by_field is None:
        return None
    absent: Any = msgspec.Raw()
    fields = [(field, msgspec.Raw, absent) for field in name_by_field]
    ad_struct: Any = msgspec.defstruct("Ad", fields, rename=name_by_field, omit_defaults=True, gc=False)
    return msgspec.json.Decoder(list[ad_struct])


def narrowed(data: bytes, names: frozenset[str]) -> bytes | None:
    """Return a JSON array of ads with only these attributes, or None if that can't be done.

    The names are in lower case, both in `names` and in the result.
    """
    decoder = _decoder(names)
    if decoder is None:
        return None
    # msgspec matches names exactly, so it is given a copy in lower case.
    buffer = bytearray(data.lower())
    try:
        found = decoder.decode(buffer)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    # Each value found is a view into the buffer. Writing the original over it gives the values their own case back.
    memoryview(buffer)[:] = data
    return msgspec.json.encode(found)
