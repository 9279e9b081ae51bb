"""Sorts a table of any size, holding only its keys and one stretch of its rows in memory."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from clearwell import settings
from clearwell.tables.whole import WholeTable, size_of, slices

_RANK = "__clearwell_rank"
_LENGTH_BYTES = 8


def sort(
    table: WholeTable, by: Sequence[pl.Expr], descending: bool | Sequence[bool], scratch: Path
) -> Iterator[pl.DataFrame]:
    """The rows in a stable order, with nulls last."""
    keys = [key.alias(str(index)) for index, key in enumerate(by)]
    order = pl.arg_sort_by(keys, descending=descending, nulls_last=True, maintain_order=True)
    positions = table.lazy().select(order).collect()[:, 0]
    first = next(iter(table))
    stretch = max(1, settings.SPOOL_BYTES * first.height // max(size_of(first), 1))
    if table.height <= stretch:
        yield from slices(pl.concat(table)[positions])
        return
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        paths = [Path(folder, str(number)) for number in range(-(-table.height // stretch))]
        _deal(table, positions.arg_sort().alias(_RANK), stretch, paths)
        for path in paths:
            yield from slices(pl.concat(_read(path)).sort(_RANK).drop(_RANK))
            path.unlink()


def _deal(table: WholeTable, ranks: pl.Series, stretch: int, paths: list[Path]) -> None:
    """Append each row to the file of the stretch that its rank falls in."""
    start = 0
    for batch in table:
        ranked = batch.with_columns(ranks.slice(start, batch.height))
        start += batch.height
        for (number,), rows in ranked.group_by(pl.col(_RANK) // stretch):
            content = rows.write_ipc(None).getvalue()
            with paths[int(number)].open("ab") as file:
                file.write(len(content).to_bytes(_LENGTH_BYTES) + content)


def _read(path: Path) -> Iterator[pl.DataFrame]:
    with path.open("rb") as file:
        while length := file.read(_LENGTH_BYTES):
            yield pl.read_ipc(io.BytesIO(file.read(int.from_bytes(length))))
