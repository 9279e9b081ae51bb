"""Blocks as the parts of a pipeline: a loader is a source, a transformer or a test is a step, and
an exporter is a target."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from clearwell.blocks import outputs, row_lineage
from clearwell.blocks.calls import Call, Code, attachments_of
from clearwell.common.errors import ConnectorError, DataError, TargetError
from clearwell.common.wording import plural
from clearwell.connectors import (
    APPEND,
    ApplyOptions,
    Batch,
    Finding,
    LoadRequest,
    LoadResult,
    LoadSession,
    Mode,
    ReadContext,
    Receipt,
    Source,
    Target,
)
from clearwell.model.scope import Scope
from clearwell.model.step import Columns, WholeStep, name_of
from clearwell.steps.tracing import by_key, trace_places
from clearwell.tables.identity import IDENTITY, with_identity, without_identity
from clearwell.tables.pandas import is_pandas_frame
from clearwell.tables.whole import WholeTable, slices
from clearwell.user_code.context import Context
from clearwell.user_code.inspection import explain, where

_NOT_CALLED = Finding("unchecked", "The block was not called, so its connections were not tried.")


class Loader(Source):
    """A block with nothing upstream."""

    def __init__(self, code: Code) -> None:
        self.code = code

    @property
    def label(self) -> str:
        return self.code.block.name

    @property
    def origin(self) -> str:
        return str(self.code.block.path.absolute())

    def definition(self) -> Any:
        return self.code.main.function

    def check_reading(self, context: ReadContext) -> Iterable[Finding]:
        return [_NOT_CALLED]

    def read(self, partition: Any, context: ReadContext) -> Iterator[Batch]:
        call = Call(self.code.block, context.run)
        output = self.code.call(self.code.main.function, (), call)
        table = outputs.keep(attachments_of(context.run), self.label, output)
        context.report.notes += [*call.warnings, *call.notes]
        context.report.fixed_schema = True
        for rows in slices(table):
            yield Batch(rows, self.label)


class Transform(WholeStep):
    """A block with others upstream. Its rows are followed from those of the first."""

    runs_python = True

    def __init__(self, code: Code) -> None:
        self.name = name_of(code.main.function)
        self.block, self.function = code.block, code.main.function
        self.extra_sources = code.block.upstream[1:]
        self._code = code

    def apply(self, table: WholeTable, scope: Scope) -> Iterable[pl.DataFrame]:
        call, inputs = Call(self.block, scope.context), _inputs(self._code, scope.context)
        labels = _labels(inputs[0])  # now, as the block may change its frame in place
        output = self._code.call(self.function, inputs, call)
        del inputs
        _report(call, scope)
        rows = outputs.keep(attachments_of(scope.context), self.block.name, output)
        if not self.block.key:
            before = table.lazy().collect()
            found = row_lineage.positions(without_identity(before), rows, labels, _labels(output))
            if found is not None:
                identity = trace_places(before.select(IDENTITY), found, scope)
                return slices(with_identity(rows, identity))
        self.require(self.block.key, list(table.schema))
        return by_key(self.name, table, slices(rows), self.block.key, scope)


class Check(WholeStep):
    """One `@test`. If it fails, the block's other tests still run, and then the run stops."""

    runs_python = True
    keeps_values = True

    def __init__(self, code: Code, function: Callable[..., Any], name: str) -> None:
        self.name, self.function, self._code = name, function, code

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        return columns

    def apply(self, table: WholeTable, scope: Scope) -> Iterable[pl.DataFrame]:
        block = self._code.block
        call = Call(block, scope.context)
        output = outputs.output_of(attachments_of(scope.context), block.name)
        if failure := _failure(self._code, self.function, output, call):
            scope.remark("error", failure)
        _report(call, scope)
        return table


class Exporter(Target):
    """A function that sends rows away. What it does through `export` has receipts of its own.

    Args:
        code: The block.
        rehearses: Whether a dry run calls it too. Its exports then only report what they would
            change, and the rest of its code really runs.
    """

    keeps_receipts = False
    streams = False

    def __init__(self, code: Code, *, rehearses: bool = False) -> None:
        super().__init__(input=code.block.upstream[0])
        self.code, self.rehearses = code, rehearses
        self.guarantee = "idempotent" if code.main.idempotent else "at least once"
        self.mode = replace(APPEND, repeatable=code.main.idempotent)

    @property
    def label(self) -> str:
        return self.code.block.name

    @property
    def address(self) -> str:
        return str(self.code.block.path.absolute())

    def check_loading(self, request: LoadRequest) -> Iterable[Finding]:
        return [_NOT_CALLED]

    def open(self, request: LoadRequest) -> LoadSession:
        return _ExporterSession(self, request)

    def export(self, load: LoadRequest, rows: int) -> LoadResult:
        """Call the block with the outputs of those upstream, and then its tests."""
        code, call = self.code, Call(self.code.block, load.run)
        try:
            output = code.call(code.main.function, _inputs(code, load.run), call)
        except TargetError as error:
            # Not as a TargetError, which the engine would retry: the export has had its retries.
            raise ConnectorError(
                f"{error.problem}{where(error)}",
                transient=error.transient,
                code=error.code,
                advice=error.advice,
            ) from error
        for test in code.tests:
            if failure := _failure(code, test, output, call):
                raise DataError(f"{self.label} was called, and then {name_of(test)} {failure}")
        result = LoadResult.total(call.results)
        result.repeated = bool(call.results) and all(part.repeated for part in call.results)
        given = (
            []
            if call.results
            else [f"was given {plural(rows, 'row')}, and made no export that Clearwell can count"]
        )
        result.notes = [*call.warnings, *call.notes, *given]
        return result


class _ExporterSession(LoadSession):
    """The block takes its upstream blocks' own values, so the rows are only counted."""

    def __init__(self, exporter: Exporter, request: LoadRequest) -> None:
        self._exporter, self._request, self._rows = exporter, request, 0

    def write(self, batch: pl.DataFrame) -> None:
        self._rows += batch.height

    def apply(self, mode: Mode, options: ApplyOptions) -> LoadResult:
        if not self._request.dry_run:
            return LoadResult()
        if self._exporter.rehearses:
            return self._exporter.export(self._request, self._rows)
        return LoadResult(inserted=self._rows, notes=["a dry run does not call an exporter"])

    def commit(self, receipt: Receipt) -> None:
        if receipt.result.fingerprint:  # without one, only state is committed
            receipt.result.take_counts(self._exporter.export(self._request, self._rows))

    def abort(self) -> None:
        """There is nothing to undo before the commit."""


def _inputs(code: Code, context: Context) -> list[Any]:
    return [outputs.output_of(attachments_of(context), name) for name in code.block.upstream]


def _labels(value: Any) -> Any:
    return value.index if is_pandas_frame(value) else None


def _failure(code: Code, test: Callable[..., Any], output: Any, call: Call) -> str | None:
    try:
        verdict = code.call(test, [output], call)
    except Exception as error:
        return f"failed: {explain(error)}"
    # `return len(output) > 0` is a slip for `assert`, and must not pass when it is false.
    is_false = type(verdict).__name__ in ("bool", "bool_") and not verdict
    return "failed: it returned False" if is_false else None


def _report(call: Call, scope: Scope) -> None:
    for warning in call.warnings:
        scope.remark("warning", warning)
    for note in call.notes:
        scope.note(note)
