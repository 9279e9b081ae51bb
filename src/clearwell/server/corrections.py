"""The corrections that people make to a run's rejected rows, and which run has loaded each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec
import polars as pl

from clearwell.common.errors import DefinitionError, suggest
from clearwell.runs.explain.sensitive import mask_of
from clearwell.runs.masking import MASK
from clearwell.runs.rejected_rows import rejected_rows, rejected_sources
from clearwell.runs.storage.folder import RunFolder
from clearwell.server.errors import ConflictError, NotFoundError
from clearwell.server.history import History, RunRecord
from clearwell.server.queue import Queue
from clearwell.server.reject_sheets import (
    RowKey,
    as_text,
    cell_columns,
    row_keys,
    with_corrections,
)
from clearwell.tables.identity import without_identity
from clearwell.tables.names import fold
from clearwell.tables.rejects import REJECT_LINE, REJECT_SOURCE

MOST_REJECTS = 100_000
RUN_PREFIX = "corrections"

Cells = dict[str, str | None]


class Correction(msgspec.Struct):
    """One corrected row. `verdict` is None until it is checked, and again once it is changed."""

    cells: Cells
    verdict: str | None = None
    reason: str | None = None
    loaded_by: str | None = None
    """The run that has loaded it, or may yet."""


class RejectedRows:
    """The rows that one source lost in one successful run, with their corrections so far."""

    def __init__(
        self, queue: Queue, history: History, record: RunRecord, folder: RunFolder, source: str
    ) -> None:
        self.record, self.folder, self.source = record, folder, source
        self._database, self._history = queue.database, history
        self._scope = record.pipeline, record.run_id, source
        self._rows = without_identity(rejected_rows(folder, source))
        self.sheet = as_text(self._rows)
        self.columns = cell_columns(self.sheet)
        self._positions = {key: at for at, key in enumerate(row_keys(self.sheet)) if key}

    def corrections(self) -> dict[RowKey, Correction]:
        """Give the corrected rows. A run that ended and surely loaded nothing holds none."""
        query = "SELECT * FROM corrections WHERE pipeline = ? AND run_id = ? AND source = ?"
        rows = self._database.run(f"{query} ORDER BY file, line", *self._scope)
        loaders = {row["loaded_by"] for row in rows} - {None}
        holding = {run for run in loaders if _may_load(self._history.record(self._scope[0], run))}
        return {
            (row["file"], row["line"]): Correction(
                self._decrypted(row["cells"]),
                row["verdict"],
                self._decrypted(row["reason"]),
                row["loaded_by"] if row["loaded_by"] in holding else None,
            )
            for row in rows
        }

    def original(self, key: RowKey) -> Cells:
        """Give a rejected row's cells as they were read."""
        if key not in self._positions:
            raise DefinitionError(f"Line {key[1]} of {key[0]} is not among this run's rejects.")
        row = self.sheet.row(self._positions[key], named=True)
        return {name: row[name] for name in self.columns}

    def correct(self, changes: Mapping[RowKey, Cells]) -> int:
        """Give cells new values, and count the rows that this changes.

        A cell that is still masked stays as it is, and so does a row that has been loaded.
        """
        changed = 0
        with self._database.transaction():
            known = self.corrections()
            for key, cells in changes.items():
                original, earlier = self.original(key), known.get(key, Correction({}))
                if unknown := cells.keys() - original.keys():
                    name = min(unknown)
                    raise DefinitionError(f"There is no column {name!r}. {suggest(name, original)}")
                given = {name: text or None for name, text in cells.items() if text != MASK}
                cells = {
                    name: text
                    for name, text in (earlier.cells | given).items()
                    if text != (original[name] or None)
                }
                if cells != earlier.cells and not earlier.loaded_by:
                    self._replace(key, cells)
                    changed += 1
        return changed

    def correct_from(self, uploaded: pl.DataFrame) -> int:
        """Take the corrections in a sheet that was downloaded, changed and uploaded."""
        files = {file for file, _ in self._positions}
        if REJECT_SOURCE not in uploaded.columns and len(files) > 1:
            raise DefinitionError(f"The rows are from several files, so keep {REJECT_SOURCE}.")
        changes: dict[RowKey, Cells] = {}
        spelt = {fold(name): name for name in self.columns if name not in uploaded.columns}
        uploaded = uploaded.rename(
            lambda name: name if name in self.columns else spelt.pop(fold(name), name)
        )
        columns, has_keyless = cell_columns(uploaded), len(self._positions) < self.sheet.height
        for number, row in enumerate(uploaded.iter_rows(named=True), 1):
            line = (row[REJECT_LINE] or "").strip()
            if not line and has_keyless:
                continue  # as for a row that a step made up
            if not line.isdecimal():
                raise DefinitionError(f"The {REJECT_LINE} of row {number} is not a line's number.")
            key = row.get(REJECT_SOURCE) or min(files, default=""), int(line)
            if key in changes:
                raise DefinitionError(f"Line {line} is in the file twice. Delete one of them.")
            # The download has none of the grid's corrections, which its upload must not undo.
            original = self.original(key)
            changes[key] = {
                name: row[name] for name in columns if row[name] != original.get(name, MASK)
            }
        return self.correct(changes)

    def masked(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Mask some rows of the sheet, as they were read or as they are corrected."""
        return mask_of(self.folder).rejects(as_text(rows), self.source)

    def corrected_rows(self, corrections: Mapping[RowKey, Correction]) -> pl.DataFrame:
        """Give these rows with their corrections, as a file of rejects has them."""
        rows = self._rows[[self._positions[key] for key in corrections]]
        texts: dict[str, dict[int, str | None]] = defaultdict(dict)
        for position, correction in enumerate(corrections.values()):
            for name, text in correction.cells.items():
                texts[name][position] = text
        return rows.with_columns(with_corrections(rows[name], texts[name]) for name in texts)

    def mark(self, key: RowKey, checked: Correction, **values: Any) -> bool:
        """Record a row's verdict or its run, unless its cells have changed since `checked`."""
        if "reason" in values:  # it may quote a cell
            values["reason"] = self._encrypted(values["reason"])
        changes, row = ", ".join(f"{name} = ?" for name in values), (*self._scope, *key)
        with self._database.transaction():
            stored = self._database.run(f"SELECT cells FROM corrections WHERE {_ROW}", *row)
            if not stored or self._decrypted(stored[0]["cells"]) != checked.cells:
                return False
            query = f"UPDATE corrections SET {changes} WHERE {_ROW}"
            self._database.run(query, *values.values(), *row)
        return True

    def _encrypted(self, value: Cells | str | None) -> str | None:
        return None if value is None else self._database.seal.encrypt(value).decode()

    def _decrypted(self, stored: str | None) -> Any:
        return None if stored is None else self._database.seal.decrypt(stored.encode())

    def _replace(self, key: RowKey, cells: Cells) -> None:
        self._database.run(f"DELETE FROM corrections WHERE {_ROW}", *self._scope, *key)
        if cells:
            self._database.run(
                "INSERT INTO corrections VALUES (?, ?, ?, ?, ?, ?, NULL, NULL, NULL)",
                *(*self._scope, *key, self._encrypted(cells)),
            )


_ROW = "pipeline = ? AND run_id = ? AND source = ? AND file = ? AND line = ?"


class Corrections:
    """The corrections to all of a project's runs."""

    def __init__(self, queue: Queue, history: History) -> None:
        self._queue, self._history = queue, history

    def open(self, record: RunRecord, source: str | None) -> RejectedRows:
        """Open a source's rejected rows. Raises, with the reason, if they cannot be corrected."""
        folder = record.folder
        if folder is None or not (sources := list(rejected_sources(folder))):
            raise NotFoundError("The run has rejected no rows.")
        if record.status != "succeeded" or folder.manifest.dry_run:
            raise ConflictError(
                "This run has not loaded its other rows either. Correct the source itself, or "
                'have the pipeline set bad rows aside with error_policy="drop_row".'
            )
        if folder.manifest.rejected > MOST_REJECTS:
            raise ConflictError(
                f"Up to {MOST_REJECTS:,} rejected rows can be corrected here. Correct the source."
            )
        if source and source not in sources:
            raise NotFoundError(f"No source {source!r} lost rows. {suggest(source, sources)}")
        return RejectedRows(self._queue, self._history, record, folder, source or sources[0])

    def check_retry(self, record: RunRecord) -> None:
        """Refuse to retry a run of corrections that has given its rows back."""
        if is_correction(record.run_id) and not _may_load(record):
            raise ConflictError(
                "This run loaded nothing, and its rows are open to correction again. "
                "Load them from the page of the run that rejected them."
            )


def is_correction(run_id: str) -> bool:
    """Tell whether a run was made to load corrected rows."""
    return run_id.startswith(f"{RUN_PREFIX}-")


def _may_load(record: RunRecord) -> bool:
    if record.active or (record.status == "succeeded" and not record.loads("superseded")):
        return True
    if record.job and record.job.failures and record.folder is None:
        return True  # its files have been deleted, so what it loaded is not known
    return bool(record.loads("done") or record.loads("started"))
