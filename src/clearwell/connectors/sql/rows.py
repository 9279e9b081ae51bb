"""A load's rows on their way to the database: coerced to their columns' types, and counted."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from types import SimpleNamespace
from typing import cast

import polars as pl

from clearwell.common.wording import shortened
from clearwell.connectors import DriverOnly, RowRefused
from clearwell.connectors.sql.coercion import Misfit, can_hold
from clearwell.connectors.sql.column_rules import ColumnRules
from clearwell.connectors.sql.fields import Field
from clearwell.tables import json
from clearwell.tables.schema import type_name
from clearwell.tables.values import to_text

_POSITION = "position"


class ValueRefused(RowRefused):
    """A value does not fit the column of `field`."""

    def __init__(self, problem: str, row: int, field: Field) -> None:
        super().__init__(problem, row)
        self.field = field


class RowCoercer:
    """Turns batches into ones with a column for each field, under its staging name.

    Args:
        database: Says what its types hold.
        fields: The columns to write.
        schema: The columns of the batches.
        key: The fields whose values must still differ once they are stored.

    Attributes:
        count: How many rows it has been given.
        filled: The table's columns that have been given a value that is not null.
    """

    def __init__(
        self,
        database: ColumnRules,
        fields: Sequence[Field],
        schema: pl.Schema,
        key: Sequence[Field] = (),
    ) -> None:
        self._database = database
        self._fields = fields
        # The engine has told the keys apart as they are, but a column may read two as one.
        self._key = key if any(_may_merge(field, schema) for field in key) else ()
        self._keys: list[pl.DataFrame] = []
        self.count = 0
        self.filled: set[str] = set()

    def coerce(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Coerce the next batch, or raise `ValueRefused` for a value that would be changed."""
        columns = []
        for field in self._fields:
            values, misfits = fit_to_field(self._database, field, batch[field.source])
            if misfits:
                raise self._refusal(batch, field, misfits[0])
            if values.null_count() < len(values):
                self.filled.add(field.column.name)
            columns.append(values)
        self.count += batch.height
        coerced = pl.DataFrame(columns)
        if self._key:
            self._keys.append(coerced.select(map(_as_stored, self._key)))
        return coerced

    def for_workers(self) -> RowCoercer:
        """Make a copy that can be sent to a cluster's workers, as it has no connection."""
        if self._key:
            raise DriverOnly("its keys must be compared once they have the table's types")
        sent = copy.copy(self)
        sent._database = cast("ColumnRules", SimpleNamespace(types=self._database.types))
        return sent

    def add_counts(self, other: RowCoercer) -> None:
        """Count the rows that a worker's copy has coerced."""
        self.count += other.count
        self.filled |= other.filled

    def pass_over(self, count: int) -> None:
        """Count rows that have the columns' types already, which no column merely stands in for."""
        self.count += count
        self.filled.update(field.column.name for field in self._fields)

    def refuse_merged_keys(self) -> None:
        """Raise `RowRefused` if two of the rows so far have got the same key."""
        if not self._keys:
            return
        keys = pl.concat(self._keys, how="vertical_relaxed")
        repeats = keys.with_row_index(_POSITION).filter(keys.is_duplicated())
        if repeats.height:
            pair = repeats.join(repeats.head(1), on=keys.columns, how="semi", maintain_order="left")
            key = ", ".join(f"{field.column.name!r} ({field.column.type})" for field in self._key)
            raise RowRefused(
                f"They have the same key once it is stored as {key}. "
                "Fix one of them, or declare the key's type and pass keep=.",
                *pair[_POSITION].head(2),
            )

    def _refusal(self, batch: pl.DataFrame, field: Field, misfit: Misfit) -> ValueRefused:
        marks, why = misfit
        index = int(marks.arg_true()[0])
        text = to_text(batch[field.source].slice(index, 1))[0]
        column = field.former or field.column
        return ValueRefused(
            f"Its column {column.name!r} is {column.type}, and "
            f"{'the value' if text is None else json.dumps(shortened(text))} {why}. "
            "Fix the value, convert it in a phase, or change the table's column.",
            self.count + index,
            field,
        )


def fit_to_field(
    database: ColumnRules, field: Field, given: pl.Series
) -> tuple[pl.Series, list[Misfit]]:
    """Convert values for a field's column, and find those that it would change or refuse."""
    column, misfits = field.column, []
    if not can_hold(column.holds, given.dtype):
        if given.count():
            misfits.append((given.is_not_null(), f"is of the type {type_name(given.dtype)}"))
        given = given.clear(len(given))
    values, beyond = database.types.fit(given, column)
    misfits += beyond
    if not column.nullable and values.has_nulls():
        empty = values.is_null()
        for marks, _ in misfits:  # a value that could not be converted is null too
            empty &= ~marks.fill_null(False)
        if empty.any():
            misfits.append((empty, "is empty, which the column does not allow"))
    return values.alias(field.staged), misfits


def storable(database: ColumnRules, fields: Sequence[Field], rows: pl.DataFrame) -> pl.DataFrame:
    """Coerce `rows` to `fields`, and leave out those that no row of the table could equal."""
    fitted = [fit_to_field(database, field, rows[field.source]) for field in fields]
    marks = [mark.fill_null(False) for _, misfits in fitted for mark, _ in misfits]
    frame = pl.DataFrame([values for values, _ in fitted])
    return frame.filter(*(~mark for mark in marks)) if marks else frame


def _may_merge(field: Field, schema: pl.Schema) -> bool:
    given, stored = schema.get(field.source), field.column.holds.dtype
    converts = given is not None and stored not in (None, given) and not given.is_integer()
    return field.padded or converts


def _as_stored(field: Field) -> pl.Expr:
    values = pl.col(field.staged)
    return values.str.strip_chars_end(" ") if field.padded else values
