"""`lookup`: adds the columns of another table's matching row."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl

from clearwell.common import settings
from clearwell.common.errors import DataError, DefinitionError
from clearwell.common.events import ErrorPolicy
from clearwell.common.options import (
    NamedColumn,
    column_name,
    listed,
    named_options,
    policy,
)
from clearwell.model.scope import Scope, findings
from clearwell.model.step import Columns, LocalStep, Step, Transform, WholeStep
from clearwell.tables.identity import ID, IDENTITY, LINE, SOURCE, data_columns, place
from clearwell.tables.names import column
from clearwell.tables.schema import type_name
from clearwell.tables.spill import Spilt, gathered, reread, spill_in
from clearwell.tables.values import joined_text
from clearwell.tables.whole import WholeTable, size_of

_MATCH = "__clearwell_match"
_BATCH = "__clearwell_batch"

Pairs = str | NamedColumn | Sequence[str | NamedColumn] | Mapping[str, str]
"""A column, a list of columns, or a dict from one name to another."""


class Lookup(LocalStep):
    """A left join that keeps count. It streams, if the other table fits in memory."""

    keeps_values = True

    def __init__(
        self,
        table: str,
        on: Any,
        columns: Any,
        prefix: str,
        many: bool,
        on_error: str | None,
        required: bool,
    ) -> None:
        self.table = table
        self.name = f"lookup({table})"
        self.extra_sources = [table]
        self.on = _pairs(on)
        self.wanted = None if columns is None else _pairs(columns)
        self.prefix = prefix
        self.many = many
        self.policy = policy(on_error)
        self.required = required
        if on_error and not required:
            raise DefinitionError(f"{self.name} has both required=False and on_error. Choose one.")
        if self.wanted and len(set(self.wanted.values())) < len(self.wanted):
            raise DefinitionError(
                f"{self.name} gives two columns one name, in columns={columns!r}."
            )
        if not self.on:
            raise DefinitionError(f"{self.name} needs the columns to match, as on='id'.")

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        self.require(self.on, columns)
        theirs = tables.get(self.table)
        if theirs is None:
            return None
        self.require([*self.on.values(), *(self.wanted or ())], theirs, f"table {self.table!r}")
        added = list(self._added(theirs).values())
        if taken := [name for name in added if name in columns]:
            raise DefinitionError(
                f"Step {self.name} would overwrite the column {taken[0]!r}. "
                "Give it a prefix=, or choose and rename with columns={'theirs': 'ours'}."
            )
        return [*columns, *added]

    def _added(self, theirs: list[str]) -> dict[str, str]:
        wanted = self.wanted
        if wanted is None:
            wanted = {name: name for name in theirs if name not in self.on.values()}
        return {name: self.prefix + new for name, new in wanted.items()}

    def for_tables(self, table_of: Callable[[str], WholeTable]) -> Step:
        """Choose between holding the other table in memory and joining on disk, by its size."""
        table = table_of(self.table)
        used = {*self.on.values(), *self._added(data_columns(table.schema)), SOURCE, LINE}
        sample = next(table.select(*map(column, used)))
        size = size_of(sample) * table.height // max(sample.height, 1)
        if size <= settings.SPOOL_BYTES:
            return self
        return _LookupOnDisk(self, 4 * size // settings.SPOOL_BYTES)

    @contextmanager
    def open(self, scope: Scope) -> Iterator[Transform]:
        other: pl.DataFrame | None = None

        def transform(batch: pl.DataFrame) -> pl.DataFrame:
            nonlocal other
            if other is None:
                table = scope.table(self.table)
                columns = self.other_columns(batch.schema, table.schema)
                other = self.indexed(table.lazy().select(columns).collect())
            # A large table is cut down first, or each batch's join would hash all of it again.
            is_small = other.height <= batch.height
            return self.join(
                batch, other if is_small else _with_hashes(other, self.hashes(batch)), scope
            )

        yield transform

    def other_columns(self, ours: pl.Schema, theirs: pl.Schema) -> list[pl.Expr]:
        """Select what is needed of the other table, with its keys named and typed as ours."""
        keys = [self._key(name, ours[name], theirs[other]) for name, other in self.on.items()]
        added = self._added(data_columns(theirs))
        renamed = (column(name).alias(new) for name, new in added.items())
        return [*keys, *renamed, pl.col(SOURCE), pl.col(LINE)]

    def indexed(self, other: pl.DataFrame) -> pl.DataFrame:
        """Check rows of the other table for repeated keys, and sort them by their keys' hashes."""
        other = other.drop_nulls(list(self.on))
        if not self.many and other.select(list(self.on)).is_duplicated().any():
            values = [name for name in other.columns if name not in (SOURCE, LINE)]
            other = other.unique(values, keep="first", maintain_order=True)
            self._refuse_repeats(other)
        other = other.drop(SOURCE, LINE).with_columns(self.hashes(other))
        return other.sort(_MATCH, maintain_order=True)

    def hashes(self, rows: pl.DataFrame) -> pl.Series:
        """Hash each row's key."""
        return pl.DataFrame([rows[name] for name in self.on]).hash_rows().alias(_MATCH)

    def _key(self, name: str, ours: pl.DataType, theirs: pl.DataType) -> pl.Expr:
        key = column(self.on[name])
        if ours != theirs and pl.Null not in (ours, theirs):
            text_of_integers = ours.is_integer() and theirs == pl.String
            if not (text_of_integers or (ours.is_numeric() and theirs.is_numeric())):
                raise DefinitionError(
                    f"Step {self.name} matches {name!r} ({type_name(ours)}) with "
                    f"{self.on[name]!r} ({type_name(theirs)}). Declare both with one type first."
                )
            # A key that our type cannot hold exactly matches none of ours.
            converted = (key.str.strip_chars() if text_of_integers else key).cast(
                ours, strict=False
            )
            key = converted if text_of_integers else pl.when(converted == key).then(converted)
        return key.cast(ours, strict=False).alias(name)

    def _refuse_repeats(self, other: pl.DataFrame) -> None:
        repeats = other.filter(other.select(list(self.on)).is_duplicated())
        if repeats.is_empty():
            return
        pair = repeats.join(repeats.head(1), on=list(self.on), how="semi").head(2)
        places = " and ".join(place(*origin) for origin in pair.select(SOURCE, LINE).iter_rows())
        key = ", ".join(map(str, pair.select(list(self.on)).row(0)))
        raise DataError(
            f"Step {self.name} would multiply rows: {places} both have the key {key}. "
            "Remove one of them, or pass many=True."
        )

    def join(self, batch: pl.DataFrame, other: pl.DataFrame, scope: Scope) -> pl.DataFrame:
        """Join `batch` to the `indexed` rows that could match it, and report the unmatched."""
        order = "left_right" if self.many else "left"
        joined = batch.join(other, on=list(self.on), how="left", maintain_order=order)  # type: ignore[arg-type]
        if joined.height > batch.height:
            copies = (~joined[ID].is_first_distinct()).arg_true()
            joined = joined.with_columns(joined[ID].scatter(copies, scope.new_ids(len(copies))))
        unmatched = joined[_MATCH].is_null()
        if self.required and unmatched.any():
            rows, names = joined.filter(unmatched), list(self.on)
            found = findings(
                rows, f"is not in {self.table}", ", ".join(names), joined_text(rows, names)
            )
            joined = joined.filter(~unmatched) if scope.judge(found, self.policy) else joined
        names = [name for name in data_columns(joined.columns) if name != _MATCH]
        return pl.DataFrame([joined[name] for name in (*names, *IDENTITY)])


