"""Subtotals amid a table's rows.

A label alone proves nothing, as Total is also a firm and a category. A row is a total if it also
adds up the rows next to it, or lacks a cell that the others have.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from functools import reduce
from operator import and_

import polars as pl

from clearwell.common.wording import plural
from clearwell.connectors.files.layout.detection import Layout
from clearwell.connectors.files.layout.sample import TOTAL
from clearwell.connectors.files.layout.suspects import LARGEST_GROUP, OUTRIGHT, Suspect, suspects_at
from clearwell.connectors.files.layout.unlabelled_totals import UnlabelledTotals
from clearwell.tables.values import to_text

_LABEL = rf"(?i)^[ *]*(?:{TOTAL.pattern})(?: |$)| (?:{TOTAL.pattern})[ *]*$"
# Every label has one of these, and a search for them is several times quicker.
_TOTAL_WORD = r"(?i-u:tota|sum|gesamt|ergebnis|average)|[合小]|(?i:ито)"
_MOST_COLUMNS = 6  # of text, and as many of figures
_MOST_MISSES = 300  # a label that has this often been no total is a value, and is not tried again
_USUAL_VALUE = 10  # a label in this many full rows may have gaps too

Kind = tuple[int | None, str | None]
"""A label's column and, if it recurs, its text."""


