"""`frame_step`: a step written with Polars."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, overload

import polars as pl

from clearwell.common.options import ColumnNames, column_names, named_options
from clearwell.model.extras import ExtraNames
from clearwell.model.scope import Scope
from clearwell.model.step import Columns, WholeStep
from clearwell.steps.function import FunctionStep, decorate
from clearwell.steps.tracing import by_key
from clearwell.tables.identity import without_identity
from clearwell.tables.whole import WholeTable, slices, stream

OfFrame = TypeVar("OfFrame", bound=Callable[..., pl.LazyFrame | pl.DataFrame])


class FrameFunction(FunctionStep[Any], WholeStep):
    """A function from a Polars frame to a Polars frame."""

    def __init__(self, function: Callable[..., Any], key: Any = None, **extras: Any) -> None:
        super().__init__(function, **extras)
        self.key = column_names(key)
        first = next(iter(inspect.signature(function).parameters.values()))
        self.eager = "DataFrame" in str(first.annotation)

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        self.require(self.key, columns)
        return None

    def apply(self, table: WholeTable, scope: Scope) -> Iterator[pl.DataFrame]:
        def view(rows: WholeTable) -> pl.DataFrame | pl.LazyFrame:
            if self.eager:
                return without_identity(rows.in_memory(f"Step {self.name}"))
            return without_identity(rows.lazy())

        extras = scope.extras(self.extra_outputs)
        extras |= {name: view(scope.table(name)) for name in self.extra_sources}
        result = self.bound(scope, extras)(view(table))
        if not isinstance(result, pl.DataFrame | pl.LazyFrame):
            raise self.wrong_result(result, "a Polars LazyFrame or DataFrame")
        batches = slices(result) if isinstance(result, pl.DataFrame) else stream(result)
        yield from by_key(self.name, table, batches, self.key, scope)


@overload
def frame_step(
    func: OfFrame,
    *,
    key: ColumnNames = None,
    extra_sources: ExtraNames | None = None,
    extra_outputs: ExtraNames | None = None,
    aggregates: bool | None = None,
) -> FunctionStep[OfFrame]: ...


@overload
def frame_step(
    *,
    key: ColumnNames = None,
    extra_sources: ExtraNames | None = None,
    extra_outputs: ExtraNames | None = None,
    aggregates: bool | None = None,
) -> Callable[[OfFrame], FunctionStep[OfFrame]]: ...


@named_options
def frame_step(
    func: OfFrame | None = None,
    *,
    key: ColumnNames = None,
    extra_sources: ExtraNames | None = None,
    extra_outputs: ExtraNames | None = None,
    aggregates: bool | None = None,
) -> FunctionStep[OfFrame] | Callable[[OfFrame], FunctionStep[OfFrame]]:
    """Make a step of a function that takes the table as a Polars LazyFrame, and returns a frame.

    The rows of the result are numbered afresh, unless `key` says how to follow them.

    Args:
        func: The function. Annotate its first parameter as `pl.DataFrame` to get the table, and any
            extra sources, in memory.
        key: The columns that identify a row, by which each row keeps its file and line through the
            step.
        extra_sources: The extra sources or earlier tables that the function reads. It gets each as
            the keyword argument of that name.
        extra_outputs: The extra outputs that the function adds to. It gets each as the keyword
            argument of that name.
        aggregates: Whether a row of the result depends on other rows. Pass False if it does not, so
            that the step may run on only the new rows of a source with a cursor.

    Returns:
        The step, which can still be called like the function, as in a unit test.
    """
    extras = {"extra_sources": extra_sources, "extra_outputs": extra_outputs}
    return decorate(FrameFunction, func, key=key, aggregates=aggregates, **extras)
