"""A file of rejected rows, which people correct and feed back to the pipeline."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import polars as pl

from clearwell.connectors.files import formats, writers
from clearwell.connectors.files.options import Options
from clearwell.model.source import Batch
from clearwell.tables.names import column

PREFIX = "_clearwell_"
"""Starts the name of each column that describes a row, and is not part of it."""
REASON = f"{PREFIX}reason"
"""The column by which such a file is known."""
SHEET = "Clearwell rejects"
PARTIAL = "it is a file of corrected rejects"
OPTIONS = Options(header=True, skip_lines=frozenset(), skip_footer=0)

_FORMULA = r"'*[=+\-@\t\r]"


def write_rejects(rows: pl.DataFrame, path: Path) -> None:
    """Write `rows` as xlsx or CSV, by the path's ending, so that no cell becomes a formula."""
    if formats.by_name(path.name) == "excel":
        writers.write_workbook(iter([rows]), path, SHEET)
        return
    guarded = rows.with_columns(pl.col(pl.String).str.replace(f"^({_FORMULA})", "'${1}"))
    guarded.columns = pl.Series(rows.columns).str.replace(f"^({_FORMULA})", "'${1}").to_list()
    with path.open("wb") as file:
        writers.write_csv(iter([guarded]), file, ",", "utf-8-sig")


def starts_rejects(head: bytes) -> bool:
    """Whether a text file's first line is the header of rejects."""
    return REASON.encode() in head.partition(b"\n")[0]


def as_read(batch: Batch, format: str) -> Batch:
    """The rows as their source first gave them."""
    rows = batch.rows.select(column(name) for name in batch.rows.columns if not name.startswith(PREFIX))
    if format == "csv":
        rows = rows.select(pl.all().str.replace(f"^'({_FORMULA})", "${1}"))
        rows.columns = pl.Series(rows.columns).str.replace(f"^'({_FORMULA})", "${1}").to_list()
    return replace(batch, rows=rows)
