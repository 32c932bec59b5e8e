"""Fetch a daemon's ads around the ones that can't be read.

One ad that the bindings refuse, such as a job with a list nested 258 deep, fails the whole answer, and the error does
not name it. A list of just the ads' names still arrives. So the ads are asked for in ever smaller ranges of that list.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from poolstream.core.errors import Failure
from poolstream.producers.child import DeadlinePassed, NotStarted

T = TypeVar("T")
# After this many queries, a range that fails and has a single owner is left out whole. So one user's thousands of bad
# jobs can cost that user's other jobs, but neither thousands of queries nor anyone else's jobs.
_PATIENT_QUERIES = 200
_NAMED_IN_LOG = 10


@dataclass(frozen=True, slots=True)
class Listed:
    """An ad, by attributes that its owner can't set."""

    owner: str
    name: str
    time: int = 0

    @property
    def key(self) -> str:
        return f"{self.owner}#{self.name}"


@dataclass
class Sifted(Generic[T]):
    answers: list[T] = field(default_factory=list)
    skipped: list[Listed] = field(default_factory=list)


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def in_range(ads: Sequence[Listed], owner_attribute: str, name_attribute: str) -> str:
    """Return a constraint for ads that are neighbours in the order of their keys."""
    owner = f'(isString({owner_attribute}) ? {owner_attribute} : "")'
    key = f'strcat({owner}, "#", {name_attribute})'
    return f"strcmp({key}, {quoted(ads[0].key)}) >= 0 && strcmp({key}, {quoted(ads[-1].key)}) <= 0"


def is_one_of(ads: Sequence[Listed], name_attribute: str) -> str:
    """Return a constraint for a few ads. The daemon compares each of its own with each of them."""
    names = ", ".join(quoted(ad.name) for ad in ads)
    return f"member({name_attribute}, {{{names}}})"


def describe_skipped(skipped: Sequence[Listed]) -> str:
    names = ", ".join(ad.name for ad in skipped[:_NAMED_IN_LOG])
    if len(skipped) > _NAMED_IN_LOG:
        names += f" and {len(skipped) - _NAMED_IN_LOG} more"
    return f"left out, as HTCondor's library can't read an attribute that is very large or deeply nested: {names}"


def may_be_an_ad(failure: Failure) -> bool:
    """Whether an ad that can't be read is a possible cause."""
    return not isinstance(failure, (DeadlinePassed, NotStarted))


def _middle(ads: Sequence[Listed]) -> int:
    """Return where to split: between two owners if there are several, so that each owner's ads stay together."""
    half = len(ads) // 2
    boundaries = [index for index in range(1, len(ads)) if ads[index].owner != ads[index - 1].owner]
    return min(boundaries, key=lambda index: abs(index - half), default=half)


class Sifter(Generic[T]):
    """`fetch` asks for a range of ads. `check` asks for that range's names alone. Both raise Failure."""

    def __init__(self, fetch: Callable[[Sequence[Listed]], T], check: Callable[[Sequence[Listed]], object]) -> None:
        self._fetch = fetch
        self._check = check
        self._queries = 0
        self._sifted = Sifted[T]()

    def _try(self, ads: Sequence[Listed]) -> bool:
        self._queries += 1
        try:
            self._sifted.answers.append(self._fetch(ads))
        except Failure as failure:
            if not may_be_an_ad(failure):
                raise
            return False
        return True

    def _sift(self, ads: Sequence[Listed]) -> None:
        if self._try(ads):
            return
        has_one_owner = ads[0].owner == ads[-1].owner
        if len(ads) > 1 and (self._queries < _PATIENT_QUERIES or not has_one_owner):
            middle = _middle(ads)
            self._sift(ads[:middle])
            self._sift(ads[middle:])
            return
        # A daemon that is restarting fails every query too, and its ads must not be given up for that.
        self._check(ads)
        if not self._try(ads):
            self._check(ads)
            self._sifted.skipped += ads

    def run(self, listed: Sequence[Listed], most_at_once: int) -> Sifted[T]:
        by_key = {ad.key: ad for ad in listed}
        ads = [by_key[key] for key in sorted(by_key)]
        for start in range(0, len(ads), most_at_once):
            self._sift(ads[start : start + most_at_once])
        return self._sifted
