"""Checks corrected rows in a dry run, and queues a run that loads those that pass, once."""

from __future__ import annotations

import tempfile
from pathlib import Path

import msgspec

from clearwell.common import disk
from clearwell.common.errors import DefinitionError
from clearwell.jobs.run_request import RunRequest
from clearwell.server.corrections import RUN_PREFIX, Correction, RejectedRows, is_correction
from clearwell.server.errors import ConflictError
from clearwell.server.history import RunRecord
from clearwell.server.isolation import call_in_subprocess
from clearwell.server.reject_sheets import RowKey
from clearwell.server.rejects.checking import Verdict, check_rows
from clearwell.server.service import Service, new_run_id

SECONDS_TO_CHECK = 600
_ROWS_FILE = "corrected-rejects.parquet"
_RECORD_FILE = "corrections.json"


class CellChange(msgspec.Struct):
    """One corrected cell, masked if it is sensitive."""

    file: str
    line: int
    column: str
    old: str | None
    new: str | None


class CorrectionRecord(msgspec.Struct):
    """What a run of corrections keeps in its folder. This is a stored format."""

    rejected_by: str
    changes: list[CellChange]


def check(service: Service, rejected: RejectedRows) -> dict[RowKey, Correction]:
    """Give each corrected row that is not loaded yet a verdict, and return those that pass."""
    waiting = {key: row for key, row in rejected.corrections().items() if not row.loaded_by}
    if not waiting:
        raise ConflictError("No corrected row is waiting. Correct a cell, or upload a file.")
    pipeline = service.catalog.get(rejected.record.pipeline)
    variables = rejected.record.request(service.queue).variables
    with tempfile.TemporaryDirectory() as scratch:
        rejected.corrected_rows(waiting).write_parquet(file := Path(scratch, _ROWS_FILE))
        arguments = pipeline.path, pipeline.name, variables, rejected.source, str(file)
        verdicts = call_in_subprocess(
            check_rows, list[Verdict], *arguments, seconds=SECONDS_TO_CHECK
        )
    with service.queue.database.transaction():
        return {
            key: row
            for (key, row), verdict in zip(waiting.items(), verdicts, strict=True)
            if rejected.mark(key, row, verdict=verdict.outcome, reason=verdict.reason)
            and verdict.outcome == "passes"
        }


def later_run(service: Service, record: RunRecord) -> str | None:
    """Find a later run with the same variables, which may have loaded these rows itself."""
    assert record.entry is not None
    entries = record.store.ledger.entries(
        pipeline=record.pipeline,
        status="succeeded",
        dry_run=False,
        variables=record.entry.variables,
    )
    later = (entry.run_id for entry in entries if entry.started_at > record.entry.started_at)
    return next((run_id for run_id in later if not is_correction(run_id)), None)


def load(service: Service, rejected: RejectedRows, *, despite_later_run: bool) -> RunRecord:
    """Check the corrected rows again, and queue a run of those that pass."""
    record = rejected.record
    if not despite_later_run and (later := later_run(service, record)):
        raise ConflictError(
            f"Run {later} has succeeded since, and may have loaded these rows or newer ones. "
            "Correct that run's rejects, or confirm that these should be loaded all the same."
        )
    if not (passing := check(service, rejected)):
        raise DefinitionError("None of the corrected rows passes, so there is nothing to load.")
    run_id, original = new_run_id(RUN_PREFIX), record.request(service.queue)
    folder = record.store.path_of(record.pipeline, run_id)
    overrides = original.options.get("overrides", {}) | {rejected.source: str(folder / _ROWS_FILE)}
    request = RunRequest(
        run_id=run_id,
        variables=original.variables,
        untrusted=original.untrusted,
        options={"overrides": overrides, "add_rows": True},
    )
    kept = CorrectionRecord(record.run_id, _changes(rejected, passing))
    with service.queue.database.transaction():
        present = rejected.corrections()
        for key, row in passing.items():
            if not rejected.mark(key, row, loaded_by=run_id) or present[key].loaded_by:
                raise ConflictError("Someone has just changed or loaded these rows. Look again.")
        folder.mkdir()
        rejected.corrected_rows(passing).write_parquet(folder / _ROWS_FILE)
        disk.write_whole(folder / _RECORD_FILE, msgspec.json.format(msgspec.json.encode(kept)))
        service.queue.add(record.pipeline, request, "manual")
    return service.history.record(record.pipeline, run_id)


def corrections_in(record: RunRecord) -> CorrectionRecord | None:
    """Read the corrections that a run was made to load, if it is such a run."""
    path = record.store.path_of(record.pipeline, record.run_id) / _RECORD_FILE
    return msgspec.json.decode(path.read_bytes(), type=CorrectionRecord) if path.exists() else None


def _changes(rejected: RejectedRows, rows: dict[RowKey, Correction]) -> list[CellChange]:
    before = rejected.masked(rejected.corrected_rows(dict.fromkeys(rows, Correction({}))))
    after = rejected.masked(rejected.corrected_rows(rows))
    return [
        CellChange(*key, column, before[column][position], after[column][position])
        for position, (key, row) in enumerate(rows.items())
        for column in row.cells
    ]
