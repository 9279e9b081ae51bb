"""Subtotals that no word marks, such as `North,,30` from SQL's ROLLUP or from a pivot table.

One row with a gap can equal the sum of its neighbours by chance. So these are totals only if most
of the rows with a gap in that column add up.
"""

from __future__ import annotations

from collections import Counter
from functools import reduce
from operator import or_

import polars as pl

from clearwell.connectors.files.layout.suspects import LARGEST_GROUP, suspects_at

_FIRST_TRIED = 50
"""If that many rows with a gap in a column are no totals, gaps are ordinary there."""
_ROWS_AROUND = 5000
"""How far from the first gap a trial looks. Adding up is slow, so a column gets few such trials."""


class UnlabelledTotals:
    """Watches one table's rows, which it is shown in order.

    Args:
        texts: The positions of the columns that may hold labels.
        figures: The positions of those that may be added up.
    """

    def __init__(self, texts: list[int], figures: list[int]) -> None:
        self._texts, self._figures = texts, figures
        self._watched = texts[1:]
        self._with_totals: set[int] = set()
        self._misses = Counter[int]()
        self._open_groups: dict[int, dict[int, pl.Series]] = {}

    def find(self, cells: dict[int, pl.Series]) -> set[int]:
        """Return the indices of the totals among the next rows, given as text by their columns."""
        found = set()
        for column in self._watched:
            earlier = self._open_groups.get(column)
            carried = len(earlier[0]) if earlier else 0
            joined = {at: pl.concat([earlier[at], cells[at]]) for at in cells} if earlier else cells
            gaps = self._gaps(joined, column)
            start = max([*gaps[-1:], len(joined[0]) - LARGEST_GROUP, 0])
            self._open_groups[column] = {at: values[start:] for at, values in joined.items()}
            has_new_gap = not gaps.is_empty() and gaps[-1] >= carried
            if has_new_gap and (totals := self._totals(joined, column, gaps)):
                self._with_totals.add(column)
                found |= {row - carried for row in totals if row >= carried}
            elif has_new_gap:
                new = int((gaps >= carried).sum())
                is_long = len(joined[0]) > _ROWS_AROUND
                self._misses[column] += max(new, _FIRST_TRIED // 2 if is_long else 0)
        self._watched = [
            column
            for column in self._watched
            if column in self._with_totals or self._misses[column] < _FIRST_TRIED
        ]
        return found

    def may_be_among(self, cells: dict[int, pl.Series]) -> bool:
        """Tell whether these rows, taken by themselves, have such totals."""
        return any(self._totals(cells, at, self._gaps(cells, at)) for at in self._watched)

    def _gaps(self, cells: dict[int, pl.Series], column: int) -> pl.Series:
        """Find the rows that are empty in this column, and have a label to the left of it."""
        if not cells[column].has_nulls():
            return pl.Series(dtype=pl.get_index_type())
        labelled = reduce(or_, (cells[at].is_not_null() for at in self._texts if at < column))
        return (cells[column].is_null() & labelled).arg_true()

    def _totals(self, cells: dict[int, pl.Series], column: int, gaps: pl.Series) -> list[int]:
        if gaps.is_empty():
            return []
        if column not in self._with_totals:
            start = max(gaps[0] - _ROWS_AROUND, 0)
            end = min([gaps[0] + _ROWS_AROUND, *gaps[_FIRST_TRIED : _FIRST_TRIED + 1]])
            first = {at: values[start:end] for at, values in cells.items()}
            tried = gaps.filter(gaps < end) - start
            sums = self._sums(first, column, tried)
            if len(sums) * 2 <= len(tried) or max(sums.values()) < 2:
                return []
        return list(self._sums(cells, column, gaps))

    def _sums(self, cells: dict[int, pl.Series], column: int, gaps: pl.Series) -> dict[int, int]:
        """Give how many rows each of these adds up, if it adds up rows that share its label."""
        labels = [values for at, values in cells.items() if at in self._texts and at < column]
        return {
            suspect.row: len(suspect.group)
            for suspect in suspects_at(cells, dict.fromkeys(gaps, 0), self._figures)
            if suspect.adds_up
            and all(
                values[suspect.group[-1]] in (values[suspect.row], None)
                for values in labels
                if values[suspect.row] is not None
            )
        }
