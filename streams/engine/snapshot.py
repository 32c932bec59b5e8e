"""The evaluation of one snapshot, chunk by chunk."""

import enum
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from poolstream.core.ads import Ad
from poolstream.core.ads.catalog_records import CATEGORY_OF, CCTOOLS_TYPES, RECORD_TYPES
from poolstream.core.ads.types import AUTOCLUSTER, JOB, JOB_HISTORY, MACHINE, MASTER, ad_type_named
from poolstream.core.documents import DocumentBatch
from poolstream.core.points import Family
from poolstream.core.raw import CHUNK_BYTES, Header, Part
from poolstream.metric_defs.definition import FIRST_SLOT, NOT_OF_A_COLLECTOR, REPORTING, Definition, Ruleset
from poolstream.metric_defs.document_rules import DocumentRules, kind_of
from poolstream.metric_defs.expressions.table import AdTable
from poolstream.streams.engine.autoclusters import Autoclusters
from poolstream.streams.engine.decoding import Decoder
from poolstream.streams.engine.documents import documents_of
from poolstream.streams.engine.finished import FinishedJobs
from poolstream.streams.engine.identities import finish_times
from poolstream.streams.engine.managers import as_ad, category_ads
from poolstream.streams.engine.points.aggregates import Aggregates
from poolstream.streams.engine.points.rates import RateBook, Sample, Stamps, stamps_of
from poolstream.streams.engine.points.readings import DefinitionReaders, Readings
from poolstream.streams.engine.points.series import SeriesBook, SeriesEntry
from poolstream.streams.engine.tables import Tables


class Mode(enum.Enum):
    """How much of a message's work is wanted."""

    LIVE = enum.auto()
    POINTS = enum.auto()  # no documents
    RATES = enum.auto()  # just what later rates depend on


@dataclass
class _Gathered:
    header: Header  # the first chunk's
    definitions: list[Definition]
    ads: list[Ad]
    size: int = 0


