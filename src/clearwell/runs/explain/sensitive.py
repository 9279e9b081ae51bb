"""Finds every column of a run that must be masked: those declared, and those that carry them."""

from __future__ import annotations

import polars as pl

from clearwell.runs.explain.copies import carries
from clearwell.runs.explain.lineage import saved_rows
from clearwell.runs.masking import Mask, comparable
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.store import Store
from clearwell.tables.identity import LINE, SOURCE, data_columns

_SAMPLE = 200


def mask_of(folder: RunFolder) -> Mask:
    """The mask for showing this run's tables.

    A step may copy or rename a sensitive column, or take it out of a nested one. So a column is
    masked too if its first cells hold the sensitive value of the same record.
    """
    names = set(folder.manifest.sensitive)
    if not names:
        return Mask()
    mask = Mask(names)
    names |= _suspects(folder, mask)
    tables = [
        rows
        for record in folder.manifest.of_kind()
        if (rows := saved_rows(folder, record)) is not None
    ]
    for rows in tables:
        if not any(map(mask.hides, rows.collect_schema())):
            continue
        sample = rows.head(_SAMPLE).collect()
        names |= _carriers(sample, sample, mask)
        for other in tables:
            if other is not rows:
                lines = sample[LINE].drop_nulls().implode()
                same = other.filter(pl.col(LINE).is_in(lines)).head(_SAMPLE * 10).collect()
                at = _positions(sample).join(_positions(same), on=[SOURCE, LINE])
                names |= _carriers(sample[at["at"]], same[at["at_right"]], mask)
    return Mask(names)


def known_to(store: Store) -> set[str]:
    """The columns that are sensitive in the latest run of any pipeline."""
    latest = {entry.pipeline: entry for entry in reversed(store.entries())}
    folders = (store.get(entry.pipeline, entry.run_id) for entry in latest.values())
    return {name for folder in folders if folder for name in folder.manifest.sensitive}


def mask_manifest(folder: RunFolder, mask: Mask) -> None:
    """Take the sensitive values out of the failure and the notes that an attempt leaves."""
    if not mask:
        return
    manifest, records = folder.manifest, folder.manifest.of_kind()
    known = [name for each in records for name in (each.name, each.label, *each.columns)]
    for noted in (*records, *(load.result for load in manifest.loads)):
        if noted is not None:
            noted.notes = [mask.unread(note, known) for note in noted.notes]
    if failure := manifest.failure:
        if failure.stage == "source":
            failure.message = mask.unread(failure.message, known)
        failure.message = mask.text(
            failure.message, *(saved_rows(folder, each) for each in records)
        )


def _suspects(folder: RunFolder, mask: Mask) -> set[str]:
    """All the columns of an input that lacks a sensitive one: it may have another header."""
    found: set[str] = set()
    for record in folder.manifest.of_kind("phase"):
        if record.total("table_errors") or record.total("warnings"):
            lacks = pl.col("message").str.contains("has no such column", literal=True)
            absent = folder.events(record.name).filter(lacks, step="columns")
            if any(map(mask.hides, absent.select("column").collect()["column"])):
                rows = saved_rows(folder, folder.record(str(record.input)))
                found.update(() if rows is None else data_columns(rows.collect_schema()))
    return found


def _positions(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(SOURCE, LINE).with_row_index("at")


def _carriers(known: pl.DataFrame, rows: pl.DataFrame, mask: Mask) -> set[str]:
    """The columns of `rows` that hold, row for row, a sensitive value of `known`."""
    secrets = [comparable(known[name]) for name in data_columns(known.columns) if mask.hides(name)]
    shown = (comparable(rows[name]) for name in data_columns(rows.columns) if not mask.hides(name))
    return {cells.name for cells in shown if any(carries(cells, each) for each in secrets)}
