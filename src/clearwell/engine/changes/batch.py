"""Lands one batch: each table's rows go through its steps, and all commit in one transaction."""

from __future__ import annotations

import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import msgspec
import polars as pl

from clearwell.common.errors import ClearwellError, DataError, TargetError
from clearwell.connectors import ApplyOptions, Batch, LoadResult, ReadContext, RowRefused, Source
from clearwell.engine.attempt import Attempt
from clearwell.engine.changes.net_effect import NetChanges, Removals
from clearwell.engine.changes.position import BatchTransaction, out_of_step
from clearwell.engine.changes.tables import LoggedTable
from clearwell.engine.failures import failure_of
from clearwell.engine.flow import drain, flow
from clearwell.engine.loading import records, target_rows
from clearwell.engine.loading.precommit_checks import PrecommitChecks
from clearwell.engine.loading.protocol import Load, run_loads
from clearwell.engine.reading.extract import read_source
from clearwell.engine.replication import direct
from clearwell.engine.replication.tables import TableCopy
from clearwell.engine.sessions import as_target_error
from clearwell.model.plan import Plan
from clearwell.runs.sensitivity import mask_manifest
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.manifest import Manifest
from clearwell.tables.identity import without_identity
from clearwell.tables.json import JSON


class ChangeBatch:
    """The loads that take a target from one position of the log to another.

    Args:
        run: The attempt at the whole replication.
        read_at: When the batch was read.
    """

    def __init__(self, run: Attempt, read_at: datetime) -> None:
        self._run, self._id = run, secrets.token_hex(4)
        self._path = run.folder.scratch / f"batch-{self._id}"
        self._manifest = msgspec.structs.replace(
            run.manifest, read_at=read_at, attempts=1, notes=[], failure=None
        )
        self.loads: list[TableLoad] = []

    def add_copy(self, table: LoggedTable, copy: TableCopy) -> None:
        """Read all of a table's rows, and run its steps."""
        attempt = self._prepared(copy, "rows", is_whole=True)
        self.loads.append(TableLoad(table, attempt, *_saved_rows(attempt), ApplyOptions(), None))

    def add_changes(self, table: LoggedTable, changes: NetChanges, read_at: datetime) -> None:
        """Run a table's steps on its changes. Its copy must be of the reading at `read_at`."""
        copy = table.for_changes()
        copy = replace(copy, source=_Rows(copy, changes.rows))
        if copy.phase or not copy.has_enforced_key:
            attempt = self._prepared(copy, "rows")
            rows, checks = _saved_rows(attempt)
        else:
            attempt = self._begun(copy, "rows")
            rows, checks = direct.unsaved_rows(attempt)
        removed = changes.removed() if table.copy.target.mode.removes_rows else None
        if removed is not None and copy.phase and table.removals is Removals.OLD_ROWS:
            # A row that was rejected then never reached the target, and was reported then.
            old = replace(copy.phase, policy="drop_row")
            source = _Rows(copy, lambda: changes.removed() or iter(()))
            before = self._prepared(replace(copy, source=source, phase=old), "old rows")
            saved = before.folder.checkpoint(before.plan.last_table)
            removed = map(without_identity, saved) if saved.height else None
            if saved.height and attempt.columns_in_doubt:  # only these show the steps' columns
                rows, attempt.columns_in_doubt = iter([pl.DataFrame(schema=saved.schema)]), False
        elif removed is not None:
            attempt.columns_in_doubt = False  # the steps keep the key, which finds the rows
        options = ApplyOptions(removed=removed, unchanged=changes.unchanged())
        self.loads.append(TableLoad(table, attempt, rows, checks, options, read_at))

    def land(self, transaction: BatchTransaction) -> None:
        """Commit all the loads and the position, or raise. In a dry run, only count."""
        if not self.loads:
            with as_target_error(transaction.target), closing(transaction):
                if not self._manifest.dry_run:
                    transaction.lock([])
                    transaction.commit({})
            return
        whole = self._attempt(self._run.plan, "all")
        whole.manifest.loads = [load.record for load in self.loads]
        with _masking([load.attempt for load in self.loads]), ExitStack() as timings:
            for load in self.loads:  # by which lineage and telemetry know the run's tables
                plan = load.table.copy.plan(self._run.plan, 0)
                timings.enter_context(self._run.timed(plan.main_source))
                timings.enter_context(self._run.timed(plan.targets[0]))
            run_loads(whole, self.loads, lambda: True, transaction)
        if not all(load.record.status == "done" for load in self.loads):
            raise out_of_step("Something else has loaded one of the target's tables")
        for load in self.loads:
            mask_manifest(load.attempt.folder, load.attempt.mask)
            if load.attempt.manifest.total("dropped"):
                self._keep_tables(load.attempt)

    def discard(self) -> None:
        """Free the disk."""
        shutil.rmtree(self._path, ignore_errors=True)

    def _begun(self, copy: TableCopy, purpose: str, *, is_whole: bool = False) -> Attempt:
        plan = copy.plan(self._run.plan, len(self.loads))
        if not is_whole:  # a few rows may well all be bad
            plan = replace(plan, max_dropped=None)
        attempt = self._attempt(plan, purpose)
        record = records.new_record(attempt, plan.targets[0])
        record.receipt_id = f"{self._manifest.run_id}#{self._id}"
        attempt.manifest.loads = [record]
        return attempt

    def _prepared(self, copy: TableCopy, purpose: str, *, is_whole: bool = False) -> Attempt:
        """Save a table's rows, and those that its steps make of them."""
        attempt = self._begun(copy, purpose, is_whole=is_whole)
        plan = attempt.plan
        with _masking([attempt]):
            read_source(attempt, plan.main_source)
            attempt.folder.record(plan.main_source.name).continues_feed = not is_whole
            if copy.phase:
                drain(flow(attempt))
        return attempt

    def _attempt(self, plan: Plan, purpose: str) -> Attempt:
        run = self._run
        manifest = msgspec.structs.replace(self._manifest, tables={}, loads=[])
        folder = _UnsavedFolder(self._path / purpose, manifest, run.folder.scratch)
        request = replace(run.request, full_refresh=False, cluster=None)
        return Attempt(plan, request, run.store, folder, run.context)

    def _keep_tables(self, attempt: Attempt) -> None:
        """Move a table's saved rows into the run, so that its rejects can be seen there."""
        run, own = self._run, attempt.manifest
        for record in own.tables.values():
            kept = msgspec.structs.replace(
                record,
                name=f"{record.name} in batch {self._id}",
                input=record.input and f"{record.input} in batch {self._id}",
                folder=f"9999-{self._id}-{record.folder}",
            )
            shutil.move(attempt.folder.folder_of(record), run.folder.folder_of(kept))
            run.manifest.tables[kept.name] = kept
        run.manifest.sensitive = sorted({*run.manifest.sensitive, *own.sensitive})
        run.folder.save()


