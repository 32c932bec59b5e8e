"""Which of a source's messages count. This looks at headers alone."""

from dataclasses import dataclass

from poolstream.core.raw import Header


@dataclass
class Ordering:
    """The first snapshot to deliver anything for a time owns that time, and time never goes back."""

    time: int = -1
    snapshot: str = ""
    next_part: int = 0
    whole: bool = False  # no part of the owner has been missed so far
    finished: bool = False

    def refusal(self, header: Header) -> str | None:
        """Return why a message is to be ignored, if it is."""
        if header.time > self.time:
            return None
        if header.time < self.time:
            return "older_snapshot"
        if header.snapshot != self.snapshot:
            return "second_snapshot"
        if self.finished or header.part < self.next_part:
            return "repeated_part"
        return None

    def accept(self, header: Header) -> None:
        """Take note of a message for which there was no refusal."""
        if header.time > self.time:
            self.time = header.time
            self.snapshot = header.snapshot
            self.next_part = 0
            self.whole = True
        if header.part != self.next_part:
            self.whole = False
        self.next_part = header.part + 1
        self.finished = header.last
