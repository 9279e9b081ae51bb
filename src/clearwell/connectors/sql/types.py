"""How a database's column types map to Polars types, in standard SQL."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import polars as pl

from clearwell.connectors.sql import coercion
from clearwell.connectors.sql.coercion import Misfit
from clearwell.connectors.sql.columns import (
    STANDARD_TYPES,
    ColumnType,
    DatabaseColumn,
    kind_of,
    standard_holds,
)
from clearwell.connectors.sql.extremes import without_exponents
from clearwell.tables.values import DECIMAL_DIGITS, to_text


class TypeSystem:
    """Subclass this to describe a database's column types, as far as they are not standard.

    Attributes:
        cannot_store: Any of `nul` (in text), `nan` and `infinity` (as floats).
        by_name: The Polars type of each SQL type, by its name in lower case and without sizes.
        second_digits: How many digits after the seconds a time has, if its type does not say.
        new_types: The SQL type of a new column, by the kind of its values.
        extremes: By kind of column, a pattern for the text of values that such a column stores and
            its Polars type does not, such as `infinity`.
    """

    cannot_store: ClassVar[Sequence[str]] = ()
    by_name: ClassVar[Mapping[str, pl.DataType]] = STANDARD_TYPES
    second_digits = 6
    new_types: ClassVar[Mapping[str, str]] = {
        "integer": "BIGINT",
        "float": "DOUBLE PRECISION",
        "decimal": "DECIMAL({precision},{scale})",
        "text": "TEXT",
        "boolean": "BOOLEAN",
        "date": "DATE",
        "time": "TIME",
        "datetime": "TIMESTAMP",
        "zoned": "TIMESTAMP WITH TIME ZONE",
        "duration": "INTERVAL",
        "json": "JSON",
        "binary": "BLOB",
    }
    extremes: ClassVar[Mapping[str, str]] = {}

    def holds(self, declared: str) -> ColumnType:
        """Say which values a column of this SQL type keeps exactly.

        Args:
            declared: The SQL type, as the database spells it.
        """
        return standard_holds(declared, self.by_name, self.second_digits)

    def new_type(self, dtype: pl.DataType, key_width: int = 0) -> str:
        """Choose the type of a new column for such values, in a key of so many columns.

        Args:
            dtype: The Polars type of the values.
            key_width: How many columns the primary key has, or 0 if this column is not in it.
        """
        precision, scale = getattr(dtype, "precision", None), getattr(dtype, "scale", 0)
        sizes = {"precision": precision or DECIMAL_DIGITS, "scale": scale}
        return self.new_types[kind_of(dtype)].format(**sizes)

    def fit(self, values: pl.Series, column: DatabaseColumn) -> tuple[pl.Series, list[Misfit]]:
        """Turn values into what the bulk path takes for a column, and find those it would change.

        That is the column's Polars type, or text if there are `extremes` among them.

        Args:
            values: The values that are to be loaded.
            column: The table's column.
        """
        holds = column.holds
        if holds.dtype is None:
            fitted, misfits = coercion.fit(
                self.for_own_type(values, column), holds, self.cannot_store
            )
            if (
                values.dtype == pl.Duration("ns")
                and (finer := values.to_physical() % 1000 != 0).any()
            ):
                misfits.append((finer, "has more than 6 digits after the seconds"))
            return fitted, misfits
        fitted, misfits = coercion.fit(values, holds, self.cannot_store)
        if not misfits or not (pattern := self.extremes_of(column)):
            return fitted, misfits
        text = to_text(values)
        is_extreme = text.str.contains(pattern).fill_null(False)
        if not is_extreme.any():
            return fitted, misfits
        others = text if values.dtype.base_type() == pl.Extension else values
        fitted, misfits = coercion.fit(others.set(is_extreme, None), holds, self.cannot_store)
        return self.with_extremes(fitted, text.set(~is_extreme, None)), misfits

    def extremes_of(self, column: DatabaseColumn) -> str | None:
        """Give the pattern of the `extremes` that this column stores.

        Args:
            column: The table's column.
        """
        dtype = column.holds.dtype
        return None if dtype is None else self.extremes.get(kind_of(dtype))

    def with_extremes(self, values: pl.Series, extremes: pl.Series) -> pl.Series:
        """Put the text of `extremes` in place of nulls in `values`.

        Args:
            values: The values that are to be loaded.
            extremes: The text of each extreme value, and null for the other rows.
        """
        return to_text(values).fill_null(extremes)

    def for_own_type(self, values: pl.Series, column: DatabaseColumn) -> pl.Series:
        """Spell values for a column of a type that the database parses from text.

        Args:
            values: The values that are to be loaded.
            column: The table's column.
        """
        if values.dtype == pl.Duration:
            return values.dt.total_microseconds().cast(pl.String) + " microseconds"
        text = to_text(values)
        return without_exponents(text) if column.holds.is_number else text

    def element_misfits(
        self, elements: Sequence[Sequence[Any]], element: DatabaseColumn
    ) -> list[Misfit]:
        """Find the arrays that a column would change, given the text of each one's elements.

        Args:
            elements: For each row, the text of each of its array's elements.
            element: A column that stands for the type of the elements.
        """
        rows = pl.Series([row for row, texts in enumerate(elements) for _ in texts], dtype=pl.Int64)
        texts = pl.Series([text for texts in elements for text in texts], dtype=pl.String)
        every_row = pl.int_range(len(elements), eager=True)
        return [
            (every_row.is_in(rows.filter(marks).implode()), f"has an element that {why}")
            for marks, why in self.fit(texts, element)[1]
        ]

    def encodes_alike(self, first: str, second: str) -> bool:
        """Tell whether two types have the same values, in the same form in `EncodedRows`.

        Args:
            first: One SQL type.
            second: The other SQL type.
        """
        return False

    def staged_type(self, column: DatabaseColumn) -> str:
        """Give the type of a column in a staging table.

        Args:
            column: The table's column.
        """
        return column.type if column.holds.dtype is not None else self.new_types["text"]

    def as_staged(self, column: DatabaseColumn, stored: str) -> str:
        """Write the value for a staging table, given that in the column itself.

        Args:
            column: The table's column.
            stored: The SQL for the value in the table.
        """
        return stored

    def staged_value(self, column: DatabaseColumn, staged: str) -> str:
        """Write the value for a column, given the name of that in the staging table.

        Args:
            column: The table's column.
            staged: The column's name in the staging table.
        """
        return staged
