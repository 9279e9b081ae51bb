"""DateTimeColumn."""

from __future__ import annotations

from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from clearwell.columns.spelling import FINER_THAN_MICROSECONDS, Spelling
from clearwell.columns.temporal import Formats, TemporalColumn
from clearwell.common.errors import DefinitionError
from clearwell.common.events import ErrorPolicy
from clearwell.common.options import OneOrMany, named_options, time_zone
from clearwell.model.column import AmbiguousFormat, Fixes
from clearwell.tables.values import to_text


class DateTimeColumn(TemporalColumn):
    """Declare a column of dates with times, to the microsecond.

    Without `datetime_format` it reads ISO 8601 and the like. A time with an offset keeps its
    instant, in UTC, and a time without one stays naive.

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
        datetime_format: A `strptime` format such as "%d.%m.%Y %H:%M", or a list of them.
        default_tz: The time zone of the result and of the cells that have no offset, such as
            "Europe/Berlin". A column with both kinds of cell needs it.
        truncate: Whether to cut off a fraction that is finer than a microsecond. If not, such a
            cell is bad.
        null_values: More texts that stand for null, such as `["n/a", "-"]`.
        strip: Whether to trim the white space around a cell.
        sensitive: Whether to mask the column's values in messages and reports.
    """

    noun = "date and time"
    format_option = "datetime_format"
    python_type = datetime

    @named_options
    def __init__(
        self,
        name: str,
        required: bool = True,
        null: bool = True,
        default: datetime | date | str | None = None,
        fix_value_fn: Fixes | None = None,
        rename: OneOrMany[str] | None = None,
        allowed_values: OneOrMany[datetime | date | str] | None = None,
        save: bool = True,
        on_error: ErrorPolicy | None = None,
        min_value: datetime | date | str | None = None,
        max_value: datetime | date | str | None = None,
        datetime_format: Formats = None,
        default_tz: str | tzinfo | None = None,
        *,
        truncate: bool = False,
        null_values: OneOrMany[str | float] | None = None,
        strip: bool = True,
        sensitive: bool = False,
    ) -> None:
        self.datetime_format = datetime_format
        self.default_tz = _zone(name, default_tz)
        self.truncate = truncate
        self._zoned: bool | None = None
        self._declare(datetime_format)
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
        self._zoned = None  # the options have been read; only cells decide this

    @property
    def dtype(self) -> pl.Datetime:  # type: ignore[override]
        """Naive, unless there is a default zone or the cells have offsets."""
        if self.default_tz:
            return pl.Datetime("us", getattr(self.default_tz, "key", "UTC"))
        return pl.Datetime("us", "UTC" if self._zoned else None)

    @property
    def settled(self) -> bool:
        return self._zoned is not None or self.default_tz is not None

    def admit(self, text: str, spelling: Spelling) -> None:
        self._admit(text, zoned=spelling.zoned)

    def _admit(self, text: str, *, zoned: bool) -> None:
        if self.default_tz is None and self._zoned not in (None, zoned):
            raise AmbiguousFormat(
                text,
                f"has {'an' if zoned else 'no'} offset from UTC, unlike the cells before it. Add "
                f'default_tz="UTC", or the zone that is meant, to DateTimeColumn({self.name!r})',
            )
        self._zoned = zoned

    def quick(self, cells: pl.Expr, raw: pl.Series) -> pl.Expr:
        dtype = raw.dtype
        if not isinstance(dtype, pl.Datetime) or raw.null_count() == len(raw):
            return super().quick(cells, raw)
        self._admit(to_text(raw.drop_nulls().head(1))[0], zoned=dtype.time_zone is not None)
        value = cells.dt.cast_time_unit("us")
        if dtype.time_unit == "ns" and not self.truncate:
            value = pl.when(cells.dt.nanosecond() % 1000 == 0).then(value)
        return self._in_zone(value, zoned=dtype.time_zone is not None)

    def read(self, text: pl.Expr, spelling: Spelling) -> pl.Expr:
        value = self._in_zone(spelling.read(text), zoned=spelling.zoned)
        if "f" in spelling.directives and not self.truncate:
            value = pl.when(~text.str.contains(FINER_THAN_MICROSECONDS)).then(value)
        return value

    def _in_zone(self, value: pl.Expr, *, zoned: bool) -> pl.Expr:
        zone = self.dtype.time_zone
        if zone is None:
            return value
        if zoned:
            return value.dt.convert_time_zone(zone)
        if self.default_tz and (offset := self.default_tz.utcoffset(None)):
            return (value - offset).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        return value.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")

    def why_not(self, text: pl.Expr, spelling: Spelling) -> pl.Expr:
        return (
            pl.when(spelling.read(text).is_null())
            .then(None)
            .when(text.str.contains(FINER_THAN_MICROSECONDS) & (not self.truncate))
            .then(pl.lit("is finer than a microsecond; add truncate=True to cut it"))
            .otherwise(
                pl.lit(f"is skipped or repeated when the clocks change in {self.default_tz}")
            )
        )

    def parse_one(self, text: str) -> datetime | None:
        value = self.datetime_one(text)
        if value is None:
            return None
        self._admit(text, zoned=value.tzinfo is not None)
        if value.tzinfo is None and self.default_tz:
            value = value.replace(tzinfo=self.default_tz)
            if value.utcoffset() != value.replace(fold=1).utcoffset():
                return None
        zone = self.dtype.time_zone
        return value.astimezone(ZoneInfo(zone)) if zone else value

    def read_option(self, value: Any) -> Any:
        self._zoned = None
        value = super().read_option(value)
        return value if value.tzinfo else value.replace(tzinfo=self.default_tz)

    def comparable(self, bound: datetime, like: Any) -> Any:
        zone = like.time_zone if isinstance(like, pl.Datetime) else like.tzinfo
        if zone is None and bound.tzinfo:
            raise DefinitionError(
                f"Column {self.name!r} has a bound with a time zone and cells without. "
                "Add default_tz, or give a naive bound."
            )
        if zone is None:
            return bound
        instant = bound.astimezone(UTC) if bound.tzinfo else bound.replace(tzinfo=UTC)
        return instant.astimezone(ZoneInfo(zone)) if isinstance(zone, str) else instant


def _zone(column: str, zone: str | tzinfo | None) -> tzinfo | None:
    """A named zone, or a fixed offset, from any library's way of giving one."""
    if zone is None:
        return None
    name = zone if isinstance(zone, str) else getattr(zone, "key", getattr(zone, "zone", None))
    # dateutil 2 knows only the file that a zone came from.
    name = name or str(getattr(zone, "_filename", "")).rpartition("zoneinfo/")[2] or None
    if name is None and isinstance(zone, tzinfo) and isinstance(zone.utcoffset(None), timedelta):
        return zone
    return time_zone(f"Column {column!r}: default_tz", name or zone)
