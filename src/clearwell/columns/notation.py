"""How numbers are written: the decimal mark, and the grouping that may go with it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " \u00a0\u202f\u2009'\u2019"  # these group digits under either mark
_MINUS = "\u2212"

ONE_GROUP = r"^[-+\u2212]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$"
"""Such as `1,250`: a thousands group under one convention, three decimals under the other."""


@dataclass(frozen=True)
class Notation:
    """Numbers with `mark` before their decimals. The patterns suit both Polars and `re`."""

    mark: str

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Notation, (self.mark,)  # the same bytes, whichever patterns have been worked out

    @cached_property
    def other(self) -> Notation:
        """The opposite convention."""
        return Notation(_OTHER_MARK[self.mark])

    @cached_property
    def pattern(self) -> str:
        """Matches a number, with or without valid grouping and an exponent."""
        group = _OTHER_MARK[self.mark]
        wholes = [rf"[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}})+" for marks in (group, _SPACERS)]
        wholes.append(rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}")  # lakhs, crores
        digits = rf"(?:[0-9]+|{'|'.join(wholes)})(?:[{self.mark}][0-9]*)?|[{self.mark}][0-9]+"
        return rf"^[-+{_MINUS}]?(?:{digits})(?:[eE][-+]?[0-9]{{1,4}})?$"

    @cached_property
    def one_group(self) -> str:
        """Matches a number whose only mark may be a group separator here."""
        return ONE_GROUP.format(mark=_OTHER_MARK[self.mark])

    @cached_property
    def _plain(self) -> dict[str, str]:
        return dict.fromkeys(_SPACERS + _OTHER_MARK[self.mark], "") | {self.mark: ".", _MINUS: "-"}

    @cached_property
    def _table(self) -> dict[int, str]:
        return str.maketrans(self._plain)

    def plain(self, text: pl.Expr) -> pl.Expr:
        """The numbers among `text` with a point and no grouping. Other cells are null."""
        return pl.when(text.str.contains(self.pattern)).then(text.str.replace_many(self._plain))

    def plain_one(self, text: str) -> str | None:
        """As `plain`, for one cell."""
        return text.translate(self._table) if re.fullmatch(self.pattern, text) else None


POINT = Notation(".")


def places(plain: pl.Expr) -> pl.Expr:
    """How many decimal places a plain number needs: 1 for `1.50`, and 0 for `1.5e1`."""
    mantissa = plain.str.replace("[eE].*", "")
    exponent = plain.str.extract("[eE](.*)").cast(pl.Int64).fill_null(0)
    digits = mantissa.str.replace_all("[^0-9]", "")
    significant = digits.str.strip_chars_end("0").str.len_bytes().cast(pl.Int64)
    whole = mantissa.str.replace_all(r"^[-+]|\..*", "").str.len_bytes().cast(pl.Int64)
    return pl.when(significant == 0).then(0).otherwise((significant - whole - exponent).clip(0))
