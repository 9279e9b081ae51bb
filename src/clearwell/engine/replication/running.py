"""Copies each table of a replication in turn, and lets none of them stop the others."""

from __future__ import annotations

import graphlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from polars.exceptions import PanicException

from clearwell.common.advice import Advice
from clearwell.common.errors import DataError, SourceError, TargetError
from clearwell.common.wording import plural
from clearwell.connectors import (
    SYNC,
    UPSERT,
    Catalog,
    LoadResult,
    RowRefused,
    TableName,
    TableStore,
)
from clearwell.engine import run_identity
from clearwell.engine.attempt import Attempt, NothingToDo, log
from clearwell.engine.failures import failure_of
from clearwell.engine.fingerprints import fingerprints
from clearwell.engine.loading import records, superseding
from clearwell.engine.loading.load import run_and_load
from clearwell.engine.loading.status import LoadEvent, move
from clearwell.engine.replication import direct, earlier_runs
from clearwell.engine.replication.tables import TableCopy, as_catalog_error, find_tables
from clearwell.engine.replication.verification import Verification, refuse_differences
from clearwell.engine.run_options import LoadsLeft
from clearwell.engine.sessions import inspect_target
from clearwell.model.plan import Plan, keys_table
from clearwell.model.replication import ReplicationPlan
from clearwell.runs.masking import Mask
from clearwell.runs.sensitivity import mask_manifest
from clearwell.runs.storage.manifest import Failure, LoadRecord
from clearwell.runs.storage.table_view import TableViews

_FAILURES_QUOTED = 10


def replicate(attempt: Attempt, plan: ReplicationPlan) -> None:
    """Copy the tables that no earlier attempt has, from a new snapshot."""
    manifest, request = attempt.manifest, attempt.request
    manifest.kind = "verification" if request.verify else "replication"
    run_identity.record_connectors(manifest, plan)
    if request.settle_only or request.leave_loads:
        raise LoadsLeft
    earlier_runs.take_over_if_unfinished(attempt)
    manifest.failure, manifest.read_at = None, datetime.now(UTC)
    with plan.catalog.open() as catalog, plan.store.open(dry_run=manifest.dry_run) as store:
        copies = find_copies(attempt, plan, catalog, store)
        with as_catalog_error(catalog.label):
            listed = list(catalog.tables())
        earlier_runs.note_dropped_tables(attempt, listed)
        refuse_failures(attempt, copy_tables(attempt, copies, store), len(copies))
    if request.verify:
        refuse_differences(attempt.folder)


def find_copies(
    attempt: Attempt, plan: ReplicationPlan, catalog: Catalog, store: TableStore
) -> list[TableCopy]:
    """List the run's tables. In a verification, each goes to a target that only compares."""
    copies = find_tables(plan, catalog, store, whole=attempt.request.verify)
    if not attempt.request.verify:
        return copies
    return [replace(copy, target=Verification(copy, store, attempt.folder)) for copy in copies]


def copy_tables(
    attempt: Attempt, copies: Sequence[TableCopy], store: TableStore, *, is_subset: bool = False
) -> dict[TableName, Failure]:
    """Load each table that is still to do, and tell why any has failed.

    With `is_subset`, the run has other tables too, whose records are left as they are.
    """
    views = TableViews(attempt.folder)
    loads = {copy.table: _TableLoad(attempt, views, copy) for copy in copies}
    if not is_subset:
        _close_vanished(attempt, [load.record for load in loads.values()])
    views.save(at_once=True)
    by_stored_name = {copy.stored_as: loads[copy.table] for copy in copies if not copy.problem}
    with as_catalog_error(store.label):
        foreign_keys = [] if attempt.manifest.dry_run else store.foreign_keys([*by_stored_name])
    foreign_keys = [(child, parent) for child, parent in foreign_keys if child != parent]
    related, circles = _parents_first(foreign_keys)
    # A row must be there before another refers to it, and may go only once none does.
    parents = {parent for _, parent in foreign_keys}
    # In a circle no order suits all rows, so a table may land only once another has.
    tries = 1 + len(circles)
    for name in list(filter(parents.__contains__, related)) * tries:
        by_stored_name[name].add_new_rows(store)
    for name in related[::-1] * tries:
        by_stored_name[name].run(again=bool(circles))
    for load in loads.values():
        load.run()
    for circle in circles:
        for name in circle:
            by_stored_name[name].explain_circle(circle)
    attempt.mask = Mask(attempt.manifest.sensitive)
    return {name: load.record.failure for name, load in loads.items() if load.record.failure}


