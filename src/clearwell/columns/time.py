"""TimeColumn."""

from __future__ import annotations

from datetime import time

import polars as pl

from clearwell.columns import calendar
from clearwell.columns.spelling import Spelling
from clearwell.columns.temporal import Formats, TemporalColumn
from clearwell.common.events import ErrorPolicy
from clearwell.common.options import OneOrMany, named_options
from clearwell.model.column import Fixes


class TimeColumn(TemporalColumn):
    """Declare a column of times of day, such as `14:30` and `2:30 PM`.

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
        time_format: A `strptime` format such as "%H.%M", or a list of them.
        null_values: More texts that stand for null, such as `["n/a", "-"]`.
        strip: Whether to trim the white space around a cell.
        sensitive: Whether to mask the column's values in messages and reports.
    """

    noun = "time of day"
    format_option = "time_format"
    spellings = calendar.CLOCK
    python_type = time
    dtype = pl.Time()

    @named_options
    def __init__(
        self,
        name: str,
        required: bool = True,
        null: bool = True,
        default: time | str | None = None,
        fix_value_fn: Fixes | None = None,
        rename: OneOrMany[str] | None = None,
        allowed_values: OneOrMany[time | str] | None = None,
        save: bool = True,
        on_error: ErrorPolicy | None = None,
        min_value: time | str | None = None,
        max_value: time | str | None = None,
        *,
        time_format: Formats = None,
        null_values: OneOrMany[str | float] | None = None,
        strip: bool = True,
        sensitive: bool = False,
    ) -> None:
        self.time_format = time_format
        self._declare(time_format)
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
        return spelling.read(text, local=True).dt.time()

    def parse_one(self, text: str) -> time | None:
        if len(self.declared) > 1:
            return None
        spelling = next(iter(self.declared or self.spellings.spellings_of(text)), None)
        value = spelling.read_one(text) if spelling and spelling.matches(text) else None
        return value.time() if value else None
