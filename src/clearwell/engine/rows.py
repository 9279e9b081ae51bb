"""Runs a row step in Python, and gives each row the fate that its outcome calls for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from clearwell import settings
from clearwell.engine.scope import StepScope
from clearwell.errors import DataException, PhaserError, RowProblems
from clearwell.events import KIND_OF_POLICY, Kind
from clearwell.model.scope import Scope
from clearwell.model.step import FILTERED_OUT, LocalStep, Outcome, RowMapper, RowStep, Transform
from clearwell.model.user_code import explain
from clearwell.tables.identity import ID, IDENTITY, with_identity
from clearwell.tables.schema import concat
from clearwell.tables.values import PythonRows, Row, to_rows, value_text
from clearwell.tables.whole import slices

_FINDING = {
    "at": pl.Int64,
    "kind": pl.String,
    "column": pl.String,
    "value": pl.String,
    "message": pl.String,
}


def row_runner(step: RowStep, schema: pl.Schema, scope: StepScope) -> LocalStep:
    """The step that runs `step` over batches of `schema`."""
    return InPython(step, scope)


class InPython(LocalStep):
    """Hands a row step its rows as dicts, a bounded number at a time."""

    runs_python = True

    def __init__(self, step: RowStep, scope: StepScope) -> None:
        self.step = step
        self.name = step.name
        self.scope = scope

    @contextmanager
    def open(self, scope: Scope) -> Iterator[Transform]:
        with self.step.open(scope) as mapper:
            yield lambda batch: concat(
                [
                    _Pass(part, self.scope).run(mapper)
                    for part in slices(batch, settings.PYTHON_CELLS)
                ]
            )


class _Pass:
    """One row step over one slice of rows."""

    def __init__(self, batch: pl.DataFrame, scope: StepScope) -> None:
        self._batch = batch
        self._scope = scope
        self._handed = PythonRows(batch)
        self._rows: list[Row] = []
        self._parents: list[int] = []
        self._findings: list[tuple[int, Kind, str | None, str | None, str]] = []
        self._as_they_were: list[Row] | None = None

    def run(self, mapper: RowMapper) -> pl.DataFrame:
        reports = self._scope.context.reports
        keep, keep_parent = self._rows.append, self._parents.append
        for at, outcome in enumerate(mapper(self._handed.rows)):
            if type(outcome) is dict and not reports:
                keep(outcome)
                keep_parent(at)
            else:
                self._settle(at, outcome)
        self._scope.record(self._findings_frame())
        return self._result()

    def _settle(self, at: int, outcome: Outcome) -> None:
        start = len(self._findings)
        for kind, _, message in self._scope.context.take_reports():
            self._findings.append((at, kind, None, None, message))
        if isinstance(outcome, Exception):
            self._judge(at, outcome)
            outcome = True
        if any(kind != "warning" for _, kind, *_ in self._findings[start:]):
            return
        rows = outcome if isinstance(outcome, list) else [outcome] if outcome is not False else []
        if not rows:
            self._findings.append((at, "filtered", None, None, FILTERED_OUT))
        self._rows += [_UNCHANGED if row is True else row for row in rows]  # type: ignore[misc]
        self._parents += [at] * len(rows)

    def _judge(self, at: int, error: Exception) -> None:
        if isinstance(error, PhaserError):
            raise error
        policy = getattr(error, "policy", None) if isinstance(error, DataException) else None
        if policy is None or (policy == "collect" and self._scope.policy == "stop_now"):
            policy = self._scope.policy
        start = len(self._findings)
        for problem in error.problems if isinstance(error, RowProblems) else [error]:
            column, value = self._subject(at, problem)
            self._findings.append((at, KIND_OF_POLICY[policy], column, value, explain(problem)))
        if policy == "stop_now":
            found = self._findings_frame()
            self._scope.record(found.head(start).filter(pl.col(ID) != self._batch[ID][at]))
            self._scope.stop(found.slice(start))

    def _subject(self, at: int, error: Exception) -> tuple[str | None, str | None]:
        """The column and value that `error` is about. A fault in the code shows the whole row."""
        if not isinstance(error, DataException):
            return None, value_text(self._original(at))
        value: Any = error.value
        if value is None and error.column is not None:
            value = self._original(at).get(error.column)
        return error.column, value_text(value)

    def _original(self, at: int) -> Row:
        """A row without the step's edits."""
        self._as_they_were = self._as_they_were or to_rows(self._batch)
        return self._as_they_were[at]

    def _findings_frame(self) -> pl.DataFrame:
        found = pl.DataFrame(self._findings, schema=_FINDING, orient="row")
        return with_identity(found.drop("at"), self._batch.select(IDENTITY)[found["at"]])

    def _result(self) -> pl.DataFrame:
        batch, rows, parents = self._batch, self._rows, self._parents
        unchanged = [index for index, row in enumerate(rows) if row is _UNCHANGED]
        if len(unchanged) == len(rows):
            return batch[parents] if parents else batch.clear()
        for index in unchanged:
            rows[index] = self._original(parents[index])
        if parents == list(range(batch.height)):
            return with_identity(self._handed.rebuild(rows), batch)
        identity = batch.select(IDENTITY)[parents]
        copies = (~identity[ID].is_first_distinct()).arg_true()
        ids = identity[ID].scatter(copies, self._scope.new_ids(len(copies)))
        return with_identity(self._handed.rebuild(rows, parents), identity.with_columns(ids))


_UNCHANGED: Row = {}
"""Stands for a row that goes on as it came."""
