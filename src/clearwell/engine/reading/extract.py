"""Reads one source into its checkpoint, and gives each row its identity."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import polars as pl
import xxhash

from clearwell.common.errors import ClearwellError, SourceError, StoreError
from clearwell.connectors import Batch, ReadContext, Source, StaleBookmark
from clearwell.engine.attempt import Attempt, NothingToDo
from clearwell.engine.feeds import idle
from clearwell.engine.feeds.table_feeds import feeds_into, state_of, stored_state
from clearwell.engine.reading.checksums import RowChecksum
from clearwell.engine.reading.column_names import KnownColumnNames
from clearwell.engine.reading.outages import is_outage
from clearwell.engine.reading.source_batches import source_batches
from clearwell.engine.scope import StepScope
from clearwell.model.plan import SourceNode
from clearwell.model.scope import findings
from clearwell.runs.storage.checkpoint import Checkpoint, CheckpointWriter
from clearwell.runs.storage.event_log import event_paths
from clearwell.runs.storage.manifest import TableRecord
from clearwell.runs.storage.secrets import StoredSecrets
from clearwell.tables.identity import IDENTITY_SCHEMA, data_columns, identify, numbers
from clearwell.tables.prefetch import BackgroundWriter
from clearwell.tables.whole import Spool
from clearwell.user_code.inspection import explain

if TYPE_CHECKING:
    from clearwell.engine.feeds.incremental_read import IncrementalRead

log = logging.getLogger(__name__)

_BOOKMARK = "bookmark.sealed"


def read_source(attempt: Attempt, node: SourceNode) -> None:
    """Finish the source's checkpoint, for a stage that starts only then."""
    for _ in extract(attempt, node, wanted=False):
        pass


def extract(attempt: Attempt, node: SourceNode, *, wanted: bool = True) -> Iterator[pl.DataFrame]:
    """Yield the source's batches: as they are read if its schema is fixed, or else once all are."""
    try:
        yield from _read(attempt, node, *_begin(attempt, node), wanted)
    except StaleBookmark as error:  # a resumed reading yields nothing until it is complete
        record, _ = _begin(attempt, node, afresh=True)
        record.notes.append(f"read again from the start: {error}")
        yield from _read(attempt, node, record, None, wanted)


def read_context(attempt: Attempt) -> ReadContext:
    """Make the context for one reading from the start."""
    return ReadContext(
        attempt.context,
        attempt.folder.scratch,
        cache=attempt.source_cache,
        secrets=StoredSecrets(attempt.store),
        readers=attempt.plan.readers,
    )


def _read(
    attempt: Attempt, node: SourceNode, record: TableRecord, bookmark: Any, wanted: bool
) -> Iterator[pl.DataFrame]:
    scope = StepScope(attempt, record, "read", node.policy, 0 if record.steps else None)
    writer = CheckpointWriter(attempt.folder.folder_of(record), record)
    share: list[float | None] = [None]

    def progress(done: int, total: int | None) -> None:
        share[0] = done / total if total else None
        attempt.request.watcher.advanced(record.label, scope.counts.rows_in, share[0])

    is_grouped = any(node in group for group in attempt.plan.snapshot_groups)
    shared = attempt.shared if is_grouped else None
    context = replace(read_context(attempt), progress=progress, bookmark=bookmark, shared=shared)
    context = replace(context, states=lambda: _states_of_group(attempt, node, scope))
    context = replace(context, knows_a_column=KnownColumnNames(attempt, node).include_any)
    report = context.report
    checksum = RowChecksum(is_stored=attempt.plan.is_tracked and not node.is_incremental)
    if bookmark is not None:
        report.partial, report.request_starts = record.partial, record.request_starts
        checksum.start_with(Checkpoint(attempt.folder.folder_of(record), record), record)
    streamed = False
    waiting: Spool | None = None
    with attempt.timed(node), closing(scope), BackgroundWriter() as saving:
        for batch in _batches(attempt, node, _new_batches(attempt, node, context, scope), scope):
            _require_children(node, batch)
            checksum.add(batch.rows, report)
            rows = identified(batch, scope)
            if report.fixed_schema:
                attempt.learn_columns(node.name, data_columns(rows.columns))
            saving.do(writer.add, rows.clone(), batch.verbatim)
            note_findings(record, context)
            if batch.bookmark is not None:
                saving.wait()
                _save_bookmark(attempt, scope, batch.bookmark)
            attempt.request.watcher.advanced(record.label, scope.counts.rows_in, share[0])
            if report.fixed_schema and bookmark is None:
                streamed = True
                yield rows
            elif waiting is not None:
                waiting.add(rows)
            elif wanted and batch.verbatim and rows.height == scope.counts.rows_out > 0:
                waiting = Spool(attempt.folder.scratch)  # or the text would be parsed again
                waiting.add(rows)
    writer.add(pl.DataFrame(schema=IDENTITY_SCHEMA))
    writer.finish()
    scope.check_balance()
    commit_source(attempt, record, context, checksum)
    attempt.learn_columns(node.name, list(record.columns))
    if waiting is not None:
        yield from waiting
        waiting.discard()
    elif wanted and not streamed:
        yield from attempt.folder.checkpoint(node.name)


