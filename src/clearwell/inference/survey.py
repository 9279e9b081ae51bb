"""Looks at every cell of a table's text columns, and settles one reading for each column."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from clearwell.columns.decimal import DecimalColumn
from clearwell.columns.numbers import DecimalMark
from clearwell.columns.spelling import declared, spelling
from clearwell.common.advice import Advice
from clearwell.common.options import listed, one_of
from clearwell.inference.guesses import Booleans, Guess, Numbers, Times, Verdict, present
from clearwell.inference.per_file import Conventions, Unified, settle_each_file
from clearwell.inference.trailing_zeros import count_places, merged_cells, names_an_amount
from clearwell.model.column import Column
from clearwell.tables.identity import SOURCE
from clearwell.tables.json import JSON
from clearwell.tables.names import column
from clearwell.tables.values import to_text

_SAMPLE = 200
_MARKER = r"^(?i:[-.*?_\u2013\u2014]+|#?n\.?/?a\.?|nan|null|none|nil|missing|unknown|\\N)$"
_MOST_MARKERS = 6
_ISO_DATE = "%Y-%m-%d"
_NUMBERS_IN_TEXT = Advice("To make numbers of such text", {"numbers_in_text": True})
_NUMBER_START = re.compile(r"-?[0-9.]+$")


@dataclass(frozen=True)
class Hints:
    """What is known about a table before its cells are looked at.

    Attributes:
        decimal: The mark before decimals.
        date_format: The `strptime` formats of dates that read two ways.
        numbers_in_text: Whether to make numbers even of what the source stores as text.
        find_markers: Whether to take cells such as `n/a` for null, where all others have a type.
        source_stores_types: Whether the source tells text from numbers.
        numbers: The columns that the user or the target says are numbers or booleans.
        text: Those that the target holds as text.
    """

    decimal: DecimalMark | None = None
    date_format: str | Sequence[str] | None = None
    numbers_in_text: bool = False
    find_markers: bool = False
    source_stores_types: bool = False
    numbers: Collection[str] = ()
    text: Collection[str] = ()

    @classmethod
    def checked(cls, **given: Any) -> Hints:
        """Make hints from a user's options. Raises `DefinitionError` for one that is not valid."""
        hints = cls(**given)
        if hints.decimal is not None:
            one_of("decimal", hints.decimal, (".", ","))
        for format in hints.date_formats:
            declared("date_format", format)
        return hints

    @property
    def date_formats(self) -> list[str]:
        """`date_format` as a list."""
        return listed(self.date_format)

    @property
    def keeps_text(self) -> bool:
        """Whether text may only become dates and times."""
        return self.source_stores_types and not self.numbers_in_text


