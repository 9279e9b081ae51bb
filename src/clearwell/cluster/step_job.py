"""A worker's side of a stage: the engine's own steps, one after another, on one batch."""

from __future__ import annotations

import decimal
import locale
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from clearwell.cluster import tasks
from clearwell.cluster.serialization import Serialized
from clearwell.cluster.shared_storage import SharedStorage
from clearwell.cluster.stored_tables import Output, StoredBatch, StoredTable
from clearwell.common.events import Policy
from clearwell.connectors import DriverOnly
from clearwell.engine.attempt import Attempt
from clearwell.engine.phases.columns import DeclaredColumns
from clearwell.engine.phases.in_python import InPython
from clearwell.engine.phases.steps import Rows, run_runner, runner_for
from clearwell.engine.phases.translated import Translated
from clearwell.engine.scope import StepScope
from clearwell.runs.storage.manifest import Manifest, StepRecord, TableRecord
from clearwell.tables.whole import WholeTable
from clearwell.user_code.context import Context

_MISSING_ON_WORKER = (
    "^((?:FileNotFound|Import|ModuleNotFound|Permission|ZoneInfoNotFound)Error"
    "|(?:Lookup|Registry)Error|Error: unknown dialect)"  # what the driver has registered by name
)


def local_time() -> object:
    """Describe this process's time zone and locale, on which translated steps can depend."""
    return time.timezone, time.altzone, locale.setlocale(locale.LC_TIME)


@dataclass(frozen=True)
class Learnt:
    """What earlier rows have shown declared columns, such as a number format or a renaming."""

    columns: Any
    renames: dict[str, str]


@dataclass(frozen=True)
class StepInput:
    """The input of one task."""

    batch: StoredBatch
    learnt: Learnt | None
    is_last: bool


@dataclass(frozen=True)
class StepCounts:
    """What one step has counted in one task."""

    record: StepRecord
    rows_in_python: int
    """For a translated step, the rows that the expressions left to Python."""
    failures: int
    """For an expression, the rows on which it failed."""


@dataclass(frozen=True)
class StepResult:
    """The result of one task. Its rows and its events are in shared storage."""

    output: Output
    events: Sequence[str]
    counts: Sequence[StepCounts]
    notes: Sequence[str]
    learnt: Learnt | None
    """None if the task has learnt nothing new."""


@dataclass(frozen=True)
class StepJob:
    """What the tasks of a stage have in common.

    Attributes:
        storage: Where the rows are.
        manifest: The run so far, whose column lineage tells what to mask.
        table: The phase's table, with the steps before the stage.
        steps: For each step: itself or its columns, its extra sources, and its context if any.
        schemas: The input of each step.
        tables: The other tables that the steps read.
        policy: The phase's error policy.
        declared: The names of the phase's declared columns.
        slice_rows: How many rows a step in Python gets at once.
        arithmetic: The driver's context for decimals.
        zone: The driver's `local_time`, if the steps have any of the user's code.
    """

    storage: SharedStorage
    manifest: Manifest
    table: TableRecord
    steps: Sequence[Serialized]
    schemas: Sequence[pl.Schema]
    tables: Mapping[str, StoredTable]
    policy: Policy
    declared: Sequence[str]
    slice_rows: int | None
    arithmetic: decimal.Context
    zone: object

    def __call__(self, task: StepInput) -> StepResult:
        if self.zone not in (None, local_time()):
            raise DriverOnly("a worker is in another time zone or locale")
        with (
            tasks.task_attempt(self.manifest, self.table, Context()) as attempt,
            decimal.localcontext(self.arithmetic),
        ):
            rows: Rows = [task.batch.read(self.storage)]
            started = []
            for step, schema in zip(self.steps, self.schemas, strict=True):
                started.append(self._start(attempt, step, schema, task))
                rows = run_runner(started[-1][0], rows, started[-1][1])
            (batch,) = rows
            messages = attempt.folder.events(self.table.name).select("message").collect()["message"]
            # The driver might have had no such error, so no row is to be set aside for it.
            if missing := messages.str.extract(_MISSING_ON_WORKER).drop_nulls().first():
                raise DriverOnly(f"it met {missing!s} on a worker")
            events = tasks.store_events(self.storage, attempt, self.table)
        counts = [_counts(runner, scope) for runner, scope in started]
        learnt = None
        if isinstance(columns := started[0][0], DeclaredColumns):
            learnt = Learnt(columns.learnt, self.table.renames)
        is_news = repr(learnt) != repr(task.learnt)
        output = Output.written(self.storage, batch)
        return StepResult(output, events, counts, self.table.notes, learnt if is_news else None)

    def _start(
        self, attempt: Attempt, sent: Serialized, schema: pl.Schema, task: StepInput
    ) -> tuple[Any, StepScope]:
        step, extras, context = sent.load()
        name = DeclaredColumns.name if isinstance(step, list) else step.name
        scope = _TaskScope(attempt, self, name, extras)
        scope.declared, scope.context = self.declared, context or scope.context
        if isinstance(step, list):
            step = DeclaredColumns(step, scope, sees_last_batch=task.is_last)
            if task.learnt:
                step.take_up(task.learnt.columns)
                self.table.renames = dict(task.learnt.renames)
        runner = runner_for(step.for_schema(schema), schema, scope)
        if isinstance(runner, InPython):
            runner.slice_rows = self.slice_rows
        return runner, scope


def _counts(runner: Any, scope: StepScope) -> StepCounts:
    in_python = runner.rows_in_python if isinstance(runner, Translated) else scope.counts.rows_in
    return StepCounts(scope.counts, in_python, getattr(runner, "failures", 0))


class _TaskScope(StepScope):
    """A step's scope on a worker, which has been sent the other tables that it needs."""

    def __init__(self, attempt: Attempt, job: StepJob, step: str, extras: dict[str, Any]) -> None:
        super().__init__(attempt, job.table, step, job.policy)
        self._tables, self._extras = job.tables, extras
        self._read: dict[str, WholeTable] = {}

    def table(self, name: str) -> WholeTable:
        if name not in self._read:
            self._read[name] = self.spool(self._tables[name])
        return self._read[name]

    def extras(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self._extras[name] for name in names}
