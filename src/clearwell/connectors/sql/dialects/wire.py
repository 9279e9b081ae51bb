"""Rows as a server sent them, read a column at a time.

Drivers go cell by cell, and take longer than the server. But each row is a message of its own, so
where the rows start is known, and one step along all of them finds the next column.
"""

from __future__ import annotations

import io
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from clearwell.common import settings

Array = np.ndarray[Any, Any]

CELLS_AT_ONCE = 20
"""The most cells of a row, of up to 12 bytes, that `SentRows.fields` may be asked for."""

_PADDING = bytes(12 * CELLS_AT_ONCE)  # the last cells, however short, are read as if they were long
_CACHED_BYTES = 1 << 18


class RowBuffer:
    """Gathers rows: `sizes.append(write(row))`, until they come to `room` bytes."""

    def __init__(self) -> None:
        self._content = io.BytesIO()
        self.write = self._content.write
        self.sizes: list[int] = []
        self.room = settings.BATCH_BYTES * 7 // 8  # Polars reuses memory only in smaller pieces

    def content(self) -> memoryview:
        """Return the bytes of the rows that have been gathered."""
        return self._content.getbuffer()[: sum(self.sizes)]

    def rows(self) -> SentRows:
        """Return all that has been gathered."""
        self.write(_PADDING)
        return SentRows(self._content.getvalue(), self.sizes)


class SentRows:
    """Some rows, with a place in each."""

    def __init__(self, content: bytes, sizes: list[int]) -> None:
        self._content = content
        self._ends = np.array(sizes, np.int64).cumsum()
        self.at = np.concatenate([[0], self._ends])[:-1]

    def peek(self, layout: Any, at: Array | None = None) -> Array:
        """Read the NumPy value at each place, through a view that has one at every byte."""
        dtype = np.dtype(layout)
        count = len(self._content) - dtype.itemsize + 1
        view = np.ndarray(count, f"V{dtype.itemsize}", self._content, strides=(1,))
        return view[self.at if at is None else at].view(dtype)  # type: ignore[no-any-return]

    def fields(self, layouts: Sequence[str]) -> list[Array]:
        """Read NumPy values that follow each other at each place, in this machine's byte order.

        A pass for each would fetch every row from memory again, so some rows are taken at a time.
        """
        record = np.dtype([("", layout) for layout in layouts])
        columns = [np.empty(len(self.at), np.dtype(each).newbyteorder("=")) for each in layouts]
        step = _CACHED_BYTES // record.itemsize
        for start in range(0, len(self.at), step):
            records = self.peek(record, self.at[start : start + step])
            for name, column in zip(record.names or (), columns, strict=True):
                column[start : start + step] = records[name]
        return columns

    def cells(self, lengths: Array) -> pl.Series:
        """Take so many bytes from each place."""
        if not lengths.any():
            return pl.repeat(b"", len(lengths), eager=True)
        places = pl.DataFrame({"at": self.at, "length": lengths})
        return places.select(pl.lit(self._whole).bin.slice(pl.nth(0), pl.nth(1)))[:, 0]

    def check_ended(self) -> None:
        """Raise unless each place is now the end of its row."""
        if not np.array_equal(self.at, self._ends):
            raise ValueError("the server's rows are not as long as their cells")

    @cached_property
    def _whole(self) -> pl.Series:
        return pl.Series([self._content])


def with_nulls(values: pl.Series, nulls: Array) -> pl.Series:
    """Make `values` null where `nulls` is true."""
    return values.set(pl.Series(nulls), None) if nulls.any() else values
