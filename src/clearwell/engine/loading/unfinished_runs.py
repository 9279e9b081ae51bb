"""A new run must not repeat what an unfinished run with the same variables has appended."""

from __future__ import annotations

from dataclasses import dataclass

import msgspec
import polars as pl

from clearwell.common.advice import Advice
from clearwell.common.digests import same_location
from clearwell.common.errors import StoreError, TargetError
from clearwell.connectors import LoadResult
from clearwell.engine.attempt import Attempt
from clearwell.engine.feeds.cursor_filter import hashes_of
from clearwell.engine.feeds.table_feeds import feeds_into
from clearwell.engine.flow import read_sources
from clearwell.engine.loading import records
from clearwell.engine.loading.status import LoadEvent, move
from clearwell.engine.sessions import inspect_target
from clearwell.model.plan import TargetNode
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.ledger import variables_key
from clearwell.runs.storage.manifest import LoadRecord, Manifest

_RUNS_SEARCHED = 200


class SameInput(Exception):
    """An unfinished run has read this very input, and must be finished in place of the new one."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id


@dataclass(frozen=True)
class EarlierAppend:
    """An append that an unfinished run has landed, or may have if there is no `result`."""

    run: Manifest
    record: LoadRecord
    result: LoadResult | None


def take_over_same_input(attempt: Attempt) -> None:
    """Raise `SameInput` if this run, which has no id of its own, is a retry of another."""
    if unfinished := unfinished_runs_like(attempt):
        read_sources(attempt)
    for run in unfinished:
        is_same = run.inputs == attempt.manifest.inputs and reads_the_same(attempt, run)
        if is_same and not any(_is_undone(attempt, node, run) for node in attempt.plan.targets):
            raise SameInput(run.run_id)


def _landed(attempt: Attempt, node: TargetNode, run: Manifest) -> LoadResult | None:
    """Give the result of the run's load into this target, if that has landed."""
    record = records.record_for(node, run.all_loads)
    if record is None or record.status != "started":
        return record.result if record and record.status == "done" else None
    receipt_id = run.receipt_id(record)
    receipts = inspect_target(attempt, node, receipt_id).receipts
    return next((each.result for each in receipts if each.run_id == receipt_id), None)


def _is_undone(attempt: Attempt, node: TargetNode, run: Manifest) -> bool:
    """Tell whether the target has been emptied since the run left rows in it."""
    result = _landed(attempt, node, run)
    left_rows = result is not None and result.inserted + result.updated + result.unchanged > 0
    return left_rows and not inspect_target(attempt, node).has_rows


def earlier_append(attempt: Attempt, node: TargetNode) -> EarlierAppend | None:
    """Find what an unfinished run has appended to the target, unless a watermark covers it."""
    manifest, feeds = attempt.manifest, feeds_into(attempt, node)
    is_incremental = bool(feeds) and feeds[0].source.is_incremental
    if node.target.mode.repeatable or is_incremental or manifest.dry_run or manifest.parent:
        return None
    for run in unfinished_runs_like(attempt, must_be_readable=True):
        record = records.record_for(node, run.all_loads)
        if (
            record is None
            or not reads_the_same(attempt, run)
            or run.append_id == manifest.append_id
            or _is_undone(attempt, node, run)
        ):
            continue
        result = _landed(attempt, node, run)
        # One that has only found another run's receipt has appended nothing itself.
        is_own = (
            result is not None and result.fingerprint and result.fingerprint.run_id == run.run_id
        )
        is_unsure = record.status == "started" and node.target.guarantee == "at least once"
        if is_own or (is_unsure and result is None):
            return EarlierAppend(run, record, result)
    return None


