"""Takes out the rows whose key a target could not tell apart, and those that do not fit it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from clearwell.common.errors import DefinitionError
from clearwell.connectors import LoadSession, Target
from clearwell.engine import failure_checks
from clearwell.engine.attempt import Attempt
from clearwell.engine.scope import StepScope
from clearwell.engine.sessions import as_target_error, open_session, request_for, with_retries
from clearwell.model.plan import REJECTS, TargetNode, keys_table
from clearwell.model.scope import findings
from clearwell.runs.storage.manifest import TableRecord
from clearwell.tables import names
from clearwell.tables.identity import ID, IDENTITY, LINE, SOURCE, without_identity
from clearwell.tables.repeats import Keep, find_repeats
from clearwell.tables.values import joined_text
from clearwell.tables.whole import WholeTable


def check_keys(attempt: Attempt, node: TargetNode) -> None:
    """Record an event for each row with a null key, and for each that shares its key."""
    if node.table == REJECTS:
        raise DefinitionError(
            f"{node.target.label} takes the rejected rows, which have no key and must all fit."
        )
    table = attempt.folder.checkpoint(node.table)
    record = TableRecord(
        name=keys_table(node.position),
        kind="keys",
        folder=f"{9000 + node.position}-keys",
        input=node.table,
    )
    record.label = f"checks for {node.target.label}"
    attempt.folder.begin(record)
    policies = {table.name: table.policy for table in attempt.plan.nodes}
    policy = policies.get(node.table, "collect")
    scope = StepScope(attempt, record, "keys", "drop_row" if policy == "warn" else policy)
    scope.counts.rows_in = table.height
    try:
        with scope.timed():
            if table.height:
                scope.at_hand = table
                source = attempt.lineage(node.table)[-1]
                taken_out = (
                    _judge_keys(table, node.target, source, scope) if node.target.key else []
                )
                if node.target.rejects_misfits:
                    _reject_misfits(attempt, node, table, scope, taken_out)
    finally:
        scope.close()
    counts = scope.counts
    counts.rows_out = table.height - counts.dropped - counts.filtered - counts.errors
    record.complete = True
    failure_checks.refuse_all_rejected(attempt, attempt.lineage(record.name))


def took_rows_out(attempt: Attempt, node: TargetNode) -> bool:
    """Whether `check_keys` has left the target fewer rows than its table has."""
    record = attempt.manifest.tables.get(keys_table(node.position))
    return record is not None and record.total("rows_out") < record.total("rows_in")


def rows_for(attempt: Attempt, node: TargetNode) -> Iterator[pl.DataFrame]:
    """The target's table, without the rows that `check_keys` took out."""
    ids = taken_out_ids(attempt, node)
    return (without_ids(batch, ids) for batch in attempt.folder.checkpoint(node.table))


def taken_out_ids(attempt: Attempt, node: TargetNode) -> pl.Series:
    """List in order the ids of the rows that `check_keys` took out."""
    if not node.target.screens_rows:
        return pl.Series(dtype=pl.Int64)
    events = attempt.folder.events(keys_table(node.position))
    return events.select("row").collect()["row"].drop_nulls().unique().sort()


def without_ids(batch: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    """Leave out the rows with these sorted ids. `is_in` would hash them all for each batch."""
    if ids.is_empty():
        return batch
    nearest = pl.lit(ids).search_sorted(pl.col(ID)).clip(0, len(ids) - 1)
    return batch.filter(pl.lit(ids).gather(nearest) != pl.col(ID))


def _judge_keys(
    table: WholeTable, target: Target, source: TableRecord, scope: StepScope
) -> list[pl.Series]:
    """Record the rows with a bad key, and give their ids."""
    if target.keep or not (source.request_starts and _is_in_reading_order(table)):
        return _take_out(table, target, target.keep, scope)
    # A key that one request gives twice is a fault. One that two give has changed in between.
    request = pl.lit(pl.Series(source.request_starts)).search_sorted(pl.col(LINE), "right")
    faulty = _take_out(table, target, None, scope, within=[request])
    return [*faulty, *_take_out(table, target, "last", scope, judged=faulty)]


def _is_in_reading_order(table: WholeTable) -> bool:
    """Tell whether the rows have one origin and rising lines, so that the last is the newest."""
    rises = (pl.col(LINE).diff().fill_null(0) >= 0).all() & ~pl.col(LINE).has_nulls()
    is_alone = pl.col(SOURCE).n_unique() == 1
    return bool(table.lazy().select(rises & is_alone).collect(engine="streaming").item())


def _take_out(
    table: WholeTable,
    target: Target,
    keep: Keep,
    scope: StepScope,
    within: Sequence[pl.Expr] = (),
    judged: Sequence[pl.Series] = (),
) -> list[pl.Series]:
    """Record the rows, other than those `judged`, whose key is null or repeats `within` a group."""
    taken_out: list[pl.Series] = []
    key = [names.column(name) for name in target.key]
    is_null = pl.any_horizontal(part.is_null() for part in key)
    compared = [*key, *within, pl.when(is_null).then(ID)]
    with find_repeats(table, compared, keep, scope.scratch, scope.spool_bytes) as found:
        if not (
            found.exist or table.lazy().select(is_null.any()).collect(engine="streaming").item()
        ):
            return taken_out
        for batch in table.select(*key, *IDENTITY):
            twins = found.twins(batch.height)
            why = "is the key of " + twins + (", which was kept" if keep else " too")
            faulty = twins.is_not_null() | batch.select(is_null)[:, 0]
            if judged:
                faulty &= ~batch[ID].is_in(pl.concat(judged).implode())
            rows, why = batch.filter(faulty), why.filter(faulty)
            faults = findings(
                rows,
                why.fill_null("is a key, and is empty"),
                ", ".join(target.key),
                joined_text(rows, list(target.key)),
            )
            gives_way = why.is_not_null() & (keep is not None)
            scope.record(faults.filter(gives_way).with_columns(kind=pl.lit("filtered")))
            scope.judge(faults.filter(~gives_way))
            taken_out.append(rows[ID])
    return taken_out


def _reject_misfits(
    attempt: Attempt,
    node: TargetNode,
    table: WholeTable,
    scope: StepScope,
    taken_out: list[pl.Series],
) -> None:
    """Drop the rows that the target says do not fit. Its option overrules the error policy."""
    schema = without_identity(pl.DataFrame(schema=table.schema)).schema
    request = replace(request_for(attempt, node, "", node.target.mode, schema), dry_run=True)
    gone = pl.concat(taken_out).implode() if taken_out else None

    def connect() -> LoadSession:
        with as_target_error(node.target):
            return open_session(attempt.store, node.target, request)

    session = with_retries(attempt, node, connect)
    try:
        for batch in table:
            rows = batch if gone is None else batch.filter(~pl.col(ID).is_in(gone))
            with as_target_error(node.target):
                misfits = list(session.misfits(without_identity(rows)))
            if faults := [findings(rows.filter(at), why, column) for column, at, why in misfits]:
                scope.judge(pl.concat(faults), "drop_row")
    finally:
        session.abort()
