"""What a column of text may be. Each guess is shown every cell, and gives up at the first misfit.

The grammars are those of the typed columns, so a column reads whatever was inferred for it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from clearwell.columns import calendar
from clearwell.columns.boolean import BooleanColumn
from clearwell.columns.date import DateColumn
from clearwell.columns.datetime import DateTimeColumn
from clearwell.columns.decimal import DecimalColumn
from clearwell.columns.float import FloatColumn
from clearwell.columns.integer import IntColumn
from clearwell.columns.notation import POINT, Notation, places
from clearwell.columns.spelling import spelling
from clearwell.columns.time import TimeColumn
from clearwell.common.advice import Advice
from clearwell.inference.trailing_zeros import DecimalPlaces
from clearwell.model.column import AmbiguousFormat, Column
from clearwell.tables.values import DECIMAL_DIGITS, fits_float
from clearwell.tables.words import NULL_MARKERS

TEXT = pl.col("text")
_FLOAT_DIGITS = 15  # a float holds any number of this many digits
_SMALL = rf"-?(?:0|[1-9][0-9]{{0,{_FLOAT_DIGITS - 1}}})"
# What a number would lose: the zero of 01001, the plus of a phone number, the E of the code 12E3.
_CODE = r"^[-+]?0[0-9]|^\+[0-9 ]{7,}$|^[0-9]+[eE][0-9]+$"
_SPACED = r"^[0-9]+(?: [0-9]+)+$"
_POSTCODE_DIGITS, _PHONE_DIGITS = 6, 9


@dataclass(frozen=True)
class Verdict:
    """The kind of column to declare, with its options. `Column` stands for text."""

    kind: type[Column] = Column
    options: dict[str, Any] = field(default_factory=dict)
    remark: str | None = None
    """What was settled, or why the column stays text."""
    is_provisional: bool = False
    """Whether it depends on the plain cells too, which a first look passes over."""
    choices: list[Advice] = field(default_factory=list)
    """The options of `infer_types` that would give the column a type."""

    @property
    def reads_two_ways(self) -> bool:
        """Whether it stays text only for want of a decimal mark or an order of day and month."""
        return any({"decimal", "date_format"} & choice.options.keys() for choice in self.choices)


def two_decimal_marks(cell: str, where: str = "") -> Verdict:
    """Make the verdict on a column whose mark may stand before decimals or between thousands."""
    choices = [
        Advice("For decimal points", {"decimal": "."}),
        Advice("For decimal commas", {"decimal": ","}),
    ]
    return Verdict(remark=f"stays text: {cell!r}{where} reads two ways", choices=choices)


def two_date_orders(cell: str, formats: Sequence[str], where: str = "") -> Verdict:
    """Make the verdict on a column of dates that fit several formats."""
    choices = [
        Advice(
            f"If the {'day' if format.find('%d') < format.find('%m') else 'month'} comes first",
            {"date_format": format},
        )
        for format in formats
    ]
    return Verdict(remark=f"stays text: {cell!r}{where} reads two ways", choices=choices)


def present(cells: pl.Series) -> pl.Series:
    """Return the distinct cells that a typed column would not take for null, trimmed."""
    text = cells.drop_nulls().unique(maintain_order=True).str.strip_chars()
    return text.filter(~text.is_in(NULL_MARKERS))


class Guess(ABC):
    """One family of types."""

    misfit: str | None = None
    """Why the column cannot be of this family, once a cell has shown that."""

    @abstractmethod
    def see(self, cells: pl.Series) -> None:
        """Take in the next cells."""

    @abstractmethod
    def verdict(self) -> Verdict:
        """Name the type that holds every cell so far."""

    def learns_nothing(self, cells: pl.Expr) -> pl.Expr:
        """Whether it need not see these cells, given that the column of its verdict reads them."""
        return pl.lit(False)


class Booleans(Guess):
    """Only `true` and `false`. Words such as `no` and `Y` have other meanings too."""

    PATTERN = "^(?i:true|false)$"

    def see(self, cells: pl.Series) -> None:
        text = present(cells)
        if other := text.filter(~text.str.contains(self.PATTERN)).first():
            self.misfit = f"{other!r} is not true or false"

    def verdict(self) -> Verdict:
        return Verdict(BooleanColumn, {"null": True})


@dataclass
class _Shape:
    """What a column's numbers are like under one notation."""

    fractional: bool = False
    fits_integer: bool = True
    fits_float: bool = True
    whole_digits: int = 0
    places: int = 0

    def add(self, plain: pl.Series) -> None:
        number = TEXT.cast(pl.Float64, strict=False)
        frame = plain.to_frame("text")
        risky = frame.filter((TEXT.str.len_bytes() > _FLOAT_DIGITS) | TEXT.str.contains("[eE]"))
        self.fits_float &= risky.select(fits_float(TEXT).all()).item()
        fractional, fits_integer, whole, needed = frame.select(
            fractional=TEXT.str.contains("[.eE]").any(),
            fits=TEXT.cast(pl.Int64, strict=False).is_not_null().all(),
            whole=(number.abs().clip(1, 1e99).log10().floor() + 1).max(),
            places=places(TEXT).max(),
        ).row(0)
        self.fractional |= fractional
        self.fits_integer &= fits_integer
        self.whole_digits = max(self.whole_digits, int(whole))
        self.places = max(self.places, needed)

    def kind(self) -> tuple[type[Column], dict[str, Any]] | None:
        if self.fits_integer:
            return IntColumn, {}
        if self.fractional and self.fits_float:
            return FloatColumn, {}
        if self.whole_digits + self.places <= DECIMAL_DIGITS:
            return DecimalColumn, {"scale": self.places}
        return None


