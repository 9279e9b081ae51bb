"""The JSON column type, which holds nested and mixed values without loss."""

from __future__ import annotations

from typing import Any

import msgspec
import polars as pl

JSON = pl.Extension("arrow.json", pl.String)
"""Text that holds one JSON value in each cell. JSON's own `null` is stored as a null."""


def _builtin(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        return value.tolist()
    for kind in (str, int, float):  # their subclasses, such as an HTML parser's strings
        if isinstance(value, kind):
            return kind(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError(f"a table cannot hold a value of type {type(value).__name__}")


_encoder = msgspec.json.Encoder(enc_hook=_builtin, decimal_format="number")


def dumps(value: Any) -> str:
    """`value` as compact JSON. Raises `TypeError` for a value that has no JSON form."""
    return _encoder.encode(value).decode()


def encode(name: str, values: list[Any]) -> pl.Series:
    """A JSON column of `values`."""
    texts = pl.Series(name, _encoder.encode_lines(values).splitlines(), pl.Binary).cast(pl.String)
    return texts.replace("null", None).ext.to(JSON)


def decode(values: pl.Series) -> list[Any]:
    """The Python values of a JSON column."""
    array = values.ext.storage().fill_null("null").str.join(",").item()
    return msgspec.json.decode(f"[{array}]", type=list)


def as_plain_text(rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` with each JSON column as ordinary text, which every Polars operation accepts."""
    tagged = [rows[name].ext.storage() for name, dtype in rows.schema.items() if dtype == JSON]
    return rows.with_columns(tagged) if tagged else rows
