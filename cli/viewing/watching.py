"""What `top` and `report` share: a feed that runs meanwhile, a quiet screen, and the printed view."""

import logging
import multiprocessing
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from poolstream.cli.viewing.feeds import Feed
from poolstream.core.errors import Failure
from poolstream.views.site.model import Overview
from poolstream.views.site.text import Screen

log = logging.getLogger("poolstream")


class HeldWarnings(logging.Handler):
    """Holds warnings back while a view is on the screen, and afterwards logs those that its notes did not show."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._texts = deque[str](maxlen=20)
        self.view: Overview | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self._texts.append(record.getMessage())

    def __enter__(self) -> "HeldWarnings":
        self._handlers = logging.root.handlers
        logging.root.handlers = [self]
        return self

    def __exit__(self, *_: object) -> None:
        logging.root.handlers = self._handlers
        for text in self.unsaid():
            log.warning("%s", text)

    def unsaid(self) -> list[str]:
        """Return the warnings that the view's notes don't show, each once."""
        shown = " ".join(note.text for note in self.view.notes) if self.view else ""
        unsaid = []
        for text in self._texts.copy():  # another thread may be adding to it
            without_pool = text.split(": ", 1)[-1]  # a note spells the pool differently
            if without_pool not in shown and text not in unsaid:
                unsaid.append(text)
        return unsaid


def need_something(view: Overview) -> None:
    """Fail, with the view's notes as the reason, if no source has given a snapshot."""
    if all(source.time is None for source in view.sources):
        raise Failure("; ".join(note.text for note in view.notes) or "there is nothing to show")


@contextmanager
def in_background(feed: Feed, once: bool = False) -> Iterator[Future[None]]:
    """Run a feed. A query that is under way at the end is not waited for."""
    running: Future[None] = Future()
    stopping = threading.Event()

    def run() -> None:
        try:
            feed.run(stopping, once)
            running.set_result(None)
        except BaseException as error:
            running.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield running
    finally:
        stopping.set()
        log.setLevel(logging.ERROR)  # the queries are about to fail
        deadline = time.monotonic() + 1
        while thread.is_alive() and time.monotonic() < deadline:
            for child in multiprocessing.active_children():
                child.kill()
            thread.join(0.1)
        log.setLevel(logging.INFO)


def read_once(feed: Feed) -> None:
    with in_background(feed, once=True) as running:
        running.result()


def screen_for(console: Console, view: Overview, width: int | None) -> Screen:
    return Screen(view, width, unicode=console.encoding.startswith("utf"))


def print_view(view: Overview, subject: str, origin: str) -> None:
    on_terminal = sys.stdout.isatty()
    console = Console(force_terminal=on_terminal, highlight=False)
    screen = screen_for(console, view, console.width if on_terminal else None)
    lines = screen.printout(subject, origin)
    if on_terminal:
        console.print(Text("\n").join(lines), soft_wrap=True)
    else:
        print("\n".join(line.plain for line in lines))
