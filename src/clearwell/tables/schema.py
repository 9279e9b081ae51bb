"""One schema for batches that disagree, widened so that no value is lost."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from clearwell.tables import json
from clearwell.tables.identity import IDENTITY, data_columns
from clearwell.tables.json import JSON
from clearwell.tables.values import DECIMAL_DIGITS, EXACT_IN_FLOAT, to_text, to_values


@dataclass
class _Seen:
    """What one column has held so far."""

    first: pl.DataType
    dtypes: list[pl.DataType] = field(default_factory=list)  # of the batches that had values
    largest: int = 0  # magnitude, among its integers and decimals
    fits_nanoseconds: bool = True  # whether its timestamps are within the years that those span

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
            return pl.String()
        if all(dtype.is_integer() or dtype.is_float() for dtype in dtypes):
            if self.largest <= EXACT_IN_FLOAT:
                return pl.Float64()
        elif all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in dtypes):
            return pl.String()
        elif all(dtype == pl.Datetime for dtype in dtypes):
            return _common_datetime(dtypes, self.fits_nanoseconds)
        elif set(dtypes) == {pl.Boolean(), pl.Int16()}:  # a database's flag, and its other values
            return pl.Int64()
        elif pl.String in dtypes and all(map(_is_kept_as_text, dtypes)):
            return pl.String()
        return JSON


def _is_kept_as_text(dtype: pl.DataType) -> bool:
    """Tell whether JSON would give such values back no better than text does."""
    return dtype.is_temporal() or dtype.is_decimal() or dtype in (pl.String, pl.Binary)


def _common_datetime(dtypes: list[Any], fits_nanoseconds: bool) -> pl.DataType:
    zones = {dtype.time_zone for dtype in dtypes}
    is_fine = any(dtype.time_unit == "ns" for dtype in dtypes)
    if len(zones) > 1 and None in zones:
        return JSON
    if is_fine and not fits_nanoseconds:
        return pl.String()
    return pl.Datetime("ns" if is_fine else "us", zones.pop() if len(zones) == 1 else "UTC")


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
                seen.largest = max(seen.largest, _magnitude(values))
            elif isinstance(dtype, pl.Datetime) and dtype.time_unit != "ns":
                most = 2**63 // (1000 if dtype.time_unit == "us" else 1_000_000)
                seen.fits_nanoseconds &= _magnitude(values.cast(pl.Int64)) <= most

    @property
    def schema(self) -> pl.Schema:
        """The schema so far, with the identity columns last."""
        names = data_columns(self._columns) + [name for name in IDENTITY if name in self._columns]
        return pl.Schema({name: self._columns[name].dtype() for name in names})


def _magnitude(numbers: pl.Series) -> int:
    return max(abs(int(end)) for end in (numbers.min(), numbers.max()))  # type: ignore[arg-type]


def witness(batch: pl.DataFrame) -> pl.DataFrame:
    """Pick two rows, or none, from which a `SchemaUnion` learns just what it would from `batch`."""
    if batch.is_empty():
        return batch.clear()
    columns = []
    for values in batch.get_columns():
        present = values.drop_nulls()
        if present.is_empty():
            columns.append(values.clear(2))
        elif values.dtype.is_integer() or values.dtype.is_decimal():
            columns.append(pl.Series(values.name, [present.min(), present.max()], values.dtype))
        elif values.dtype == pl.Datetime:
            columns.append(present.gather([present.arg_min() or 0, present.arg_max() or 0]))
        else:
            columns.append(present.gather([0, 0]))
    # By way of bytes, since two texts would otherwise keep all of their column's alive.
    return pl.DataFrame.deserialize(pl.DataFrame(columns).serialize())


def conform(batch: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Bring `batch` into a schema that a `SchemaUnion` found for it."""
    if batch.schema == schema:
        return batch
    present = {values.name: values for values in batch.get_columns()}
    columns = []
    for name, dtype in schema.items():
        values = present.get(name)
        if values is None or values.null_count() == len(values):
            values = pl.Series(name, dtype=dtype).clear(batch.height)
        elif values.dtype != dtype and dtype == pl.String:
            values = to_text(values)
        elif values.dtype != dtype:
            values = json.encode(name, to_values(values)) if dtype == JSON else values.cast(dtype)
        columns.append(values)
    return pl.DataFrame(columns)


def type_name(dtype: pl.DataType) -> str:
    """Give a short name for a column's type, for people."""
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
    """Make one frame of `batches`, whose schemas may differ."""
    if len(batches) == 1:
        return batches[0]
    union = SchemaUnion()
    for batch in batches:
        union.add(batch)
    schema = union.schema
    return pl.concat([conform(batch, schema) for batch in batches])
