"""The columns that a Table Schema's fields become.

Clearwell's own columns take `5.0` as an integer, `yes` as true and `NULL` as null. A contract says
how a value is written, so these take only that, and then leave the cast to the usual kind.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from clearwell.columns.boolean import BooleanColumn
from clearwell.columns.date import DateColumn
from clearwell.columns.datetime import DateTimeColumn
from clearwell.columns.decimal import DecimalColumn
from clearwell.columns.float import FloatColumn
from clearwell.columns.integer import IntColumn
from clearwell.columns.json import JsonColumn
from clearwell.columns.time import TimeColumn
from clearwell.columns.typed import TypedColumn
from clearwell.contracts.descriptor import Field, values_of
from clearwell.model.column import Cast, CellErrors, Column, Rule
from clearwell.tables.values import to_series, to_values
from clearwell.tables.words import NULL_MARKERS

_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?"
_SPELLINGS = {
    "integer": r"[-+]?[0-9]+",
    "number": r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "year": r"[0-9]{4}",
    "date": r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}",
    "time": _CLOCK,
    "datetime": rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[T ]{_CLOCK}(Z|[-+][0-9]{{2}}:?[0-9]{{2}})?",
    "object": r"(?s)\s*\{.*",
    "geojson": r"(?s)\s*\{.*",
    "array": r"(?s)\s*\[.*",
}
_YEAR_AND_MONTH = r"[0-9]{4}-(0[1-9]|1[0-2])"

TEMPORAL_TYPES = ("date", "time", "datetime")


def matches(text: pl.Expr, pattern: str) -> pl.Expr:
    """Tell whether the whole of each text matches, as a Table Schema's pattern must."""
    return text.cast(pl.String).str.contains(f"^(?:{pattern})$")


class FieldColumn(Column):
    """A column that keeps its `field`, with the missing values and the constraints that hold."""

    field: Field

    @classmethod
    def of(cls, field: Field, **options: Any) -> FieldColumn:
        """Make the column, with the options of its usual kind."""
        column = cls.__new__(cls)
        column.field = field  # first, since its bounds are read in the field's own notation
        cls.__init__(column, field.name, strip=False, **options)
        return column

    @property
    def missing(self) -> list[str]:
        """The texts that stand for null. An empty cell always does."""
        return ["", *map(str, values_of(self.field.missing_values or []))]


class TextField(FieldColumn):
    """A string, or a type that has no column of its own."""

    def tidy(self, cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        cells = super().tidy(cells, dtype)
        return pl.when(~cells.is_in(self.missing)).then(cells) if dtype == pl.String else cells

    def rules(self) -> Iterator[Rule]:
        yield from super().rules()
        constraints = self.field.constraints
        if self.field.type == "yearmonth":
            yield _pattern_rule(_YEAR_AND_MONTH, "is not a year and month, as 2024-01 is")
        if (pattern := constraints.get("pattern")) is not None:
            yield _pattern_rule(pattern, f"does not match {pattern}")
        if (least := constraints.get("minLength")) is not None:
            yield _length_rule(f"has fewer characters than {least}", operator.lt, least)
        if (most := constraints.get("maxLength")) is not None:
            yield _length_rule(f"has more characters than {most}", operator.gt, most)


def _pattern_rule(pattern: str, message: str) -> Rule:
    return Rule(
        message,
        lambda values, _: ~matches(values, pattern),
        lambda value: not re.fullmatch(pattern, str(value)),
    )


def _length_rule(message: str, beyond: Any, limit: int) -> Rule:
    return Rule(
        message,
        lambda values, _: beyond(values.cast(pl.String).str.len_chars(), limit),
        lambda value: beyond(len(str(value)), limit),
    )


class TypedField(FieldColumn, TypedColumn):
    """Lets only the field's spellings through to the cast of the kind that it is mixed with."""

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self.above, self.below = (
            self._option(bound, self.field.constraints.get(bound))
            for bound in ("exclusiveMinimum", "exclusiveMaximum")
        )

    def quick(self, cells: pl.Expr, raw: pl.Series) -> pl.Expr:
        if raw.dtype != pl.String:
            return super().quick(cells, raw)
        text = self._in_usual_notation(pl.when(~cells.is_in(self.missing)).then(cells))
        if self.field.type in TEMPORAL_TYPES and self.field.format != "default":
            return pl.when(~text.str.strip_chars().is_in(NULL_MARKERS)).then(text)
        spelling = _SPELLINGS.get(self.field.type)
        return pl.when(matches(text, spelling)).then(text) if spelling else text

    def finish(self, raw: pl.Series, quick: pl.Series) -> Cast:
        if raw.dtype != pl.String:
            return super().finish(raw, quick)
        text = quick
        first_pass = text.to_frame("text").select(super().quick(pl.first(), text))[:, 0]
        values, trouble = super().finish(text, first_pass.alias(raw.name))
        misspelt = (text.is_null() & ~raw.is_in(self.missing)).arg_true()
        if misspelt.is_empty():
            return Cast(values, trouble)
        reason = f"is not written as the contract's {self.field.type}"
        reasons = pl.Series(dtype=pl.String).clear(len(raw)).scatter(misspelt, reason)
        if trouble:
            reasons = reasons.scatter(trouble.at, trouble.reasons)
        return Cast(values, CellErrors.among(reasons))

    def _in_usual_notation(self, text: pl.Expr) -> pl.Expr:
        field = self.field
        if field.type == "boolean":
            meanings = dict.fromkeys(field.true_values, "true")
            meanings |= dict.fromkeys(field.false_values, "false")
            return text.replace_strict(meanings, default=None, return_dtype=pl.String)
        if field.type not in ("integer", "number"):
            return text
        text = text.str.strip_chars()
        if not field.bare_number:  # such as a currency's sign, but no mark that the value needs
            mark = pl.escape_regex(field.decimal_char)
            text = text.str.extract(rf"^[^-0-9]*?(-?(?:{mark})?[0-9](?:.*[0-9])?)[^0-9]*$")
        if field.group_char:
            text = text.str.replace_all(field.group_char, "", literal=True)
        if field.decimal_char == ".":
            return text
        pointed = text.str.replace(field.decimal_char, ".", literal=True)
        return pl.when(~text.str.contains(".", literal=True)).then(pointed)

    def read_option(self, value: Any) -> Any:
        values, trouble = self.cast_all(to_series(self.name, [value]))
        if trouble:
            raise self.use_exception(trouble.reasons[0])
        return to_values(values)[0]

    def rules(self) -> Iterator[Rule]:
        yield from super().rules()
        if self.above is not None:
            yield self._bound("not above", operator.le, self.above)
        if self.below is not None:
            yield self._bound("not below", operator.ge, self.below)


class IntegerField(TypedField, IntColumn):
    """An integer or a year."""


class DecimalField(TypedField, DecimalColumn):
    """A number, which is kept exact."""


class FloatField(TypedField, FloatColumn):
    """A number with `floatNumber`."""


class BooleanField(TypedField, BooleanColumn):
    """A boolean."""


class DateField(TypedField, DateColumn):
    """A date."""


class TimeField(TypedField, TimeColumn):
    """A time."""


class DateTimeField(TypedField, DateTimeColumn):
    """A date and time."""


class JsonField(TypedField, JsonColumn):
    """An object, an array or GeoJSON."""
