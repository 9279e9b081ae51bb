"""Where a phase's steps run. A cluster gives the engine its own `Placement`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

import polars as pl

from clearwell.engine.phases.steps import Rows, run_step
from clearwell.runs.storage.checkpoint import CheckpointWriter
from clearwell.tables.identity import ID, data_columns, numbers

if TYPE_CHECKING:
    from clearwell.engine.attempt import Attempt
    from clearwell.engine.scope import StepScope
    from clearwell.model.plan import PhaseNode
    from clearwell.model.step import Step
    from clearwell.runs.storage.manifest import TableRecord


class Placement:
    """Runs one phase's steps in this process. Any other placement gives the same result."""

    def run_step(self, step: Step, rows: Rows, scope: StepScope, saved_as: str | None) -> Rows:
        """As `steps.run_step`."""
        return run_step(step, rows, scope, saved_as)

    def save(
        self, attempt: Attempt, phase: PhaseNode, record: TableRecord, rows: Rows
    ) -> Iterator[pl.DataFrame]:
        """Write the last step's output to the checkpoint, and yield what passes through here."""
        writer = CheckpointWriter(attempt.folder.folder_of(record), record)
        unsaved, count = unsaved_columns(phase), 0
        for batch in rows:
            batch = as_saved(batch, unsaved, count + 1 if phase.renumber else None)
            count += batch.height
            attempt.learn_columns(phase.name, data_columns(batch.columns))
            writer.add(batch)
            yield batch
        writer.finish()


def unsaved_columns(phase: PhaseNode) -> set[str]:
    """Name the declared columns that the phase leaves out of its table."""
    return {column.name for column in phase.columns if not column.save}


def as_saved(batch: pl.DataFrame, unsaved: Collection[str], first_id: int | None) -> pl.DataFrame:
    """Leave out the `unsaved` columns, and number the rows anew from `first_id` if there is one."""
    if unsaved:
        batch = pl.DataFrame([cells for cells in batch.get_columns() if cells.name not in unsaved])
    if first_id is None:
        return batch
    return batch.with_columns(numbers(first_id, batch.height).alias(ID))
