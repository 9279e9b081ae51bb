"""The one crossing between Python values and columns.

Polars' own inference looks at the first values and silently cuts or nulls the rest. Here a
column's type comes from all of its values, and what no type holds exactly becomes JSON.
"""

from __future__ import annotations

import enum
import uuid
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from itertools import chain, repeat
from operator import setitem
from pathlib import PurePath
from types import NoneType
from typing import Any

import polars as pl

from clearwell.common.errors import DefinitionError
from clearwell.tables import json
from clearwell.tables.identity import data_columns, frame_of
from clearwell.tables.json import JSON, LongNumber
from clearwell.tables.names import usable

Row = dict[str, Any]
"""One row, as a dict from each column's name to its value."""

DECIMAL_DIGITS = 38
EXACT_IN_FLOAT = 2**53

_PLAIN_TYPES: dict[type, pl.DataType] = {
    str: pl.String(),
    bool: pl.Boolean(),
    float: pl.Float64(),
    date: pl.Date(),
    timedelta: pl.Duration("us"),
    bytes: pl.Binary(),
}
_KNOWN_TYPES = {*_PLAIN_TYPES, int, Decimal, datetime, time, dict, list, LongNumber}


def to_values(values: pl.Series) -> list[Any]:
    """List the Python values of a column."""
    return json.decode(values) if values.dtype == JSON else values.to_list()


def to_series(name: str, values: list[Any]) -> pl.Series:
    """Make a column that holds `values` exactly."""
    kinds = set(map(type, values)) - {NoneType}
    if not kinds <= _KNOWN_TYPES:
        values = [_simplify(value) for value in values]
        kinds = set(map(type, values)) - {NoneType}
    try:
        typed = _typed(name, values, kinds)
        return json.encode(name, values) if typed is None else typed
    except (TypeError, UnicodeEncodeError, RecursionError) as error:
        raise DefinitionError(
            f"Column {name!r}: {error}. Give text, numbers, dates, times, lists or dicts."
        ) from None


def to_rows(frame: pl.DataFrame) -> list[Row]:
    """List the rows of `frame` as dicts, without their identity."""
    names = data_columns(frame.columns)
    return rows_of({name: to_values(frame[name]) for name in names}, frame.height)


def rows_of(columns: Mapping[str, list[Any]], height: int) -> list[Row]:
    """Make a dict for each row of `columns`."""
    # Filling copies of one dict, a column at a time, is quicker than making each anew.
    rows = list(map(dict.copy, repeat(dict.fromkeys(columns), height)))
    for name, values in columns.items():
        deque(map(setitem, rows, repeat(name), values), maxlen=0)
    return rows


def columns_of(rows: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, list[Any]]]:
    """Yield the values of each key that any of `rows` has, in the order of first appearance."""
    keys = dict.fromkeys(chain.from_iterable(rows))
    if len({usable(str(key)) for key in keys}) < len(keys):
        raise DefinitionError(f"Two of these keys would name the same column: {list(keys)!r}.")
    for key in keys:
        yield usable(str(key)), [row.get(key) for row in rows]


