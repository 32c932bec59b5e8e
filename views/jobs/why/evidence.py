"""Where the ads for an answer come from: a live pool, saved files or the archive."""

from dataclasses import dataclass, field
from typing import Protocol

from poolstream.core.ads import Ad, type_of
from poolstream.core.ads.types import MACHINE
from poolstream.views.jobs.why.answer import Reading

# The types of ad that say why a job waits although slots match.
CENTRAL_TYPES = ("Accounting", "Submitter", "Scheduler", "Negotiator", "Defrag")


@dataclass(frozen=True)
class JobKind:
    """Jobs that wait for the same reason. Their ads may have only `jobs.BRIEF_ATTRIBUTES`."""

    jobs: list[Ad]
    whole: Ad | None  # the first one's whole ad, if that is to be had
    # The queue's jobs of the same submitter and autocluster, at least those that the negotiator has refused.
    peers: list[Ad] = field(default_factory=list)
    unknowns: tuple[str, ...] = ()


class Evidence(Protocol):
    """One pool at one time. Its methods may block, and may raise Failure."""

    pool: str
    time: int  # the value of time() in every expression
    asked_about: int  # later than `time` if the last that is known must stand in for the present
    # These two grow as ads are asked for.
    readings: list[Reading]
    unknowns: list[str]

    def slots(self, attributes: frozenset[str] | None) -> list[Ad] | None:
        """Return each slot with at least these attributes and those that they refer to; given None, with all.

        Return None, and add to `unknowns`, if there are no such ads.
        """

    def slot_attributes(self) -> set[str]:
        """Return the names of the slots' attributes, to suggest a spelling. Rare ones may be left out."""

    def central_ads(self, ad_type: str) -> list[Ad]:
        """Return the whole ads of one of CENTRAL_TYPES."""

    def how_to_get(self, ad_type: str) -> str:
        """Say, in a sentence, what would have brought ads of a type that has none."""


def redaction_notes(globs: list[str]) -> list[str]:
    """Return the unknowns that come of a pool's `redact`."""
    if not globs:
        return []
    return [f"The attributes that `redact` takes out ({', '.join(globs)}). An expression finds them undefined."]


class SavedEvidence:
    """Ads that someone saved from a collector."""

    def __init__(self, ads: list[Ad], time: int) -> None:
        self.pool = ""
        self.time = self.asked_about = time
        self.readings: list[Reading] = []
        self.unknowns: list[str] = []
        self._by_type: dict[str, list[Ad]] = {}
        for ad in ads:
            self._by_type.setdefault(type_of(ad).lower(), []).append(ad)

    def slots(self, attributes: frozenset[str] | None) -> list[Ad]:
        return self._by_type.get(MACHINE.key, [])

    def slot_attributes(self) -> set[str]:
        return set().union(*self.slots(None))

    def central_ads(self, ad_type: str) -> list[Ad]:
        return self._by_type.get(ad_type.lower(), [])

    def how_to_get(self, ad_type: str) -> str:
        return "Save the file for --slots with `condor_status -any -long`."
