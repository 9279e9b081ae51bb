"""A stage: consecutive steps that the workers run in one pass, with a task for each batch."""

from __future__ import annotations

import decimal
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, islice

import msgspec
import polars as pl
import xxhash

from clearwell.cluster import builds, tasks
from clearwell.cluster.serialization import Serialized
from clearwell.cluster.step_job import Learnt, StepInput, StepJob, StepResult, local_time
from clearwell.cluster.stored_tables import Output, StoredTable
from clearwell.common.errors import StoreError
from clearwell.common.wording import plural
from clearwell.connectors import DriverOnly
from clearwell.engine.phases.columns import DeclaredColumns
from clearwell.engine.phases.in_python import InPython
from clearwell.engine.phases.steps import Rows, run_runner
from clearwell.engine.phases.translated import Translated
from clearwell.engine.scope import StepScope
from clearwell.model.step import LocalStep, Step
from clearwell.steps.expressions import MOST_FAILURES
from clearwell.tables.whole import Spool

_MOST_WAVES = 20
_ENOUGH_BATCHES = 64
"""With fewer, a step in Python gets a task for each slice of a batch, to keep the workers even."""


@dataclass(frozen=True)
class PlannedStep:
    """A step that is to run on the workers.

    Attributes:
        step: The step as it was defined.
        runner: What would run it on the driver.
        scope: Its scope on the driver.
        number: Its place among the phase's steps.
        schema: Its input.
        sent: What a worker needs of it: see `StepJob.steps`.
        tables: The other tables that it reads.
        identity: A fingerprint of all that, apart from the rows, decides its result.
        has_foreseen_columns: Whether its columns are known even if it gives no rows.
    """

    step: Step
    runner: LocalStep
    scope: StepScope
    number: int
    schema: pl.Schema
    sent: Serialized
    tables: Mapping[str, StoredTable]
    identity: str
    has_foreseen_columns: bool