class _PhoneCodes:
    """Whole numbers such as `+44` and `555 123 456` are codes, unless other cells are amounts."""

    def __init__(self) -> None:
        self._plus: str | None = None
        self._spaced: str | None = None
        self._lengths: set[int] = set()
        self._minus = False

    def add(self, text: pl.Series) -> None:
        plus, spaced = (text.filter(text.str.contains(form)) for form in (r"^\+", _SPACED))
        self._plus = self._plus or next(iter(plus), None)
        self._spaced = self._spaced or next(iter(spaced), None)
        self._lengths |= set(spaced.str.count_matches("[0-9]").unique())
        self._minus |= bool(text.str.contains("^[-\u2212]").any())

    @property
    def code(self) -> str | None:
        """A cell that may be one. Amounts vary in length, and some are short."""
        least = _POSTCODE_DIGITS if len(self._lengths) == 1 else _PHONE_DIGITS
        spaced = self._spaced if min(self._lengths, default=0) >= least else None
        return None if self._minus else self._plus or spaced


class Numbers(Guess):
    """Integers, floats or decimals, under the one notation that fits them all."""

    PATTERN = f"{POINT.pattern}|{POINT.other.pattern}"

    def __init__(self, decimal: str | None, *, thorough: bool = False) -> None:
        marks = (decimal,) if decimal else (".", ",")
        self._shapes = {Notation(mark): _Shape() for mark in marks}
        self._thorough = thorough
        self._told = decimal is not None
        self._marked: str | None = None  # the first cell that has a point or a comma
        self._grouped = self._mixes_notations = False
        self._phone_codes = _PhoneCodes()
        self.places = DecimalPlaces()
        self._repeats = True  # whether it pays to look at distinct cells only

    @classmethod
    def at_a_glance(cls, rows: pl.DataFrame, decimal: str | None) -> Iterator[tuple[str, Numbers]]:
        """Make the guess for each column of `rows` that has only plain numbers.

        `see` would come to the same, by dozens of small queries for each column.
        """
        if decimal == "," or not rows.width:
            return
        cells = pl.all()
        joined = pl.concat(rows.select(cells.str.join("\n")).get_columns()).to_frame("text")
        counts = rows.select(
            pl.when(cells.str.len_bytes().max() <= _FLOAT_DIGITS + 1).then(cells.count())
        ).row(0)
        found = joined.select(
            lines=TEXT.str.count_matches("\n", literal=True) + 1,
            plain=TEXT.str.contains(_each_line(rf"{_SMALL}(?:\.[0-9]+)?"))
            & TEXT.str.contains("[0-9]"),
            marked=TEXT.str.contains(".", literal=True),
            # With three digits after it, a point might stand between thousands.
            proof=TEXT.str.extract(r"(?m)(\.(?:[0-9]{1,2}|[0-9]{4,}))$"),
        )
        for name, count, (lines, plain, marked, proof) in zip(
            rows.columns, counts, found.iter_rows(), strict=True
        ):
            if plain and count == lines and (proof or not marked):
                guess = cls(decimal)
                if proof:
                    guess._shapes = {POINT: _Shape(fractional=True, fits_integer=False)}
                    guess._marked = proof
                yield name, guess

    @property
    def proven_mark(self) -> str | None:
        """The decimal mark, if the cells leave no doubt of it."""
        proven = len(self._shapes) == 1 and self._marked and not self.misfit
        return next(iter(self._shapes)).mark if proven else None

    @property
    def is_marked(self) -> bool:
        """Whether any cell has had a point or a comma."""
        return self._marked is not None

    @property
    def has_commas(self) -> bool:
        """Whether any cell has had a comma."""
        return self._grouped

    @property
    def has_mixed_notations(self) -> bool:
        """Whether its only fault is that no one notation fits all the cells so far."""
        return self._mixes_notations

    def see(self, cells: pl.Series) -> None:
        # The first cells mostly settle the notation, and then one pattern clears nearly all others.
        if len(self._shapes) > 1 and len(cells) > 100:
            self._look_at(cells.head(100))
        if self._repeats:
            count, cells = len(cells), cells.unique(maintain_order=True)
            self._repeats = len(cells) * 20 < count
        if not self.misfit:
            self._look_at(cells)

    def _look_at(self, cells: pl.Series) -> None:
        if not self._thorough:
            cells = cells.to_frame("text").filter(~self._is_no_news())["text"]
        if cells.is_empty() or (text := present(cells)).is_empty():
            return
        if code := text.filter(text.str.contains(_CODE)).first():
            self.misfit = f"{code!r} is a code, which a number would change"
            return
        self._marked = self._marked or text.filter(text.str.contains("[.,]")).first()  # type: ignore[assignment]
        self._phone_codes.add(text)
        misfits = []
        for notation, shape in list(self._shapes.items()):
            plain = text.to_frame("text").select(notation.plain(TEXT))[:, 0]
            if plain.has_nulls():
                misfits.append(plain.is_null().arg_true()[0])
                del self._shapes[notation]
            else:
                shape.add(plain)
        self._grouped |= bool(text.str.contains(",", literal=True).any())
        if not self._shapes:
            other = text[max(misfits)]
            self._mixes_notations = pl.Series([other]).str.contains(self.PATTERN).item()
            like = " like the others" * self._mixes_notations
            self.misfit = f"{other!r} is not a number{like}"

    def learns_nothing(self, cells: pl.Expr) -> pl.Expr:
        # One search of them all is twice as quick. No cell that reads as a number is two lines.
        (notation, shape), *others = self._shapes.items()
        has_fractions = shape.fractional and not others
        ending = self.places.like_those_seen(notation.mark) if has_fractions else ""
        usual = cells.str.join("\n").str.contains(_each_line(_SMALL + ending))
        return usual & (cells.str.len_bytes().max().fill_null(0) <= _FLOAT_DIGITS + 1)

    def _is_no_news(self) -> pl.Expr:
        return TEXT.str.contains(f"^{self._usual()}$") & (TEXT.str.len_bytes() <= _FLOAT_DIGITS + 1)

    def _usual(self) -> str:
        """Matches the cells that are like those seen, if they are short."""
        (notation, shape), *others = self._shapes.items()
        return _SMALL if others or not shape.fractional else f"{_SMALL}(?:[{notation.mark}][0-9]+)?"

    def verdict(self, *, points_elsewhere: bool = False) -> Verdict:
        """`1.250` alone is in doubt, unless the table's other columns have decimal points."""
        (notation, shape), *others = self._shapes.items()
        if others and self._marked and (self._grouped or not points_elsewhere):
            return two_decimal_marks(self._marked)
        if (found := shape.kind()) is None:
            return Verdict(remark=f"stays text: it needs more than {DECIMAL_DIGITS} digits")
        if not self._marked and (code := self._phone_codes.code):
            doubt = f"stays text: {code!r} may be a code. If it is an amount, declare an IntColumn"
            return Verdict(remark=doubt, is_provisional=True)
        kind, options = found
        remark = None
        if notation != POINT and (self._marked or self._told):
            options["decimal"] = ","
            if self._marked:
                remark = "has " + (
                    "decimal commas" if shape.fractional else "points between thousands"
                )
        elif self._grouped:
            options["decimal"], remark = ".", "has commas between thousands"
        return Verdict(kind, options, remark, is_provisional=kind is DecimalColumn)


