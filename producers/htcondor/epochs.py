"""Attempts and transfers as sources: the schedds' epoch histories, polled or tailed as their job histories are."""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from poolstream.core.ads import Ad
from poolstream.core.ads.types import ATTEMPT, TRANSFER, AdType
from poolstream.core.config import Pool
from poolstream.core.errors import Failure
from poolstream.core.raw import EPOCHS, Chunk, Gap, Summary
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.htcondor import bindings, epoch_records
from poolstream.producers.htcondor.bindings import HistoryPage, Schedd
from poolstream.producers.htcondor.epoch_join import EpochJoiner, JoinState
from poolstream.producers.htcondor.epoch_records import EpochRecord
from poolstream.producers.htcondor.harvest import ScheddPosition, harvest
from poolstream.producers.htcondor.history import HistoryQueries, PolledHistory, RemoteHistory, ScheddNews
from poolstream.producers.htcondor.history_file import FilePosition, TailedHistory
from poolstream.producers.htcondor.projection import Projection, epoch_projection, projected
from poolstream.producers.htcondor.schedds import ScheddPoller
from poolstream.producers.htcondor.sifting import may_be_an_ad
from poolstream.producers.outbox.checkpoints import Checkpoint
from poolstream.producers.poll import pack_jobs

_OF_EPOCHS = HistoryQueries(bindings.query_epochs, bindings.list_epochs, bindings.epochs_in_range)
_RECENT_RECORDS = 100


class EpochFilePosition(FilePosition, frozen=True):
    join: JoinState = msgspec.field(default_factory=JoinState)


class EpochPosition(msgspec.Struct, frozen=True):
    place: ScheddPosition
    join: JoinState = msgspec.field(default_factory=JoinState)
    # The fingerprints of the newest records. Two that a job writes in one second have the same name in a query, so
    # those of the last name are asked for again, and these tell which are new.
    recent: tuple[str, ...] = ()


class _EpochPacker:
    """Joins one schedd's records, and packs the attempts and transfers that come of them."""

    def __init__(self, schedd: str, settings: Pool, rules: Ruleset, state: JoinState | None) -> None:
        self._schedd = schedd
        self._redacted = settings.redact
        self._projections = {ad_type: epoch_projection(rules, settings, ad_type) for ad_type in (ATTEMPT, TRANSFER)}
        self._asked = frozenset(name.lower() for name in self._projections[TRANSFER] or ())
        self.joiner = EpochJoiner(state, self._asked)

    def needs(self) -> Projection:
        """Return the attributes to ask a schedd for."""
        by_lower_name: dict[str, str] = {}
        for projection in self._projections.values():
            if projection is None:
                return None
            by_lower_name |= {name.lower(): name for name in projection}
        by_lower_name |= {name.lower(): name for name in epoch_records.READ}
        return frozenset(by_lower_name.values())

    def _chunks(self, ad_type: AdType, events: list[Ad]) -> list[Chunk]:
        projection = self._projections[ad_type]
        wanted = [projected(event, projection) for event in events]
        return pack_jobs(wanted, ad_type.name, self._schedd, projection, self._redacted)

    def time_of(self, record: Ad) -> int | None:
        return EpochRecord(record).written or None

    def pack(self, records: list[Ad]) -> list[Chunk]:
        joined = self.joiner.take(records)
        return self._chunks(ATTEMPT, joined.attempts) + self._chunks(TRANSFER, joined.transfers)

    def to_save(self, place: FilePosition) -> EpochFilePosition:
        return EpochFilePosition(place.offset, place.mark, place.finished, place.oldest, self.joiner.state())

    def start_over(self) -> list[Chunk]:
        chunks = self._chunks(TRANSFER, self.joiner.give_up_waiting())
        self.joiner = EpochJoiner(asked=self._asked)
        return chunks


class EpochFileSource(TailedHistory[EpochFilePosition]):
    source = EPOCHS
    position_type = EpochFilePosition
    made_when = "the first attempt ends, if JOB_EPOCH_HISTORY names it"

    def _files(self) -> dict[str, str]:
        return self._settings.epoch_files

    def _packer(self) -> _EpochPacker:
        state = self._position.join if self._position else None
        return _EpochPacker(self._schedd, self._settings, self._rules(), state)

    def _summary(self, gaps: tuple[Gap, ...]) -> Summary:
        return Summary(answered=(self._schedd,), epoch_gaps=gaps)


class _RemoteEpochs(RemoteHistory):
    def newest(self, until: str | None, known: str | None) -> HistoryPage | None:
        page = super().newest(until, known)
        if page and len(page.jobs) >= self.page_size:
            return None  # it may end between two records of one name, and the second would pass for delivered
        return page


def _unseen(records: list[Ad], recent: Sequence[str]) -> tuple[list[Ad], tuple[str, ...]]:
    """Return the records that are not among the recent ones, and the fingerprints that are recent after them."""
    ordered = sorted(map(EpochRecord, reversed(records)), key=lambda record: record.order)
    known = set(recent)
    unseen = [record for record in ordered if record.fingerprint not in known]
    fingerprints = [*recent, *(record.fingerprint for record in unseen)]
    return [record.ad for record in unseen], tuple(fingerprints[-_RECENT_RECORDS:])


class EpochSource(PolledHistory[EpochPosition]):
    history_name = "epoch history"
    records_name = "records"

    def __init__(
        self, pool: str, settings: Pool, rules: Callable[[], Ruleset], poller: ScheddPoller, folder: Path
    ) -> None:
        checkpoint = Checkpoint(folder, pool, EPOCHS, dict[str, EpochPosition])
        super().__init__(pool, settings, rules, poller, EPOCHS, checkpoint)

    def _tailed_schedds(self) -> frozenset[str]:
        return frozenset(self._settings.epoch_files)

    def _from_the_start(self, position: EpochPosition) -> EpochPosition:
        return EpochPosition(position.place.rewound())

    def _keeps_epochs(self, schedd: Schedd) -> bool:
        """Ask first: a schedd that is too old to know of epochs would search all its job history for them."""
        try:
            return self._poller.query(bindings.keeps_epochs, schedd)
        except Failure as failure:
            if not may_be_an_ad(failure):
                raise
            return True  # it may hide its settings, and still answer the query

    def _news(self, schedd: Schedd, tick: int) -> ScheddNews[EpochPosition] | None:
        if not self._keeps_epochs(schedd):
            return None
        before = self.positions.get(schedd.name)
        packer = _EpochPacker(schedd.name, self._settings, self._rules(), before.join if before else None)
        history = _RemoteEpochs(self._poller, schedd, packer.needs(), [], self._ticks.made_progress, _OF_EPOCHS)
        result = harvest(history, before.place if before else None, tick, reread_last=True)
        if result.position is None:  # the history is empty
            return ScheddNews(None, packer.start_over(), result)
        for _, end in result.gaps:
            packer.joiner.note_gap(end)
        records, recent = _unseen(result.records, before.recent if before else ())
        chunks = packer.pack(records)
        return ScheddNews(EpochPosition(result.position, packer.joiner.state(), recent), chunks, result)

    def _summary(self, summary: Summary, gaps: tuple[Gap, ...], keeping_none: tuple[str, ...]) -> Summary:
        return msgspec.structs.replace(summary, epoch_gaps=gaps, without_epochs=keeping_none)
