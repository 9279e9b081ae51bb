"""Finds the rows that share a key, in a table of any size.

Keys that do not fit in memory together are dealt by their hash into piles on disk, so that equal
keys meet in one pile. What is found there is dealt again, to be met in the table's order.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Literal

import polars as pl

from clearwell.tables.identity import LINE, SOURCE, numbers
from clearwell.tables.spill import Spill, Spilt, gathered, reread, spill_in, stretches
from clearwell.tables.whole import WholeTable

Keep = Literal["first", "last"] | None
"""Which row of those that share a key is not a repeat. With None, all are."""

_AT, _HASH, _TWIN = "at", "hash", "twin"
_KEYS = pl.col(r"^key_\d+$")
_FOUND = pl.Schema({_AT: pl.Int64(), _TWIN: pl.String()})


class Repeats:
    """A table's repeats, to be met as it is read in order."""

    def __init__(self, found: Iterator[pl.DataFrame]) -> None:
        self._found = (each for each in found if each.height)
        self._ahead = next(self._found, pl.DataFrame(schema=_FOUND))
        self._start = 0
        self.exist = not self._ahead.is_empty()

    def twins(self, height: int) -> pl.Series:
        """For each of the next `height` rows, where a row with its key came from, or null."""
        start, self._start = self._start, self._start + height
        while self._ahead.height and self._ahead[_AT][-1] < self._start:
            if (more := next(self._found, None)) is None:
                break
            self._ahead = pl.concat([self._ahead, more])
        count = self._ahead[_AT].search_sorted(self._start)
        found, self._ahead = self._ahead[:count], self._ahead[count:]
        places = found[_AT].clear(height).scatter(found[_AT] - start, numbers(0, count))
        return found[_TWIN].gather(places)


@contextmanager
def find_repeats(
    table: WholeTable, key: Sequence[pl.Expr], keep: Keep, scratch: Path, memory: int | None = None
) -> Iterator[Repeats]:
    """The rows whose key another has too. Nulls are equal to each other.

    A repeat's twin is the row that is kept, or else the first with its key, whose twin is the last.
    `memory` is as for a `Spool`.
    """
    with spill_in(scratch) as spill:
        yield Repeats(_found(table, key, keep, spill, memory))


def _found(
    table: WholeTable, key: Sequence[pl.Expr], keep: Keep, spill: Spill, memory: int | None
) -> Iterator[pl.DataFrame]:
    stretched = stretches(_keys(table, key), table.height, memory)
    for first, is_last in islice(stretched, 1):
        if is_last:
            yield _in_order(_search([first], [first], keep))
            return
        rows = first.height
        count = table.height * 5 // (rows * 4) + 1  # with room to spare
        keys = chain(iter([first]), (keys for keys, _ in stretched))
        del first
        found = chain.from_iterable(
            _search(reread(pile), reread(pile[::-1]), keep)
            for pile in spill.partition(keys, pl.col(_HASH) % count, count, rows)
        )
        window = pl.col(_AT) * count // table.height
        for pieces in filter(None, spill.partition(gathered(found, memory), window, count, rows)):
            yield _in_order(map(Spilt.read, pieces))


def _keys(table: WholeTable, key: Sequence[pl.Expr]) -> Iterator[pl.DataFrame]:
    named = [each.alias(f"key_{index}") for index, each in enumerate(key)]
    start = 0
    for keys in table.select(*named, SOURCE, LINE):
        at = numbers(start, keys.height).alias(_AT)
        yield keys.with_columns(at, pl.struct(_KEYS).hash().alias(_HASH))
        start += keys.height


def _search(
    from_start: Iterable[pl.DataFrame], from_end: Iterable[pl.DataFrame], keep: Keep
) -> Iterator[pl.DataFrame]:
    if keep != "last":
        yield from _later_ones(from_start)
    if keep != "first":
        yield from _later_ones(keys.sort(_AT, descending=True) for keys in from_end)


def _later_ones(in_turn: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Each row that comes after the first with its key."""
    earlier: list[pl.LazyFrame] = []  # worked out only if there is a next stretch
    for stretch in in_turn:
        keys = pl.concat([*map(pl.LazyFrame.collect, earlier), stretch])
        earlier = [keys.lazy()]
        if keys[_HASH].n_unique() == keys.height:
            continue
        suspects = keys.filter(keys[_HASH].is_duplicated()).with_row_index("own")
        first = suspects.select(pl.first("own").over(suspects.select(_KEYS).columns))[:, 0]
        is_repeat = first != suspects["own"]
        repeats = suspects.select(_AT, SOURCE).filter(is_repeat)
        twins = suspects.select(SOURCE, LINE)[first.filter(is_repeat)]
        yield twins.select(repeats[_AT], _place(repeats[SOURCE]).alias(_TWIN))
        earlier = [keys.lazy().filter(~pl.col(_AT).is_in(repeats[_AT].implode()))]


def _place(own_source: pl.Series) -> pl.Expr:
    """Where a twin came from, for a message about a row of `own_source`."""
    source, line = pl.col(SOURCE), pl.col(LINE)
    file = pl.when(source.ne_missing(own_source)).then(source + " ").otherwise(pl.lit(""))
    return pl.format("{}line {}", file, line).fill_null("another row")


def _in_order(found: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """A row that was found in both directions keeps the twin from the first."""
    rows = pl.concat([pl.DataFrame(schema=_FOUND), *found]).sort(_AT, maintain_order=True)
    return rows.filter(pl.col(_AT).ne_missing(pl.col(_AT).shift()))
