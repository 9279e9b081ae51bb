"""One schema for batches that disagree, widened so that no value is lost."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from clearwell.tables import json
from clearwell.tables.identity import IDENTITY, data_columns
from clearwell.tables.json import JSON
from clearwell.tables.values import DECIMAL_DIGITS, EXACT_IN_FLOAT, to_values


@dataclass
class _Seen:
    """What one column has held so far."""

    first: pl.DataType
    dtypes: list[pl.DataType] = field(default_factory=list)  # of the batches that had values
    largest: int = 0  # magnitude, among its integers and decimals

    def dtype(self) -> pl.DataType:
        dtypes = self.dtypes
        if len(dtypes) < 2:
            return dtypes[0] if dtypes else self.first
        if all(dtype.is_integer() for dtype in dtypes) and self.largest < 2**63:
            return pl.Int64()
        if all(dtype.is_integer() or dtype.is_decimal() for dtype in dtypes):
            scale = max(getattr(dtype, "scale", 0) for dtype in dtypes)
            if self.largest < 10 ** (DECIMAL_DIGITS - scale):
                return pl.Decimal(DECIMAL_DIGITS, scale)
        elif all(dtype.is_integer() or dtype.is_float() for dtype in dtypes):
            if self.largest <= EXACT_IN_FLOAT:
                return pl.Float64()
        elif all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in dtypes):
            return pl.String()
        elif all(dtype == pl.Datetime for dtype in dtypes):
            return _common_datetime(dtypes)
        return JSON


def _common_datetime(dtypes: list[Any]) -> pl.DataType:
    zones = {dtype.time_zone for dtype in dtypes}
    if len(zones) > 1 and None in zones:
        return JSON
    zone = zones.pop() if len(zones) == 1 else "UTC"
    return pl.Datetime("ns" if any(dtype.time_unit == "ns" for dtype in dtypes) else "us", zone)


class SchemaUnion:
    """Gathers the schema that fits every batch shown to it. Columns keep first-seen order."""

    def __init__(self) -> None:
        self._columns: dict[str, _Seen] = {}
        self._has_rows = False

    def add(self, batch: pl.DataFrame) -> None:
        """Widen the schema to fit `batch`."""
        # An empty batch only stands in for the schema until there are rows to go by.
        if batch.is_empty() and self._columns:
            return
        if not self._has_rows:
            self._columns.clear()
            self._has_rows = not batch.is_empty()
        for values in batch.get_columns():
            dtype = values.dtype
            seen = self._columns.setdefault(values.name, _Seen(dtype))
            if values.null_count() == len(values):
                continue
            if dtype not in seen.dtypes:
                seen.dtypes.append(dtype)
            if dtype.is_integer() or dtype.is_decimal():
                ends = (abs(int(end)) for end in (values.min(), values.max()))  # type: ignore[arg-type]
                seen.largest = max(seen.largest, *ends)

    @property
    def schema(self) -> pl.Schema:
        """The schema so far, with the identity columns last."""
        names = data_columns(self._columns) + [name for name in IDENTITY if name in self._columns]
        return pl.Schema({name: self._columns[name].dtype() for name in names})


def witness(batch: pl.DataFrame) -> pl.DataFrame:
    """Two rows, or none, from which a `SchemaUnion` learns just what it would from `batch`."""
    if batch.is_empty():
        return batch.clear()
    columns = []
    for values in batch.get_columns():
        present = values.drop_nulls()
        if present.is_empty():
            columns.append(values.clear(2))
        elif values.dtype.is_integer() or values.dtype.is_decimal():
            columns.append(pl.Series(values.name, [present.min(), present.max()], values.dtype))
        else:
            columns.append(present.gather([0, 0]))
    # By way of bytes, since two texts would otherwise keep all of their column's alive.
    return pl.DataFrame.deserialize(pl.DataFrame(columns).serialize())


def conform(batch: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """`batch` in a schema that a `SchemaUnion` found for it."""
    if batch.schema == schema:
        return batch
    present = {values.name: values for values in batch.get_columns()}
    columns = []
    for name, dtype in schema.items():
        values = present.get(name)
        if values is None or values.null_count() == len(values):
            values = pl.Series(name, dtype=dtype).clear(batch.height)
        elif values.dtype != dtype:
            values = json.encode(name, to_values(values)) if dtype == JSON else values.cast(dtype)
        columns.append(values)
    return pl.DataFrame(columns)


def type_name(dtype: pl.DataType) -> str:
    """A short name for a column's type, for people."""
    if isinstance(dtype, pl.Datetime):
        return f"datetime {dtype.time_zone}" if dtype.time_zone else "datetime"
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision},{dtype.scale})"
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "float"
    if dtype == JSON:
        return "json"
    return "text" if dtype == pl.String else dtype.base_type().__name__.lower()


def concat(batches: list[pl.DataFrame]) -> pl.DataFrame:
    """One frame of `batches`, whose schemas may differ."""
    if len(batches) == 1:
        return batches[0]
    union = SchemaUnion()
    for batch in batches:
        union.add(batch)
    schema = union.schema
    return pl.concat([conform(batch, schema) for batch in batches])
