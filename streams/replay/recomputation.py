"""Feed a replay's messages to the engine, and keep the results that were asked for."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from poolstream.core.errors import BadMessage
from poolstream.core.points import Batch, Family
from poolstream.core.raw import Header, Part, is_workflow
from poolstream.core.results import Result
from poolstream.metric_defs.definition import Definition, Ruleset
from poolstream.streams.engine import Engine, Output
from poolstream.streams.engine.snapshot import Mode
from poolstream.streams.replay.lacking import LackingAttributes
from poolstream.streams.replay.request import ReplayRequest


@dataclass(frozen=True)
class ReplayStep:
    """What one message in the requested range gave."""

    header: Header
    results: list[Result]
    read: bool  # the message was not refused
    recomputed: bool  # this message ended a snapshot, and every point asked for has been worked out for it


class Recomputation:
    """Feeds the engine as a live worker would have, and keeps the results that the request asks for."""

    def __init__(self, rules: Ruleset, request: ReplayRequest) -> None:
        self._engine = Engine(rules)
        self._request = request
        wanted = [definition for definition in rules.definitions if request.may_want(definition)]
        self._needs_warm_up = any(definition.derivative or definition.on_history for definition in wanted)
        self._history_digests = {definition.digest for definition in rules.definitions if definition.on_history}
        self._lacking = LackingAttributes(rules.documents) if rules.documents else None
        self.passed_over: Counter[str] = Counter()
        # For each pool and definition that was asked for: the attributes that were not published, and when.
        self.blind: dict[tuple[str, Definition], tuple[list[str], set[int]]] = {}

    def _note_blind(self, header: Header, blind: dict[Definition, list[str]]) -> None:
        for definition, missing in blind.items():
            if self._request.may_want(definition):
                _, times = self.blind.setdefault((header.pool, definition), (missing, set()))
                times.add(header.time)

    def _is_wanted(self, family: Family, cold: bool) -> bool:
        metric = family.metric
        is_own_point = not metric.definition
        if is_own_point and not self._request.own_points:
            return False
        looks_back = metric.kind == "rate" or metric.definition in self._history_digests
        if cold and looks_back:  # it could not look back far enough, and would overwrite a better live value
            return False
        return self._request.wants_name(metric.name)

    def _wanted_points(self, output: Output, cold: bool) -> list[Batch]:
        batches = []
        for batch in output.batches:
            families = [family for family in batch.families if self._is_wanted(family, cold)]
            if families:
                batches.append(batch.with_families(families))
        return batches

    def _is_recomputed(self, output: Output, cold: bool) -> bool:
        """Return whether a snapshot has ended, and every point that was asked for has been worked out for it."""
        if output.workflow_complete:
            return True
        if output.complete is None or (cold and self._needs_warm_up):
            return False
        return not any(self._request.may_want(definition) for definition in output.complete.blind)

    def _warm_up(self, part: Part) -> None:
        mode = Mode.RATES if is_workflow(part.header.source) else Mode.POINTS
        with suppress(BadMessage):  # only messages in the range are counted
            self._engine.process(part, mode)

    def step(self, part: Part, warm_from: int = 0) -> ReplayStep | None:
        """Take the next message. Return None if it is outside the range, and only warms the engine up.

        Before the time `warm_from` the engine is cold: it has not seen all that rates look back on.
        """
        header = part.header
        if not self._request.start <= header.time <= self._request.end:
            self._warm_up(part)
            return None
        mode = Mode.LIVE if self._request.documents else Mode.POINTS
        try:
            output = self._engine.process(part, mode)
        except BadMessage as bad:
            self.passed_over[f"{bad.reason} messages"] += 1
            return ReplayStep(header, [], read=False, recomputed=False)

        if output.ignored:
            self.passed_over[f"messages ignored ({output.ignored})"] += 1
        self.passed_over["incomplete snapshots"] += output.incomplete
        if output.complete:
            self._note_blind(header, output.complete.blind)
        documents = output.documents
        if self._lacking:
            documents = self._lacking.mark(part, documents)
        cold = header.time < warm_from
        results: list[Result] = [*documents, *self._wanted_points(output, cold)]
        return ReplayStep(header, results, read=True, recomputed=self._is_recomputed(output, cold))
