"""The evaluation of one snapshot, chunk by chunk."""

import enum
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from poolstream.core.ads import Ad
from poolstream.core.ads.catalog_records import CATEGORY_OF, CCTOOLS_TYPES, RECORD_TYPES
from poolstream.core.ads.types import AUTOCLUSTER, JOB, MACHINE, MASTER, ad_type_named
from poolstream.core.documents import DocumentBatch
from poolstream.core.points import Family
from poolstream.core.raw import CHUNK_BYTES, Header, Part
from poolstream.metric_defs.definition import FIRST_SLOT, NOT_OF_A_COLLECTOR, PRESENT, REPORTING, Definition, Ruleset
from poolstream.metric_defs.document_rules import DocumentRules, kind_of
from poolstream.metric_defs.expressions.table import AdTable
from poolstream.streams.engine.autoclusters import Autoclusters
from poolstream.streams.engine.backfill import BackfillHosts
from poolstream.streams.engine.decoding import Decoder
from poolstream.streams.engine.documents import documents_of
from poolstream.streams.engine.finished import RecentEvents
from poolstream.streams.engine.identities import event_times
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
class _PendingAds:
    """Ads whose evaluation has been put off."""

    header: Header
    projection: frozenset[str] | None
    table: AdTable
    definitions: list[Definition]


@dataclass
class _GatheredChunks:
    """The ads of several chunks of one type, which are evaluated as one table.

    A chunk holds only a few dozen whole ads, and each table has a fixed cost for each definition. The `whole_ads`
    benchmark needs this: evaluating chunk by chunk takes half as long again.
    """

    header: Header  # the first chunk's
    definitions: list[Definition]
    ads: list[Ad]
    size: int = 0  # bytes of the ads as JSON

    def has_room_for(self, header: Header) -> bool:
        return header.ad_type == self.header.ad_type and self.size <= CHUNK_BYTES


