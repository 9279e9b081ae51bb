"""Steps made of Polars expressions: `derive`, `check`, and `filter_rows` with an expression.

An expression that looks at one row streams. One that looks across rows, as a mean or a window
does, is computed over the whole table first, so the size of a batch never shows in a result.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl
from polars.exceptions import PolarsError

from clearwell.common.errors import DataError, DefinitionError
from clearwell.common.events import ErrorPolicy
from clearwell.common.options import named_options, policy
from clearwell.model.scope import Scope, findings
from clearwell.model.step import FILTERED_OUT, Columns, LocalStep, Step, Transform, WholeStep
from clearwell.steps.exact_arithmetic import exact
from clearwell.tables import json
from clearwell.tables.expression_tree import calls_python, in_words
from clearwell.tables.identity import IDENTITY, data_columns, without_identity
from clearwell.tables.names import column
from clearwell.tables.values import joined_text
from clearwell.tables.whole import WholeTable

MOST_FAILURES = 200
"""Finding a row on which an expression fails takes many evaluations, hence a limit."""

_OVERFLOW = (
    "A result overflows the integers or decimals that hold it. "
    "Cast an operand first, to Int128, Float64 or a Decimal with fewer places."
)


def _wrong_result(error: PolarsError) -> str:
    """Say why a check of exact arithmetic has failed."""
    if "division by zero" in str(error):
        return "An integer is divided by zero. To get a null, test the divisor first."
    return _OVERFLOW


class ExpressionStep(Step):
    """Computes `expressions` over the rows, and then does something with the values."""

    expressions: Sequence[pl.Expr]

    @abstractmethod
    def use(self, batch: pl.DataFrame, values: pl.DataFrame, scope: Scope) -> pl.DataFrame:
        """The batch after the step, given the expressions' `values` for its rows."""

    def use_once(self, values: pl.DataFrame, scope: Scope) -> bool:
        """Deal with `values` that hold for the table, or return False to give them to each row."""
        return False

    def check_types(self, values: pl.Schema) -> None:
        """Raise `DefinitionError` if the step has no use for values of these types."""

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        for expression in self.expressions:
            self.require(expression.meta.root_names(), columns)
        return columns

    def for_schema(self, schema: pl.Schema) -> Step:
        empty = _as_user_sees(pl.DataFrame(schema=schema))
        try:
            self.check_types(empty.lazy().select(self.expressions).collect_schema())
            local = all(
                written.meta.is_row_separable(schema=empty.schema) for written in self.expressions
            )
            rewritten = [
                new for written in self.expressions for new in exact(written, empty.schema)
            ]
            values_schema = empty.lazy().select(rewritten).collect_schema()
            if local:
                _evaluate(rewritten, empty)
        except PolarsError as error:
            raise DefinitionError(
                f"Step {self.name} does not fit its input: {_brief(error)}"
            ) from None
        return _ByBatch(self, rewritten, values_schema) if local else _OverTable(self, rewritten)


class _ByBatch(LocalStep):
    """Runs expressions that look at one row. `rewritten` has them with exact arithmetic."""

    def __init__(
        self, step: ExpressionStep, rewritten: list[pl.Expr], values_schema: pl.Schema
    ) -> None:
        self.step = step
        self.name = step.name
        self.runs_python = any(map(calls_python, step.expressions))
        self._rewritten = rewritten
        self._values_schema = values_schema
        self.failures = 0

    @contextmanager
    def open(self, scope: Scope) -> Iterator[Transform]:
        yield lambda batch: self._apply(batch, scope)

    def _apply(self, batch: pl.DataFrame, scope: Scope) -> pl.DataFrame:
        try:
            values = _evaluate(self._rewritten, _as_user_sees(batch))
        except PolarsError as error:
            if batch.height > 1:  # halve the batch until the rows at fault stand alone
                half = batch.height // 2
                return pl.concat(
                    [self._apply(part, scope) for part in (batch[:half], batch[half:])]
                )
            return self._fail(batch, self._reason(batch, error), scope)
        return self.step.use(batch, values, scope)

    def _reason(self, row: pl.DataFrame, failure: PolarsError) -> str:
        """Say why a row fails. If it passes the expressions as written, they had a wrong result."""
        try:
            _evaluate(self.step.expressions, _as_user_sees(row))
        except PolarsError as error:
            return _brief(error)
        return _wrong_result(failure)

    def _fail(self, row: pl.DataFrame, message: str, scope: Scope) -> pl.DataFrame:
        self.failures += 1
        if self.failures > MOST_FAILURES:
            raise DataError(
                f"Step {self.name} failed on more than {MOST_FAILURES} rows: "
                f"{scope.quote(message)} "
                "Declare a typed column to set such rows aside, or cast with strict=False."
            )
        taken_out = scope.judge(findings(row, message))
        # Under `warn`, a column that was there keeps its value and a new one is null.
        values = pl.DataFrame(
            _kept_value(row, name, dtype) for name, dtype in self._values_schema.items()
        )
        if isinstance(self.step, Derive):
            row = self.step.use(row, values, scope)
        return row.clear() if taken_out else row


