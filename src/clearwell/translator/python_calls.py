"""Runs a pure function over columns, once for each distinct set of arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import repeat
from operator import attrgetter, call
from types import FunctionType, NoneType
from typing import Any

import polars as pl

from clearwell.tables.json import JSON
from clearwell.tables.values import to_values
from clearwell.translator.operations.numbers import is_negative
from clearwell.translator.values import (
    DTYPES,
    Fixed,
    Kind,
    Matched,
    Pooled,
    Untranslatable,
    UtcDatetime,
    kind_of,
)

Pool = list[Any]
"""The Python objects of one batch, which `Pooled` cells number. The first is None."""

_COLUMN_KINDS = (str, int, float, bool, date, datetime)
_FEW_VALUES = 1000
_MOST_REMEMBERED = 20_000
_MOST_BYTES_REMEMBERED = 2_000_000
"""Of one function's arguments. Its results are taken to be of a like size."""
_INDEX = pl.get_index_type()


class _Failed:
    """The result of a call that raised, or that gave something which rows cannot share."""


_FAILED = _Failed()


class Function:
    """A fragment's function, with what it has given so far in this step."""

    def __init__(self, function: Callable[..., Any], outputs: int, *, reads_clock: bool) -> None:
        self._function = function
        self._reads_clock = reads_clock
        self._remembered: dict[object, dict[tuple[Any, ...], Any]] = {}
        self._bytes = 0
        self._day = date.today()
        self.calls = 0
        self.types: list[set[type]] = [set() for _ in range(outputs)]
        """Those of the values that each output has had."""

    def usual_kind(self, output: int) -> Kind:
        """Give the kind of column that has fitted every value of an output, or else `Pooled`."""
        kind, *others = self.types[output] - {NoneType, _Failed} or [Pooled]
        return kind if kind in _COLUMN_KINDS and not others else Pooled

    def results(self, arguments: Sequence[list[Any]], count: int) -> list[Any]:
        """Call it `count` times, with a list of values for each parameter."""
        self.calls += count
        results: list[Any] = []
        calls = (
            map(self._function, *arguments)
            if arguments
            else map(call, repeat(self._function, count))
        )
        while len(results) < count:
            try:
                results.extend(calls)
            except Exception:
                results.append(_FAILED)
            else:
                if len(results) < count:  # it raised StopIteration
                    results.append(_FAILED)
        return results

    def recall(
        self, keys: pl.DataFrame, kinds: object, work_out: Callable[[list[int] | None], list[Any]]
    ) -> list[Any]:
        """Give the result for each of `keys`, and `work_out` those that are not remembered."""
        if self._reads_clock or keys.height > _MOST_REMEMBERED:
            return work_out(None)
        if self._day != date.today():  # dateutil takes what a date lacks from today's
            self._day, self._remembered, self._bytes = date.today(), {}, 0
        known, rows = self._remembered.setdefault(kinds, {}), keys.rows()
        missing = [at for at, key in enumerate(rows) if key not in known]
        found = dict(zip(map(rows.__getitem__, missing), work_out(missing), strict=True))
        results = [known[key] if key in known else found[key] for key in rows]
        size = int(keys[missing].estimated_size()) if missing else 0
        if len(known) < _MOST_REMEMBERED and self._bytes + size <= _MOST_BYTES_REMEMBERED:
            known.update(found)
            self._bytes += size
        return results


@dataclass(frozen=True, eq=False)
class PythonCall:
    """One place in a step where a `Function` runs."""

    function: Function
    wanted: str
    """The column that says which rows get here. The function sees no other row's values."""
    arguments: Sequence[dict[Kind, str]]
    """For each parameter, the column of each kind that it may have."""
    kinds: Sequence[Kind]
    """Of the outputs."""

    @property
    def needs(self) -> set[str]:
        """The columns that it reads."""
        return {self.wanted, *self._columns}

    @property
    def _columns(self) -> list[str]:
        return list(dict.fromkeys(name for parts in self.arguments for name in parts.values()))

    @property
    def could_be_typed(self) -> bool:
        """Whether an output is pooled, though a column could have held all its values so far."""
        return any(
            kind is Pooled and self.function.usual_kind(at) is not Pooled
            for at, kind in enumerate(self.kinds)
        )

    def run(self, frame: pl.DataFrame, pool: Pool) -> list[pl.Series]:
        """Give a column that says for which rows it failed, and one for each output."""
        wanted = frame[self.wanted].fill_null(False)
        distinct, places = distinct_rows(frame.select(self._columns or self.wanted).filter(wanted))
        results = self._results(distinct, pool, int(wanted.sum()))
        outputs = [results] if len(self.kinds) == 1 else _unzipped(results, len(self.kinds))
        failed = _flags(results, {_Failed}) if len(self.kinds) != 1 else None
        columns = []
        for values, kind, seen in zip(outputs, self.kinds, self.function.types, strict=True):
            column, unfit = _column(values, kind, seen, pool)
            failed = unfit if failed is None else failed | unfit
            columns.append(column)
        if not wanted.all():
            positions = pl.select(pl.when(wanted).then(wanted.cum_sum() - 1)).to_series()
            places = positions if places is None else places.gather(positions)
        assert failed is not None
        return [
            column if places is None else column.gather(places) for column in (failed, *columns)
        ]

    def _results(self, distinct: pl.DataFrame, pool: Pool, rows: int) -> list[Any]:
        def work_out(places: list[int] | None) -> list[Any]:
            new = distinct if places is None else distinct[pl.Series(places, dtype=_INDEX)]
            arguments = [
                python_values([(kind, new[name]) for kind, name in parts.items()], new.height, pool)
                for parts in self.arguments
            ]
            return self.function.results(arguments, new.height)

        keys = _keys(distinct.schema)
        is_pooled = any(Pooled in parts for parts in self.arguments)
        if keys is None or is_pooled or any(dtype.is_nested() for dtype in distinct.dtypes):
            return work_out(None)
        if distinct.height > max(_FEW_VALUES, 0.9 * rows):  # later batches will hardly repeat them
            return work_out(None)
        order = self._columns
        layout = tuple(
            tuple((kind, order.index(name)) for kind, name in parts.items())
            for parts in self.arguments
        )
        return self.function.recall(distinct.select(keys), layout, work_out)


