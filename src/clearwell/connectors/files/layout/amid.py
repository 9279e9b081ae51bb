"""What stands amid a table's rows and is not theirs: a page's furniture, or another table."""

from __future__ import annotations

import re

import polars as pl

from clearwell.connectors.files.layout.header import is_double_spaced, table_after_gap
from clearwell.connectors.files.layout.records import PAGE, STAMP, Record
from clearwell.connectors.files.layout.top import Layout, second_table_error
from clearwell.connectors.files.options import Options
from clearwell.tables.values import to_text

FURNITURE = (
    "looks like the head or foot of a page, not data. "
    "List its line in skip_lines=, or set skip_lines=[] if it is data"
)
_FURNITURE = rf"(?i)^(?:{PAGE}|{STAMP}.*|(?:sources?|notes?) ?: .+|[-_=*]{{4,}})$"
_MOST_CELLS = 3  # at the left, in the middle and at the right of a page
_FIRST_ROWS = 20_000  # far more than a page has
_MOST_HEADERS = 50  # that are looked at in a batch
_TOP = Record(0, [])  # stands above the first row that is shown
_WINDOW = 4  # the row above a gap, a title, a header and its first row


class Furniture:
    """Finds page numbers, stamps and repeated titles in one table's rows, shown in order."""

    def __init__(self, layout: Layout, options: Options) -> None:
        self._layout = layout
        self._watches = len(layout.names) > 1 and options.skip_lines != frozenset()
        self._gapless = {0, 1, -1}
        self._rows = self._found = 0

    def among(self, rows: pl.DataFrame) -> list[int]:
        """The positions of such rows among the next, which have the table's own columns."""
        if not self._is_worth_a_look(rows):
            return []
        filled = rows.select(pl.sum_horizontal(pl.all().is_not_null()))[:, 0]
        places = filled.is_between(1, min(_MOST_CELLS, rows.width - 1)).arg_true()
        for at in range(rows.width):
            if places.is_empty():
                break
            cells = to_text(rows[:, at].gather(places)).str.strip_chars()
            places = places.filter(self._fits(cells, at + self._layout.margin))
        self._found += len(places)
        return places.to_list()

    def _is_worth_a_look(self, rows: pl.DataFrame) -> bool:
        """Past the first pages, a table without any is left alone until a column has a new gap."""
        if not self._watches:
            return False
        is_early, self._rows = self._rows < _FIRST_ROWS, self._rows + rows.height
        gaps = {at for at in self._gapless if rows[:, at].has_nulls()}
        self._gapless -= gaps
        return bool(gaps) or bool(
            (is_early or self._found) and any(each.has_nulls() for each in rows)
        )

    def _fits(self, cells: pl.Series, at: int) -> pl.Series:
        """Which cells are empty or furniture. None is if rows of data have its like there."""
        fits = cells.str.contains(_FURNITURE) | cells.is_in(self._layout.titles)
        if fits.any() and any(
            self._is_furniture(each.cells[at]) and not all(map(self._is_furniture, each.filled))
            for each in self._layout.opening[1:]
            if at < len(each.cells)
        ):
            return cells.is_null()
        return fits.fill_null(True)

    def _is_furniture(self, cell: str) -> bool:
        return cell in self._layout.titles or re.match(_FURNITURE, cell) is not None


class LaterTables:
    """Refuses a second table that starts too far down for the layout to have seen it."""

    def __init__(self, origin: str, layout: Layout, options: Options) -> None:
        self._origin = origin
        self._layout = layout
        self._figures = sorted(at - layout.margin for at in layout.figures if at < layout.reach)
        self._watches = (
            bool(layout.header and self._figures)
            and options.skip_lines != frozenset()
            and not is_double_spaced(layout.opening[1:])
        )
        self._last: tuple[pl.DataFrame, pl.Series] | None = None
        self._first_line = 0

    def check(self, rows: pl.DataFrame, lines: pl.Series) -> None:
        """Look at the next rows. Those above the first empty line need not be shown."""
        if not (self._watches and rows.height):
            return
        if self._last:
            rows, lines = pl.concat([self._last[0], rows]), pl.concat([self._last[1], lines])
        self._first_line = self._first_line or lines[0]
        self._last = rows.tail(_WINDOW), lines.tail(_WINDOW)
        apart = (lines.diff() > 1).fill_null(True)
        places = (apart | apart.shift(1, fill_value=False)).arg_true()
        cells = to_text(rows[:, self._figures[0]].gather(places))
        wordy = ~cells.str.contains("^[^a-zA-Z]?[^a-zA-Z]?[0-9]").fill_null(False)
        header, *body = self._layout.opening
        for at in places.filter(wordy).head(_MOST_HEADERS):
            start = max(at - 2, 0)
            window = self._records(rows[start : at + 2], lines[start : at + 2])
            above = [each for each in body if each.line < lines[at]]
            if not start and lines[0] == self._first_line:
                window.insert(0, _TOP)
            if other := table_after_gap(header, above, window):
                raise second_table_error(self._origin, other, "LAST")

    def _records(self, rows: pl.DataFrame, lines: pl.Series) -> list[Record]:
        margin = [""] * self._layout.margin
        texts = zip(*(to_text(each).str.strip_chars().fill_null("") for each in rows), strict=True)
        return [Record(line, [*margin, *cells]) for line, cells in zip(lines, texts, strict=True)]