class _OverTable(WholeStep):
    """Runs expressions that look across rows. `rewritten` has them with exact arithmetic."""

    def __init__(self, step: ExpressionStep, rewritten: list[pl.Expr]) -> None:
        self.step = step
        self.name = step.name
        self._rewritten = rewritten

    def apply(self, table: WholeTable, scope: Scope) -> Iterator[pl.DataFrame]:
        tagged = [
            column(name).ext.storage() for name, dtype in table.schema.items() if dtype == json.JSON
        ]
        rows = without_identity(table.lazy()).with_columns(tagged)
        try:
            values = rows.select(self._rewritten).collect()
        except PolarsError as error:
            rows.select(self.step.expressions).collect()  # raises unless a check was the cause
            problem = f"Step {self.name} failed: {_wrong_result(error)}"
            raise DataError(problem, code="overflow") from None
        one_for_all = all(written.meta.is_scalar() for written in self.step.expressions)
        if one_for_all and self.step.use_once(values, scope):
            yield from table
            return
        if not one_for_all and values.height != table.height:
            raise DefinitionError(
                f"Step {self.name} must give one value for each row. Use a frame_step."
            )
        start = 0
        for batch in table:
            positions = [0] * batch.height if one_for_all else slice(start, start + batch.height)
            yield self.step.use(batch, values[positions], scope)
            start += batch.height


def _kept_value(row: pl.DataFrame, name: str, dtype: pl.DataType) -> pl.Series:
    """Give the row's own value for a column, if the new type holds it exactly, or else null."""
    old = row.schema.get(name)
    if old == dtype:
        return row[name]
    if old is not None and old.is_numeric() and dtype.is_numeric():
        converted = row[name].cast(dtype, strict=False)
        if converted.item() == row[name].item():
            return converted
    return pl.Series(name, [None], dtype)


def _as_user_sees(batch: pl.DataFrame) -> pl.DataFrame:
    return json.as_plain_text(without_identity(batch))


def _evaluate(expressions: Sequence[pl.Expr], rows: pl.DataFrame) -> pl.DataFrame:
    # The extra column gives a literal the batch's length.
    values = rows.select(*expressions, pl.repeat(None, rows.height).alias(IDENTITY[0]))
    return without_identity(values)


def _brief(error: Exception) -> str:
    return str(error).split("\n\n")[0].rstrip(".") + "."


class Derive(ExpressionStep):
    """Adds or replaces columns."""

    def __init__(self, expressions: Sequence[pl.Expr]) -> None:
        self.expressions = expressions
        self.outputs = [
            expression.meta.output_name(raise_if_undetermined=False) for expression in expressions
        ]
        self.name = f"derive({', '.join(name or '...' for name in self.outputs)})"

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        super().columns_after(columns, tables)
        if self.columns_set() is None:
            return None
        return list(dict.fromkeys([*columns, *map(str, self.outputs)]))

    def columns_set(self) -> frozenset[str] | None:
        several = any(expression.meta.has_multiple_outputs() for expression in self.expressions)
        return None if several or None in self.outputs else frozenset(map(str, self.outputs))

    def use(self, batch: pl.DataFrame, values: pl.DataFrame, scope: Scope) -> pl.DataFrame:
        columns = {series.name: series for series in (*batch.get_columns(), *values.get_columns())}
        return pl.DataFrame([columns[name] for name in (*data_columns(columns), *IDENTITY)])


