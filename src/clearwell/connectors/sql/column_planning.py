"""Chooses the columns that a load writes, and their types. Databases and lakes share this."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from clearwell.connectors import Advice, DataError, LoadRequest, TargetError
from clearwell.connectors.sql.column_rules import TypedTable
from clearwell.connectors.sql.columns import ZONED, DatabaseColumn, kind_of
from clearwell.connectors.sql.evolution import SchemaEvolution
from clearwell.connectors.sql.fields import Field, match_columns
from clearwell.connectors.sql.options import TableOptions
from clearwell.connectors.sql.rows import fit_to_field
from clearwell.tables.snake_case import snake_case
from clearwell.tables.whole import WholeTable

VALIDITY = ("valid_from", "valid_to")


@dataclass(frozen=True)
class ChosenColumns:
    """The columns that a load writes, and the part that each plays. See `LoadPlan` for each."""

    fields: Sequence[Field]
    key: Sequence[Field]
    groups: Sequence[Field]
    validity: Sequence[DatabaseColumn]
    merges: bool
    deletes: bool
    notes: Sequence[str]


class ColumnPlanner:
    """Matches the columns of one load's input to those that its table has now."""

    def __init__(self, table: TypedTable, options: TableOptions, request: LoadRequest) -> None:
        self._table, self._options, self._request = table, options, request
        self._loader, self._database = table.loader, table.database
        self.evolution = SchemaEvolution(table, options, request)

    @cached_property
    def needs_rows(self) -> bool:
        """Whether the table's schema may change, so that the plan must wait for the last row."""
        if not self._table.columns:
            return False
        written = [field for field in self._fields if not self._is_computed(field)]
        depends = self.evolution.depends_on_rows
        return not written or any(field.new or depends(field) for field in written)

    def choose_columns(self, rows: WholeTable) -> ChosenColumns:
        """Choose the columns. `rows` are all of the input's if `needs_rows`, and else unused."""
        mode = self._request.mode
        is_empty = self.needs_rows and not (rows.height or mode.follows_log)
        fields, notes = (self._identifying_fields(), []) if is_empty else self._settled(rows)
        by_source = {field.source: field for field in fields}
        key = [by_source[name] for name in self._options.key if name in by_source]
        groups = [by_source[name] for name in self._options.replace_by if name in by_source]
        return ChosenColumns(
            fields,
            key,
            groups,
            self._validity(key) if mode.keeps_versions and fields else (),
            merges=bool(key) and (mode.needs_key or bool(groups)),
            deletes=mode.removes_rows and bool(groups or not self._options.replace_by),
            notes=notes,
        )

    def misfits(self, batch: pl.DataFrame) -> Iterator[tuple[str, pl.Series, str]]:
        """Yield each column that has values which the table cannot take, which ones, and why."""
        for field in self._fields:
            values, column = batch[field.source], field.column
            if field.new and self._table.columns:
                yield field.source, values.is_not_null(), f"has no column in {self._database.label}"
            elif not self._is_computed(field):
                for marks, why in fit_to_field(self._database, field, values)[1]:
                    where = f"{column.type} in {self._database.label}"
                    yield field.source, marks.fill_null(False), f"{why} (the column is {where})"

    # Columns

    @cached_property
    def _fields(self) -> list[Field]:
        key, schema = self._options.key, self._request.schema
        key_width = len(key) + (1 if self._request.mode.keeps_versions else 0)  # for valid_from

        def new_column(source: str, name: str) -> DatabaseColumn:
            return self.evolution.new_column(source, name, key_width if source in key else 0)

        fields = self._matched(schema, new_column)
        return [self._with_traits(field, schema[field.source]) for field in fields]

    def _matched(
        self, schema: pl.Schema, new_column: Callable[[str, str], DatabaseColumn]
    ) -> list[Field]:
        """Match the input's columns to the table's, by the names that the options give them."""
        stored = self._options.naming.columns(schema, self._database.label)
        source_of = {name: source for source, name in stored.items()}
        fields = match_columns(
            self._database,
            pl.Schema({stored[source]: dtype for source, dtype in schema.items()}),
            self._table.columns,
            lambda name, spelt: new_column(source_of[name], spelt),
        )
        return [replace(field, source=source_of[field.source]) for field in fields]

    def _with_traits(self, field: Field, dtype: pl.DataType) -> Field:
        traits, column = self._table.traits, self._loader.for_values(field.column, dtype)
        is_padded = column.name in traits.padded and column.holds.dtype == pl.String
        return replace(
            field, column=column, collated=column.name in traits.collated, padded=is_padded
        )

    def _stored_fields(self, names: Sequence[str]) -> list[Field]:
        """Find the table's columns of these names, or none unless it has them all."""
        fields = self._matched(pl.Schema(dict.fromkeys(names, pl.Null())), self._zoned_column)
        return [] if any(field.new for field in fields) else fields

    def _identifying_fields(self) -> list[Field]:
        """An input with no rows changes no column, and needs only those that find rows."""
        fields = self._stored_fields([*self._options.key, *self._options.replace_by])
        if not fields and self._request.mode.keeps_versions and self._options.key:
            raise self._no_column(self._options.key[0], "It is the key.")
        return [self._with_traits(field, pl.Null()) for field in fields]

    def _settled(self, rows: WholeTable) -> tuple[list[Field], list[str]]:
        """Choose the columns to write and their types, with a note on each that changes."""
        self._refuse_other_naming()
        options, fields, notes = self._options, [], []
        for field in self._fields:
            identifies = field.source in (*options.key, *options.replace_by)
            if self._is_computed(field):
                if identifies:
                    raise DataError(
                        f"{self._database.label} computes its column {field.column.name!r}, so "
                        "rows cannot be matched by it. Use the columns that it is computed from."
                    )
                notes.append(f"{field.source!r} is left out, as the table computes it")
            elif not (field.new and self._table.columns):
                fields.append(field)
            elif identifies:
                raise self._no_column(field.source, "Rows are matched by it.")
            elif options.schema_changes == "reject" and not _has_values(rows, field.source):
                notes.append(f"{field.source!r} is left out, as the table has no such column")
            else:
                self._refuse_new_column(field)
                fields.append(field)
        if self._fields and not fields:
            raise DataError(f"{self._database.label} takes none of the input's columns.")
        fields = self.evolution.settle(fields, rows)
        return fields, notes + self._notes(fields)

    def _notes(self, fields: Sequence[Field]) -> list[str]:
        added, naming = [field for field in fields if field.new], self._options.naming
        notes = [
            f"{field.source!r} is stored as {field.column.name!r}"
            for field in added
            if field.column.name != self._database.normalize_identifier(naming.column(field.source))
        ]
        if not self._table.columns:
            return [*notes, "new table"] if self._request.dry_run else notes
        notes += [f"new column {field.column.name} ({field.column.type})" for field in added]
        return notes + [
            f"column {field.column.name} changed from {field.former.type} to {field.column.type}"
            + (", as it had held only nulls" if field.was_empty else "")
            for field in fields
            if field.former
        ]

    def _is_in_snake_case(self) -> bool:
        """Tell whether it is on record that the table was loaded with that naming."""
        return False

    def _refuse_other_naming(self) -> None:
        """Refuse to add a column that the table has already, under the name of another naming."""
        naming, written = self._options.naming, {field.column.name for field in self._fields}
        spare = {c.name.casefold(): c.name for c in self._table.columns if c.name not in written}
        for field in (field for field in self._fields if field.new and spare):
            if naming and (found := spare.get(field.source.casefold())):
                rename = {**naming.rename, naming.prefix + field.source: found}
                advice = Advice("Load into a new table, or to keep that name", {"rename": rename})
            elif naming.prefix + field.source in naming.rename:
                continue
            elif (found := spare.get(snake_case(field.source))) and self._is_in_snake_case():
                advice = Advice("To go on with those names", {"naming": "snake_case"})
            else:
                continue
            raise DataError(
                f"{self._database.label} has {field.source!r} as {found!r}, and this load would "
                f"add {field.column.name!r} beside it. Nothing was loaded.",
                code="naming_changed",
                advice=[advice],
            )

    def _is_computed(self, field: Field) -> bool:
        return field.column.computed or field.column.name in self._table.traits.computed

    def _refuse_new_column(self, field: Field) -> None:
        if self._options.schema_changes != "evolve":
            advice = Advice("To let the table follow its input", {"schema_changes": "evolve"})
            raise self._no_column(field.source, "Its schema is frozen.", advice)
        if self._options.new_columns != "add":
            raise self._no_column(field.source, "", Advice("To add it", {"new_columns": "add"}))

    def _no_column(self, name: str, remark: str, *advice: Advice) -> DataError:
        problem = (
            f"{self._database.label} has no column {name!r}. Add it, or rename or leave out the "
            f"input's. {remark}"
        )
        return DataError(problem.rstrip(), code="unknown_column", advice=advice)

    # History

    def _zoned_column(self, _source: str, name: str) -> DatabaseColumn:
        declared = self._database.types.new_type(ZONED)
        return DatabaseColumn(name, declared, self._database.types.holds(declared))

    def _validity(self, key: Sequence[Field]) -> list[DatabaseColumn]:
        label, traits = self._database.label, self._table.traits
        stored_name = self._options.naming.column
        if clash := [c for c in self._request.schema if stored_name(c).casefold() in VALIDITY]:
            raise DataError(
                f"Mode 'history' sets {clash[0]!r} itself, so rename the input's column.",
                code="history_columns",
            )
        if not self._table.columns:
            names = map(self._database.normalize_identifier, VALIDITY)
            return [self._zoned_column(name, name) for name in names]
        columns = [field.column for field in self._stored_fields(VALIDITY)]
        kinds = {column.holds.dtype and kind_of(column.holds.dtype) for column in columns}
        key_names = {field.column.name for field in key}
        if not columns or not kinds <= {"datetime", "zoned"} or not columns[1].nullable:
            why = "it lacks the timestamps valid_from and valid_to, the latter allowing nulls"
        elif traits.primary_key and key_names >= set(traits.primary_key):
            why = "its primary key allows only one row for each key"
        else:
            return columns
        raise TargetError(
            f"{label} cannot keep a history, as {why}. Load into a new table, or alter this one.",
            code="history_columns",
        )


def _has_values(rows: WholeTable, name: str) -> bool:
    return any(batch[name].count() for batch in rows)
