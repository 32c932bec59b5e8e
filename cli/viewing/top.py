"""`poolstream top`."""

import os
import select
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import msgspec
from rich.console import Console
from rich.text import Text

from poolstream.cli.running.runtime import stop_on_signals
from poolstream.cli.viewing.feeds import Feed, feed_kind
from poolstream.cli.viewing.target import Target
from poolstream.cli.viewing.watching import (
    HeldWarnings,
    in_background,
    need_something,
    print_view,
    read_once,
    screen_for,
)
from poolstream.views.site.model import Overview
from poolstream.views.site.text import LEGEND

_REFRESH = 0.5
_LINE_KEYS = {b"j": 1, b"k": -1, b"\x1b[B": 1, b"\x1b[A": -1, b"\x1bOB": 1, b"\x1bOA": -1}
_PAGE_KEYS = {b" ": 1, b"b": -1, b"\x1b[6~": 1, b"\x1b[5~": -1}


@contextmanager
def _taken_over(console: Console) -> Iterator[None]:
    before = termios.tcgetattr(0) if os.isatty(0) else None
    try:
        if before:
            tty.setcbreak(0, termios.TCSANOW)
        console.set_alt_screen(True)
        console.show_cursor(False)
        yield
    finally:
        console.show_cursor(True)
        console.set_alt_screen(False)
        if before:
            termios.tcsetattr(0, termios.TCSAFLUSH, before)


class _Live:
    def __init__(self, console: Console, target: Target, feed: Feed, stopping: threading.Event) -> None:
        self._console, self._target, self._feed, self._stopping = console, target, feed, stopping
        self._offset: int | None = None  # into all the rows, once they have been asked for
        self._drawn = ""
        self._suspending = threading.Event()
        signal.signal(signal.SIGTSTP, lambda *_: self._suspending.set())
        for number in (signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, lambda *_: stopping.set())

    def _draw(self, view: Overview, waiting: bool) -> None:
        console, (width, height) = self._console, self._console.size
        screen, room = screen_for(console, view, width), max(1, height - 2)
        if waiting:
            body = [Text(), Text("Reading...")]
        elif self._offset is None:
            body = screen.lines(room)
        else:
            body = screen.lines()
            self._offset = max(0, min(self._offset, len(body) - room))
            body = body[self._offset :][:room]
        keys = "q quit   " + ("a all rows" if self._offset is None else "a fit   j k space b scroll")
        footer = Text(keys + LEGEND.rjust(width - len(keys) - 1), "dim")
        lines = [screen.title(self._target.title, self._feed.origin), *body, *[Text()] * (room - len(body)), footer]
        with console.capture() as captured:
            for line in lines[:height]:
                line = line.copy()
                line.truncate(width, pad=True)
                console.print(line, soft_wrap=True)
        if (drawn := captured.get().removesuffix("\n")) != self._drawn:
            self._drawn = drawn
            console.file.write(f"\x1b[H{drawn}")
            console.file.flush()

    def _read_keys(self) -> None:
        keys = os.read(0, 64) if select.select([0] * os.isatty(0), [], [], _REFRESH)[0] else None
        if keys is not None and (not keys or b"q" in keys.lower()):
            self._stopping.set()
        elif keys == b"a":
            self._offset = 0 if self._offset is None else None
        elif keys:
            pages = sum(way * keys.count(key) for key, way in _PAGE_KEYS.items())
            lines = sum(way * keys.count(key) for key, way in _LINE_KEYS.items()) + pages * (self._console.height - 3)
            self._offset = (self._offset or 0) + lines if lines else self._offset

    def show(self, running: Future[None], warnings: HeldWarnings) -> None:
        while not self._stopping.is_set():
            with _taken_over(self._console):
                self._drawn = ""
                while not (self._stopping.is_set() or self._suspending.is_set()):
                    warnings.view = view = self._feed.overview()
                    if not self._target.is_config and all(source.state == "failed" for source in view.sources):
                        need_something(view)  # most likely a slip in the address
                    self._draw(view, self._feed.is_loading(view) and not running.done())
                    self._read_keys()
                    if running.done():
                        running.result()
            if self._suspending.is_set():
                self._suspending.clear()
                os.kill(os.getpid(), signal.SIGSTOP)


def top(target: Target, once: bool, as_json: bool) -> None:
    config = target.config()
    feed, console = feed_kind(config, target.pools)(config, target.pools, None), Console(highlight=False)
    live = sys.stdout.isatty() and console.is_terminal and not console.is_dumb_terminal and not (once or as_json)
    with HeldWarnings() as warnings:
        if live:
            stopping = stop_on_signals()
            with in_background(feed) as running:
                _Live(console, target, feed, stopping).show(running, warnings)
            return
        read_once(feed)
        warnings.view = view = feed.overview()
    need_something(view)
    if as_json:
        print(msgspec.json.encode(view).decode())
    else:
        print_view(view, target.title, feed.origin)
