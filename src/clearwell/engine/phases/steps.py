"""Runs one step over a stream of batches, and holds it to its count of rows.

Steps stream into each other wherever nobody could tell. A step that calls the user's Python
starts only once its input is whole, and its output waits until it is whole too, since only then
are its types known.
"""

from __future__ import annotations

import errno
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain

import polars as pl
from polars.exceptions import PanicException

from clearwell.common.errors import ClearwellError, DataError, DefinitionError
from clearwell.engine.phases.column_lineage.tracer import Tracer
from clearwell.engine.phases.rows import row_runner
from clearwell.engine.scope import StepScope
from clearwell.model.step import Columns, LocalStep, RowStep, Step, WholeStep
from clearwell.steps.expressions import Derive
from clearwell.tables.identity import data_columns
from clearwell.tables.names import with_usable_names
from clearwell.tables.whole import Spool, WholeTable
from clearwell.user_code.inspection import is_users

Rows = Iterable[pl.DataFrame]
"""At least one batch, and all of one schema. It may be a `WholeTable`."""

MOST_AT_ONCE = 60
"""Of phases and steps. Each is a generator within the next, so many would exhaust the stack."""


def run_step(step: Step, rows: Rows, scope: StepScope, saved_as: str | None = None) -> Rows:
    """The step's output. Whatever cannot stream is done before this returns.

    `saved_as` names the table whose checkpoint will have just these rows, once they have all come.
    """
    schema, rows = _peek(rows, scope)
    empty = isinstance(rows, WholeTable) and not rows.height
    needs_no_rows = isinstance(step, WholeStep) and (step.runs_python or step.extra_sources)
    if empty and not (data_columns(schema) or needs_no_rows):
        # An input with no rows and no header: there is nothing to check such a step against.
        return _counted(_pass(rows, scope), scope)
    try:
        foreseen = foreseen_columns(step, schema, scope)
        step = step.for_schema(schema)
    except DefinitionError:
        if not (empty and scope.state.columns_in_doubt):
            raise
        return _counted(_pass(rows, scope), scope)
    runner = runner_for(step, schema, scope)
    if isinstance(runner, WholeStep) and runner.previews and not isinstance(rows, WholeTable):
        rows = _previewed(runner, rows, scope, saved_as)
    return run_runner(runner, rows, scope, foreseen=foreseen is not None)


def run_runner(step: Step, rows: Rows, scope: StepScope, *, foreseen: bool = True) -> Rows:
    """The output of what `runner_for` gave. A cluster's workers come in here."""
    if isinstance(step, WholeStep):
        rows = hold(rows, scope)
        output = _run_whole(step, rows, scope)
    else:
        assert isinstance(step, LocalStep)
        rows = hold(rows, scope) if step.runs_python else rows
        output = _run_local(step, rows, scope)
    output = _counted(_traced(output, scope), scope, rows, foreseen=foreseen)
    too_deep = len(scope.table_record.steps) % MOST_AT_ONCE == 0
    return hold(output, scope) if step.runs_python or too_deep else output


def runner_for(step: Step, schema: pl.Schema, scope: StepScope) -> Step:
    """`step` as one that takes batches of `schema`, or the whole table."""
    scope.counts.ran_as = "python" if step.runs_python else "columns"
    with scope.timed():
        callee = step.callee(scope) if isinstance(step, RowStep) else None
        scope.observe = Tracer(step, schema, scope, callee).observe
    derives_over_table = isinstance(step, WholeStep) and isinstance(
        getattr(step, "step", None), Derive
    )
    scope.counts.aggregates = derives_over_table or step.aggregates
    scope.makes_children = callee is not None and callee.gives == "rows"
    if isinstance(step, RowStep):
        return row_runner(step, callee, schema, scope)
    return step.for_tables(scope.table)


def foreseen_columns(step: Step, schema: pl.Schema, scope: StepScope) -> Columns:
    """The columns that `step` will give, if it can tell. A wrong name is a `DefinitionError`."""
    if not (names := data_columns(schema)):
        return None
    finished = filter(scope.state.is_complete, step.extra_sources)
    tables = {table: data_columns(scope.table(table).schema) for table in finished}
    return step.columns_after(names, tables)


