"""Take claim ids, capabilities, environments and credentials out of ads, before they leave the pool."""

import fnmatch
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import orjson

from poolstream.core.ads import EXPRESSION, Ad, count_rare

_SECRET_NAME = re.compile(
    r"""claimid | ^_condor_priv | capability$ | ^(orig)?env$ | environment[12]?$ | ^transferkey$ | ^x509userproxy$
    | passw(or)?d | passphrase | secret | credential | tokens?(_?file)?$ | cookie
    | (api|access|private|session|auth)_?key""",
    re.VERBOSE | re.IGNORECASE,
)
# Secrets that show by their form, under any name and inside any text. The first group stays.
_SECRET_TEXT = re.compile(
    r"""(<[^<>\s]{1,2000}>)\#\d+\#\d+\#(?:\[[^\]]{0,2000}\])?[0-9a-fA-F]{16,}  # a claim id
    | ()\beyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+                                  # a JSON web token
    | (://[^/\s:@"]{0,200}:)[^/\s@"]{1,200}(?=@)                              # the password in a URL""",
    re.VERBOSE | re.ASCII,
)
# Each of those holds one of these. A search that begins at the rarest character is twice as quick as `in`.
_TELLTALES = [re.compile(pattern) for pattern in (rb"#(?<=>#)", rb"yJ(?<=eyJ)", rb"//(?<=://)")]
# A GPU's Capability is a number, and JOB_INHERITS_STARTER_ENVIRONMENT a boolean.
_HARMLESS = frozenset({type(None), int, float, bool})
REDACTED = "REDACTED"


@lru_cache(maxsize=20_000)
def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def _cleaned(value: Any) -> Any:
    if type(value) is dict:
        return {
            name: item if harmless else _cleaned(item)
            for name, item in value.items()
            if (harmless := type(item) in _HARMLESS) or not _is_secret(name)
        }
    if type(value) is list:
        return [_cleaned(item) for item in value]
    if type(value) is not str or not (">#" in value or "eyJ" in value or "://" in value):
        return value
    cleaned = _SECRET_TEXT.sub(lambda match: match[match.lastindex or 0] + REDACTED, value)
    # Cutting into an expression could unbalance its quotes.
    return EXPRESSION + "error" if cleaned != value and value.startswith(EXPRESSION) else cleaned


def _holders_of_records(ads: list[Ad], braces: int) -> set[str] | None:
    """Return the only names under which there are records, if some ads show them and they account for every brace."""
    names: set[str] = set()
    for some in ([], ads[::32], ads[::5]):
        names |= {name for ad in some for name, value in ad.items() if type(value) in (list, dict)}
        if orjson.dumps([list(map(dict.get, ads, repeat(name))) for name in names]).count(b"{") == braces:
            return names
    return None


def _remove_by_name(ads: list[Ad], patterns: Sequence[str], names: set[str]) -> None:
    unwanted = {name for name in names if any(fnmatch.fnmatchcase(name.lower(), p.lower()) for p in patterns)}
    for name in unwanted:
        for ad in ads:
            ad.pop(name, None)
    for name in filter(_is_secret, names - unwanted):
        for ad in ads:
            if type(ad.get(name)) not in _HARMLESS:
                del ad[name]


def redact(ads: list[Ad], patterns: Sequence[str] = (), names: set[str] | None = None) -> bytes:
    """Change ads in place, and return their plain JSON.

    `patterns` are a site's own globs of names to take out. `names` are all that the ads have, if the caller knows.
    """
    _remove_by_name(ads, patterns, names or set().union(*ads))
    encoded, changed = orjson.dumps(ads), False
    # Most chunks hold few records and none of the telltales, which their bytes show far sooner than their values.
    has_telltales = any(telltale.search(encoded) for telltale in _TELLTALES)
    risky = None if has_telltales else _holders_of_records(ads, count_rare(b"{", encoded) - len(ads))
    kinds = (list, dict, str) if has_telltales else (list, dict)
    for ad in ads if risky != set() else ():
        for name, value in ad.items() if risky is None else zip(risky, map(ad.get, risky)):
            if type(value) in kinds and value and (cleaned := _cleaned(value)) != value:
                ad[name], changed = cleaned, True
    return orjson.dumps(ads) if changed else encoded