def to_frame(rows: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """Make a frame of `rows`, with a column for every key that any of them has."""
    return frame_of([to_series(*column) for column in columns_of(rows)], len(rows))


def to_text(values: pl.Series) -> pl.Series:
    """Turn any column into text that loses nothing. A string in a JSON column loses its quotes."""
    dtype = values.dtype
    if dtype == pl.String:
        return values.clone()
    if dtype == JSON or dtype.is_nested() or dtype == pl.Object:
        return pl.Series(values.name, list(map(value_text, to_values(values))), pl.String)
    if dtype == pl.Binary:
        return values.bin.encode("hex")
    if dtype == pl.Duration:
        return values.dt.to_string("iso")
    if dtype == pl.Time:
        return values.dt.to_string("%H:%M:%S%.f")
    if isinstance(dtype, pl.Datetime):
        return values.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
    return values.cast(pl.String)


def fits_float(text: pl.Expr) -> pl.Expr:
    """Tell whether a float gives back the digits of these numbers, which have no grouping."""

    def digits(number: pl.Expr) -> pl.Expr:
        return number.str.replace_all("[eE].*|[^0-9]", "").str.strip_chars("0")

    held = text.cast(pl.Float64, strict=False).cast(pl.String)
    return ((held == text) | (digits(held) == digits(text))).fill_null(False)


def joined_text(rows: pl.DataFrame, names: Sequence[str]) -> pl.Series | None:
    """Join the cells of these columns into one text for each row, such as a key for an event."""
    texts = [to_text(rows[name]) for name in names]
    if len(texts) < 2:
        return texts[0] if texts else None
    return pl.select(pl.concat_str([text.fill_null("") for text in texts], separator=", "))[:, 0]


def value_text(value: Any) -> str | None:
    """Write one Python value as text for an event."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict | list | bool):
        try:
            return json.dumps(value)
        except TypeError:
            return repr(value)
    return str(value)


def _typed(name: str, values: list[Any], kinds: set[type]) -> pl.Series | None:
    """`values` in a column type of their own, or None if there is none that fits them all."""
    if not kinds:
        return pl.Series(name, values, pl.Null)
    if len(kinds) == 1 and (dtype := _PLAIN_TYPES.get(next(iter(kinds)))):
        return pl.Series(name, values, dtype)
    if kinds == {int}:
        integers = pl.Series(name, values, pl.Int64, strict=False)
        fits = not integers.has_nulls() or integers.null_count() == values.count(None)
        return integers if fits else _decimals(name, values)
    if kinds == {int, float}:
        exact = all(abs(value) <= EXACT_IN_FLOAT for value in values if type(value) is int)
        return pl.Series(name, values, pl.Float64) if exact else None
    if kinds <= {int, Decimal}:
        return _decimals(name, values)
    if LongNumber in kinds and kinds <= {int, float, LongNumber}:
        try:
            return _decimals(
                name, [None if cell is None else Decimal(repr(cell)) for cell in values]
            )
        except InvalidOperation:  # an exponent of 19 digits
            return None
    if kinds == {datetime}:
        return _datetimes(name, values)
    if kinds == {time} and not any(value and value.tzinfo for value in values):
        return pl.Series(name, values, pl.Time)
    return None


def _decimals(name: str, values: list[Any]) -> pl.Series | None:
    decimals = [None if value is None else Decimal(value) for value in values]
    present = [value for value in decimals if value is not None]
    if not all(value.is_finite() for value in present):
        return None
    scale = max(0, *(-int(value.as_tuple().exponent) for value in present))
    if max(0, *(value.adjusted() + 1 for value in present)) + scale > DECIMAL_DIGITS:
        return None
    texts = [None if value is None else format(value, "f") for value in decimals]
    return pl.Series(name, texts, pl.String).cast(pl.Decimal(DECIMAL_DIGITS, scale))


def _datetimes(name: str, values: list[Any]) -> pl.Series | None:
    zones = {value.tzinfo and getattr(value.tzinfo, "key", "UTC") for value in values if value}
    if zones == {None}:
        return pl.Series(name, values, pl.Datetime("us"))
    if None in zones:
        return None
    instants = [value and value.astimezone(UTC) for value in values]
    zone = zones.pop() if len(zones) == 1 else None
    return pl.Series(name, instants, pl.Datetime("us", "UTC")).dt.convert_time_zone(zone or "UTC")


def _simplify(value: Any) -> Any:
    """The built-in value that a subclass, an enum or a NumPy or pandas scalar stands for."""
    if value is None or type(value) in _KNOWN_TYPES:
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, enum.Enum):
        return _simplify(value.value)
    if isinstance(value, uuid.UUID | PurePath | str):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__name__ == "datetime64":  # tolist() gives nanoseconds as a bare integer
        return value.astype("datetime64[us]").tolist()
    for convert in ("to_pydatetime", "to_pytimedelta", "tolist"):
        if hasattr(value, convert):
            return getattr(value, convert)()
    return value
