"""BooleanColumn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import polars as pl

from clearwell.columns.typed import Parsed, TypedColumn, reasoned
from clearwell.common.events import ErrorPolicy
from clearwell.common.options import OneOrMany, named_options
from clearwell.model.column import Fixes
from clearwell.tables.words import FALSE_WORDS, TRUE_WORDS

Truth = bool | str
"""True or False, or a word for one, such as "yes"."""

_NEITHER = "is not true or false"


class BooleanColumn(TypedColumn):
    """Declare a column of true or false values.

    It reads `t`, `true`, `1`, `yes` and `y`, and `f`, `false`, `0`, `no` and `n`, in any case. For
    other words, set `TRUE_VALUES` and `FALSE_VALUES` in a subclass.

    Args:
        name: The column's name. A header matches it whatever its case, spaces, underscores and
            hyphens.
        required: Whether a missing column is an error. If not, it is added and filled with nulls.
        null: Whether a cell may be null. Unlike in other columns, it may not unless the column has
            a default.
        default: The value that replaces a null.
        fix_value_fn: A function to apply to each value that is not null, the name of one of the
            value's methods or of a safe builtin such as "abs", or a list of these.
        rename: Another header that stands for this column, or a list of them.
        save: Whether the column stays in the phase's result. The phase's steps see it either way.
        on_error: The error policy for this column's bad cells. By default it is the phase's.
        allowed_values: The only values that a cell may have. A null passes.
        min_value: The lowest value that a cell may have. A null passes.
        max_value: The highest value that a cell may have. A null passes.
        null_values: More texts that stand for null, such as `["n/a", "-"]`.
        strip: Whether to trim the white space around a cell.
        sensitive: Whether to mask the column's values in messages and reports.
    """

    TRUE_VALUES: ClassVar[Sequence[str]] = list(TRUE_WORDS)
    FALSE_VALUES: ClassVar[Sequence[str]] = list(FALSE_WORDS)

    python_type = bool
    dtype = pl.Boolean()

    @named_options
    def __init__(
        self,
        name: str,
        required: bool = True,
        null: bool | None = None,
        default: Truth | None = None,
        fix_value_fn: Fixes | None = None,
        rename: OneOrMany[str] | None = None,
        save: bool = True,
        on_error: ErrorPolicy | None = None,
        *,
        allowed_values: OneOrMany[Truth] | None = None,
        min_value: Truth | None = None,
        max_value: Truth | None = None,
        null_values: OneOrMany[str | float] | None = None,
        strip: bool = True,
        sensitive: bool = False,
    ) -> None:
        self._meanings = {text.lower(): True for text in self.TRUE_VALUES}
        self._meanings |= {text.lower(): False for text in self.FALSE_VALUES}
        null = default is not None if null is None else null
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
            null_values=null_values,
            strip=strip,
            sensitive=sensitive,
        )

    def parse_common(self, text: pl.Expr, sample: list[str]) -> pl.Expr:
        cases = {
            case(word) for word in self._meanings for case in (str.lower, str.upper, str.title)
        }
        true, false = (
            sorted(word for word in cases if self.parse_one(word) is meaning)
            for meaning in (True, False)
        )
        return pl.when(text.is_in(true)).then(True).when(text.is_in(false)).then(False)

    def parse(self, text: pl.Series, origin: pl.DataType) -> Parsed:
        lower = pl.col("text").str.to_lowercase()
        value = lower.replace_strict(self._meanings, default=None, return_dtype=pl.Boolean)
        return reasoned(text, value, pl.when(value.is_null()).then(pl.lit(_NEITHER)))

    def refuse_one(self, text: str) -> str | None:
        return _NEITHER if self.parse_one(text) is None else None

    def parse_one(self, text: str) -> bool | None:
        return self._meanings.get(text.lower())

    def spell(self, values: pl.Series) -> pl.Series:
        text = super().spell(values)
        return text.str.strip_suffix(".0") if values.dtype.is_float() else text
