"""One run's way onto the bus: a chain of polls, whose first holds all its events so far."""

import uuid
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from poolstream.core.raw import Link, Summary
from poolstream.core.workflows import events, messages
from poolstream.core.workflows.events import Event
from poolstream.core.workflows.model import Workflow
from poolstream.producers.outbox.redaction import redact
from poolstream.producers.poll import Poll
from poolstream.producers.workflows.reader import RunReader, Warn

# Starting over bounds what a worker must read after a crash, whatever the topic's retention and the run's length.
CHAIN_SECONDS = 86400
LINGER_SECONDS = 600  # after its end, for late events, and for its last values to be seen
_LONGEST_REASON = 2000


class PollChain:
    """Reads a run's files, and gives a numbered poll at each tick with the events that are new."""

    def __init__(self, reader: RunReader, tick: int) -> None:
        self._reader = reader
        self._name = uuid.uuid4().hex
        self.since = tick
        self._sequence = 0
        self._root_of: dict[str, str] = {}
        self._roots: dict[str, Workflow] = {}  # with just their starts and ends
        self._newest = 0.0
        self.signature = ""

    def _note(self, event: Event) -> Event:
        if isinstance(event, events.Planned):
            self._root_of[event.workflow] = event.root
            if event.root == event.workflow:
                self._roots.setdefault(event.root, Workflow(event))
            event = msgspec.structs.replace(event, planner_arguments="", grid_dn="")
        if isinstance(event, events.State) and event.reason:
            held = {"HoldReason": event.reason}
            redact([held])
            event = msgspec.structs.replace(event, reason=held["HoldReason"][:_LONGEST_REASON])
        if isinstance(event, events.Started) and event.workflow in self._roots:
            self._roots[event.workflow].starts.add(event)
        elif isinstance(event, events.Ended) and event.workflow in self._roots:
            self._roots[event.workflow].add_end(event)
        if isinstance(event, (events.State, events.Planned, events.Started, events.Ended)):
            self._newest = max(self._newest, event.time)
        return event

    def read(self, warn: Warn) -> dict[str, list[Event]] | None:
        """Return the new events by root, or None if they are of a new root, which needs a new chain."""
        signature = self._reader.signature()
        known_roots = set(self._root_of.values())
        new_events: list[Event] = []
        if signature != self.signature:
            # All are noted before any is sorted, since a plan may come after its workflow's other events.
            new_events = [self._note(event) for event in self._reader.read(warn)]
        by_root: dict[str, list[Event]] = defaultdict(list)
        for event in new_events:
            by_root[self._root_of.get(event.workflow, "")].append(event)
        orphans = by_root.pop("", None)
        if orphans:
            warn(f"{self._reader.path}: {len(orphans)} events are left out, as their workflow's wf.plan is missing")
        self.signature = signature
        has_new_root = not known_roots.issuperset(by_root)
        if has_new_root and self._sequence > 0:
            return None
        return by_root

    def is_over(self, tick: int, abandoned_after: int) -> bool:
        """Tell whether the run has been silent for long enough. One that has ended gets less time."""
        longest_silence = abandoned_after
        if all(root.ending for root in self._roots.values()):
            longest_silence = min(LINGER_SECONDS, abandoned_after)
        return tick - self._newest > longest_silence

    def polls(self, tick: int, by_root: dict[str, list[Event]], closes: bool) -> Iterator[Poll]:
        link = Link(self.since, self._sequence, closes)
        self._sequence = self._sequence + 1
        for root in sorted(set(self._root_of.values())):
            chunks = list(messages.chunks(by_root.get(root, [])))
            yield Poll(self._name, tick, chunks, Summary(), source=messages.source_of(root), link=link)
