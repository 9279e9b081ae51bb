"""The parts of a column that are the user's Python, and so run value by value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from clearwell.errors import DataException, PhaserError
from clearwell.events import Policy
from clearwell.model.column import Column, OtherConvention
from clearwell.model.user_code import explain
from clearwell.tables.values import to_series, to_values


class Trouble(NamedTuple):
    """What is wrong with each cell of a column: null where nothing is."""

    reasons: pl.Series
    policies: pl.Series | None = None
    """Where the exception that was raised chose the row's fate itself."""


def cast_cells(column: Column, values: pl.Series) -> tuple[pl.Series, Trouble | None]:
    """The column's own `cast` of each value. A value that fails becomes null."""
    cast = column.cast
    return _each(values, lambda value: None if value is None else cast(value), None, keep=False)


def fix_cells(
    column: Column, values: pl.Series, failed: pl.Series | None
) -> tuple[pl.Series, Trouble | None]:
    """The column's `fix_value` of each value that has not `failed`. One that fails stays as it was."""
    return _each(values, column.fix_value, failed, keep=True)


def check_cells(column: Column, values: pl.Series, failed: pl.Series | None) -> Trouble | None:
    """The column's own `check_value` of each value that has not `failed`."""
    check = column.check_value
    return _each(values, lambda value: check(value) and None, failed, keep=False)[1]  # type: ignore[func-returns-value]


def _each(
    values: pl.Series, function: Callable[[Any], Any], skip: pl.Series | None, *, keep: bool
) -> tuple[pl.Series, Trouble | None]:
    cells = to_values(values)
    problems: list[tuple[int, str, Policy | None]] = []
    for at in range(len(cells)) if skip is None else (~skip).arg_true():
        cell = cells[at]
        try:
            cells[at] = function(cell)
        except (PhaserError, OtherConvention):
            raise
        except Exception as error:
            # Code that was not written with nulls in mind lets them pass, as the built-in code does.
            if cell is None and isinstance(error, TypeError | AttributeError):
                continue
            cells[at] = cell if keep else None
            policy = error.policy if isinstance(error, DataException) else None
            problems.append((at, explain(error), policy))
    result = to_series(values.name, cells)
    if result.dtype == pl.Null:
        result = values.clear(len(values))
    if not problems:
        return result, None
    places, reasons, policies = map(list, zip(*problems, strict=True))
    blank = pl.Series(dtype=pl.String).clear
    return result, Trouble(
        blank(len(cells)).scatter(places, reasons),
        blank(len(cells)).scatter(places, pl.Series(policies, dtype=pl.String)),
    )
