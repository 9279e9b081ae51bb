"""Steps that hand Python the whole table, or none of it: batch, pandas and context steps."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar, overload

import polars as pl

from clearwell.common.errors import DataError, DataException, DefinitionError
from clearwell.common.events import KIND_OF_POLICY, Kind
from clearwell.common.options import ColumnNames, column_names, named_options
from clearwell.model.extras import ExtraNames
from clearwell.model.scope import Scope
from clearwell.model.step import Columns, WholeStep, policy_for
from clearwell.steps.aggregation import calls_only_row_wise_methods, maps_each_row
from clearwell.steps.function import FunctionStep, decorate
from clearwell.steps.tracing import by_key, trace
from clearwell.tables import pandas
from clearwell.tables.frame_types import Frame
from clearwell.tables.handover import Handover
from clearwell.tables.identity import ID, IDENTITY, PHASER_ROW_NUM, with_identity, without_identity
from clearwell.tables.values import to_frame
from clearwell.tables.whole import PANDAS_CELL_BYTES, PYTHON_CELL_BYTES, WholeTable, slices
from clearwell.user_code.context import Context, Report

Result = tuple[pl.DataFrame, pl.Series | None]
"""A step's table, and the id of the input row behind each of its rows, if that is known."""

OfRows = TypeVar("OfRows", bound=Callable[..., Iterable[Mapping[str, Any]]])
OfPandas = TypeVar("OfPandas", bound=Callable[..., Frame])
OfContext = TypeVar("OfContext", bound=Callable[..., Context | None])


class InMemoryStep(FunctionStep[Any], WholeStep):
    """A function of the whole table. What it says through the context becomes events."""

    def __init__(
        self, function: Callable[..., Any], check_size: bool = False, key: Any = None, **extras: Any
    ) -> None:
        super().__init__(function, **extras)
        self.check_size = check_size
        self.key = column_names(key)

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        self.require(self.key, columns)
        return None

    @abstractmethod
    def call(self, table: WholeTable, scope: Scope, ids: dict[int, int]) -> Result | None:
        """Run the function. None leaves the table as it is.

        It fills `ids` with the row id behind each dict that it hands out, by `id()`.
        """

    def apply(self, table: WholeTable, scope: Scope) -> Iterator[pl.DataFrame]:
        ids: dict[int, int] = {}
        try:
            result = self.call(table, scope, ids)
        except DataException as problem:
            result = None
            scope.context.reports.append(self._report(problem, scope))
        taken = _record_reports(table, scope, ids)
        if result is None:
            yield from (batch.filter(~pl.col(ID).is_in(taken.implode())) for batch in table)
            return
        rows, parents = result
        if self.check_size and rows.height != table.height:
            change = f"changed the number of rows from {table.height} to {rows.height}"
            scope.remark("warning", change, has_no_cells=True)
        if parents is None or self.key:
            yield from self._untraced(table, rows, taken, scope)
            return
        kept = ~parents.is_in(taken.implode()).fill_null(False)
        identity = trace(table, parents.filter(kept), scope, taken)
        yield from slices(with_identity(rows.filter(kept) if rows.width else rows, identity))

    def _untraced(
        self, table: WholeTable, rows: pl.DataFrame, taken: pl.Series, scope: Scope
    ) -> Iterable[pl.DataFrame]:
        if len(taken):
            table = scope.spool(batch.filter(~pl.col(ID).is_in(taken.implode())) for batch in table)
        return by_key(self.name, table, slices(rows), self.key, scope)

    def _report(self, problem: DataException, scope: Scope) -> Report:
        policy = problem.policy or scope.policy
        if policy == "stop_now":
            raise DataError(f"Step {self.name} stopped the run: {scope.explain(problem)}")
        if problem.policy == "drop_row":
            raise DefinitionError(
                f"Step {self.name} sees the whole table, so DropRowException cannot drop a row "
                "there. Call context.add_dropped_row(step, row, message), or use a row_step."
            )
        # The function did not finish, so only a warning lets the table go on without its work.
        return Report(
            "warning" if KIND_OF_POLICY[policy] == "warning" else "error",
            problem.row,
            scope.explain(problem),
        )


def _record_reports(table: WholeTable, scope: Scope, ids: dict[int, int]) -> pl.Series:
    """Turn the context's reports into events, and return the ids of the rows that they take out."""
    about_rows = []
    for kind, row, message, error in scope.context.take_reports():
        if error is not None:
            kind, message = _judged(error, scope)
        number = ids.get(id(row)) if isinstance(row, dict) else None
        number = _row_number(row) if number is None else number
        if number is None:
            scope.remark("error" if kind == "error" else "warning", message)
        else:
            about_rows.append((number, kind, message))
    schema = {ID: pl.Int64, "kind": pl.String, "message": pl.String}
    reports = pl.DataFrame(about_rows, schema=schema, orient="row")
    if about_rows:
        known = table.lazy().select(IDENTITY).collect()
        for _, kind, message in reports.join(known, on=ID, how="anti").iter_rows():
            scope.remark("error" if kind == "error" else "warning", message)
        reports = reports.join(known, on=ID, maintain_order="left")
        scope.record(
            reports.with_columns(column=pl.lit(None, pl.String), value=pl.lit(None, pl.String))
        )
    return reports.filter(pl.col("kind") != "warning")[ID]