def _incremental_read(attempt: Attempt, node: SourceNode, scope: StepScope) -> IncrementalRead:
    from clearwell.engine.feeds.incremental_read import IncrementalRead  # most runs have no cursor

    return IncrementalRead(attempt, node, scope)


def _require_children(node: SourceNode, batch: Batch) -> None:
    """Refuse a parent from elsewhere that lacks its children, or its old ones would be deleted."""
    for name in node.child_columns if batch.rows.height else ():
        if name not in batch.rows.columns or batch.rows[name].has_nulls():
            raise SourceError(
                f"{node.source.label} has a row with nothing in {name!r}, and loading it would "
                "delete its children. Take it out, and the pipeline's next run asks for them "
                "again. If it has none, write [] there.",
                code="children_missing",
            )


def _states_of_group(attempt: Attempt, node: SourceNode, scope: StepScope) -> dict[str, Any]:
    group = next((group for group in attempt.plan.snapshot_groups if node in group), [node])
    return {
        each.source.origin: _incremental_read(attempt, each, scope).source_state() for each in group
    }


def _new_batches(
    attempt: Attempt, node: SourceNode, context: ReadContext, scope: StepScope
) -> Iterator[Batch]:
    """Yield the source's batches, without the rows that every target has had."""
    report, reading = context.report, None
    if node.is_incremental:
        reading = _incremental_read(attempt, node, scope)
        context = reading.prepared(context)
    with closing(source_batches(node.source, context)) as batches:  # type: ignore[type-var]
        first = list(islice(batches, 1))
        if report.is_corrections and node.replaced:
            reading = _incremental_read(attempt, node.replaced, scope)
        if reading is None:
            _stop_if_unchanged(attempt, node, report.checksum)
            yield from (node.source.complete(batch, context) for batch in chain(first, batches))
            return
        if not attempt.request.full_refresh:
            report.partial = report.partial or _why_partial(node.source)
        yield from reading.new_rows(chain(first, batches), context)
    reading.save(report)


def _why_partial(source: Source) -> str:
    """Say why an incremental source gives only a part of its data."""
    column = source.incremental.column
    return f"it is read by the cursor {column!r}" if column else "it is read by its own state"


def _stop_if_unchanged(attempt: Attempt, node: SourceNode, checksum: str | None) -> None:
    """Spare the parsing of a lone input whose checksum every target has."""
    is_alone = len(attempt.plan.sources) == 1 and attempt.manifest.attempts == 1
    if not (checksum and is_alone and idle.may_be_idle(attempt)):
        return
    reasons = [
        idle.why_unchanged(
            attempt, feed, state_of(attempt, stored_state(attempt, target), feed), checksum
        )
        for target in attempt.plan.targets
        for feed in feeds_into(attempt, target)
    ]
    if reasons and all(reasons):
        attempt.manifest.loads.clear()
        attempt.folder.discard(node.name)
        raise NothingToDo(idle.skipped([str(reasons[0])]))


@contextmanager
def as_source_error(source: Source, what: str = "could not be read") -> Iterator[None]:
    """Turn whatever a connector's own code raises inside into a `SourceError`."""
    try:
        yield
    except (ClearwellError, NothingToDo):
        raise
    except Exception as error:
        message = f"{source.label} {what}. {explain(error)}"
        raise SourceError(message, transient=is_outage(error)) from error


