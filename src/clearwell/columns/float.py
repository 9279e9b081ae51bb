"""FloatColumn."""

from __future__ import annotations

import math
from typing import Any

import polars as pl

from clearwell.columns.numbers import TEXT, NumberColumn
from clearwell.columns.typed import Parsed, reasoned
from clearwell.model.column import Cast


class FloatColumn(NumberColumn):
    """Declare a column of finite 64-bit floats.

    `NaN` and `inf` are bad cells, unless they are listed in `null_values`.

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
        decimal: The mark before decimals, "." or ",". Without it the column reads decimal points,
            and a cell that may have a decimal comma stops the run.
        symbol: A sign such as "$" or "%" that may stand before or after a number, and is left out.
        accounting: Whether `(15)` and `15-` are negative numbers.
    """

    python_type = float
    dtype = pl.Float64()

    def parse_common(self, text: pl.Expr, sample: list[str]) -> pl.Expr:
        if self.is_grouped(sample):
            text = self.notation.plain(text)
        elif self.decimal == ",":
            text = text.str.replace_many({",": ".", ".": "?"})
        return self.convert(text.cast(pl.Float64, strict=False), self.dtype)

    def convert(self, cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if not dtype.is_numeric():
            return super().convert(cells, dtype)
        return cells.cast(pl.Float64)

    def finish(self, raw: pl.Series, quick: pl.Series) -> Cast:
        is_finite = quick.is_finite()
        return super().finish(raw, quick if is_finite.all() else quick.set(~is_finite, None))

    def from_plain(self, plain: pl.Series) -> Parsed:
        value = TEXT.cast(pl.Float64, strict=False)
        return reasoned(
            plain, value, self._reason((~value.is_finite(), "is too large for a float"))
        )

    def parse_one(self, text: str) -> float | None:
        value = float(self.plain_one(text) or "nan")
        return value if math.isfinite(value) else None

    def read_option(self, value: Any) -> Any:
        return value if type(value) is int else super().read_option(value)
