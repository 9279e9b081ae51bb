"""What all typed columns share: null markers, bounds, and a cast in two passes.

The first pass is one cheap Polars cast that takes the commonest spelling. Only the distinct cells
that it leaves go through the second, which knows every spelling and gives reasons.
"""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import polars as pl

from clearwell.common.errors import DataException, DefinitionError
from clearwell.common.events import ErrorPolicy
from clearwell.common.options import OneOrMany, named_options
from clearwell.model.column import AmbiguousFormat, Cast, CellErrors, Column, Fixes, Rule
from clearwell.tables.values import to_series, to_text, to_values
from clearwell.tables.words import NULL_MARKERS

_SAMPLED = 16
# What Polars strips. Python would take four control characters too.
_WHITE_SPACE = "".join(
    sign for sign in map(chr, range(0x3001)) if sign.isspace() and not "\x1c" <= sign <= "\x1f"
)
_FEW = 32  # cells, which Python looks at sooner than Polars can begin to


class Parsed(NamedTuple):
    """For each cell of the second pass, its value or else the reason that it has none."""

    values: pl.Series
    reasons: pl.Series


class TypedColumn(Column, ABC):
    """Declare a column with a type. An empty or blank cell, `NULL` and `None` are null.

    Each kind of column explains these options itself, with the types that it takes.
    """

    dtype: pl.DataType
    _ABSENT_OPTIONS: ClassVar[dict[str, str]] = {
        "blank": "as a blank cell is null in a column with a type. To refuse such cells, pass "
        "null=False."
    }

    @named_options
    def __init__(
        self,
        name: str,
        required: bool = True,
        null: bool = True,
        default: object = None,
        fix_value_fn: Fixes | None = None,
        rename: OneOrMany[str] | None = None,
        allowed_values: OneOrMany[Any] | None = None,
        save: bool = True,
        on_error: ErrorPolicy | None = None,
        min_value: object = None,
        max_value: object = None,
        *,
        null_values: OneOrMany[str | float] | None = None,
        strip: bool = True,
        sensitive: bool = False,
    ) -> None:
        super().__init__(
            name,
            required=required,
            null=null,
            fix_value_fn=fix_value_fn,
            default=default,
            rename=rename,
            allowed_values=allowed_values,
            save=save,
            on_error=on_error,
            strip=strip,
            null_values=null_values,
            sensitive=sensitive,
        )
        self.default = self._option("default", default)
        self.min_value = self._option("min_value", min_value)
        self.max_value = self._option("max_value", max_value)
        self.allowed_values = [
            self._option("allowed_values", value) for value in self.allowed_values
        ]
        # A bound may be None, or one may be naive and the other zoned.
        with suppress(TypeError):
            if self.min_value > self.max_value:
                raise DefinitionError(
                    f"Column {name!r}: min_value {min_value!r} is above max_value {max_value!r}, "
                    "so no cell could pass. Swap them."
                )

    # What each kind supplies.

    @abstractmethod
    def parse_common(self, text: pl.Expr, sample: list[str]) -> pl.Expr:
        """Cast the cells that are spelt as usual, or as in `sample`. Null the others."""

    @abstractmethod
    def parse(self, text: pl.Series, origin: pl.DataType) -> Parsed:
        """Cast trimmed cells, spelt from a column of type `origin`. May raise `AmbiguousFormat`."""

    def parse_one(self, text: str) -> Any:
        """Cast one ordinary cell without Polars' overhead. None leaves it to `parse`."""
        return None

    def refuse_one(self, text: str) -> str | None:
        """The reason that `parse` gives for a cell that is plainly bad. None leaves it to that."""
        return None

    def spell(self, values: pl.Series) -> pl.Series:
        """Values of another type as text that `parse` reads."""
        return to_text(values)

    # How the engine and users' subclasses use that.

    def cast(self, value: Any) -> Any:
        """`value` in the column's type. Raises `use_exception` if it has no such reading."""
        if isinstance(value, str):
            if (text := self._tidy_one(value)) is None:
                return None
            if (parsed := self.parse_one(text)) is not None:
                return parsed
        values, trouble = self.cast_all(to_series(self.name, [value]))
        if trouble:
            raise self.use_exception(trouble.reasons[0])
        return to_values(values)[0]

    def _tidy_one(self, cell: str) -> str | None:
        text = cell.strip(_WHITE_SPACE)
        if text in NULL_MARKERS or text in self.null_values:
            return None
        return text if self.strip else cell

    def tidy(self, cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if dtype != pl.String:
            return cells
        text = cells.str.strip_chars()
        is_null = text.is_in([*NULL_MARKERS, *self.null_values])
        return pl.when(~is_null).then(text if self.strip else cells)

    def quick(self, cells: pl.Expr, raw: pl.Series) -> pl.Expr:
        if raw.dtype != pl.String:
            if self.null_values:
                return pl.repeat(None, pl.len(), dtype=self.dtype)
            return self.convert(cells, raw.dtype)
        sample = _sample(raw)
        if self.strip and any(cell != cell.strip() for cell in sample):
            cells, sample = cells.str.strip_chars(), [cell.strip() for cell in sample]
        if self.null_values:
            cells = pl.when(~cells.is_in(self.null_values)).then(cells)
        nulls = (*NULL_MARKERS, *self.null_values)
        return self.parse_common(cells, [cell for cell in sample if cell not in nulls] or [""])

    def convert(self, cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        """The first pass over values that are not text. What it nulls is read as text next."""
        return cells if dtype == self.dtype else pl.repeat(None, pl.len(), dtype=self.dtype)

    def finish(self, raw: pl.Series, quick: pl.Series) -> Cast:
        if quick.null_count() == raw.null_count():
            return Cast(quick)
        unread = quick.is_null()
        left = (unread & raw.is_not_null() if raw.has_nulls() else unread).arg_true()
        if (
            raw.dtype == pl.String
            and len(left) <= _FEW
            and (few := self._refused(raw, left, quick))
        ):
            return few
        text = raw[left] if raw.dtype == pl.String else self.spell(raw[left])
        distinct, places = _distinct(text)
        values, reasons = self._second_pass(distinct, raw.dtype)
        if values.null_count() < len(values) or values.dtype != quick.dtype:
            at = left.clear(len(raw)).scatter(left, places)  # null where the first pass read it
            found = values.gather(at)
            if quick.null_count() < len(quick):
                found = found.zip_with(at.is_not_null(), quick.cast(values.dtype))
            quick = found.alias(raw.name)
        trouble = CellErrors.among(reasons[places])
        return Cast(quick, trouble and CellErrors(left[trouble.at], trouble.reasons))

    def _refused(self, raw: pl.Series, left: pl.Series, quick: pl.Series) -> Cast | None:
        """The cast, if each cell that is `left` stands for null or is plainly bad."""
        cells = zip(left.to_list(), map(self._tidy_one, raw[left].to_list()), strict=True)
        reasons = {at: self.refuse_one(text) for at, text in cells if text is not None}
        if None in reasons.values() or quick.dtype != self.dtype:
            return None
        at = pl.Series(list(reasons), dtype=left.dtype)
        return Cast(quick, CellErrors(at, pl.Series(list(reasons.values()))) if reasons else None)

    def _second_pass(self, distinct: pl.Series, origin: pl.DataType) -> Parsed:
        """The cast of distinct cells."""
        cells = distinct.to_frame("text").select(self.tidy(pl.col("text"), pl.String()))["text"]
        if cells.null_count() == len(cells):
            return Parsed(pl.Series(dtype=self.dtype).clear(len(cells)), cells)
        if not cells.has_nulls():
            return self.parse(cells, origin)
        present = cells.is_not_null().arg_true()
        at = present.clear(len(cells)).scatter(present, present.arg_sort())
        return Parsed(*(part.gather(at) for part in self.parse(cells[present], origin)))

    def rules(self) -> Iterator[Rule]:
        yield from super().rules()
        if self.min_value is not None:
            yield self._bound("below", operator.lt, self.min_value)
        if self.max_value is not None:
            yield self._bound("above", operator.gt, self.max_value)

    def comparable(self, bound: Any, like: Any) -> Any:
        """`bound` in a form that compares with a value, or with a column of a type, like `like`."""
        return bound

    def _bound(self, side: str, beyond: Callable[[Any, Any], Any], bound: Any) -> Rule:
        def breaks(value: Any, like: Any = None) -> Any:
            return beyond(value, self.comparable(bound, value if like is None else like))

        return Rule(f"is {side} {bound}", breaks, breaks)

    def read_option(self, value: Any) -> Any:
        """A default, bound or allowed value as the column's type."""
        return TypedColumn.cast(self, value)

    def _option(self, option: str, value: Any) -> Any:
        if value is None or self.overrides("cast"):
            return value
        try:
            return self.read_option(value)
        except (DataException, AmbiguousFormat) as error:
            reason = error.advice if isinstance(error, AmbiguousFormat) else error
            raise DefinitionError(f"Column {self.name!r}: {option} {value!r} {reason}.") from None


def _sample(raw: pl.Series) -> list[str]:
    """The first cells that are not null."""
    for cells in (raw.head(_SAMPLED), raw.head(_SAMPLED * 64), raw):
        if cells.null_count() < len(cells):
            break
    return (cells.drop_nulls() if cells.has_nulls() else cells).head(_SAMPLED).to_list()


def _distinct(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct cells of `text`, and where each cell is among them."""
    distinct = text.unique(maintain_order=True)
    places = pl.int_range(len(distinct), dtype=pl.get_index_type(), eager=True)
    if len(distinct) == 1:
        return distinct, places.new_from_index(0, len(text))
    return distinct, places if len(distinct) == len(text) else text.replace_strict(distinct, places)


def reasoned(text: pl.Series, value: pl.Expr, reason: pl.Expr) -> Parsed:
    """The cast of `text`, from expressions over `pl.col("text")`. A reason nulls the value."""
    frame = text.to_frame("text").select(value=value, reason=reason)
    return Parsed(
        frame.select(pl.when(pl.col("reason").is_null()).then("value"))[:, 0], frame["reason"]
    )
