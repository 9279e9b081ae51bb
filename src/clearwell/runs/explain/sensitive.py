"""Finds every column of a run that must be masked: those declared, and those that carry them."""

from __future__ import annotations

import polars as pl

from clearwell.runs.explain.lineage import saved_rows
from clearwell.runs.masking import Mask, Rows
from clearwell.runs.storage.folder import RunFolder
from clearwell.tables.identity import ID, LINE, SOURCE, data_columns
from clearwell.tables.names import column
from clearwell.tables.values import to_text

_SAMPLE = 200
_SHORTEST_PIECE = 5
_UNMISTAKABLE = 8
"""A value this long is not in another cell of its own record by chance."""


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


def follow(folder: RunFolder, mask: Mask, before: Rows, after: pl.DataFrame, first: bool) -> None:
    """Hide the columns into which a step has copied sensitive cells, before anything quotes them.

    `after` is a batch that the step made of `before`. A whole table is read for the `first` only.
    """
    if not mask or before is None or not (first or isinstance(before, pl.DataFrame)):
        return
    given = before.lazy().collect_schema()
    new = [name for name in data_columns(after.columns) if not (name in given or mask.hides(name))]
    hidden = [name for name in data_columns(given) if mask.hides(name)]
    if not (new and hidden):
        return
    cells = before.lazy().select(ID, *map(column, hidden))
    known = cells.filter(pl.col(ID).is_in(after[ID].implode())).collect()
    at = known[[ID]].with_row_index("at").join(after[[ID]].with_row_index("at"), on=ID)
    if found := _carriers(known[at["at"]], after[new][at["at_right"]], mask):
        mask.add(found)
        folder.manifest.sensitive = sorted({*folder.manifest.sensitive, *found})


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
    secret, cell = pl.col("secret"), pl.col("cell")
    within = (secret.str.len_chars() >= _SHORTEST_PIECE) & cell.str.contains(secret, literal=True)
    mostly = ((cell == secret) | within).mean() > 0.8
    carries = mostly | (within & (secret.str.len_chars() >= _UNMISTAKABLE)).any()

    def texts(frame: pl.DataFrame, hidden: bool) -> dict[str, pl.Series]:
        names = [name for name in data_columns(frame.columns) if mask.hides(name) == hidden]
        return {name: to_text(frame[name]).str.strip_chars().str.to_lowercase() for name in names}

    secrets = texts(known, hidden=True).values()
    return {
        name
        for name, cells in texts(rows, hidden=False).items()
        for values in secrets
        if pl.DataFrame({"secret": values, "cell": cells}).select(carries).item()
    }
