"""Legal values that no column type holds, such as infinity, the year 44 BC or 60 digits.

A batch that has one gives that column as text, in which the other values are spelt as `to_text`
spells them. The engine then brings the column's other batches into the same form.
"""

from __future__ import annotations

import re
from datetime import date, datetime, timedelta
from decimal import Decimal

import polars as pl

from clearwell.tables.values import DECIMAL_DIGITS, to_text

DAY = 86_400_000_000  # in microseconds

_CLOCK = r"[ T]\d\d:\d\d:\d\d(\.\d{1,6})?"
_FAR_DATE = r"^-?infinity$|^\d{{5,7}}-\d\d-\d\d{0}$|^\d{{4,7}}-\d\d-\d\d{0} BC$"
SPELLINGS = {
    "date": _FAR_DATE.format(""),
    "datetime": _FAR_DATE.format(_CLOCK),
    "zoned": _FAR_DATE.format(rf"{_CLOCK}\+00:00"),
    "time": r"^24:00:00$",
}
"""How `moments` and `times` spell such values, by the kind of their column."""

_EPOCH = datetime(1970, 1, 1)
_FIRST_DAY, _LAST_DAY = ((day - _EPOCH.date()).days for day in (date.min, date.max))
_CYCLE_YEARS, _CYCLE_DAYS = 400, 146_097  # after which the calendar repeats
_NOT_A_NUMBER = r'"(?:[^"\\]|\\.)*"|-?Infinity|NaN|undefined'


def moments(counts: pl.Series, dtype: pl.DataType, epoch: int = 0) -> pl.Series:
    """Make a column of dates or timestamps, or of text if any is outside the years 1 to 9999.

    Args:
        counts: Days, or microseconds or nanoseconds, as `dtype` counts them. The least and the
            greatest integers stand for infinity.
        dtype: The column's type.
        epoch: The day from which they count, as days since 1970.
    """
    unit = {None: 1, "us": DAY, "ns": DAY * 1000}[getattr(dtype, "time_unit", None)]
    infinity = 2**31 - 1 if dtype == pl.Date else 2**63 - 1
    first = max((_FIRST_DAY - epoch) * unit, 1 - infinity)
    last = min((_LAST_DAY + 1 - epoch) * unit, infinity) - 1
    is_far = ~counts.is_between(first, last).fill_null(True)
    if not is_far.any():
        return (counts + epoch * unit if epoch else counts).cast(dtype)

    def spell(count: int) -> str:
        if abs(count) >= infinity:
            return "infinity" if count > 0 else "-infinity"
        return _far_moment(*divmod(count + epoch * unit, unit), dtype)

    spelt = {count: spell(count) for count in counts.filter(is_far).unique()}
    far = counts.replace_strict(spelt, default=None, return_dtype=pl.String)
    return far.zip_with(is_far, to_text(moments(counts.set(is_far, None), dtype, epoch)))


def far_moment_parts(text: str) -> tuple[int, int]:
    """Read a finite value that `moments` has spelt, as days since 1970 and microseconds."""
    year, rest = text.removesuffix(" BC").removesuffix("+00:00").split("-", 1)
    cycles, year_of_cycle = divmod(
        1 - int(year) if text.endswith("BC") else int(year), _CYCLE_YEARS
    )
    since_epoch = datetime.fromisoformat(f"{2000 + year_of_cycle}-{rest}") - _EPOCH
    days = since_epoch.days + (cycles - 2000 // _CYCLE_YEARS) * _CYCLE_DAYS
    return days, since_epoch.seconds * 1_000_000 + since_epoch.microseconds


def times(microseconds: pl.Series) -> pl.Series:
    """Make a column of times of day, or of text if any is the end of the day."""
    is_end = (microseconds >= DAY).fill_null(False)
    if not is_end.any():
        return (microseconds * 1000).cast(pl.Time)
    return to_text(times(microseconds.set(is_end, None))).set(is_end, "24:00:00")


def decimals(text: pl.Series, dtype: pl.DataType | None = None) -> pl.Series:
    """Make a column of decimals, or keep the text if there is a NaN or too many digits.

    Args:
        text: Numbers as a database writes them.
        dtype: A type that has enough places for all of them, if one is known.
    """
    if dtype is not None and (values := _all_as(text, dtype)) is not None:
        return values
    plain = without_exponents(text)
    for places in (r"\.(\d+)", r"\.(\d*[1-9])"):  # the zeros at the end go if they must
        scale = plain.str.extract(places).str.len_bytes().to_frame().max().item() or 0
        if scale <= DECIMAL_DIGITS:
            values = _all_as(plain, pl.Decimal(DECIMAL_DIGITS, scale))
            if values is not None:
                return values
    return text


def without_exponents(text: pl.Series) -> pl.Series:
    """Write out each number that has an exponent."""
    places = text.str.contains(r"^[+-]?\d*\.?\d+[eE][+-]?\d{1,3}$").arg_true()
    if places.is_empty():
        return text
    return text.clone().scatter(
        places, [format(Decimal(cell), "f") for cell in text.gather(places)]
    )


def valid_json(text: pl.Series) -> pl.Series:
    """Make valid what some databases write in JSON: NaN becomes text, and `undefined` null."""

    def as_json(token: re.Match[str]) -> str:
        word = token[0]
        return word if word.startswith('"') else "null" if word == "undefined" else f'"{word}"'

    places = text.str.contains("NaN|Infinity|undefined").arg_true()
    if places.is_empty():
        return text
    valid = [re.sub(_NOT_A_NUMBER, as_json, cell) for cell in text.gather(places)]
    return text.clone().scatter(places, valid)


def _all_as(text: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    values = text.cast(dtype, strict=False)
    return values if values.null_count() == text.null_count() else None


def _far_moment(days: int, microseconds: int, dtype: pl.DataType) -> str:
    cycles, day_of_cycle = divmod(days, _CYCLE_DAYS)
    moment = _EPOCH + timedelta(days=day_of_cycle, microseconds=microseconds)
    year = moment.year + cycles * _CYCLE_YEARS
    rest = moment.isoformat(" ")[4 : 10 if dtype == pl.Date else None]
    zone = "+00:00" if getattr(dtype, "time_zone", None) else ""
    return f"{year:04}{rest}{zone}" if year > 0 else f"{1 - year:04}{rest}{zone} BC"
