"""Finds the keys in which two tables differ, by checksums over ranges of keys.

Each row is reduced to its key and a 64-bit hash of its values, in a spelling that does not depend
on the database. Only the ranges whose checksums differ are then compared key by key.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import msgspec
import polars as pl

from clearwell.tables.json import JSON
from clearwell.tables.values import joined_text, to_text
from clearwell.tables.whole import Spool

FAULTS = ("missing", "different", "extra")

_RANGES = 1024
_ROWS_COMPARED_AT_ONCE = 1_000_000
_DIGEST = pl.Schema({"key": pl.String(), "hash": pl.UInt64()})
# The hashes' sum wraps round, so it does not depend on the order of the rows.
_CHECKSUM = (pl.len().cast(pl.Int64).alias("rows"), pl.col("hash").sum())


class RowDigests:
    """The key and the hash of each row of one table, kept on disk if they are many.

    Args:
        schema: The source's columns, whose types say which values count as equal.
        key: The columns that identify a row. With none, its hash does.
        scratch: A private folder.
    """

    def __init__(self, schema: pl.Schema, key: Sequence[str], scratch: Path) -> None:
        self._schema, self._key = schema, key
        self.spool = Spool(scratch)
        self.spool.add(pl.DataFrame(schema=_DIGEST))

    @property
    def rows(self) -> int:
        """How many rows it has been given."""
        return self.spool.height

    def add(self, batch: pl.DataFrame) -> None:
        """Take in some rows, which have the schema's columns in types of their own."""
        if batch.is_empty():
            return
        texts = pl.DataFrame(
            _spelt(batch[name], dtype).alias(name) for name, dtype in self._schema.items()
        )
        hashes = texts.hash_rows()
        keys = joined_text(texts, self._key)
        keys = hashes.cast(pl.String) if keys is None else keys.fill_null("")
        self.spool.add(pl.DataFrame({"key": keys, "hash": hashes}))

    def discard(self) -> None:
        """Free the memory and the disk that it takes."""
        self.spool.discard()


def differences(expected: RowDigests, found: RowDigests) -> Iterator[pl.DataFrame]:
    """Yield the keys that differ, each with its `fault` and the count of `rows` that have it."""
    sample = [
        batch["key"].gather_every(max(1, (expected.rows + found.rows) // _RANGES))
        for side in (expected, found)
        for batch in side.spool
    ]
    bounds = pl.concat(sample).unique().sort()

    def in_ranges(side: RowDigests) -> Iterator[pl.DataFrame]:
        for batch in side.spool:
            yield batch.with_columns(range=bounds.search_sorted(batch["key"]))

    def checksums(side: RowDigests) -> pl.DataFrame:
        sums = pl.concat(batch.group_by("range").agg(*_CHECKSUM) for batch in in_ranges(side))
        return sums.group_by("range").sum()

    if bounds.is_empty():
        return
    unequal = _unequal(checksums(expected), checksums(found), "range")
    turn = (pl.col("rows") + pl.col("rows_found")).cum_sum() // _ROWS_COMPARED_AT_ONCE
    for _, ranges in unequal.group_by(turn.alias("turn"), maintain_order=True):
        is_wanted = pl.col("range").is_in(ranges["range"].implode())
        by_key = [
            pl.concat(batch.filter(is_wanted) for batch in in_ranges(side))
            .group_by("key")
            .agg(*_CHECKSUM)
            for side in (expected, found)
        ]
        lacking = pl.col("rows") - pl.col("rows_found")
        yield _unequal(by_key[0], by_key[1], "key").select(
            "key",
            fault=pl.when(lacking > 0)
            .then(pl.lit("missing"))
            .when(lacking < 0)
            .then(pl.lit("extra"))
            .otherwise(pl.lit("different")),
            rows=lacking.abs().clip(1),
        )


def _unequal(expected: pl.DataFrame, found: pl.DataFrame, by: str) -> pl.DataFrame:
    both = expected.join(found, on=by, how="full", coalesce=True, suffix="_found").fill_null(0)
    differs = (pl.col("rows") != pl.col("rows_found")) | (pl.col("hash") != pl.col("hash_found"))
    return both.filter(differs).sort(by)


def _spelt(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Write values as text that is the same in every type that a column of `dtype` is stored in."""
    if dtype == JSON:  # a database may sort an object's keys, and respell its numbers
        text = values.ext.storage() if values.dtype == JSON else to_text(values)
        return pl.Series([cell and _plain_json(cell) for cell in text], dtype=pl.String)
    if dtype == pl.Float32 and values.dtype == pl.Float32:
        values = values.cast(pl.Float64)
    if dtype.is_numeric() or dtype == pl.Boolean:
        text = to_text(values.cast(pl.Int8) if values.dtype == pl.Boolean else values)
        if values.dtype.is_integer():
            return text
        return text.str.replace(r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$", "${1}${2}").replace("-0", "0")
    text = to_text(values)
    return text.str.strip_suffix(" 00:00:00") if dtype == pl.Date else text


def _exact_number(text: str) -> object:
    number = Decimal(text)
    sign, digits, exponent = number.as_tuple()
    assert isinstance(exponent, int)
    if exponent < 400 and number == number.to_integral_value():
        return int(number)
    kept = "".join(map(str, digits)).rstrip("0")
    return msgspec.Raw(f"{'-' if sign else ''}{kept}e{exponent + len(digits) - len(kept)}")


_decode = msgspec.json.Decoder(float_hook=_exact_number).decode
_encode = msgspec.json.Encoder(order="sorted").encode


def _plain_json(text: str) -> str:
    try:
        return _encode(_decode(text)).decode()
    except (msgspec.DecodeError, RecursionError):
        return text
