"""Turns the log's cells into the very values that a reading of the table gives.

Numbers are taken as they are. The rest is spelt as the server would send it, and is then given its
type by the code that reads a query's rows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from pymysql.constants import FIELD_TYPE

from clearwell.connectors.sql.columns import ZONED, split_type
from clearwell.connectors.sql.database import Database
from clearwell.connectors.sql.dialects.mysql import binary_rows, reading
from clearwell.connectors.sql.dialects.mysql.change_log import binary_json
from clearwell.connectors.sql.dialects.mysql.change_log.catalog import Column
from clearwell.connectors.sql.dialects.mysql.change_log.events import (
    DATETIME2,
    TIME2,
    TIMESTAMP2,
    Cell,
)
from clearwell.connectors.sql.dialects.mysql.change_log.rows import (
    Cells,
    Undecodable,
    bytes_of_digits,
    digit_groups,
)
from clearwell.connectors.sql.dialects.mysql.types import members_of, type_name
from clearwell.connectors.sql.dialects.wire import Array, SentRows, with_nulls

_INTEGERS = (
    *(FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24),
    *(FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG),
)
_PACKED_TYPES = {"uuid": 16, "inet6": 16, "inet4": 4}
_UTF8 = ("utf8mb4", "utf8mb3", "utf8", "ascii")
_NOT_ASCII_COMPATIBLE = ("ucs2", "utf16", "utf16le", "utf32", "swe7", "sjis")
_PER_QUERY = 500


class ColumnDecoder:
    """Decodes one column of some rows.

    Args:
        database: A connection on which text in other character sets is converted.
        content: The bytes that the cells are in.
        column: The column, as the catalog has it.
        cell: How the log stores it.
        cells: Where its cells are.
    """

    def __init__(
        self, database: Database, content: SentRows, column: Column, cell: Cell, cells: Cells
    ) -> None:
        self._database, self._content, self._column = database, content, column
        self._cell, self._cells = cell, cells
        self._width = int(cells.lengths[0]) if len(cells.lengths) else 1

    def values(self, dtype: pl.DataType | None) -> pl.Series:
        """Give the values, for a column that a query gives as `dtype`."""
        present = self._cells.present
        values = self._decoded(dtype) if present.any() else pl.Series(dtype=pl.String)
        if values.dtype in (pl.String, pl.Binary) or dtype == pl.Boolean:
            cells = values if values.dtype == pl.Binary else values.cast(pl.String).cast(pl.Binary)
            values = reading.typed(cells, dtype, [], self._column.nullable)
        elif dtype is not None:
            values = values.cast(dtype)
        if present.all():
            return values
        if not present.any():
            return values.clear(len(present))
        return values.gather(with_nulls(pl.Series(present.cumsum() - 1), ~present))

    def _decoded(self, dtype: pl.DataType | None) -> pl.Series:
        (code, sizes), declared = self._cell, self._column.type
        if code in _INTEGERS:
            return pl.Series(self._little_endian(signed="unsigned" not in declared))
        if code in (FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE):
            numbers = pl.Series(self._content.peek(f"<f{self._width}", self._cells.starts))
            places = split_type(declared)[1][1:]
            return _each(numbers, lambda number: f"{number:.{places[0]}f}") if places else numbers
        if code == FIELD_TYPE.NEWDECIMAL:
            return self._decimals()
        if code == FIELD_TYPE.BIT:
            return pl.Series(self._big_endian(0, self._width).view(np.uint64))
        if code == FIELD_TYPE.YEAR:
            years = self._little_endian().astype(np.int64)
            return pl.Series(np.where(years, years + 1900, 0))
        if code in (FIELD_TYPE.DATE, TIMESTAMP2, DATETIME2, TIME2):
            return self._temporal()
        if code == FIELD_TYPE.STRING and sizes[0] in (FIELD_TYPE.ENUM, FIELD_TYPE.SET):
            return self._members(is_set=sizes[0] == FIELD_TYPE.SET)
        self._content.at = self._cells.starts
        return self._texts(self._content.cells(self._cells.lengths))

    def _texts(self, cells: pl.Series) -> pl.Series:
        charset, name = self._column.charset, type_name(self._column.type)
        if self._cell.code == FIELD_TYPE.JSON:
            return _each(cells, binary_json.text)
        if name == "binary":  # the log leaves out the zeros that pad it
            size = split_type(self._column.type)[1][0]
            return _each(cells, lambda cell: cell.ljust(size, b"\0"), pl.Binary())
        if size := _PACKED_TYPES.get(name, 0):
            padded = _each(cells, lambda cell: cell.ljust(size, b"\0"), pl.Binary())
            return self._converted(padded, padded.unique(), f"CAST(x'{{}}' AS {name})")
        if charset is None or charset in _UTF8:
            return cells
        foreign = cells
        if charset not in _NOT_ASCII_COMPATIBLE:
            foreign = cells.filter(~cells.bin.encode("hex").str.contains("^([0-7].)*$"))
        return self._converted(cells, foreign.unique(), f"CONVERT(x'{{}}' USING {charset})")

    def _converted(self, cells: pl.Series, distinct: pl.Series, template: str) -> pl.Series:
        """Have the server spell some of the cells, as it would for a query."""
        spelt: list[bytes] = []
        for start in range(0, len(distinct), _PER_QUERY):
            picks = (template.format(cell.hex()) for cell in distinct.slice(start, _PER_QUERY))
            spelt += [
                text.encode() for text in self._database.query(f"SELECT {', '.join(picks)}")[0]
            ]
        return cells.replace(distinct, pl.Series(spelt, dtype=pl.Binary)) if spelt else cells

    def _members(self, *, is_set: bool) -> pl.Series:
        members = members_of(self._column.type)
        if self._column.charset == "utf8mb4" and any("?" in member for member in members):
            raise Undecodable(f"the catalog may have put ? for an emoji in {self._column.name}")

        def spell(number: int) -> str:
            if is_set:
                return ",".join(name for bit, name in enumerate(members) if number >> bit & 1)
            return members[number - 1] if number else ""

        return _each(pl.Series(self._little_endian()), spell)

    def _decimals(self) -> pl.Series:
        whole, places = digit_groups(*self._cell.sizes)
        is_negative, offset, groups = self._big_endian(0, 1) < 128, 0, []
        for digits in whole + places:
            size = bytes_of_digits(digits)
            number = self._big_endian(offset, size) ^ (0 if offset else 1 << 8 * size - 1)
            groups.append(_digits(number ^ is_negative * ((1 << 8 * size) - 1), digits))
            offset += size
        before = pl.concat_str(pl.lit(""), *groups[: len(whole)]).str.strip_chars_start("0")
        after = [pl.lit("."), *groups[len(whole) :]] if places else []
        return pl.select(pl.concat_str(_sign(is_negative), before.str.zfill(1), *after)).to_series()

    def _temporal(self) -> pl.Series:
        code, sizes = self._cell
        none = np.zeros(len(self._cells.starts), bool)
        if code == FIELD_TYPE.DATE:
            packed = self._little_endian()
            parts = [packed >> 9, packed >> 5 & 15, packed & 31, *[packed * 0] * 4]
            return binary_rows.moments(parts, none, None)
        places, size = sizes[0], (sizes[0] + 1) // 2
        if code == TIME2:  # one signed number, fraction and all
            packed = self._big_endian(0, 3 + size) - (0x800000 << 8 * size)
            is_negative, packed = packed < 0, np.abs(packed)
            packed, fraction = packed >> 8 * size, packed & (1 << 8 * size) - 1
        else:
            packed = self._big_endian(0, self._width - size)
            fraction = self._big_endian(self._width - size, size) if size else packed * 0
        microseconds = fraction * 100 ** (3 - size)
        if code == TIMESTAMP2:
            counts = packed * 1_000_000 + microseconds
            times = with_nulls(pl.Series(counts), counts == 0).cast(ZONED)
            if counts.all():
                return times
            zero = "0000-00-00 00:00:00" + ("." + "0" * places if places else "")
            return times.dt.to_string("%Y-%m-%d %H:%M:%S%.6f").fill_null(zero)
        clock = [packed >> 12 & (1023 if code == TIME2 else 31), packed >> 6 & 63, packed & 63]
        if code == DATETIME2:
            day = [*np.divmod(packed >> 22 & 0x1FFFF, 13), packed >> 17 & 31]
            return binary_rows.moments([*day, *clock, microseconds], none, places)
        spelt = pl.concat_str((_digits(part, 2) for part in clock), separator=":")
        text = [_sign(is_negative), spelt]
        if places:
            text += [pl.lit("."), _digits(microseconds // 10 ** (6 - places), places)]
        return pl.select(pl.concat_str(text)).to_series()

    def _little_endian(self, *, signed: bool = False) -> Array:
        unused = 64 - 8 * self._width
        numbers: Array = self._content.peek("<i8" if signed else "<u8", self._cells.starts)
        return numbers << unused >> unused

    def _big_endian(self, offset: int, size: int) -> Array:
        numbers: Array = self._content.peek(">u8", self._cells.starts + offset) >> 64 - 8 * size
        return numbers.astype(np.int64)


def _each(
    cells: pl.Series, convert: Callable[[Any], Any], dtype: pl.DataType | None = None
) -> pl.Series:
    """Convert each distinct cell in Python, by default to text."""
    distinct, dtype = cells.unique(), dtype or pl.String()
    converted = pl.Series([convert(cell) for cell in distinct], dtype=dtype)
    return cells.replace_strict(distinct, converted, return_dtype=dtype)


def _digits(numbers: Array, count: int) -> pl.Expr:
    return pl.lit(pl.Series(numbers)).cast(pl.String).str.zfill(count)


def _sign(is_negative: Array) -> pl.Expr:
    return pl.when(pl.lit(pl.Series(is_negative))).then(pl.lit("-")).otherwise(pl.lit(""))
