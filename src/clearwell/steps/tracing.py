"""Follows rows through a step that gives back a new table, and accounts for the difference."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from clearwell.common.errors import DataError
from clearwell.model.scope import Scope, findings
from clearwell.model.step import FILTERED_OUT
from clearwell.tables.identity import ID, IDENTITY, IDENTITY_SCHEMA, with_identity
from clearwell.tables.names import column
from clearwell.tables.whole import WholeTable


def trace(
    before: WholeTable, ids: pl.Series, scope: Scope, reported: pl.Series | None = None
) -> pl.DataFrame:
    """Give the identity of each output row, given the input id that it came from, or null.

    Input rows that became nothing are filtered, unless they were `reported` as taken out already.
    """
    known = before.lazy().select(IDENTITY).collect()
    if ids.equals(known[ID]):
        return known
    numbered = known.select(ID).with_row_index("at")
    places = ids.to_frame(ID).join(numbered, on=ID, how="left", maintain_order="left")["at"]
    return trace_places(known, places, scope, reported)


def trace_places(
    known: pl.DataFrame, places: pl.Series, scope: Scope, reported: pl.Series | None = None
) -> pl.DataFrame:
    """As `trace`, given the identity of the input rows and each output row's place among them.

    The first row from an input row keeps its id, and later ones only its origin.
    """
    is_gone = pl.repeat(True, known.height, eager=True).scatter(places.drop_nulls(), False)
    gone = known.filter(is_gone)
    traced = known.select(pl.all().gather(places))
    if len(places) > known.height - gone.height:
        added = (places.is_null() | ~places.is_first_distinct()).arg_true()
        traced = traced.with_columns(traced[ID].scatter(added, scope.new_ids(len(added))))
    if reported is not None:
        gone = gone.filter(~pl.col(ID).is_in(reported.implode()))
    scope.record(findings(gone, FILTERED_OUT, kind="filtered"))
    return traced


def by_key(
    step: str, before: WholeTable, after: Iterable[pl.DataFrame], key: Sequence[str], scope: Scope
) -> Iterator[pl.DataFrame]:
    """`after` with the identity of the input rows that have the same key. Renumbers with no key."""
    if not key:
        yield from scope.renumber(after)
        return
    result = scope.spool(after)
    if lost := [name for name in key if name not in result.schema]:
        raise DataError(f"Step {step} has the key {lost[0]!r}, and its result has no such column.")
    keys = before.lazy().select(*map(column, key), ID).collect()
    repeated = keys.filter(keys.drop(ID).is_duplicated())
    if not repeated.is_empty():
        shown = scope.cell(", ".join(key), str(repeated.drop(ID).row(0)))
        raise DataError(
            f"Step {step} cannot follow rows by the key {list(key)}: its input has "
            f"{shown} twice. Remove duplicates first, or leave out key=."
        )
    wanted = result.lazy().select(
        column(name).cast(keys.schema[name], strict=False) for name in key
    )
    ids = wanted.join(keys.lazy(), on=key, how="left", nulls_equal=True, maintain_order="left")
    identity = trace(before, ids.select(ID).collect()[ID], scope).cast(IDENTITY_SCHEMA)
    start = 0
    for batch in result:
        yield with_identity(batch, identity.slice(start, batch.height))
        start += batch.height
