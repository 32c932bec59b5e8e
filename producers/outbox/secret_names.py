"""Tell by an attribute's name whether it may hold a secret."""

import re
from functools import lru_cache

# These give a secret away wherever they stand. They are sought in the name as it is, and without its separators.
_ANYWHERE = re.compile(
    r"""claimid | ^_condor_priv | capability$ | ^(orig)?env$ | environment[12]?$ | ^transferkey$ | ^x509userproxy$
    | passw(or)?d | passphrase | passcode | secret | credential | tokens?(_?file)?$ | cookie
    | (api|access|private|session|auth)_?key""",
    re.VERBOSE | re.IGNORECASE,
)
# SSHKey_v2 has the words SSH, Key and v. A name in one letter case with no separator is a single word.
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
# These are also found inside a word, as in SSHKEY, but not inside the ordinary words below.
_SECRET_PART = re.compile(r"key|token|jwt|bearer")
_ORDINARY_WORD = re.compile(
    r"key(?:board|word|note|stone|stroke|cloak|pad|frame|point)|(?:mon|don|tur|hoc|joc|whis|turn|hot)key|tokeni[sz]"
)
# These mean a secret only at the end of a longer name: DbPass, but neither PassThrough nor PWD.
_SECRET_LAST_WORDS = frozenset({"pass", "pwd", "cred", "creds"})
# What follows in AuthTokenIssuer or KeyType says that the attribute describes a secret, and does not hold it.
_DESCRIPTION = re.compile(
    r"""s?(?:issuer|subject|scope|group|project|audience|id|name|type|format|algorithm|size|length|count
    |lifetime|expiry|expiration|expires)s?""",
    re.VERBOSE,
)
# HTCondor's own, which name keys and hold none.
_HARMLESS_NAMES = frozenset({"ec2keypair", "issuerkeys"})


def _names_a_key_or_token(words: list[str]) -> bool:
    spaced = _ORDINARY_WORD.sub("-", " ".join(words))
    pieces = _SECRET_PART.split(spaced)
    if len(pieces) == 1:
        return False
    rest_of_name = pieces[-1].replace(" ", "")
    return not _DESCRIPTION.fullmatch(rest_of_name)


@lru_cache(maxsize=20_000)
def is_secret(name: str) -> bool:
    if name.lower() in _HARMLESS_NAMES:
        return False
    words = [word.lower() for word in _WORD.findall(name)]
    if _ANYWHERE.search(name) or _ANYWHERE.search("".join(words)):
        return True
    if len(words) > 1 and words[-1] in _SECRET_LAST_WORDS:
        return True
    return _names_a_key_or_token(words)
