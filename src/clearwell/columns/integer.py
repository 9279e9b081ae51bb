"""IntColumn."""

from __future__ import annotations

import re
from typing import Any

import polars as pl

from clearwell.columns.notation import POINT, places
from clearwell.columns.numbers import TEXT, NumberColumn
from clearwell.columns.typed import Parsed, reasoned
from clearwell.tables.values import DECIMAL_DIGITS


class IntColumn(NumberColumn):
    """Declare a column of 64-bit integers.

    `5.0` and `1e3` are integers, and `6.7` is a bad cell. No value goes through a float, so none
    loses a digit.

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

    python_type = int
    dtype = pl.Int64()

    def parse_common(self, text: pl.Expr, sample: list[str]) -> pl.Expr:
        # pandas and spreadsheets write integers as 5.0 or 5.00.
        if zeros := re.fullmatch(rf"[-+]?[0-9]+([{self.notation.mark}]0{{1,2}})", sample[0]):
            text = text.str.strip_suffix(zeros[1])
            self._commas_group, self.doubt = True, None
        if self.is_grouped(sample):
            text = self.notation.plain(text)
        return text.cast(pl.Int64, strict=False)

    def convert(self, cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if dtype.is_float():
            cells = pl.when(cells == cells.floor()).then(cells)
        elif not dtype.is_integer():
            return super().convert(cells, dtype)
        return cells.cast(pl.Int64, strict=False)

    def from_plain(self, plain: pl.Series) -> Parsed:
        value = TEXT.cast(pl.Decimal(DECIMAL_DIGITS, 0), strict=False).cast(pl.Int64, strict=False)
        reason = self._reason(
            (places(TEXT) > 0, "is not a whole number"),
            (value.is_null(), "is too large for a 64-bit integer"),
        )
        return reasoned(plain, value, reason)

    def parse_one(self, text: str) -> int | None:
        if not self._commas_group and "." in text:
            return None
        whole = re.fullmatch(r"([-+]?[0-9]{1,18})(?:\.0*)?", self.plain_one(text) or "")
        return int(whole[1]) if whole else None

    def _watch_convention(self, text: pl.Series, plain: pl.Series) -> None:
        """`1.000` is 1 or 1000, until a cell such as `5.0` or `1,234` shows which."""
        super()._watch_convention(text, plain)
        if self._commas_group:
            return
        pointed = text.filter(plain.is_not_null() & text.str.contains(".", literal=True))
        if not pointed.str.contains(POINT.other.one_group).all():
            self._commas_group, self.doubt = True, None
        elif self.doubt is None and len(pointed):
            self.doubt = self._reads_two_ways(pointed[0], "point")

    def doubtful(self, text: pl.Series) -> pl.Series:
        # 12,426 with a decimal comma would not be an integer, so its comma groups.
        return super().doubtful(text) & text.str.ends_with(",000")

    def needs_mark(self, text: pl.Series) -> pl.Series:
        return self.doubtful(text) | (
            text.str.contains(POINT.other.one_group) & text.str.ends_with(".000")
        )

    def foreign(self, text: pl.Series, plain: pl.Series) -> pl.Series:
        grouped = text.str.contains(POINT.other.one_group) & ~text.str.ends_with(".000")
        return super().foreign(text, plain) | grouped

    def read_option(self, value: Any) -> Any:
        return value if isinstance(value, float) and value % 1 else super().read_option(value)
