"""Profiles a file: the options that it needs, the type of each column, and its likely key."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from clearwell.columns.boolean import BooleanColumn
from clearwell.columns.date import DateColumn
from clearwell.columns.datetime import DateTimeColumn
from clearwell.columns.decimal import DecimalColumn
from clearwell.columns.float import FloatColumn
from clearwell.columns.integer import IntColumn
from clearwell.columns.json import JsonColumn
from clearwell.columns.numbers import NumberColumn
from clearwell.columns.symbols import Symbols
from clearwell.columns.time import TimeColumn
from clearwell.common.errors import SourceError
from clearwell.connectors import Advice, ReadContext
from clearwell.connectors.files.file import File
from clearwell.inference.guesses import Verdict, present
from clearwell.inference.survey import Hints, survey
from clearwell.model.column import Column
from clearwell.tables.json import JSON
from clearwell.tables.names import column, fold
from clearwell.tables.values import to_text
from clearwell.tables.whole import Spool
from clearwell.user_code.context import Context

_NAME_OF_KEY = re.compile(r"(?:^|[\W_])(?i:id|key|uuid|guid|sku|code)$|[a-z]I[Dd]$")
_KEY_COLUMNS = 6  # a key is sought among the first few columns, and those that are named like one
_ENOUGH_ROWS = 20  # in fewer, values differ by chance
_MANY_SHORT_ROWS = 0.05
_AMOUNT = r"^[^a-z]{0,40}[0-9][^a-z]{0,9}$"


class Contents(NamedTuple):
    """A glimpse of a column, as the file has it."""

    filled: int
    first: str | None


class Doubt(NamedTuple):
    """Some columns that read two ways. Each of the `choices` has options for `Hints`."""

    columns: list[str]
    choices: list[Advice]


@dataclass
class FileProfile:
    """What a file holds."""

    options: dict[str, Any]
    """For `File`: those given, and those that its layout calls for."""
    rows: int
    faults: int
    """How many records are not rows, even with those options."""
    first_faults: dict[str, int]
    """The first line that has each of their messages."""
    columns: dict[str, Verdict | None]
    """None stands for a type that no kind of column declares."""
    contents: dict[str, Contents]
    key: list[str]
    notes: list[str]
    advice: list[Advice]
    """The options of `File` that would fix the faults."""

    @property
    def doubts(self) -> list[Doubt]:
        """The columns that stay text because they read two ways, grouped by their choices."""
        doubts: list[Doubt] = []
        for name, verdict in self.columns.items():
            if verdict and verdict.choices:
                same = next((doubt for doubt in doubts if doubt.choices == verdict.choices), None)
                if same is None:
                    doubts.append(same := Doubt([], verdict.choices))
                same.columns.append(name)
        return doubts

    @property
    def key_is_named(self) -> bool:
        """Whether the key's name says that it is one, so that it will hold for other files too."""
        if len(self.key) != 1 or not _NAME_OF_KEY.search(self.key[0]):
            return False
        # Further right, `customer_id` more likely points to another table.
        return self.key[0] == next(iter(self.columns)) or fold(self.key[0]) in ("id", "uuid")


def profile(path: str, options: dict[str, Any], hints: Hints, scratch: Path) -> FileProfile:
    """Read all of the file, again if it turns out to need its short rows padded.

    No option that skips rows is ever added. It would hold for later files too, and drop unrecorded
    whatever looked like totals or units in them.
    """
    while True:
        context = ReadContext(Context(), scratch)
        table, faults = Spool(scratch), 0
        first_faults: dict[str, int] = {}
        for batch in File(path, **options).read(None, context):
            table.add(batch.rows)
            if batch.faults is not None:
                faults += batch.faults.height
                for line, message in batch.faults.select("line", "message").iter_rows():
                    first_faults.setdefault(message, line)
        if "pad_rows" in options or not _needs_padding(context.report.advice, faults, table.height):
            break
        options = options | {"pad_rows": True}
        table.discard()
    if not table.schema:
        raise SourceError(f"{File(path).label} has no rows, so there is nothing to draft from.")
    texts = [name for name, dtype in table.schema.items() if dtype in (pl.String, JSON)]
    hints = replace(hints, find_markers=True, source_stores_types=context.report.stores_types)
    inferred = survey(table, texts, hints)
    untyped = [name for name, verdict in inferred.items() if verdict.kind is Column]
    inferred |= {} if hints.keeps_text else _amounts(table, untyped, hints, scratch)
    columns = {
        name: inferred.get(name) or _of_type(table, name, dtype)
        for name, dtype in table.schema.items()
    }
    key = _key(table, columns)
    contents = _contents(table)
    return FileProfile(
        options,
        table.height,
        faults,
        first_faults,
        columns,
        contents,
        key,
        context.report.notes,
        context.report.advice,
    )


