"""Converts values to what their column holds, and finds each one that would be rounded or cut.

Databases round, cut and wrap in different ways, and some say nothing. So this is settled here,
the same for all, before a value is sent.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

import polars as pl

from clearwell.connectors.sql.columns import ColumnType, kind_of
from clearwell.connectors.sql.extremes import without_exponents
from clearwell.tables import json, repeated_keys
from clearwell.tables.json import JSON
from clearwell.tables.values import to_text, to_values
from clearwell.tables.words import FALSE_WORDS, TRUE_WORDS

Misfit = tuple[pl.Series, str]
"""Which values do not fit, and why, as the end of a sentence that starts with such a value."""

_NUMBERS = {"integer", "decimal", "float", "boolean"}
_TAKES = {
    **dict.fromkeys(_NUMBERS, _NUMBERS),
    "date": {"date", "datetime"},
    "datetime": {"date", "datetime"},
}
_BOOLEANS = dict.fromkeys(TRUE_WORDS, True) | dict.fromkeys(FALSE_WORDS, False)
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d:\d\d(\.\d{1,9})?"
_SPELLINGS = {
    "date": (_DAY, "%Y-%m-%d"),
    "time": (_CLOCK, "%H:%M:%S%.f"),
    "datetime": (f"{_DAY} {_CLOCK}", "%Y-%m-%d %H:%M:%S%.f"),
    "zoned": (rf"{_DAY} {_CLOCK}(Z|[+-]\d\d(:?\d\d)?)", "%Y-%m-%d %H:%M:%S%.f%#z"),
}


def can_hold(holds: ColumnType, dtype: pl.DataType) -> bool:
    """Tell whether any value of `dtype` could be stored without loss. Text may spell anything."""
    if holds.dtype is None:
        return True
    given, wanted = kind_of(dtype), kind_of(holds.dtype)
    return bool({given, wanted} & {"text", "json"}) or given in _TAKES.get(wanted, {wanted})


def fit(
    values: pl.Series, holds: ColumnType, refused: Collection[str] = ()
) -> tuple[pl.Series, list[Misfit]]:
    """Convert `values` to the column's type, and find those that do not fit it.

    `refused` names what the database cannot store at all: `nul`, `nan` or `infinity`.
    """
    misfits = []
    fitted = values
    if holds.dtype is not None and values.dtype != holds.dtype:
        fitted, lost = convert(values, holds.dtype)
        misfits.append((lost, "would not be stored exactly"))
    misfits += _beyond_limits(fitted, holds, refused)
    return fitted, [(marks, why) for marks, why in misfits if marks.any()]


def convert(values: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, pl.Series]:
    """Convert `values` to `dtype`, and mark those that this changes or makes null."""
    none = pl.repeat(False, len(values), eager=True)
    if values.null_count() == len(values):
        return pl.Series(values.name, dtype=dtype).clear(len(values)), none
    given, wanted = kind_of(values.dtype), kind_of(dtype)
    if wanted == "text":
        return to_text(values), none
    if wanted == "json":
        if given != "text":
            return json.encode(values.name, to_values(values)), none
        text = to_text(values)
        invalid = [not json.is_valid(cell) for cell in text.fill_null("null")]
        return text.ext.to(JSON), pl.Series(invalid, dtype=pl.Boolean)
    if given in ("text", "json"):
        return _parse(to_text(values), dtype)
    if wanted == "decimal" and given in ("float", "boolean"):
        return _parse(to_text(values.cast(pl.Int8) if given == "boolean" else values), dtype)
    if given == "boolean":
        return values.cast(dtype), none
    fitted = values != 0 if wanted == "boolean" else values.cast(dtype, strict=False)
    back = fitted.cast(pl.Int8) if wanted == "boolean" else fitted
    lost = back.cast(values.dtype, strict=False).ne_missing(values)
    if given == wanted == "float":
        lost &= values.is_not_nan()
    if wanted == "float" and lost.any():  # 19.99 is no float, but one is written as just that
        lost &= fitted.cast(pl.String).cast(values.dtype, strict=False).ne_missing(values)
    return fitted, lost


def repeated_keys_in(text: pl.Series) -> list[Misfit]:
    """Find the JSON values with two values for a key, for a type that would keep only one."""
    whole = f"[{text.str.join(',').item()}]".encode()
    if not repeated_keys.has_lost_keys(whole, json.loads(whole)):
        return []
    marked = (repeated_keys.loads_marked(cell) for cell in text.fill_null("null"))
    repeats = pl.Series([repeated_keys.first_in(value) is not None for value in marked])
    why = "has two values for one key, of which it would keep one"
    return [(repeats, why)] if repeats.any() else []


def _parse(text: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, pl.Series]:
    """Read the spellings that have one meaning: plain numbers, and ISO dates and times."""
    kind = kind_of(dtype)
    if kind == "binary":
        return text.cast(pl.Binary), pl.repeat(False, len(text), eager=True)
    text = text.str.strip_chars().replace("", None)
    if kind == "boolean":
        fitted = text.str.to_lowercase().replace_strict(_BOOLEANS, default=None, return_dtype=dtype)
    elif kind in _SPELLINGS:
        return _parse_temporal(text, dtype)
    else:
        return _parse_number(text, dtype)
    return fitted, fitted.is_null() & text.is_not_null()


def _parse_number(text: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, pl.Series]:
    lost = text.str.contains(r"^[+-]?0\d")  # such as a postal code
    if dtype.is_float():
        fitted, narrowed = convert(text.cast(pl.Float64, strict=False), dtype)
        lost |= narrowed | (fitted.is_infinite() & text.str.contains(r"\d"))
    else:
        scale = getattr(dtype, "scale", 0)
        text = without_exponents(text)
        lost |= ~text.str.contains(rf"^[+-]?\d*(\.\d{{0,{scale}}}0*)?$")
        fitted = (text if scale else text.str.replace(r"\.0*$", "")).cast(dtype, strict=False)
    return fitted, (lost | fitted.is_null()).fill_null(True) & text.is_not_null()


def _parse_temporal(text: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, pl.Series]:
    kind = kind_of(dtype)
    pattern, spelling = _SPELLINGS[kind]
    spelt = text.str.contains(f"^{pattern}$")
    if not spelt.all():
        if kind == "datetime":
            text = text.str.replace(f"^({_DAY})$", "$1 00:00:00")
        text = text.str.replace(f"^({_DAY})T", "$1 ")
        text = text.str.replace(r"(^| )(\d\d:\d\d)($|[Z+-])", "${1}${2}:00${3}")
        spelt = text.str.contains(f"^{pattern}$")
    fitted = text.str.strptime(dtype, spelling, strict=False)  # type: ignore[arg-type]
    lost = fitted.is_null() | ~spelt
    if getattr(dtype, "time_unit", None) == "us":
        lost |= text.str.contains(r"\.\d{6}0*[1-9]")
    return fitted, lost.fill_null(True) & text.is_not_null()


def _beyond_limits(
    values: pl.Series, holds: ColumnType, refused: Collection[str]
) -> Iterator[Misfit]:
    dtype = values.dtype
    if holds.characters is not None:
        yield values.str.len_chars() > holds.characters, f"is over {holds.characters:,} characters"
    if holds.octets is not None:
        yield values.cast(pl.Binary).bin.size() > holds.octets, f"is over {holds.octets:,} bytes"
    if holds.bounds is not None:
        yield ~values.is_between(*holds.bounds), "is outside {:,} to {:,}".format(*holds.bounds)
    if holds.second_digits < (6 if getattr(dtype, "time_unit", None) == "us" else 9):
        finer = values.dt.nanosecond() % 10 ** (9 - holds.second_digits) != 0
        yield finer, f"has more than {holds.second_digits} digits after the seconds"
    if holds.members is not None:
        yield ~values.is_in(holds.members), "is not one of its members"
    for pattern, why, must_match in holds.rules:
        yield to_text(values).str.contains(pattern) != must_match, why
    if "nul" in refused and dtype == pl.String:
        yield values.str.contains("\0", literal=True), "has a NUL character, which it cannot store"
    if "nan" in refused and dtype.is_float():
        yield values.is_nan(), "is not a number that it can store: use fill_nan(None)"
    if "infinity" in refused and dtype.is_float():
        yield values.is_infinite(), "is not a number that it can store"
