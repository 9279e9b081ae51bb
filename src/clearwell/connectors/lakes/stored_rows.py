"""Gives a table's rows, and those of a load, the columns that the table will have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import polars as pl

from clearwell.connectors import DataError
from clearwell.connectors.lakes.table import Definition, LakeTable, StoredFile
from clearwell.connectors.lakes.types import frame_schema
from clearwell.connectors.sql.coercion import convert


class TableRows:
    """Brings rows into the columns of a definition, for the table that has this label."""

    def __init__(self, label: str, definition: Definition) -> None:
        self._label, self.definition = label, definition
        self.schema = frame_schema(definition.schema)

    def completed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Give new rows all the table's columns, with nulls in those that they lack."""
        rows = self.conformed(rows, self.schema.names())
        for field in self.definition.schema:
            if not field.nullable and rows[field.name].has_nulls():
                raise DataError(
                    f"{self._label} needs a value for {field.name!r} in each new row, and the "
                    "input has none. Add it to the input.",
                    code="required_column",
                )
        return rows

    def conformed(self, rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        """Pick these columns in the types that they will have, with nulls in those not there."""
        columns = []
        for name in names:
            values, dtype = rows.get_column(name, default=None), self.schema[name]
            if values is None:
                values = pl.Series(name, dtype=dtype).clear(rows.height)
            elif values.dtype != dtype:
                values, lost = convert(values, dtype)
                if lost.any():
                    raise DataError(
                        f"{self._label} has a value in {name!r} that would not be kept "
                        f"exactly as {dtype}, which the input needs. Nothing was loaded.",
                        code="column_type",
                    )
            columns.append(values)
        return pl.DataFrame(columns)


class StoredRows(TableRows):
    """Reads one version of a table as if its columns had been added and retyped already."""

    def __init__(self, table: LakeTable, definition: Definition) -> None:
        super().__init__(table.label, definition)
        self.table = table

    def read(self, file: StoredFile, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Yield these columns of a file's rows, in bounded batches."""
        stored = self.table.schema.names
        for rows in self.table.read(file, [name for name in names if name in stored] or stored[:1]):
            yield self.conformed(rows, names)
