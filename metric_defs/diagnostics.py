"""What is wrong with definitions, and where."""

from dataclasses import dataclass, field
from typing import NamedTuple

from poolstream.metric_defs.definition import Definition


@dataclass(frozen=True)
class Diagnostic:
    code: str  # a short, stable word
    message: str
    file: str = ""
    line: int | None = None
    definition: str = ""  # its title

    @property
    def place(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"

    def __str__(self) -> str:
        parts = (self.place, self.definition, self.message)
        return ": ".join(part for part in parts if part)


def did_you_mean(close: str | None) -> str:
    """Return the end of a message that suggests a name, or nothing if no name is close."""
    return f"; did you mean {close}?" if close else ""


class Written(NamedTuple):
    """A keyword's value as its file has it, before the names of a `Let` are spelled out."""

    source: str
    line: int


Wording = dict[Definition, dict[str, Written]]  # by keyword, in lower case


@dataclass
class Diagnostics:
    """What loading found: faults stop it, warnings don't, and the wording lets the tools quote a definition."""

    faults: list[Diagnostic] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    wording: Wording = field(default_factory=dict)
