"""The bottom of a table: its totals and footnotes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from clearwell.connectors.files.layout.records import (
    MISSING,
    TOTAL,
    YEAR,
    Record,
    cell_at,
    glimpse,
    is_apart,
    is_figure,
    is_note,
)
from clearwell.connectors.files.layout.top import Layout
from clearwell.connectors.files.options import Options

_FOOT_RECORDS = 50
_TOTALS = "a row of totals"
_TRAILER = re.compile(r"eof|trailer|trl|(?:record|row)[ _]?count:?", re.I)
_WHOLE = re.compile(r"(?:all|overall)\b", re.I)
_TITLE = re.compile(r"total (?!(?:for|of|all|in|to|as)\b)\w", re.I)
_SCALES = (
    re.compile(r"(?:very )?(?:good|poor|bad|high|low)|excellent|fair|\w+ average|average", re.I),
    re.compile(r"count|n|mean|median|min\w*|max\w*|std\w*|sd|var\w*|\d+%|sum|average", re.I),
)
"""Ratings and statistics, among which Average and Sum are labels like the others."""


class Footer(NamedTuple):
    """The last records, where they are not data."""

    lines: list[int]
    fault: str | None = None
    """Their message, or None if they are to be skipped."""
    note: str | None = None


def foot_records(options: Options) -> int:
    """How many records, from the bottom, settle the footer."""
    count = options.skip_footer
    return max(_FOOT_RECORDS, count + 1) if isinstance(count, int) else _FOOT_RECORDS


def may_end_table(cells: Sequence[str]) -> bool:
    """A quick look at a last row. If this is false, `footer` would find none."""
    return (
        not cells[0]
        or not any(cells[1:])
        or TOTAL.search(cells[0]) is not None
        or _WHOLE.match(cells[0]) is not None
        or _TRAILER.fullmatch(cells[0]) is not None
        or cells[0].endswith(":")
    )


def footer(records: Sequence[Record], layout: Layout, options: Options) -> Footer:
    """What to make of the end of a table whose last records are these."""
    if isinstance(count := options.skip_footer, int):
        return _skipped(records[max(len(records) - count, 0) :])
    end, kinds = len(records), set()
    while end > 1 and (kind := _afterword(records[end - 1], records[: end - 1], layout)):
        if kind == _TOTALS and options.totals == "keep":
            break
        kinds.add(kind)
        end -= 1
    if count == "auto" or (options.totals == "skip" and kinds == {_TOTALS}):
        return _skipped(records[end:])
    lines = [each.line for each in records[end:]]
    return Footer(
        lines,
        f"looks like {' or '.join(sorted(kinds))}, not data. "
        f"Pass skip_footer={len(lines)} to skip it, or skip_footer=0 if it is data",
    )


def _skipped(last: Sequence[Record]) -> Footer:
    if not last:
        return Footer([])
    note = f"skipped the footer from line {last[0].line}: {glimpse(last[0])}"
    return Footer([each.line for each in last], note=note)


def _afterword(record: Record, before: Sequence[Record], layout: Layout) -> str | None:
    """What a record at the end is, if it is not data."""
    if len(layout.names) < 2:
        return None
    data = [each for each in before if len(each.filled) > 1]
    label, *others = record.filled
    at = record.cells.index(label)
    if not others and not is_figure(label) and data and at <= layout.margin:
        alone = sum(len(each.filled) == 1 for each in before[: before.index(data[-1])])
        sentence = len(label.split()) > 2 and not alone
        apart = is_apart(record, before[-1]) or len(before[-1].filled) == 1
        keyed = all(is_figure(cell_at(each, at)) for each in data[-4:-1] or data)
        marked = is_note(record) and not all(map(is_note, data))  # as tags all start with #
        if marked or (sentence and (apart or keyed or len(record.cells) == 1)):
            return "a footnote"
    if others and len(others) < 3 and is_note(record) and label.endswith(":"):
        return "a footnote"
    is_new = all(cell_at(each, at) != label for each in data)
    if data and is_new and _TRAILER.fullmatch(label) and all(map(is_figure, others)):
        return None if _is_vehicle(record, before, layout) else "a trailer"
    labels = [cell_at(each, at) for each in data]
    if len(data) > 1 and any(all(map(each.fullmatch, [label, *labels])) for each in _SCALES):
        return None
    # `Total UK` may be a firm. It is not if it lacks a cell that the other rows all have.
    lacking = any(
        not cell and all(cell_at(each, at) for each in data) for at, cell in enumerate(record.cells)
    )
    first, last = label.split()[0], label.split()[-1]
    qualified = TOTAL.fullmatch(first) or TOTAL.fullmatch(last)
    if others and data and (TOTAL.fullmatch(label) or (lacking and qualified)):
        if _is_title(record, data):
            return None
        sums = all(is_figure(cell) or MISSING.fullmatch(cell) for cell in others)
        return _TOTALS if sums and is_new else None
    if others and (qualified or _WHOLE.match(label)):  # such as `All regions`: its sums decide
        record = Record(record.line, [*record.cells[:at], "", *record.cells[at + 1 :]])
        return _TOTALS if _adds_up(record, data, layout, most=1.001) else None
    most = 2 if _is_from_top(before, layout) else inf
    return _TOTALS if _adds_up(record, data, layout, most) else None


def _is_from_top(records: Sequence[Record], layout: Layout) -> bool:
    return any(each.line == records[0].line for each in layout.opening[:2])


def _is_vehicle(record: Record, before: Sequence[Record], layout: Layout) -> bool:
    """Whether it is a full row called Trailer, with no figure that may count the rows."""
    label, *figures = record.filled
    most = len(before) + 2 if _is_from_top(before, layout) else inf
    counts = any(each.isdecimal() and len(before) <= float(each) <= most for each in figures)
    return (
        label in ("Trailer", "trailer") and len(record.filled) == len(layout.names) and not counts
    )


def _is_title(record: Record, data: Sequence[Record]) -> bool:
    """Such as `Total Recall,1990,`: it has a year among years, or figures too small for sums."""
    label = record.filled[0]
    if not _TITLE.match(label) or TOTAL.fullmatch(label):
        return False
    columns = [
        (cell, [other for each in data if (other := cell_at(each, at))])
        for at, cell in enumerate(record.cells)
        if is_figure(cell)
    ]
    if any(above and all(map(YEAR.fullmatch, [cell, *above])) for cell, above in columns):
        return not any(_may_be_sum(*each) for each in columns if not YEAR.fullmatch(each[0]))
    # A row of totals leaves out the text between its label and its figures.
    is_unbroken = all(record.cells[record.cells.index(label) : record.reach])
    return is_unbroken and not any(_may_be_sum(*each) for each in columns)


def _may_be_sum(cell: str, above: Sequence[str]) -> bool:
    try:
        values = list(map(float, above))
        return min(values) < 0 or float(cell) >= max(values)
    except ValueError:
        return True


def _adds_up(record: Record, data: Sequence[Record], layout: Layout, most: float) -> bool:
    """Whether a row lacks the first cell that all others have, and each of its cells is a sum.

    A cell may be up to `most` times the sum, as `data` may be only the last of the rows.
    """
    if len(data) < 3 or cell_at(record, layout.margin) or not all(map(is_figure, record.filled)):
        return False
    if not all(cell_at(each, layout.margin) for each in data):
        return False
    try:
        return all(
            (total := sum(float(cell_at(each, at) or 0) for each in data)) > 0
            and 0.999 <= float(cell) / total <= most
            for at, cell in enumerate(record.cells)
            if cell
        )
    except ValueError:
        return False
