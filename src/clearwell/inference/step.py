"""The step `infer_types`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import polars as pl

from clearwell.common.advice import Advice
from clearwell.common.errors import DataError
from clearwell.common.options import ColumnNames, column_names, named_options
from clearwell.inference.forecast import Forecast, columns_for, typed_rows
from clearwell.inference.guesses import Verdict
from clearwell.inference.survey import Hints, Survey
from clearwell.model.column import Column
from clearwell.model.scope import Scope
from clearwell.model.step import Columns, Step, WholeStep
from clearwell.tables.identity import data_columns
from clearwell.tables.json import JSON
from clearwell.tables.schema import type_name
from clearwell.tables.whole import WholeTable

_MOST_NOTES = 8
_MOST_NAMES = 6


class InferTypes(WholeStep):
    """Casts the table as it surveys it, and reads it again only if a type had to change."""

    name = "infer_types"
    keeps_values = True
    previews = True

    def __init__(self, exclude: list[str], hints: Hints) -> None:
        self.exclude = exclude
        self.hints = hints
        self._forecast: Forecast | None = None

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        self.require([*self.exclude, *self.hints.numbers], columns)
        return columns

    def for_schema(self, schema: pl.Schema) -> Step:
        return InferTypes(self.exclude, self.hints)  # the forecast is one run's own

    def preview(self, batch: pl.DataFrame, scope: Scope) -> None:
        if self._forecast is None:
            self._forecast = Forecast(self._survey(batch.schema, scope), scope.spool())
        self._forecast.add(batch)

    def _survey(self, schema: pl.Schema, scope: Scope) -> Survey:
        """Start on the text columns whose type neither the user nor the target has settled."""
        in_target = scope.target_types(data_columns(schema))
        settled = {*self.exclude, *scope.declared}
        types = {
            name: in_target.get(name, pl.Null())
            for name in data_columns(schema)
            if schema[name] in (pl.String, JSON) and name not in settled
        }
        names = [name for name in types if types[name] != pl.String or schema[name] == JSON]
        hints = replace(
            self.hints,
            source_stores_types=scope.source_stores_types,
            numbers={
                *self.hints.numbers,
                *(
                    name
                    for name, dtype in types.items()
                    if dtype.is_numeric() or dtype == pl.Boolean
                ),
            },
            text=frozenset(name for name in names if types[name] == pl.String),
        )
        for name in self.hints.numbers:
            if types.get(name) == pl.String:
                scope.note(f"{name} stays text, as the target holds it so. Retype it there first")
        return Survey(names, hints)

    def apply(self, table: WholeTable, scope: Scope) -> Iterator[pl.DataFrame]:
        if self._forecast is None:
            for batch in table:
                self.preview(batch, scope)
        assert self._forecast is not None
        survey = self._forecast.survey
        verdicts = survey.settle(table)
        if scope.is_last_before_target():
            _refuse_doubts(verdicts, scope.target_types(verdicts))
        batches: Iterable[pl.DataFrame] | None = self._forecast.typed_by(verdicts)
        columns = self._forecast.columns
        if batches is None or survey.conventions.by_file:
            columns = columns_for(verdicts, {})
            _learn_zones(map(survey.conventions.unified, table), columns)
            unified = map(survey.conventions.unified, table)
            batches = (typed_rows(batch, verdicts, columns, {}) for batch in unified)
        for batch in batches:
            yield _with_null_type(batch, survey.empty)
        for note, choices in _notes(verdicts, columns):
            scope.note(note, choices)


def _refuse_doubts(verdicts: Mapping[str, Verdict], types: Mapping[str, pl.DataType]) -> None:
    """Keep a target from settling a column that reads two ways, as it takes `1.250` for 1.25."""
    problems: list[str] = []
    advice: list[Advice] = []
    for name, verdict in verdicts.items():
        dtype = types.get(name, pl.Null())
        if verdict.reads_two_ways and (dtype.is_numeric() or dtype.is_temporal()):
            problems.append(
                f"The column {name!r} reads two ways, and cannot stay text, as its type in the "
                f"target is {type_name(dtype)}."
            )
            advice += [choice for choice in verdict.choices if choice not in advice]
    if problems:
        raise DataError(" ".join(problems), code="ambiguous_values", advice=advice)


def _with_null_type(batch: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    """Give no type to the columns that have no values, so that a later load can choose one."""
    if not names:
        return batch
    nulls = pl.Series(dtype=pl.Null).clear(batch.height)
    columns = batch.get_columns()
    return pl.DataFrame(
        [nulls.alias(cells.name) if cells.name in names else cells for cells in columns]
    )


def _learn_zones(batches: Iterator[pl.DataFrame], columns: dict[str, Column]) -> None:
    """Show each column a value, if only that tells its type, so that all batches are alike."""
    while unsettled := {name: typed for name, typed in columns.items() if not typed.settled}:
        if (batch := next(batches, None)) is None:
            return
        typed_rows(batch, {}, unsettled, {})


def _notes(
    verdicts: dict[str, Verdict], columns: dict[str, Column]
) -> list[tuple[str, Sequence[Advice]]]:
    """List the count of each type, and then what was settled, for the columns that it concerns."""
    types = pl.Series([type_name(typed.dtype) for typed in columns.values()], dtype=pl.String)  # type: ignore[attr-defined]
    counts = [f"{(types == kind).sum()} {kind}" for kind in types.unique(maintain_order=True)]
    notes: list[tuple[str, Sequence[Advice]]] = []
    if counts:
        notes.append((f"inferred {', '.join(counts)}", ()))
    concerned = defaultdict(list)
    for name, verdict in verdicts.items():
        if verdict.remark:
            concerned[verdict.remark, repr(verdict.choices)].append(name)
    for (remark, _), names in concerned.items():
        more = f" and {len(names) - _MOST_NAMES} more" if names[_MOST_NAMES:] else ""
        subject = f"{'each of ' * (len(names) > 1)}{', '.join(names[:_MOST_NAMES])}{more}"
        notes.append((f"{subject} {remark}", verdicts[names[0]].choices))
    if rest := notes[_MOST_NOTES:]:
        last = f"and {len(rest)} more such notes: `clearwell init` lists them all"
        notes[_MOST_NOTES:] = [(last, ())]
    return notes


@named_options
def infer_types(
    *,
    exclude: ColumnNames = None,
    decimal: Literal[".", ","] | None = None,
    date_format: str | Sequence[str] | None = None,
    numbers: ColumnNames = None,
    numbers_in_text: bool = False,
) -> Step:
    """Give each text column the type that holds all its values without loss, if there is one.

    Codes such as `01001` stay text, and so does a column that reads two ways, such as one with only
    `1,250` or `03/04/2024`. Blank cells, `NULL` and `None` become null in a column that gets a
    type. A column that the phase declares, or that the target holds as text, is left alone.

    Args:
        exclude: Other columns to leave alone.
        decimal: The mark before decimals. By default, each file must show its own.
        date_format: The `strptime` format of dates that read two ways, or a list of formats.
        numbers: Columns to read as numbers even if they have both `1.1` and `1.10`, or the source
            stores them as text.
        numbers_in_text: Make numbers and booleans of any text that the source stores as such,
            as for an API that gives every value as a JSON string.
    """
    hints = Hints.checked(
        decimal=decimal,
        date_format=date_format,
        numbers=column_names(numbers),
        numbers_in_text=numbers_in_text,
    )
    return InferTypes(column_names(exclude), hints)
