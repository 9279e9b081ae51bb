"""A file of rejected rows, which people correct and feed back to the pipeline."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from clearwell.common.redaction import HIDDEN
from clearwell.connectors import Batch, ReadContext, SourceError
from clearwell.connectors.files import text_writing
from clearwell.tables.identity import numbers
from clearwell.tables.rejects import REJECT_COLUMNS, REJECT_TEXT, SET_APART, is_rejects

_NO_CELLS = f"has no cells: fill them in from {REJECT_TEXT}, or delete the row"
_MASKED = "has a masked cell: fill it in, or upload the file on the run's page"


@contextmanager
def in_utf8() -> Iterator[None]:
    """A pipeline's `encoding` is that of its source, so it is no help with a file of rejects."""
    try:
        yield
    except SourceError as error:
        if error.code != "wrong_encoding":
            raise
        raise SourceError(
            f"{error.problem} A file of rejects must stay so. "
            'Save it again as "CSV UTF-8", or write the rejects to an .xlsx file and correct that.',
            code="rejects_encoding",
        ) from None


def starts_rejects(head: bytes) -> bool:
    """Tell whether a text file's first line is the header of rejects."""
    if b"reject_" not in head[: head.find(b"\n")]:
        return False
    return is_rejects(re.findall(r"\w+", head.partition(b"\n")[0].decode(errors="replace")))


def corrected(batch: Batch, context: ReadContext, *, from_csv: bool) -> Batch:
    """Return a batch of rejects as its first source would have given it."""
    context.report.partial = f"{batch.origin} is a file of corrected rejects"
    context.report.is_corrections = True
    rows = text_writing.unguarded(batch.rows) if from_csv else batch.rows
    cells = rows.drop(REJECT_COLUMNS, strict=False)
    cells = cells.rename({apart: name for name, apart in SET_APART.items()}, strict=False)
    empty = pl.repeat(True, rows.height, eager=True)
    for values in cells.get_columns():
        empty &= values.is_null()
    masked = pl.repeat(False, rows.height, eager=True)
    for values in cells.select(pl.col(pl.String)).get_columns():
        masked |= values.eq_missing(HIDDEN)
    faulty = empty | masked
    if not faulty.any():
        return replace(batch, rows=cells)
    lines = numbers(1, rows.height) if batch.lines is None else batch.lines
    text = rows.get_column(REJECT_TEXT, default=None)
    message = pl.when(empty).then(pl.lit(_NO_CELLS)).otherwise(pl.lit(_MASKED))
    faults = pl.select(line=lines, value=pl.lit(text, pl.String), message=message).filter(faulty)
    if batch.faults is not None:
        faults = pl.concat([batch.faults, faults], how="diagonal_relaxed").sort("line")
    return replace(batch, rows=cells.filter(~faulty), lines=lines.filter(~faulty), faults=faults)
