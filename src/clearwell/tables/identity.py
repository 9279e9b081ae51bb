"""Row identity: three columns that ride with every batch, and that user code never sees."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

import polars as pl

ID = "__clearwell_id"
SOURCE = "__clearwell_source"
LINE = "__clearwell_line"
IDENTITY = (ID, SOURCE, LINE)
IDENTITY_SCHEMA = pl.Schema({ID: pl.Int64(), SOURCE: pl.String(), LINE: pl.Int64()})

PHASER_ROW_NUM = "__phaser_row_num__"
"""The name under which a `dataframe_step` gets the row ids."""

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


def numbers(start: int, count: int) -> pl.Series:
    """`count` consecutive integers from `start`."""
    return pl.int_range(start, start + count, dtype=pl.Int64, eager=True)


def frame_of(columns: list[pl.Series], height: int) -> pl.DataFrame:
    """A frame that has its `height` even with no columns, as rows that are empty dicts give."""
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=height)


def identify(
    rows: pl.DataFrame,
    ids: pl.Series,
    source: str | pl.Series | None = None,
    lines: pl.Series | None = None,
) -> pl.DataFrame:
    """Give `rows` their ids and their origin. A row that a step made up has no origin."""
    identity = ids.alias(ID).to_frame()
    identity = identity.with_columns(
        pl.lit(source, pl.String).alias(SOURCE), pl.lit(lines, pl.Int64).alias(LINE)
    )
    return with_identity(rows, identity)


def with_identity(rows: pl.DataFrame, identity: pl.DataFrame) -> pl.DataFrame:
    """Put the identity columns of `identity` beside `rows`, row for row."""
    return pl.DataFrame([*rows.get_columns(), *(identity[name] for name in IDENTITY)])


def without_identity(rows: Frame) -> Frame:
    """`rows` as a user or a target sees them."""
    if isinstance(rows, pl.LazyFrame):
        return rows.drop(IDENTITY, strict=False)
    # Not `drop`, which would queue for Polars' threads behind other stages' work.
    data = [values for values in rows.get_columns() if values.name not in IDENTITY]
    return frame_of(data, rows.height)


def data_columns(names: Iterable[str]) -> list[str]:
    """The names that are not identity columns."""
    return [name for name in names if name not in IDENTITY]


def place(source: str | None, line: int | None) -> str:
    """Where a row came from, for a message."""
    return f"{source} line {line}" if line is not None else "a row made by a step"


def place_of(rows: pl.DataFrame, at: int = 0) -> str:
    """Where one of `rows` came from."""
    return place(rows[SOURCE][at], rows[LINE][at])
