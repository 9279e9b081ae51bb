"""DuckDB's column types."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

import msgspec
import polars as pl

from clearwell.connectors.sql import extremes
from clearwell.connectors.sql.coercion import Misfit
from clearwell.connectors.sql.columns import STANDARD_TYPES, ColumnType, DatabaseColumn, TextRule
from clearwell.connectors.sql.types import TypeSystem
from clearwell.tables.json import JSON
from clearwell.tables.values import DECIMAL_DIGITS

WIDE_INTEGERS = ("HUGEINT", "UHUGEINT", "BIGNUM")

_SECOND_DIGITS = {"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3, "TIMESTAMP_NS": 9}
_LIST = re.compile(r"(\[\d*\])+$")
_WHOLE_NUMBER = TextRule(r"^\s*[+-]?\d+(\.0*)?\s*$", "would not be stored exactly")
_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


def is_nested(declared: str) -> bool:
    """Tell whether values of a type are read and written as JSON."""
    nested = ("STRUCT", "MAP", "UNION", "VARIANT", "TUPLE")
    return declared.endswith("]") or declared.startswith(nested)


def _elements(content: bytes) -> Iterator[str]:
    """Yield the text of each value in a JSON array of any depth."""
    for item in map(bytes, _decode_list(content)):
        if item.startswith(b"["):
            yield from _elements(item)
        elif item != b"null":
            text = msgspec.json.decode(item) if item.startswith(b'"') else item.decode()
            yield re.sub(r" \(BC\)(.*)", r"\1 BC", re.sub(r"(?<=:\d\d)\+00$", "+00:00", text))


class DuckDBTypes(TypeSystem):
    """The types of DuckDB."""

    by_name: ClassVar = {
        **STANDARD_TYPES,
        "tinyint": pl.Int8(),
        "utinyint": pl.UInt8(),
        "usmallint": pl.UInt16(),
        "uinteger": pl.UInt32(),
        "ubigint": pl.UInt64(),
        "hugeint": pl.Decimal(DECIMAL_DIGITS, 0),
        "float": pl.Float32(),
        "timestamp_ns": pl.Datetime("ns"),
    }
    extremes: ClassVar = extremes.SPELLINGS

    def holds(self, declared: str) -> ColumnType:
        if declared in ("UHUGEINT", "BIGNUM"):
            return ColumnType(rules=(_WHOLE_NUMBER,), is_number=True)
        if _LIST.search(declared) and not is_nested(element := _LIST.sub("", declared)):
            return ColumnType(element=self.holds(element))
        if (digits := _SECOND_DIGITS.get(declared)) is not None:
            return ColumnType(pl.Datetime("ns" if digits == 9 else "us"), second_digits=digits)
        return super().holds(declared)

    def new_type(self, dtype: pl.DataType, key_width: int = 0) -> str:
        fine = isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns" and not dtype.time_zone
        return "TIMESTAMP_NS" if fine else super().new_type(dtype)

    def fit(self, values: pl.Series, column: DatabaseColumn) -> tuple[pl.Series, list[Misfit]]:
        fitted, misfits = super().fit(values, column)
        holds = column.holds.element
        if holds is None or holds.dtype in (pl.String, JSON):
            return fitted, misfits
        elements: list[list[str]] = [[] for _ in fitted]
        for row, cell in enumerate(fitted.fill_null("[]")):
            with suppress(msgspec.DecodeError):  # the database refuses it
                elements[row] += _elements(cell.encode())
        element = replace(column, type=_LIST.sub("", column.type), holds=holds)
        return fitted, misfits + self.element_misfits(elements, element)

    def extremes_of(self, column: DatabaseColumn) -> str | None:
        return r"^-?\d{39}$" if column.type == "HUGEINT" else super().extremes_of(column)

    def with_extremes(self, values: pl.Series, extremes: pl.Series) -> pl.Series:
        respelt = extremes.str.replace(r"^(\d+-\d\d-\d\d)(.*) BC$", "$1 (BC)$2")
        return super().with_extremes(values, respelt)

    def staged_value(self, column: DatabaseColumn, staged: str) -> str:
        if column.holds.dtype is not None:
            return staged
        parsed = f"CAST({staged} AS JSON)" if is_nested(column.type) else staged
        return f"CAST({parsed} AS {column.type})"
