"""Finds every column of a run that must be masked: those declared, and those that carry them."""

from __future__ import annotations

import polars as pl

from clearwell.runs.explain.lineage import saved_rows
from clearwell.runs.folder import RunFolder
from clearwell.runs.masking import Mask
from clearwell.tables.identity import LINE, SOURCE, data_columns
from clearwell.tables.values import to_text

_SAMPLE = 200
_SHORTEST_PIECE = 5


def mask_of(folder: RunFolder) -> Mask:
    """The mask for showing this run's tables.

    A step may copy or rename a sensitive column, or take it out of a nested one. So a column is
    masked too if most of its first cells hold the sensitive value of the same record.
    """
    names = set(folder.manifest.sensitive)
    if not names:
        return Mask()
    mask = Mask(names)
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


def _positions(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(SOURCE, LINE).with_row_index("at")


def _carriers(known: pl.DataFrame, rows: pl.DataFrame, mask: Mask) -> set[str]:
    """The columns of `rows` that hold, row for row, a sensitive value of `known`."""
    secret, cell = pl.col("secret"), pl.col("cell")
    within = (secret.str.len_chars() >= _SHORTEST_PIECE) & cell.str.contains(secret, literal=True)
    share = ((cell == secret) | within).mean()

    def texts(frame: pl.DataFrame, hidden: bool) -> dict[str, pl.Series]:
        names = [name for name in data_columns(frame.columns) if mask.hides(name) == hidden]
        return {name: to_text(frame[name]).str.strip_chars().str.to_lowercase() for name in names}

    secrets = texts(known, hidden=True).values()
    return {
        name
        for name, cells in texts(rows, hidden=False).items()
        for values in secrets
        if (pl.DataFrame({"secret": values, "cell": cells}).select(share).item() or 0) > 0.8
    }
