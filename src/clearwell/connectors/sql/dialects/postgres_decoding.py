"""Decodes PostgreSQL's binary COPY format, a column at a time.

`postgres_copy` describes the format. The server sends each row as a message of its own, so where
the rows start is known, and one step along all of them finds the next column.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from clearwell.connectors.sql.dialects.postgres_copy import DAY, EPOCH_DAYS, Array

_NUMBERS: dict[type[pl.DataType], str] = {
    pl.Boolean: "?",
    pl.Int16: "i2",
    pl.Int32: "i4",
    pl.Int64: "i8",
    pl.Float32: "f4",
    pl.Float64: "f8",
    pl.Date: "i4",
    pl.Datetime: "i8",
    pl.Time: "i8",
}
_LENGTH = np.dtype(">i4")
PADDING = bytes(12)
"""Follows the rows, since a null is read as if it had a value too."""


class Unholdable(Exception):
    """The column at `position` has a date or a time that Polars has no value for."""

    def __init__(self, position: int) -> None:
        self.position = position


def decode(content: bytes, sizes: list[int], dtypes: Sequence[pl.DataType]) -> list[pl.Series]:
    """The columns of the rows in `content`, which have these sizes."""
    ends = np.array(sizes, np.int64).cumsum()
    at = np.concatenate([[0], ends])[:-1] + 2
    whole = None
    columns = []
    for position, dtype in enumerate(dtypes):
        number = _NUMBERS.get(dtype.base_type())
        layout = [("length", _LENGTH), *([("value", f">{number}")] if number else [])]
        cells = _records_at(content, at, np.dtype(layout))
        lengths = cells["length"].astype(np.int64)
        nulls = lengths < 0
        lengths[nulls] = 0
        at += _LENGTH.itemsize
        if number:
            numbers = cells["value"].astype(number)
            numbers[nulls] = 0
            values = pl.Series(_from_epoch(numbers, dtype, position))
        else:
            whole = pl.Series([content]) if whole is None else whole
            places = pl.DataFrame({"at": at, "length": lengths})
            values = places.select(pl.lit(whole).bin.slice(pl.nth(0), pl.nth(1)))[:, 0]
        values = values.cast(dtype)
        columns.append(values.set(pl.Series(nulls), None) if nulls.any() else values)
        at += lengths
    if not np.array_equal(at, ends):
        raise ValueError("the server did not send its rows one at a time, as PostgreSQL does")
    return columns


def _records_at(content: bytes, starts: Array, layout: np.dtype[np.void]) -> Array:
    """The record at each start, through a view that has one at every byte."""
    count = len(content) - layout.itemsize + 1
    return np.ndarray(count, f"V{layout.itemsize}", content, strides=(1,))[starts].view(layout)


def _from_epoch(numbers: Array, dtype: pl.DataType, position: int) -> Array:
    """Dates and times as Polars counts them. Infinity is the least or the greatest number."""
    if not (dtype.is_temporal() and len(numbers)):
        return numbers
    if dtype == pl.Time:
        if numbers.max() >= DAY:
            raise Unholdable(position)
        return numbers * 1000
    shift, bounds = EPOCH_DAYS * (1 if dtype == pl.Date else DAY), np.iinfo(numbers.dtype)
    if numbers.min() == bounds.min or numbers.max() > bounds.max - shift:
        raise Unholdable(position)
    return numbers + shift
