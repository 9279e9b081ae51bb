"""A table's columns as the database has them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from clearwell.tables.json import JSON
from clearwell.tables.values import DECIMAL_DIGITS


class TextRule(NamedTuple):
    """A pattern that a value's text must match, or must not, to be stored as it is."""

    pattern: str
    why: str
    """What is wrong otherwise, as the end of a sentence that starts with the value."""
    must_match: bool = True


@dataclass(frozen=True)
class ColumnType:
    """Describe the values that a SQL type keeps exactly.

    Attributes:
        dtype: None for a type that the database parses from text, such as a UUID.
        characters: The longest text.
        octets: The most bytes.
        second_digits: How many digits it keeps after the seconds.
        bounds: The least and the greatest integer.
        rules: What else the text of a value is checked for.
        members: The only texts that it takes, if it is an enum.
        is_number: Whether it is a number that has no `dtype`, such as one of 60 digits.
        element: What its elements hold, if it is an array.
    """

    dtype: pl.DataType | None = None
    characters: int | None = None
    octets: int | None = None
    second_digits: int = 9
    bounds: tuple[int, int] | None = None
    rules: tuple[TextRule, ...] = ()
    members: tuple[str, ...] | None = None
    is_number: bool = False
    element: ColumnType | None = None


@dataclass(frozen=True)
class DatabaseColumn:
    """Describe a column of a table in the database.

    Attributes:
        name: The column's name.
        type: Its SQL type, as the database spells it.
        holds: The values that this type keeps exactly.
        nullable: Whether it takes nulls.
        computed: Whether the database works out its values itself.
    """

    name: str
    type: str
    holds: ColumnType
    nullable: bool = True
    computed: bool = False


ZONED = pl.Datetime("us", "UTC")
STANDARD_TYPES: dict[str, pl.DataType] = {
    "smallint": pl.Int16(),
    "bigint": pl.Int64(),
    "real": pl.Float32(),
    "boolean": pl.Boolean(),
    "date": pl.Date(),
    "time": pl.Time(),
    "timestamp": pl.Datetime("us"),
    "json": JSON,
    **dict.fromkeys(["int", "integer"], pl.Int32()),
    **dict.fromkeys(["double", "double precision"], pl.Float64()),
    **dict.fromkeys(["text", "char", "character", "varchar", "character varying"], pl.String()),
    **dict.fromkeys(["blob", "bytea", "binary", "varbinary"], pl.Binary()),
    **dict.fromkeys(["timestamptz", "timestamp with time zone"], ZONED),
}
# CKAN's DataStore is PostgreSQL too.
POSTGRES_NAME_BYTES = 63
POSTGRES_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_SIZES = re.compile(r"\s*\(\s*(\d+)\s*(?:,\s*(-?\d+)\s*)?\)")


def split_type(declared: str) -> tuple[str, list[int]]:
    """Split `TIMESTAMP(3) WITH TIME ZONE` into `timestamp with time zone` and `[3]`."""
    sizes = _SIZES.search(declared)
    name = _SIZES.sub("", declared).lower().removesuffix(" without time zone")
    return name, [int(size) for size in sizes.groups() if size] if sizes else []


def standard_holds(
    declared: str, types: Mapping[str, pl.DataType], second_digits: int
) -> ColumnType:
    """Say what a type holds, going by its name among `types` and by the sizes after that."""
    name, sizes = split_type(declared)
    if name in ("numeric", "decimal", "number") and sizes:
        return _decimal(*[*sizes, 0][:2])
    dtype, size = types.get(name), sizes[0] if sizes else None
    if dtype == pl.String:
        return ColumnType(dtype, characters=size)
    if dtype == pl.Binary:
        return ColumnType(dtype, octets=size)
    if dtype == pl.Time or isinstance(dtype, pl.Datetime):
        return ColumnType(dtype, second_digits=second_digits if size is None else size)
    return ColumnType(dtype)


def _decimal(precision: int, scale: int) -> ColumnType:
    if 0 <= scale <= precision <= DECIMAL_DIGITS:
        return ColumnType(pl.Decimal(precision, scale))
    # The database refuses a number that is too large, but rounds one that is too fine.
    kept = rf"\d*(\.\d{{0,{scale}}}0*)?" if scale >= 0 else rf"(0+|\d+0{{{-scale}}})(\.0*)?"
    rule = TextRule(rf"^\s*[+-]?{kept}\s*$|^NaN$", "would not be stored exactly")
    return ColumnType(rules=(rule,), is_number=True)


def kind_of(dtype: pl.DataType) -> str:
    """Say which of a dialect's `new_types` is for values of `dtype`."""
    if dtype == JSON or dtype.is_nested() or dtype == pl.Object:
        return "json"
    if dtype.is_decimal() or dtype in (pl.UInt64, pl.Int128, pl.UInt128):
        return "decimal"
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "float"
    if isinstance(dtype, pl.Datetime):
        return "zoned" if dtype.time_zone else "datetime"
    if dtype in (pl.Boolean, pl.Date, pl.Time, pl.Duration, pl.Binary):
        return dtype.base_type().__name__.lower()
    return "text"
