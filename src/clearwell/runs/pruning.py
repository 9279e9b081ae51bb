"""Frees the disk that old successful runs take, and keeps what explains them."""

from __future__ import annotations

import json

import filelock
import polars as pl

from clearwell.runs.attachments import ATTACHMENT
from clearwell.runs.checkpoint import Checkpoint
from clearwell.runs.explain.profile import NULLS, null_counts
from clearwell.runs.folder import RAW_ROWS, RunFolder, lock_of
from clearwell.runs.store import Store
from clearwell.tables.identity import LINE, SOURCE


def prune(store: Store, pipeline: str, keep: int) -> None:
    """Remove the checkpoints of all but the last `keep` successful runs, and as many dry runs."""
    for dry_run in (False, True):
        runs = store.entries(pipeline=pipeline, status="succeeded", pruned=False, dry_run=dry_run)
        for entry in runs[keep:]:
            path = store.path_of(pipeline, entry.run_id)
            try:
                with lock_of(path).acquire(blocking=False):
                    folder = RunFolder(path)
                    _prune(folder)
                    store.ledger.put(folder.manifest)
            except filelock.Timeout:
                continue  # in use; a later run will prune it


def _prune(folder: RunFolder) -> None:
    concerned = folder.events().select(pl.col("source").alias(SOURCE), pl.col("line").alias(LINE))
    records = [record for record in folder.manifest.of_kind() if not record.pruned]
    for record in records:
        if record.kind == "source":
            rows = folder.raw_rows(record.name)
            rows = rows.join(concerned, on=[SOURCE, LINE], how="semi", maintain_order="left")
            rows.sink_parquet(folder.folder_of(record) / RAW_ROWS)
        if record.complete and record.kind != "keys":
            (folder.folder_of(record) / NULLS).write_text(json.dumps(null_counts(folder, record)))
        record.pruned = True
    folder.save()
    for record in records:
        for path in Checkpoint(folder.folder_of(record), record).paths:
            path.unlink(missing_ok=True)
        (folder.folder_of(record) / ATTACHMENT).unlink(missing_ok=True)
    folder.mirror()
