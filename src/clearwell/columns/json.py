"""JsonColumn."""

from __future__ import annotations

from typing import Any

import polars as pl

from clearwell.columns.typed import Parsed, TypedColumn
from clearwell.model.column import Cast
from clearwell.tables import json
from clearwell.tables.values import to_values


class JsonColumn(TypedColumn):
    """Declare a column of JSON text, or of values that are nested already.

    Python steps see dicts, lists and plain values. JSON's own `null` is a null.

    Args:
        name: The column's name. A header matches it whatever its case, spaces, underscores and
            hyphens.
        required: Whether a missing column is an error. If not, it is added and filled with nulls.
        null: Whether a cell may be null.
        default: The value that replaces a null.
        fix_value_fn: A function to apply to each value that is not null, the name of one of the
            value's methods or of a safe builtin such as "abs", or a list of these.
        rename: Another header that stands for this column, or a list of them.
        allowed_values: The only values that a cell may have. A null passes.
        save: Whether the column stays in the phase's result. The phase's steps see it either way.
        on_error: The error policy for this column's bad cells. By default it is the phase's.
        min_value: The lowest value that a cell may have. A null passes.
        max_value: The highest value that a cell may have. A null passes.
        strip: Whether to trim the white space around a cell.
        null_values: More texts that stand for null, such as `["n/a", "-"]`.
        sensitive: Whether to mask the column's values in messages and reports.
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
