"""Schema evolution: the types that the columns of a table take, so that the input fits them.

A column is retyped only if Clearwell made it, if some value of the input needs that, and if every
value that it has keeps its meaning.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from clearwell.connectors import Advice, DataError, LoadRequest
from clearwell.connectors.sql.coercion import can_hold
from clearwell.connectors.sql.column_rules import TypedTable
from clearwell.connectors.sql.columns import DatabaseColumn, kind_of
from clearwell.connectors.sql.fields import Field
from clearwell.connectors.sql.loader import OPEN_SCALE
from clearwell.connectors.sql.options import TableOptions
from clearwell.connectors.sql.rows import ValueRefused, fit_to_field
from clearwell.tables.schema import type_name
from clearwell.tables.values import DECIMAL_DIGITS, EXACT_IN_FLOAT

_SPELT = ("text", "json")  # kinds whose values may spell a value of any other
_ZONE_HINTS = {
    ("datetime", "zoned"): "Give the column a default_tz, to say which zone its times are in.",
    ("zoned", "datetime"): "Make it a column with a zone, or drop the zone in a step.",
}


class SchemaEvolution:
    """Chooses the types of one table's columns for one load."""

    def __init__(self, table: TypedTable, options: TableOptions, request: LoadRequest) -> None:
        self._table, self._options, self._request = table, options, request
        self._loader, self._types = table.loader, table.database.types

    def new_column(self, source: str, name: str, key_width: int = 0) -> DatabaseColumn:
        """Define a new column for one of the input's, in a primary key of so many columns."""
        declared = self._own_type(source, key_width)
        return self._column(source, name, declared, nullable=not key_width)

    def depends_on_rows(self, field: Field) -> bool:
        """Tell whether what becomes of a stored column can be told only from its new values."""
        return not self._can_hold(field) or bool(self._alternatives(field))

    def settle(self, fields: Sequence[Field], rows: Iterable[pl.DataFrame]) -> list[Field]:
        """Give each field the first of its possible types that holds all of `rows`.

        If there is none, it gets the one that holds the longest run of them from the start, so that
        the row which is then refused is one that no change of type would have let in.
        """
        chosen = {field.source: field for field in fields}
        undecided = [field for field in fields if not field.new and self.depends_on_rows(field)]
        filled = {
            field.source
            for batch in (rows if undecided else ())
            for field in undecided
            if batch[field.source].count()
        }
        trials = {
            field.source: self._in_order(field) for field in undecided if field.source in filled
        }
        reached = dict.fromkeys(trials, -1)
        while tried := [field for trial in trials.values() if (field := next(trial, None))]:
            misfits = self._first_misfits(tried, rows)
            for field in tried:
                row = misfits.get(field.source)
                if row is None or row > reached[field.source]:
                    chosen[field.source], reached[field.source] = field, row or 0
                if row is None:
                    del trials[field.source]
        for name in trials:
            if not self._can_hold(chosen[name]):
                raise self._wrong_type(chosen[name])
        return list(chosen.values())

    def keeps_values(self, field: Field) -> bool:
        """Tell whether every value that a column has now survives the change to its new type."""
        assert field.former is not None
        if field.was_empty:
            return not self._table.has_values(field.former.name)
        limit, former_limit = _limit(field.column.holds.dtype), _limit(field.former.holds.dtype)
        if limit is None or former_limit is None or former_limit <= limit:
            return True
        return not self._table.has_number_beyond(field.former.name, limit)

    def add_remedy(self, refused: ValueRefused) -> None:
        """Add to the error for a value that does not fit what can be done about it."""
        remark, advice = self._remedy(refused.field)
        refused.args, refused.advice = (f"{refused.problem} {remark}".rstrip(),), tuple(advice)

    def _remedy(self, field: Field) -> tuple[str, list[Advice]]:
        """Say what can be done about values that a column cannot take."""
        options, column = self._options, field.former or field.column
        reject = Advice("To set aside the rows that do not fit", {"schema_changes": "reject"})
        if field.new:
            return "", [reject]
        if not (self._table.is_ours and self._table.has_our_type(column)):
            return "Clearwell does not retype a column that it did not make.", [reject]
        if options.schema_changes != "evolve":
            return "", [Advice("To let the table follow its input", {"schema_changes": "evolve"})]
        if not _can_become_text(column) or field.source in options.allow_text:
            return "", [reject]
        as_text = {"allow_text": [*options.allow_text, field.source]}
        return "", [Advice("To turn the column and all its values into text", as_text), reject]

    def _in_order(self, field: Field) -> Iterator[Field]:
        """Yield the types to try. The table is searched only for those that are reached."""
        if field.column.name in self._table.untyped and field.column.holds.dtype == pl.String:
            # Text would hold anything, but it has only stood in for a type.
            yield from filter(self.keeps_values, self._alternatives(field))
            yield field
        else:
            yield field
            yield from filter(self.keeps_values, self._alternatives(field))

    def _alternatives(self, field: Field) -> list[Field]:
        table, column, given = self._table, field.column, self._request.schema[field.source]
        if self._options.schema_changes != "evolve" or column.holds.dtype in (None, given):
            return []
        key_width, is_untyped = table.key_width(column), column.name in table.untyped
        types = [(self._own_type(field.source, key_width), True)] if is_untyped else []
        types += [(declared, False) for declared in self._wider_types(column, given)]
        if field.source in self._options.allow_text and _can_become_text(column):
            types.append((self._types.new_type(pl.String(), key_width), False))
        if not (types and table.is_ours and table.has_our_type(column)):
            return []
        retyped = [
            replace(
                field,
                column=self._column(field.source, column.name, declared, nullable=column.nullable),
                former=column,
                was_empty=was_empty,
            )
            for declared, was_empty in types
        ]
        return [other for other in retyped if other.column.holds != column.holds]

    def _wider_types(self, column: DatabaseColumn, given: pl.DataType) -> list[str]:
        """List the types that hold all that the column does, and more values of `given`."""
        stored, kind, new_type = column.holds.dtype, kind_of(given), self._types.new_type
        if stored == pl.Date:
            return [new_type(pl.Datetime("us"))] if kind in ("datetime", *_SPELT) else []
        if stored is None or not (stored.is_integer() or stored.is_decimal()):
            return []
        is_whole = column.holds == self._types.holds(new_type(pl.Int64()))
        digits, scale = _digits(stored)
        if kind in ("float", *_SPELT):
            floats = [new_type(pl.Float64())] if is_whole else []
            places = [places for places in (OPEN_SCALE, 2 * OPEN_SCALE) if places > scale] + [scale]
            decimals = [new_type(pl.Decimal(DECIMAL_DIGITS, count)) for count in places]
            return [*floats, *decimals] if kind == "float" else [*decimals, *floats]
        if kind not in ("integer", "decimal") or (kind == "integer" and is_whole):
            return []
        given_digits, given_scale = _digits(given)
        wider_digits, wider_scale = max(digits, given_digits), max(scale, given_scale)
        if wider_digits + wider_scale < DECIMAL_DIGITS:
            return [new_type(pl.Decimal(wider_digits + wider_scale, wider_scale))]
        widest = new_type(pl.Decimal(DECIMAL_DIGITS, wider_scale))
        return [self._loader.open_decimal(wider_scale), widest] if wider_scale > scale else [widest]

    def _own_type(self, source: str, key_width: int) -> str:
        dtype = self._request.schema[source]
        if isinstance(dtype, pl.Decimal) and source in self._request.open_scales:
            return self._loader.open_decimal(dtype.scale)
        return self._types.new_type(dtype, key_width)

    def _column(self, source: str, name: str, declared: str, *, nullable: bool) -> DatabaseColumn:
        column = DatabaseColumn(name, declared, self._types.holds(declared), nullable)
        return self._loader.for_values(column, self._request.schema[source])

    def _can_hold(self, field: Field) -> bool:
        return can_hold(field.column.holds, self._request.schema[field.source])

    def _first_misfits(self, fields: list[Field], rows: Iterable[pl.DataFrame]) -> dict[str, int]:
        """Find the first row that each field cannot take, for those that have one."""
        found: dict[str, int] = {}
        start = 0
        for batch in rows:
            for field in fields:
                if field.source not in found:
                    # An empty cell is no reason to change a type.
                    lenient = replace(field, column=replace(field.column, nullable=True))
                    _, misfits = fit_to_field(self._table.database, lenient, batch[field.source])
                    if misfits:
                        found[field.source] = start + min(m.arg_true()[0] for m, _ in misfits)
            start += batch.height
        return found

    def _wrong_type(self, field: Field) -> DataError:
        column, given = field.former or field.column, self._request.schema[field.source]
        assert column.holds.dtype is not None
        hint = _ZONE_HINTS.get(
            (kind_of(given), kind_of(column.holds.dtype)),
            "Change the column's type, or convert the values in a step.",
        )
        remark, advice = self._remedy(field)
        return DataError(
            f"{self._table.database.label} has {column.name!r} as {column.type}, which cannot hold "
            f"the input's {type_name(given)} values without loss. {hint} {remark}".rstrip(),
            code="column_type",
            advice=advice,
        )


def _can_become_text(column: DatabaseColumn) -> bool:
    return column.holds.dtype not in (None, pl.String, pl.Binary)


def _digits(dtype: pl.DataType) -> tuple[int, int]:
    """Count the digits that a type of whole numbers or decimals has before and after the mark."""
    if isinstance(dtype, pl.Decimal):
        return dtype.precision - dtype.scale, dtype.scale
    return (19 if kind_of(dtype) == "integer" else DECIMAL_DIGITS), 0


def _limit(dtype: pl.DataType | None) -> float | None:
    """Give the size from which a type of numbers no longer holds each whole one."""
    if dtype is None or not dtype.is_numeric():
        return None
    return float(EXACT_IN_FLOAT if dtype.is_float() else 10 ** _digits(dtype)[0])
