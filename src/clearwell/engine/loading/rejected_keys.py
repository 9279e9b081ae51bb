"""The keys of rejected rows, which a sync must not take for keys that the input lacks.

A rejected row never reaches the last table, so its key is read from where it was last saved, as
the declared columns would have read it. A key that cannot be read fails the run. If a step
might have changed it, the target decides: that matters only if it lacks the key and would delete.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from clearwell.common.errors import DataError
from clearwell.connectors import LoadResult
from clearwell.engine.attempt import Attempt
from clearwell.engine.loading.keys import rows_for
from clearwell.engine.phases.columns import DeclaredColumns
from clearwell.engine.phases.steps import Rows, run_step
from clearwell.engine.phases.touched import written_columns
from clearwell.engine.scope import StepScope
from clearwell.model.plan import TargetNode, keys_table
from clearwell.model.scope import Scope
from clearwell.model.step import RowStep, Step
from clearwell.runs.storage.manifest import TableRecord
from clearwell.tables import names
from clearwell.tables.identity import ID, IDENTITY, LINE, SOURCE, place
from clearwell.tables.schema import concat
from clearwell.tables.values import to_text


class ProtectedKeys(NamedTuple):
    """The keys of the rejected rows, and the error to raise if a step might have changed one."""

    keys: pl.DataFrame | None = None
    unsafe_delete_error: DataError | None = None

    def refuse_unsafe_delete(self, result: LoadResult) -> None:
        """A rejected row whose key the target lacks may be, under another key, a deleted one."""
        lacks_a_key = self.keys is not None and result.protected < self.keys.height
        if self.unsafe_delete_error and lacks_a_key and result.deleted:
            raise self.unsafe_delete_error


def protected_keys(attempt: Attempt, node: TargetNode) -> ProtectedKeys:
    """The keys of the rejected rows, if any. The keys of `node` have been checked."""
    found = [
        _Rejects(attempt, node, record)
        for record in attempt.lineage(keys_table(node.position))
        if record.total("dropped")
    ]
    if not found:
        return ProtectedKeys()
    every = pl.concat(rejects.keys() for rejects in found).unique(maintain_order=True)
    # Where one of two rows with a key is rejected, the other still replaces the target's.
    for batch in rows_for(attempt, node):
        loaded = _as_texts(batch, every.columns)
        every = every.filter(~_as_texts(every, every.columns).is_in(loaded.implode()))
    if every.is_empty():
        return ProtectedKeys()
    return ProtectedKeys(
        every, next(filter(None, (rejects.error_for_steps() for rejects in found)), None)
    )


def _as_texts(rows: pl.DataFrame, key: list[str]) -> pl.Series:
    """Give each row's key as a struct of texts, as a step may have typed only the kept rows."""
    return pl.DataFrame([to_text(rows[name]).alias(name) for name in key]).to_struct()


class _Unrecorded(StepScope):
    """The scope in which declared columns run a second time. Their findings are known already."""

    def __init__(self, attempt: Attempt) -> None:
        record = TableRecord(name="keys", kind="keys", folder="9999-unrecorded")
        super().__init__(attempt, record, "keys", "drop_row")

    def record(self, findings: pl.DataFrame) -> None:
        self.counts.dropped += findings.filter(pl.col("kind") != "warning")[ID].n_unique()


