"""Steps that see one row at a time: `row_step` and `filter_rows`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, overload

import polars as pl

from clearwell.common.options import named_options
from clearwell.model.extras import ExtraNames
from clearwell.model.scope import Scope
from clearwell.model.step import Callee, Columns, Outcome, RowMapper, RowStep, Step
from clearwell.steps.expressions import FilterByExpression
from clearwell.steps.function import FunctionStep, decorate
from clearwell.tables.values import Row
from clearwell.user_code.results import LateEdits, require_verdict

OfRow = TypeVar("OfRow", bound=Callable[..., Mapping[str, Any]])


class RowFunction(FunctionStep[Any], RowStep):
    """A function from a row to a row."""

    @contextmanager
    def open(self, scope: Scope) -> Iterator[RowMapper]:
        function, edits = self.bound(scope), LateEdits(self.name)

        def outcomes(rows: list[Row]) -> Iterator[Outcome]:
            for row in rows:
                try:
                    result = function(row)
                except Exception as error:
                    yield error
                else:
                    yield result if result is row else edits.copy(self._checked(result))
            edits.sift(rows)

        yield outcomes
        edits.refuse()

    def callee(self, scope: Scope) -> Callee:
        return Callee(self.function, self.keywords(scope), "row")

    def _checked(self, result: Any) -> Mapping[str, Any]:
        if type(result) is not dict and not isinstance(result, Mapping):
            raise self.wrong_result(result, "the row, or raise DropRowException to drop it")
        return result


class RowFilter(FunctionStep[Any], RowStep):
    """A function that says which rows to keep."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        require_verdict(function, f"The filter {self.name}")
        self.name = "filter_rows" if self.name == "<lambda>" else f"filter_rows({self.name})"

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        return columns

    def callee(self, scope: Scope) -> Callee:
        return Callee(self.function, self.keywords(scope), "verdict")

    @contextmanager
    def open(self, scope: Scope) -> Iterator[RowMapper]:
        keeps = self.bound(scope)

        def outcomes(rows: list[Row]) -> Iterator[Outcome]:
            for row in rows:
                try:
                    yield bool(keeps(row))
                except Exception as error:
                    yield error

        yield outcomes


@overload
def row_step(
    func: OfRow, *, extra_sources: ExtraNames | None = None, extra_outputs: ExtraNames | None = None
) -> FunctionStep[OfRow]: ...


@overload
def row_step(
    *, extra_sources: ExtraNames | None = None, extra_outputs: ExtraNames | None = None
) -> Callable[[OfRow], FunctionStep[OfRow]]: ...


@named_options
def row_step(
    func: OfRow | None = None,
    *,
    extra_sources: ExtraNames | None = None,
    extra_outputs: ExtraNames | None = None,
) -> FunctionStep[OfRow] | Callable[[OfRow], FunctionStep[OfRow]]:
    """Make a step of a function that takes one row as a dict, and returns the row.

    If the function raises, its edits to that row are discarded. A row exception such as
    `DropRowException` decides the row's fate, and for any other exception the error policy does.

    Args:
        func: The function. If it has a parameter called `context`, it gets the run's `Context`.
        extra_sources: The extra sources or earlier tables that the function reads. It gets each as
            the keyword argument of that name.
        extra_outputs: The extra outputs that the function adds to. It gets each as the keyword
            argument of that name.

    Returns:
        The step, which can still be called like the function, as in a unit test.
    """
    return decorate(RowFunction, func, extra_sources=extra_sources, extra_outputs=extra_outputs)


@named_options
def filter_rows(func: Callable[..., object] | pl.Expr) -> Step:
    """Keep only the rows for which a condition is true.

    The others are counted as `filtered`, not as `dropped`, since nothing is wrong with them.

    Args:
        func: A function that takes a row as a dict, or a Polars expression. A null is not true.
    """
    return FilterByExpression(func) if isinstance(func, pl.Expr) else RowFilter(func)
