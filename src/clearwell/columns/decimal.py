"""DecimalColumn."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

import polars as pl

from clearwell.columns.notation import places
from clearwell.columns.numbers import TEXT, DecimalMark, Number, NumberColumn
from clearwell.columns.typed import Parsed, reasoned
from clearwell.common.errors import DefinitionError
from clearwell.common.events import ErrorPolicy
from clearwell.common.options import OneOrMany, named_options
from clearwell.model.column import Fixes
from clearwell.tables.values import DECIMAL_DIGITS


class DecimalColumn(NumberColumn):
    """Declare a column of exact decimals, as for money. No value is ever rounded.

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
        precision: The most digits that a value may have in all, up to 38. It needs `scale`.
        scale: The number of digits after the decimal mark. A cell with more is bad. By default the
            column has as many as its longest cell, up to 18.
        decimal: The mark before decimals, "." or ",". Without it the column reads decimal points,
            and a cell that may have a decimal comma stops the run.
        symbol: A sign such as "$" or "%" that may stand before or after a number, and is left out.
        accounting: Whether `(15)` and `15-` are negative numbers.
        null_values: More texts that stand for null, such as `["n/a", "-"]`.
        strip: Whether to trim the white space around a cell.
        sensitive: Whether to mask the column's values in messages and reports.
    """

    python_type = Decimal
    dtype: pl.Decimal
    _MOST_PLACES = 18  # without a declared scale, which leaves 20 digits before the mark

    @named_options
    def __init__(
        self,
        name: str,
        required: bool = True,
        null: bool = True,
        default: Number | None = None,
        fix_value_fn: Fixes | None = None,
        rename: OneOrMany[str] | None = None,
        allowed_values: OneOrMany[Number] | None = None,
        save: bool = True,
        on_error: ErrorPolicy | None = None,
        min_value: Number | None = None,
        max_value: Number | None = None,
        *,
        precision: int | None = None,
        scale: int | None = None,
        decimal: DecimalMark | None = None,
        symbol: str | None = None,
        accounting: bool = False,
        null_values: OneOrMany[str | float] | None = None,
        strip: bool = True,
        sensitive: bool = False,
    ) -> None:
        if precision is not None and scale is None:
            raise DefinitionError(f"Column {name!r} has a precision, so give it a scale too.")
        self.precision = precision or DECIMAL_DIGITS
        self.scale = scale
        if not 0 <= (scale or 0) <= self.precision <= DECIMAL_DIGITS:
            raise DefinitionError(
                f"Column {name!r} needs 0 <= scale <= precision <= {DECIMAL_DIGITS}."
            )
        self.dtype = pl.Decimal(self.precision, scale or 0)
        self._places = self._MOST_PLACES if scale is None else scale
        super().__init__(
            name,
            required=required,
            null=null,
            default=default,
            fix_value_fn=fix_value_fn,
            rename=rename,
            allowed_values=allowed_values,
            save=save,
            on_error=on_error,
            min_value=min_value,
            max_value=max_value,
            decimal=decimal,
            symbol=symbol,
            accounting=accounting,
            null_values=null_values,
            strip=strip,
            sensitive=sensitive,
        )

    @property
    def settled(self) -> bool:
        return self.scale is not None

    def quick(self, cells: pl.Expr, raw: pl.Series) -> pl.Expr:
        if self.scale is None and isinstance(raw.dtype, pl.Decimal):
            self._widen(raw.dtype.scale)
        return super().quick(cells, raw)

    def parse_common(self, text: pl.Expr, sample: list[str]) -> pl.Expr:
        mark = self.notation.mark
        if self.scale is None:
            plain_cells = (
                re.fullmatch(rf"[0-9]{{1,9}}[{mark}]([0-9]{{1,9}})", cell) for cell in sample
            )
            self._widen(max((len(cell[1]) for cell in plain_cells if cell), default=0))
        scale = self.dtype.scale
        fits = text.str.contains(rf"^[-+]?[0-9]+(?:[{mark}][0-9]{{0,{scale}}})?$")
        if self.scale is None:  # the scale may yet grow, and must leave room for these digits
            fits &= text.str.len_bytes() <= self.precision - self._places
        plain = text if mark == "." else text.str.replace(",", ".", literal=True)
        return pl.when(fits).then(plain.cast(self.dtype, strict=False))

    def from_plain(self, plain: pl.Series) -> Parsed:
        widest = TEXT.cast(pl.Decimal(self.precision, self._places), strict=False)
        needed = places(TEXT)
        if self.scale is None:
            written = TEXT.str.extract(r"\.([0-9]*)$").str.len_bytes().clip(0, self._places)
            fitting = pl.max_horizontal(needed, written).filter(
                (needed <= self._places) & widest.is_not_null()
            )
            self._widen(plain.to_frame("text").select(fitting.max()).item())
        reason = self._reason(
            (needed > self._places, f"has more than {self._places} decimal places"),
            (widest.is_null(), f"has more than {self.precision - self._places} whole digits"),
        )
        return reasoned(plain, widest.cast(self.dtype, strict=False), reason)

    def parse_one(self, text: str) -> Decimal | None:
        whole = self.precision - self._places
        fits = rf"[-+]?[0-9]{{0,{whole}}}(\.[0-9]{{0,{self._places}}})?"
        plain = self.plain_one(text)
        return Decimal(plain) if plain and re.fullmatch(fits, plain) else None

    def read_option(self, value: Any) -> Any:
        number = isinstance(value, int | float) and not isinstance(value, bool)
        return Decimal(str(value)) if number else super().read_option(value)

    def _widen(self, scale: Any) -> None:
        scale = min(max(scale or 0, self.dtype.scale), self._MOST_PLACES)
        self.dtype = pl.Decimal(self.precision, scale)
