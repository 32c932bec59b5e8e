"""The accounting group of a job or a submitter. A submitter is called GROUP.USER@DOMAIN, or just USER@DOMAIN."""

import json
import re
from collections.abc import Sequence

_NO_GROUP = '"<none>"'  # as the negotiator calls it


def _group_of(submitter: str, known_groups: Sequence[str]) -> str:
    """Return an expression for the group in a submitter's name, which is undefined if it has none."""
    if not known_groups:
        pattern = json.dumps(r"^([^@]+)\.")
        group = rf'regexps({pattern}, {submitter}, "\\1")'
        return f"(isString({submitter}) && regexp({pattern}, {submitter}) ? {group} : undefined)"
    # A user's name may have dots too. The negotiator takes the deepest group that fits, in any letter case.
    longest_first = sorted(known_groups, key=len, reverse=True)
    pattern = json.dumps("(?i)^(" + "|".join(map(re.escape, longest_first)) + r")\.")
    spellings = ";".join(f"'{name}'=\"{name}\"" for name in known_groups)
    return rf'(isString({submitter}) ? [{spellings}][regexps({pattern}, {submitter}, "\\1")] : undefined)'


def sources(known_groups: Sequence[str]) -> dict[str, str]:
    return {
        "group": f'(AcctGroup ?: "") =!= "" ? AcctGroup : {_group_of("AccountingGroup", known_groups)}',
        "submitter_group": f"{_group_of('Name', known_groups)} ?: {_NO_GROUP}",
        "item_group": f"{_group_of('Item', known_groups)} ?: {_NO_GROUP}",
    }
