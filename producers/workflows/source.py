"""The runs in some folders, as a source. Its checkpoint lists the ones that are over and published."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from poolstream.core.backoff import QuietLog
from poolstream.core.errors import Failure
from poolstream.core.raw import Summary
from poolstream.core.text import printable
from poolstream.producers.context import SourceContext
from poolstream.producers.files.dumps import find_folders
from poolstream.producers.outbox.checkpoints import Checkpoint
from poolstream.producers.poll import Poll, Source
from poolstream.producers.timed import TimedSource, new_poll
from poolstream.producers.workflows import WORKFLOWS
from poolstream.producers.workflows.config import Workflows
from poolstream.producers.workflows.finding import runs_below
from poolstream.producers.workflows.following import CHAIN_SECONDS, PollChain
from poolstream.producers.workflows.reader import RunReader


class WorkflowSource(TimedSource):
    perishable = False

    def __init__(self, pool: str, settings: Workflows, folder: Path) -> None:
        super().__init__(pool, WORKFLOWS.name, settings.interval, longest_poll=3600)
        self._settings = settings
        self._log = QuietLog(3600)
        self.checkpoint = Checkpoint(folder, pool, self.name, dict[str, str])
        self._settled = self.checkpoint.load() or {}  # by path: the signature that it was last published with
        self._saved = dict(self._settled)
        self._chains: dict[str, PollChain] = {}
        self._answered: list[str] = []
        self._unanswered: list[str] = []
        self._unreadable = 0

    def rewind(self) -> None:
        self._settled = self.checkpoint.load_fallback() or {}
        self._saved = dict(self._settled)
        self._chains = {}
        self.checkpoint.save_or_raise(self._saved)

    def _warn(self, kind: str, problem: str) -> None:
        self._unreadable += 1
        self._log.warn(kind, f"{self.pool}: {problem}")

    def _search(self) -> dict[str, RunReader]:
        found: dict[str, RunReader] = {}
        self._answered = []
        self._unanswered = []
        for pattern in self._settings.folders:
            folders = find_folders(pattern)
            problems = [] if folders else [f"{pattern}: there is no such folder"]
            for folder in folders:
                found |= {_key(run): run for run in runs_below(folder, self._settings.depth, problems)}
            for problem in problems:
                self._warn(problem, problem)
            if folders:
                self._answered.append(_key_text(pattern))
            else:
                self._unanswered.append(_key_text(pattern))
        return found

    def _follow(self, key: str, fresh: RunReader, tick: int) -> Iterator[Poll]:
        warn = partial(self._warn, key)
        chain = self._chains.pop(key, None)
        events = None
        if chain is not None and 0 <= tick - chain.since < CHAIN_SECONDS:  # below 0, the clock has gone back
            events = chain.read(warn)
        if chain is None or events is None:
            chain = PollChain(fresh, tick)
            events = chain.read(warn) or {}
        over = chain.is_over(tick, self._settings.abandoned_after)
        yield from chain.polls(tick, events, closes=over)
        if over:
            self._settled[key] = chain.signature
        else:
            self._settled.pop(key, None)
            self._chains[key] = chain

    def polls_of_other_sources(self, tick: int) -> Iterator[Poll]:
        self._unreadable = 0
        found = self._search()
        for key in sorted(self._chains.keys() - found.keys()):
            yield from self._chains.pop(key).polls(tick, {}, closes=True)
        if not self._unanswered:  # a missing folder may only be unmounted, so its runs must not be forgotten
            self._settled = {key: signature for key, signature in self._settled.items() if key in found}
        for key, run in found.items():
            try:
                if self._settled.get(key) != run.signature():
                    yield from self._follow(key, run, tick)
            except Failure as failure:  # it gives no points meanwhile, and starts over once it can be read
                self._warn(key, str(failure))

    def poll(self, tick: int) -> Poll:
        """How the search went. It is acknowledged after the runs' own polls."""
        error = None if self._answered else f"there is no folder {', '.join(self._unanswered)}"
        figures: dict[str, int | float] = {"records_unreadable": self._unreadable}
        summary = Summary(error, tuple(self._answered), tuple(self._unanswered), figures=figures)
        if self._settled == self._saved:
            return new_poll(tick, [], summary)
        self._saved = dict(self._settled)
        return new_poll(tick, [], summary, partial(self.checkpoint.save, self._saved))


def _key_text(path: str) -> str:
    """A file's name need not be UTF-8, and JSON must be."""
    return printable(path.encode(errors="backslashreplace").decode())


def _key(run: RunReader) -> str:
    return _key_text(str(run.path.resolve()))


def make_sources(context: SourceContext) -> list[Source]:
    return [WorkflowSource(context.pool, context.settings.table(WORKFLOWS), context.state_folder)]
