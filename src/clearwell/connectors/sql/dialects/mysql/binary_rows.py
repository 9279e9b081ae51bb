"""Decodes the rows of a prepared statement, whose numbers and dates neither side has to spell.

A row is a zero, a bit for each cell that is null, and then the other cells.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl
from pymysql.constants import FIELD_TYPE, FLAG

from clearwell.connectors.sql.dialects.mysql.packets import next_cells
from clearwell.connectors.sql.dialects.wire import CELLS_AT_ONCE, Array, SentRows, with_nulls
from clearwell.connectors.sql.extremes import DAY
from clearwell.tables.values import to_text

NO_FIXED_SCALE = 31
"""The scale that the server reports for a FLOAT or DOUBLE that was declared without one."""
_INTEGER_BYTES = {
    FIELD_TYPE.TINY: 1,
    **dict.fromkeys([FIELD_TYPE.SHORT, FIELD_TYPE.YEAR], 2),
    **dict.fromkeys([FIELD_TYPE.INT24, FIELD_TYPE.LONG], 4),
    FIELD_TYPE.LONGLONG: 8,
}
_FLOATS = {FIELD_TYPE.FLOAT: "<f4", FIELD_TYPE.DOUBLE: "<f8"}
_MOMENTS = (FIELD_TYPE.DATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP)
_MOMENT = ("u1", "<u2", "u1", "u1", "u1", "u1", "u1", "<u4")  # its length, the year, and so on
_SENT_IF_LONGER_THAN = (0, 0, 0, 4, 4, 4, 7)
_FIRST_NULL_BIT = 2


def can_decode(fields: Sequence[Any]) -> bool:
    """Tell whether the values would be those of the server's text, which rounds a FLOAT(5,2)."""
    return bool(fields) and not any(
        field.type_code == FIELD_TYPE.TIME
        or (field.type_code in _FLOATS and field.scale < NO_FIXED_SCALE)
        for field in fields
    )


def decode(rows: SentRows, fields: Sequence[Any]) -> Iterator[pl.Series]:
    """Yield each column as numbers, dates or timestamps, or else as the bytes of its text."""
    rows.at += 1
    bitmap = np.stack(
        [rows.peek("u1", rows.at + at) for at in range((len(fields) + _FIRST_NULL_BIT + 7) // 8)]
    )
    rows.at += len(bitmap)
    nulls = np.unpackbits(bitmap, axis=0, bitorder="little")[_FIRST_NULL_BIT:].view(np.bool_)
    has_nulls, layouts, position = np.asarray(nulls.any(axis=1)), list(map(_number, fields)), 0
    while position < len(fields):
        absent, layout = nulls[position], layouts[position]
        ahead = range(position, min(position + CELLS_AT_ONCE, len(fields)))
        if run := [
            layouts[at] for at in takewhile(lambda at: layouts[at] and not has_nulls[at], ahead)
        ]:
            yield from map(pl.Series, rows.fields(run))
            rows.at += sum(np.dtype(each).itemsize for each in run)
        elif layout:
            yield with_nulls(pl.Series(rows.fields([layout])[0]), absent)
            rows.at += ~absent * np.dtype(layout).itemsize
        elif fields[position].type_code in _MOMENTS:
            yield _moments(rows, absent, fields[position])
        else:
            yield next_cells(rows, absent)
        position += len(run) or 1


def _number(field: Any) -> str:
    """Give the NumPy layout of a column of numbers, and nothing for any other."""
    if size := _INTEGER_BYTES.get(field.type_code):
        return f"<{'u' if field.flags & FLAG.UNSIGNED else 'i'}{size}"
    return _FLOATS.get(field.type_code, "")


@functools.cache
def _month_starts() -> Array:
    """The day, counted from 1970, on which each month from the year 0 to the year 10000 starts."""
    months = np.arange(10_001 * 12) - 1970 * 12
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _moments(rows: SentRows, absent: Array, field: Any) -> pl.Series:
    """Read dates or timestamps, which come as text if any is none, such as 2024-02-00."""
    length, *sent = rows.fields(_MOMENT)
    length = np.where(absent, 0, length).astype(np.int64)
    rows.at += length + ~absent
    parts = [
        part * (length > least) for part, least in zip(sent, _SENT_IF_LONGER_THAN, strict=True)
    ]
    return moments(parts, absent, None if field.type_code == FIELD_TYPE.DATE else field.scale)


def moments(parts: Sequence[Array], absent: Array, places: int | None) -> pl.Series:
    """Make dates or timestamps, or text if any is none.

    Args:
        parts: The years, months, days, hours, minutes, seconds and microseconds.
        absent: Where there is no value.
        places: How many digits the column has after the seconds, or None if it has dates.
    """
    year, month, day, hour, minute, second, fraction = (part.astype(np.int64) for part in parts)
    starts, months = _month_starts(), np.maximum(year * 12 + month - 1, 0)
    days = starts[months] + day - 1
    is_odd = (year == 0) | (month == 0) | (day == 0) | (days >= starts[months + 1])
    if places is None:
        values = pl.Series(days).cast(pl.Date)
    else:
        clock = ((hour * 60 + minute) * 60 + second) * 1_000_000 + fraction
        values = pl.Series(days * DAY + clock).cast(pl.Datetime("us"))
    values = with_nulls(values, is_odd)
    if not (odd := np.flatnonzero(is_odd & ~absent)).size:
        return values
    width = 10 if places is None else 19 + bool(places) + places
    spelt = [
        "{:04}-{:02}-{:02} {:02}:{:02}:{:02}.{:06}".format(*each)[:width]
        for each in zip(*(part[odd].tolist() for part in parts), strict=True)
    ]
    return to_text(values).scatter(odd, spelt).cast(pl.Binary)
