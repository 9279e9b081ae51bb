"""What the choice of columns and types must know of a table, in a database or in a lake."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import polars as pl

from clearwell.connectors.sql.columns import DatabaseColumn
from clearwell.connectors.sql.traits import TableTraits
from clearwell.connectors.sql.types import TypeSystem


class ColumnRules(Protocol):
    """The names and types that columns can have. See `Database` for each member."""

    @property
    def label(self) -> str: ...
    @property
    def types(self) -> TypeSystem: ...
    def normalize_identifier(self, name: str) -> str: ...
    def allows_name(self, name: str) -> bool: ...


class NewColumns(Protocol):
    """How columns are defined for the values that they get. See `Loader` for each member."""

    def open_decimal(self, scale: int) -> str: ...
    def for_values(self, column: DatabaseColumn, dtype: pl.DataType) -> DatabaseColumn: ...


class TypedTable(Protocol):
    """One table, which need not exist. See `StoredTable` for each member."""

    @property
    def database(self) -> ColumnRules: ...
    @property
    def loader(self) -> NewColumns: ...
    @property
    def columns(self) -> Sequence[DatabaseColumn]: ...
    @property
    def traits(self) -> TableTraits: ...
    @property
    def is_ours(self) -> bool: ...
    @property
    def untyped(self) -> Sequence[str]: ...
    def has_values(self, column: str) -> bool: ...
    def has_number_beyond(self, column: str, limit: float) -> bool: ...
    def key_width(self, column: DatabaseColumn) -> int: ...
    def has_our_type(self, column: DatabaseColumn) -> bool: ...


def settled_types(table: TypedTable) -> dict[str, pl.DataType]:
    """Give the type of each column that has held more than nulls. An enum's is `Unknown`."""
    typed = (column for column in table.columns if column.name not in table.untyped)
    return {column.name: column.holds.dtype or pl.Unknown() for column in typed}
