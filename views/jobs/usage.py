"""The usage of finished jobs, by period and group, as a table, as CSV and as JSON."""

import csv
import io
from dataclasses import asdict, fields
from itertools import groupby
from typing import Any

from poolstream.core.periods import Calendar, Unit
from poolstream.core.text import as_cell, printable, table
from poolstream.core.usage import SUMMED, Period, UsageRow, UsageSums

_TABLE_FIGURES = ("jobs", "core_hours", "committed_core_hours", "lost_core_hours", "gpu_hours", "cpu_efficiency")
# Scripts read these by position, so a new column goes at the end.
_CSV_FIGURES = ("jobs", *SUMMED, "lost_core_hours", "cpu_efficiency", "cpu_hours", "measured_core_hours")
_SPREAD_FIGURES = ("running_core_hours", "unplaced_core_hours")
_PERIOD_COLUMNS = ("period", "period_start", "period_end", "time_zone")


def _total(rows: list[UsageRow]) -> UsageSums:
    totals: dict[str, Any] = {"jobs": 0}
    for field in fields(UsageSums):
        figures = [getattr(row.sums, field.name) for row in rows]
        known = [figure for figure in figures if figure is not None]
        if known:
            totals[field.name] = sum(known)
    return UsageSums(**totals)


def _figures(sums: UsageSums) -> dict[str, Any]:
    figures = asdict(sums)
    if sums.unplaced_core_hours is None:
        for name in _SPREAD_FIGURES:
            del figures[name]
    return figures | {"lost_core_hours": sums.evicted_core_hours, "cpu_efficiency": sums.cpu_efficiency}


def _cells(sums: UsageSums, names: tuple[str, ...], hours_format: str, ratio_format: str) -> list[str]:
    figures = _figures(sums)
    formats = {"jobs": "d", "cpu_efficiency": ratio_format}
    cells = []
    for name in names:
        figure = figures.get(name)
        cells.append("" if figure is None else format(figure, formats.get(name, hours_format)))
    return cells


def _label(value: Any) -> str:
    if value is None:
        return "unknown"
    if isinstance(value, float):
        return f"{value:.15g}"
    return printable(str(value))


def _labels(row: UsageRow) -> list[str]:
    return [_label(value) for value in row.key]


def _order(row: UsageRow) -> tuple[Period, float, list[str]]:
    """By period, and then the largest first. The labels settle a tie, so that every store gives the same report."""
    return row.period, -(row.sums.core_hours or 0), _labels(row)


class UsageReport:
    """Rows of usage, with the names of what they are grouped by and the period that they cover."""

    def __init__(
        self,
        rows: list[UsageRow],
        groupings: list[str],
        whole: Period,
        every: Unit | None,
        calendar: Calendar,
        is_spread: bool = False,
    ) -> None:
        self._is_spread = is_spread
        self._more_figures = _SPREAD_FIGURES if is_spread else ()
        self._rows = sorted(rows, key=_order)
        self._groupings = groupings
        self._whole = whole
        self._every = every
        self._calendar = calendar
        self.total = _total(rows)

    def as_table(self) -> str:
        """Return a table for a terminal, under a line that names its period. It ends with a row of totals."""
        labels = self._groupings
        if self._every is None:
            lines = [_labels(row) + self._table_cells(row.sums) for row in self._rows]
        else:
            labels = [self._every, *labels]
            lines = self._lines_by_period()
        lines.append(self._total_line(self.total, len(labels)))
        heading = [title.upper() for title in (*labels, *_TABLE_FIGURES, *self._more_figures)]
        return f"{self._title()}\n" + table(heading, lines, right=range(len(labels), len(heading)))

    def _table_cells(self, sums: UsageSums) -> list[str]:
        return _cells(sums, (*_TABLE_FIGURES, *self._more_figures), ",.2f", ".1%")

    def _total_line(self, sums: UsageSums, label_columns: int) -> list[str]:
        return ["total"] + [""] * (label_columns - 1) + self._table_cells(sums)

    def _title(self) -> str:
        first, last = self._calendar.ends(self._whole)
        zone = self._calendar.zone.key
        what = "Hours used" if self._is_spread else "Jobs that finished"
        if self._calendar.has_whole_days(self._whole):
            return f"{what} from {first} to {last}, both included ({zone})"
        return f"{what} from {first} until before {last} ({zone})"

    def _lines_by_period(self) -> list[list[str]]:
        lines = []
        for period, of_period in groupby(self._rows, key=lambda row: row.period):
            name = self._calendar.name(period)
            rows = list(of_period)
            for row in rows:
                lines.append([name, *_labels(row), *self._table_cells(row.sums)])
            if len(rows) > 1:
                lines.append([name, *self._total_line(_total(rows), len(self._groupings))])
        return lines

    def as_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow([*self._groupings, *_CSV_FIGURES, *_PERIOD_COLUMNS, *self._more_figures])
        for period, rows in groupby(self._rows, key=lambda row: row.period):
            period_cells = self._period_fields(period).values()
            for row in rows:
                labels = [as_cell(label) for label in _labels(row)]
                more = _cells(row.sums, self._more_figures, ".6f", ".6f")
                writer.writerow([*labels, *_cells(row.sums, _CSV_FIGURES, ".6f", ".6f"), *period_cells, *more])
        return text.getvalue()

    def as_json(self) -> dict[str, Any]:
        json_rows = []
        for period, rows in groupby(self._rows, key=lambda row: row.period):
            period_fields = self._period_fields(period)
            for row in rows:
                key = dict(zip(self._groupings, row.key))
                json_rows.append({"key": key} | _figures(row.sums) | period_fields)
        whole = self._period_fields(self._whole)
        month = whole["period"] if self._calendar.is_whole("month", self._whole) else None
        return {"month": month, **whole, "every": self._every, "rows": json_rows, "total": _figures(self.total)}

    def _period_fields(self, period: Period) -> dict[str, str]:
        calendar = self._calendar
        values = (calendar.name(period), calendar.iso(period.start), calendar.iso(period.end), calendar.zone.key)
        return dict(zip(_PERIOD_COLUMNS, values))
