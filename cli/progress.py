"""Progress on standard error: one line that changes on a terminal, and a line now and then in a log."""

import sys
import time


class Progress:
    def __init__(self, total: int, things: str) -> None:
        self._total = total
        self._things = things
        self._on_terminal = sys.stderr.isatty()
        self._seconds_between_lines = 0.2 if self._on_terminal else 5
        self._began = time.monotonic()
        self._shown = self._began
        self.done = 0

    def advance(self, note: str) -> None:
        self.done += 1
        now = time.monotonic()
        if self.done > 1 and now - self._shown < self._seconds_between_lines:
            return
        self._shown = now
        line = f"{self.done} of {self._total} {self._things}, {note}"
        if self.done > 1:
            seconds_each = (now - self._began) / self.done
            line += f", {seconds_each * max(0, self._total - self.done):.0f} s left"
        if self._on_terminal:
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._on_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