class _TableLoad:
    """One table's share of an attempt. Making it gives the table its record in the manifest."""

    def __init__(self, attempt: Attempt, views: TableViews, copy: TableCopy) -> None:
        self._whole, self._views, self._copy = attempt, views, copy
        loads = attempt.manifest.loads
        plan = copy.plan(attempt.plan, 0)
        node, definition = plan.targets[0], fingerprints(plan)[plan.last_table]
        same = (at for at, load in enumerate(loads) if load.table in (copy.name, copy.steps_name))
        self._number = next(same, len(loads))
        earlier = records.record_for(node, loads[self._number :][:1])
        # The run may have been stopped just so as to leave a column out, or to hash it.
        is_outdated = earlier is not None and earlier.definition not in ("", definition)
        self.record = records.new_record(attempt, node, None if is_outdated else earlier)
        self.record.definition = definition
        if is_outdated:
            self.record.receipt_id = _next_receipt_id(attempt)
        loads[self._number : self._number + 1] = [self.record]
        self._added: LoadResult | None = None
        self._is_settled = False

    def add_new_rows(self, store: TableStore) -> None:
        """Load a table that others refer to, but leave the deletes of a `sync` to `run`."""
        copy = self._copy
        if copy.target.mode != SYNC or UPSERT not in store.modes:
            self.run()
        elif self._added is None and self._is_to_do():
            adding = copy.into(store, UPSERT)
            plan = copy.plan(self._whole.plan, self._number)
            record = records.new_record(self._whole, plan.targets[0])
            record.receipt_id = f"{_next_receipt_id(self._whole)} new rows"
            # It may fail where the whole load would not, as when a delete frees a unique value.
            self._load(adding, record, spares_other_rows=True)
            self._added = record.result if record.status == "done" else None

    def run(self, *, again: bool = False) -> None:
        """Load the table, unless that has been done or tried. With `again`, retry refused rows."""
        record = self.record
        if again and self._was_refused:
            record.failure, self._is_settled = None, False
        if not self._is_to_do():
            return
        self._is_settled = True
        self._load(self._copy, record)
        if (added := self._added) and record.result:
            record.result.inserted += added.inserted
            record.result.updated += added.updated
            record.result.unchanged = max(
                0, record.result.unchanged - added.inserted - added.updated
            )
            record.result.notes = [*added.notes, *record.result.notes]

    @property
    def _was_refused(self) -> bool:
        return self.record.failure is not None and self.record.failure.code == RowRefused.code

    def explain_circle(self, circle: Sequence[TableName]) -> None:
        """Say how to fix a failure that may come of the foreign keys between these tables."""
        if (failure := self.record.failure) and self._was_refused:
            failure.code = "circular_foreign_keys"
            failure.message += (
                f" In the target, {' and '.join(sorted(map(str, circle)))} refer to each other, "
                "and each table lands by itself, so rows that need each other cannot come or go. "
                "Drop one of those foreign keys in the target."
            )

    def _is_to_do(self) -> bool:
        """What an earlier attempt has loaded stands, unless its rows have been taken away since."""
        record, whole = self.record, self._whole
        if not self._is_settled and record.status == "done" and not whole.manifest.dry_run:
            attempt = self._attempt_at(self._copy.plan(whole.plan, self._number), record)
            self._is_settled = True
            with suppress(TargetError):  # the load is as it was left, for all that can be told
                if not inspect_target(attempt, attempt.plan.targets[0]).has_rows:
                    record.receipt_id = _next_receipt_id(whole)
                    move(attempt.folder, record, LoadEvent.REOPENED)
                    self._is_settled = False
        return record.is_open and not self._is_settled

    def _attempt_at(self, plan: Plan, record: LoadRecord) -> Attempt:
        whole = self._whole
        attempt = Attempt(plan, whole.request, whole.store, self._views.of(record), whole.context)
        attempt.timings, attempt.source_cache = whole.timings, whole.source_cache
        return attempt

    def _load(self, copy: TableCopy, record: LoadRecord, spares_other_rows: bool = False) -> None:
        whole = self._whole
        plan = copy.plan(whole.plan, self._number)
        if spares_other_rows:
            plan = replace(plan, targets=[replace(plan.targets[0], spares_other_rows=True)])
        for name in (copy.name, copy.steps_name, keys_table(self._number)):
            whole.manifest.tables.pop(name, None)  # its rows are of an earlier snapshot
        attempt = self._attempt_at(plan, record)
        whole.parts.append(attempt)
        try:
            _load_table(attempt, copy)
        except NothingToDo as reason:
            if record.is_open:
                move(attempt.folder, record, LoadEvent.NOTHING_NEW, LoadResult(notes=[str(reason)]))
        except (Exception, PanicException) as error:
            record.failure = attempt.manifest.failure = failure_of(error)
            log.debug("%s failed", record.label, exc_info=not attempt.mask)
        finally:
            mask_manifest(attempt.folder, attempt.mask)
            attempt.folder.save()