class Predicate(ExpressionStep):
    """A step with one expression, which is true or false."""

    keeps_values = True

    def __init__(self, condition: pl.Expr) -> None:
        self.expressions = [condition]

    def check_types(self, values: pl.Schema) -> None:
        if values.dtypes() != [pl.Boolean]:
            raise DefinitionError(f"Step {self.name} needs one expression that is true or false.")


class FilterByExpression(Predicate):
    """Keeps the rows for which an expression is true."""

    name = "filter_rows"

    def use(self, batch: pl.DataFrame, values: pl.DataFrame, scope: Scope) -> pl.DataFrame:
        keep = values[:, 0].fill_null(False)
        scope.record(findings(batch.select(IDENTITY).filter(~keep), FILTERED_OUT, kind="filtered"))
        return batch.filter(keep)


class Check(Predicate):
    """Holds rows, or the table, to a condition."""

    name = "check"

    def __init__(self, condition: pl.Expr, message: str | None, on_error: str | None) -> None:
        super().__init__(condition)
        self.message = message or _default_message(condition)
        self.policy = policy(on_error)

    def use(self, batch: pl.DataFrame, values: pl.DataFrame, scope: Scope) -> pl.DataFrame:
        passes = values[:, 0].fill_null(True)
        if passes.all():
            return batch
        failing = batch.filter(~passes)
        names = list(dict.fromkeys(self.expressions[0].meta.root_names()))
        found = findings(
            failing, self.message, ", ".join(names) or None, joined_text(failing, names)
        )
        return batch.filter(passes) if scope.judge(found, self.policy) else batch

    def use_once(self, values: pl.DataFrame, scope: Scope) -> bool:
        if not values.item():
            scope.fault(self.message, self.policy)
        return True


def _default_message(condition: pl.Expr) -> str:
    if words := in_words(condition):
        return f"fails the check {words}"
    names = ", ".join(dict.fromkeys(condition.meta.root_names()))
    return f"fails the check on {names}" if names else "fails the check"


def derive(*expressions: pl.Expr, **columns: object) -> Step:
    """Add or replace columns, as Polars' `with_columns` does. A plain value is a constant.

    All the expressions see the rows as they were before the step. Integers are widened and
    decimals keep their digits; a row whose result still does not fit falls under the error policy.

    Args:
        *expressions: Expressions that name their own results.
        **columns: An expression or a constant for each column.
    """
    for name, value in columns.items():
        if callable(value) and not isinstance(value, pl.Expr):
            raise DefinitionError(
                f"derive({name}=...) takes a Polars expression. For a function, use @row_step."
            )
    if not (expressions or columns) or not all(isinstance(item, pl.Expr) for item in expressions):
        raise DefinitionError(
            'derive takes Polars expressions, as in derive(gross=col("net") * 1.19).'
        )
    named = [_expression(value).alias(name) for name, value in columns.items()]
    return Derive([*expressions, *named])


def _expression(value: Any) -> pl.Expr:
    if isinstance(value, pl.Expr):
        return value
    return pl.lit(value, pl.Int64) if type(value) is int else pl.lit(value)


@named_options
def check(
    condition: pl.Expr, message: str | None = None, *, on_error: ErrorPolicy | None = None
) -> Step:
    """Hold each row to a Polars expression, under the error policy. A null passes, as in SQL.

    An expression with a single value, such as `pl.len() > 100`, checks the table: unless it is
    true, the run fails, or warns under `warn`.

    Args:
        condition: An expression that is true for a good row.
        message: What to say of a row that fails. By default, the condition or its columns.
        on_error: The error policy for this check, in place of the phase's.
    """
    if not isinstance(condition, pl.Expr):
        raise DefinitionError('check takes a Polars expression, as in check(col("net") >= 0).')
    return Check(condition, message, on_error)