def _each_line(cell: str) -> str:
    """Matches lines that are each like `cell`, or stand for null."""
    return rf"\A(?:(?:{'|'.join((cell, *NULL_MARKERS))})(?:\n|\z))*\z"


class Times(Guess):
    """Dates, times, or both, in the one format that fits them all."""

    def __init__(self, first: str, formats: Sequence[str] = ()) -> None:
        """Start on a column with this `first` cell, in some of the user's `formats` if given."""
        self._first = first
        self._verdicts = _given_readings(formats) if formats else _readings(first)
        self._columns = [verdict.kind("cells", **verdict.options) for verdict in self._verdicts]
        self._given = len(formats)
        self.may_differ_by_file = len(formats) > 1 or (
            not formats and bool(calendar.OPEN.spellings_of(first))
        )
        if not self._verdicts:
            self.misfit = f"{first!r} does not say its century. Declare it with a date_format"

    @staticmethod
    def pattern() -> str:
        """Make a pattern for a cell that may be of this family."""
        return "|".join(forms.pattern for forms in (calendar.CLEAR, calendar.OPEN, calendar.CLOCK))

    def see(self, cells: pl.Series) -> None:
        if self._verdicts[0].kind is DateColumn:  # dates repeat
            cells = cells.unique(maintain_order=True)
        for verdict, column in list(zip(self._verdicts, self._columns, strict=True)):
            try:
                if (failure := column.cast_all(cells).first_failure()) is None:
                    continue
                index, reason = failure
                misfit = f"{cells[index]!r} {reason}"
            except AmbiguousFormat as error:
                misfit = f"{error.text!r} is not written like the others"
                self.may_differ_by_file = True
            self._verdicts.remove(verdict)
            self._columns.remove(column)
            self.misfit = None if self._verdicts else misfit

    def learns_nothing(self, cells: pl.Expr) -> pl.Expr:
        return pl.lit(len(self._verdicts) == 1)

    def verdict(self) -> Verdict:
        formats = [
            format
            for verdict in self._verdicts
            for format in verdict.options.values()
            if isinstance(format, str)
        ]
        # If the user's formats fit together, no cell has two meanings.
        agree = self._given > 1 and len(formats) < len(self._verdicts)
        if len(formats) > 1 and not agree:
            return two_date_orders(self._first, formats)
        return self._verdicts[0]


def _readings(first: str) -> list[Verdict]:
    """List the ways to read a column that starts with this cell."""
    if calendar.CLOCK.spellings_of(first):
        return [Verdict(TimeColumn)]
    if found := calendar.OPEN.spellings_of(first):
        return [_in_formats([form.format]) for form in found if "y" not in form.directives]
    clear = calendar.CLEAR.spellings_of(first)
    is_date = clear and "M" not in clear[0].directives
    return [*([Verdict(DateColumn)] if is_date else []), Verdict(DateTimeColumn)]


def _given_readings(formats: Sequence[str]) -> list[Verdict]:
    """List each format on its own, and then all of them together."""
    together = [_in_formats(formats)] if formats[1:] else []
    return [*(_in_formats([format]) for format in formats), *together]


def _in_formats(formats: Sequence[str]) -> Verdict:
    is_timed = any("M" in spelling(format).directives for format in formats)
    kind, option = (DateTimeColumn, "datetime_format") if is_timed else (DateColumn, "date_format")
    value = list(formats) if formats[1:] else formats[0]
    return Verdict(kind, {option: value}, f"is read as {' or '.join(formats)}")
