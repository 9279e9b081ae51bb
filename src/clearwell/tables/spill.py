"""Where a step that works on more rows than memory holds puts pieces of them aside."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import polars as pl

from clearwell.common import settings
from clearwell.tables.whole import size_of

_FEWEST_WAYS = 8
_SMALLEST_PIECE_ROWS = 2500
"""Writing and reading a smaller piece costs more than another pass over its rows."""


class Spilt(NamedTuple):
    """Some rows that have been put aside."""

    file: IO[bytes]
    start: int
    size: int

    def read(self) -> pl.DataFrame:
        """The rows."""
        self.file.seek(self.start)
        return pl.read_ipc(self.file.read(self.size))


class Spill:
    """One file of pieces, which can be read in any order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, rows: pl.DataFrame) -> Spilt:
        """Move `rows` to disk."""
        start = self._file.seek(0, os.SEEK_END)
        return Spilt(self._file, start, self._file.write(rows.write_ipc(None).getbuffer()))

    def partition(
        self, frames: Iterable[pl.DataFrame], number: pl.Expr, count: int, stretch_rows: int
    ) -> Iterator[list[Spilt]]:
        """Yield the rows of each partition in turn, even an empty one, in their own order.

        Args:
            frames: The rows, in stretches.
            number: Each row's partition, from 0 and below `count`.
            count: How many partitions there are.
            stretch_rows: About how many rows a stretch has.
        """
        width = math.ceil(count / ways_in_a_pass(count, stretch_rows))
        shares: list[list[Spilt]] = [[] for _ in range(0, count, width)]
        for rows in frames:
            for (share,), piece in rows.group_by((number // width).alias("__clearwell_share")):
                shares[share].append(self.put(piece))
        if width == 1:
            yield from shares
            return
        for start, pieces in zip(range(0, count, width), shares, strict=True):
            within = min(width, count - start)
            yield from self.partition(reread(pieces), number - start, within, stretch_rows)


def ways_in_a_pass(count: int, stretch_rows: int) -> int:
    """Choose how many ways to split or merge at once, for `count` ways in all.

    To do all in one pass takes a piece for each pair of stretches, so the time would grow with
    the square of the table.
    """
    most = max(_FEWEST_WAYS, stretch_rows // _SMALLEST_PIECE_ROWS)
    passes = math.ceil(math.log(count, most)) or 1
    return math.ceil(math.pow(count, 1 / passes))


def reread(pieces: Iterable[Spilt]) -> Iterator[pl.DataFrame]:
    """Read pieces back, joined into stretches."""
    return gathered(map(Spilt.read, pieces))


def gathered(batches: Iterable[pl.DataFrame], memory: int | None = None) -> Iterator[pl.DataFrame]:
    """Join batches into stretches, where it does not matter which is the last."""
    return (rows for rows, _ in stretches(batches, memory=memory))


@contextmanager
def spill_in(scratch: Path) -> Iterator[Spill]:
    """A spill that lasts as long as the block."""
    with tempfile.TemporaryFile(dir=scratch) as file:
        yield Spill(file)


def stretches(
    batches: Iterable[pl.DataFrame], height: int | None = None, memory: int | None = None
) -> Iterator[tuple[pl.DataFrame, bool]]:
    """`batches` joined into frames that suit memory, each with whether it is the last.

    A stretch may grow to four times the usual size for as long as it promises to take in all
    `height` rows, which spares the work on disk. `memory` is a lower limit than `SPOOL_BYTES`.
    """
    held: list[pl.DataFrame] = []
    size = rows = 0
    usual = min(memory or settings.SPOOL_BYTES, settings.SPOOL_BYTES) // 2
    for batch in batches:
        size, rows = size + size_of(batch), rows + batch.height
        may_take_all = height is not None and size * height <= 4 * usual * rows
        if held and size > usual and not may_take_all:
            yield _joined(held), False
            size, height = size_of(batch), None
        held.append(batch)
    if held:
        yield _joined(held), True


def _joined(held: list[pl.DataFrame]) -> pl.DataFrame:
    whole = pl.concat(held, rechunk=True)
    held.clear()
    return whole
