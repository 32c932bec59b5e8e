"""From what one poll gives to what a day of them takes in each store. docs/operating.md has the method."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from poolstream.core import raw, results
from poolstream.core.config import Config, TopicRetention
from poolstream.core.config_values import DAY, FOREVER
from poolstream.core.kafka.records import Record
from poolstream.core.points import Batch
from poolstream.core.results import Result
from poolstream.sinks.opensearch.config import IndexRetention, opensearch_settings
from poolstream.sinks.sink import exported_to

# A message is a record batch of its own, whose frame this is; each header has two lengths.
_MESSAGE_BYTES = 72
_HEADER_BYTES = 2
# As measured in OpenSearch with its default codec, once segments are merged.
_POINT_BYTES = 180
_DOCUMENT_BYTES = 55
_BYTES_PER_JSON_BYTE = 0.4
# In the archive, once it is compacted.
ARCHIVE_BYTES_PER_WHOLE_AD = 300
ARCHIVE_BYTES_PER_PROJECTED_AD = 15
_MOST_TICKS = 100_000


class PollKind(NamedTuple):
    is_whole: bool
    has_documents: bool


def _on_disk(records: Iterable[Record]) -> int:
    size = 0
    for record in records:
        size += _MESSAGE_BYTES + len(record.key) + len(record.value)
        for name, value in record.headers:
            size += _HEADER_BYTES + len(name) + len(value)
    return size


def _with_rates(batch: Batch) -> Batch:
    """A rate takes two samples, which come minutes apart. Each counter will have one."""
    counters = [family for family in batch.families if family.metric.kind == "counter"]
    rates = [
        msgspec.structs.replace(family, metric=msgspec.structs.replace(family.metric, kind="rate"), starts=None)
        for family in counters
    ]
    others = [family for family in batch.families if family.metric.kind != "rate" and not family.ended]
    return batch.with_families(others + rates)


@dataclass
class Volume:
    kafka: Counter[str] = field(default_factory=Counter)  # bytes, by topic
    opensearch: Counter[str] = field(default_factory=Counter)  # bytes, by kind
    archive: Counter[str] = field(default_factory=Counter)  # bytes, of whole and of projected ads
    counts: Counter[str] = field(default_factory=Counter)  # points and documents

    def add_part(self, part: raw.Part, ad_count: int) -> None:
        self.kafka["raw"] += _on_disk([raw.encode(part)])
        if part.header.projection is None:
            self.archive["whole_ads"] += ARCHIVE_BYTES_PER_WHOLE_AD * ad_count
        else:
            self.archive["projected_ads"] += ARCHIVE_BYTES_PER_PROJECTED_AD * ad_count

    def add_result(self, result: Result) -> None:
        if isinstance(result, Batch):
            batch = _with_rates(result)
            self.kafka["metrics"] += _on_disk(results.encode(batch))
            self.counts["points"] += batch.size()
            self.opensearch["metrics"] += _POINT_BYTES * exported_to("opensearch", batch).size()
        else:
            self.kafka["documents"] += _on_disk(results.encode(result))
            self.counts["documents"] += result.size()
            text = len(msgspec.json.encode(result.documents))
            self.opensearch[result.kind] += round(_DOCUMENT_BYTES * result.size() + _BYTES_PER_JSON_BYTE * text)

    def add(self, other: "Volume", times: float = 1) -> None:
        for ours, theirs in (
            (self.kafka, other.kafka),
            (self.opensearch, other.opensearch),
            (self.archive, other.archive),
            (self.counts, other.counts),
        ):
            ours.update({name: round(amount * times) for name, amount in theirs.items()})


def polls_by_kind(interval: int, whole_interval: int | None, document_interval: int | None) -> dict[PollKind, float]:
    """Return how many of a day's polls are of each kind. Each kind comes with the first poll of its interval."""

    def begins(period: int, tick: int) -> bool:
        return tick // period != (tick - interval) // period

    seconds = max(DAY, whole_interval or 0, document_interval or 0)
    ticks = range(0, seconds, interval)[:_MOST_TICKS]
    kinds: Counter[PollKind] = Counter()
    for tick in ticks:
        is_whole = whole_interval is not None and begins(whole_interval, tick)
        has_documents = document_interval is None or begins(document_interval, tick)
        kinds[PollKind(is_whole, has_documents)] += 1
    return {kind: count / len(ticks) * DAY / interval for kind, count in kinds.items()}


def _store(daily: Counter[str], retention: Any) -> dict[str, Any]:
    parts: dict[str, dict[str, Any]] = {}
    for name, size in daily.most_common():
        if size <= 0:
            continue
        seconds = getattr(retention, name, FOREVER)
        parts[name] = {"gb_per_day": size / 1e9, "days_kept": None if seconds == FOREVER else seconds / DAY}
    return {
        "gb_per_day": daily.total() / 1e9,
        "gb_after_a_year": sum(part["gb_per_day"] * min(365, part["days_kept"] or 365) for part in parts.values()),
        "parts": parts,
    }


def estimate(daily: Volume, config: Config) -> dict[str, Any]:
    """A store that is not configured yet has the default retention."""
    kafka = config.kafka
    opensearch = opensearch_settings(config)
    return {
        "points_per_day": daily.counts["points"],
        "documents_per_day": daily.counts["documents"],
        "kafka": _store(daily.kafka, kafka.retention if kafka else TopicRetention()),
        "opensearch": _store(daily.opensearch, opensearch.retention if opensearch else IndexRetention()),
        "archive": _store(daily.archive, retention=None),
    }
