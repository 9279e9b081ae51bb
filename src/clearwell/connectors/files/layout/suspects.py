"""Measures rows that may be totals against the rows on either side of them."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import reduce
from operator import or_

import polars as pl

from clearwell.connectors.files.layout.sample import MISSING, is_figure

OUTRIGHT = re.compile("sub|grand|sous|zwischen", re.I)
LARGEST_GROUP = 100_000  # rows that are kept from one batch to the next, for a total to add up


@dataclass
class Suspect:
    """A row that is labelled like a total, or that has only figures."""

    row: int
    column: int | None
    label: str
    group: range
    """The rows that it adds up, if any."""
    lacking: bool
    """Whether it lacks a cell that nearly all others have."""
    plain: bool
    """Whether its other text only repeats that of a row next to it."""
    mostly_sums: bool

    @property
    def adds_up(self) -> bool:
        return bool(self.group and self.mostly_sums and (self.plain or OUTRIGHT.search(self.label)))


def suspects_at(
    cells: dict[int, pl.Series], labels: dict[int, int | None], figures: list[int]
) -> list[Suspect]:
    """Measure those of the rows in `labels` that have figures."""
    suspect_rows, height = sorted(labels), len(cells[0])
    rows = sorted({near for row in suspect_rows for near in (row - 1, row, row + 1)} - {-1, height})
    text = {
        index: dict(zip(rows, values.gather(rows).str.strip_chars().fill_null(""), strict=True))
        for index, values in cells.items()
    }
    # Headings, which have no figures, say nothing of what a row of data has.
    is_data = reduce(or_, (cells[index].is_not_null() for index in figures)).scatter(
        suspect_rows, False
    )
    full = [
        index
        for index, values in cells.items()
        if values.filter(is_data).null_count() * 20 <= is_data.sum()
    ]
    edges = sorted({0, *rows, height})
    running = {
        index: [_running_sums(cells[index], mark, edges) for mark in ".,"] for index in figures
    }

    def sums(row: int, group: range) -> set[int]:
        return {
            index
            for index in figures
            for sum_above in running[index]
            if (value := sum_above[row + 1] - sum_above[row])
            and math.isclose(value, sum_above[group.stop] - sum_above[group.start], rel_tol=0.001)
        }

    suspects = []
    for before, row, after in zip(
        [-1, *suspect_rows], suspect_rows, [*suspect_rows[1:], height], strict=False
    ):
        column = labels[row]
        given = {
            index for index in cells if index != column and not MISSING.fullmatch(text[index][row])
        }
        if not any(is_figure(text[index][row]) for index in given):
            continue
        near = [other for other in (row - 1, row + 1) if 0 <= other < height]
        own = {
            index
            for index in given
            if all(text[index][row] != text[index][other] for other in near)
        }
        sides = [range(before + 1, row), range(row + 1, after)][: 1 if column is None else 2]
        group = max(sides, key=lambda side: len(sums(row, side)))
        added = sums(row, group)
        suspects.append(
            Suspect(
                row,
                column,
                "" if column is None else text[column][row],
                group if added else range(0),
                lacking=any(not text[index][row] for index in full),
                plain=own <= set(figures),
                mostly_sums=len(added) >= len(own - added) + (column is None),
            )
        )
    return suspects


def _running_sums(cells: pl.Series, mark: str, rows: list[int]) -> dict[int, float]:
    """Sum the cells above each of `rows`, read loosely with `mark` before decimals."""
    signed = cells.str.replace("^ *[(\u2212]", "-").str.replace_all(f"[^-0-9{mark}]", "")
    numbers = signed.str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    return dict(zip(rows, pl.Series([0.0]).append(numbers).cum_sum().gather(rows), strict=True))