def _amounts(table: Spool, names: list[str], hints: Hints, scratch: Path) -> dict[str, Verdict]:
    """Judge those text columns that are numbers but for a symbol or for brackets."""
    first, schema = next(iter(table)), table.schema
    symbols = {
        name: found
        for name in names
        if schema[name] == pl.String
        and (cells := present(first[name].filter(first[name].str.contains(_AMOUNT)))).len()
        and (found := Symbols.of(cells))
    }
    if not symbols:
        return {}
    bare = Spool(scratch)
    for batch in table:
        bare.add(
            batch.select(found.removed(column(name)).alias(name) for name, found in symbols.items())
        )
    verdicts = {}
    for name, verdict in survey(bare, list(symbols), hints).items():
        if issubclass(verdict.kind, NumberColumn):
            verdicts[name] = replace(verdict, options=verdict.options | symbols[name].options)
        elif verdict.choices:
            verdicts[name] = verdict
    return verdicts


def _contents(table: Spool) -> dict[str, Contents]:
    found = dict.fromkeys(table.schema, Contents(0, None))
    for batch in table:
        for name, (filled, first) in found.items():
            cells = batch[name].drop_nulls()
            first = first or (to_text(cells.head(1))[0] if len(cells) else None)
            found[name] = Contents(filled + len(cells), first)
    return found


def _needs_padding(advice: list[Advice], faults: int, rows: int) -> bool:
    """Tell whether short rows are the file's habit. A few are damaged ones."""
    are_many = faults >= max(3, (rows + faults) * _MANY_SHORT_ROWS)
    return are_many and any(piece.options.keys() == {"pad_rows"} for piece in advice)


def _of_type(table: Spool, name: str, dtype: pl.DataType) -> Verdict | None:
    """Choose the kind of column for values that have a type already, if it takes them all."""
    kinds: dict[Any, type[Column]] = {
        pl.Date: DateColumn,
        pl.Datetime: DateTimeColumn,
        pl.Time: TimeColumn,
        pl.Null: Column,
        pl.Float64: FloatColumn,
        JSON.base_type(): JsonColumn,
    }
    if dtype == pl.Boolean:
        return Verdict(BooleanColumn, {"null": True})
    if isinstance(dtype, pl.Decimal):
        return Verdict(DecimalColumn, {"scale": dtype.scale})
    kind = IntColumn if dtype.is_integer() else kinds.get(dtype.base_type())
    if kind is None or any(kind("cells").cast_all(batch[name]).first_failure() for batch in table):
        return None
    return Verdict(kind)


def _key(table: Spool, columns: dict[str, Verdict | None]) -> list[str]:
    """Find the first column, or else pair of columns, that is never null and never repeats."""
    schema = table.schema
    kinds = (Column, IntColumn, DateColumn, DateTimeColumn)
    fit = {
        name: verdict
        for name, verdict in columns.items()
        if verdict and verdict.kind in kinds and schema[name] != JSON
    }
    named = [name for name in fit if _NAME_OF_KEY.search(name)][:_KEY_COLUMNS]
    early = [name for name in list(columns)[:_KEY_COLUMNS] if name in fit]
    hashes = {}
    for name in dict.fromkeys(named + early * (table.height >= _ENOUGH_ROWS)):
        typed = fit[name].kind("cells", **fit[name].options)
        parts = [typed.cast_all(batch[name]).values for batch in table]
        if table.height and not any(part.has_nulls() for part in parts):
            hashes[name] = pl.concat([part.hash() for part in parts])
    for size in (1, 2) if table.height >= _ENOUGH_ROWS else (1,):
        for names in combinations(hashes, size):
            if (
                pl.DataFrame([hashes[name].alias(name) for name in names]).n_unique()
                == table.height
            ):
                return list(names)
    return []
