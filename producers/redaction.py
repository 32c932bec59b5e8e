"""Take claim ids, capabilities, environments and credentials out of ads, before they leave the pool."""

import fnmatch
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from poolstream.core.ads import EXPRESSION, Ad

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
REDACTED = "REDACTED"


@lru_cache(maxsize=20_000)
def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def _holds_no_secret(value: Any) -> bool:
    """A GPU's Capability is a number, and JOB_INHERITS_STARTER_ENVIRONMENT a boolean."""
    return value is None or type(value) in (int, float, bool)


def _cleaned(value: Any) -> Any:
    if type(value) is dict:
        return {name: _cleaned(item) for name, item in value.items() if _holds_no_secret(item) or not _is_secret(name)}
    if type(value) is list:
        return [_cleaned(item) for item in value]
    if type(value) is not str or not (">#" in value or "eyJ" in value or "://" in value):
        return value
    cleaned = _SECRET_TEXT.sub(lambda match: match[match.lastindex or 0] + REDACTED, value)
    # Cutting into an expression could unbalance its quotes.
    return EXPRESSION + "error" if cleaned != value and value.startswith(EXPRESSION) else cleaned


def redact(ads: list[Ad], encoded: bytes, patterns: Sequence[str] = ()) -> None:
    """Change ads in place. `encoded` is their JSON, and `patterns` are a site's own globs of names to take out."""
    names: set[str] = set().union(*ads)
    unwanted = {name for name in names if any(fnmatch.fnmatchcase(name.lower(), p.lower()) for p in patterns)}
    suspect = set(filter(_is_secret, names))
    # Most chunks hold no record and none of the telltales, which their bytes show far sooner than their values.
    risky: set[type] = {list, dict} if encoded.count(b"{") > len(ads) else set()
    if any(telltale.search(encoded) for telltale in _TELLTALES):
        risky = {list, dict, str}
    for ad in ads if unwanted or suspect or risky else ():
        for name in unwanted:
            ad.pop(name, None)
        for name in suspect:
            if not _holds_no_secret(ad.get(name)):
                del ad[name]
        for name, value in ad.items() if risky else ():
            if type(value) in risky and value:
                ad[name] = _cleaned(value)
