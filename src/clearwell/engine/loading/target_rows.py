"""The rows that a target takes, read from the run's checkpoints."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from clearwell.common.advice import Advice
from clearwell.common.errors import TargetError
from clearwell.connectors import DriverOnly
from clearwell.engine.attempt import Attempt
from clearwell.engine.feeds.commit import FeedCommit
from clearwell.engine.loading import keys
from clearwell.model.plan import REJECTS, TargetNode, flat_table
from clearwell.runs.rejected_rows import rejected_batches
from clearwell.runs.row_names import row_names
from clearwell.runs.storage.checkpoint import Checkpoint
from clearwell.tables.identity import LINE, SOURCE, place_of


def saved_rows(attempt: Attempt, node: TargetNode) -> Iterator[pl.DataFrame]:
    """Yield the target's table, without the rows that have a bad key or that it has had.

    Once they have been split into child tables, it gives the flat rows that are left.
    """
    flat = node.table if node.parent else flat_table(node.position)
    if attempt.is_complete(flat):
        return iter(attempt.folder.checkpoint(flat))
    if node.table == REJECTS:
        batches = rejected_batches(attempt.folder)
    else:
        batches = keys.rows_for(attempt, node)
    unwanted = FeedCommit(attempt, node).unwanted_rows()
    if unwanted is None or not _can_leave_out(attempt, node):
        return batches
    return (
        batch.join(unwanted, [SOURCE, LINE], "anti", maintain_order="left") for batch in batches
    )


def saved_table(attempt: Attempt, node: TargetNode) -> tuple[Checkpoint, pl.Series]:
    """Give `saved_rows` as a checkpoint and the ids to leave out, or raise `DriverOnly`."""
    if node.parent or attempt.is_complete(flat_table(node.position)):
        raise DriverOnly("its rows are split into child tables there")
    if node.table == REJECTS or node not in attempt.plan.targets:
        raise DriverOnly("its rows are made there")
    if FeedCommit(attempt, node).unwanted_rows() is not None:
        raise DriverOnly("it has had some of the rows that were read for another target")
    return attempt.folder.checkpoint(node.table), keys.taken_out_ids(attempt, node)


def place_of_row(attempt: Attempt, node: TargetNode, index: int) -> str:
    """Say where the row at this position of `saved_rows` came from."""
    for batch in saved_rows(attempt, node):
        if index < batch.height:
            break
        index -= batch.height
    source, line = batch.select(SOURCE, LINE).row(index)
    keys = {} if node.table == REJECTS else row_names(attempt.folder, node.table, [line])
    key = keys.get((source, line))
    return place_of(batch, index) + (f" ({key})" if key else "")


def _can_leave_out(attempt: Attempt, node: TargetNode) -> bool:
    """Tell whether the target's rows still show which rows of the source they came from."""
    lineage = [] if node.table == REJECTS else attempt.lineage(node.table)
    renumbered = any(step.renumbered for record in lineage for step in record.steps)
    if not renumbered and all(record.kind != "output" for record in lineage):
        return not node.target.mode.removes_rows or node.target.mode.keeps_versions
    if node.target.mode.repeatable:
        return False
    raise TargetError(
        f"{node.target.label} has had some of the rows that were read for another target, and its "
        "rows no longer show which, as a step has renumbered them. Nothing was loaded there. "
        "Finish any unfinished run, or give that step key=.",
        code="feeds_out_of_step",
        advice=[Advice("To load every target again from the start", {"full_refresh": True}, "run")],
    )
