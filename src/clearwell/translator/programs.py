"""A translated function, ready to run over batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from clearwell.common.events import Policy
from clearwell.model.step import FINDINGS, Callee
from clearwell.tables.handover import is_natural
from clearwell.tables.identity import data_columns
from clearwell.tables.json import JSON
from clearwell.tables.pieces import Chunk, Piece
from clearwell.tables.values import to_values, value_text
from clearwell.translator.fallback import Fallback, Hints
from clearwell.translator.machine import PathEnded
from clearwell.translator.plans import Effort, Made, Plan, Planner, column
from clearwell.translator.rows import Layer, Notice, RowReader
from clearwell.translator.values import (
    DTYPES,
    NONE,
    Kind,
    Known,
    Value,
    cells_of,
)

_FEW_VALUES = 1000

Fix = str | Callable[[Any], Any]


class BatchResult(NamedTuple):
    """What the expressions made of a batch, apart from the rows that must run in Python."""

    doubted: pl.Series
    pieces: list[Piece]
    findings: pl.DataFrame
    effort: Effort


class _Layer(NamedTuple):
    where: str
    slots: list[tuple[str, str | None]]
    parts: dict[str, dict[Kind, str]]


class _Notice(NamedTuple):
    where: str
    message: str
    notice: Notice


class _RowPlan(Plan):
    """One reading of a row step."""

    def __init__(self, reader: RowReader, unchanged: set[str]) -> None:
        super().__init__(reader)
        self.layers = [self._layer(layer, unchanged) for layer in reader.layers]
        self.notices = [
            _Notice(self.name(notice.where), self.parts(notice.message, notice.where)[str], notice)
            for notice in reader.notices
            if notice.where is not False
        ]
        self.close()

    def _layer(self, layer: Layer, unchanged: set[str]) -> _Layer:
        record = layer.record
        slots = [
            (key, None if present is True else self.name(present))
            for key, present in record.slots.values()
        ]
        parts = {
            key: self.parts(value, layer.where, record.has[key])
            for key, value in record.values.items()
            if key not in unchanged
        }
        return _Layer(self.name(layer.where), slots, parts)


class RowProgram:
    """A row step as expressions over batches of one schema. Raises `Untranslatable`."""

    def __init__(self, callee: Callee, schema: pl.Schema, policy: Policy) -> None:
        self._names = data_columns(schema)

        def read(hints: Hints) -> tuple[RowReader, dict[str, Value]]:
            reader = RowReader(callee, policy, hints)
            cells = {name: column(reader, at, schema[name]) for at, name in enumerate(self._names)}
            reader.read(cells)
            return reader, cells

        # The reading with no hints assumes nothing, so what it says holds for every row.
        reader, cells = read(hints := Hints())
        self.may_stop = reader.may_stop
        """Whether some row may end the run."""
        self.unchanged = {
            name
            for name, cell in cells.items()
            if all(
                layer.record.has.get(name) is True and layer.record.values[name] is cell
                for layer in reader.layers
            )
        }
        """The columns that every row of output has, just as they came."""
        # Output of a known type streams, and then later batches run in another thread. That one
        # has neither the user's decimal context, nor the use of their SQLite connection.
        streams = not (reader.open_ended or reader.calls or reader.logs)
        self.types = self._types(reader.layers, schema) if streams else None
        """Every column that the step can give, with the widest type that it can have, whether
        Polars or Python makes it. None if the output must wait until it is whole."""
        self._plans = Planner(
            _RowPlan(reader, self.unchanged),
            hints,
            lambda hints: _RowPlan(read(hints)[0], self.unchanged),
        )

    @property
    def calls_python(self) -> bool:
        """Whether some piece of the step runs in Python."""
        return self._plans.calls_python

    def _types(self, layers: list[Layer], schema: pl.Schema) -> dict[str, pl.DataType] | None:
        types = {}
        for name in dict.fromkeys(key for layer in layers for key in layer.record.values):
            before = schema.get(name, pl.Null())
            values = [cells_of(layer.record.values.get(name, NONE)) for layer in layers]
            kinds = {kind for value in values for kind in value.parts}
            bits = max((value.bits for value in values if int in value.parts), default=0)
            if name in self.unchanged or (not kinds and is_natural(before)):
                types[name] = before
            elif not is_natural(before):
                return None
            elif kinds == {int, float} and bits <= 53:
                types[name] = pl.Float64()
            elif len(kinds) == 1 and kinds <= DTYPES.keys() and bits <= 63:
                types[name] = DTYPES[kinds.pop()]
            else:
                return None
        return types

    def run(self, batch: pl.DataFrame) -> BatchResult:
        """Work on every row of `batch`."""
        plan, made, effort = self._plans.run([batch[name] for name in self._names], batch.height)
        doubted = made.doubted
        sure = ~doubted
        pieces = [
            self._piece(layer, made, where)
            for layer in plan.layers
            if (where := made[layer.where] & sure).any()
        ]
        found = [
            _findings(batch, where.arg_true(), made[message], notice.kind, notice.column)
            for name, message, notice in plan.notices
            if (where := made[name] & sure).any()
        ]
        findings = pl.concat(found or [pl.DataFrame(schema=FINDINGS)])
        return BatchResult(doubted, pieces, findings, effort)

    def _piece(self, layer: _Layer, made: Made, where: pl.Series) -> Piece:
        parents = where.arg_true()
        sightings = []
        for key, present in layer.slots:
            having = parents if present is None else (made[present] & where).arg_true()
            if len(having):
                sightings.append((having[0], key))
        chunks = {key: made.chunk(key, parts, where) for key, parts in layer.parts.items()}
        return Piece(parents, sightings, chunks)


def _findings(
    batch: pl.DataFrame, at: pl.Series, messages: pl.Series, kind: str, column: str | None
) -> pl.DataFrame:
    values = None
    if column is not None and column in data_columns(batch.columns):
        values = pl.Series(list(map(value_text, to_values(batch[column][at]))), dtype=pl.String)
    return at.to_frame("at").with_columns(
        kind=pl.lit(kind),
        column=pl.lit(column, pl.String),
        value=pl.lit(values, pl.String),
        message=messages[at],
    )


class ValueResult(NamedTuple):
    """What the expressions made of a column, apart from the cells that must run in Python."""

    doubted: pl.Series
    chunk: Callable[[pl.Series], Chunk]
    """Gives the results in the rows where its argument is true."""


class _ValuePlan(Plan):
    """One reading of a column's default and fix functions."""

    def __init__(
        self, fixes: Sequence[Fix], default: Any, dtype: pl.DataType, hints: Hints
    ) -> None:
        reader = Fallback(hints)
        value = column(reader, 0, dtype)

        def fixed(value: Value, fix: Fix) -> Value:
            method = fix if isinstance(fix, str) else None
            applied = partial(reader.call_outside, fix, method, value)
            return reader.branch(reader.is_none(value), lambda: NONE, applied)

        with suppress(PathEnded):
            if default is not None:
                given = value
                value = reader.branch(reader.is_none(given), lambda: Known(default), lambda: given)
            for fix in fixes:
                value = fixed(value, fix)
        super().__init__(reader)
        self.result = self.parts(value, True)
        self.close()


def _seldom_repeat(values: pl.Series) -> bool:
    if len(values) <= _FEW_VALUES:
        return False
    return values.dtype == JSON or values.hash().n_unique() > len(values) / 2


class ValueProgram:
    """A column's default and fix functions as expressions. Raises `Untranslatable`.

    A fix is a function, or the name of a method of the value. A null skips it.
    """

    def __init__(self, fixes: Sequence[Fix], default: Any, dtype: pl.DataType) -> None:
        read, hints = partial(_ValuePlan, fixes, default, dtype), Hints()
        self._plans = Planner(read(hints), hints, read)

    def run(self, values: pl.Series) -> ValueResult | str:
        """Work on every one of `values`, or say why Python alone had better."""
        if self._plans.calls_python and _seldom_repeat(values):
            return "its values seldom repeat, so Python alone is quicker"
        plan, made, _ = self._plans.run([values], len(values))
        return ValueResult(made.doubted, partial(made.chunk, values.name, plan.result))
