"""Sources in the program itself: frames, iterables of rows, and functions that give them."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import polars as pl

from clearwell.common import settings
from clearwell.connectors import (
    Batch,
    DefinitionError,
    Finding,
    ReadContext,
    Source,
    SourceError,
    records_batch,
)
from clearwell.connectors.python.arguments import arguments_for, asks_for, function_origin
from clearwell.tables import pandas
from clearwell.tables.whole import slices, stream
from clearwell.user_code.record_processor import snapshot


class InMemory(Source):
    """Rows that Python holds or makes. Each run calls a function, with what it asks for."""

    def __init__(self, data: Any, name: str) -> None:
        self._data = data
        self._name = name
        self._read_before = False
        self.stateful = callable(data) and asks_for(data, "state")

    @property
    def label(self) -> str:
        return (
            str(getattr(self._data, "__name__", self._name)) if callable(self._data) else self._name
        )

    @property
    def origin(self) -> str:
        return function_origin(self._data) if callable(self._data) else "rows in memory"

    @property
    def table_name(self) -> None:
        return None

    def definition(self) -> Any:
        return self._data if callable(self._data) else self._name

    def check_reading(self, context: ReadContext) -> Iterator[Finding]:
        if callable(self._data) or isinstance(self._data, Iterator):
            yield Finding("unchecked", "It is your own Python, which was not called.")
        else:
            yield Finding("ok", "Its rows are in memory.")

    def read(self, partition: Any, context: ReadContext) -> Iterator[Batch]:
        data = self._data
        if callable(data):
            with arguments_for(data, context) as arguments:
                yield from self._batches(data(**arguments), context)
            return
        if isinstance(data, Iterator):
            refuse_spent(data, self.label, self._read_before)
            self._read_before = True
        yield from self._batches(data, context)

    def _batches(self, data: Any, context: ReadContext) -> Iterator[Batch]:
        if pandas.is_pandas_frame(data):
            data = pandas.from_pandas(data)
        elif hasattr(data, "__arrow_c_stream__") and not isinstance(data, pl.DataFrame):
            data = pl.DataFrame(data)
        if isinstance(data, pl.DataFrame | pl.LazyFrame):
            context.report.fixed_schema = True
            frames = slices(data) if isinstance(data, pl.DataFrame) else stream(data)
            yield from (Batch(frame, self.label) for frame in frames)
        elif isinstance(data, Iterable) and not isinstance(data, Mapping | str | bytes):
            yield from self._items(data)
        else:
            raise DefinitionError(
                f"The source {self.label} gave a {type(data).__name__}, not rows or a frame."
            )

    def _items(self, data: Iterable[Any]) -> Iterator[Batch]:
        """Batches of an iterable of records, or of frames."""
        # Each record is copied as it comes, since a generator may yield one dict again and again.
        items = map(snapshot, data)
        head = list(islice(items, 1))
        rest = chain(head, items)
        if head and (isinstance(head[0], pl.DataFrame) or pandas.is_pandas_frame(head[0])):
            for frame in rest:
                yield Batch(
                    frame if isinstance(frame, pl.DataFrame) else pandas.from_pandas(frame),
                    self.label,
                )
            return
        size, count = records_to_a_batch(head[0]) if head else 1, 0
        while chunk := list(islice(rest, size)):
            yield records_batch(chunk, range(count + 1, count + 1 + len(chunk)), self.label)
            count += len(chunk)


def records_to_a_batch(first: Any) -> int:
    """Count how many records like this one make a batch, by their cells and by their text."""
    cells = first.values() if isinstance(first, dict) else [first]
    text = sum(len(cell) for cell in cells if isinstance(cell, str | bytes))
    by_cells = settings.batch_rows(len(cells), settings.BATCH_CELLS // 4)
    return max(1, min(by_cells, settings.BATCH_MEMORY // max(text, 1)))


def refuse_spent(iterator: Iterator[Any], name: str, read_before: bool) -> None:
    """Raise `SourceError` for an iterator that would give only some of its items, or none."""
    generator = iterator if inspect.isgenerator(iterator) else None
    if read_before or (generator and inspect.getgeneratorstate(generator) == inspect.GEN_CLOSED):
        raise SourceError(
            f"The source {name!r} is an iterator that has been read already. "
            "Pass a list, or a function that returns a new iterator."
        )
