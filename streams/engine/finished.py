"""The jobs, attempts and transfers that finished lately. Each counts once, whichever messages brought it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from poolstream.core.ads import Ad
from poolstream.core.ads.types import EVENT_TYPES, AdType
from poolstream.metric_defs.definition import LATE_FINISH, Ruleset
from poolstream.metric_defs.expressions.table import AdTable
from poolstream.streams.engine.identities import event_ids, event_times
from poolstream.streams.engine.tables import Tables

_Projection = frozenset[str] | None


@dataclass(slots=True)
class _RecentEvent:
    message_time: int
    finished: int
    projection: _Projection
    ad: Ad


class _EventsOfType:
    """One source's events of one type, for as long as a definition's window can include them."""

    def __init__(self, ad_type: AdType, rules: Ruleset) -> None:
        self.ad_type = ad_type
        self._window = max((definition.window for definition in rules.for_type(ad_type.key)), default=0)
        self._horizon = rules.horizon
        self._events: dict[Hashable, _RecentEvent] = {}

    def add(self, table: AdTable, projection: _Projection) -> None:
        if not self._window:  # no definition reads this type
            return
        key = self.ad_type.key
        for event_id, finished, ad in zip(event_ids(table, key), event_times(table, key), table.ads):
            if finished > table.now + LATE_FINISH:
                table.drops["future"] += 1
                continue
            if finished <= table.now - self._window:
                continue
            # The newest message's copy wins, since that is the one which a rebuild is sure to read.
            known = self._events.get(event_id)
            if known is None or known.message_time <= table.now:
                self._events[event_id] = _RecentEvent(table.now, finished, projection, ad)

    def forget(self, now: int) -> None:
        self._events = {
            event_id: event
            for event_id, event in self._events.items()
            if event.finished > now - self._window and event.message_time >= now - self._horizon
        }

    def by_projection(self, now: int) -> dict[_Projection, list[Ad]]:
        def finishing_order(event_id: Hashable) -> tuple[int, str]:
            return self._events[event_id].finished, str(event_id)

        found = defaultdict(list)
        for event_id in sorted(self._events, key=finishing_order):
            event = self._events[event_id]
            if event.message_time >= now - self._horizon:
                found[event.projection].append(event.ad)
        return found


class RecentEvents:
    """One source's events of every type."""

    def __init__(self, rules: Ruleset, tables: Tables) -> None:
        self._tables = tables
        self._by_type = {ad_type.key: _EventsOfType(ad_type, rules) for ad_type in EVENT_TYPES}

    def add(self, ad_type: str, table: AdTable, projection: _Projection) -> None:
        """Remember the events of one message."""
        self._by_type[ad_type].add(table, projection)

    def forget(self, now: int) -> None:
        """Drop the events that finished before every window, or whose message is beyond the horizon."""
        for events in self._by_type.values():
            events.forget(now)

    def tables(self, now: int, drops: Counter[str]) -> Iterator[tuple[AdType, AdTable, _Projection]]:
        """Yield a table for each type and projection, with its events in the order in which they finished."""
        for events in self._by_type.values():
            for projection, ads in events.by_projection(now).items():
                yield events.ad_type, self._tables.of(ads, events.ad_type.key, now, drops), projection
