"""Opens a target's sessions. For one that keeps no receipts, the run store keeps them."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import polars as pl

from clearwell.common.digests import digest, without_directory
from clearwell.common.errors import ClearwellError, TargetError
from clearwell.common.redaction import redact
from clearwell.common.retries import retried
from clearwell.connectors import (
    ApplyOptions,
    EncodedRows,
    LoadRequest,
    LoadResult,
    LoadSession,
    Mode,
    Receipt,
    RowRefused,
    SharedTransaction,
    Stager,
    Target,
)
from clearwell.engine.attempt import Attempt, TargetFacts, log
from clearwell.model.plan import TargetNode
from clearwell.runs.storage.folder import slug
from clearwell.runs.storage.store import Store
from clearwell.user_code.inspection import explain

Returned = TypeVar("Returned")

_ATTEMPTS = 5
_FIRST_WAIT_SECONDS = 0.25
_RECEIPTS_KEPT = 50


def open_session(store: Store, target: Target, request: LoadRequest) -> LoadSession:
    """Start a session that has receipts, whether or not the target keeps them."""
    session = target.open(request)
    return (
        session if target.keeps_receipts else _WithStoredReceipts(session, store, target, request)
    )


class OwnTransaction(SharedTransaction):
    """The transaction of a load that commits alone, which its session does by itself."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._uncommitted: LoadSession | None = None

    def open(self, target: Target, request: LoadRequest) -> LoadSession:
        self._uncommitted = open_session(self._store, target, request)
        return self._uncommitted

    def lock(self, sessions: Sequence[LoadSession]) -> None:
        sessions[0].lock()

    def commit(self, receipts: Mapping[LoadSession, Receipt]) -> None:
        ((session, receipt),) = receipts.items()
        session.commit(receipt)
        self._uncommitted = None

    def close(self) -> None:
        if self._uncommitted is not None:
            self._uncommitted.abort()


@contextmanager
def as_target_error(target: Target) -> Iterator[None]:
    """Turn whatever a connector's own code raises inside into a `TargetError`."""
    try:
        yield
    except ClearwellError:
        raise
    except Exception as error:
        raise TargetError(f"{target.label} could not be written. {explain(error)}") from error


def with_retries(attempt: Attempt, node: TargetNode, action: Callable[[], Returned]) -> Returned:
    """Call `action`, and again after a transient failure of the target."""
    record = attempt.record_of(node)

    def is_retryable(error: BaseException) -> bool:
        # Only the user can say whether rows that may have arrived are to be sent again.
        may_double = node.target.guarantee == "at least once" and record.status == "started"
        return isinstance(error, TargetError) and error.transient and not may_double

    return retried(
        action,
        is_retryable,
        attempts=_ATTEMPTS,
        first_wait=_FIRST_WAIT_SECONDS,
        tell=lambda _, error: warn_of_retry(attempt, node, error),
    )


def warn_of_retry(attempt: Attempt, node: TargetNode, error: object) -> None:
    """Log that a load is tried again, with no sensitive value that the error may quote."""
    rows = attempt.folder.checkpoint(node.table) if attempt.is_complete(node.table) else None
    log.warning("%s Trying again.", attempt.mask.text(redact(str(error)), rows))


def request_for(
    attempt: Attempt, node: TargetNode, receipt_id: str, mode: Mode, schema: pl.Schema
) -> LoadRequest:
    """Make the request for one load of this attempt."""
    manifest = attempt.manifest
    return LoadRequest(
        pipeline=manifest.pipeline + node.sender,
        run_id=receipt_id,
        read_at=manifest.read_at,
        mode=mode,
        schema=schema,
        scratch=attempt.folder.scratch,
        dry_run=manifest.dry_run,
        load_time_columns=frozenset(attempt.load_time_columns()),
        open_scales=frozenset(
            column.name
            for phase in attempt.plan.phases
            for column in phase.columns
            if schema.get(column.name) == pl.Decimal and not column.settled
        ),
        run=attempt.context,
        needs_state=attempt.plan.is_tracked,
    )


def inspect_target(attempt: Attempt, node: TargetNode, receipt_id: str = "") -> TargetFacts:
    """Look at a target without changing it. Each look is taken once in an attempt.

    Args:
        attempt: The attempt.
        node: The target.
        receipt_id: The id of a load whose receipt is wanted, if not this run's own.
    """

    def key_of(each: TargetNode) -> tuple[str, str]:
        return each.location, receipt_id or attempt.manifest.receipt_id(attempt.record_of(each))

    def request_of(each: TargetNode) -> LoadRequest:
        request = request_for(attempt, each, key_of(each)[1], each.target.mode, pl.Schema())
        return replace(request, dry_run=True)

    def look() -> None:
        with as_target_error(node.target):
            if not node.transaction:
                facts = facts_of(attempt.store, node.target, request_of(node))
                attempt.target_facts[key_of(node)] = facts
                return
            # The others will be asked next, and one connection does for all.
            with closing(node.target.open_transaction()) as transaction:
                for each in attempt.plan.targets:
                    if each.transaction == node.transaction:
                        facts = _facts(transaction.open(each.target, request_of(each)))
                        attempt.target_facts.setdefault(key_of(each), facts)

    if key_of(node) not in attempt.target_facts:
        with_retries(attempt, node, look)
    return attempt.target_facts[key_of(node)]


