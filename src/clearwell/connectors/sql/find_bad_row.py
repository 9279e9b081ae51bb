"""Finds the row that a database refused. Few say which, so halves are tried and rolled back."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from clearwell.connectors import RowRefused
from clearwell.connectors.sql.applying import Applier, StagedRows
from clearwell.connectors.sql.columns import ColumnType, DatabaseColumn
from clearwell.connectors.sql.connecting import refusal_for
from clearwell.connectors.sql.fields import Field
from clearwell.connectors.sql.loader import Loader
from clearwell.connectors.sql.transaction import LoadTransaction, open_transaction

ROW_NUMBER = Field("", DatabaseColumn("", "BIGINT", ColumnType(pl.Int64())), new=False, staged="C0")


def find_bad_row(
    loader: Loader, transaction: LoadTransaction, applier: Applier, staged: StagedRows
) -> RowRefused | None:
    """Find the first of the staged rows, by `ROW_NUMBER`, that cannot follow those before it."""
    database, number = loader.database, ROW_NUMBER.staged

    def make_room() -> None:
        if not applier.deletes_last:
            applier.remove()

    def attempt(start: int, end: int) -> Exception | None:
        part = f"(SELECT * FROM {staged.rows} WHERE {number} >= {start} AND {number} < {end})"
        try:
            applier.write(part, has_other_columns=True)
        except database.errors as error:
            if database.diagnose(error)[0] != "row":
                raise
            return error
        return None

    def go_on(start: int, end: int) -> Exception | None:
        loader.set_savepoint()
        if error := attempt(start, end):
            loader.roll_back_to_savepoint()
        return error

    def start_over(_: int, end: int) -> Exception | None:
        with open_transaction([transaction], commit=False):
            make_room()
            return attempt(0, end)

    if loader.savepoints:
        with open_transaction([transaction], commit=False):
            make_room()
            found = _bisect(staged.count, go_on)
    else:
        found = _bisect(staged.count, start_over)
    return found and refusal_for(database, found[1], found[0])


def _bisect(
    count: int, attempt: Callable[[int, int], Exception | None]
) -> tuple[int, Exception] | None:
    accepted, end, failure = 0, count, attempt(0, count)
    while failure and end - accepted > 1:
        middle = (accepted + end) // 2
        if error := attempt(accepted, middle):
            end, failure = middle, error
        else:
            accepted = middle
    return (accepted, failure) if failure else None