class _LookupOnDisk(WholeStep):
    """The same join for a table that does not fit in memory.

    Both sides are split by the hashes of their keys. Each partition of the other table is then read
    once, to set aside for each batch the rows that could match it.
    """

    keeps_values = True

    def __init__(self, step: Lookup, partitions: int) -> None:
        self.name, self.extra_sources = step.name, step.extra_sources
        self._step, self._partitions = step, partitions

    def apply(self, table: WholeTable, scope: Scope) -> Iterator[pl.DataFrame]:
        step, other = self._step, scope.table(self._step.table)
        columns = step.other_columns(table.schema, other.schema)
        no_rows = step.indexed(pl.DataFrame(schema=other.schema).select(columns))
        count, stretch_rows = self._partitions, 2 * other.height // self._partitions
        with spill_in(scope.scratch) as spill:
            wanted = [
                spill.put(step.hashes(keys).unique().to_frame().with_columns(_batch(number)))
                for number, keys in enumerate(table.select(*map(column, step.on)))
            ]
            hashed = (rows.with_columns(step.hashes(rows)) for rows in other.select(*columns))
            theirs, ours = (
                spill.partition(frames, pl.col(_MATCH) % count, count, stretch_rows)
                for frames in (gathered(hashed), reread(wanted))
            )
            found = gathered(self._candidates(theirs, ours))
            by_batch = spill.partition(found, pl.col(_BATCH), len(wanted), stretch_rows)
            for batch, pieces in zip(table, by_batch, strict=True):
                candidates = (piece.read().drop(_BATCH) for piece in pieces)
                yield step.join(batch, pl.concat([no_rows, *candidates]), scope)

    def _candidates(
        self, theirs: Iterable[list[Spilt]], ours: Iterable[list[Spilt]]
    ) -> Iterator[pl.DataFrame]:
        """Yield the other table's rows, once for each batch that has the hash of their key."""
        for their_pieces, our_pieces in zip(theirs, ours, strict=True):
            if not their_pieces:
                continue
            rows = self._step.indexed(pl.concat(map(Spilt.read, their_pieces)).drop(_MATCH))
            for wanted in reread(our_pieces):
                start = rows[_MATCH].search_sorted(wanted[_MATCH], "left").cast(pl.Int64)
                end = rows[_MATCH].search_sorted(wanted[_MATCH], "right").cast(pl.Int64)
                spans = wanted.select(_BATCH, start=start, end=end).filter(end > start)
                # Many batches may want the same rows, so take about one partition's worth at once.
                taken = (pl.col("end") - pl.col("start")).cum_sum() // max(rows.height, 1)
                for _, some in spans.group_by(taken.alias("turn"), maintain_order=True):
                    places = some.select(_BATCH, at=pl.int_ranges("start", "end")).explode("at")
                    yield rows[places["at"]].with_columns(places[_BATCH])