def distinct_rows(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series | None]:
    """Give the distinct rows in their order, and each row's place among them if any repeats."""
    if (keys := _keys(rows.schema)) is None or rows.is_empty():
        return rows, None
    numbered = rows.select(keys).with_row_index("at")
    first = numbered.select(pl.col("at").first().over(numbered.columns[1:])).to_series()
    is_first = first == numbered["at"]
    if is_first.all():
        return rows, None
    return rows.filter(is_first), (is_first.cum_sum() - 1).gather(first)


def _keys(schema: pl.Schema) -> list[pl.Expr] | None:
    """List expressions that are equal only for values which Python cannot tell apart."""
    keys = []
    for name, dtype in schema.items():
        column = pl.col(name)
        if dtype == JSON:
            keys.append(column.ext.storage())
        elif dtype.is_float():  # 0.0 equals -0.0
            keys += [column, is_negative(column).alias(f"{name} sign")]
        elif dtype == pl.Object or (dtype.is_nested() and dtype != pl.List(pl.String)):
            return None
        else:
            keys.append(column.to_physical())
    return keys


def python_values(parts: Sequence[tuple[Kind, pl.Series]], height: int, pool: Pool) -> list[Any]:
    """List the Python values of cells that are held in a column for each kind."""
    merged, *others = [_values(kind, part, pool) for kind, part in parts] or [[None] * height]
    for values in others:
        merged = [
            one if other is None else other for one, other in zip(merged, values, strict=True)
        ]
    return merged


def _values(kind: Kind, part: pl.Series, pool: Pool) -> list[Any]:
    if kind is Pooled:
        return list(map(pool.__getitem__, part.fill_null(0).to_list()))
    values = to_values(part)
    if isinstance(kind, Fixed):
        return [None if units is None else Decimal(f"{units}E-{kind.places}") for units in values]
    if isinstance(kind, Matched):
        find = getattr(kind.pattern, kind.method)
        return [None if text is None else find(text) for text in values]
    if kind is UtcDatetime:
        return [moment and moment.replace(tzinfo=UTC) for moment in values]
    return values


def _unzipped(results: list[Any], count: int) -> list[list[Any]]:
    blank = (None,) * count
    rows = [blank if result is _FAILED else result for result in results]
    return [[row[at] for row in rows] for at in range(count)]


def _flags(values: list[Any], types: set[type]) -> pl.Series:
    return pl.Series(list(map(types.__contains__, map(type, values))), dtype=pl.Boolean)


def _column(
    values: list[Any], kind: Kind, seen: set[type], pool: Pool
) -> tuple[pl.Series, pl.Series]:
    """Hold `values` as cells of `kind`, and say which of them cannot be held so."""
    types = set(map(type, values))
    seen |= types
    if kind is Pooled:
        unfit = {
            found
            for found in types
            if found in (_Failed, FunctionType) or hasattr(found, "__next__")
        }
    else:
        unfit = types - {kind, NoneType}
    failed = _flags(values, unfit) if unfit else pl.repeat(False, len(values), eager=True)
    if unfit:
        values = [None if type(value) in unfit else value for value in values]
    if kind is Pooled:
        numbers = pl.int_range(len(pool), len(pool) + len(values), dtype=_INDEX, eager=True)
        pool += values
        if unfit or NoneType in types:
            numbers = numbers.scatter(_flags(values, {NoneType}).arg_true(), None)
        return numbers, failed
    if kind is datetime and any(map(any, map(attrgetter("tzinfo", "fold"), filter(None, values)))):
        seen.add(Pooled)
    else:
        try:
            return pl.Series(values, dtype=DTYPES[kind]), failed
        except (TypeError, OverflowError, UnicodeEncodeError):  # such as an integer of 65 bits
            seen.add(Pooled)
    fits = [_fits(value, kind) for value in values]
    held = [value if fit else None for value, fit in zip(values, fits, strict=True)]
    return pl.Series(held, dtype=DTYPES[kind]), failed | ~pl.Series(fits)


def _fits(value: Any, kind: Kind) -> bool:
    try:
        return value is None or (kind_of(value) is kind and not getattr(value, "fold", 0))
    except Untranslatable:
        return False
