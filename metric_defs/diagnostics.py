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

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return ": ".join(filter(None, (place, self.definition, self.message)))


class Written(NamedTuple):
    """A keyword's value as its file has it, before the names of a `Let` are spelled out."""

    source: str
    line: int


Wording = dict[Definition, dict[str, Written]]  # by keyword, in lower case


@dataclass
class Diagnostics:
    faults: list[Diagnostic] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    wording: Wording = field(default_factory=dict)