def _batch(number: int) -> pl.Expr:
    return pl.lit(number, pl.Int64).alias(_BATCH)


def _with_hashes(indexed: pl.DataFrame, hashes: pl.Series) -> pl.DataFrame:
    """Select the rows whose keys have one of these hashes."""
    wanted = hashes.unique()
    start, end = (indexed[_MATCH].search_sorted(wanted, side) for side in ("left", "right"))
    return indexed[pl.int_ranges(start, end, eager=True).explode().drop_nulls()]


def _pairs(names: Any) -> dict[str, str]:
    if isinstance(names, Mapping):
        return {column_name(left): column_name(right) for left, right in names.items()}
    return {column_name(name): column_name(name) for name in listed(names)}


@named_options
def lookup(
    table: str,
    on: Pairs,
    columns: Pairs | None = None,
    *,
    prefix: str = "",
    many: bool = False,
    on_error: ErrorPolicy | None = None,
    required: bool = True,
) -> Step:
    """Add the columns of the row of `table` that has the same key.

    A row with no match, as one with a null key is, falls under the error policy. Under `warn` it
    goes on with nulls.

    Args:
        table: The name of a source or of an earlier phase. It may be larger than memory.
        on: The columns to match: a name, a list of names, or a dict from this table's names to the
            other's.
        columns: The columns to add: a list, or a dict from the other table's names to new ones. By
            default, all but the key are added.
        prefix: Text to put before the name of each added column.
        many: Whether to give a row for each match. If not, a key that `table` has twice fails the
            run.
        on_error: The error policy for rows with no match, in place of the phase's.
        required: If False, a row with no match goes on with nulls and no event, as in a left join.
    """
    return Lookup(getattr(table, "name", table), on, columns, prefix, many, on_error, required)