def _next_receipt_id(attempt: Attempt) -> str:
    return f"{attempt.manifest.run_id}#{attempt.manifest.attempts}"


def _load_table(attempt: Attempt, copy: TableCopy) -> None:
    if copy.problem:
        raise copy.problem
    if attempt.manifest.attempts > 1:
        superseding.reconcile(attempt)
    if attempt.pending_targets and not (direct.suits(attempt, copy) and direct.load(attempt)):
        run_and_load(attempt)


def _close_vanished(attempt: Attempt, current: list[LoadRecord]) -> None:
    """Close the loads that an earlier attempt has left, of tables that are no longer selected."""
    for record in attempt.manifest.loads:
        if record.is_open and not any(record is other for other in current):
            record.failure = None
            result = LoadResult(notes=["it is no longer among the source's tables"])
            move(attempt.folder, record, LoadEvent.NOTHING_NEW, result)


def _parents_first(
    foreign_keys: Iterable[tuple[TableName, TableName]],
) -> tuple[list[TableName], list[list[TableName]]]:
    """Order the tables that foreign keys relate, and list the circles, each broken at one key."""
    circles: list[list[TableName]] = []
    parents: dict[TableName, dict[TableName, None]] = {}
    for child, parent in foreign_keys:
        parents.setdefault(child, {})[parent] = None
    while True:
        try:
            return list(graphlib.TopologicalSorter(parents).static_order()), circles
        except graphlib.CycleError as circle:
            parent, child = circle.args[1][:2]
            del parents[child][parent]
            circles.append(circle.args[1][1:])


def advice_for(table: TableName, advice: Iterable[Advice]) -> Iterator[Advice]:
    """Put a load's advice in a replication's terms, and leave out what that has no option for."""
    for way in advice:
        if way.command or way.options.keys() <= {"table_options", "error_policy"}:
            yield way
        elif way.options.keys() <= {"allow_text", "cursor", "lookback"}:
            yield Advice(way.purpose, {"table_options": {str(table): way.options}})


def refuse_failures(attempt: Attempt, failures: dict[TableName, Failure], tables: int) -> None:
    """Raise one error that names each table that has failed, out of so many, if any has."""
    if not failures:
        return
    verb = "compared" if attempt.request.verify else "copied"
    lines = [
        f"{len(failures):,} of {plural(tables, 'table')} could not be {verb}: "
        f"{', '.join(map(str, failures))}.",
        *(f"{name}: {f.message}" for name, f in list(failures.items())[:_FAILURES_QUOTED]),
    ]
    advice = [way for name, failure in failures.items() for way in advice_for(name, failure.advice)]
    advice = [way for at, way in enumerate(advice) if way not in advice[:at]][:_FAILURES_QUOTED]
    stages, message = {failure.stage for failure in failures.values()}, "\n".join(lines)
    if stages == {"data"}:
        raise DataError(message, code="tables_failed", advice=advice)
    raise (SourceError if stages == {"source"} else TargetError)(
        message,
        code="tables_failed",
        advice=advice,
        transient=any(failure.retryable for failure in failures.values()),
    )
