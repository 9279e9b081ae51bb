"""Reads a table from a grid of cells that is in memory, such as a sheet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from types import NoneType
from typing import Any

import polars as pl

from clearwell.connectors import FAULT_SCHEMA, Advice, Batch, ReadContext, SourceError
from clearwell.connectors.files import limits
from clearwell.connectors.files.layout.detection import find_layout, sample_size
from clearwell.connectors.files.layout.fixes import with_full_advice
from clearwell.connectors.files.layout.footer import footer_size
from clearwell.connectors.files.layout.sample import SampleRow
from clearwell.connectors.files.layout.screening import NonData, RowScreen
from clearwell.connectors.files.options import Options
from clearwell.tables import json
from clearwell.tables.values import EXACT_IN_FLOAT, to_series
from clearwell.tables.whole import slices

Row = tuple[int, list[Any]]
"""A row's line and its cells."""


def grid_batches(
    rows: Sequence[Row],
    origin: str,
    options: Options,
    context: ReadContext,
    positions: Sequence[int] = range(limits.COLUMNS),
) -> Iterator[Batch]:
    """Find the table in a grid, and yield its rows.

    Args:
        rows: Each has as many cells, with None for an empty one. Empty rows may be left out.
        origin: What messages call the file.
        options: How to read it.
        context: Where the notes and the advice go.
        positions: The file's column for each cell of a row, if some empty ones were left out.
    """

    def rehearse(others: Options) -> list[Advice]:
        return _Table(rows, origin, others, positions).screen.advice()

    try:
        table = _Table(rows, origin, options, positions)
    except SourceError as error:
        raise with_full_advice(error, options, rehearse) from None
    context.report.skipped += table.empty_rows
    context.report.notes += table.screen.notes()
    context.report.advice += table.screen.advice()
    faults: pl.DataFrame | None = pl.DataFrame(sorted(table.faults), FAULT_SCHEMA, orient="row")
    start = 0
    for batch in slices(table.frame):
        yield Batch(batch, origin, table.lines.slice(start, batch.height), faults)
        start, faults = start + batch.height, None


def is_empty(cells: Sequence[Any]) -> bool:
    """Tell whether cells hold nothing but white space."""
    return all(cell is None or (type(cell) is str and not cell.strip()) for cell in cells)


class _Table:
    """The rows of a grid that are data, as a frame, and the others as faults."""

    def __init__(
        self, grid: Sequence[Row], origin: str, options: Options, positions: Sequence[int]
    ) -> None:
        self._positions = positions
        self._chosen = options.chosen_columns(positions)
        own = slice(self._chosen.start, self._chosen.stop) if self._chosen else slice(None)
        rows = [
            row
            for row in grid
            if isinstance((cells := row[1][own] or [None])[0], float) or not is_empty(cells)
        ]
        sample = list(map(self._sample_row, rows[: sample_size(options)]))
        self._layout = layout = find_layout(origin, sample, options, positions)
        self.screen = screen = RowScreen(origin, layout)
        self.faults: list[tuple[int, str, str]] = []
        top = layout.lines_above_data or (grid[0][0] - 1 if grid else 0)
        rows = [row for row in rows if row[0] > top]
        self.empty_rows = grid[-1][0] - top - len(rows) if grid else 0
        self._rows = [row for row in rows if not options.skips(row[0])]
        self._take_out(screen.subheaders())
        self._make_frame()
        if self.empty_rows:
            screen.refuse_second_table(self._own_columns, self.lines)
        last_rows = list(map(self._sample_row, self._rows[-footer_size(options) :]))
        if self._take_out(screen.footer(last_rows)[1]):
            self._make_frame()
        for find in (screen.repeated_headers, screen.page_artifacts, screen.subtotals):
            end = -1 if find == screen.subtotals and options.skip_footer == 0 else None
            if self._take_out(find(self._own_columns[:end], self.lines[:end])):
                self._make_frame()  # a label that is not data has no say in its column's type

    @property
    def _own_columns(self) -> pl.DataFrame:
        return self.frame[:, : len(self._layout.names)]

    def _sample_row(self, row: Row) -> SampleRow:
        cells = ["" if cell is None else str(_plain(cell)).strip() for cell in row[1]]
        return SampleRow(row[0], cells).within(self._chosen)

    def _take_out(self, found: NonData) -> bool:
        if not (lines := set(found.lines)):
            return False
        if found.message:
            self.faults += [
                (row[0], ",".join(self._sample_row(row).cells), found.message)
                for row in self._rows
                if row[0] in lines
            ]
        self._rows = [row for row in self._rows if row[0] not in lines]
        return True

    def _make_frame(self) -> None:
        layout, rows = self._layout, self._rows
        columns: list[Sequence[Any]] = list(zip(*(cells for _, cells in rows), strict=True))
        indices = dict(zip(layout.names, layout.columns, strict=True))
        # All the grid is at hand, so a value far down makes its nameless column one of the table's.
        for index, cells in enumerate(() if self._chosen else columns):
            if index not in layout.columns and not is_empty(cells):
                name = f"column_{self._positions[index] + 1}"
                indices[f"{name}_2" if name in indices else name] = index
        markers = {"", *layout.options.null_values}
        self.frame = pl.DataFrame(
            _series(
                name, list(columns[index]) if index < len(columns) else [None] * len(rows), markers
            )
            for name, index in indices.items()
        )
        self.lines = pl.Series([line for line, _ in rows], dtype=pl.Int64)


def _plain(cell: Any) -> Any:
    """Give a whole number as an integer, and an error as its text, such as `#DIV/0!`."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) <= EXACT_IN_FLOAT else cell
    return getattr(cell, "value", cell)


def _series(name: str, cells: list[Any], null_markers: set[str]) -> pl.Series:
    kinds = set(map(type, cells)) - {NoneType}
    if not kinds or kinds == {str}:
        return pl.Series(name, cells, pl.String).replace("", None)
    if kinds == {float}:
        values = pl.Series(name, cells, pl.Float64)
        is_whole = ((values == values.floor()) & (values.abs() <= EXACT_IN_FLOAT)).all()
        return values.cast(pl.Int64) if is_whole else values
    if len(kinds) > 1 or not kinds <= {date, datetime}:
        cells = [
            None if type(cell) is str and cell.strip() in null_markers else cell
            for cell in map(_plain, cells)
        ]
    kinds = set(map(type, cells)) - {NoneType}
    if kinds == {date, datetime}:  # calamine gives a date for midnight
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    values = to_series(name, cells)
    # As text, a true 1.25 could be misread by a column that is told of decimal commas.
    if values.dtype == json.JSON and float not in kinds:
        return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)
    return values
