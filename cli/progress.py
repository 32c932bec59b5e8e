"""Progress on standard error: one line that changes on a terminal, and a line now and then in a log."""

import sys
import time


class Progress:
    def __init__(self, total: int, things: str) -> None:
        self._total, self._things = total, things
        self._on_terminal = sys.stderr.isatty()
        self._began = self._shown = time.monotonic()
        self.done = 0

    def advance(self, note: str) -> None:
        self.done += 1
        now = time.monotonic()
        if now - self._shown >= (0.2 if self._on_terminal else 5) or self.done == 1:
            self._shown = now
            left = (now - self._began) / self.done * max(0, self._total - self.done)
            line = f"{self.done} of {self._total} {self._things}, {note}" + f", {left:.0f} s left" * (self.done > 1)
            print(f"\r{line}\x1b[K" if self._on_terminal else f"{line}\n", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._on_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
