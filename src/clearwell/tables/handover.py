"""Hands rows to a row step as dicts, of only the columns that it touches, and takes them back."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Sequence
from itertools import chain, repeat
from operator import is_, itemgetter, setitem
from typing import Any

import polars as pl

from clearwell.errors import PhaserError
from clearwell.tables.identity import data_columns
from clearwell.tables.json import JSON
from clearwell.tables.values import DECIMAL_DIGITS, Row, to_series, to_values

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
        # Filling copies of one dict, a column at a time, is twice as quick as making each anew.
        self.rows: list[Row] = list(map(dict.copy, repeat(dict.fromkeys(self._values), len(frame))))
        for name, values in self._values.items():
            deque(map(setitem, self.rows, repeat(name), values), maxlen=0)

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
        frame = self._frame if parents is None else self._frame[parents]
        keys = dict.fromkeys(chain.from_iterable(rows))
        if len(set(map(str, keys))) < len(keys):
            raise PhaserError(f"Two of these keys would name the same column: {list(keys)!r}.")
        regular = sum(map(len, rows)) == len(keys) * len(rows)
        columns = []
        for key in dict.fromkeys(chain(self.whole_keys(rows[0]), keys)):
            original = frame[key] if key in self._names else None
            if original is not None and key not in keys:
                columns.append(original)
                continue
            values = list(
                map(itemgetter(key), rows) if regular else map(dict.get, rows, repeat(key))
            )
            if original is not None and self._untouched(original, values, parents):
                columns.append(original)
            else:
                columns.append(taken_back(str(key), values, original))
        return pl.DataFrame(columns, height=len(rows))

    def _untouched(self, original: pl.Series, values: list[Any], parents: list[int] | None) -> bool:
        # A dict or list may have been edited in place, so being the same object proves nothing.
        if original.dtype == JSON or original.dtype.is_nested():
            return False
        before = self._values[original.name]
        return all(
            map(is_, values, before if parents is None else map(before.__getitem__, parents))
        )
