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
        if header.time != self.time:
            return "older_snapshot" if header.time < self.time else None
        if header.snapshot != self.snapshot:
            return "second_snapshot"
        return "repeated_part" if self.finished or header.part < self.next_part else None

    def accept(self, header: Header) -> None:
        if header.time > self.time:
            self.time, self.snapshot, self.next_part, self.whole = header.time, header.snapshot, 0, True
        self.whole = self.whole and header.part == self.next_part
        self.next_part, self.finished = header.part + 1, header.last
