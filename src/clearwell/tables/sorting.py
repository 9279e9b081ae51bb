"""Sorts a table of any size: stretches of it in memory, and then a merge of those from disk."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from clearwell.tables.identity import numbers
from clearwell.tables.spill import Spill, Spilt, spill_in, stretches, ways_in_a_pass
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
        runs: list[_Run] = []
        start = ways = 0
        for rows, is_last in stretches(table, table.height):
            rows = in_order(rows.with_columns(numbers(start, rows.height).alias(_AT)))
            if is_last and not start:
                yield from _batches(rows)
                return
            start += rows.height
            ways = ways or max(2, ways_in_a_pass(table.height // rows.height + 2, rows.height))
            runs.append(_spilt([rows], ways, spill))
        del rows
        while len(runs) > ways:
            groups = (runs[at : at + ways] for at in range(0, len(runs), ways))
            runs = [_spilt(_merge(group, in_order), ways, spill) for group in groups]
        yield from chain.from_iterable(map(_batches, _merge(runs, in_order)))


class _Run(NamedTuple):
    """Sorted rows on disk, with the first row of each piece."""

    pieces: list[Spilt]
    heads: pl.DataFrame


def _spilt(stretches_in_order: Iterable[pl.DataFrame], ways: int, spill: Spill) -> _Run:
    pieces: list[Spilt] = []
    heads = []
    for rows in stretches_in_order:
        # The merge holds a piece of every run, which together must be about one stretch.
        size = -(-rows.height // max(_FEWEST_PIECES, ways))
        heads.append(detached(rows.gather_every(size)))
        pieces += map(spill.put, rows.iter_slices(size))
    return _Run(pieces, pl.concat(heads, rechunk=True))


def _merge(
    runs: list[_Run], in_order: Callable[[pl.DataFrame], pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """Pieces come in the order of their first rows, so all before the latest of those is final."""
    pieces = [piece for run in runs for piece in run.pieces]
    order = in_order(pl.concat(run.heads for run in runs).with_row_index(_PIECE))[_PIECE]
    firsts: list[int] = []
    waiting: list[pl.DataFrame] = []

    def read(piece: Spilt) -> pl.DataFrame:
        rows = piece.read()
        firsts.append(rows[_AT][0])
        return rows

    for rows, is_last in stretches(read(pieces[number]) for number in order):
        rows = in_order(pl.concat([*waiting, rows]))
        # Unless it is the last, a stretch has looked one piece ahead.
        end = rows.height if is_last else (rows[_AT] == firsts[-2]).arg_true()[0] + 1
        waiting = [detached(rows[end:])]
        yield rows[:end]


def _batches(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    # Text that is put in its new order once is much quicker for all that read it next.
    return map(detached, slices(rows.drop(_AT)))
