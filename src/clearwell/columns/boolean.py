"""BooleanColumn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import polars as pl

from clearwell.columns.typed import Parsed, TypedColumn, reasoned
from clearwell.tables.words import FALSE_WORDS, TRUE_WORDS

_NEITHER = "is not true or false"


class BooleanColumn(TypedColumn):
    """True or false, spelt as in `TRUE_VALUES` and `FALSE_VALUES`, in any case.

    Unlike other columns it refuses nulls, unless it has `null=True` or a default.
    """

    TRUE_VALUES: ClassVar[Sequence[str]] = list(TRUE_WORDS)
    FALSE_VALUES: ClassVar[Sequence[str]] = list(FALSE_WORDS)

    python_type = bool
    dtype = pl.Boolean()

    def __init__(
        self,
        name: str,
        required: bool = True,
        null: bool | None = None,
        default: Any = None,
        fix_value_fn: Any = None,
        rename: Any = None,
        save: bool = True,
        on_error: str | None = None,
        **options: Any,
    ) -> None:
        self._meanings = {text.lower(): True for text in self.TRUE_VALUES}
        self._meanings |= {text.lower(): False for text in self.FALSE_VALUES}
        null = default is not None if null is None else null
        options |= {"save": save, "on_error": on_error}
        super().__init__(name, required, null, default, fix_value_fn, rename, **options)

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
