"""Takes out, under the error policy, the rows whose key a target could not tell apart."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from clearwell.engine import verdict
from clearwell.engine.scope import StepScope
from clearwell.engine.state import RunState
from clearwell.model.plan import TargetNode
from clearwell.model.scope import findings
from clearwell.runs.manifest import TableRecord
from clearwell.tables import names
from clearwell.tables.identity import ID, IDENTITY
from clearwell.tables.repeats import FIRST, LAST, find_repeats, id_of, place_of
from clearwell.tables.values import joined_text


def check_keys(state: RunState, node: TargetNode) -> None:
    """Record an event for each row with a null key, and for each that shares its key."""
    key, table = list(node.target.key), state.folder.checkpoint(node.table)
    record = TableRecord(
        name=_name(node), kind="keys", folder=f"{9000 + node.position}-keys", input=node.table
    )
    record.label = f"keys of {node.target.label}"
    state.folder.begin(record)
    policies = {each.name: each.policy for each in state.plan.nodes}
    policy = policies.get(node.table, "collect")
    scope = StepScope(state, record, "keys", "drop_row" if policy == "warn" else policy)
    scope.counts.rows_in = table.height
    try:
        with scope.timed():
            if table.height:
                faulty = _faulty(state, node)
                scope.judge(
                    findings(faulty, faulty["__message"], ", ".join(key), joined_text(faulty, key))
                )
    finally:
        scope.close()
    scope.counts.rows_out = table.height - scope.counts.dropped - scope.counts.errors
    record.complete = True
    verdict.refuse_all_rejected(state, state.lineage(record.name))


def rows_for(state: RunState, node: TargetNode) -> Iterator[pl.DataFrame]:
    """The target's table, without the rows that `check_keys` took out."""
    batches = state.folder.checkpoint(node.table)
    if not node.target.key:
        return iter(batches)
    taken_out = state.folder.events(_name(node)).select("row").collect()["row"]
    if taken_out.is_empty():
        return iter(batches)
    return (batch.filter(~pl.col(ID).is_in(taken_out.implode())) for batch in batches)


def _faulty(state: RunState, node: TargetNode) -> pl.DataFrame:
    table = state.folder.checkpoint(node.table)
    key = [names.column(name) for name in node.target.key]
    is_null = pl.any_horizontal(each.is_null() for each in key)
    other = pl.when(pl.col(ID) == id_of(FIRST)).then(place_of(LAST)).otherwise(place_of(FIRST))
    repeats = find_repeats(table, [*key, pl.when(is_null).then(ID)])
    repeats = repeats.select(ID, __message=pl.format("is the key of {} too", other))
    rows = (
        table.lazy()
        .select(*key, *IDENTITY)
        .filter(is_null | pl.col(ID).is_in(repeats[ID].implode()))
    )
    rows = rows.join(repeats.lazy(), on=ID, how="left", maintain_order="left")
    return rows.with_columns(pl.col("__message").fill_null("is a key, and is empty")).collect()


def _name(node: TargetNode) -> str:
    return f"target {node.position + 1}"
