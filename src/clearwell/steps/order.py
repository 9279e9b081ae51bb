"""Built-in steps that compare rows: `sort_by`, `drop_duplicate_rows` and `check_unique`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from clearwell.common.errors import DataError, DefinitionError
from clearwell.common.events import ErrorPolicy
from clearwell.common.options import ColumnNames, column_names, listed, named_options, policy
from clearwell.model.column import Column
from clearwell.model.scope import Scope, findings
from clearwell.model.step import Columns, Step, WholeStep
from clearwell.tables import names, sorting
from clearwell.tables.identity import ID, data_columns
from clearwell.tables.json import JSON
from clearwell.tables.repeats import find_repeats
from clearwell.tables.values import joined_text
from clearwell.tables.whole import WholeTable


class KeyedStep(WholeStep):
    """A step over some of the columns, which changes none."""

    keeps_values = True
    needs_key = True

    def __init__(self, verb: str, columns: Any) -> None:
        self.key = column_names(columns)
        self.name = f"{verb}({', '.join(self.key)})" if self.key else verb
        if self.needs_key and not self.key:
            raise DefinitionError(f"{verb} needs a column, or a list of them.")

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        self.require(self.key, columns)
        return columns

    def findings(self, rows: pl.DataFrame, messages: pl.Series, **more: Any) -> pl.DataFrame:
        """A finding about the key of each of `rows`."""
        return findings(
            rows, messages, ", ".join(self.key) or None, joined_text(rows, self.key), **more
        )


class SortBy(KeyedStep):
    """A stable sort."""

    def __init__(self, columns: Any, descending: bool | Sequence[bool]) -> None:
        super().__init__("sort_by", columns)
        self.descending = (
            [descending] * len(self.key) if isinstance(descending, bool) else listed(descending)
        )
        if list(map(type, self.descending)) != [bool] * len(self.key):
            raise DefinitionError(
                f"{self.name}: descending is True or False, or one of those for each column, "
                f"not {descending!r}."
            )

    def apply(self, table: WholeTable, scope: Scope) -> Iterator[pl.DataFrame]:
        if mixed := [name for name in self.key if table.schema[name] == JSON]:
            raise DataError(
                f"Step {self.name}: {mixed[0]!r} has nested values or values of several types, "
                "which have no order. Declare it as a typed column first."
            )
        by = [names.column(name) for name in self.key]
        return sorting.sort(table, by, self.descending, scope.scratch)


class DropDuplicates(KeyedStep):
    """Keeps the last row of each key."""

    needs_key = False

    def __init__(self, columns: Any) -> None:
        super().__init__("drop_duplicate_rows", columns)

    def apply(self, table: WholeTable, scope: Scope) -> Iterator[pl.DataFrame]:
        if not table.height:
            yield from table
            return
        key = [names.column(name) for name in self.key or data_columns(table.schema)]
        with find_repeats(table, key, "last", scope.scratch) as repeats:
            for batch in table:
                twins = repeats.twins(batch.height)
                messages = "is a duplicate of " + twins.drop_nulls() + ", which was kept"
                beaten = batch.filter(twins.is_not_null())
                scope.record(self.findings(beaten, messages, kind="filtered"))
                yield batch.filter(twins.is_null())


class CheckUnique(KeyedStep):
    """Finds fault with each row that repeats an earlier one's value."""

    def __init__(self, columns: Any, strip: bool, ignore_case: bool, on_error: str | None) -> None:
        super().__init__("check_unique", columns)
        self.strip = strip
        self.ignore_case = ignore_case
        self.policy = policy(on_error)

    def apply(self, table: WholeTable, scope: Scope) -> Iterator[pl.DataFrame]:
        key = [self._compared(name, table.schema[name]) for name in self.key]
        # A row with a null is like no other, so its own id joins its key.
        apart = pl.when(pl.any_horizontal(part.is_null() for part in key)).then(ID)
        with find_repeats(table, [*key, apart], "first", scope.scratch) as repeats:
            for batch in table:
                twins = repeats.twins(batch.height)
                messages = "is not unique: " + twins.drop_nulls() + " has it too"
                found = self.findings(batch.filter(twins.is_not_null()), messages)
                yield batch.filter(twins.is_null()) if scope.judge(found, self.policy) else batch

    def _compared(self, name: str, dtype: pl.DataType) -> pl.Expr:
        values = names.column(name)
        if dtype == pl.String:
            values = values.str.strip_chars() if self.strip else values
            values = values.str.to_lowercase() if self.ignore_case else values
        return values


@named_options
def sort_by(
    column: str | Column | Sequence[str | Column], *, descending: bool | Sequence[bool] = False
) -> Step:
    """Order the rows by one column or several. Equal rows keep their order, and nulls go last.

    Args:
        column: The column to sort by, or a list of them with the most important first.
        descending: Whether the highest value comes first. A list gives that for each column.
    """
    return SortBy(column, descending)


class _DropDuplicateRows:
    __name__ = "drop_duplicate_rows"

    @named_options
    def drop_duplicate_rows(self, columns: ColumnNames = None) -> Step:
        """Keep only the last row of each set of duplicates.

        Nulls count as equal. The other rows are counted as `filtered`, and name the row that was
        kept.

        Args:
            columns: The columns in which duplicates agree. By default, they agree in all.
        """
        return DropDuplicates(columns)

    __call__ = __getitem__ = drop_duplicate_rows


drop_duplicate_rows = _DropDuplicateRows()
"""Keep only the last row of each set of duplicates, as in `drop_duplicate_rows(["id"])`.

Its one argument, `columns`, names the columns in which duplicates agree. By default, they agree in
all. Nulls count as equal.
"""


@named_options
def check_unique(
    column: str | Column | Sequence[str | Column],
    strip: bool = True,
    ignore_case: bool = False,
    *,
    on_error: ErrorPolicy | None = None,
) -> Step:
    """Check that no row repeats an earlier row's value. Nulls never count as repeats.

    Args:
        column: The column that must be unique, or a list of columns that must be unique together.
        strip: Whether values that differ only in the white space around them count as equal.
        ignore_case: Whether values that differ only in case count as equal.
        on_error: The error policy for each repeat, in place of the phase's.
    """
    return CheckUnique(column, strip, ignore_case, on_error)
