"""Hands a Python step its rows as dicts, of only the columns it touches, and takes them back."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import chain
from operator import is_
from typing import Any

import polars as pl

from clearwell.tables.identity import data_columns, frame_of, without_identity
from clearwell.tables.json import JSON
from clearwell.tables.names import usable
from clearwell.tables.values import DECIMAL_DIGITS, Row, columns_of, rows_of, to_series, to_values

_NATURAL = (
    *(pl.String(), pl.Boolean(), pl.Int64(), pl.Float64(), pl.Date(), pl.Time(), pl.Null()),
    *(pl.Datetime("us"), pl.Datetime("us", "UTC"), pl.Duration("us")),
)


def is_natural(dtype: pl.DataType) -> bool:
    """Whether a column of this type gets it again from its Python values."""
    return dtype in _NATURAL or (
        isinstance(dtype, pl.Decimal) and dtype.precision == DECIMAL_DIGITS
    )


def taken_back(name: str, values: list[Any], original: pl.Series | None) -> pl.Series:
    """A column of `values`. It keeps the type of `original` if it has its values, or none."""
    # `repr` tells 1 from 1.0 and True, at any depth.
    if (
        original is not None
        and not is_natural(original.dtype)
        and repr(values) == repr(to_values(original))
    ):
        return original
    column = to_series(name, values)
    return (
        original.clear(len(values)) if original is not None and column.dtype == pl.Null else column
    )


class Handover:
    """The rows of a frame as dicts. Columns that are not `touched` stay behind as they are."""

    def __init__(self, frame: pl.DataFrame, touched: Collection[str] | None = None) -> None:
        self._frame = frame
        self._names = data_columns(frame.columns)
        self._values = {
            name: to_values(frame[name])
            for name in self._names
            if touched is None or name in touched
        }
        self.rows = rows_of(self._values, frame.height)

    def as_they_were(self, places: list[int]) -> list[Row]:
        """Some of the rows, without the step's edits."""
        return Handover(self._frame[places], self._values).rows

    def whole_keys(self, row: Row) -> list[str]:
        """The keys that `row` would have, in order, had it been handed every column."""
        if len(self._values) == len(self._names):
            return list(row)
        kept = (name for name in self._names if name in row or name not in self._values)
        return list(dict.fromkeys(chain(kept, row)))

    def rebuild(self, rows: Sequence[Row], parents: list[int] | None = None) -> pl.DataFrame:
        """A frame of `rows`. `parents` gives the position that each came from, if not its own."""
        if not rows:
            return without_identity(self._frame.clear())
        frame = self._frame if parents is None else self._frame[parents]
        made = {}
        for name, values in columns_of(rows):
            original = frame[name] if name in self._values else None
            if original is not None and self._untouched(original, values, parents):
                made[name] = original
            else:
                made[name] = taken_back(name, values, original)
        names = dict.fromkeys(chain((usable(str(key)) for key in self.whole_keys(rows[0])), made))
        columns = [made[name] if name in made else frame[name] for name in names]
        return frame_of(columns, len(rows))

    def _untouched(self, original: pl.Series, values: list[Any], parents: list[int] | None) -> bool:
        # A dict or list may have been edited in place, so being the same object proves nothing.
        if original.dtype == JSON or original.dtype.is_nested():
            return False
        before = self._values[original.name]
        return all(
            map(is_, values, before if parents is None else map(before.__getitem__, parents))
        )
