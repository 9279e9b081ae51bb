"""Writes an xlsx workbook of one sheet, row by row. Text stays text, and nothing is rounded."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Any

import polars as pl

from clearwell.common.errors import missing_extra
from clearwell.connectors import DefinitionError, TargetError
from clearwell.tables.values import to_text

REJECTS_SHEET = "Rejected rows"
_ROWS = 1_048_576
_COLUMNS = 16_384
_CHARACTERS = 32_767
_DIGITS = 15
_FIRST_DAY = date(1900, 3, 1)  # before it, Excel's calendar is wrong
_FORMATS = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}


class _WholeFloat(float):
    """Is written with every digit. XlsxWriter asks for 16, and some floats need 17."""

    def __format__(self, spec: str) -> str:
        return float.__repr__(self).upper().removesuffix(".0")


def write_workbook(batches: Iterator[pl.DataFrame], path: Path, name: str, sheet: str) -> None:
    """A value that Excel cannot hold exactly, such as a 20-digit id, is written as text."""
    try:
        import xlsxwriter
    except ImportError:
        raise missing_extra("excel", f"Writing {name}") from None
    if len(sheet) > 31 or re.search(r"[\[\]:*?/\\]|^'|'$", sheet):
        raise DefinitionError(
            f"A sheet's name has up to 31 characters, none of []:*?/\\: {sheet!r}."
        )
    with (
        tempfile.TemporaryDirectory() as folder,
        xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": folder}) as book,
    ):
        book.use_zip64()
        page = book.add_worksheet(sheet)
        styles = {kind: book.add_format({"num_format": code}) for kind, code in _FORMATS.items()}
        row = 0
        for batch in batches:
            if max(row, 1) + batch.height > _ROWS or batch.width > _COLUMNS:
                raise TargetError(
                    f"{name} cannot hold more than {_ROWS - 1:,} rows or {_COLUMNS:,} columns. "
                    "Write CSV or Parquet."
                )
            if not row:
                _write_header(book, page, batch.columns)
                row = 1
            columns = [_cells(values, name, row) for values in batch.get_columns()]
            kinds = [styles.get(dtype.base_type()) for dtype in batch.dtypes]
            _write_rows(page, row, columns, kinds)
            row += batch.height


def _write_header(book: Any, page: Any, names: list[str]) -> None:
    bold = book.add_format({"bold": True})
    page.freeze_panes(1, 0)
    for at, name in enumerate(names):
        page.set_column(at, at, min(max(len(name) + 2, 19), 40))
        _text_writer(page, bold)(0, at, name, bold)


def _write_rows(page: Any, first: int, columns: list[list[Any]], styles: list[Any]) -> None:
    writers = {
        str: _text_writer(page, None),
        bool: page.write_boolean,
        int: page.write_number,
        float: lambda row, at, cell, style: page.write_number(row, at, _WholeFloat(cell), style),
    }
    for row, cells in enumerate(zip(*columns, strict=True), first):
        for at, cell in enumerate(cells):
            if cell is not None:
                writers.get(type(cell), page.write_datetime)(row, at, cell, styles[at])


def _text_writer(page: Any, style: Any) -> Callable[[int, int, str, Any], None]:
    def write(row: int, at: int, text: str, _: Any) -> None:
        if text.startswith("<r>") and text.endswith("</r>"):  # the library takes this for markup
            page.write_rich_string(row, at, text[:1], text[1:2], text[2:])
        else:
            page.write_string(row, at, text, style)

    return write


def _cells(values: pl.Series, name: str, first_row: int) -> list[Any]:
    dtype = values.dtype
    if dtype in (pl.Boolean, pl.Time):
        return values.to_list()
    text = to_text(values)
    if dtype.is_float():
        native = values.cast(pl.Float64)
        fits = native.is_finite()
    elif dtype.is_numeric():
        native = values.cast(pl.Float64)
        digits = text.str.replace(r"(\.\d*?)0+$", "${1}").str.replace_all(r"^[-0.]+|\.", "")
        fits = digits.str.len_bytes() <= _DIGITS
    elif dtype == pl.Date:
        native, fits = values, values >= _FIRST_DAY
    elif isinstance(dtype, pl.Datetime) and not dtype.time_zone:
        native = values
        fits = (values >= datetime(*_FIRST_DAY.timetuple()[:3])) & (
            values.dt.nanosecond() % 10**6 == 0
        )
    else:
        if (long := text.str.len_chars() > _CHARACTERS).any():
            raise TargetError(
                f"{name} row {first_row + long.arg_true()[0] + 1}, column {values.name!r}, has "
                f"more than the {_CHARACTERS:,} characters that a cell holds. Write CSV or Parquet."
            )
        return text.to_list()
    if fits.all():
        return native.to_list()
    return [value if ok else other for value, other, ok in zip(native, text, fits, strict=True)]
