"""FunctionTarget: a plain function as the target of a pipeline."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Concatenate, TypeAlias

import polars as pl

from clearwell.common.options import ColumnNames, named_options
from clearwell.connectors import (
    APPEND,
    ApplyOptions,
    Keep,
    LoadRequest,
    LoadResult,
    LoadSession,
    Mode,
    Receipt,
    Target,
)
from clearwell.tables.whole import Spool
from clearwell.user_code.awaiting import resolved, wait_for

TargetFunction: TypeAlias = (
    Callable[[pl.DataFrame], object]  # by which mypy infers the type of a lambda
    | Callable[Concatenate[pl.DataFrame, ...], object]
)
"""A function that takes a Polars frame, and perhaps a `context`."""


class FunctionTarget(Target):
    """Call a function with the table, once every phase and check has passed.

    A bare function in `target=` stands for `FunctionTarget(function)`. It is not called in a dry
    run, nor again for a run id that it has finished.

    Args:
        function: The function, which takes a Polars frame and may be async. It also gets `context`
            if it has that parameter, and may return a `LoadResult` with its own counts.
        name: What its receipts and its state are kept under, in place of the function's name.
        idempotent: Whether calling it twice with the same rows does no harm. If so, it is called
            again after a failure. If not, that takes `resend`.
        in_batches: Whether to call it once for each batch, so that the table need not fit in
            memory.
        key: The columns that identify a row. A row with an empty or repeated key is an error.
        keep: Which of the rows that share a key is loaded, the "first" or the "last". Without it, a
            repeated key is an error.
        input: The name of the table to load, or "rejects". By default, the pipeline's last.
    """

    modes = (APPEND,)
    keeps_receipts = False
    streams = False
    keeps_mixed_values = True

    @named_options
    def __init__(
        self,
        function: TargetFunction,
        *,
        name: str | None = None,
        idempotent: bool = False,
        in_batches: bool = False,
        key: ColumnNames = None,
        keep: Keep | None = None,
        input: str | None = None,
    ) -> None:
        super().__init__(key=key, keep=keep, input=input)
        self.function: Callable[..., Any] = function
        self.name = name
        self.in_batches = in_batches
        self.guarantee = "idempotent" if idempotent else "at least once"
        self.mode = replace(APPEND, repeatable=idempotent)

    @property
    def label(self) -> str:
        return self.name or str(getattr(self.function, "__name__", type(self.function).__name__))

    @property
    def is_anonymous(self) -> bool:
        """Whether other functions may have its address, as lambdas, closures and methods do."""
        is_top_level = inspect.isfunction(self.function) and (
            self.function.__qualname__.isidentifier()
        )
        return not (self.name or is_top_level)

    @property
    def address(self) -> str:
        if self.name:
            return f"function:{self.name}"
        # Not the module's name, which depends on how it is started, nor the file's whole path.
        file = getattr(self.function, "__globals__", {}).get("__file__", "")
        return f"{os.path.basename(file)}:{self.label}"

    def open(self, request: LoadRequest) -> LoadSession:
        return _FunctionSession(self, request)

    def send(self, rows: Spool, request: LoadRequest) -> LoadResult | None:
        """Call the function with all of `rows`, and add up the counts that it returns, if any."""
        wants_context = "context" in inspect.signature(self.function).parameters
        keywords = {"context": request.run} if wants_context else {}
        results = []
        for frame in rows if self.in_batches else [rows.in_memory(f"The target {self.label}")]:
            result = self.function(frame, **keywords)
            results.append(wait_for(resolved(result)) if inspect.isawaitable(result) else result)
        counted = [result for result in results if isinstance(result, LoadResult)]
        return LoadResult.total(counted) if counted else None


class _FunctionSession(LoadSession):
    """Nothing that a function does can be undone, so it is called at the commit."""

    def __init__(self, target: FunctionTarget, request: LoadRequest) -> None:
        self._target, self._request = target, request
        self._rows = Spool(request.scratch)
        self._is_applied = False

    def write(self, batch: pl.DataFrame) -> None:
        self._rows.add(batch)

    def apply(self, mode: Mode, options: ApplyOptions) -> LoadResult:
        self._is_applied = True
        notes = [f"a dry run does not call {self._target.label}"] if self._request.dry_run else []
        return LoadResult(inserted=self._rows.height, notes=notes)

    def commit(self, receipt: Receipt) -> None:
        if self._is_applied and (counts := self._target.send(self._rows, self._request)):
            receipt.result.take_counts(counts)
        self._rows.discard()

    def abort(self) -> None:
        self._rows.discard()
