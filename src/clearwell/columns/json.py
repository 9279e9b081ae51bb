"""JsonColumn."""

from __future__ import annotations

from typing import Any

import polars as pl

from clearwell.columns.typed import Parsed, TypedColumn
from clearwell.model.column import Cast
from clearwell.tables import json
from clearwell.tables.values import to_values


class JsonColumn(TypedColumn):
    """JSON text, or values that are nested already. Python steps see dicts, lists and scalars.

    JSON's own `null` is a null.
    """

    python_type = dict
    dtype = json.JSON

    def parse_common(self, text: pl.Expr, sample: list[str]) -> pl.Expr:
        return pl.when(text.str.json_path_match("$").is_not_null()).then(text).ext.to(json.JSON)

    def parse(self, text: pl.Series, origin: pl.DataType) -> Parsed:
        # What Polars refused is looked at again, as it also refuses `null` and long numbers.
        valid = pl.Series([json.is_valid(cell) for cell in text])
        frame = text.to_frame("text").select(
            value=pl.when(valid & (pl.col("text") != "null")).then("text").ext.to(json.JSON),
            reason=pl.when(~valid).then(pl.lit("is not valid JSON")),
        )
        return Parsed(frame["value"], frame["reason"])

    def parse_one(self, text: str) -> Any:
        return json.loads(text) if json.is_valid(text) else None

    def finish(self, raw: pl.Series, quick: pl.Series) -> Cast:
        if raw.dtype in (pl.String, json.JSON):
            return super().finish(raw, quick)
        return Cast(json.encode(raw.name, to_values(raw)))

    def read_option(self, value: Any) -> Any:
        return value
