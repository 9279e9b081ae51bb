"""The step `infer_types`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from clearwell.columns.spelling import declared
from clearwell.errors import DataError
from clearwell.inference.guesses import Verdict
from clearwell.inference.survey import Hints, survey
from clearwell.model.column import Column, column_name
from clearwell.model.options import listed, named_options, one_of
from clearwell.model.scope import Scope
from clearwell.model.step import Columns, Step, WholeStep
from clearwell.tables.identity import data_columns
from clearwell.tables.json import JSON
from clearwell.tables.names import column
from clearwell.tables.schema import type_name
from clearwell.tables.values import to_text
from clearwell.tables.whole import WholeTable

_MOST_NOTES = 8
_MOST_NAMES = 6


class InferTypes(WholeStep):
    """Reads the table once to settle the types, and once more to cast."""

    name = "infer_types"
    keeps_values = True

    def __init__(self, exclude: list[str], hints: Hints) -> None:
        self.exclude = exclude
        self.hints = hints

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        self.require(self.exclude, columns)
        return columns

    def apply(self, table: WholeTable, scope: Scope) -> Iterator[pl.DataFrame]:
        schema = table.schema
        settled = {*self.exclude, *scope.declared}
        names = [
            name
            for name in data_columns(schema)
            if schema[name] in (pl.String, JSON) and name not in settled
        ]
        verdicts = survey(table, names, self.hints)
        columns = {
            name: verdict.kind("cells", **verdict.options)
            for name, verdict in verdicts.items()
            if verdict.kind is not Column
        }
        # Numbers mixed with words, but with nothing nested, are better off as text than as JSON.
        mixed = [name for name in verdicts if schema[name] == JSON and name not in columns]
        _learn_zones(table, columns)
        for batch in table:
            yield _cast(batch, columns).with_columns(to_text(batch[name]) for name in mixed)
        for note in _notes(verdicts, columns):
            scope.note(note)


def _learn_zones(table: WholeTable, columns: dict[str, Column]) -> None:
    """Show each column a value, if only that tells its type, so that all batches are alike."""
    for name, typed in columns.items():
        if not typed.settled:
            cells = table.lazy().select(typed.tidy(column(name), table.schema[name]))
            first = cells.drop_nulls().head(1).collect()
            _cast(first, {name: typed})


def _cast(batch: pl.DataFrame, columns: dict[str, Column]) -> pl.DataFrame:
    quick = batch.select(
        typed.quick(column(name), batch[name].alias("text")).alias(name)
        for name, typed in columns.items()
    )
    done = []
    for name, typed in columns.items():
        values, reasons = typed.finish(batch[name].alias("text"), quick[name].alias("text"))
        if reasons is not None and reasons.null_count() < len(reasons):
            at = reasons.is_not_null().arg_true()[0]
            raise DataError(
                f"infer_types: {to_text(batch[name])[at]!r} in column {name!r} {reasons[at]}. "
                "Declare the column, or list it in exclude=."
            )
        done.append(values.alias(name))
    return batch.with_columns(done)


def _notes(verdicts: dict[str, Verdict], columns: dict[str, Column]) -> list[str]:
    """The count of each type, and then what was settled, for the columns that it concerns."""
    types = pl.Series([type_name(each.dtype) for each in columns.values()], dtype=pl.String)  # type: ignore[attr-defined]
    counts = [f"{(types == kind).sum()} {kind}" for kind in types.unique(maintain_order=True)]
    notes = [f"inferred {', '.join(counts)}"] if counts else []
    concerned = defaultdict(list)
    for name, verdict in verdicts.items():
        if verdict.remark:
            concerned[verdict.remark].append(name)
    for remark, names in concerned.items():
        more = f" and {len(names) - _MOST_NAMES} more" if names[_MOST_NAMES:] else ""
        notes.append(
            f"{'each of ' * (len(names) > 1)}{', '.join(names[:_MOST_NAMES])}{more} {remark}"
        )
    if rest := notes[_MOST_NOTES:]:
        notes[_MOST_NOTES:] = [f"and {len(rest)} more such notes: `clearwell init` lists them all"]
    return notes


@named_options
def infer_types(
    *, exclude: Any = None, decimal: str | None = None, date_format: str | None = None
) -> Step:
    """Give each text column the type that holds all its values without loss, if there is one.

    Codes such as `01001` stay text, and so does a column that reads two ways, such as one with only
    `1,250` or `03/04/2024`, unless `decimal` or `date_format` says which. The columns in `exclude`,
    and those that the phase declares, are left alone. Blank cells, `NULL` and `None` become null in
    a column that gets a type.
    """
    if decimal is not None:
        one_of("decimal", decimal, (".", ","))
    if date_format is not None:
        declared("date_format", date_format)
    return InferTypes([column_name(each) for each in listed(exclude)], Hints(decimal, date_format))
