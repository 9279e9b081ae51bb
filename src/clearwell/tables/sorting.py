"""Sorts a table of any size: stretches of it in memory, and then a merge of those from disk."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import polars as pl

from clearwell.tables.identity import numbers
from clearwell.tables.spill import Spilt, spill_in, stretches
from clearwell.tables.whole import WholeTable, detached, slices

_AT = "__clearwell_at"
_PIECE = "__clearwell_piece"
_FEWEST_PIECES = 8


def sort(
    table: WholeTable, by: Sequence[pl.Expr], descending: Sequence[bool], scratch: Path
) -> Iterator[pl.DataFrame]:
    """The rows in a stable order, with nulls last."""

    def in_order(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.sort(*by, _AT, descending=[*descending, False], nulls_last=True)

    with spill_in(scratch) as spill:
        pieces: list[Spilt] = []
        heads, start = [], 0
        for rows, is_last in stretches(table, table.height):
            rows = in_order(rows.with_columns(numbers(start, rows.height).alias(_AT)))
            if is_last and not start:
                yield from _batches(rows)
                return
            start += rows.height
            # The merge holds a piece of every stretch, which together must be about one stretch.
            size = -(-rows.height // max(_FEWEST_PIECES, table.height // rows.height))
            heads.append(detached(rows.gather_every(size)))
            pieces += map(spill.put, rows.iter_slices(size))
        del rows
        order = in_order(pl.concat(heads).with_row_index(_PIECE))[_PIECE]
        yield from _merge([pieces[number] for number in order], in_order)


def _merge(
    pieces: list[Spilt], in_order: Callable[[pl.DataFrame], pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """Pieces come in the order of their first rows, so all before the latest of those is final."""
    firsts: list[int] = []
    waiting: list[pl.DataFrame] = []

    def read(piece: Spilt) -> pl.DataFrame:
        rows = piece.read()
        firsts.append(rows[_AT][0])
        return rows

    for rows, is_last in stretches(map(read, pieces)):
        rows = in_order(pl.concat([*waiting, rows]))
        # Unless it is the last, a stretch has looked one piece ahead.
        end = rows.height if is_last else (rows[_AT] == firsts[-2]).arg_true()[0] + 1
        waiting = [detached(rows[end:])]
        yield from _batches(rows[:end])


def _batches(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    # Text that is put in its new order once is much quicker for all that read it next.
    return map(detached, slices(rows.drop(_AT)))
