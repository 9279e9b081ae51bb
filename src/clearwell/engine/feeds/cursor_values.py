"""Reads a cursor column as values that can be put in order, and spells them for storage."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import polars as pl

from clearwell.columns.datetime import DateTimeColumn
from clearwell.common.advice import Advice
from clearwell.common.errors import DefinitionError, SourceError, suggest
from clearwell.connectors import IncrementalOptions
from clearwell.engine.feeds.stored_watermark import Watermark
from clearwell.model import headers
from clearwell.model.column import AmbiguousFormat, Column
from clearwell.tables import names
from clearwell.tables.json import JSON
from clearwell.tables.values import to_text

_NUMBER = pl.Decimal(38, 9)
_NUMBER_TEXT = r"^[+-]?\d+(\.\d+)?([eE][+-]?\d+)?$"
_EASTMOST_ZONE = timedelta(hours=14)
_DTYPES: dict[str, pl.DataType] = {
    "numbers": _NUMBER,
    "dates": pl.Date(),
    "local times": pl.Datetime("us"),
    "zoned times": pl.Datetime("us", "UTC"),
    "text": pl.String(),
}


def series_of(texts: Sequence[str | None], kind: str | None) -> pl.Series:
    """Read stored values of this kind as a series."""
    if kind is None:
        return pl.Series(dtype=pl.Null).clear(len(texts))
    return pl.Series([text and _parse(text, kind) for text in texts], dtype=_DTYPES[kind])


def at_least(values: pl.Series, bound: Any, *, strict: bool = False) -> pl.Series:
    """Mark the values that reach `bound`, or if `strict`, pass it. A null and no bound both do."""
    if bound is None or values.dtype == pl.Null or values.is_empty():
        return pl.repeat(True, len(values), eager=True)
    above: pl.Series = values > bound if strict else values >= bound
    return above.fill_null(True)


def _parse(text: str, kind: str) -> Any:
    if kind in ("text", "numbers"):
        return text if kind == "text" else Decimal(text)
    moment = datetime.fromisoformat(text)
    if kind == "zoned times":
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return moment.date() if kind == "dates" else moment.replace(tzinfo=None)


class CursorValues:
    """The cursor column of one reading.

    Args:
        options: The source's options.
        label: What messages call the source.
        starts: The watermarks that the reading starts from.

    Attributes:
        kind: What the values are, which the first that was ever read has settled.
        spelling: The latest cell, if the source gives them as text.
    """

    def __init__(
        self, options: IncrementalOptions, label: str, starts: Sequence[Watermark]
    ) -> None:
        self.name, self.label, self.lookback = str(options.column), label, options.lookback
        self.kind = next((start.kind for start in starts if start.kind), None)
        self.spelling: str | None = None
        self._declared = isinstance(options.cursor, Column)
        self._column: Column = DateTimeColumn(self.name, truncate=True)
        if isinstance(options.cursor, Column):
            self._column = copy.copy(options.cursor)
        self._unread: str | None = None
        self._found = False
        for start in starts:
            if names.fold(start.column) != names.fold(self.name):
                raise DefinitionError(
                    f"{label} has been loaded by the cursor {start.column!r}, which says nothing "
                    f"of {self.name!r}.",
                    code="cursor_changed",
                    advice=[Advice("To load it again by that one", {"full_refresh": True}, "run")],
                )

    def header_in(self, columns: list[str]) -> str | None:
        """Find the column that is the cursor, or that has it nested inside."""
        own = next(iter(headers.renames([self._column], columns)), None)
        return own or next((name for name in columns if self.name.startswith(f"{name}.")), None)

    def _cells(self, rows: pl.DataFrame) -> pl.Series | None:
        header = self.header_in(rows.columns)
        if header is None or not self.name.startswith(f"{header}."):
            return None if header is None else rows[header]
        cells, path = rows[header], self.name.removeprefix(f"{header}.").split(".")
        with suppress(pl.exceptions.PolarsError):
            while path and cells.dtype == pl.Struct:
                cells = cells.struct.field(path.pop(0))
            steps = "".join(f"[{json.dumps(step, ensure_ascii=False)}]" for step in path)
            found = to_text(cells).str.json_path_match(f"${steps}") if path else cells
            return found if found.null_count() < len(found) else None
        return None

    def of(self, rows: pl.DataFrame) -> pl.Series:
        """Give the values of the column's cells. A cell that cannot be read has none."""
        cells, nothing = self._cells(rows), pl.Series(dtype=pl.Null).clear(rows.height)
        if cells is None:
            return nothing
        self._found, cells = True, cells.alias("cell")
        if cells.dtype in (JSON, pl.Categorical, pl.Enum):
            cells = to_text(cells)
        if cells.null_count() == len(cells):
            return nothing
        try:
            values = self._column.cast_all(cells).values if self._declared else self._guess(cells)
        except AmbiguousFormat as cell:
            raise SourceError(
                f"The cursor {self.name!r} of {self.label} has {cell.text!r}, which "
                f"{cell.advice}, and pass that column as cursor=."
            ) from None
        if values.null_count() == len(values):
            self._unread = self._unread or to_text(cells.drop_nulls()).str.strip_chars().max()  # type: ignore[assignment]
            return nothing
        if cells.dtype == pl.String:
            self.spelling = cells.filter(values.is_not_null())[-1]
        return self._comparable(values)

    def require_column(self, columns: list[str], rows: int) -> None:
        """Raise `SourceError` if the whole reading has given nothing to go by."""
        if rows and not self._found:
            raise SourceError(
                f"{self.label} has no column {self.name!r} for its cursor. "
                + suggest(self.name, columns)
            )
        if self.kind is None and self._unread:
            raise SourceError(
                f"The cursor {self.name!r} of {self.label} has {self._unread!r}, which is not a "
                "number, date or time. Pass a declared column as cursor=: a DateColumn with its "
                f"format, or Column({self.name!r}) for text that rises in alphabetical order."
            )

    def _guess(self, cells: pl.Series) -> pl.Series:
        if cells.dtype != pl.String:
            return cells
        text = cells.str.strip_chars()
        is_number = text.str.contains(_NUMBER_TEXT)
        present = (text != "").sum()
        if self.kind == "numbers" or (self.kind is None and 2 * is_number.sum() > present):
            return pl.select(pl.when(is_number).then(text).cast(_NUMBER, strict=False))[:, 0]
        values = self._column.cast_all(cells).values
        return values.dt.date() if self.kind == "dates" else values

    def _comparable(self, values: pl.Series) -> pl.Series:
        dtype = values.dtype
        if dtype.is_numeric():
            kind, values = "numbers", values.cast(_NUMBER, strict=False)
        elif isinstance(dtype, pl.Datetime):
            kind = "zoned times" if dtype.time_zone else "local times"
            values = values.cast(pl.Datetime("us", dtype.time_zone and "UTC"))
        else:
            kind = {pl.Date: "dates", pl.String: "text"}.get(dtype.base_type(), str(dtype))
        if kind not in _DTYPES or kind != (self.kind or kind):
            raise SourceError(
                f"The cursor {self.name!r} of {self.label} holds {kind}, where "
                f"{self.kind or 'numbers, dates or times'} are expected. Pass another column, or "
                "a declared one that reads it, as cursor=."
            )
        self.kind = kind
        return values

    def highest_possible(self, values: pl.Series) -> Any:
        """Find the highest value that a clock can have given, or the highest if they are no times.

        One mistyped year must not carry the watermark past every row that is still to come.
        """
        now = datetime.now(UTC)
        local = (now + _EASTMOST_ZONE).replace(tzinfo=None)
        horizons = {"zoned times": now, "local times": local, "dates": local.date()}
        if values.dtype == pl.Null or self.kind not in horizons:
            return values.max()
        return values.filter(values <= horizons[self.kind]).max()

    def earlier_by(self, value: Any, length: timedelta) -> Any:
        """Go back from `value` by a length of time. Values that are no times give None."""
        if isinstance(value, datetime):
            return value - min(length, value.replace(tzinfo=None) - datetime.min)
        return value + timedelta(days=(-length).days) if isinstance(value, date) else None

    def looking_back(self, last: Any) -> Any:
        """Go back from `last` by the source's `lookback`."""
        back = self.lookback
        if not back:
            return last
        if isinstance(back, timedelta) and isinstance(last, date):
            return self.earlier_by(last, back)
        if self.kind == "numbers" and not isinstance(back, timedelta):
            return last - Decimal(str(back))
        raise DefinitionError(
            f"The cursor {self.name!r} holds {self.kind}, so lookback cannot be {back}. For times "
            "give a length such as '2h' or '3d', and for numbers a number."
        )

    def parse(self, text: str | None) -> Any:
        """Read a value that `to_text` has stored, or that a user has given."""
        if text is None:
            return None
        kind = self.kind or _kind_of_text(text)
        try:
            return _parse(text, kind)
        except (ValueError, ArithmeticError):
            raise DefinitionError(
                f"The cursor {self.name!r} of {self.label} holds {kind}, so it cannot start from "
                f"{text!r}. Give a number, or a time as in 2024-01-31T08:00:00."
            ) from None

    def to_text(self, value: Any) -> str | None:
        """Write a value as a watermark stores it."""
        return None if value is None else self.spelt(value)

    def spelt(self, value: Any, like: str = "") -> str:
        """A value as text: in the declared format, or the form of ISO 8601, that `like` has."""
        if isinstance(value, Decimal):
            text = f"{value:f}"
            return text.rstrip("0").rstrip(".") if "." in text else text
        if isinstance(value, str):
            return value
        if like and (declared := getattr(self._column, "declared", None)):
            return str(value.strftime(declared.format))
        if re.fullmatch(r"\d{4}-\d\d-\d\d", like) or not isinstance(value, datetime):
            return str(value.isoformat()[:10])
        text = value.isoformat(" " if like[10:11] == " " else "T")
        return text.replace("+00:00", "Z") if like.endswith("Z") else text


def _kind_of_text(text: str) -> str:
    """Tell the kind of a first value, before any row has shown that of the column."""
    if re.match(_NUMBER_TEXT, text):
        return "numbers"
    with suppress(ValueError):
        zoned = datetime.fromisoformat(text).tzinfo is not None
        is_date = len(text) == len("2024-01-31")
        return "dates" if is_date else "zoned times" if zoned else "local times"
    return "text"
