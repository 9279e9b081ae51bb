"""The parts of a column that are the user's Python, which run value by value unless translated."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import polars as pl

from clearwell.common.errors import DataException, DefinitionError
from clearwell.common.events import Policy
from clearwell.engine.phases.translation import POLARS_FAULTS, fault, translate
from clearwell.engine.scope import StepScope
from clearwell.model.column import AmbiguousFormat, CellErrors, Column
from clearwell.runs.storage.manifest import StepRecord
from clearwell.tables.pieces import Chunk, merge
from clearwell.tables.values import to_series, to_values

if TYPE_CHECKING:
    from clearwell.translator import ValueProgram, ValueResult

_Problem = tuple[int, str, Policy | None]

_programs: WeakKeyDictionary[Column, dict[pl.DataType, ValueProgram | str]] = WeakKeyDictionary()
"""The translated fix functions of a run's own copy of a column, or why they stay in Python."""


def cast_cells(
    column: Column, values: pl.Series, scope: StepScope
) -> tuple[pl.Series, CellErrors | None]:
    """The column's own `cast` of each value. A value that fails becomes null."""
    cast = column.cast
    return _each(
        values, lambda value: None if value is None else cast(value), None, scope, keep=False
    )


def note_own_methods(columns: Sequence[Column], record: StepRecord) -> None:
    """Say in `record` which method, if any, makes the declared columns run value by value."""
    record.ran_as = "columns"
    for column, method in product(columns, ("cast", "fix_value", "check_value")):
        if column.overrides(method):
            _note(record, column, f"{type(column).__name__} has its own {method}()")


def _note(record: StepRecord, column: Column, reason: str) -> None:
    if not record.ran_because:
        record.ran_as, record.ran_because = "python", f"{column.name}: {reason}"


def fix_cells(
    column: Column, values: pl.Series, failed: pl.Series | None, scope: StepScope
) -> tuple[pl.Series, CellErrors | None]:
    """The column's `fix_value` of each value that has not `failed`. One that fails is kept."""
    record = scope.counts
    worked = "" if column.overrides("fix_value") else _as_expressions(column, values, record)
    if isinstance(worked, str):
        _note(record, column, worked)
        return _each(values, column.fix_value, failed, scope, keep=True)
    doubted = worked.doubted
    # A cell that has failed goes the same way as a doubted one, where it is passed over.
    left = doubted if failed is None else doubted | failed
    chunks = [worked.chunk(~left)]
    order, problems = None, []
    if left.any():
        places = left.arg_true()
        skip = None if failed is None else failed.gather(places)
        cells, found = _call(values.gather(places), column.fix_value, skip, scope, keep=True)
        chunks.append(Chunk.of(values.name, cells))
        order = pl.concat([(~left).arg_true(), places]).arg_sort()
        problems = [(places[at], reason, policy) for at, reason, policy in found]
    return _finished(merge(values.name, chunks, order, None), values, problems)


def _as_expressions(column: Column, values: pl.Series, record: StepRecord) -> ValueResult | str:
    programs = _programs.setdefault(column, {})
    program = programs.get(values.dtype)
    # Code that has run in Python since, for another column, may have changed what this one reads.
    if program is None or (record.ran_as == "python" and not isinstance(program, str)):
        program = programs[values.dtype] = _translated(column, values.dtype)
    try:
        return program if isinstance(program, str) else program.run(values)
    except POLARS_FAULTS as error:
        return fault(error)


def fixes_translate(column: Column) -> bool:
    """Tell whether the column's fix functions can run as expressions, and so have no effects."""
    return not isinstance(_translated(column, getattr(column, "dtype", pl.String())), str)


def _translated(column: Column, dtype: pl.DataType) -> ValueProgram | str:
    fixes = [
        given if isinstance(given, str) and getattr(builtins, given, None) is not fix else fix
        for given, fix in zip(column.fix_value_fn, column.fix_functions, strict=True)
    ]
    return translate(lambda translator: translator.ValueProgram(fixes, column.default, dtype))


def check_cells(
    column: Column, values: pl.Series, failed: pl.Series | None, scope: StepScope
) -> CellErrors | None:
    """The column's own `check_value` of each value that has not `failed`."""
    check = column.check_value
    return _each(values, lambda value: check(value) and None, failed, scope, keep=False)[1]


def _each(
    values: pl.Series,
    function: Callable[[Any], Any],
    skip: pl.Series | None,
    scope: StepScope,
    *,
    keep: bool,
) -> tuple[pl.Series, CellErrors | None]:
    cells, problems = _call(values, function, skip, scope, keep=keep)
    return _finished(to_series(values.name, cells), values, problems)


def _call(
    values: pl.Series,
    function: Callable[[Any], Any],
    skip: pl.Series | None,
    scope: StepScope,
    *,
    keep: bool,
) -> tuple[list[Any], list[_Problem]]:
    cells = to_values(values)
    problems: list[_Problem] = []
    for at in range(len(cells)) if skip is None else (~skip).arg_true():
        cell = cells[at]
        try:
            cells[at] = function(cell)
        except (DefinitionError, AmbiguousFormat):
            raise
        except Exception as error:
            # Code that was not written with nulls in mind lets them pass, as built-in code does.
            if cell is None and isinstance(error, TypeError | AttributeError):
                continue
            cells[at] = cell if keep else None
            policy = error.policy if isinstance(error, DataException) else None
            problems.append((at, scope.explain(error), policy))
    return cells, problems


def _finished(
    result: pl.Series, values: pl.Series, problems: list[_Problem]
) -> tuple[pl.Series, CellErrors | None]:
    if result.dtype == pl.Null:
        result = values.clear(len(values))
    if not problems:
        return result, None
    places, reasons, policies = map(list, zip(*problems, strict=True))
    return result, CellErrors(
        pl.Series(places, dtype=pl.get_index_type()),
        pl.Series(reasons, dtype=pl.String),
        pl.Series(policies, dtype=pl.String),
    )
