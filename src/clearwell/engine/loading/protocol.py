"""The load protocol, which is the same for every target.

Write the rows, let the run's checks pass, lock, stop if the receipt is there, apply the guards,
apply the rows, and commit the receipt together with the state of the feeds. Loads that share a
transaction all finish one of these steps before any of them begins the next.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import chain

import msgspec
import polars as pl

from clearwell.common.errors import ClearwellError, DataError
from clearwell.connectors import (
    ApplyOptions,
    EncodedRows,
    LoadRequest,
    LoadSession,
    Receipt,
    RowRefused,
    SharedTransaction,
)
from clearwell.engine.attempt import Attempt
from clearwell.engine.feeds.commit import FeedCommit
from clearwell.engine.feeds.state import FeedState, TableState
from clearwell.engine.loading import guards, records, superseding, target_rows
from clearwell.engine.loading.effective_mode import effective_mode
from clearwell.engine.loading.groups import groups_of, groups_of_children
from clearwell.engine.loading.mixed_columns import as_text, mixed_columns
from clearwell.engine.loading.precommit_checks import PrecommitChecks
from clearwell.engine.loading.status import LoadEvent, move_together
from clearwell.engine.sessions import OwnTransaction, as_target_error, request_for
from clearwell.model.plan import TargetNode
from clearwell.tables.identity import without_identity


def run_loads(
    attempt: Attempt,
    loads: Sequence[Load],
    may_land: Callable[[], bool],
    transaction: SharedTransaction | None = None,
) -> None:
    """Try once to land some loads in one transaction, and leave the outcome in their records.

    Args:
        attempt: The attempt.
        loads: One load, or several whose targets have one `transaction_scope`.
        may_land: Is called after a load's last batch. It raises if a check of the run fails, and
            gives False if the rows that were written are not those to load after all.
        transaction: The transaction to use and then close, if not one that the target opens.
    """
    target = loads[0].node.target
    with as_target_error(target):
        transaction = transaction or (
            target.open_transaction() if loads[1:] else OwnTransaction(attempt.store)
        )
    try:
        staged = [load for load in loads if load.stage(transaction, may_land)]
        superseding.supersede_together(attempt, [load.node for load in loads])
        if not (staged and all(load.record.is_open for load in staged)):
            return
        if not (attempt.manifest.dry_run or staged[0].is_locked):
            with staged[0].working(may_land):
                transaction.lock([load.session for load in staged])
        # If a load turns out to be over, nothing commits. The next try is without it.
        if all(load.admit(may_land) for load in staged) and all(
            load.apply(may_land) for load in staged
        ):
            with staged[0].working(may_land):
                _commit(attempt, transaction, staged)
        superseding.supersede_together(attempt, [load.node for load in loads])
    finally:
        with as_target_error(target):
            transaction.close()


def _commit(attempt: Attempt, transaction: SharedTransaction, loads: Sequence[Load]) -> None:
    folder, records = attempt.folder, [(load.record, None) for load in loads]
    move_together(folder, LoadEvent.COMMIT_BEGINS, records)
    if not attempt.manifest.dry_run:
        try:
            transaction.commit({load.session: load.receipt for load in loads})
        except ClearwellError as error:
            if error.untouched:
                move_together(folder, LoadEvent.NOT_LANDED, records)
            raise
    results = [(load.record, msgspec.structs.replace(load.receipt.result)) for load in loads]
    move_together(folder, LoadEvent.COMMITTED, results)


class Load:
    """One try at one target's load.

    Args:
        attempt: The attempt.
        node: The target.
        checks: The run's last checks.
        batches: The rows, with their identity. The phases may still be making them.
        is_saved: Whether the rows go into a checkpoint too, by which a refused one is named.
        options: What a change log says beside the rows.

    Attributes:
        session: Its session, once it is staged.
        receipt: Its receipt, once it is applied.
    """

    session: LoadSession
    receipt: Receipt
    _request: LoadRequest

    def __init__(
        self,
        attempt: Attempt,
        node: TargetNode,
        checks: PrecommitChecks,
        batches: Iterator[pl.DataFrame | EncodedRows],
        *,
        is_saved: bool = True,
        options: ApplyOptions | None = None,
    ) -> None:
        self._is_saved, self._options = is_saved, options or ApplyOptions()
        self._attempt, self.node, self._checks, self._batches = attempt, node, checks, batches
        self.record = attempt.record_of(node)
        self.is_locked = False
        self._feeds = FeedCommit(attempt, node)
        self._rows = 0
        self._mixed: list[str] = []
        self._notes: list[str] = []
        self._admitted: guards.Admitted | None = None

    @contextmanager
    def working(self, may_land: Callable[[], bool]) -> Iterator[None]:
        """Count a block's time as the load's, and word a failure of the target as its own."""
        with self._timing_and_naming_rows(may_land), self._calling_target():
            yield

    @contextmanager
    def _timing_and_naming_rows(self, may_land: Callable[[], bool]) -> Iterator[None]:
        start = time.perf_counter()
        try:
            with self._attempt.timed(self.node):
                yield
        except RowRefused as refused:
            raise self._with_lines(refused, may_land) from None
        finally:
            self.record.seconds += time.perf_counter() - start

    def stage(self, transaction: SharedTransaction, may_land: Callable[[], bool]) -> bool:
        """Open a session and write the rows to it. Tell whether they are still to land."""
        attempt, node = self._attempt, self.node
        first = next(self._batches)
        if isinstance(first, EncodedRows):
            request = self._request_for(pl.DataFrame(schema=first.schema))
            self._request = replace(request, open_scales=first.open_scales)
        else:
            self._mixed = mixed_columns(attempt, node, first)
            self._request = self._request_for(first)
        with self._timing_and_naming_rows(may_land):
            with self._calling_target():
                session = self.session = transaction.open(node.target, self._request)
                if superseding.settle_by_receipts(attempt, node, list(session.receipts())):
                    return False
                is_staged = self._stage_on_workers()
                if not is_staged and session.locks_first and not self._lock_first(transaction):
                    return False
            for batch in () if is_staged else chain([first], self._batches):
                with self._calling_target():
                    if isinstance(batch, EncodedRows):
                        session.write_encoded(batch)
                    else:
                        session.write(self._for_target(batch))
                self._count(batch.height)
            if not may_land():
                return False
            self._feeds.prepare()
            self._options = self._limits()
            with self._calling_target():
                session.finish_writing(self._options)
        return True

    def admit(self, may_land: Callable[[], bool]) -> bool:
        """Look at what the target has under the lock. Tell whether the load is still to land."""
        with self.working(may_land):
            return self._admitted is not None or self._admit()

    def apply(self, may_land: Callable[[], bool]) -> bool:
        """Change the rows and make the receipt. Tell whether the load is still to land."""
        assert self._admitted is not None
        with self.working(may_land):
            return self._apply(self._request, self._admitted)

    def _request_for(self, first: pl.DataFrame) -> LoadRequest:
        attempt, node = self._attempt, self.node
        schema = self._for_target(first).schema
        is_empty = attempt.is_complete(node.table) and not attempt.folder.record(node.table).rows
        if is_empty and attempt.columns_in_doubt and not node.parent and node.target.keeps_receipts:
            schema = pl.Schema()  # a step that gave no rows has passed on its input's columns
        receipt_id = attempt.manifest.receipt_id(self.record)
        request = request_for(attempt, node, receipt_id, effective_mode(attempt, node), schema)
        if not node.target.knows_its_origin:
            return request
        is_sparing = node.spares_other_rows and not attempt.request.allow_deletes
        origin = records.origin_of(attempt, node)
        return replace(request, origin=origin, spares_other_rows=is_sparing)

    def _limits(self) -> ApplyOptions:
        attempt, node = self._attempt, self.node
        mode = effective_mode(attempt, node.parent) if node.parent else self._request.mode
        protected_keys = self._checks.protected(node.parent or node, mode).keys
        if node.parent:
            return groups_of_children(attempt, node, mode, protected_keys)
        return replace(
            self._options, protected_keys=protected_keys, groups=groups_of(attempt, node)
        )

    def _stage_on_workers(self) -> bool:
        """Let a cluster's workers stage the rows, if there is a cluster. Tell whether they have."""
        attempt, cluster = self._attempt, self._attempt.request.cluster
        if not (cluster and self._is_saved):
            return False
        rows, note = cluster.stage_rows(attempt, self.node, self.session, self._mixed)
        self._rows, self._notes = rows or 0, [note]
        return rows is not None

    def _lock_first(self, transaction: SharedTransaction) -> bool:
        if not self._request.dry_run:
            transaction.lock([self.session])
        self.is_locked = True
        return self._admit()

    def _admit(self) -> bool:
        receipts = list(self.session.receipts())
        if superseding.settle_by_receipts(self._attempt, self.node, receipts):
            return False
        has_rows = self.session.has_rows()
        table = TableState.of(receipts, has_rows=has_rows)
        feed_states = self._feeds.take_states(table)
        self._admitted = guards.Admitted(receipts, has_rows, table, feed_states)
        guards.before_apply(self._attempt, self.node, self._request, self._admitted)
        return True

    def _apply(self, request: LoadRequest, admitted: guards.Admitted) -> bool:
        attempt, node, mode = self._attempt, self.node, request.mode
        if later_run := self._feeds.overtaken_by(admitted.feed_states):
            superseding.supersede(attempt, node, later_run)
            return False
        if not self._rows:
            guards.refuse_emptying(attempt, node, mode, has_rows=admitted.has_rows)
        stored_names = list(map(node.target.naming.column, request.schema))
        columns = stored_names if self._rows else []
        dropped = _dropped_columns(admitted.feed_states, columns) if self._rows else []
        # A child row is replaced whole, so it keeps no value that its new version lacks.
        emptied = _absent(self.session.column_types(), stored_names) if node.parent else dropped
        emptied = [*emptied, *_absent(map(node.target.naming.column, node.left_out), stored_names)]
        result = self.session.apply(mode, replace(self._options, dropped_columns=emptied))
        guards.after_apply(attempt, node, request, admitted, result)
        self._checks.protected(node, mode).refuse_unsafe_delete(result)
        result.notes = [*result.notes, *_no_longer_fed(dropped), *self._feeds.notes, *self._notes]
        result.notes += [
            f"{name!r} has values of several types, and was loaded as text" for name in self._mixed
        ]
        result.fingerprint = records.fingerprint_of(attempt, node)
        state = self._feeds.next_state(admitted.table, admitted.feed_states, mode, result, columns)
        self.receipt = Receipt(
            pipeline=request.pipeline,
            run_id=request.run_id,
            mode=mode.name,
            read_at=request.read_at,
            result=result,
            state=state.to_json(),
        )
        return True

    def _count(self, rows: int) -> None:
        self._rows += rows
        record = self._attempt.manifest.tables.get(self.node.table)
        if record and record.complete and record.rows:
            watcher = self._attempt.request.watcher
            watcher.advanced(self.node.target.label, self._rows, self._rows / record.rows)

    def _with_lines(self, refused: RowRefused, may_land: Callable[[], bool]) -> DataError:
        """Name the row that the target has refused, which takes the tables to be finished."""
        attempt, node = self._attempt, self.node
        # The refusal may be of a row that the check of keys has taken out.
        if not (self._is_saved and may_land()):
            return StreamedRowsOutdated("")
        if not refused.rows:
            rows = map(self._for_target, target_rows.saved_rows(attempt, node))
            refused = self.session.find_refused_row(rows) or refused
        places = [target_rows.place_of_row(attempt, node, index) for index in refused.rows]
        left = "Nothing was loaded." if refused.untouched else "Some rows may have landed."
        what = " and ".join(places) or "the load"
        return DataError(
            f"{node.target.label} refused {what}. {refused.problem} {left}",
            code=refused.code,
            advice=refused.advice,
        )

    def _for_target(self, batch: pl.DataFrame) -> pl.DataFrame:
        rows = as_text(without_identity(batch), self._mixed)
        if marker := self.node.target.mode.deleted_column:
            return rows.with_columns(pl.repeat(False, rows.height, eager=True).alias(marker))
        return rows

    def _calling_target(self) -> AbstractContextManager[None]:
        return as_target_error(self.node.target)


class StreamedRowsOutdated(DataError):
    """The target has refused streamed rows, some of which are not to be loaded after all."""


def _dropped_columns(feed_states: list[FeedState | None], columns: list[str]) -> list[str]:
    """List the columns that the feed of the rows has written before, and that it now lacks."""
    return _absent(feed_states[0].columns if feed_states and feed_states[0] else [], columns)


def _absent(columns: Iterable[str], written: list[str]) -> list[str]:
    present = {name.casefold() for name in written}
    return [name for name in columns if name.casefold() not in present]


def _no_longer_fed(columns: list[str]) -> list[str]:
    if not columns:
        return []
    return [f"no longer in the input, and so null in the rows of this load: {', '.join(columns)}"]