def _judged(error: Exception, scope: Scope) -> tuple[Kind, str]:
    """The event for an exception that a step caught and handed to the context."""
    if isinstance(error, DefinitionError):
        raise error
    policy = policy_for(error, scope.policy)
    if policy == "stop_now":
        scope.fault(scope.explain(error), policy)
    return KIND_OF_POLICY[policy], scope.explain(error)


def _row_number(row: Any) -> int | None:
    """The id that a report names: as a number, or as a pandas row that carries it."""
    if hasattr(row, "get"):
        row = row.get(PHASER_ROW_NUM, getattr(row, "name", None))
    elif isinstance(row, tuple):
        row = getattr(row, "Index", None)
    return int(row) if hasattr(row, "__index__") else None


class BatchFunction(InMemoryStep):
    """A function from a list of rows to another. A row is followed as the dict that it is."""

    def is_row_wise(self) -> bool:
        return maps_each_row(self.function)

    def call(self, table: WholeTable, scope: Scope, ids: dict[int, int]) -> Result:
        frame = table.in_memory(f"Step {self.name}", PYTHON_CELL_BYTES)
        handed = Handover(frame)
        row_ids = frame[ID]
        position = {id(row): index for index, row in enumerate(handed.rows)}
        ids.update(zip(position, row_ids, strict=True))
        result = self.bound(scope)(list(handed.rows))
        if not isinstance(result, list | tuple | Iterator):
            raise self.wrong_result(result, "a list of dicts")
        rows = list(result)
        if wrong := [row for row in rows if not isinstance(row, dict)]:
            raise self.wrong_result(wrong[0], "a dict for each row of its list")
        places = [position.get(id(row)) for row in rows]
        if None not in places:
            return handed.rebuild(rows, places), row_ids.gather(places)  # type: ignore[arg-type]
        parents = row_ids.gather(pl.Series(places, dtype=pl.Int64))
        return to_frame(rows), parents if parents.null_count() < len(rows) else None


class PandasFunction(InMemoryStep):
    """A function from a pandas frame to a pandas frame. A row is followed by its index."""

    def __init__(
        self, function: Callable[..., Any], pass_row_nums: bool = False, **options: Any
    ) -> None:
        super().__init__(function, **options)
        self.pass_row_nums = pass_row_nums

    def is_row_wise(self) -> bool:
        return calls_only_row_wise_methods(self.function)

    def call(self, table: WholeTable, scope: Scope, ids: dict[int, int]) -> Result:
        frame = table.in_memory(f"Step {self.name}", PANDAS_CELL_BYTES)
        handed = pandas.to_pandas(
            without_identity(frame).with_columns(frame[ID].alias(PHASER_ROW_NUM))
        )
        handed = handed.set_index(PHASER_ROW_NUM, drop=not self.pass_row_nums)
        if self.pass_row_nums:
            handed.index.name = None  # pandas refuses a name that is both an index and a column
        rows = self._as_table(self.bound(scope)(handed))
        if PHASER_ROW_NUM not in rows.columns:
            return rows, None
        parents = rows[PHASER_ROW_NUM].cast(pl.Int64, strict=False).alias(ID)
        return rows.drop(PHASER_ROW_NUM), parents

    def _as_table(self, result: Any) -> pl.DataFrame:
        if isinstance(result, pl.DataFrame):
            return result
        if pandas.is_pandas_frame(result):
            return pandas.from_pandas(result)
        if hasattr(result, "to_frame"):  # most often a slip, which would lose the other columns
            raise self.wrong_result(result, "a DataFrame: call .to_frame() to keep one column")
        if not hasattr(result, "to_dict"):
            raise self.wrong_result(result, "a pandas DataFrame")
        return to_frame(list(result.to_dict(orient="records")))


class ContextFunction(InMemoryStep):
    """A function of the context alone."""

    keeps_values = True

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        return columns

    def call(self, table: WholeTable, scope: Scope, ids: dict[int, int]) -> None:
        result = self.bound(scope)(scope.context)
        if result is not None and result is not scope.context:
            raise self.wrong_result(result, "nothing; use context.add_variable to keep a value")


@overload
def batch_step(
    func: OfRows,
    *,
    extra_sources: ExtraNames | None = None,
    extra_outputs: ExtraNames | None = None,
    check_size: bool = False,
    key: ColumnNames = None,
    aggregates: bool | None = None,
) -> FunctionStep[OfRows]: ...


@overload
def batch_step(
    *,
    extra_sources: ExtraNames | None = None,
    extra_outputs: ExtraNames | None = None,
    check_size: bool = False,
    key: ColumnNames = None,
    aggregates: bool | None = None,
) -> Callable[[OfRows], FunctionStep[OfRows]]: ...


