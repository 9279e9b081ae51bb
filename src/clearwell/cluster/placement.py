"""The driver's side of a phase: which steps go to the workers, and why the others do not.

Steps whose output has a known schema wait, and run in one stage with the step after them. Between
two stages the rows stay in shared storage, and the driver settles their types and ids.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import polars as pl

from clearwell.cluster import eligibility, tasks
from clearwell.cluster.checkpoints import save_checkpoint
from clearwell.cluster.connection import DaskConnection
from clearwell.cluster.serialization import serialize
from clearwell.cluster.stages import PlannedStep, Stage
from clearwell.cluster.stored_tables import StoredTable
from clearwell.common.errors import DefinitionError
from clearwell.connectors import DriverOnly
from clearwell.engine.attempt import Attempt
from clearwell.engine.phases.columns import DeclaredColumns
from clearwell.engine.phases.placement import Placement, unsaved_columns
from clearwell.engine.phases.steps import Rows, foreseen_columns, hold, run_step, runner_for
from clearwell.engine.phases.translated import Translated
from clearwell.engine.scope import StepScope
from clearwell.model.plan import PhaseNode
from clearwell.model.step import LocalStep, RowStep, Step
from clearwell.runs.storage.checkpoint import Checkpoint
from clearwell.runs.storage.manifest import TableRecord
from clearwell.steps.lookup import Lookup
from clearwell.tables.identity import data_columns
from clearwell.tables.whole import Spool, WholeTable
from clearwell.user_code.fingerprint import fingerprint

_LARGEST_LOOKUP = 500_000
_QUICKER_HERE = "its rows were there, and it is quicker than sending them"


@contextmanager
def cluster_placement(
    cluster: DaskConnection, attempt: Attempt, record: TableRecord
) -> Iterator[Placement]:
    """Place the steps of the phase that has this record on `cluster`."""
    with tasks.workspace(cluster, attempt, record.folder) as space:
        yield _ClusterPlacement(space)


class _ClusterPlacement(Placement):
    """While steps wait, the rows that the engine passes along are still those of the first."""

    def __init__(self, space: tasks.Workspace) -> None:
        self._space = space
        self._waiting: list[PlannedStep] = []
        self._schema_after_waiting = pl.Schema()

    def run_step(self, step: Step, rows: Rows, scope: StepScope, saved_as: str | None) -> Rows:
        try:
            eligibility.require_row_local(step)
            if not isinstance(rows, StoredTable | WholeTable) and eligibility.is_declared(step):
                rows = hold(rows, scope)
            planned = self._planned(step, rows, scope)
        except DriverOnly as reason:
            rows = self._run_waiting(rows)
            if reason.args:
                scope.note(tasks.on_driver(f"{step.name} ran", reason))
            return run_step(step, rows, scope, saved_as)
        if planned.runner.runs_python:  # which starts only once the steps before it have finished
            rows = self._run_waiting(rows)
        self._waiting.append(planned)
        if planned.runner.runs_python or isinstance(step, DeclaredColumns | RowStep | Lookup):
            return self._run_waiting(rows)
        self._schema_after_waiting = _output_schema(planned)
        return rows

    def save(
        self, attempt: Attempt, phase: PhaseNode, record: TableRecord, rows: Rows
    ) -> Iterator[pl.DataFrame]:
        rows = self._run_waiting(rows)
        if isinstance(rows, StoredTable) and rows.height:
            with suppress(DriverOnly):
                unsaved = unsaved_columns(phase)
                save_checkpoint(self._space, rows, record, unsaved, renumber=phase.renumber)
                attempt.learn_columns(phase.name, list(record.columns))
                return
        yield from super().save(attempt, phase, record, rows)

    def _run_waiting(self, rows: Rows) -> Rows:
        steps, self._waiting = self._waiting, []
        if not steps:
            return rows
        space = self._space
        if not isinstance(rows, StoredTable):
            rows = hold(rows, steps[0].scope)
        table = rows
        if isinstance(table, WholeTable):
            table = StoredTable.of(space.storage, space.attempt.folder, table)
        try:
            output = Stage(space, steps, table).run()
        except DriverOnly as reason:
            for planned in steps:
                planned.scope.note(tasks.on_driver(f"{planned.step.name} ran", reason))
                rows = run_step(planned.step, rows, planned.scope)
            return rows
        if isinstance(rows, Spool):
            rows.discard()
        return output

    def _planned(self, step: Step, rows: Rows, scope: StepScope) -> PlannedStep:
        """Prepare a step for the workers, or raise `DriverOnly`."""
        if not isinstance(rows, StoredTable | WholeTable):
            raise DriverOnly("its rows were already there")
        schema = self._schema_after_waiting if self._waiting else rows.schema
        if not (rows.height and data_columns(schema)):
            raise DriverOnly
        try:
            foreseen = foreseen_columns(step, schema, scope)
            runner = runner_for(step.for_schema(schema), schema, scope)
        except DefinitionError:
            raise DriverOnly from None
        if not isinstance(runner, LocalStep):
            raise DriverOnly(eligibility.NEEDS_WHOLE_TABLE)
        is_translated = eligibility.require_stateless(step, runner)
        is_slow = runner.runs_python and not isinstance(runner, Translated)
        if not (is_slow or isinstance(rows, StoredTable | Checkpoint)):
            raise DriverOnly(_QUICKER_HERE)
        extras = scope.extras(step.extra_sources) if isinstance(step, RowStep) else {}
        context = None
        if getattr(step, "wants_context", False) or hasattr(step, "worker"):  # for its `start`
            context = copy.copy(scope.context)
            context.attachments = context.loader = None
        code = list(step.columns) if isinstance(step, DeclaredColumns) else step
        sent = serialize((code, extras, context))
        if is_translated and sent.reads_environment:
            raise DriverOnly("it reads this process's environment; do that at the top of the file")
        record, tables = scope.table_record, self._tables_for(step, scope)
        number, identity = len(record.steps) - 1, ""
        if runner.runs_python:
            identity = fingerprint(
                [record.fingerprint, number, code, extras, context, sent.sources]
            )
        return PlannedStep(
            step, runner, scope, number, schema, sent, tables, identity, foreseen is not None
        )

    def _tables_for(self, step: Step, scope: StepScope) -> dict[str, StoredTable]:
        """Share the other tables that a worker reads, for lookups or to trace sensitive columns."""
        attempt, storage = self._space.attempt, self._space.storage
        tables = {
            name: StoredTable(storage, (), scope.table(name).schema)  # for column lineage
            for name in filter(attempt.is_complete, step.extra_sources)
        }
        reads_rows = attempt.mask or isinstance(step, Lookup)
        needed = step.tables_needed(list(attempt.manifest.tables)) if reads_rows else ()
        for name in filter(attempt.is_complete, needed):
            if (table := scope.table(name)).height > _LARGEST_LOOKUP:
                raise DriverOnly(f"each task would read a table of over {_LARGEST_LOOKUP:,} rows")
            tables[name] = StoredTable.of(storage, attempt.folder, table)
        return tables


def _output_schema(planned: PlannedStep) -> pl.Schema:
    """Find the schema that a step gives, by running it on no rows."""
    with planned.runner.open(planned.scope) as transform:
        return transform(pl.DataFrame(schema=planned.schema)).schema
