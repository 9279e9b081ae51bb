"""What the columns of numbers share. None of them guesses at a comma, or rounds."""

from __future__ import annotations

import re
from abc import abstractmethod
from decimal import Decimal
from typing import Any, Literal

import polars as pl

from clearwell.columns import symbols
from clearwell.columns.notation import POINT, Notation
from clearwell.columns.typed import Parsed, TypedColumn
from clearwell.common.events import ErrorPolicy
from clearwell.common.options import OneOrMany, named_options, one_of
from clearwell.model.column import AmbiguousFormat, Fixes
from clearwell.tables.json import JSON

TEXT = pl.col("text")

Number = float | Decimal | str
"""A number, or text that the column reads as one."""
DecimalMark = Literal[".", ","]


class NumberColumn(TypedColumn):
    """Declare a column of numbers. Each kind explains these options itself."""

    not_a_number = "is not a number"
    FORGETTABLE = ("_file", "_file_shows_mark", "_file_doubt")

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
        decimal: DecimalMark | None = None,
        symbol: str | None = None,
        accounting: bool = False,
        null_values: OneOrMany[str | float] | None = None,
        strip: bool = True,
        sensitive: bool = False,
    ) -> None:
        self.symbols = symbols.Symbols(symbol and str(symbol), accounting)
        self.decimal = None if decimal is None else one_of("decimal", decimal, (".", ","))
        self.notation = Notation(self.decimal or ".")
        self._commas_group = self.decimal is not None
        # The last file so far, whether it has shown its decimal mark, and a cell that needs that.
        self._file: str | None = None
        self._file_shows_mark = False
        self._file_doubt: str | None = None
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

    @abstractmethod
    def from_plain(self, plain: pl.Series) -> Parsed:
        """Cast numbers that have a point and no grouping. A null is not a number."""

    def quick(self, cells: pl.Expr, raw: pl.Series) -> pl.Expr:
        if self.symbols and raw.dtype == pl.String:
            cells = self.symbols.removed(self.tidy(cells, raw.dtype))
            raw = (
                raw.drop_nulls().head(100).to_frame("text").select(self.symbols.removed(TEXT))[:, 0]
            )
        return super().quick(cells, raw)

    def parse(self, text: pl.Series, origin: pl.DataType) -> Parsed:
        if self.symbols:
            return self._parse(
                text.to_frame("text").select(self.symbols.removed(TEXT))[:, 0], origin
            )
        values, reasons = self._parse(text, origin)
        if (options := symbols.advice(text)) is not None:
            reasons = (f"{self.not_a_number}; to read it, add " + options).fill_null(reasons)
        return Parsed(values, reasons)

    def _parse(self, text: pl.Series, origin: pl.DataType) -> Parsed:
        plain = text.to_frame("text").select(self.notation.plain(TEXT))["text"]
        if self.decimal is None and not origin.is_numeric():
            marked = text.str.contains("[.,]")
            if marked.any():
                self._watch_convention(text.filter(marked), plain.filter(marked))
        if plain.null_count() == len(plain):
            reasons = pl.repeat(self.not_a_number, len(plain), eager=True)
            return Parsed(pl.Series(dtype=self.dtype).clear(len(plain)), reasons)
        return self.from_plain(plain)

    def refuse_one(self, text: str) -> str | None:
        if self.symbols or symbols.may_have(text):
            return None
        either = (self.notation.pattern, self.notation.other.pattern)
        return None if any(re.fullmatch(pattern, text) for pattern in either) else self.not_a_number

    def spell(self, values: pl.Series) -> pl.Series:
        text = super().spell(values)
        if self.decimal != ",":
            return text
        with_comma = text.str.replace(".", ",", literal=True)
        if values.dtype == JSON:  # only its true numbers were written with a point
            return text.zip_with(values.ext.storage().str.starts_with('"'), with_comma)
        return with_comma if values.dtype.is_numeric() else text

    def read_option(self, value: Any) -> Any:
        return value if type(value) is self.python_type else super().read_option(value)

    def is_grouped(self, sample: list[str]) -> bool:
        """Whether these cells have grouping that is known to be just that."""
        marked = [cell for cell in sample if self.notation.other.mark in cell]
        if not self._commas_group and any(map(self.notation.plain_one, marked)):
            self.parse(pl.Series(marked), pl.String())  # they may show which it is
        return self._commas_group and bool(marked)

    def plain_one(self, text: str) -> str | None:
        """One cell as a plain number, unless it takes the whole column to know how it reads."""
        if not self._commas_group and "," in text:
            return None
        return self.notation.plain_one(text)

    def doubtful(self, text: pl.Series) -> pl.Series:
        """Which of these cells could as well have a decimal comma."""
        return text.str.contains(POINT.one_group)

    def foreign(self, text: pl.Series, plain: pl.Series) -> pl.Series:
        """Which of these cells make sense only with a decimal comma."""
        return plain.is_null() & text.str.contains(POINT.other.pattern)

    def _watch_convention(self, text: pl.Series, plain: pl.Series) -> None:
        option = f"to {type(self).__name__}({self.name!r})"
        if foreign := text.filter(self.foreign(text, plain)).first():
            raise AmbiguousFormat(
                str(foreign),
                f'is written the European way. Add decimal="," {option}, '
                'or decimal="." to treat such cells as bad rows',
            )
        if self._commas_group:
            return
        grouped = text.filter(plain.is_not_null() & text.str.contains(",", literal=True))
        if not self.doubtful(grouped).all():
            self._commas_group, self.doubt = True, None
        elif self.doubt is None and len(grouped):
            self.doubt = self._reads_two_ways(grouped[0], "comma")

    def check_each_file(self, raw: pl.Series, files: pl.Series) -> None:
        if self.decimal is not None or raw.dtype != pl.String or raw.is_empty():
            return
        if not (self._commas_group or self.doubt):
            return  # no cell so far has depended on a convention
        if self._file_shows_mark and files[0] == files[-1] == self._file:
            return
        marked = raw.str.contains("[.,]")
        text = self.symbols.removed(TEXT.str.strip_chars())
        cells = pl.DataFrame({"text": raw, "file": files}).filter(marked).with_columns(text=text)
        doubtful = self.needs_mark(cells["text"])
        proves = TEXT.str.contains(POINT.pattern) & ~doubtful
        by_file = (
            cells.with_columns(doubtful=doubtful, shows=proves)
            .group_by("file", maintain_order=True)
            .agg(doubt=TEXT.filter("doubtful").first(), shows_mark=pl.col("shows").any())
        )
        for file, doubt, shows_mark in [*by_file.iter_rows(), (files[-1], None, False)]:
            if file != self._file:
                if self._file_doubt and not self._file_shows_mark:
                    raise self._doubt_in_file(self._file_doubt)
                self._file, self._file_doubt, self._file_shows_mark = file, None, False
            self._file_doubt = self._file_doubt or doubt
            self._file_shows_mark |= shows_mark
        if self._file_doubt and not self._file_shows_mark:
            self.doubt = self._doubt_in_file(self._file_doubt)
        elif self.doubt and self.doubt.file and self._commas_group:
            self.doubt = None

    def needs_mark(self, text: pl.Series) -> pl.Series:
        """Mark the cells that can be read only once their file has shown its decimal mark."""
        return self.doubtful(text)

    def _doubt_in_file(self, cell: str) -> AmbiguousFormat:
        doubt = self._reads_two_ways(cell, "comma" if "," in cell else "point")
        return AmbiguousFormat(doubt.text, doubt.advice, self._file)

    def _reads_two_ways(self, cell: str, mark: str) -> AmbiguousFormat:
        if_grouping, otherwise = ".," if mark == "comma" else ",."
        return AmbiguousFormat(
            cell,
            f'reads two ways. Add decimal="{if_grouping}" to {type(self).__name__}({self.name!r}) '
            f'if the {mark} groups thousands, or decimal="{otherwise}" if it marks decimals',
        )

    def _reason(self, *cases: tuple[pl.Expr, str]) -> pl.Expr:
        reason = pl.when(TEXT.is_null()).then(pl.lit(self.not_a_number))
        for fails, message in cases:
            reason = reason.when(fails).then(pl.lit(message))  # type: ignore[assignment]
        return reason