class Snapshot:
    def __init__(
        self,
        rules: Ruleset,
        time: int,
        readers: DefinitionReaders,
        rates: RateBook,
        finished: FinishedJobs,
        tables: Tables,
    ) -> None:
        self._tables = tables
        self._rules, self.time = rules, time
        self._readers, self._rates, self._finished = readers, rates, finished
        self._decoders: dict[str, Decoder] = {}
        self._gathered: _Gathered | None = None
        self.documents: list[DocumentBatch] = []  # those that are ready; the caller takes them away
        self._documented: Counter[Hashable] = Counter()
        self._autoclusters = Autoclusters(rules) if rules.wants_autoclusters else None
        self.ad_count = 0
        self.drops: Counter[str] = Counter()
        self.series = SeriesBook(self.drops)
        # The definitions that need attributes which were not published, and those attributes.
        self.blind: dict[Definition, list[str]] = {}
        self._aggregates = Aggregates()
        self._rate_entries: list[list[SeriesEntry]] = []
        self._series_counts: dict[Definition, int] = defaultdict(int)
        self._identities: Counter[Hashable] = Counter()
        self._slot_hosts: set[str] = set()
        self._central_hosts: set[str] = set()
        self._masters: list[tuple[Header, frozenset[str] | None, AdTable, list[Definition]]] = []

    def add(self, part: Part, mode: Mode) -> list[Family]:
        """Take a chunk of anything but finished jobs, and return its per-ad points."""
        ad_type, per_node = part.header.ad_type.lower(), self._rules.per_node
        if ad_type in RECORD_TYPES:
            return self._add_records(part, mode)
        definitions = self._definitions(ad_type, mode)
        if mode is Mode.RATES and not definitions and per_node:
            return []
        if (decoder := self._decoders.get(ad_type)) is None:
            decoder = self._decoders[ad_type] = Decoder(self._rules, ad_type)
        narrow = decoder.narrow(part) if self._may_narrow(part.header, mode) else None
        table = self._tables.of(narrow[0] if narrow else decoder.entire(part), ad_type, self.time, self.drops)
        self.ad_count += len(table)
        if ad_type == AUTOCLUSTER.key:  # a saved file has its own, which would count the jobs again
            self._autoclusters = None
        elif ad_type == JOB.key and self._autoclusters and mode is not Mode.RATES:
            self._autoclusters.add(table, part.projection)
        if not ad_type:
            self.drops["no_type"] += len(table)
        # Without its attributes the constraint would leave nothing, and nobody would find the definitions blind.
        if self._rules.constraint and ad_type not in NOT_OF_A_COLLECTOR and self._rules.can_constrain(part.projection):
            table = table.where(self._rules.constraint)
        self._document(part.header, table, mode)
        if not per_node:
            if ad_type == MASTER.key:  # whether its host only runs jobs is known when all ads are in
                self._masters.append((part.header, part.projection, table, definitions))
                return []
            if ad_type == MACHINE.key or ad_type_named(ad_type).is_central:
                (self._slot_hosts if ad_type == MACHINE.key else self._central_hosts).update(table.strings("machine"))
        if narrow and all(d.always_aggregates and not d.derivative for d in self._rules.for_type(ad_type)):
            self._gather(part.header, table, narrow[1], definitions)
            return []
        self._evaluate_gathered()
        return self._evaluate(part.header, part.projection, table, definitions)

    def _may_narrow(self, header: Header, mode: Mode) -> bool:
        documents = self._documents_for(header, mode)
        return header.projection is None and not (documents and kind_of(header.ad_type.lower()) in documents.lists)

    def _gather(self, header: Header, table: AdTable, size: int, definitions: list[Definition]) -> None:
        """A chunk has few whole ads, and aggregates can wait, so several chunks are evaluated as one."""
        if self._gathered and (self._gathered.header.ad_type != header.ad_type or self._gathered.size > CHUNK_BYTES):
            self._evaluate_gathered()
        self._gathered = self._gathered or _Gathered(header, definitions, [])
        self._gathered.ads += table.ads
        self._gathered.size += size

    def _evaluate_gathered(self) -> None:
        if gathered := self._gathered:
            self._gathered = None
            table = self._tables.of(gathered.ads, gathered.header.ad_type, self.time, self.drops)
            self._evaluate(gathered.header, None, table, gathered.definitions)

    def _made_up(self, header: Header, ad_type: str, ads: list[Ad], mode: Mode) -> tuple[Header, AdTable]:
        """Take ads that the engine has made of others."""
        header = msgspec.structs.replace(header, ad_type=ad_type)
        table = self._tables.of(ads, ad_type, self.time, self.drops)
        self._document(header, table, mode)
        return header, table

    def _add_records(self, part: Part, mode: Mode) -> list[Family]:
        record_type, families = part.header.ad_type.lower(), []
        found = {record_type: [as_ad(record, self.time, self._rules.silent_after) for record in part.ads()]}
        self.ad_count += len(found[record_type])
        if category_type := CATEGORY_OF.get(record_type):
            found[category_type] = [
                ad for manager in found[record_type] for ad in category_ads(manager, category_type, self.drops)
            ]
        for ad_type, ads in found.items():
            header, table = self._made_up(part.header, ad_type, ads, mode)
            families += self._evaluate(header, None, table, self._definitions(ad_type, mode))
        return families

    def _definitions(self, ad_type: str, mode: Mode) -> list[Definition]:
        return [d for d in self._rules.for_type(ad_type) if d.derivative or mode is not Mode.RATES]

    def _documents_for(self, header: Header, mode: Mode) -> DocumentRules | None:
        return self._rules.documents if mode is Mode.LIVE and not header.metrics_only else None

    def _document(self, header: Header, table: AdTable, mode: Mode) -> None:
        if rules := self._documents_for(header, mode):
            self.documents += documents_of(table, header, rules, self._documented)

    def finish(self, last: Header, mode: Mode) -> tuple[list[Family], list[Family]]:
        """Return the per-ad points that had to wait for the whole snapshot, and the aggregates."""
        self._evaluate_gathered()
        per_ad = [family for held in self._masters for family in self._evaluate(*held)]
        if self._autoclusters and (grouped := self._autoclusters.ads()):
            header, table = self._made_up(last, AUTOCLUSTER.name, grouped, mode)
            per_ad += self._evaluate(
                header, self._autoclusters.projection, table, self._rules.for_type(AUTOCLUSTER.key)
            )
        for table, projection in self._finished.tables(self.time, self.drops):
            header = msgspec.structs.replace(last, ad_type=JOB_HISTORY.name)
            self._evaluate(header, projection, table, self._rules.for_type(JOB_HISTORY.key))
        per_ad += [family for entries in self._rate_entries for family in self.series.claim(entries)]
        return per_ad, self.series.claim(list(self._aggregates.results(set(self.blind))))

    def _evaluate(
        self, header: Header, projection: frozenset[str] | None, table: AdTable, definitions: list[Definition]
    ) -> list[Family]:
        ad_type, stamps = header.ad_type.lower(), None
        if ad_type != JOB_HISTORY.key and any(definition.derivative for definition in definitions):
            stamps = stamps_of(table, ad_type, self._identities)
        entries: list[SeriesEntry] = []
        self._rate_entries.append([])
        for order, definition in enumerate(definitions):
            some = self._ads_for(definition, table, ad_type)
            if not some:
                continue
            if missing := self._rules.lacks(definition, projection):
                self.blind[definition] = missing
                continue
            for readings in self._readers.get(definition, header).read(some):
                if kept := self._within_limit(readings):
                    entries += self._route(kept, stamps, (header.part, kept.rows[0], order))
        return self.series.claim(entries)

    def _ads_for(self, definition: Definition, table: AdTable, ad_type: str) -> AdTable:
        if ad_type == JOB_HISTORY.key:
            return table.keeping([self.time - definition.window < time <= self.time for time in finish_times(table)])
        if ad_type in CCTOOLS_TYPES:  # a dead manager stays listed for half an hour, with its tasks running
            return table if definition.sees_silent else table.where(REPORTING)
        if definition.only_first_slot(ad_type):
            table = table.where(FIRST_SLOT)
        if self._rules.per_node or definition.is_aggregate or ad_type not in (MACHINE.key, MASTER.key):
            return table
        if ad_type == MACHINE.key:
            return table.keeping([False] * len(table))
        hosts = table.strings("machine")
        return table.keeping([host in self._central_hosts or host not in self._slot_hosts for host in hosts])

    def _within_limit(self, readings: Readings) -> Readings | None:
        wanted = int(readings not in self._aggregates) if readings.head.aggregate else len(readings.rows)
        granted = min(wanted, readings.definition.max_series - self._series_counts[readings.definition])
        self._series_counts[readings.definition] += granted
        if granted == wanted:
            return readings
        self.drops["series_limit"] += wanted - granted
        rows, machines, values = readings.rows[:granted], readings.machines[:granted], readings.values[:granted]
        return replace(readings, rows=rows, machines=machines, values=values) if granted else None

    def _route(self, readings: Readings, stamps: Stamps | None, place: tuple[int, ...]) -> list[SeriesEntry]:
        """Send readings on to their aggregate or their rate. Return those that are points already."""
        definition, metric = readings.definition, readings.head.metric
        values, starts = readings.values, None
        if stamps and metric.kind in ("counter", "rate"):
            samples, rates = self._observe(readings, stamps)
            if readings.head.aggregate:
                values = [rate for rate in rates if rate is not None]
            else:
                values = [sample.value for sample in samples]
                starts = [sample.start and min(sample.start, self.time) for sample in samples]
                family = Family(msgspec.structs.replace(metric, kind="rate"), readings.machines, rates)
                self._rate_entries[-1].append(SeriesEntry(family, readings.scale, readings.rows, (definition,)))
        if readings.head.aggregate:
            self._aggregates.add(readings, values, place)
            return []
        return [
            SeriesEntry(Family(metric, readings.machines, values, starts), readings.scale, readings.rows, (definition,))
        ]

    def _observe(self, readings: Readings, stamps: Stamps) -> tuple[list[Sample], list[Any]]:
        definition, samples, rates = readings.definition, [], []
        for row, value in zip(readings.rows, readings.values):
            identity, time, start = stamps[row]
            key = definition, readings.attribute, identity
            sample, rate = self._rates.observe(key, Sample(time, value, start), self.time, definition.window)
            samples.append(sample)
            rates.append(rate)
        return samples, rates
