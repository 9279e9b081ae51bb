"""Finds the rows that share a key, holding no more than a hash for each of the others."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from clearwell.tables.identity import ID, IDENTITY, LINE, SOURCE
from clearwell.tables.whole import WholeTable

FIRST = "first"
LAST = "last"


def find_repeats(table: WholeTable, key: Sequence[pl.Expr]) -> pl.DataFrame:
    """The identity of each row whose key another row has too, in the table's order.

    The columns `first` and `last` hold, as structs, the identity of its group's two ends.
    Nulls are equal to each other.
    """
    names = [f"key_{index}" for index in range(len(key))]
    keys = table.lazy().select(*map(pl.Expr.alias, key, names), *IDENTITY)
    hashed = pl.struct(names).hash()
    hashes = keys.select(hashed).collect(engine="streaming")[:, 0].sort()
    shared = hashes.filter(hashes == hashes.shift()).unique()
    suspects = keys.filter(hashed.is_in(shared.implode())) if len(shared) else keys.clear()
    row = pl.struct(IDENTITY)
    ends = suspects.collect(engine="streaming").select(
        *IDENTITY, row.first().over(names).alias(FIRST), row.last().over(names).alias(LAST)
    )
    return ends.filter(id_of(FIRST) != id_of(LAST))


def id_of(end: str) -> pl.Expr:
    """The id of the group's first or last row."""
    return pl.col(end).struct.field(ID)


def place_of(end: str) -> pl.Expr:
    """Where the group's first or last row came from, for a message."""
    source, line = pl.col(end).struct.field(SOURCE), pl.col(end).struct.field(LINE)
    return (
        pl.when(line.is_null())
        .then(pl.lit("another row"))
        .when(source.eq_missing(pl.col(SOURCE)))
        .then(pl.format("line {}", line))
        .otherwise(pl.format("{} line {}", source, line))
    )


class Marks:
    """A message for some of a table's rows, to be met again as the table is read in order."""

    def __init__(self, marked: pl.DataFrame, message: pl.Expr) -> None:
        self._marks = marked.select(ID, message=message)

    def take(self, batch: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        """Which rows of the next batch are marked, and their messages."""
        ahead = self._marks.head(batch.height)
        marked = batch[ID].is_in(ahead[ID].implode())
        count = int(marked.sum())
        self._marks = self._marks.slice(count)
        return marked, ahead["message"].head(count)