class _Rejects:
    """The rows that one table dropped."""

    def __init__(self, attempt: Attempt, node: TargetNode, record: TableRecord) -> None:
        self.attempt, self.node, self.record = attempt, node, record
        self.key = list(node.target.key)
        dropped = attempt.folder.events(record.name).filter(pl.col("kind") == "dropped")
        origin = {ID: pl.col("row"), SOURCE: pl.col("source"), LINE: pl.col("line")}
        self.rows = dropped.select(**origin).unique(maintain_order=True).collect()
        lineage = [table.name for table in attempt.lineage(node.table)]
        ahead = lineage[: lineage.index(record.name) + 1] if record.name in lineage else []
        self.phases = [phase for phase in attempt.plan.phases if phase.name in ahead]
        """Those from which the rows were kept, starting with the one that dropped them."""

    def keys(self) -> pl.DataFrame:
        if self.record.input is None:
            raise self._unknown_key("it could not be read as a row")
        saved = self.attempt.folder.checkpoint(self.record.input)
        for name in self.key:
            if not any(header in saved.schema for header in self._headers([name])):
                raise self._unknown_key(f"{name!r} is made after the row was last saved")
        headers = [header for header in self._headers(self.key) if header in saved.schema]
        table = saved.lazy().select(*map(names.column, headers), *IDENTITY)
        own = table.join(self.rows.lazy(), on=IDENTITY, how="semi", nulls_equal=True).collect()
        read = self._as_declared([own])
        readable = read.drop_nulls(self.key) if read.height else read
        lost = self.rows.join(readable, on=IDENTITY, how="anti", nulls_equal=True)
        if lost.height:
            raise self._unknown_key("it is empty or unreadable, or a step made the row", lost)
        if any(phase.steps for phase in self.phases):
            self._compare_with_kept(self._as_declared(table.collect_batches()))
        return readable.select(map(names.column, self.key))

    def _headers(self, columns: list[str]) -> list[str]:
        """List what `columns` may have been called before the phases: each can have many names."""
        headers = columns
        for phase in reversed(self.phases):
            renames = self.attempt.manifest.tables[phase.name].renames
            renamed = [header for header, name in renames.items() if name in headers]
            headers = [*renamed, *(name for name in headers if name not in renames)]
        return headers

    def _as_declared(self, batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
        """The keys in their last types: without the rows where that fails, or else with nulls."""
        rows: Rows = batches
        headers = self._headers(self.key)
        for phase in self.phases:
            renames = self.attempt.manifest.tables[phase.name].renames
            headers = [renames.get(header, header) for header in headers]
            if columns := [copy.copy(column) for column in phase.columns if column.name in headers]:
                scope = _Unrecorded(self.attempt)
                rows = run_step(DeclaredColumns(columns, scope), rows, scope)
        read, schema = concat(list(rows)), self.attempt.folder.checkpoint(self.node.table).schema
        return read.with_columns(cast_like(read[name], schema[name]) for name in self.key)

    def error_for_steps(self) -> DataError | None:
        """No step ran to its end on these rows, so one may not be known to leave the key alone."""
        headers = self._headers(self.key)
        for phase in self.phases:
            renames = self.attempt.manifest.tables[phase.name].renames
            headers = [renames.get(header, header) for header in headers]
            for step in phase.steps:
                written = _columns_set(step, _Unrecorded(self.attempt))
                if written is None:
                    return self._unknown_key(
                        f"step {step.name} of {phase.name!r} may change any column"
                    )
                if written.intersection(headers):
                    return self._unknown_key(f"step {step.name} of {phase.name!r} sets it")
        return None

    def _compare_with_kept(self, before: pl.DataFrame) -> None:
        """What steps have done to the keys of the rows that were kept, they may do to any."""
        records = [self.attempt.manifest.tables[phase.name] for phase in self.phases]
        same = [SOURCE, LINE] if any(record.renumbered for record in records) else list(IDENTITY)
        if any(step.renumbered for record in records for step in record.steps):
            # The rows have lost their lines, and have only their keys to go by.
            same, before = [], before.join(self.rows, on=IDENTITY, how="anti", nulls_equal=True)
        same += self.key
        kept = (
            self.attempt.folder.checkpoint(self.node.table).lazy().select(map(names.column, same))
        )
        changed = kept.join(before.lazy(), on=same, how="anti", nulls_equal=True).head(1).collect()
        if changed.height:
            raise self._unknown_key("a step changes or makes keys")

    def _unknown_key(self, why: str, rows: pl.DataFrame | None = None) -> DataError:
        row = (self.rows if rows is None else rows).row(0, named=True)
        return DataError(
            f"{self.node.target.label} cannot be synced. The key of {place(row[SOURCE], row[LINE])}"
            f", which was rejected in {self.record.label or self.record.name!r}, is not known: "
            f"{why}. The table's row for it could be deleted. Fix that row, run such steps in "
            "a phase before any row is dropped, or use mode 'upsert'."
        )


def _columns_set(step: Step, scope: Scope) -> frozenset[str] | None:
    callee = step.callee(scope) if isinstance(step, RowStep) else None
    return written_columns(callee) if callee else step.columns_set()


def cast_like(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    """`values` as `dtype`, as `infer_types` would make them, and null where they are not of it."""
    if values.dtype == dtype or dtype == pl.String:
        return values if values.dtype == dtype else to_text(values)
    try:
        return values.cast(dtype, strict=False)
    except pl.exceptions.PolarsError:
        return pl.Series(values.name, dtype=dtype).clear(len(values))
