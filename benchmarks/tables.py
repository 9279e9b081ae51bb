"""Seeded tables of awkward shapes, each of about the same weight. All start with an `id`."""

from collections.abc import Callable

import numpy as np
import polars as pl

from benchmarks.trips import trips_file

_LATIN = ["invoice", "late", "paid, in part", 'a "rush" order', "see note", "warehouse", "the"]
_OTHER = ["Straße", "São Paulo", "Київ", "東京都", "القاهرة", "naïve", "🚕", "Ελλάδα"]


def shape(name: str, size: Callable[[int], int]) -> pl.DataFrame:
    """The table of this shape. `size` scales its count of rows."""
    rows, make = _SHAPES[name]
    table = pl.DataFrame(make(np.random.default_rng(7), size(rows)))
    return table.select(pl.int_range(pl.len()).alias("id"), pl.all())


def _text(random: np.random.Generator, rows: int, words: list[str], count: int) -> pl.Series:
    picked = pl.Series(words).gather(random.integers(0, len(words), rows * count))
    return picked.reshape((rows, count)).arr.join(" ") + pl.int_range(rows, eager=True).cast(str)


def _mixed(random: np.random.Generator, rows: int, width: int) -> dict[str, pl.Series]:
    kinds = (
        lambda: pl.Series(random.integers(0, 100_000, rows)),
        lambda: pl.Series(np.round(random.random(rows) * 1000, 2)),
        lambda: pl.Series(_LATIN).gather(random.integers(0, 2, rows)),
    )
    return {f"c{at}": kinds[at % 3]() for at in range(width)}


def _mostly_null(random: np.random.Generator, rows: int) -> dict[str, pl.Series]:
    columns = _mixed(random, rows, 60).items()
    return {name: each.set(pl.Series(random.random(rows) < 0.9), None) for name, each in columns}


def _nested(random: np.random.Generator, rows: int) -> dict[str, pl.Series]:
    inner = pl.DataFrame(_mixed(random, rows, 3))
    place = inner.with_columns(city=_text(random, rows, _OTHER, 1)).to_struct()
    tags = _text(random, rows, _LATIN[:2], 3).str.split(" ")
    return {**_mixed(random, rows, 6), "owner": inner.with_columns(place=place).to_struct()} | {
        "tags": tags
    }


_SHAPES = {
    "trips": (150_000, lambda _, rows: pl.read_csv(trips_file(rows, bad=0)).drop("ehail_fee")),
    "500 columns": (5_000, lambda random, rows: _mixed(random, rows, 499)),
    "long text": (10_000, lambda random, rows: {"body": _text(random, rows, _LATIN, 300)}),
    "mostly null": (75_000, _mostly_null),
    "non-ASCII": (
        150_000,
        lambda random, rows: {f"c{at}": _text(random, rows, _OTHER, 3) for at in range(5)},
    ),
    "nested": (100_000, _nested),
}
