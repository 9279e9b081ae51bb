"""Gives the right values for the Parquet types that Polars reads wrongly, or not at all."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from clearwell.common.errors import missing_extra
from clearwell.connectors import SourceError
from clearwell.connectors.files.parquet.footer import Kind
from clearwell.tables import json
from clearwell.tables.names import column

NEED_PYARROW = frozenset({"wide decimal", "interval"})
_UUID_GROUPS = "^(.{8})(.{4})(.{4})(.{4})"


def int96_schema(
    scan: Callable[..., pl.LazyFrame], columns: dict[str, list[Kind]], origin: str
) -> pl.Schema | None:
    """Return the schema to ask for, if the file has the INT96 timestamps of Hive and Spark.

    Nanoseconds hold only the years 1677 to 2262, and microseconds would cut nanoseconds off. So
    each such timestamp is looked at first, to see which of the two loses nothing.
    """
    names = [name for name, kinds in columns.items() if "int96" in kinds]
    if not names:
        return None
    schema = scan().collect_schema()

    def choose(name: str, values: pl.Expr, dtype: pl.Datetime, in_map: bool) -> pl.Datetime:
        nanoseconds = values.to_physical()
        is_clipped = nanoseconds == 2**63 - 1  # what Polars gives for a time out of range
        looks = scan().select(
            too_far=is_clipped.any(), too_fine=(~is_clipped & (nanoseconds % 1000 != 0)).any()
        )
        too_far, too_fine = looks.collect(engine="streaming").row(0)
        if not (too_fine or in_map):  # in a map, Polars reads only nanoseconds
            return pl.Datetime("us", dtype.time_zone)
        if too_far:
            raise SourceError(
                f"{origin} has INT96 timestamps outside the years 1677 to 2262 in {name!r}, which "
                "cannot be read inside a map, or beside nanoseconds. Have them written in "
                "microseconds.",
                code="unsupported_type",
            )
        return dtype

    for name in names:
        schema[name] = _retyped(
            column(name), schema[name], iter(columns[name]), partial(choose, name)
        )
    return schema


def _retyped(
    values: pl.Expr,
    dtype: Any,
    kinds: Iterator[Kind],
    choose: Callable[..., Any],
    in_map: bool = False,
) -> Any:
    """Return `dtype` with the type that `choose` picks for each INT96 timestamp in it."""
    if isinstance(dtype, pl.Struct):
        return pl.Struct(
            {
                field.name: _retyped(
                    values.struct.field(field.name), field.dtype, kinds, choose, in_map
                )
                for field in dtype.fields
            }
        )
    if isinstance(dtype, pl.Map):
        _retyped(values.map.entries(), _entries(dtype), kinds, choose, in_map=True)
        return dtype
    if isinstance(dtype, pl.List):
        return pl.List(_retyped(values.explode(), dtype.inner, kinds, choose, in_map))
    is_int96 = next(kinds, None) == "int96" and dtype == pl.Datetime and dtype.time_unit == "ns"
    return choose(values, dtype, in_map) if is_int96 else dtype


def _entries(dtype: pl.Map) -> pl.List:
    return pl.List(pl.Struct({"key": dtype.key, "value": dtype.value}))


def decoded(rows: pl.DataFrame, columns: dict[str, list[Kind]]) -> pl.DataFrame:
    """Turn the UUIDs, enums and JSON that Polars gives as bytes into their usual text."""
    fixed = []
    for name, kinds in columns.items():
        if kinds == ["json"] and rows.schema[name] in (pl.Binary, pl.String):
            fixed.append(rows[name].cast(pl.String).ext.to(json.JSON))
        elif {"uuid", "enum", "json"}.intersection(kinds):
            values = rows[name].to_frame("values")
            text = _as_text(pl.col("values"), rows.schema[name], iter(kinds))
            fixed.append(values.select(text).to_series().alias(name))
    return rows.with_columns(fixed) if fixed else rows


def _as_text(values: pl.Expr, dtype: Any, kinds: Iterator[Kind]) -> pl.Expr:
    if isinstance(dtype, pl.Struct):
        fields = [
            _as_text(values.struct.field(field.name), field.dtype, kinds).alias(field.name)
            for field in dtype.fields
        ]
        return pl.when(values.is_not_null()).then(pl.struct(fields))
    if isinstance(dtype, pl.Map):
        return _as_text(values.map.entries(), _entries(dtype), kinds).list.to_map()
    if isinstance(dtype, pl.List):
        return values.list.eval(_as_text(pl.element(), dtype.inner, kinds))
    kind = next(kinds, "plain")
    if dtype != pl.Binary or kind == "plain":
        return values
    if kind == "uuid":
        return values.bin.encode("hex").str.replace(_UUID_GROUPS, "${1}-${2}-${3}-${4}-")
    return values.cast(pl.String)


def read_with_pyarrow(
    path: Path, origin: str, columns: dict[str, list[Kind]], batch_rows: Sequence[int]
) -> Iterator[pl.DataFrame]:
    """Yield the rows of a file, a page at a time. Wide decimals and intervals become exact text.

    Args:
        path: The file.
        origin: What messages call it.
        columns: The kinds in each column.
        batch_rows: For each row group, how many of its rows make a batch.
    """
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        purpose = f"{origin} has intervals, or decimals of over 38 digits. Reading them"
        raise missing_extra("parquet", purpose) from None
    special = {name: kinds for name, kinds in columns.items() if NEED_PYARROW.intersection(kinds)}
    try:
        with pq.ParquetFile(
            path,
            buffer_size=1 << 20,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            arrow_extensions_enabled=False,
        ) as file:
            # Any way that starts from Python's values imports pandas, which takes 50 MB.
            schema = file.schema_arrow
            empty = pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema=schema)
            yield _frame(empty, special, origin)
            for group, size in enumerate(batch_rows):
                for batch in file.iter_batches(size, row_groups=[group], use_threads=False):
                    yield _frame(batch, special, origin)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(str(error)) from None


def _frame(batch: Any, special: dict[str, list[Kind]], origin: str) -> pl.DataFrame:
    import pyarrow as pa

    columns = []
    for name, values in zip(batch.schema.names, batch.columns, strict=True):
        if name not in special:
            values = values.storage if isinstance(values, pa.ExtensionArray) else values
            columns.append(pl.Series(name, values))
        elif pa.types.is_nested(values.type) and "interval" in special[name]:
            raise SourceError(
                f"{origin} has intervals inside the nested column {name!r}, which cannot be read. "
                "Have them written as text.",
                code="unsupported_type",
            )
        elif pa.types.is_nested(values.type):
            columns.append(json.encode(name, values.to_pylist()))
        else:
            spell = _interval_text if special[name] == ["interval"] else _decimal_text
            texts = [None if value is None else spell(value) for value in values.to_pylist()]
            columns.append(pl.Series(name, texts, pl.String))
    return pl.DataFrame(columns)


def _decimal_text(value: Any) -> str:
    text = format(value, "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def _interval_text(value: bytes) -> str:
    """Spell in ISO 8601 the months, days and milliseconds that Parquet stores."""
    months, days, milliseconds = (int.from_bytes(value[at : at + 4], "little") for at in (0, 4, 8))
    return f"P{months}M{days}DT{milliseconds // 1000}.{milliseconds % 1000:03}S"
