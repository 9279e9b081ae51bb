"""Notices integers that wrap around in an expression, which Polars lets pass in silence."""

from __future__ import annotations

import re
from collections.abc import Sequence

import polars as pl
from polars.exceptions import ComputeError, PolarsError

_QUOTED = re.compile(r'"[^"]*"')
_ARITHMETIC = re.compile(r" [-+*] |\.(pow|sum|sum_horizontal|cum_sum|product|diff|sql_mul)\(")
_CALL = re.compile(r"(\w+)\(")
_NUMBER = re.compile(r"(?<![\w.])\d+")
_SAME_WHEN_WIDER = {
    *("col", "alias", "cast", "strict_cast", "abs", "pow", "round", "clip", "fill_null", "is_null"),
    *("when", "then", "otherwise", "over", "shift", "diff", "sum", "cum_sum", "product"),
    *("min", "max", "mean", "is_not_null", "is_between", "coalesce", "len"),
    *("sum_horizontal", "sql_mul", "sql_div"),
}
_SUM_BITS = 40


class Overflow:
    """Works out again, in 128 bits, each expression whose integers are large enough to wrap."""

    def __init__(self, expressions: Sequence[pl.Expr], schema: pl.Schema) -> None:
        self._watched: list[tuple[pl.Expr, list[str], int]] = []
        for expression in expressions:
            text = _QUOTED.sub("", str(expression))
            names = [name for name in expression.meta.root_names() if schema[name].is_integer()]
            if names and _ARITHMETIC.search(text) and set(_CALL.findall(text)) <= _SAME_WHEN_WIDER:
                bits = sum(int(each).bit_length() for each in _NUMBER.findall(text)) + len(names)
                bits += _SUM_BITS * ("sum(" in text) + 64 * ("pow(" in text or "product(" in text)
                self._watched.append((expression, names, bits))

    def refuse(self, rows: pl.DataFrame | pl.LazyFrame, values: pl.DataFrame) -> None:
        """Raise `ComputeError` if `values`, which the expressions made of `rows`, are wrong."""
        for expression, names, bits in self._watched:
            if isinstance(rows, pl.DataFrame) and _surely_fit([rows[n] for n in names], bits):
                continue
            try:
                wider = rows.lazy().with_columns(pl.col(set(names)).cast(pl.Int128))
                exact = wider.select(expression).collect()
            except PolarsError:  # not every operation takes such integers
                continue
            for each in exact.get_columns():
                if _differ(values[each.name], each):
                    raise ComputeError(
                        f"{each.name!r} overflows the integers that it is made of. "
                        "Cast one of them first, to Int128, Decimal or Float64"
                    )


def _surely_fit(columns: list[pl.Series], bits: int) -> bool:
    if any(each.dtype.is_unsigned_integer() for each in columns):
        return False
    ends = ([end for end in (each.min(), each.max()) if isinstance(end, int)] for each in columns)
    bits += sum(max(map(int.bit_length, each), default=0) for each in ends)
    return bits < min(int(str(each.dtype).removeprefix("Int")) for each in columns)


def _differ(given: pl.Series, exact: pl.Series) -> bool:
    if given.dtype.is_float():
        far = (given - exact).abs() > (exact.abs() + 1) * 1e-3  # it may have only 32 bits
        return bool((far & given.is_finite()).any())
    comparable = given.dtype.is_integer() or given.dtype == exact.dtype == pl.Boolean
    return comparable and bool((given.cast(exact.dtype, strict=False) != exact).any())
