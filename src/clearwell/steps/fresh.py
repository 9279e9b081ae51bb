"""The step `fresh`, which fails a run on stale data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from typing import Any

import polars as pl

from clearwell.common.errors import DefinitionError
from clearwell.common.events import ErrorPolicy
from clearwell.common.options import column_name, named_options, policy
from clearwell.model.column import Column
from clearwell.model.scope import Scope
from clearwell.model.step import Columns, LocalStep, Step, Transform


class Fresh(LocalStep):
    """Passes every row on, and judges the latest value once it has seen them all."""

    keeps_values = True

    def __init__(self, column: str, limit: timedelta, on_error: str | None) -> None:
        self.name = f"fresh({column})"
        self.column = column
        self.limit = limit
        self.policy = policy(on_error) or "stop_now"

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        self.require([self.column], columns)
        return columns

    @contextmanager
    def open(self, scope: Scope) -> Iterator[Transform]:
        latest: list[Any] = []

        def watch(batch: pl.DataFrame) -> pl.DataFrame:
            if (value := self._times(batch[self.column]).max()) is not None:
                latest.append(value)
            return batch

        yield watch
        if problem := self._problem(max(latest, default=None), scope):
            scope.fault(problem, self.policy, self.column)

    def _times(self, values: pl.Series) -> pl.Series:
        if values.dtype in (pl.Date, pl.Datetime) or values.null_count() == len(values):
            return values
        if values.dtype == pl.String:
            text = values.str.strip_chars().replace("", None).drop_nulls()
            dates = text.str.to_date("%Y-%m-%d", strict=False)
            if text.str.contains("^[0-9]{4}-").all() and not dates.has_nulls():
                return dates
        raise DefinitionError(
            f"Step {self.name} needs dates or times. Declare DateColumn({self.column!r}) or "
            f"DateTimeColumn({self.column!r}), or put infer_types() before it."
        )

    def _problem(self, latest: date | None, scope: Scope) -> str | None:
        if latest is None:
            return f"The data is not fresh: column {self.column!r} has no values."
        oldest: Any = (scope.context.started_at - self.limit).astimezone()
        if not isinstance(latest, datetime):
            oldest = oldest.date()
        elif latest.tzinfo is None:
            oldest = oldest.replace(tzinfo=None, microsecond=0)
        else:
            oldest = oldest.astimezone(latest.tzinfo).replace(microsecond=0)
        if latest >= oldest:
            return None
        shown = scope.cell(self.column, str(latest))
        return (
            f"The data is stale: its latest {self.column!r} is {shown}, and must be {oldest} or "
            "later. Check that the source is still updated."
        )


@named_options
def fresh(
    column: str | Column,
    days: float | None = None,
    *,
    hours: float | None = None,
    on_error: ErrorPolicy | None = None,
) -> Step:
    """Fail the run unless the latest value of a column is recent enough.

    Dates count in whole days, and times with no zone are in this machine's. Nulls are ignored, and
    a column with nothing else is stale.

    Args:
        column: The column of dates or times.
        days: How many days old the latest value may be. With neither this nor `hours`, it is 2.
        hours: How many hours old it may be, in addition to `days`.
        on_error: Pass "warn" to let a stale run go on. The phase's own policy does not apply.
    """
    given = [amount for amount in (days, hours) if amount is not None]
    if not all(type(amount) in (int, float) and 0 <= amount < 10**5 for amount in given):
        raise DefinitionError(f"fresh takes days and hours as numbers from 0 up, not {given}.")
    limit = timedelta(days=days or 0, hours=hours or 0) if given else timedelta(days=2)
    return Fresh(column_name(column), limit, on_error)
