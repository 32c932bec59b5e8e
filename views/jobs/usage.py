"""The usage of finished jobs, by group, as a table, as CSV and as JSON."""

import csv
import io
from dataclasses import dataclass
from typing import Any

from poolstream.core.text import as_cell, printable, table
from poolstream.sinks.opensearch.usage import SUMS

UsageRow = dict[str, Any]  # has "key" (a value for each grouping), "jobs", and each of SUMS, which may be None

_TABLE_FORMAT = ",.2f"
_CSV_FORMAT = ".6f"


@dataclass(frozen=True)
class UsageReport:
    """Rows of usage, and the names of what they are grouped by."""

    groupings: list[str]
    rows: list[UsageRow]

    def as_table(self) -> str:
        """Return a table for a terminal, which ends with a row of totals."""
        lines = [_labels(row) + _figures(row, _TABLE_FORMAT) for row in self.rows]
        total_labels = ["total"] + [""] * (len(self.groupings) - 1)
        lines.append(total_labels + _figures(self._totals(), _TABLE_FORMAT))
        heading = [title.upper() for title in self._heading()]
        figure_columns = range(len(self.groupings), len(heading))
        return table(heading, lines, figure_columns)

    def as_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(self._heading())
        for row in self.rows:
            labels = [as_cell(label) for label in _labels(row)]
            writer.writerow(labels + _figures(row, _CSV_FORMAT))
        return text.getvalue()

    def json_rows(self) -> list[UsageRow]:
        """Return the rows, each with its key as a mapping from grouping to value."""
        return [row | {"key": dict(zip(self.groupings, row["key"]))} for row in self.rows]

    def _heading(self) -> list[str]:
        return [*self.groupings, "jobs", *SUMS]

    def _totals(self) -> UsageRow:
        totals: UsageRow = {}
        for name in ("jobs", *SUMS):
            known = [row[name] for row in self.rows if row[name] is not None]
            totals[name] = sum(known) if known else None
        return totals


def _label(value: Any) -> str:
    if value is None:
        return "unknown"
    if isinstance(value, float):
        return f"{value:.15g}"
    return printable(str(value))


def _labels(row: UsageRow) -> list[str]:
    return [_label(value) for value in row["key"]]


def _figures(row: UsageRow, number_format: str) -> list[str]:
    cells = [str(row["jobs"])]
    for name in SUMS:
        cells.append("" if row[name] is None else format(row[name], number_format))
    return cells
