"""Takes out, under the error policy, the rows whose key a target could not tell apart."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from clearwell.engine import verdict
from clearwell.engine.scope import StepScope
from clearwell.engine.state import RunState
from clearwell.errors import PhaserError
from clearwell.model.plan import REJECTS, TargetNode, keys_table
from clearwell.model.scope import findings
from clearwell.runs.storage.manifest import TableRecord
from clearwell.tables import names
from clearwell.tables.identity import ID, IDENTITY
from clearwell.tables.repeats import FIRST, LAST, find_repeats, id_of, place_of
from clearwell.tables.values import joined_text

_WHY, _BEATEN = "__clearwell_why", "__clearwell_beaten"


def check_keys(state: RunState, node: TargetNode) -> None:
    """Record an event for each row with a null key, and for each that shares its key."""
    if node.table == REJECTS:
        raise PhaserError(f"{node.target.label} takes the rejected rows, which have no key.")
    key, table = list(node.target.key), state.folder.checkpoint(node.table)
    record = TableRecord(
        name=keys_table(node.position),
        kind="keys",
        folder=f"{9000 + node.position}-keys",
        input=node.table,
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
                scope.at_hand = table
                faulty = _faulty(state, node)
                found = findings(faulty, pl.col(_WHY), ", ".join(key), joined_text(faulty, key))
                scope.record(found.filter(faulty[_BEATEN]).with_columns(kind=pl.lit("filtered")))
                scope.judge(found.filter(~faulty[_BEATEN]))
    finally:
        scope.close()
    counts = scope.counts
    counts.rows_out = table.height - counts.dropped - counts.filtered - counts.errors
    record.complete = True
    verdict.refuse_all_rejected(state, state.lineage(record.name))


def took_rows_out(state: RunState, node: TargetNode) -> bool:
    """Whether `check_keys` has left the target fewer rows than its table has."""
    record = state.manifest.tables.get(keys_table(node.position))
    return record is not None and record.total("rows_out") < record.total("rows_in")


def rows_for(state: RunState, node: TargetNode) -> Iterator[pl.DataFrame]:
    """The target's table, without the rows that `check_keys` took out."""
    batches = state.folder.checkpoint(node.table)
    if not node.target.key:
        return iter(batches)
    taken_out = state.folder.events(keys_table(node.position)).select("row").collect()["row"]
    if taken_out.is_empty():
        return iter(batches)
    return (batch.filter(~pl.col(ID).is_in(taken_out.implode())) for batch in batches)


def _faulty(state: RunState, node: TargetNode) -> pl.DataFrame:
    table = state.folder.checkpoint(node.table)
    key = [names.column(name) for name in node.target.key]
    is_null = pl.any_horizontal(each.is_null() for each in key)
    other = pl.when(pl.col(ID) == id_of(FIRST)).then(place_of(LAST)).otherwise(place_of(FIRST))
    repeats = find_repeats(table, [*key, pl.when(is_null).then(ID)])
    why = pl.format("is the key of {} too", other)
    if end := node.target.keep:
        repeats = repeats.filter(pl.col(ID) != id_of(end))
        why = pl.format("is the key of {}, which was kept", place_of(end))
    repeats = repeats.select(ID, why.alias(_WHY), pl.lit(end is not None).alias(_BEATEN))
    rows = (
        table.lazy()
        .select(*key, *IDENTITY)
        .filter(is_null | pl.col(ID).is_in(repeats[ID].implode()))
    )
    rows = rows.join(repeats.lazy(), on=ID, how="left", maintain_order="left")
    empty = pl.col(_WHY).fill_null("is a key, and is empty")
    return rows.with_columns(empty, pl.col(_BEATEN).fill_null(False)).collect()
