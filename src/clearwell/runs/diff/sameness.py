"""Tells whether two cells hold the same value, whatever their types.

Text is read by the columns' own notations and calendars, under every option that a column has.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import polars as pl
from polars.exceptions import PolarsError

from clearwell.columns import calendar
from clearwell.columns.notation import POINT
from clearwell.columns.spelling import Spelling
from clearwell.columns.symbols import Symbols
from clearwell.runs.masking import is_typed
from clearwell.tables.json import JSON
from clearwell.tables.values import DECIMAL_DIGITS, to_text
from clearwell.tables.words import FALSE_WORDS, NULL_MARKERS, TRUE_WORDS

_TEXT = pl.col("text")
_CALENDARS = (calendar.CLEAR, calendar.OPEN, calendar.Calendar(("%d%m%Y", "%m%d%Y", "%y%m%d")))
_SAMPLE = 40
_MOST_FORMATS = 8

Test = Callable[[pl.Series, pl.Series], pl.Series]


def same_cells(old: pl.Series, new: pl.Series) -> pl.Series:
    """Tell for each pair of cells whether the value was kept. Null and empty text are alike."""
    old, new = old.alias("old"), new.alias("new")  # Polars would read some names as patterns
    if old.dtype == new.dtype:
        if old.dtype == JSON:
            return old.ext.storage().eq_missing(new.ext.storage())
        same = old.eq_missing(new)
        if old.dtype == pl.String and old.null_count() + new.null_count():
            return _or_else(same, old, new, lambda a, b: a.fill_null("") == b.fill_null(""))
        return same
    if is_typed(old.dtype) and is_typed(new.dtype):
        return _same_typed(old, new)
    if is_typed(old.dtype):
        old, new = new, old
    if is_typed(new.dtype):
        return _spells(to_text(old), new)
    old, new = to_text(old).fill_null(""), to_text(new).fill_null("")
    return _or_else(old == new, old, new, _same_json)


def _or_else(same: pl.Series, old: pl.Series, new: pl.Series, test: Test) -> pl.Series:
    """Apply a slower `test` to the cells for which `same` is not yet true."""
    same = same.fill_null(False)
    doubtful = (~same).arg_true()
    if doubtful.is_empty():
        return same
    if len(doubtful) == len(same):
        return test(old, new).fill_null(False)
    return same.scatter(doubtful, test(old.gather(doubtful), new.gather(doubtful)).fill_null(False))


def _same_json(old: pl.Series, new: pl.Series) -> pl.Series:
    outside_strings = r'("(?:[^"\\]|\\.)*")|\s+'
    old, new = (side.str.replace_all(outside_strings, "${1}") for side in (old, new))
    return (old == new) & old.str.contains(r"^[\[{]")


def _same_typed(old: pl.Series, new: pl.Series) -> pl.Series:
    if old.dtype.is_temporal() != new.dtype.is_temporal():
        return old.is_null() & new.is_null()
    if bool(_zone(old)) != bool(_zone(new)):
        old, new = _wall_clock(old), _wall_clock(new)
    if old.dtype.is_decimal() or new.dtype.is_decimal():  # a float is the decimal that it prints as
        return _spells(to_text(old), new)
    try:
        there, back = old.cast(new.dtype, strict=False), new.cast(old.dtype, strict=False)
    except PolarsError:
        return old.is_null() & new.is_null()
    return there.eq_missing(new) & back.eq_missing(old)


def _spells(text: pl.Series, values: pl.Series) -> pl.Series:
    dtype = values.dtype
    same = text.is_null() & values.is_null()
    if dtype.is_integer() or dtype.is_float():
        same |= text.cast(dtype, strict=False) == values
    elif isinstance(dtype, pl.Datetime) and not dtype.time_zone:
        same |= text.str.strptime(dtype, "%Y-%m-%d %H:%M:%S", strict=False, cache=False) == values
    else:
        same |= text == to_text(values)

    def loosely(cells: pl.Series, rest: pl.Series) -> pl.Series:
        cells = cells.str.strip_chars()
        if dtype.is_numeric():
            spelt = _spells_number(cells, rest, text)
        elif dtype == pl.Boolean:
            words = cells.str.to_lowercase()
            spelt = (words.is_in(TRUE_WORDS) & rest) | (words.is_in(FALSE_WORDS) & ~rest)
        else:
            spelt = _spells_moment(cells, rest)
        return spelt.fill_null(False) | (cells.is_in(NULL_MARKERS) & rest.is_null())

    return _or_else(same, text, values, loosely)


def _spells_number(text: pl.Series, values: pl.Series, whole_column: pl.Series) -> pl.Series:
    sample = whole_column.head(1000).str.strip_chars()
    bare = Symbols.of(text).removed(_TEXT)
    same = _is_number(_read(text, POINT.plain(bare)), values)
    # `1.234` is 1234 only among numbers that all fit a decimal comma.
    needs_point = POINT.plain(bare).is_not_null() & POINT.other.plain(bare).is_null()
    if _read(sample, needs_point).any():
        return same
    return _or_else(
        same,
        text,
        values,
        lambda cells, rest: _is_number(_read(cells, POINT.other.plain(bare)), rest),
    )


def _read(text: pl.Series, reading: pl.Expr) -> pl.Series:
    return text.to_frame("text").select(reading).to_series()


def _is_number(text: pl.Series, values: pl.Series) -> pl.Series:
    dtype, floats = values.dtype, text.cast(pl.Float64, strict=False)
    if dtype.is_float():
        return (floats.cast(dtype) == values).fill_null(False)
    near = floats == (to_text(values) if dtype.is_decimal() else values).cast(pl.Float64)

    def differs(cells: pl.Series, rest: pl.Series) -> pl.Series:
        """Compare the digits that a float does not have."""
        exact = pl.Decimal(DECIMAL_DIGITS, getattr(dtype, "scale", 0))
        return cells.cast(exact, strict=False) != rest.cast(exact, strict=False)

    return ~_or_else(~near.fill_null(False), text, values, differs)


def _spells_moment(text: pl.Series, values: pl.Series) -> pl.Series:
    """Find the formats of some of the cells, and read all of them with those."""
    same = pl.repeat(False, len(text), eager=True)
    if values.dtype == pl.Duration:
        return same
    calendars = (calendar.CLOCK,) if values.dtype == pl.Time else _CALENDARS
    text = text.str.replace(" ?(?:UTC|GMT)$", "Z")
    tried: list[Spelling] = []
    while len(tried) < _MOST_FORMATS:
        rest = text.filter(~same & values.is_not_null()).drop_nulls()
        sample = rest.gather_every(len(rest) // _SAMPLE + 1)
        found = (
            form for cell in sample for known in calendars for form in known.spellings_of(cell)
        )
        if (spelling := next((form for form in found if form not in tried), None)) is None:
            break
        tried.append(spelling)
        same = _or_else(same, text, values, functools.partial(_reads_as, spelling))
    return same


def _reads_as(spelling: Spelling, text: pl.Series, values: pl.Series) -> pl.Series:
    if spelling.zoned and _zone(values):
        read, values = _read(text, spelling.read(_TEXT)), values.dt.convert_time_zone("UTC")
    else:
        read, values = _read(text, spelling.read(_TEXT, local=True)), _wall_clock(values)
        if spelling.zoned and values.dtype == pl.Datetime:  # the offset has been lost
            return pl.repeat(False, len(text), eager=True)
    return read.dt.time() == values if values.dtype == pl.Time else read == values.cast(read.dtype)


def _zone(values: pl.Series) -> str | None:
    return getattr(values.dtype, "time_zone", None)


def _wall_clock(values: pl.Series) -> pl.Series:
    return values.dt.replace_time_zone(None) if _zone(values) else values
