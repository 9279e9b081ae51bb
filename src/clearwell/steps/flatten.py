"""`flatten_all` and `flatten_column`: the keys of nested values become columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
from polars.exceptions import PolarsError

from clearwell.common.errors import DataError
from clearwell.common.options import column_name as name_of_column
from clearwell.common.options import named_options
from clearwell.model.column import Column
from clearwell.model.scope import Scope
from clearwell.model.step import Columns, Step, WholeStep
from clearwell.tables.json import JSON
from clearwell.tables.json_shapes import Shape, as_column
from clearwell.tables.values import Row, to_frame, to_rows, to_series, to_values
from clearwell.tables.whole import WholeTable

SEPARATOR = "__"
_SAMPLE = 200


class Flatten(WholeStep):
    """Spreads one column, or all. A column stays only for the rows where it is not an object."""

    keeps_values = True

    def __init__(self, column: str | None, deep: bool) -> None:
        self.column = column
        self.deep = deep
        self.name = f"flatten_column({column})" if column else "flatten_all"

    def __call__(self, row: Row, context: Any = None, **kwargs: Any) -> Row:
        """Flatten one row, as a unit test would."""
        spread: list[pl.Series] = []
        for values in to_frame([row]).get_columns():
            parts = list(self.spread(values)) if self._takes(values.name) else [values]
            kept = _still_needed({part.name: part.count() for part in parts})
            spread += [part for part in parts if part.name in kept]
        return to_rows(pl.DataFrame(spread))[0]

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        self.require([self.column] if self.column else [], columns)
        return None

    def apply(self, table: WholeTable, scope: Scope) -> Iterator[pl.DataFrame]:
        # Which keys there are is known only once every row has been seen.
        result = scope.spool()
        found: dict[str, dict[str, int]] = {name: {} for name in table.schema}
        for batch in table:
            columns = []
            for values in batch.get_columns():
                counts = found[values.name]
                for part in self.spread(values) if self._takes(values.name) else [values]:
                    counts[part.name] = counts.get(part.name, 0) + part.count()
                    columns.append(part)
            self._refuse_collisions([part.name for part in columns])
            result.add(pl.DataFrame(columns))
        names = [name for counts in found.values() for name in _still_needed(counts)]
        self._refuse_collisions(names)
        for batch in result:
            yield pl.DataFrame([batch[name] for name in names])

    def _takes(self, name: str) -> bool:
        return self.column in (None, name)

    def spread(self, values: pl.Series) -> Iterator[pl.Series]:
        """Yield a column for each key. The cells that are no objects keep the name of `values`."""
        if isinstance(values.dtype, pl.Struct):
            for field in values.struct.unnest().get_columns():
                part = field.alias(values.name + SEPARATOR + field.name)
                yield from self.spread(part) if self.deep else [part]
        elif values.dtype == JSON:
            if (objects := self._all_alike(values)) is None:
                yield from self._spread_cells(values.name, to_values(values))
            else:
                yield from self._spread_alike(objects)
        else:
            yield values

    def _all_alike(self, values: pl.Series) -> pl.Series | None:
        """The cells as structs, if each is proved to be an object like the first few."""
        try:
            shape = Shape(to_values(values.head(_SAMPLE)), deep=self.deep)
            text = values.ext.storage()
            if text.str.contains(rf"\A{shape.pattern}\z").all():
                return text.str.json_decode(shape.dtype)
        except (ValueError, PolarsError):  # they have no one shape, or its pattern is too large
            pass
        return None

    def _spread_alike(self, objects: pl.Series) -> Iterator[pl.Series]:
        yield pl.Series(objects.name, dtype=pl.Null).clear(len(objects))
        for field in objects.struct.unnest().get_columns():
            part = field.alias(objects.name + SEPARATOR + field.name)
            nested = self.deep and part.dtype == pl.Struct
            yield from self._spread_alike(part) if nested else [as_column(part)]

    def _spread_cells(self, name: str, cells: list[Any]) -> Iterator[pl.Series]:
        # Polars' JSON decoder settles on one type for each key and coerces the rest, so not here.
        objects = [cell if type(cell) is dict else {} for cell in cells]
        yield to_series(name, [None if type(cell) is dict else cell for cell in cells])
        for key in dict.fromkeys(key for members in objects for key in members):
            inner, values = name + SEPARATOR + key, [members.get(key) for members in objects]
            nested = self.deep and dict in map(type, values)
            yield from self._spread_cells(inner, values) if nested else [to_series(inner, values)]

    def _refuse_collisions(self, names: list[str]) -> None:
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise DataError(
                f"Step {self.name} would make two columns called {twice!r}. Rename one first."
            )


def _still_needed(counts: dict[str, int]) -> list[str]:
    """Of columns with these counts of values, those that were not emptied into others."""
    return [
        name
        for name, filled in counts.items()
        if filled or not any(other.startswith(name + SEPARATOR) for other in counts)
    ]


flatten_all = Flatten(None, deep=True)
"""Give each key of every nested value a column, such as `payload__id`, at any depth."""


@named_options
def flatten_column(column_name: str | Column, deep: bool = True) -> Step:
    """Give each key of one column's nested values a column of its own, such as `payload__id`.

    Args:
        column_name: The column that holds the nested values.
        deep: Whether to open every level of nesting. If False, only the first is opened.
    """
    return Flatten(name_of_column(column_name), deep)
