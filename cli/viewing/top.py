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
from poolstream.cli.viewing.archived import BlackHoles, choose_feed
from poolstream.cli.viewing.feeds import Feed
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

_REFRESH = 0.5
_CURSOR_HOME = "\x1b[H"
# Letters, and the escape codes of the arrow and page keys, with the direction in which each scrolls.
_LINE_KEYS = {b"j": 1, b"k": -1, b"\x1b[B": 1, b"\x1b[A": -1, b"\x1bOB": 1, b"\x1bOA": -1}
_PAGE_KEYS = {b" ": 1, b"b": -1, b"\x1b[6~": 1, b"\x1b[5~": -1}


@contextmanager
def _full_screen(console: Console) -> Iterator[None]:
    """Use the alternate screen and read single keys, and put the terminal back afterwards."""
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
    """Redraws the view, and answers keys, until it is stopped."""

    def __init__(self, console: Console, target: Target, feed: Feed, stopping: threading.Event) -> None:
        self._console = console
        self._target = target
        self._feed = feed
        self._stopping = stopping
        self._offset: int | None = None  # into all the rows, once they have been asked for
        self._drawn = ""
        self._suspending = threading.Event()
        signal.signal(signal.SIGTSTP, lambda *_: self._suspending.set())
        for number in (signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, lambda *_: stopping.set())

    def _draw(self, view: Overview, waiting: bool) -> None:
        console = self._console
        width, height = console.size
        screen = screen_for(console, view, width)
        room = max(1, height - 2)  # between the title and the footer
        if waiting:
            body = screen.waiting_lines()
        elif self._offset is None:
            body = screen.lines(room)
        else:
            all_lines = screen.lines()
            self._offset = max(0, min(self._offset, len(all_lines) - room))
            body = all_lines[self._offset : self._offset + room]
        padding = [Text()] * (room - len(body))
        title = screen.title(self._target.title, self._feed.origin)
        footer = screen.footer(scrolling=self._offset is not None)
        lines = [title, *body, *padding, footer]
        with console.capture() as captured:
            for line in lines[:height]:
                padded = line.copy()
                padded.truncate(width, pad=True)
                console.print(padded, soft_wrap=True)
        drawn = captured.get().removesuffix("\n")
        if drawn != self._drawn:
            self._drawn = drawn
            console.file.write(_CURSOR_HOME + drawn)
            console.file.flush()

    def _read_keys(self) -> None:
        """Wait for keys until the next refresh is due, and act on them."""
        inputs = [0] if os.isatty(0) else []
        readable, _, _ = select.select(inputs, [], [], _REFRESH)
        if not readable:
            return
        keys = os.read(0, 64)
        if not keys or b"q" in keys.lower():
            self._stopping.set()
        elif keys == b"a":
            self._offset = 0 if self._offset is None else None
        else:
            pages = sum(direction * keys.count(key) for key, direction in _PAGE_KEYS.items())
            lines = sum(direction * keys.count(key) for key, direction in _LINE_KEYS.items())
            distance = lines + pages * (self._console.height - 3)
            if distance:
                self._offset = (self._offset or 0) + distance

    def show(self, running: Future[None], warnings: HeldWarnings, black_holes: BlackHoles) -> None:
        while not self._stopping.is_set():
            with _full_screen(self._console):
                self._drawn = ""
                while not (self._stopping.is_set() or self._suspending.is_set()):
                    view = black_holes.add_to(self._feed.overview())
                    warnings.view = view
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
    kind = choose_feed(config, target.pools, target.archive, wants_past=False, watching=True)
    feed = kind(config, target.pools, None)
    black_holes = BlackHoles(config, target.pools)
    console = Console(highlight=False)
    can_redraw = sys.stdout.isatty() and console.is_terminal and not console.is_dumb_terminal
    live = can_redraw and not once and not as_json
    with HeldWarnings() as warnings:
        if live:
            stopping = stop_on_signals()
            with in_background(feed) as running:
                _Live(console, target, feed, stopping).show(running, warnings, black_holes)
            return
        read_once(feed)
        view = black_holes.add_to(feed.overview())
        warnings.view = view
    need_something(view)
    if as_json:
        print(msgspec.json.encode(view).decode())
    else:
        print_view(view, target.title, feed.origin)