class TableLoad(Load):
    """One table's load in a batch.

    Args:
        table: The table.
        attempt: The attempt at its plan.
        rows: The rows, which have been through its steps.
        checks: The checks that they have passed.
        options: The rows that are removed, and the values that are unchanged.
        continues: For changes, when the rows that the copy must have were read.
    """

    def __init__(
        self,
        table: LoggedTable,
        attempt: Attempt,
        rows: Iterator[pl.DataFrame],
        checks: PrecommitChecks,
        options: ApplyOptions,
        continues: datetime | None,
    ) -> None:
        super().__init__(attempt, attempt.plan.targets[0], checks, rows, options=options)
        self.table, self.attempt, self._continues = table, attempt, continues

    @property
    def result(self) -> LoadResult:
        """What it has done."""
        return self.record.result or LoadResult()

    def admit(self, may_land: Callable[[], bool]) -> bool:
        if not super().admit(may_land):
            return False
        assert self._admitted is not None
        (feed,) = self._admitted.feed_states
        if self._continues and self._continues != (feed and feed.read_at):
            raise out_of_step(
                f"{self.node.target.label} has been emptied, or loaded from elsewhere"
            )
        return True

    def apply(self, may_land: Callable[[], bool]) -> bool:
        if not super().apply(may_land):
            return False
        # The counts cannot tell whether rows are left, and an empty table must not look tampered.
        if self.receipt.state and (self.receipt.result.deleted or not self._rows):
            with self.working(may_land):
                self.receipt.state["has_rows"] = self.session.has_rows()
        return True

    def _with_lines(self, refused: RowRefused, may_land: Callable[[], bool]) -> DataError:
        if not self._continues:
            return super()._with_lines(refused, may_land)
        # A change has no line, and may not have been saved.
        problem = (
            f"{self.node.target.label} refused a change. {refused.problem} Nothing was loaded."
        )
        return DataError(problem, code=refused.code, advice=refused.advice)


def _saved_rows(attempt: Attempt) -> tuple[Iterator[pl.DataFrame], PrecommitChecks]:
    checks = PrecommitChecks(attempt, attempt.plan.targets)
    with _masking([attempt]):
        checks.require()
    return target_rows.saved_rows(attempt, attempt.plan.targets[0]), checks


class _Rows(Source):
    """Some of a table's changes, as a source that stands in for the table's own."""

    def __init__(self, copy: TableCopy, batches: Callable[[], Iterator[pl.DataFrame]]) -> None:
        self._source, self._key, self._batches = copy.source, copy.info.key, batches

    @property
    def origin(self) -> str:
        return self._source.origin

    @property
    def label(self) -> str:
        return f"changes of {self._source.label}"

    def definition(self) -> str:
        return self.origin

    def read(self, partition: None, context: ReadContext) -> Iterator[Batch]:
        report = context.report
        report.stores_types = report.fixed_schema = True
        report.primary_key = self._key
        for rows in self._batches():
            report.json_columns |= {name for name, dtype in rows.schema.items() if dtype == JSON}
            yield Batch(rows, self.label)


class _UnsavedFolder(RunFolder):
    """A folder whose manifest stays in memory. After a crash, the batch is read from the log."""

    def __init__(self, path: Path, manifest: Manifest, scratch: Path) -> None:
        self.path, self.manifest, self._mirror, self._scratch = path, manifest, None, scratch

    @property
    def scratch(self) -> Path:
        return self._scratch

    def save(self) -> None:
        pass


@contextmanager
def _masking(attempts: list[Attempt]) -> Iterator[None]:
    """Take the sensitive values out of an error, while the rows that have them are at hand."""
    try:
        yield
    except ClearwellError as error:
        masked = [attempt for attempt in attempts if attempt.mask]
        if not masked:
            raise
        failure = failure_of(error)
        for attempt in masked:
            attempt.manifest.failure = failure
            mask_manifest(attempt.folder, attempt.mask)
        if failure.stage == "data":
            raise DataError(failure.message, code=failure.code, advice=failure.advice) from None
        raise TargetError(
            failure.message, code=failure.code, advice=failure.advice, transient=failure.retryable
        ) from None
