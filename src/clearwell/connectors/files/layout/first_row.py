"""Tells whether a table's first row is its header, by comparing each cell with those below it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from string import ascii_lowercase
from typing import Literal

from clearwell.connectors.files.layout.header_words import is_usual_name
from clearwell.connectors.files.layout.sample import (
    ADDRESS,
    COLUMN_NAME,
    DATE_OR_TIME,
    MISSING,
    TYPICAL_ROWS,
    YEAR,
    SampleRow,
    amount,
    figure_columns,
    is_figure,
    is_word,
)
from clearwell.connectors.files.options import Options
from clearwell.tables.names import fold

Role = Literal["header", "data", "unclear"]

_IDENTIFIER = re.compile(r"\w*_\w*|[a-z]{2,}(?:[A-Z][a-z]+)+")
_SHORT_NAME = re.compile(r"[A-Z]|[a-z]{1,2}")
_DIGIT = re.compile(r"\d")
_OFTEN = 5
"""Where every value of a column comes this often, one more row is unlikely to bring a new one."""


def role_of(row: SampleRow, body: Sequence[SampleRow]) -> Role:
    """Judge the first row of a table, whose other rows start with `body`."""
    if not body:
        are_figures = [is_figure(cell) and not YEAR.fullmatch(cell) for cell in row.filled]
        if all(are_figures):
            return "data"
        return "unclear" if any(are_figures) and not _has_column_name(row, body) else "header"
    below = [other for other in body if other.cells != row.cells] or body  # it may be repeated
    figures = sorted(figure_columns(body))
    alike = [position for position in figures if _is_like_column(row, position, below)]
    words = [
        position
        for position in figures
        if position not in alike
        and not MISSING.fullmatch(row.cell(position))
        and not (is_word(row.cell(position)) and _recurs(row, position, below))
    ]
    is_named = _has_column_name(row, below)
    if not alike:
        is_clear = words or is_named or not _has_values_like(row, below, figures)
        return "header" if is_clear else "unclear"
    if _are_series_labels(row, alike, below, is_named=is_named):
        return "header"
    if words:
        are_counts = all(position and row.cell(position).isdecimal() for position in alike)
        return "header" if are_counts and (is_named or len(words) > len(alike)) else "unclear"
    return "unclear" if is_named or _may_be_labels(row, alike, below) else "data"


def may_be_row_of_words(row: SampleRow, body: Sequence[SampleRow], options: Options) -> bool:
    """Tell whether nothing shows that the first row of a table with no figures is its header."""
    if options.has_header or figure_columns(body) or _has_column_name(row, body):
        return False
    below = [other for other in body if other.cells != row.cells] or body
    if any(shows(row, below) for shows in (_has_usual_name, _is_spelt_as_names, _stands_out)):
        return False
    if options.names:
        return {*map(fold, options.names)}.isdisjoint(map(fold, row.filled))
    return not (options.knows_a_column and options.knows_a_column(row.filled))


def _has_usual_name(row: SampleRow, below: Sequence[SampleRow]) -> bool:
    """Look for a word such as `Product`, over a column that is not itself made of such words."""
    return any(
        is_usual_name(cell)
        and sum(is_usual_name(other.cell(position)) for other in below) * 4 <= len(below)
        for position, cell in enumerate(row.cells)
    )


def _is_spelt_as_names(row: SampleRow, below: Sequence[SampleRow]) -> bool:
    """Look for `first_name` or `firstName`, for letters such as `x,y`, or for a case of its own."""
    names = row.filled
    texts = [" ".join(other.filled) for other in below]
    if any(map(_IDENTIFIER.fullmatch, names)) and not any(
        _IDENTIFIER.fullmatch(cell) for other in below for cell in other.filled
    ):
        return True
    if all(map(_SHORT_NAME.fullmatch, names)) and not all(
        _SHORT_NAME.fullmatch(cell) for other in below for cell in other.filled
    ):
        return True
    return [name.lower() for name in names] == list(ascii_lowercase[: len(names)]) or any(
        has_case(" ".join(names)) and not any(map(has_case, texts))
        for has_case in (str.islower, str.isupper)
    )


def _stands_out(row: SampleRow, below: Sequence[SampleRow]) -> bool:
    """Look for a word over a column of addresses, of codes with digits, or of a few categories."""
    for position, cell in enumerate(row.cells):
        column = [value for other in below if (value := other.cell(position))]
        if not (cell and column) or MISSING.fullmatch(cell):
            continue
        lacked = (mark for mark in (ADDRESS, _DIGIT) if not mark.search(cell))
        if any(all(map(mark.search, column)) for mark in lacked):
            return True
        counts = Counter(column)
        if len(column) >= TYPICAL_ROWS and cell not in counts and min(counts.values()) >= _OFTEN:
            return True
    return False


def _kind(cell: str) -> str:
    if DATE_OR_TIME.search(cell) and amount(cell, ",") is None:
        return "date"
    return {"%": "percentage", "+": "range"}.get(cell[-1], "number")


def _is_like_column(row: SampleRow, position: int, below: Sequence[SampleRow]) -> bool:
    cell = row.cell(position)
    column = (other.cell(position) for other in below[: 2 * TYPICAL_ROWS])
    return is_figure(cell) and any(_kind(cell) == _kind(like) for like in filter(is_figure, column))


def _recurs(row: SampleRow, position: int, below: Sequence[SampleRow]) -> bool:
    """Tell whether the cell is found again in a row of data."""
    return any(
        other.cell(position) == row.cell(position) and any(map(is_figure, other.cells))
        for other in below
    )


def _has_column_name(row: SampleRow, below: Sequence[SampleRow]) -> bool:
    """Look for a name such as `country`, or for the blank corner over a column of row labels."""
    if not row.cell(0) and all(other.cell(0) for other in below):
        return True
    return any(
        COLUMN_NAME.fullmatch(cell)
        and not any(COLUMN_NAME.fullmatch(other.cell(position)) for other in below)
        for position, cell in enumerate(row.cells)
    )


def _are_series_labels(
    row: SampleRow, positions: Sequence[int], below: Sequence[SampleRow], *, is_named: bool
) -> bool:
    """Tell whether the figures are years, or count up as hours do, unlike those of the rows."""

    def are_years(other: SampleRow) -> bool:
        return all(YEAR.fullmatch(other.cell(position)) for position in positions)

    def count_up(other: SampleRow) -> bool:
        cells = [other.cell(position) for position in positions]
        are_short = len(cells) > 1 and all(cell.isdecimal() and len(cell) < 5 for cell in cells)
        return are_short and all(int(right) == int(left) + 1 for left, right in pairwise(cells))

    if are_years(row) and not all(map(are_years, below[:2])):
        return is_named or len(positions) > 1 or not _is_in_range(row, positions[0], below)
    is_telling = len(positions) > 2 or are_years(row)
    is_unlike_rows = is_telling and not any(map(count_up, below[:TYPICAL_ROWS]))
    return count_up(row) and (is_named or is_unlike_rows)


def _is_in_range(row: SampleRow, position: int, below: Sequence[SampleRow]) -> bool:
    values = [value for other in below if (value := amount(other.cell(position))) is not None]
    return bool(values) and min(values) <= float(row.cell(position)) <= max(values)


def _may_be_labels(row: SampleRow, positions: Sequence[int], below: Sequence[SampleRow]) -> bool:
    """Look for a lone year, or for figures that rise from left to right as few rows' do."""

    def rises(other: SampleRow) -> bool:
        values = [amount(other.cell(position)) for position in positions]
        return all(
            left is not None and right is not None and left < right
            for left, right in pairwise(values)
        )

    if len(positions) == 1:
        is_year = [bool(YEAR.fullmatch(other.cell(positions[0]))) for other in (row, *below[:2])]
        return is_year[0] and not all(is_year)
    is_telling = len(positions) > 2 or len(row.filled) > len(positions)
    typical = below[:TYPICAL_ROWS]
    return is_telling and rises(row) and sum(map(rises, typical)) * 10 < len(typical)


def _has_values_like(row: SampleRow, below: Sequence[SampleRow], figures: Sequence[int]) -> bool:
    """Tell whether a row with no figures has the addresses, codes or words of the rows below."""
    if figures and all(len(row.cell(position)) > 1 for position in figures):
        return True  # each is a sign for a missing figure, such as NaN
    below = below[:TYPICAL_ROWS]
    for position, cell in enumerate(row.cells):
        column = [other.cell(position) for other in below if other.cells != row.cells]
        if not (cell and column):
            continue
        if ADDRESS.search(cell) and ADDRESS.search(column[0]):
            return True
        if column.count(cell) >= max(2, len(column) / 4) and not COLUMN_NAME.fullmatch(cell):
            return True
        shape = _shape(cell)
        if shape.count("9") > 2 and all(_shape(other) == shape for other in column):
            return True
    return False


def _shape(cell: str) -> str:
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d", "9", cell))
