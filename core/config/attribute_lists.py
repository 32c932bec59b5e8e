"""Which attributes each kind of document holds, and their types: a profile, plus a site's own."""

from importlib import resources
from pathlib import Path
from typing import Any, get_args

from poolstream.core.ads.types import DOCUMENT_KIND_NAMES
from poolstream.core.config import SHIPPED_PROFILES, AttributeType, Documents
from poolstream.core.config.toml_text import parse_toml
from poolstream.core.errors import SetupError, nearest
from poolstream.core.text import decode

AttributeLists = dict[str, dict[str, str]]  # by kind: each attribute's one spelling, and its type


def _unknown(place: str, word: str, valid: tuple[str, ...]) -> str:
    if close := nearest(word, valid):
        return f"{place}: {word} is unknown; did you mean {close}?"
    return f"{place}: {word} is unknown; use {', '.join(valid)}"


def _read(profile: str) -> dict[str, Any]:
    shipped = resources.files("poolstream.core.config.profiles") / f"{profile}.toml"
    file = shipped if profile in SHIPPED_PROFILES else Path(profile)
    try:
        data = file.read_bytes()
    except OSError as error:
        hint = f"the shipped profiles are {', '.join(SHIPPED_PROFILES)}"
        raise SetupError(f"{profile}: {error.strerror}; {hint}") from None
    return parse_toml(decode(data), profile)


def _is_name(name: object) -> bool:
    return isinstance(name, str) and name.isidentifier() and name.isascii()


def _not_names(names: object) -> str:
    """Quote whatever is not an attribute's name. The result is empty if all is well."""
    if not isinstance(names, list):
        return repr(names)
    return ", ".join(repr(name) for name in names if not _is_name(name))


def _entries(profile: str, faults: list[str]) -> list[tuple[str, str, str]]:
    """Return each attribute's kind of document, name and type, and add what is wrong to `faults`."""
    tables = _read(profile)
    base = tables.pop("extends", None)
    if base is not None and base not in SHIPPED_PROFILES:
        faults.append(_unknown(f"{profile}: extends", str(base), SHIPPED_PROFILES))
    entries = _entries(base, faults) if base in SHIPPED_PROFILES else []
    for kind, table in tables.items():
        if kind not in DOCUMENT_KIND_NAMES or not isinstance(table, dict):
            faults.append(_unknown(profile, kind, DOCUMENT_KIND_NAMES))
            continue
        for type_name, given in table.items():
            names = given.replace(",", " ").split() if isinstance(given, str) else given
            if type_name not in get_args(AttributeType):
                faults.append(_unknown(f"{profile}: [{kind}]", type_name, get_args(AttributeType)))
            elif odd := _not_names(names):
                faults.append(f"{profile}: [{kind}]: {type_name} must list names of letters, digits and '_', not {odd}")
            else:
                entries += [(kind, name, type_name) for name in names]
    return entries


def attribute_lists(settings: Documents) -> AttributeLists:
    """Read the profile and add the config's own attributes. Raise SetupError with every fault in the profile."""
    faults: list[str] = []
    lists: dict[str, dict[str, tuple[str, str]]] = {kind: {} for kind in DOCUMENT_KIND_NAMES}
    for kind, name, type_name in _entries(settings.profile, faults):
        lists[kind][name.lower()] = name, type_name
    if not faults and not settings.attributes and not any(lists.values()):
        faults.append(f"{settings.profile}: lists no attributes, so every document would be empty")
    if faults:
        raise SetupError(*faults)
    for kind, added in settings.attributes.items():
        for name, type_name in added.items():
            spelling = name
            if name.lower() in lists[kind]:  # a second spelling would be a second field
                spelling, _ = lists[kind][name.lower()]
            lists[kind][name.lower()] = spelling, type_name
    return {kind: dict(listed.values()) for kind, listed in lists.items()}
