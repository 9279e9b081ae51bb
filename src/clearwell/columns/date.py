"""DateColumn."""

from __future__ import annotations

from datetime import date, datetime, time
from typing import Any

import polars as pl

from clearwell.columns.spelling import Spelling
from clearwell.columns.temporal import Formats, TemporalColumn
from clearwell.common.events import ErrorPolicy
from clearwell.common.options import OneOrMany, named_options
from clearwell.model.column import Fixes


class DateColumn(TemporalColumn):
    """Declare a column of dates.

    Without `date_format` it reads `2024-01-31`, `31 Jan 2024` and the like. A date that reads two
    ways, such as `03/04/2024`, stops the run.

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
        date_format: A `strptime` format such as "%d.%m.%Y", or a list of them. A time of day in the
            format is read and then left out.
        null_values: More texts that stand for null, such as `["n/a", "-"]`.
        strip: Whether to trim the white space around a cell.
        sensitive: Whether to mask the column's values in messages and reports.
    """

    noun = "date"
    format_option = "date_format"
    python_type = date
    dtype = pl.Date()

    @named_options
    def __init__(
        self,
        name: str,
        required: bool = True,
        null: bool = True,
        default: date | str | None = None,
        fix_value_fn: Fixes | None = None,
        rename: OneOrMany[str] | None = None,
        allowed_values: OneOrMany[date | str] | None = None,
        save: bool = True,
        on_error: ErrorPolicy | None = None,
        min_value: date | str | None = None,
        max_value: date | str | None = None,
        date_format: Formats = None,
        *,
        null_values: OneOrMany[str | float] | None = None,
        strip: bool = True,
        sensitive: bool = False,
    ) -> None:
        self.date_format = date_format
        self._declare(date_format)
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

    def read(self, text: pl.Expr, spelling: Spelling) -> pl.Expr:
        value = spelling.read(text, local=True)
        if not self.date_format and "M" in spelling.directives:
            value = pl.when(value.dt.time() == time()).then(value)
        return value.dt.date()

    def why_not(self, text: pl.Expr, spelling: Spelling) -> pl.Expr:
        reason = "has a time of day; use a DateTimeColumn, or a date_format to leave the time out"
        return pl.when(spelling.read(text).is_not_null()).then(pl.lit(reason))

    def parse_one(self, text: str) -> date | None:
        value = self.datetime_one(text)
        return value.date() if value and (self.declared or value.time() == time()) else None

    def read_option(self, value: Any) -> Any:
        return value.date() if isinstance(value, datetime) else super().read_option(value)
