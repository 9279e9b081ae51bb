"""Finds the totals, footnotes and trailers at the bottom of a table."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from clearwell.connectors.files.layout.detection import Layout
from clearwell.connectors.files.layout.sample import (
    TOTAL,
    YEAR,
    SampleRow,
    amount,
    is_double_spaced,
    is_figure,
    is_note,
    is_word,
)
from clearwell.connectors.files.options import Options

_FOOTER_ROWS = 50
_TOTALS, _FOOTNOTE = "a row of totals", "a footnote"
_TRAILER = re.compile(r"eof|trailer|trl|(?:record|row)[ _]?count:?", re.I)
_ALL = re.compile(r"(?:all|overall)\b", re.I)
_STATISTIC = re.compile(r"sum|average", re.I)
"""Words for a total that are also ordinary labels, as in a table of ratings."""


class Footer(NamedTuple):
    """The last rows of a table, where they are not data.

    Attributes:
        lines: Where each starts.
        kind: What they look like, if they are row errors. None if the options skip them.
        note: What the summary says, if they are skipped.
    """

    lines: list[int]
    kind: str | None = None
    note: str | None = None


def footer_size(options: Options) -> int:
    """Say how many rows, from the bottom, `find_footer` needs."""
    count = options.skip_footer
    return max(_FOOTER_ROWS, count + 1) if isinstance(count, int) else _FOOTER_ROWS


def may_end_table(cells: Sequence[str]) -> bool:
    """Take a quick look at a last row. If this is false, it is not a footer."""
    return (
        not cells[0]
        or not any(cells[1:])
        or any(pattern.search(cells[0]) for pattern in (TOTAL, _ALL, _TRAILER))
        or is_note(SampleRow(0, list(cells)))
    )


def find_footer(rows: Sequence[SampleRow], layout: Layout) -> Footer:
    """Judge the end of a table whose last rows are these."""
    options = layout.options
    if isinstance(options.skip_footer, int):
        return _skipped(rows[max(len(rows) - options.skip_footer, 0) :])
    if len(layout.names) < 2:
        return Footer([])
    end, kinds = len(rows), set()
    while end > 1:
        kind = _footer_kind(rows[end - 1], rows[: end - 1], layout)
        if kind and not (kind == _TOTALS and options.totals == "keep"):
            kinds.add(kind)
            end -= 1
        elif (start := _start_of_notes(rows[:end], layout)) is not None:
            kinds.add(_FOOTNOTE)
            end = start
        else:
            break
    if options.skip_footer == "auto" or (options.totals == "skip" and kinds == {_TOTALS}):
        return _skipped(rows[end:])
    return Footer([row.line for row in rows[end:]], " or ".join(sorted(kinds)) or None)


def _skipped(rows: Sequence[SampleRow]) -> Footer:
    if not rows:
        return Footer([])
    note = f"skipped the footer from line {rows[0].line}: {rows[0].excerpt}"
    return Footer([row.line for row in rows], note=note)


def _start_of_notes(rows: Sequence[SampleRow], layout: Layout) -> int | None:
    """Find a last block, under an empty line or a note, of which no row fits the table."""
    if layout.options.skip_lines == frozenset():
        return None
    for index in range(len(rows) - 1, 0, -1):
        row = rows[index]
        if not _is_misfit(row, layout):
            return None
        if row.follows_gap(rows[index - 1]) and not is_double_spaced(layout.body):
            return index
        if is_note(row) and not any(map(is_note, layout.body[:2])):
            return index
    return None


def _is_misfit(row: SampleRow, layout: Layout) -> bool:
    """Tell whether a row has words for figures, or text alone where the first rows have more."""
    first_rows = [other for other in layout.body[:10] if other.line < row.line]
    if layout.columns.start in layout.figures and is_word(row.cell(layout.columns.start)):
        return True
    if any(map(is_figure, map(row.cell, layout.figures))):
        return len(row.cells) > max((len(other.cells) for other in first_rows), default=math.inf)
    if any(map(is_word, map(row.cell, layout.figures))):
        return True
    is_alone = len(row.filled) == 1 or len(row.cells) < layout.columns.stop
    return is_alone and all(len(other.filled) > len(row.filled) for other in first_rows[:2])


def _footer_kind(row: SampleRow, above: Sequence[SampleRow], layout: Layout) -> str | None:
    """Say what a last row is, if it is not data."""
    data = [other for other in above if len(other.filled) > 1]
    label, *others = row.filled
    position = row.cells.index(label)
    if not data:
        return None
    if not others and not is_figure(label):
        return (
            _FOOTNOTE
            if position <= layout.columns.start and _is_footnote(row, above, data)
            else None
        )
    if is_note(row) and not any(map(is_note, data[:2])):
        is_short = len(row.cells) < layout.columns.stop
        is_labelled = ":" in label and (len(others) < 3 or row.extent < layout.columns.stop)
        if is_short or is_labelled:
            return _FOOTNOTE
    if any(map(is_word, others)):
        return None
    is_new = all(other.cell(position) != label for other in data)
    is_whole = any(other.line == above[0].line for other in layout.body[:2])
    if is_new and _TRAILER.fullmatch(label):
        most = len(above) + 2 if is_whole else math.inf
        counts_rows = any(cell.isdecimal() and len(above) <= float(cell) <= most for cell in others)
        is_odd = is_figure(data[-1].cell(position)) or len(row.filled) < len(layout.names)
        return "a trailer" if counts_rows or is_odd else None
    return _TOTALS if is_new and _is_total(row, data, layout, is_whole=is_whole) else None


def _is_footnote(row: SampleRow, above: Sequence[SampleRow], data: Sequence[SampleRow]) -> bool:
    """Judge a row that has only text in its first column."""
    if is_note(row):
        return not all(map(is_note, data))  # tags all start with #
    if any(len(other.filled) == 1 for other in above[: above.index(data[-1])]):
        return False  # the table has such rows
    position = row.cells.index(row.filled[0])
    return len(row.filled[0].split()) > 2 and (
        row.follows_gap(above[-1])
        or len(above[-1].filled) == 1
        or len(row.cells) == 1
        or all(is_figure(other.cell(position)) for other in data[-4:-1] or data)
    )


def _is_total(row: SampleRow, data: Sequence[SampleRow], layout: Layout, *, is_whole: bool) -> bool:
    """The word total on its own makes a total. With any other label, the figures must agree.

    `data` is all the rows above if `is_whole`, and otherwise only the last of them.
    """
    label, first = row.filled[0], layout.columns.start
    if TOTAL.fullmatch(label) and not _STATISTIC.fullmatch(label):
        return True
    words = label.split()
    has_word = any(map(TOTAL.fullmatch, (words[0], words[-1])))
    lacks_cell = any(
        not cell and all(other.cell(position) for other in data)
        for position, cell in enumerate(row.cells)
    )
    is_unlabelled = is_figure(label) and not row.cell(first) and all(o.cell(first) for o in data)
    if not (has_word or _ALL.match(label) or (is_unlabelled and len(data) > 2)):
        return False

    def agrees(value: float, column: list[float]) -> bool:
        total, least, most = sum(column), min(column), max(column)
        if has_word and (lacks_cell or not is_whole) and least <= value <= most:
            is_mean = math.isclose(value, total / len(column), rel_tol=0.01)
            return is_mean or (not is_whole and _STATISTIC.fullmatch(label) is not None)
        if has_word and lacks_cell:
            return True if least < 0 else value > most
        if not is_whole:
            return value >= total > 0
        if is_unlabelled:  # it may add up subtotals as well
            return total > 0 and 0.999 <= value / total <= 2
        means = [total / len(column)] if has_word else []
        return len(column) > 1 and any(
            math.isclose(value, exact, rel_tol=0.001) for exact in (total, *means)
        )

    for decimal in ".,":
        verdicts = [agrees(*pair) for pair in _amounts(row, data, decimal)]
        if verdicts and (any if has_word else all)(verdicts):
            return True
    return False


def _amounts(
    row: SampleRow, data: Sequence[SampleRow], decimal: str
) -> list[tuple[float, list[float]]]:
    """Pair each amount in `row` with those above it. Years are not amounts."""
    pairs = []
    for position, cell in enumerate(row.cells):
        if (value := amount(cell, decimal)) is None:
            continue
        cells = [other.cell(position) for other in data if other.cell(position)]
        column = [number for other in cells if (number := amount(other, decimal)) is not None]
        if column and not all(map(YEAR.fullmatch, [cell, *cells])):
            pairs.append((value, column))
    return pairs
