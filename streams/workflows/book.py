"""The engine's part for workflows: a root's messages in, documents and points out.

A producer publishes a run as a chain of polls, whose first holds all the events so far. Only a chain with no
message missing gives results.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from poolstream.core.documents import Document, DocumentBatch
from poolstream.core.points import Batch
from poolstream.core.raw import Header, Part
from poolstream.core.workflows.messages import events_in
from poolstream.streams.workflows import documents, points
from poolstream.streams.workflows.fold import Fold
from poolstream.streams.workflows.totals import WorkflowTotals

_OFFSET_BITS = 29
_FORGET_AFTER = 2 * 86400  # a chain lasts a day at most


@dataclass
class Outcome:
    """What came of a poll's last message."""

    whole: bool
    documents: list[DocumentBatch] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)


class _Root:
    def __init__(self) -> None:
        self.fold = Fold()
        self.chains: dict[str, tuple[int, int]] = {}  # the poll and the part that each expects next
        self.time = self._since = 0
        self._changed: set[str] = set()
        self._totals: WorkflowTotals | None = None

    def take(self, part: Part) -> bool:
        """Return whether nothing is missing up to this message."""
        header = part.header
        place, expected = (header.sequence, header.part), self.chains.setdefault(header.snapshot, (0, 0))
        self.time, self._since = max(self.time, header.time), max(self._since, header.since or 0)
        if not header.last:
            self.fold.add(events := events_in(part))
            self._changed.update(event.workflow for event in events)
            self._totals = None
        if place == expected:
            self.chains[header.snapshot] = (header.sequence + 1, 0) if header.last else (place[0], place[1] + 1)
        return place <= expected

    def _with_ancestors(self, names: set[str]) -> list[str]:
        found = sorted(names & self.fold.workflows.keys())
        seen = set(found)
        for name in found:
            plan = self.fold.workflows[name].plan
            above = sorted({plan.parent or name, plan.root} - seen)
            seen.update(above)
            found += [other for other in above if other in self.fold.workflows]
        return found

    def totals(self) -> WorkflowTotals | None:
        if self._totals is None and (tops := self.fold.tops()):
            self._totals = WorkflowTotals(self.fold.family(min(tops, key=lambda top: top.id)))
        return self._totals

    def documents(self, part: Part) -> list[DocumentBatch]:
        """Each lies in the index of its workflow's start. A newer chain outranks any offset, as in a new topic."""
        fold, header, found = self.fold, part.header, defaultdict[tuple[str, int], list[Document]](list)
        for workflow in (fold.workflows[name] for name in self._with_ancestors(self._changed)):
            filed, of_root = int(workflow.plan.time), self.totals()
            totals = of_root if of_root and of_root.top is workflow else WorkflowTotals(fold.family(workflow))
            found["workflow", filed].append(documents.workflow_document(workflow, totals))
            if workflow.id in self._changed:
                found["workflow_transformation", filed] += documents.transformation_documents(workflow)
        for name, job in sorted(fold.touched):
            workflow = fold.workflows[name]
            found["workflow_job", int(workflow.plan.time)] += documents.attempt_documents(workflow, workflow.jobs[job])
        version = (self._since << _OFFSET_BITS) + (header.sequence if part.offset is None else part.offset)
        return [
            DocumentBatch(header.pool, header.source, kind, some, filed, version)
            for (kind, filed), some in found.items()
            if some
        ]

    def delivered(self) -> None:
        self._changed, self.fold.touched = set(), set()


class WorkflowBook:
    def __init__(self) -> None:
        self._roots: dict[tuple[str, str], _Root] = {}

    def follows(self, header: Header) -> bool:
        """Say whether the start of a message's chain has been here."""
        root = self._roots.get((header.pool, header.source))
        return root is not None and root.chains.get(header.snapshot, (0, 0)) != (0, 0)

    def keys(self) -> set[tuple[str, str]]:
        return set(self._roots)

    def forget(self, key: tuple[str, str]) -> None:
        self._roots.pop(key, None)

    def process(self, part: Part, wants_documents: bool, wants_points: bool) -> Outcome | None:
        """Return None until a poll's last message. Raise BadMessage if the events can't be read."""
        header, key = part.header, (part.header.pool, part.header.source)
        if key not in self._roots:
            oldest = header.time - _FORGET_AFTER
            self._roots = {k: root for k, root in self._roots.items() if k[0] != header.pool or root.time >= oldest}
            self._roots[key] = _Root()
        root = self._roots[key]
        outcome = Outcome(root.take(part))
        if not header.last:
            return None
        if outcome.whole:
            outcome.documents = root.documents(part) if wants_documents else []
            root.delivered()
            # A run that was long over when it was found has no present, and so no points.
            if wants_points and (header.sequence or not header.closes) and (totals := root.totals()):
                families = points.families(totals, header.pool, header.time, ended=header.closes)
                outcome.batches = [Batch(header.pool, header.source, header.time, families)]
        if header.closes:
            del root.chains[header.snapshot]
        if not root.chains:
            self.forget(key)
        return outcome
