"""What may stand around a number: a symbol such as `$` or `%`, and accountants' minus signs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from unicodedata import category

import polars as pl

from clearwell.columns.notation import POINT

_SYMBOL = r"([A-Z]{0,2}\p{Sc}|%)"
_NEGATIVE = r"^\((.*)\)$|^(.*[0-9])-$"


@dataclass(frozen=True)
class Symbols:
    """The options `symbol` and `accounting` of a column of numbers."""

    symbol: str | None = None
    accounting: bool = False

    def __bool__(self) -> bool:
        return bool(self.symbol or self.accounting)

    @classmethod
    def of(cls, text: pl.Series) -> Symbols:
        """The options that these trimmed cells call for, going by the first that has a symbol."""
        symbol = text.str.extract(_SYMBOL).drop_nulls().first()
        found = cls(None if symbol is None else str(symbol))
        bare = text.to_frame("text").select(found.removed(pl.col("text")))[:, 0]
        return cls(found.symbol, bool(bare.str.contains(_NEGATIVE).any()))

    @property
    def options(self) -> dict[str, Any]:
        """Those that are set, as keyword arguments."""
        return {name: value for name, value in vars(self).items() if value}

    def removed(self, cells: pl.Expr) -> pl.Expr:
        """`($1.50)` as `-1.50`. A cell without a digit stays as it is."""
        text = cells.str.strip_chars()
        if self.symbol:
            symbol = pl.escape_regex(self.symbol)
            text = text.str.replace(
                rf"^([-+(\x{{2212}}]?)\s*{symbol}\s*|\s*{symbol}([-)]?)$", "${1}${2}"
            )
        if self.accounting:
            text = text.str.replace(_NEGATIVE, "-${1}${2}")
        return pl.when(cells.str.contains("[0-9]")).then(text).otherwise(cells)


def may_have(cell: str) -> bool:
    """Whether `advice` may have something to say of a cell."""
    has_sign = cell.endswith((")", "-")) or any(c == "%" or category(c) == "Sc" for c in cell)
    return has_sign and any(map(str.isdigit, cell))


def advice(unread: pl.Series) -> pl.Series | None:
    """For each cell that is a number but for such signs, the options that would read it."""
    if not unread.str.contains(r"[\p{Sc}%)]|-$").any():
        return None
    text = pl.col("text")
    symbol, bare = text.str.extract(_SYMBOL), text.str.replace(rf"\s*{_SYMBOL}\s*", "")
    options = pl.concat_str(
        pl.format('symbol="{}"', symbol),
        pl.when(bare.str.contains(_NEGATIVE)).then(pl.lit("accounting=True")),
        separator=" and ",
        ignore_nulls=True,
    )
    is_number = bare.str.replace(_NEGATIVE, "${1}${2}").str.contains(
        f"{POINT.pattern}|{POINT.other.pattern}"
    )
    return unread.to_frame("text").select(pl.when(is_number & (options != "")).then(options))[:, 0]
