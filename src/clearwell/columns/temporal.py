"""What the columns of dates and times share. None of them guesses the order of day and month."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import polars as pl

from clearwell.columns import calendar
from clearwell.columns.spelling import Spelling, declared
from clearwell.columns.typed import Parsed, TypedColumn, reasoned
from clearwell.common.options import listed
from clearwell.model.column import AmbiguousFormat

TEXT = pl.col("text")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d{1,6})?)?", re.ASCII)
_NAMED_UTC = r" ?(?:UTC|GMT)$"

Formats = str | Sequence[str] | None
"""A `strptime` format, or a list of them."""


class TemporalColumn(TypedColumn):
    """Reads the declared formats or, without any, every spelling that has a single meaning."""

    noun: str
    format_option: str
    spellings = calendar.CLEAR

    def _declare(self, formats: Formats) -> None:
        self.declared = [declared(self.format_option, one) for one in listed(formats or None)]

    @abstractmethod
    def read(self, text: pl.Expr, spelling: Spelling) -> pl.Expr:
        """Cells of one spelling in the column's type. Null if they have no such reading."""

    def why_not(self, text: pl.Expr, spelling: Spelling) -> pl.Expr:
        """A reason of the kind's own why a cell could not be read, or null."""
        return pl.lit(None, pl.String)

    def admit(self, text: str, spelling: Spelling) -> None:
        """Take note that `text` has been met, or raise `AmbiguousFormat` if it cannot be taken."""

    def parse_common(self, text: pl.Expr, sample: list[str]) -> pl.Expr:
        first = sample[0]
        spelling = next(iter(self.declared or self.spellings.spellings_of(first)), None)
        if spelling is None or not first or len(self.declared) > 1:
            return pl.repeat(None, pl.len(), dtype=self.dtype)
        self.admit(first, spelling)
        return self.read(text, spelling)

    def parse(self, text: pl.Series, origin: pl.DataType) -> Parsed:
        # A format describes text. Values that were dates already are read whatever it says.
        if origin.is_temporal() or not self.declared:
            return self._parse_in(text, None)
        parsed = self._parse_in_each(text)
        if not self.source_stores_types or parsed.reasons.null_count() == len(text):
            return parsed
        # A sheet's true dates come in ISO 8601 where their column has typed ones too.
        is_iso = text.str.contains(f"^{_ISO.pattern}$") & parsed.values.is_null()
        if not is_iso.any():
            return parsed
        true_dates = self._parse_in(text.zip_with(is_iso, text.filter(is_iso)[:1]), None)
        return Parsed(
            *(new.zip_with(is_iso, old) for new, old in zip(true_dates, parsed, strict=True))
        )

    def _parse_in_each(self, text: pl.Series) -> Parsed:
        """Read each cell in whichever declared format fits. Those that do must agree."""
        if len(self.declared) == 1:
            return self._parse_in(text, self.declared[0])
        cells = text.to_frame("text")
        values = pl.Series(dtype=self.dtype).clear(len(text))
        reasons = pl.repeat(self._misfit(self.declared), len(text), eager=True)
        conflicts = pl.repeat(False, len(text), eager=True)
        for spelling in self.declared:
            fits = cells.select(spelling.read(TEXT).is_not_null())[:, 0]
            if fits.any():
                own = self._parse_in(text.zip_with(fits, text.filter(fits)[:1]), spelling)
                values = values.cast(own.values.dtype)
                conflicts |= (fits & (own.values != values)).fill_null(False)
                values, reasons = (
                    own.values.zip_with(fits, values),
                    own.reasons.zip_with(fits, reasons),
                )
        two_ways = pl.lit("fits more than one of the formats, with different meanings")
        reasons = pl.select(pl.when(conflicts).then(two_ways).otherwise(reasons))[:, 0]
        return Parsed(pl.select(pl.when(~conflicts).then(values))[:, 0], reasons)

    def _parse_in(self, text: pl.Series, only: Spelling | None) -> Parsed:
        misfit = self._misfit([only] if only else [])
        cells = text.to_frame("text").with_row_index("at")
        if only is None:
            cells = cells.with_columns(TEXT.str.replace(_NAMED_UTC, "Z"))
            known = cells["text"].str.contains(self.spellings.pattern)
            self._refuse_open_dates(text.filter(~known))
            cells = cells.filter(known)
        parts = []
        while not cells.is_empty():  # once for each spelling that occurs
            first = cells["text"][0]
            spelling = only or next(iter(self.spellings.spellings_of(first)), None)
            if spelling is None:
                cells = cells.slice(1)
                continue
            alike = pl.lit(True) if only else TEXT.str.contains(f"^{spelling.pattern}$")
            group, cells = cells.filter(alike), cells.filter(~alike)
            self.admit(first, spelling)
            value = self.read(TEXT, spelling)
            why = pl.when(value.is_null()).then(self.why_not(TEXT, spelling).fill_null(misfit))
            values, reasons = reasoned(group["text"], value, why)
            parts.append(pl.DataFrame({"at": group["at"], "value": values, "reason": reasons}))
        schema = {"at": pl.get_index_type(), "value": self.dtype, "reason": pl.String}
        found = pl.concat(parts) if parts else pl.DataFrame(schema=schema)
        every = text.to_frame("text").with_row_index("at")
        found = every.join(found, on="at", how="left", maintain_order="left")
        reason = pl.when(pl.col("value").is_null()).then(pl.col("reason").fill_null(misfit))
        return Parsed(found["value"], found.select(reason)[:, 0])

    def _misfit(self, spellings: Sequence[Spelling]) -> str:
        formats = " or ".join(repr(spelling.format) for spelling in spellings)
        return f"does not fit the format {formats}" if formats else f"is not a {self.noun}"

    def refuse_one(self, text: str) -> str | None:
        needs_digits = all(set(spelling.directives) & set("YymdHIM") for spelling in self.declared)
        return self._misfit(self.declared) if needs_digits and not re.search(r"\d", text) else None

    def _refuse_open_dates(self, unread: pl.Series) -> None:
        if self.spellings is not calendar.CLEAR or unread.is_empty():
            return
        open_dates = unread.filter(unread.str.contains(calendar.OPEN.pattern))
        if len(open_dates) and (formats := calendar.likely_formats(open_dates)):
            options = " or ".join(f'{self.format_option}="{format}"' for format in formats)
            raise AmbiguousFormat(
                open_dates[0],
                "is spelt in a way that can mean more than one day. "
                f"Add {options} to {type(self).__name__}({self.name!r})",
            )

    def datetime_one(self, text: str) -> datetime | None:
        """Read one cell in the declared format, or else in plain ISO 8601."""
        if self.declared:
            only, *others = self.declared
            fits = not others and (only.pattern is None or only.matches(text))
            return only.read_one(text) if fits else None
        try:
            return datetime.fromisoformat(text) if _ISO.fullmatch(text) else None
        except ValueError:
            return None

    def read_option(self, value: Any) -> Any:
        if type(value) is self.python_type:
            return value
        if isinstance(value, str) and _ISO.fullmatch(value):  # whatever the cells' format is
            value = datetime.fromisoformat(value)
        return super().read_option(value)
