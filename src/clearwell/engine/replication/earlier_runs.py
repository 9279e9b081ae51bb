"""What a replication takes from its earlier runs: an unfinished first copy, and their tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from clearwell.common.digests import same_location
from clearwell.connectors import TableName
from clearwell.engine.attempt import Attempt
from clearwell.engine.loading.unfinished_runs import SameInput
from clearwell.engine.replication.tables import STEPS_PREFIX, name_in_run
from clearwell.runs.storage.ledger import variables_key
from clearwell.runs.storage.manifest import Manifest

_RUNS_SEARCHED = 20


def take_over_if_unfinished(attempt: Attempt) -> None:
    """Raise `SameInput` if this run, which has no id of its own, is to finish the first one.

    Any later run starts afresh, as it must bring every table up to date.
    """
    manifest, request = attempt.manifest, attempt.request
    if any(load.status == "done" for load in manifest.loads):
        note = (
            "This run had been stopped, and was finished now. The tables that it had copied by "
            "then were not read again: the next run brings them up to date."
        )
        manifest.add_note(note)
    if request.run_id is not None or manifest.dry_run or request.full_refresh:
        return
    earlier = []
    for status, run in _earlier_runs(attempt):
        if status != "interrupted" and not _was_cut_off(run):
            return
        earlier.append(run.run_id)
    if len(earlier) == 1:
        raise SameInput(earlier[0])


def note_dropped_tables(attempt: Attempt, listed: Iterable[TableName]) -> None:
    """Name the tables that the run before had, and that are not among the source's any more."""
    _, last = next(_earlier_runs(attempt), ("", None))
    names = set(map(name_in_run, listed))
    before = (load.table.removeprefix(STEPS_PREFIX) for load in (last.loads if last else ()))
    if gone := [name for name in before if name not in names]:
        note = f"No longer in the source, and left as they are in the target: {', '.join(gone)}."
        attempt.manifest.add_note(note)


def _earlier_runs(attempt: Attempt) -> Iterator[tuple[str, Manifest]]:
    """Yield the status and manifest of the latest runs between the same places, newest first."""
    manifest = attempt.manifest
    entries = attempt.store.entries(
        _RUNS_SEARCHED,
        pipeline=manifest.pipeline,
        variables=variables_key(manifest.variables),
        dry_run=False,
    )
    for entry in entries:
        folder = attempt.store.get(entry.pipeline, entry.run_id)
        if entry.run_id != manifest.run_id and folder and _is_like(folder.manifest, manifest):
            yield entry.status, folder.manifest


def _is_like(run: Manifest, own: Manifest) -> bool:
    same_places = same_location(run.sources, own.sources) and same_location(
        run.targets, own.targets
    )
    return same_places and bool(run.loads)


def _was_cut_off(run: Manifest) -> bool:
    """Only once, or a table that is always out of reach would keep the others from new rows."""
    return run.attempts == 1 and run.failure is not None and run.failure.retryable
