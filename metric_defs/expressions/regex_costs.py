"""The most that PCRE2 can spend on a pattern and a subject, in steps of a budget.

PCRE2 can't say what a match took. But it can be told to give up after so many turns at each place in the subject,
and that bounds the cost beforehand.
"""

import re

_COUNTED_GROUP = re.compile(r"(?<![\].a-zA-DF-Z0-9])\{([\d\s,]*)")  # not of one character, as in a{3} and [ab]{3}
_LARGEST_COMPILED = 2**16  # PCRE2 refuses a pattern that comes to more
_REPEATS = re.compile(r"[*+{]|\\[Xgk1-9]|\(\?P=")
_SLOW_CLASSES = re.compile(r"\\[pPX]|\(\*")
_STEPS_PER_UNICODE_RANGE = 14_000  # to ignore case, PCRE2 goes through all the characters of one
_CHARACTERS_PER_STEP = 400  # that PCRE2 scans
_CHARACTERS_PER_TURN = 60  # a turn that scans nothing takes as long as this many


def _compiled_size(pattern: str) -> int:
    """A group with a count is compiled that many times over."""
    size = len(pattern)
    for counts in _COUNTED_GROUP.findall(pattern):
        numbers = [int(number[-6:]) for number in re.findall(r"\d+", counts)]
        size = min(size * max([1, *numbers]), _LARGEST_COMPILED)
    return max(size, len(pattern))


def _starts_at_one_place(pattern: str, subject: str) -> bool:
    if "|" in pattern or "(*" in pattern or not subject.isprintable():  # after a line break, it may start anew
        return False
    return pattern.startswith(("^", "\\A", ".*"))


def steps_for(pattern: str, subject: str, turns: int, every_match: bool) -> int:
    """`turns` is the limit for each place. With `every_match`, the search goes on after a match."""
    size = _compiled_size(pattern)
    length = len(subject.encode())
    scanned = size
    if _REPEATS.search(pattern):
        scanned += length * (size if _SLOW_CLASSES.search(pattern) else 1)
    places = length + 1
    if not every_match and _starts_at_one_place(pattern, subject):
        places = 1
    compiling = size // 2
    if "(*U" in pattern:
        compiling += pattern.count("-") * _STEPS_PER_UNICODE_RANGE * (size // len(pattern))
    return compiling + places * turns * (_CHARACTERS_PER_TURN + scanned) // _CHARACTERS_PER_STEP
