"""Incremental: gives a function, an extractor or any other source a cursor."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from clearwell.common.options import named_options
from clearwell.connectors import (
    Batch,
    Cursor,
    Finding,
    IncrementalOptions,
    Lookback,
    ReadContext,
    Rows,
    Source,
    fill_variables,
)
from clearwell.connectors.resolving import SourceLike, as_source


class Incremental(Source):
    """Read only what is new from a function, an `Extractor`, or any other source.

    A function or an `extract_records` that has a parameter `since` is given the cursor value from
    which it must give rows, or None on a first run. One with a parameter `state` is given a dict
    that it may change, which is committed together with its rows.

    Args:
        source: Anything that a pipeline's `source` can be.
        cursor: The column by which later runs take only the new rows, or `CursorOptions`.
        lookback: How far below the watermark to look for late rows, in place of the default.
        skip_unchanged: Whether to skip a run whose input and code are as last loaded.
        origin: What its state is kept under, in place of the function's name. `{name}` in it takes
            a run's variable.
        committed: A function to call with the state, once that has landed in every target.
    """

    @named_options
    def __init__(
        self,
        source: SourceLike,
        *,
        cursor: Cursor | None = None,
        lookback: Lookback | None = None,
        skip_unchanged: bool = False,
        origin: str | None = None,
        committed: Callable[[Any], object] | None = None,
    ) -> None:
        self._source = as_source(source, "source")
        self._origin = origin
        self._committed = committed
        self.incremental = IncrementalOptions.of(cursor, lookback, skip_unchanged)
        self.stateful = self._source.stateful

    @property
    def origin(self) -> str:
        return self._origin or self._source.origin

    @property
    def label(self) -> str:
        return self._source.label

    @property
    def table_name(self) -> str | None:
        return self._source.table_name

    def partitions(self, context: ReadContext) -> Iterable[Any]:
        return self._source.partitions(context)

    def read(self, partition: Any, context: ReadContext) -> Iterable[Rows]:
        return self._source.read(partition, context)

    def check_reading(self, context: ReadContext) -> Iterable[Finding]:
        return self._source.check_reading(context)

    def complete(self, batch: Batch, context: ReadContext) -> Batch:
        return self._source.complete(batch, context)

    def committed(self, state: Any) -> None:
        self._source.committed(state)
        if self._committed:
            self._committed(state)

    def current_checksum(self) -> str | None:
        return self._source.current_checksum()

    def parsing_options(self) -> Any:
        return self._source.parsing_options()

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        resolved = copy.copy(self)
        resolved._source = self._source.resolved(variables)
        resolved._origin = self._origin and fill_variables(self._origin, variables, place=False)
        return resolved

    def definition(self) -> Any:
        return [self._source.definition(), self.incremental, self._origin]

    def local_paths(self) -> list[Path]:
        return self._source.local_paths()
