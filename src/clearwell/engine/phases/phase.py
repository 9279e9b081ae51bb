"""Runs one phase: its columns, then its steps, into its checkpoint."""

from __future__ import annotations

import copy
import logging
from collections.abc import Iterator
from contextlib import nullcontext

import polars as pl

from clearwell.engine import failure_checks
from clearwell.engine.attempt import Attempt
from clearwell.engine.phases.columns import DeclaredColumns, uses_python
from clearwell.engine.phases.placement import Placement
from clearwell.engine.phases.steps import Rows
from clearwell.engine.scope import StepScope
from clearwell.model.plan import PhaseNode
from clearwell.model.step import WholeStep
from clearwell.runs.storage.checkpoint import CheckpointWriter
from clearwell.runs.storage.manifest import TableRecord
from clearwell.tables.identity import identify, numbers
from clearwell.tables.values import to_frame
from clearwell.tables.whole import Spool, slices

log = logging.getLogger(__name__)


def starts_streaming(phase: PhaseNode) -> bool:
    """Whether the phase can begin on its input's first batch."""
    if phase.columns:
        return not any(map(uses_python, phase.columns))
    return not any(
        step.runs_python or (isinstance(step, WholeStep) and not step.previews)
        for step in phase.steps[:1]
    )


def run_phase(state: Attempt, phase: PhaseNode, rows: Rows) -> Iterator[pl.DataFrame]:
    """Yield the phase's batches as they are saved. Raises, at the end, if the phase has errors."""
    record = state.new_record(phase, "phase")
    record.input = phase.input
    record.renumbered = phase.renumber
    state.folder.begin(record)
    scopes: list[StepScope] = []

    def scope_for(step: str) -> StepScope:
        scopes.append(StepScope(state, record, step, phase.policy))
        scopes[-1].declared = [column.name for column in phase.columns]
        return scopes[-1]

    cluster = state.request.cluster
    try:
        placement = cluster.placement(state, record) if cluster else nullcontext(Placement())
        with state.timed(phase), placement as place:
            if phase.columns:
                scope = scope_for(DeclaredColumns.name)
                columns = DeclaredColumns(list(map(copy.copy, phase.columns)), scope)
                rows = place.run_step(columns, rows, scope, phase.input)
            for step in phase.steps:
                saved_as = None if scopes else phase.input
                rows = place.run_step(step, rows, scope_for(step.name), saved_as)
            yield from place.save(state, phase, record, rows)
    finally:
        for scope in scopes:
            scope.close()
    if isinstance(rows, Spool):
        rows.discard()
    _commit(state, phase, record)
    failure_checks.judge_phase(state, phase)


def _commit(state: Attempt, phase: PhaseNode, record: TableRecord) -> None:
    for name in phase.outputs:
        output = state.new_record(phase, "output", name)
        writer = CheckpointWriter(state.folder.begin(output), output)
        frame = to_frame(state.plan.extras[name].to_records(state.extra(name)))
        for batch in slices(identify(frame, numbers(1, frame.height))):
            writer.add(batch)
        writer.finish()
        output.complete = True
    if any(step.runs_python for step in phase.steps):
        state.save_python_state(record)
    record.complete = True
    state.folder.save()
    log.info("phase %s: %d rows", phase.name, record.rows)
