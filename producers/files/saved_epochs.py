"""A saved epoch history, as attempts and transfers."""

from collections import defaultdict

from poolstream.core import ads
from poolstream.producers.htcondor.epoch_join import EpochJoiner
from poolstream.producers.htcondor.epoch_records import EpochRecord, is_saved_record


def _schedd_of(record: ads.Ad) -> str:
    job_id = ads.lookup(record, "GlobalJobId")
    return job_id.partition("#")[0] if type(job_id) is str else ""


def _by_schedd(records: list[ads.Ad]) -> dict[str, list[ads.Ad]]:
    """A transfer's record names no schedd. In files that were joined, it is that of the next attempt."""
    schedd = next(filter(None, map(_schedd_of, reversed(records))), "")
    schedds = []
    for record in reversed(records):
        schedd = _schedd_of(record) or schedd
        schedds.append(schedd)
    found = defaultdict(list)
    for schedd, record in zip(reversed(schedds), records):
        found[schedd].append(record)
    return found


def _named(events: list[ads.Ad], schedd: str) -> list[ads.Ad]:
    if not schedd:
        return events
    return [ads.from_pairs([*event.items(), ("ScheddName", schedd)]) for event in events]


def may_have_records(found: list[ads.Ad]) -> bool:
    return any(name.lower() == "epochwritedate" for name in set().union(*found))


class SavedEpochs:
    """Takes files oldest first. Transfers wait from one for the next, but nothing is inferred across two."""

    def __init__(self) -> None:
        self._joiners: dict[str, EpochJoiner] = defaultdict(EpochJoiner)

    def joined(self, found: list[ads.Ad], is_last: bool = True) -> list[ads.Ad]:
        """Return a file's ads, with attempts and transfers in place of any epoch records."""
        if not may_have_records(found):
            return found
        records = []
        others = []
        for ad in found:
            if is_saved_record(ad):
                records.append(ad)
            else:
                others.append(ad)
        for schedd, of_a_schedd in _by_schedd(records).items():
            joiner = self._joiners[schedd]
            joiner.note_gap(min(EpochRecord(record).written for record in of_a_schedd))
            result = joiner.take(of_a_schedd)
            others += _named(result.attempts + result.transfers, schedd)
        if is_last:
            for schedd, joiner in self._joiners.items():
                others += _named(joiner.give_up_waiting(), schedd)
        return others