@named_options
def batch_step(
    func: OfRows | None = None,
    *,
    extra_sources: ExtraNames | None = None,
    extra_outputs: ExtraNames | None = None,
    check_size: bool = False,
    key: ColumnNames = None,
    aggregates: bool | None = None,
) -> FunctionStep[OfRows] | Callable[[OfRows], FunctionStep[OfRows]]:
    """Make a step of a function that takes all the rows as a list of dicts, and returns a list.

    The whole table is held in memory. A row keeps its file and line as long as it is the same dict,
    or has the same `key`.

    Args:
        func: The function. If it has a parameter called `context`, it gets the run's `Context`.
        extra_sources: The extra sources or earlier tables that the function reads. It gets each as
            the keyword argument of that name.
        extra_outputs: The extra outputs that the function adds to. It gets each as the keyword
            argument of that name.
        check_size: Whether to warn if the function changes the number of rows.
        key: The columns that identify a row, by which each row keeps its file and line through the
            step.
        aggregates: Whether a row of the result depends on other rows. Pass False if it does not, so
            that the step may run on only the new rows of a source with a cursor.

    Returns:
        The step, which can still be called like the function, as in a unit test.
    """
    extras = {"extra_sources": extra_sources, "extra_outputs": extra_outputs}
    return decorate(
        BatchFunction, func, check_size=check_size, key=key, aggregates=aggregates, **extras
    )


@overload
def dataframe_step(
    func: OfPandas,
    *,
    pass_row_nums: bool = False,
    extra_sources: ExtraNames | None = None,
    extra_outputs: ExtraNames | None = None,
    check_size: bool = False,
    key: ColumnNames = None,
    aggregates: bool | None = None,
) -> FunctionStep[OfPandas]: ...


@overload
def dataframe_step(
    *,
    pass_row_nums: bool = False,
    extra_sources: ExtraNames | None = None,
    extra_outputs: ExtraNames | None = None,
    check_size: bool = False,
    key: ColumnNames = None,
    aggregates: bool | None = None,
) -> Callable[[OfPandas], FunctionStep[OfPandas]]: ...


@named_options
def dataframe_step(
    func: OfPandas | None = None,
    *,
    pass_row_nums: bool = False,
    extra_sources: ExtraNames | None = None,
    extra_outputs: ExtraNames | None = None,
    check_size: bool = False,
    key: ColumnNames = None,
    aggregates: bool | None = None,
) -> FunctionStep[OfPandas] | Callable[[OfPandas], FunctionStep[OfPandas]]:
    """Make a step of a function that takes all the rows as a pandas frame, and returns one.

    The whole table is held in memory. A row keeps its file and line as long as the frame keeps its
    index, its `key`, or the column that `pass_row_nums` adds.

    Args:
        func: The function. If it has a parameter called `context`, it gets the run's `Context`.
        pass_row_nums: Whether the row ids come as the column `PHASER_ROW_NUM`.
        extra_sources: The extra sources or earlier tables that the function reads. It gets each as
            the keyword argument of that name.
        extra_outputs: The extra outputs that the function adds to. It gets each as the keyword
            argument of that name.
        check_size: Whether to warn if the function changes the number of rows.
        key: The columns that identify a row, by which each row keeps its file and line through the
            step.
        aggregates: Whether a row of the result depends on other rows. Pass False if it does not, so
            that the step may run on only the new rows of a source with a cursor.

    Returns:
        The step, which can still be called like the function, as in a unit test.
    """
    options = {"extra_sources": extra_sources, "extra_outputs": extra_outputs, "key": key}
    return decorate(
        PandasFunction,
        func,
        pass_row_nums=pass_row_nums,
        check_size=check_size,
        aggregates=aggregates,
        **options,
    )


@overload
def context_step(
    func: OfContext,
    *,
    extra_sources: ExtraNames | None = None,
    extra_outputs: ExtraNames | None = None,
) -> FunctionStep[OfContext]: ...


@overload
def context_step(
    *, extra_sources: ExtraNames | None = None, extra_outputs: ExtraNames | None = None
) -> Callable[[OfContext], FunctionStep[OfContext]]: ...


@named_options
def context_step(
    func: OfContext | None = None,
    *,
    extra_sources: ExtraNames | None = None,
    extra_outputs: ExtraNames | None = None,
) -> FunctionStep[OfContext] | Callable[[OfContext], FunctionStep[OfContext]]:
    """Make a step of a function that takes the context, and leaves the rows alone.

    Args:
        func: The function, which takes the run's `Context` and returns nothing.
        extra_sources: The extra sources or earlier tables that the function reads. It gets each as
            the keyword argument of that name.
        extra_outputs: The extra outputs that the function adds to. It gets each as the keyword
            argument of that name.

    Returns:
        The step, which can still be called like the function, as in a unit test.
    """
    return decorate(ContextFunction, func, extra_sources=extra_sources, extra_outputs=extra_outputs)