class Snapshot:
    """Takes one poll's chunks. Per-ad points leave with each chunk, and aggregates and rates at the end."""

    def __init__(
        self,
        rules: Ruleset,
        time: int,
        readers: DefinitionReaders,
        rates: RateBook,
        events: RecentEvents,
        tables: Tables,
    ) -> None:
        self._rules = rules
        self._readers = readers
        self._rates = rates
        self._events = events
        self._tables = tables

        self.time = time
        self.ad_count = 0
        self.drops: Counter[str] = Counter()
        self.series = SeriesBook(self.drops)
        self.documents: list[DocumentBatch] = []  # those that are ready; the caller takes them away
        # The definitions that need attributes which were not published, and those attributes.
        self.blind: dict[Definition, list[str]] = {}

        self._decoders: dict[str, Decoder] = {}
        self._gathered: _GatheredChunks | None = None
        self._autoclusters = Autoclusters(rules) if rules.wants_autoclusters else None
        self._aggregates = Aggregates()
        self._rate_entries: list[list[SeriesEntry]] = []  # a list for each table that was evaluated
        self._series_counts: Counter[Definition] = Counter()
        self._identities_for_rates: Counter[Hashable] = Counter()
        self._identities_for_documents: Counter[Hashable] = Counter()
        # Without `per_node`, a host that only runs jobs gives no points. Which those are is known at the end.
        self._slot_hosts: set[str] = set()
        self._central_hosts: set[str] = set()
        self._masters: list[_PendingAds] = []
        self._backfill = BackfillHosts()

    def add(self, part: Part, mode: Mode) -> list[Family]:
        """Take a chunk of anything but events, and return its per-ad points."""
        header = part.header
        ad_type = header.ad_type.lower()
        if ad_type in RECORD_TYPES:
            return self._add_catalog_records(part, mode)
        definitions = self._definitions(ad_type, mode)
        if mode is Mode.RATES and not definitions and self._rules.per_node:
            return []

        table, narrowed_size = self._decode(part, mode)
        self.ad_count += len(table)
        if not ad_type:
            self.drops["no_type"] += len(table)
        self._group_into_autoclusters(part, table, mode)
        table = self._constrained(part, table)
        if ad_type == MACHINE.key:
            table = self._backfill.hold_back(header, part.projection, table)
        self._add_documents(header, table, mode)
        if not self._rules.per_node:
            if ad_type == MASTER.key:
                self._masters.append(_PendingAds(header, part.projection, table, definitions))
                return []
            self._note_hosts(ad_type, table)

        if narrowed_size is not None and self._gives_only_plain_aggregates(ad_type):
            self._gather(header, table, narrowed_size, definitions)
            return []
        self._evaluate_gathered()
        return self._evaluate(header, part.projection, table, definitions)

    def finish(self, last: Header, mode: Mode) -> tuple[list[Family], list[Family]]:
        """Return the per-ad points that had to wait for the whole snapshot, and the aggregates."""
        self._evaluate_gathered()
        per_ad = self._evaluate_backfill_hosts(mode)
        for masters in self._masters:
            per_ad += self._evaluate(masters.header, masters.projection, masters.table, masters.definitions)
        per_ad += self._evaluate_autoclusters(last, mode)
        for ad_type, table, projection in self._events.tables(self.time, self.drops):
            header = msgspec.structs.replace(last, ad_type=ad_type.name)
            self._evaluate(header, projection, table, self._rules.for_type(ad_type.key))
        for entries in self._rate_entries:
            per_ad += self.series.claim(entries)
        aggregates = list(self._aggregates.results(set(self.blind)))
        return per_ad, self.series.claim(aggregates)

    def _decode(self, part: Part, mode: Mode) -> tuple[AdTable, int | None]:
        """Return a chunk's table, and its size as JSON if only the attributes in use were decoded."""
        ad_type = part.header.ad_type.lower()
        if ad_type not in self._decoders:
            self._decoders[ad_type] = Decoder(self._rules, ad_type)
        decoder = self._decoders[ad_type]
        narrowed = decoder.narrow(part) if self._may_narrow(part.header, mode) else None
        if narrowed is None:
            return self._tables.of(decoder.entire(part), ad_type, self.time, self.drops), None
        ads, size = narrowed
        return self._tables.of(ads, ad_type, self.time, self.drops), size

    def _may_narrow(self, header: Header, mode: Mode) -> bool:
        """Return whether a chunk has whole ads of which no documents are made."""
        if header.projection is not None:
            return False
        document_rules = self._document_rules(header, mode)
        return document_rules is None or kind_of(header.ad_type.lower()) not in document_rules.lists

    def _group_into_autoclusters(self, part: Part, table: AdTable, mode: Mode) -> None:
        ad_type = part.header.ad_type.lower()
        if ad_type == AUTOCLUSTER.key:  # a saved file has autoclusters of its own, so ours would count the jobs twice
            self._autoclusters = None
        elif ad_type == JOB.key and self._autoclusters and mode is not Mode.RATES:
            self._autoclusters.add(table, part.projection)

    def _constrained(self, part: Part, table: AdTable) -> AdTable:
        constraint = self._rules.constraint
        if not constraint or part.header.ad_type.lower() in NOT_OF_A_COLLECTOR:
            return table
        # Without its attributes the constraint would leave no ads, and the definitions would not be reported as blind.
        if not self._rules.can_constrain(part.projection):
            return table
        return table.where(constraint)

    def _note_hosts(self, ad_type: str, table: AdTable) -> None:
        if ad_type == MACHINE.key:
            self._slot_hosts.update(table.strings("machine"))
        elif ad_type_named(ad_type).is_central:
            self._central_hosts.update(table.strings("machine"))

    def _gives_only_plain_aggregates(self, ad_type: str) -> bool:
        definitions = self._rules.for_type(ad_type)
        return all(definition.always_aggregates and not definition.derivative for definition in definitions)

    def _gather(self, header: Header, table: AdTable, size: int, definitions: list[Definition]) -> None:
        if self._gathered and not self._gathered.has_room_for(header):
            self._evaluate_gathered()
        if self._gathered is None:
            self._gathered = _GatheredChunks(header, definitions, ads=[])
        self._gathered.ads += table.ads
        self._gathered.size += size

    def _evaluate_gathered(self) -> None:
        gathered = self._gathered
        if gathered is None:
            return
        self._gathered = None
        table = self._tables.of(gathered.ads, gathered.header.ad_type, self.time, self.drops)
        self._evaluate(gathered.header, None, table, gathered.definitions)

    def _take_derived_ads(self, header: Header, ad_type: str, ads: list[Ad], mode: Mode) -> tuple[Header, AdTable]:
        """Make the documents of ads that the engine has built from others. Return a header and a table for them."""
        header = msgspec.structs.replace(header, ad_type=ad_type)
        table = self._tables.of(ads, ad_type, self.time, self.drops)
        self._add_documents(header, table, mode)
        return header, table

    def _evaluate_backfill_hosts(self, mode: Mode) -> list[Family]:
        families = []
        for held in self._backfill.settled():
            header, table = self._take_derived_ads(held.header, held.header.ad_type, held.slots, mode)
            if not self._rules.per_node:
                self._note_hosts(MACHINE.key, table)
            families += self._evaluate(header, held.projection, table, self._definitions(MACHINE.key, mode))
        return families

    def _evaluate_autoclusters(self, last: Header, mode: Mode) -> list[Family]:
        if self._autoclusters is None:
            return []
        ads = self._autoclusters.ads()
        if not ads:
            return []
        header, table = self._take_derived_ads(last, AUTOCLUSTER.name, ads, mode)
        return self._evaluate(header, self._autoclusters.projection, table, self._rules.for_type(AUTOCLUSTER.key))

    def _add_catalog_records(self, part: Part, mode: Mode) -> list[Family]:
        record_type = part.header.ad_type.lower()
        records = [as_ad(record, self.time, self._rules.silent_after) for record in part.ads()]
        self.ad_count += len(records)
        ads_by_type = {record_type: records}
        category_type = CATEGORY_OF.get(record_type)
        if category_type:
            ads_by_type[category_type] = []
            for manager in records:
                ads_by_type[category_type] += category_ads(manager, category_type, self.drops)
        families = []
        for ad_type, ads in ads_by_type.items():
            header, table = self._take_derived_ads(part.header, ad_type, ads, mode)
            families += self._evaluate(header, None, table, self._definitions(ad_type, mode))
        return families

    def _definitions(self, ad_type: str, mode: Mode) -> list[Definition]:
        definitions = self._rules.for_type(ad_type)
        if mode is Mode.RATES:
            return [definition for definition in definitions if definition.derivative]
        return definitions

    def _document_rules(self, header: Header, mode: Mode) -> DocumentRules | None:
        """Return the rules for a chunk's documents, or None if it is to give none."""
        if mode is not Mode.LIVE or header.metrics_only:
            return None
        return self._rules.documents

    def _add_documents(self, header: Header, table: AdTable, mode: Mode) -> None:
        document_rules = self._document_rules(header, mode)
        if document_rules:
            self.documents += documents_of(table, header, document_rules, self._identities_for_documents)

    def _evaluate(
        self, header: Header, projection: frozenset[str] | None, table: AdTable, definitions: list[Definition]
    ) -> list[Family]:
        """Apply the definitions to a table, and return the points that need not wait for the snapshot's end."""
        ad_type = header.ad_type.lower()
        stamps = None
        if not ad_type_named(ad_type).is_event and any(definition.derivative for definition in definitions):
            stamps = stamps_of(table, ad_type, self._identities_for_rates)
        entries: list[SeriesEntry] = []
        self._rate_entries.append([])
        for order, definition in enumerate(definitions):
            applicable = self._ads_for(definition, table, ad_type)
            if not applicable:
                continue
            missing = self._rules.missing_attributes(definition, projection)
            if missing:
                self.blind[definition] = missing
                continue
            # The few whole jobs at the end of a projected queue must not pass for all of them.
            if ad_type == JOB.key and definition in self.blind:
                continue
            for readings in self._readers.get(definition, header).read(applicable):
                kept = self._within_series_limit(readings)
                if kept is None:
                    continue
                if kept.texts.aggregate:
                    self._add_to_aggregate(kept, stamps, place=(header.part, kept.rows[0], order))
                else:
                    entries.append(self._per_ad_entry(kept, stamps))
        return self.series.claim(entries)

    def _ads_for(self, definition: Definition, table: AdTable, ad_type: str) -> AdTable:
        """Return the ads that a definition applies to, before its own Requirements."""
        if ad_type_named(ad_type).is_event:
            window_start = self.time - definition.window
            return table.keeping([window_start < time <= self.time for time in event_times(table, ad_type)])
        if ad_type in CCTOOLS_TYPES:  # a dead manager stays listed for half an hour, with its tasks running
            return table if definition.sees_silent else table.where(REPORTING)
        if ad_type == MACHINE.key and "absent" in table.spellings and not definition.sees_absent:
            table = table.where(PRESENT)
        if definition.only_first_slot(ad_type):
            table = table.where(FIRST_SLOT)
        if self._rules.per_node or definition.is_aggregate:
            return table
        if ad_type == MACHINE.key:
            return table.keeping([False] * len(table))
        if ad_type == MASTER.key:
            hosts = table.strings("machine")
            return table.keeping([host in self._central_hosts or host not in self._slot_hosts for host in hosts])
        return table

    def _within_series_limit(self, readings: Readings) -> Readings | None:
        """Return as many of the readings as the definition's limit allows, and count the others as dropped."""
        definition = readings.definition
        if not readings.texts.aggregate:
            wanted = len(readings.rows)
        elif readings in self._aggregates:  # its series is counted already
            return readings
        else:
            wanted = 1
        granted = min(wanted, definition.max_series - self._series_counts[definition])
        self._series_counts[definition] += granted
        if granted == wanted:
            return readings
        self.drops["series_limit"] += wanted - granted
        if granted == 0:
            return None
        return replace(
            readings,
            rows=readings.rows[:granted],
            machines=readings.machines[:granted],
            values=readings.values[:granted],
        )

    def _add_to_aggregate(self, readings: Readings, stamps: Stamps | None, place: tuple[int, ...]) -> None:
        values = readings.values
        if stamps and readings.texts.metric.kind == "rate":
            _, rates = self._observe(readings, stamps)
            values = [rate for rate in rates if rate is not None]
        self._aggregates.add(readings, values, place)

    def _per_ad_entry(self, readings: Readings, stamps: Stamps | None) -> SeriesEntry:
        """Return the series of per-ad readings. Those of a counter's rates are kept until the snapshot is complete."""
        metric = readings.texts.metric
        definitions = (readings.definition,)
        if stamps and metric.kind == "counter":
            samples, rates = self._observe(readings, stamps)
            rate_family = Family(msgspec.structs.replace(metric, kind="rate"), readings.machines, rates)
            self._rate_entries[-1].append(SeriesEntry(rate_family, readings.scale, readings.rows, definitions))
            starts = [None if sample.start is None else min(sample.start, self.time) for sample in samples]
            family = Family(metric, readings.machines, [sample.value for sample in samples], starts)
        else:
            family = Family(metric, readings.machines, readings.values)
        return SeriesEntry(family, readings.scale, readings.rows, definitions)

    def _observe(self, readings: Readings, stamps: Stamps) -> tuple[list[Sample], list[Any]]:
        """Record a counter's readings. Return each ad's sample to publish, and its rate or None."""
        definition = readings.definition
        samples = []
        rates = []
        for row, value in zip(readings.rows, readings.values):
            identity, time, start = stamps[row]
            key = definition, readings.attribute, identity
            sample, rate = self._rates.observe(key, Sample(time, value, start), self.time, definition.window)
            samples.append(sample)
            rates.append(rate)
        return samples, rates