def settle_earlier_append(attempt: Attempt, node: TargetNode, earlier: EarlierAppend) -> None:
    """Leave out an append that has landed from this same input, and stop if it may have changed."""
    manifest, run, label = attempt.manifest, earlier.run, node.target.label
    landed = earlier.result and earlier.result.fingerprint
    if attempt.request.resend:
        return
    if earlier.result and landed and landed.input == records.fingerprint_of(attempt, node).input:
        record = attempt.record_of(node)
        record.receipt_id = run.receipt_id(earlier.record)
        result = msgspec.structs.replace(earlier.result, repeated=True)
        move(attempt.folder, record, LoadEvent.RECEIPT_FOUND, result)
        return
    others = [record for record in run.all_loads if record is not earlier.record]
    has_finished = bool(landed) and all(record.status == "done" for record in others)
    # That run has nothing left to do. But a run with no id may be meant as its retry.
    is_new_input = manifest.named and _has_comparable_checksums(run, manifest)
    if has_finished and (is_new_input or not _would_repeat_a_row(attempt, node, earlier)):
        return
    advice = [
        *ways_to_finish(run.run_id),
        Advice("To append all of this input even so", {"resend": True}, "run"),
    ]
    raise TargetError(
        f"Run {run.run_id} {'added' if landed else 'may have added'} rows to {label} before it "
        f"stopped, and this {'changed ' if landed else ''}input may repeat them. "
        "Nothing was loaded.",
        code="unfinished_append",
        advice=advice,
    )


def _has_comparable_checksums(one: Manifest, other: Manifest) -> bool:
    """Tell whether both runs summed their inputs one way. A cluster marks its way with a prefix."""
    ours, theirs = (
        {name: (checksum or "").rpartition(":")[0] for name, checksum in run.inputs.items()}
        for run in (one, other)
    )
    return all(theirs.get(name, way) == way for name, way in ours.items())


def ways_to_finish(run_id: str) -> list[Advice]:
    """Advise how to finish a partly landed run, for each meaning that a changed input can have."""
    next_delivery = "If it is the next delivery, then before a new run"
    return [
        Advice("If this input corrects that run's", {"reread": True}, "resume", (run_id,)),
        Advice(next_delivery, {"use_saved": True}, "resume", (run_id,)),
    ]


def _would_repeat_a_row(attempt: Attempt, node: TargetNode, earlier: EarlierAppend) -> bool:
    """Tell whether any row of the source is one that the earlier run read, or may be."""
    name = attempt.plan.source_of_rows(node.table)
    folder = RunFolder(attempt.store.path_of(earlier.run.pipeline, earlier.run.run_id))
    theirs, ours = folder.manifest.tables.get(name), attempt.manifest.tables[name]
    is_saved = theirs and theirs.complete and not theirs.pruned and folder.intact(name)
    if not (theirs and is_saved) or node not in attempt.plan.targets:
        return True
    columns = list(theirs.columns.keys() & ours.columns.keys() - {*ours.load_time_columns})
    landed = pl.concat(hashes_of(rows, columns, ()) for rows in folder.checkpoint(name)).implode()
    batches = attempt.folder.checkpoint(name)
    return any(hashes_of(rows, columns, ()).is_in(landed).any() for rows in batches)


def reads_the_same(attempt: Attempt, run: Manifest) -> bool:
    """Tell whether the run has this one's main source, as `clearwell load` of another has not."""
    return (
        not run.main_source
        or same_location(run.main_source, attempt.manifest.main_source)
        or attempt.plan.is_swapped
        or run.swapped
    )


def unfinished_runs_like(attempt: Attempt, *, must_be_readable: bool = False) -> list[Manifest]:
    """List the runs like this one whose loads may have landed, since the last that succeeded."""
    manifest, store, found = attempt.manifest, attempt.store, []
    entries = store.entries(
        _RUNS_SEARCHED,
        pipeline=manifest.pipeline,
        variables=variables_key(manifest.variables),
        dry_run=False,
    )
    for entry in entries:
        if entry.status == "running" or entry.run_id == manifest.run_id:
            continue
        path = store.path_of(entry.pipeline, entry.run_id)
        try:
            run = (store.get(entry.pipeline, entry.run_id) or RunFolder(path)).manifest
        except StoreError:
            # One that cannot be read may be any such run, which matters if rows would be doubled.
            if must_be_readable and entry.status != "succeeded":
                raise
            continue
        if entry.status != "succeeded":
            found += [run] if _may_have_landed(run) else []
        elif any(load.status == "done" for load in run.loads) and reads_the_same(attempt, run):
            break
    if must_be_readable:
        store.require_readable(manifest.pipeline)
    return found


def _may_have_landed(run: Manifest) -> bool:
    return any(record.status in ("done", "started") for record in run.all_loads)