class _Tally:
    """One column, as far as it has been seen."""

    def __init__(
        self, hints: Hints, guess: Guess | None = None, *, is_numeric: bool = False
    ) -> None:
        self._hints = hints
        self._keeps_text = hints.keeps_text and not is_numeric
        self._has_stored_text = False
        self.guess = guess
        self.is_text = False
        self.is_nested = False
        self.markers: dict[str, None] = {}

    @property
    def _may_be_typed(self) -> bool:
        return not (self.is_text or (self.guess and self.guess.misfit))

    @property
    def is_unmet(self) -> bool:
        """Whether it has had no value so far."""
        return self.guess is None and not self.is_text

    @property
    def numbers(self) -> Numbers | None:
        """Its guess, if it may be a column of numbers."""
        return self.guess if isinstance(self.guess, Numbers) and self._may_be_typed else None

    def wants(self, cells: pl.Series) -> bool:
        """Tell whether these cells could still change the verdict."""
        return not self.is_nested and (self._may_be_typed or cells.dtype == JSON)

    def see(self, cells: pl.Series) -> None:
        if cells.null_count() == len(cells):
            return
        stored_text = cells = cells.alias("text")  # Polars would take a name like `*` for a pattern
        if cells.dtype == JSON:
            if cells.ext.storage().str.contains(r"^\s*[\[{]").any():
                self.is_nested = True
            if self.is_nested or not self._may_be_typed:
                return
            is_string = cells.ext.storage().str.starts_with('"')
            # Numbers mixed with text are spelt as a column of numbers would spell them.
            cells = DecimalColumn("cells", decimal=self._hints.decimal).spell(cells)
            stored_text = cells.filter(is_string)
        if self._hints.find_markers:
            is_marker = cells.str.strip_chars().str.contains(_MARKER)
            self.markers |= dict.fromkeys(present(cells.filter(is_marker)).head(_MOST_MARKERS + 1))
            cells = cells.filter(~is_marker)
            self.is_text = len(self.markers) > _MOST_MARKERS
        if self.guess is None:
            sample = present(cells.drop_nulls().head(_SAMPLE))
            self._choose(sample if len(sample) else present(cells).head(_SAMPLE))
        if self._keeps_text and isinstance(self.guess, Numbers | Booleans):
            # A sheet's numbers arrive as text where their column has a marker such as n/a.
            self._has_stored_text |= not self.markers and bool(len(present(stored_text)))
            self.is_text |= self._has_stored_text
        if self.guess and self._may_be_typed:
            self.guess.see(cells)

    def _choose(self, sample: pl.Series) -> None:
        """Pick the family of most of the first cells. If others differ, its remark can say how."""
        if sample.is_empty():
            return
        hints = self._hints

        def most(pattern: str) -> pl.Series | None:
            fitting = sample.filter(sample.str.contains(pattern))
            return fitting if len(fitting) * 2 >= len(sample) else None

        formats = hints.date_formats
        tried = sample if hints.source_stores_types else sample.head(1)
        if any(spelling(format).read_one(cell) for format in formats for cell in tried):
            # A sheet's true dates come in ISO 8601 where their column has typed ones too.
            true_dates = [_ISO_DATE] * (hints.source_stores_types and _ISO_DATE not in formats)
            self.guess = Times(sample[0], [*formats, *true_dates])
        elif most(Numbers.PATTERN) is not None:
            self.guess = Numbers(hints.decimal)
        elif most(Booleans.PATTERN) is not None:
            self.guess = Booleans()
        elif (
            most("[0-9][-/.: ]|[0-9]{4}") is not None
            and (times := most(Times.pattern())) is not None
        ):
            self.guess = Times(times[0])
        else:
            self.is_text = True

    def verdict(self, *, points_elsewhere: bool) -> Verdict:
        guess = self.guess
        if self._has_stored_text:
            return Verdict(
                remark="stays text, as the source stores it so",
                choices=[_NUMBERS_IN_TEXT],
            )
        if guess is None or self.is_text:
            return Verdict()
        if guess.misfit:
            return Verdict(remark=f"stays text: {guess.misfit}")
        if isinstance(guess, Numbers):
            verdict = guess.verdict(points_elsewhere=points_elsewhere)
        else:
            verdict = guess.verdict()
        if self.markers and verdict.kind is not Column:
            return replace(verdict, options={**verdict.options, "null_values": list(self.markers)})
        return verdict