class Stage:
    """Runs some steps over a table. Only the last may add rows, or have types that rows decide."""

    def __init__(self, space: tasks.Workspace, steps: Sequence[PlannedStep], table: StoredTable):
        self._space, self._steps, self._table = space, steps, table
        self._last, self._record = steps[-1], steps[-1].scope.table_record
        runner, size = self._last.runner, None
        if isinstance(runner, InPython):
            size = runner.slice_size(len(table.schema))
        self._job = self._new_job(size)
        is_cut = size and len(table.batches) < _ENOUGH_BATCHES
        self._slices = [
            list(batch.slices(size)) if size and is_cut else [batch] for batch in table.batches
        ]
        self._done: list[StepResult] = []
        self._reused = 0

    def run(self) -> Rows:
        """Give the last step's output, or raise `DriverOnly` and leave the run as it was."""
        last = self._last
        try:
            self._run_tasks()
        except tasks.RowStopsRun:
            # Python is too slow to run again up to that row. A quicker step streams in a local run,
            # so what it has yielded by then depends on all its rows.
            if not last.runner.runs_python or isinstance(last.runner, DeclaredColumns):
                raise
            output, accepted = self._accept()
            rest = StoredTable(output.storage, self._table.batches[accepted:], self._table.schema)
            return _joined(last.scope, output, run_runner(last.runner, rest, last.scope))
        for at in range(len(self._steps)):
            if sum(done.counts[at].failures for done in self._done) > MOST_FAILURES:
                raise DriverOnly("an expression fails on many rows")
        output, _ = self._accept()
        parts = plural(len(self._done), "part")
        parts += f", {self._reused:,} of them in an earlier attempt" if self._reused else ""
        for planned in self._steps:
            scope = planned.scope
            scope.note(f"{planned.step.name} ran on the workers in {parts}")
            scope.close()
            scope.check_balance()
            scope.state.columns_in_doubt |= not (
                planned.has_foreseen_columns or scope.counts.rows_out
            )
        return output

    def _new_job(self, slice_rows: int | None) -> StepJob:
        steps, record, scope = self._steps, self._record, self._last.scope
        tables = {name: table for step in steps for name, table in step.tables.items()}
        return StepJob(
            storage=self._space.storage,
            manifest=tasks.manifest_for_tasks(self._space.attempt.manifest, record, tables),
            table=msgspec.structs.replace(record, steps=record.steps[: steps[0].number], notes=[]),
            steps=[step.sent for step in steps],
            schemas=[step.schema for step in steps],
            tables=tables,
            policy=scope.policy,
            declared=scope.declared,
            slice_rows=slice_rows,
            arithmetic=decimal.getcontext(),
            zone=local_time() if any(step.sent.sources for step in steps) else None,
        )

    def _run_tasks(self) -> None:
        """Run the tasks, and keep their results in order.

        Declared columns read a batch by what earlier ones have shown, such as that a comma groups
        thousands. Only the first is sure to show something. So the others all start after it, and
        the later ones start again after any that shows more.
        """
        batches, runner, rows = list(chain(*self._slices)), self._last.runner, 0
        watcher, label = self._space.attempt.request.watcher, f"{self._record.name}: {runner.name}"
        watcher.advanced(label, 0, None)
        learnt: Learnt | None = None
        for wave in range(_MOST_WAVES):
            end = 1 if isinstance(runner, DeclaredColumns) and not wave else len(batches)
            inputs = [
                StepInput(batches[at], learnt, at == len(batches) - 1)
                for at in range(len(self._done), end)
            ]
            with closing(self._results(inputs)) as results:
                for task, result in zip(inputs, results, strict=True):
                    self._done.append(result)
                    rows += task.batch.height
                    watcher.advanced(label, rows, rows / self._table.height)
                    if result.learnt:
                        learnt = result.learnt
                        break
            if len(self._done) == len(batches):
                return
        raise DriverOnly("nearly every part changes how the next is read")

    def _results(self, inputs: Sequence[StepInput]) -> Generator[StepResult, None, None]:
        """Yield each task's result. Those of Python steps are kept, for a resumed run to use."""
        space, libraries = self._space, set().union(*(step.sent.libraries for step in self._steps))
        if not self._last.runner.runs_python:
            yield from space.run(self._job, inputs, libraries)
            return
        keys = list(map(self._result_key, inputs))
        earlier = list(map(self._earlier_result, keys))
        wanted = [at for at, result in enumerate(earlier) if result is None]

        def keep(position: int, result: StepResult) -> None:
            space.storage.put(keys[wanted[position]], space.attempt.store.seal.dumps(result))

        with closing(space.run(self._job, [inputs[at] for at in wanted], libraries, keep)) as fresh:
            for result in earlier:
                self._reused += result is not None
                yield result or next(fresh)

    def _result_key(self, task: StepInput) -> str:
        batch = task.batch
        rows = [(stored.part, stored.shift) for stored in batch.parts], batch.start, batch.height
        facts = self._last.identity, builds.versions(), self._table.schema, rows, task.learnt
        return self._space.storage.key(f"{xxhash.xxh3_128_hexdigest(repr(facts).encode())}.done")

    def _earlier_result(self, key: str) -> StepResult | None:
        space = self._space
        with suppress(StoreError):
            if key in space.existing:
                done: StepResult = space.attempt.store.seal.loads(space.storage.read(key))
                if space.existing.issuperset([*done.output.stored.keys, *done.events]):
                    return done
        return None

    def _accept(self) -> tuple[StoredTable, int]:
        """Add the finished batches to the run. Give their output, and how many they are."""
        results, scope = iter(self._done), self._last.scope
        made: list[list[Output]] = []
        event_keys: list[str] = []
        for slices in self._slices:
            if len(own := list(islice(results, len(slices)))) < len(slices):
                break
            made.append([])
            for done in own:
                shift = scope.counts.added if done.counts[-1].record.added else 0
                made[-1].append(done.output.shifted(scope.first_id, shift))
                self._count(done)
                event_keys += done.events
        scopes = {step.number: step.scope for step in self._steps}
        for events in tasks.stored_events(self._space.storage, event_keys):
            scopes[events["step_number"][0]].adopt(events)
        mask = scope.state.mask
        for planned in self._steps if mask else ():
            if lineage := planned.scope.counts.lineage:
                mask.add(filter(planned.scope.output_mask().hides, lineage.made))
        return StoredTable.joined(self._space.storage, made), len(made)

    def _count(self, done: StepResult) -> None:
        record = self._record
        for planned, theirs in zip(self._steps, done.counts, strict=True):
            counts, runner = planned.scope.counts, planned.runner
            tasks.add_counts(counts, theirs.record)
            if isinstance(runner, Translated):
                runner.count(theirs.record.rows_in, theirs.rows_in_python)
            elif isinstance(runner, DeclaredColumns) and not counts.ran_because:
                counts.ran_as, counts.ran_because = theirs.record.ran_as, theirs.record.ran_because
            if counts.lineage and theirs.record.lineage:
                counts.lineage.merge(theirs.record.lineage)
        if done.learnt:
            record.renames = done.learnt.renames
        record.notes += [note for note in done.notes if note not in record.notes]


def _joined(scope: StepScope, first: StoredTable, rest: Rows) -> Spool:
    """Join the workers' output to the driver's, for a step that did not stop after all."""
    spool = Spool(scope.scratch)
    for batch in chain(first if first.batches else (), rest):
        spool.add(batch)
    return spool
