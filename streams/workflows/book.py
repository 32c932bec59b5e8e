"""The engine's part for workflows: a root's messages in, documents and points out.

A producer publishes a run as a chain of polls, whose first holds all the events so far. Only a chain with no
message missing gives results.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from poolstream.core.documents import Document, DocumentBatch
from poolstream.core.points import Batch
from poolstream.core.raw import Header, Part
from poolstream.core.workflows.messages import events_in
from poolstream.core.workflows.model import Workflow
from poolstream.streams.workflows import documents, points
from poolstream.streams.workflows.fold import Fold
from poolstream.streams.workflows.totals import WorkflowTotals

_OFFSET_BITS = 29  # in the version of a document, below the time at which its chain began
_FORGET_AFTER = 2 * 86400  # a chain lasts a day at most


@dataclass
class PollResult:
    """What came of a poll's last message."""

    whole: bool
    documents: list[DocumentBatch] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)


class _Place(NamedTuple):
    """A message's place in its chain."""

    poll: int
    part: int


_CHAIN_START = _Place(0, 0)


class _Root:
    """The state of one root workflow, with the workflows below it."""

    def __init__(self) -> None:
        self.fold = Fold()
        self.chains: dict[str, _Place] = {}  # the message that each expects next
        self.time = 0  # of its newest message
        self._since = 0  # when its newest chain began
        self._changed: set[str] = set()  # the workflows that have had events since the last results
        self._totals: WorkflowTotals | None = None

    def take(self, part: Part) -> bool:
        """Fold a message in, and return whether nothing is missing up to it."""
        header = part.header
        place = _Place(header.sequence, header.part)
        expected = self.chains.setdefault(header.snapshot, _CHAIN_START)
        self.time = max(self.time, header.time)
        self._since = max(self._since, header.since or 0)
        if header.last:
            following = _Place(place.poll + 1, 0)
        else:
            following = _Place(place.poll, place.part + 1)
            events = events_in(part)
            self.fold.add(events)
            self._changed.update(event.workflow for event in events)
            self._totals = None
        if place == expected:
            self.chains[header.snapshot] = following
        return place <= expected

    def _with_ancestors(self, names: set[str]) -> list[str]:
        found = sorted(names & self.fold.workflows.keys())
        seen = set(found)
        for name in found:  # the list grows as the loop goes
            plan = self.fold.workflows[name].plan
            above = sorted({plan.parent or name, plan.root} - seen)
            seen.update(above)
            found += [other for other in above if other in self.fold.workflows]
        return found

    def totals(self) -> WorkflowTotals | None:
        """Return the top workflow's totals, or None if no workflow has been planned."""
        if self._totals is None:
            top = min(self.fold.tops(), key=lambda workflow: workflow.id, default=None)
            if top is not None:
                self._totals = WorkflowTotals(self.fold.family(top))
        return self._totals

    def _totals_of(self, workflow: Workflow) -> WorkflowTotals:
        top_totals = self.totals()
        if top_totals and top_totals.top is workflow:
            return top_totals
        return WorkflowTotals(self.fold.family(workflow))

    def documents(self, part: Part) -> list[DocumentBatch]:
        """Return the documents that have changed. Each belongs in the index of its workflow's start."""
        found: dict[tuple[str, int], list[Document]] = defaultdict(list)  # by kind and start
        for name in self._with_ancestors(self._changed):
            workflow = self.fold.workflows[name]
            start = int(workflow.plan.time)
            found["workflow", start].append(documents.workflow_document(workflow, self._totals_of(workflow)))
            if name in self._changed:
                found["workflow_transformation", start] += documents.transformation_documents(workflow)
        for name, job in sorted(self.fold.touched):
            workflow = self.fold.workflows[name]
            found["workflow_job", int(workflow.plan.time)] += documents.attempt_documents(workflow, workflow.jobs[job])

        # A newer chain outranks any offset, since offsets start again in a new topic.
        header = part.header
        position = header.sequence if part.offset is None else part.offset
        version = (self._since << _OFFSET_BITS) + position
        batches = []
        for (kind, start), changed in found.items():
            if changed:
                batches.append(DocumentBatch(header.pool, header.source, kind, changed, start, version))
        return batches

    def forget_changes(self) -> None:
        self._changed = set()
        self.fold.touched = set()


class WorkflowBook:
    """Keeps the state of each root workflow, by pool and source, while it has an open chain."""

    def __init__(self) -> None:
        self._roots: dict[tuple[str, str], _Root] = {}

    def has_chain_start(self, header: Header) -> bool:
        """Say whether the start of a message's chain has been here."""
        root = self._roots.get((header.pool, header.source))
        return root is not None and root.chains.get(header.snapshot, _CHAIN_START) != _CHAIN_START

    def keys(self) -> set[tuple[str, str]]:
        return set(self._roots)

    def forget(self, key: tuple[str, str]) -> None:
        self._roots.pop(key, None)

    def _forget_older(self, pool: str, oldest: int) -> None:
        for (root_pool, source), root in list(self._roots.items()):
            if root_pool == pool and root.time < oldest:
                self.forget((pool, source))

    def process(self, part: Part, wants_documents: bool, wants_points: bool) -> PollResult | None:
        """Return None until a poll's last message. Raise BadMessage if the events can't be read."""
        header = part.header
        key = (header.pool, header.source)
        if key not in self._roots:
            self._forget_older(header.pool, header.time - _FORGET_AFTER)
            self._roots[key] = _Root()
        root = self._roots[key]
        outcome = PollResult(root.take(part))
        if not header.last:
            return None
        if outcome.whole:
            if wants_documents:
                outcome.documents = root.documents(part)
            root.forget_changes()
            # A run that was long over when it was found has no present, and so no points.
            over_when_found = header.closes and not header.sequence
            totals = root.totals() if wants_points and not over_when_found else None
            if totals:
                families = points.families(totals, header.pool, header.time, ended=header.closes)
                outcome.batches = [Batch(header.pool, header.source, header.time, families)]
        if header.closes:
            del root.chains[header.snapshot]
        if not root.chains:
            self.forget(key)
        return outcome