def _peek(rows: Rows, scope: StepScope) -> tuple[pl.Schema, Rows]:
    if isinstance(rows, WholeTable):
        return rows.schema, rows
    batches = iter(rows)
    first = next(batches)
    if first.is_empty():  # learn whether there are any rows at all
        first = next((batch for batch in batches if batch.height), first)
    if first.is_empty():
        return first.schema, hold([first], scope)
    return first.schema, chain([first], batches)


def hold(rows: Rows, scope: StepScope) -> WholeTable:
    """Collect all of `rows`, unless they are a whole table already."""
    if isinstance(rows, WholeTable):
        return rows
    spool = Spool(scope.scratch)
    for batch in rows:
        spool.add(batch)
    return spool


def _previewed(step: WholeStep, rows: Rows, scope: StepScope, saved_as: str | None) -> WholeTable:
    spool = Spool(scope.scratch)
    for batch in rows:
        scope.at_hand = batch
        with scope.timed(), _blamed_on(step, scope):
            step.preview(batch, scope)
        if saved_as is None:
            spool.add(batch)
    return spool if saved_as is None else scope.state.folder.checkpoint(saved_as)


def _pass(rows: Rows, scope: StepScope) -> Iterator[pl.DataFrame]:
    for batch in rows:
        scope.counts.rows_in += batch.height
        scope.at_hand = batch
        yield batch


def _run_local(step: LocalStep, rows: Rows, scope: StepScope) -> Iterator[pl.DataFrame]:
    total = rows.height if isinstance(rows, WholeTable) else None
    waiting: Spool | None = None
    advanced = partial(scope.state.request.watcher.advanced, f"{scope.phase}: {step.name}")
    if total:
        advanced(0, None)  # the first batch may take long
    with step.open(scope) as transform:
        for batch in _pass(rows, scope):
            with scope.timed(), _blamed_on(step, scope):
                result = transform(batch)
            if total:
                advanced(scope.counts.rows_in, scope.counts.rows_in / total)
            if step.runs_python or (step.settled and waiting is None):
                yield result
                continue
            waiting = waiting or scope.spool()
            waiting.add(result)
            if step.settled:
                yield from waiting
                waiting = None
    yield from waiting or ()


def _run_whole(step: WholeStep, table: WholeTable, scope: StepScope) -> Iterator[pl.DataFrame]:
    scope.counts.rows_in, scope.at_hand = table.height, table
    scope.state.request.watcher.advanced(f"{scope.phase}: {step.name}", table.height, None)
    batches = None
    while True:
        with scope.timed(), _blamed_on(step, scope):
            batches = batches or iter(step.apply(table, scope))
            batch = next(batches, None)
        if batch is None:
            return
        yield batch


def _traced(output: Rows, scope: StepScope) -> Iterator[pl.DataFrame]:
    for batch in map(with_usable_names, output):
        scope.observe(batch)
        yield batch


def _counted(
    output: Rows, scope: StepScope, spent: Rows = (), *, foreseen: bool = True
) -> Iterator[pl.DataFrame]:
    for batch in output:
        scope.counts.rows_out += batch.height
        yield batch
    scope.close()
    scope.check_balance()
    scope.state.columns_in_doubt |= not (foreseen or scope.counts.rows_out)
    if isinstance(spent, Spool):
        spent.discard()


@contextmanager
def _blamed_on(step: Step, scope: StepScope) -> Iterator[None]:
    """Fail the run, with the user's line of code, for an exception that belongs to no one row."""
    try:
        yield
    except ClearwellError as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if scope.messages.private and is_users(frame.f_code.co_filename):
            scope.explain(error)  # which finds the file that has its wording
            error.args = (scope.quote(error.problem),)
        raise
    except (Exception, PanicException) as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        message = scope.explain(error)
        scope.remark("error", message, has_no_cells=True)
        raise DataError(f"Step {step.name} of phase {scope.phase!r} failed. {message}") from error