def _batches(
    attempt: Attempt, node: SourceNode, batches: Iterator[Batch], scope: StepScope
) -> Iterator[Batch]:
    """The source's batches, timed, and cut short if the run has a limit."""
    left = (
        attempt.request.limit
        if node.name == attempt.plan.root_of(attempt.plan.last_table)
        else None
    )
    while True:
        with as_source_error(node.source), scope.timed():
            batch = next(batches, None)
        if batch is None:
            return
        if left is not None and batch.rows.height >= left:
            scope.note(f"only the first {attempt.request.limit:,} rows were read")
            yield batch.head(left)
            return
        left = None if left is None else left - batch.rows.height
        yield batch


def identified(batch: Batch, scope: StepScope) -> pl.DataFrame:
    """Give a batch's rows their ids, and judge its faulty records."""
    counts, height = scope.counts, batch.rows.height
    lines = numbers(counts.rows_in + 1, height) if batch.lines is None else batch.lines
    rows = identify(batch.rows, numbers(counts.rows_out + 1, height), batch.origin, lines)
    counts.rows_in += height
    counts.rows_out += height
    if batch.faults is not None and not batch.faults.is_empty():
        # These never became rows, so they count down from zero and leave no gaps among the rest.
        ids = -numbers(counts.rows_in - counts.rows_out + 1, batch.faults.height)
        faults = identify(batch.faults, ids, batch.origin, batch.faults["line"])
        counts.rows_in += faults.height
        # There is no row to go on with, so the most that `warn` can do is to drop it.
        policy = "drop_row" if scope.policy == "warn" else scope.policy
        scope.judge(findings(faults, faults["message"], value=faults["value"]), policy)
    return rows


def note_findings(record: TableRecord, context: ReadContext) -> None:
    """Keep what the source has reported so far, which a load that streams must know."""
    report = context.report
    record.stores_types, record.row_key = report.stores_types, list(report.primary_key)
    record.json_columns = sorted(report.json_columns)
    record.request_starts = list(report.request_starts)
    record.partial, record.is_corrections = report.partial, report.is_corrections
    record.load_time_columns, record.advice = sorted(report.load_time_columns), report.advice


def commit_source(
    attempt: Attempt, record: TableRecord, context: ReadContext, checksum: RowChecksum
) -> None:
    """Record that a source's checkpoint is finished, with what its reading has reported."""
    report = context.report
    of_parts = xxhash.xxh3_128_hexdigest(" ".join(part.checksum for part in record.parts).encode())
    record.checksum = report.checksum or checksum.result() or of_parts
    note_findings(record, context)
    record.skipped += report.skipped
    record.notes += report.notes
    record.complete = True
    attempt.folder.save()
    log.info("read %s: %d rows", record.label, record.rows)


def _begin(attempt: Attempt, node: SourceNode, afresh: bool = False) -> tuple[TableRecord, Any]:
    """The source's record and bookmark: those of an interrupted reading, if it can go on."""
    record = attempt.new_record(node, "source")
    record.label = node.source.label
    folder = attempt.folder.folder_of(record)
    begun = not afresh and node.name in attempt.manifest.tables
    if begun and (found := _load_bookmark(attempt, folder, record)):
        attempt.manifest.tables[node.name] = found[0]
        return found
    attempt.folder.begin(record)
    return record, None


def _save_bookmark(attempt: Attempt, scope: StepScope, bookmark: Any) -> None:
    """Save, in one file, the source's place and a record of just the rows and events before it."""
    scope.flush()
    folder = attempt.folder.folder_of(scope.table_record)
    covered = (msgspec.json.encode(scope.table_record), len(event_paths(folder)))
    unfinished = folder / f"{_BOOKMARK}.tmp"
    unfinished.write_bytes(attempt.store.seal.dumps((bookmark, *covered)))
    if not (folder / _BOOKMARK).exists():
        attempt.folder.save()
    unfinished.replace(folder / _BOOKMARK)
    attempt.folder.mirror()


def _load_bookmark(
    attempt: Attempt, folder: Path, fresh: TableRecord
) -> tuple[TableRecord, Any] | None:
    try:
        bookmark, saved, event_files = attempt.store.seal.loads((folder / _BOOKMARK).read_bytes())
    except (FileNotFoundError, StoreError):
        return None
    record = msgspec.json.decode(saved, type=TableRecord)
    if record.fingerprint != fresh.fingerprint or not Checkpoint(folder, record).intact():
        return None
    for path in event_paths(folder)[event_files:]:
        path.unlink()
    record.notes.append(f"went on after {record.rows:,} rows that an earlier attempt had read")
    return record, bookmark