def stored_types(
    attempt: Attempt, node: TargetNode, names: Iterable[str]
) -> dict[str, pl.DataType]:
    """Give the type that each of these columns of the input already has in a target, if any."""
    return node.target.naming.by_input_names(inspect_target(attempt, node).column_types, names)


def target_types(attempt: Attempt, table: str, names: Collection[str]) -> dict[str, pl.DataType]:
    """Give the types that columns already have in the targets that this table's rows go to."""
    types: dict[str, pl.DataType] = {}
    for node in attempt.plan.targets:
        if node.target.keeps_receipts and table in attempt.plan.tables_before(node.table):
            types = stored_types(attempt, node, names) | types
    return types


def facts_of(store: Store, target: Target, request: LoadRequest) -> TargetFacts:
    """Read a target's receipts and columns, in a session that changes nothing."""
    session = open_session(store, target, replace(request, dry_run=True))
    try:
        return _facts(session)
    finally:
        session.abort()


def _facts(session: LoadSession) -> TargetFacts:
    return TargetFacts(list(session.receipts()), session.has_rows(), session.column_types())


class _WithStoredReceipts(LoadSession):
    """Adds receipts and a lock to a session of a file or a function."""

    def __init__(
        self, session: LoadSession, store: Store, target: Target, request: LoadRequest
    ) -> None:
        self._session, self._store, self._target, self._request = session, store, target, request
        # Relative to the store, so that a project can be moved with its runs and its outputs.
        address = target.address.replace(os.path.join(store.home.parent, ""), "")
        self._path = store.root / ".receipts" / f"{digest(address)}.json"
        self._lock = ExitStack()
        self._stored: list[Receipt] = []

    @property
    def locks_first(self) -> bool:  # type: ignore[override]
        return self._session.locks_first

    def misfits(self, batch: pl.DataFrame) -> Iterable[tuple[str, pl.Series, str]]:
        return self._session.misfits(batch)

    def write(self, batch: pl.DataFrame) -> None:
        self._session.write(batch)

    def write_encoded(self, rows: EncodedRows) -> None:
        self._session.write_encoded(rows)

    def stager(self) -> Stager:
        return self._session.stager()

    def adopt(self, staged: Sequence[Any], inbox: Path) -> None:
        self._session.adopt(staged, inbox)

    def finish_writing(self, options: ApplyOptions) -> None:
        self._session.finish_writing(options)

    def lock(self) -> None:
        self._lock.enter_context(self._store.working_on(self._path))
        self._session.lock()

    def receipts(self) -> list[Receipt]:
        content = self._store.read_note(self._path)
        self._stored = msgspec.json.decode(content, type=list[Receipt]) if content else []
        if not all(path.exists() for path in self._target.local_paths()):
            self._stored = []  # they lapse with the file
            return []
        return self._stored or self._first_format()

    def has_rows(self) -> bool:
        return self._session.has_rows() and self._rows_written_last() != 0

    def column_types(self) -> Mapping[str, pl.DataType]:
        return self._session.column_types()

    def apply(self, mode: Mode, options: ApplyOptions) -> LoadResult:
        result = self._session.apply(mode, options)
        result.replaced = self._rows_written_last() or 0
        return result

    def commit(self, receipt: Receipt) -> None:
        self._session.commit(receipt)
        earlier = [msgspec.structs.replace(kept, state=None) for kept in self._stored]
        with self._lock:
            self._store.write_note(
                self._path, msgspec.json.encode([*earlier, receipt][-_RECEIPTS_KEPT:])
            )

    def abort(self) -> None:
        with self._lock:
            self._session.abort()

    def find_refused_row(self, batches: Iterable[pl.DataFrame]) -> RowRefused | None:
        return self._session.find_refused_row(batches)

    def _rows_written_last(self) -> int | None:
        """Count the rows of a target that each load writes whole, as far as receipts tell."""
        loads = [receipt for receipt in self._stored if receipt.result.fingerprint]
        return loads[-1].result.inserted if loads and self._target.mode.removes_rows else None

    def _first_format(self) -> list[Receipt]:
        """Find the state that was kept in the pipeline's folder, under the path as it was given."""
        target, (pipeline, slash, table) = self._target, self._request.pipeline.partition("/")
        paths = [str(path.resolve()) for path in target.local_paths()]
        for address in {target.address, without_directory(target.address)}:
            name = f".marks-{digest([address, paths, slash + table])}-0.json"
            if content := self._store.read_note(Path(self._store.root, slug(pipeline), name)):
                return [
                    Receipt(
                        pipeline=self._request.pipeline,
                        run_id="",
                        read_at=datetime.min.replace(tzinfo=UTC),
                        result=LoadResult(),
                        state=msgspec.json.decode(content),
                    )
                ]
        return []