class SubtotalDetector:
    """Watches one table's rows, which it is shown in order."""

    def __init__(self, layout: Layout) -> None:
        figures = sorted(position - layout.columns.start for position in layout.figures)
        texts = [index for index in range(len(layout.names)) if not index or index not in figures]
        self._texts = texts[:_MOST_COLUMNS]
        self._figures = [index for index in figures if index > 0][-_MOST_COLUMNS:]
        self._names = layout.names
        self._skips = layout.options.totals == "skip"
        self._is_watching = bool(self._figures) and layout.options.totals != "keep"
        self._open_group: dict[int, pl.Series] = {}  # the rows from the last suspect on
        self._known: set[Kind] = set()
        self._categories: set[Kind] = set()
        self._misses = Counter[str]()
        self._unlabelled = UnlabelledTotals(self._texts, self._figures)
        self._found = 0

    def find(self, rows: pl.DataFrame) -> list[int]:
        """Return the indices of the totals among the next rows."""
        if not (self._is_watching and rows.height):
            return []
        cells = self._cells_of(rows)
        found = sorted({*self._find_labelled(cells), *self._unlabelled.find(cells)})
        self._found += len(found)
        return found

    def _cells_of(self, rows: pl.DataFrame) -> dict[int, pl.Series]:
        return {column: to_text(rows[:, column]) for column in (*self._texts, *self._figures)}

    def _find_labelled(self, cells: dict[int, pl.Series]) -> list[int]:
        labels = self._labels(cells)
        carried = len(self._open_group.get(0, ()))
        if carried:
            labels = {row + carried: column for row, column in labels.items()}
            labels |= self._labels({column: open[:1] for column, open in self._open_group.items()})
            cells = {key: pl.concat([self._open_group[key], cells[key]]) for key in cells}
        start = max([*labels, len(cells[0]) - LARGEST_GROUP, 0])
        self._open_group = {column: values[start:] for column, values in cells.items()}
        found = self._judge(cells, labels) if labels else []
        for row in labels.keys() - set(found):
            self._misses[_label(cells, row, labels[row])] += 1
        for row in found:
            self._misses[_label(cells, row, labels[row])] -= _MOST_MISSES
        return [row - carried for row in found if row >= carried]

    def may_be_among(self, rows: pl.DataFrame) -> bool:
        """Tell whether any row is labelled like a total, has only figures, or adds up others."""
        if not self._is_watching:
            return False
        cells = self._cells_of(rows)
        return bool(self._labels(cells)) or self._unlabelled.may_be_among(cells)

    def notes(self) -> list[str]:
        """List what the summary should say, once all rows have been shown."""
        if self._skips:
            return [f"skipped {plural(self._found, 'row')} of totals"] if self._found else []
        return [
            f"read {label!r} as a category of {self._names[column or 0]!r}, though it adds up the "
            'others. totals="skip" leaves such rows out'
            for column, label in sorted(self._categories)
        ]

    def _labels(self, cells: dict[int, pl.Series]) -> dict[int, int | None]:
        """Find the suspect rows, and the column of the label of each."""
        values = [label for label, misses in self._misses.items() if misses > _MOST_MISSES]
        labels: dict[int, int | None] = {}
        if "" not in values and all(cells[column].has_nulls() for column in self._texts):
            unlabelled = reduce(and_, (cells[column].is_null() for column in self._texts))
            labels = dict.fromkeys(unlabelled.arg_true())
        for column in self._texts:
            texts = cells[column]
            if len(rows := texts.str.contains(_TOTAL_WORD).arg_true()):
                texts = texts.gather(rows)
                is_label = texts.str.contains(_LABEL) & ~texts.is_in(values)
                labels |= dict.fromkeys(rows.filter(is_label), column)
        return labels

    def _judge(self, cells: dict[int, pl.Series], labels: dict[int, int | None]) -> list[int]:
        suspects = suspects_at(cells, labels, self._figures)
        counts: dict[Kind, list[Suspect]] = defaultdict(list)
        for suspect in suspects:
            counts[suspect.column, suspect.label].append(suspect)
        kinds: dict[Kind, list[Suspect]] = defaultdict(list)
        found = set()
        for kind, alike in counts.items():
            recurs = len(alike) > 1 or kind in self._known or kind in self._categories
            complete = sum(not suspect.lacking for suspect in alike)
            is_value = complete >= _USUAL_VALUE and complete > 3 * (len(alike) - complete)
            for suspect in alike:
                if (
                    suspect.label
                    and suspect.lacking
                    and not is_value
                    and _is_total_with_gaps(suspect, cells)
                ):
                    found.add(suspect.row)
                else:
                    kinds[kind if recurs else (suspect.column, None)].append(suspect)
        for kind, alike in kinds.items():
            if self._is_total(kind, alike, cells):
                # Under the same label, one that is rounded or spans two batches is a total too.
                same = bool(kind[1])
                found |= {
                    suspect.row for suspect in alike if suspect.adds_up or (same and suspect.plain)
                }
        for suspect in suspects:  # a total of totals
            if (
                suspect.row - 1 in found
                and suspect.plain
                and (suspect.column, suspect.label) not in self._categories
            ):
                found.add(suspect.row)
        return sorted(found)

    def _is_total(self, kind: Kind, alike: list[Suspect], cells: dict[int, pl.Series]) -> bool:
        """Tell whether most such rows add up, as one of many may do so by chance."""
        column, label = kind
        sums = [suspect for suspect in alike if suspect.adds_up]
        telling = any(len(suspect.group) > 1 or OUTRIGHT.search(suspect.label) for suspect in sums)
        if kind not in self._known | self._categories and telling and len(sums) * 2 >= len(alike):
            is_category = False
            if column is not None and label and len(sums) > 1 and not OUTRIGHT.search(label):
                # Men, Women and Total for each year are the ordinary rows of a statistical table.
                one, other = (
                    set(cells[column].gather(list(suspect.group))) for suspect in sums[:2]
                )
                is_category = one == other
            (self._categories if is_category and not self._skips else self._known).add(kind)
        return kind in self._known


def _label(cells: dict[int, pl.Series], row: int, column: int | None) -> str:
    return "" if column is None else str(cells[column][row])


def _is_total_with_gaps(suspect: Suspect, cells: dict[int, pl.Series]) -> bool:
    if len(suspect.group) > 1 or not suspect.plain:
        return len(suspect.group) > 1
    name = re.sub(_LABEL, "", suspect.label).strip(" -:")  # the North of `North Total`
    nearby = (values[max(suspect.row - 1, 0) : suspect.row + 2] for values in cells.values())
    return bool(suspect.group or not name or OUTRIGHT.match(suspect.label)) or any(
        name in values for values in nearby
    )