class Survey:
    """Some text or JSON columns of one table, as far as they have been seen.

    Attributes:
        names: Those columns.
        empty: The ones that have had only nulls.
        conventions: What each file has settled for itself, once the survey is settled.
    """

    def __init__(self, names: Sequence[str], hints: Hints) -> None:
        self.names = names
        self.empty = set(names)
        self.conventions = Conventions()
        self._hints = hints
        self._tallies = {name: _Tally(hints, is_numeric=name in hints.numbers) for name in names}
        for name in set(hints.text).intersection(names):
            self._tallies[name].is_text = True
        self._files: set[str] = set()  # as far as is needed to know that there are several
        self._mixed: set[str] = set()  # the columns that are JSON

    def see(self, batch: pl.DataFrame, already_read: Collection[str] = ()) -> None:
        """Take in the next rows. The cells of the columns `already_read` fit their verdicts."""
        columns = {cells.name: cells for cells in batch.get_columns()}
        tests = [
            guess.learns_nothing(column(name)).alias(name)
            for name in already_read
            if columns[name].dtype == pl.String and (guess := self._tallies[name].guess)
        ]
        cleared = {test.name for test in batch.select(tests) if test.item()} if tests else set()
        uncounted = {name: cells for name, cells in columns.items() if name not in cleared}
        for name, guess in Numbers.at_a_glance(self._unmet(columns), self._hints.decimal):
            self._tallies[name].guess = guess
            cleared.add(name)
        _show(batch, {name: tally for name, tally in self._tallies.items() if name not in cleared})
        self._count_places(uncounted)
        self.empty = {name for name in self.empty if columns[name].null_count() == batch.height}
        self._mixed |= {name for name in self.names if columns[name].dtype == JSON}
        if SOURCE in columns and len(self._files) < 2 and batch.height:
            files = columns[SOURCE]
            self._files |= {files[0], *files.filter(files != files[0]).head(1)} - {None}

    def verdicts(self) -> dict[str, Verdict]:
        """Give the verdict so far on each column, apart from those that are nested."""
        points = self._has_only_points()
        return {
            name: tally.verdict(points_elsewhere=points)
            for name, tally in self._tallies.items()
            if not tally.is_nested
        }

    def settle(self, table: Iterable[pl.DataFrame]) -> dict[str, Verdict]:
        """Give the final verdicts, once all of `table` has been seen. It may be read again."""
        verdicts, points = self.verdicts(), self._has_only_points()
        again = {
            name: _Tally(self._hints, Numbers(self._hints.decimal, thorough=True), is_numeric=True)
            for name, verdict in verdicts.items()
            if verdict.is_provisional
        }
        for batch in table if again else ():
            _show(batch, again)
        verdicts |= {name: tally.verdict(points_elsewhere=points) for name, tally in again.items()}
        for name, verdict in verdicts.items():
            numbers = self._tallies[name].numbers
            may_merge = numbers and numbers.places.may_merge and name not in self._hints.numbers
            if not may_merge or verdict.kind is Column or names_an_amount(name):
                continue
            if pair := merged_cells(table, name, verdict.options.get("decimal", ".")):
                verdicts[name] = Verdict(
                    remark=f"stays text: {pair[0]!r} and {pair[1]!r} would become one number",
                    choices=[Advice("If they are the same", {"numbers": [name]})],
                )
        return verdicts | (self._settle_each_file(table) if len(self._files) > 1 else {})

    def _settle_each_file(self, table: Iterable[pl.DataFrame]) -> dict[str, Verdict]:
        """Give new verdicts on the columns where one file would otherwise settle another's."""
        numbers, in_question, dates = [], [], []
        for name, tally in self._tallies.items():
            if name in self._mixed or tally.is_text:
                continue
            guess = tally.guess
            if isinstance(guess, Times) and guess.may_differ_by_file:
                dates.append(name)
            elif isinstance(guess, Numbers) and guess.is_marked and not self._hints.decimal:
                numbers.append(name)
                is_open = tally.numbers and (guess.has_commas or guess.places.has_three)
                in_question += [name] * bool(is_open or guess.has_mixed_notations)
        formats = self._hints.date_formats
        found = settle_each_file(table, in_question, dates, formats, numbers)
        hints = replace(self._hints, decimal=".", date_format=None)
        unified = survey(Unified(table, found), list(found.by_file), hints) if found.by_file else {}
        typed = {name: verdict for name, verdict in unified.items() if verdict.kind is not Column}
        self.conventions = Conventions(by_file={name: found.by_file[name] for name in typed})
        remark = "is read by each file's own convention"
        return found.doubts | {name: replace(typed[name], remark=remark) for name in typed}

    def _count_places(self, columns: Mapping[str, pl.Series]) -> None:
        by_mark = defaultdict(list)
        for name, tally in self._tallies.items():
            numbers, cells = tally.numbers, columns.get(name)
            if numbers is None or cells is None or cells.null_count() == len(cells):
                continue
            if mark := numbers.proven_mark:
                by_mark[mark].append((to_text(cells), numbers.places))
            else:  # its cells are whole, or have three digits after their mark
                numbers.places.add(0, 3 * numbers.is_marked, has_three=numbers.is_marked)
        for mark, counted in by_mark.items():
            count_places(counted, mark)

    def _unmet(self, columns: Mapping[str, pl.Series]) -> pl.DataFrame:
        """Pick the text columns that have yet to show their family, and start like numbers."""
        if self._hints.date_format or self._hints.keeps_text:  # a date may be all digits
            return pl.DataFrame()
        unmet = (columns[name] for name, tally in self._tallies.items() if tally.is_unmet)
        return pl.DataFrame(
            [
                cells
                for cells in unmet
                if cells.dtype == pl.String
                and _NUMBER_START.match(str(cells.first(ignore_nulls=True)))
            ]
        )

    def _has_only_points(self) -> bool:
        guesses = (tally.guess for tally in self._tallies.values())
        marks = {guess.proven_mark for guess in guesses if isinstance(guess, Numbers)}
        return marks - {None} == {"."}


def survey(table: Iterable[pl.DataFrame], names: Sequence[str], hints: Hints) -> dict[str, Verdict]:
    """Give the verdict on each of these text or JSON columns, apart from those that are nested.

    `table` may be read twice.
    """
    seen = Survey(names, hints)
    for batch in table:
        seen.see(batch)
    return seen.settle(table)


def _show(batch: pl.DataFrame, tallies: dict[str, _Tally]) -> None:
    if names := [name for name, tally in tallies.items() if tally.wants(batch[name])]:
        with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
            list(threads.map(_Tally.see, map(tallies.get, names), map(batch.get_column, names)))
