"""Looks at every cell of a table's text columns, and settles one reading for each column."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import polars as pl

from clearwell.columns.numbers import DecimalColumn
from clearwell.columns.spelling import spelling
from clearwell.inference.guesses import Guess, Numbers, Times, Truths, Verdict, present
from clearwell.model.column import Column
from clearwell.tables.json import JSON
from clearwell.tables.names import column

_SAMPLE = 200
_MARKER = r"^(?i:[-.*?_\u2013\u2014]+|#?n\.?/?a\.?|nan|null|none|nil|missing|unknown|\\N)$"
_MOST_MARKERS = 6
_NUMBER_START = re.compile(r"-?[0-9.]+$")


@dataclass(frozen=True)
class Hints:
    """What the user has settled."""

    decimal: str | None = None
    date_format: str | None = None
    find_markers: bool = False
    """Take cells such as `n/a` and `-` for null, where all the others have a type."""


class _Tally:
    """One column, as far as it has been seen."""

    def __init__(self, hints: Hints, guess: Guess | None = None) -> None:
        self._hints = hints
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

    def wants(self, cells: pl.Series) -> bool:
        """Whether these cells could still change the verdict."""
        return not self.is_nested and (self._may_be_typed or cells.dtype == JSON)

    def see(self, cells: pl.Series) -> None:
        if cells.null_count() == len(cells):
            return
        cells = cells.alias("text")  # Polars would take a name such as `*` for a pattern
        if cells.dtype == JSON:
            if cells.ext.storage().str.contains(r"^\s*[\[{]").any():
                self.is_nested = True
            if self.is_nested or not self._may_be_typed:
                return
            cells = self._spelt(cells)
        if self._hints.find_markers:
            is_marker = cells.str.strip_chars().str.contains(_MARKER)
            self.markers |= dict.fromkeys(present(cells.filter(is_marker)).head(_MOST_MARKERS + 1))
            cells = cells.filter(~is_marker)
            self.is_text = len(self.markers) > _MOST_MARKERS
        if self.guess is None:
            sample = present(cells.drop_nulls().head(_SAMPLE))
            self._choose(sample if len(sample) else present(cells).head(_SAMPLE))
        if self.guess and self._may_be_typed:
            self.guess.see(cells)

    def _spelt(self, cells: pl.Series) -> pl.Series:
        """Numbers mixed with text, spelt as a column of numbers would spell them."""
        return DecimalColumn("cells", decimal=self._hints.decimal).spell(cells)

    def _choose(self, sample: pl.Series) -> None:
        """The family of most of the first cells. If others differ, its remark can say how."""
        if sample.is_empty():
            return
        hints = self._hints

        def most(pattern: str) -> pl.Series | None:
            fitting = sample.filter(sample.str.contains(pattern))
            return fitting if len(fitting) * 2 >= len(sample) else None

        if hints.date_format and spelling(hints.date_format).read_one(sample[0]):
            self.guess = Times(sample[0], hints.date_format)
        elif most(Numbers.PATTERN) is not None:
            self.guess = Numbers(hints.decimal)
        elif most(Truths.PATTERN) is not None:
            self.guess = Truths()
        elif (
            most("[0-9][-/.: ]|[0-9]{4}") is not None
            and (times := most(Times.pattern())) is not None
        ):
            self.guess = Times(times[0], None)
        else:
            self.is_text = True

    def verdict(self, *, points_elsewhere: bool) -> Verdict:
        guess = self.guess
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
    """Some text or JSON columns of one table, as far as they have been seen."""

    def __init__(self, names: Sequence[str], hints: Hints) -> None:
        self.names = names
        self._hints = hints
        self._tallies = {name: _Tally(hints) for name in names}

    def see(self, batch: pl.DataFrame, already_read: Collection[str] = ()) -> None:
        """Take in the next rows. The cells of the columns `already_read` fit their verdicts."""
        tests = [
            guess.learns_nothing(column(name)).alias(name)
            for name in already_read
            if batch[name].dtype == pl.String and (guess := self._tallies[name].guess)
        ]
        cleared = {each.name for each in batch.select(tests) if each.item()} if tests else set()
        for name, guess in Numbers.at_a_glance(self._unmet(batch), self._hints.decimal):
            self._tallies[name].guess = guess
            cleared.add(name)
        _show(batch, {name: each for name, each in self._tallies.items() if name not in cleared})

    def verdicts(self) -> dict[str, Verdict]:
        """The verdict so far on each column, apart from those that are nested."""
        points = self._has_only_points()
        return {
            name: tally.verdict(points_elsewhere=points)
            for name, tally in self._tallies.items()
            if not tally.is_nested
        }

    def settle(self, table: Iterable[pl.DataFrame]) -> dict[str, Verdict]:
        """The last word, once all of `table` has been seen. It may be read again."""
        verdicts, points = self.verdicts(), self._has_only_points()
        again = {
            name: _Tally(self._hints, Numbers(self._hints.decimal, thorough=True))
            for name, verdict in verdicts.items()
            if verdict.is_provisional
        }
        for batch in table if again else ():
            _show(batch, again)
        return verdicts | {
            name: each.verdict(points_elsewhere=points) for name, each in again.items()
        }

    def _unmet(self, batch: pl.DataFrame) -> pl.DataFrame:
        """The text columns that have yet to show their family, and that start like numbers."""
        if self._hints.date_format:  # which may be all digits
            return pl.DataFrame()
        unmet = (batch[name] for name, each in self._tallies.items() if each.is_unmet)
        return pl.DataFrame(
            cells
            for cells in unmet
            if cells.dtype == pl.String and _NUMBER_START.match(str(cells.first(ignore_nulls=True)))
        )

    def _has_only_points(self) -> bool:
        guesses = (each.guess for each in self._tallies.values())
        return {each.proven_mark for each in guesses if isinstance(each, Numbers)} - {None} == {"."}


def survey(table: Iterable[pl.DataFrame], names: Sequence[str], hints: Hints) -> dict[str, Verdict]:
    """The verdict on each of these text or JSON columns, apart from those that are nested.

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
