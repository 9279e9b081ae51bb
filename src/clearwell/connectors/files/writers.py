"""Writes batches in each file format."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from clearwell.tables import json
from clearwell.tables.values import to_text
from clearwell.tables.whole import Spool


def write_csv(batches: Iterator[pl.DataFrame], path: Path, delimiter: str, encoding: str) -> None:
    """A null is an empty cell, empty text is `""`, and nested values are JSON."""
    with path.open("w", encoding=encoding, newline="") as file:
        for index, batch in enumerate(batches):
            cells = pl.DataFrame([_flat(values) for values in batch.get_columns()])
            if cells.width:
                file.write(cells.write_csv(include_header=index == 0, separator=delimiter))


def write_json_lines(batches: Iterator[pl.DataFrame], path: Path) -> None:
    """One object on each line."""
    with path.open("wb") as file:
        for batch in batches:
            _objects(batch).to_frame().write_csv(file, include_header=False, quote_style="never")


def write_json(batches: Iterator[pl.DataFrame], path: Path) -> None:
    """An array, with one object on each line."""
    with path.open("w", encoding="utf-8") as file:
        file.write("[")
        for index, batch in enumerate(batch for batch in batches if batch.height):
            file.write((",\n" if index else "\n") + _objects(batch).str.join(",\n").item())
        file.write("\n]\n")


def write_parquet(batches: Iterator[pl.DataFrame], path: Path) -> None:
    """Every column keeps its type."""
    with tempfile.TemporaryDirectory() as folder:
        spool = Spool(Path(folder))
        for batch in batches:
            spool.add(batch)
        spool.lazy().sink_parquet(path)


WRITERS = {"json": write_json, "jsonl": write_json_lines, "parquet": write_parquet}


def _flat(values: pl.Series) -> pl.Series:
    dtype = values.dtype
    if dtype == json.JSON:
        return values.ext.storage()
    plain = dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Date)
    return values if plain else to_text(values)


def _objects(batch: pl.DataFrame) -> pl.Series:
    """Each row as a JSON object on one line, with its JSON columns nested and not quoted."""
    members = []
    for values in batch.get_columns():
        dtype = values.dtype
        if dtype == json.JSON:
            text = values.ext.storage().str.replace_all(
                r"[\r\n]", " "
            )  # only white space can hold these
        elif dtype.is_decimal():
            text = values.cast(pl.String)
        else:
            if isinstance(dtype, pl.Datetime):
                values = to_text(values).str.replace(" ", "T", literal=True)
            elif dtype in (pl.Binary, pl.Duration):
                values = to_text(values)
            text = (
                values.alias("v")
                .to_frame()
                .to_struct()
                .struct.json_encode()
                .str.slice(5)
                .str.head(-1)
            )
        members.append(f"{json.dumps(values.name)}:" + text.fill_null("null"))
    if not members:
        return pl.repeat("{}", batch.height, eager=True)
    return pl.select("{" + pl.concat_str(members, separator=",") + "}")[:, 0]
