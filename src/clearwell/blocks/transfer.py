"""Reads and writes that a block asks for in mid-call, by the engine's own readers and loads."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from clearwell.assembly import Definition, run_definition
from clearwell.blocks.calls import Call, attachments_of, current_call
from clearwell.columns.datetime import DateTimeColumn
from clearwell.common.advice import Advice
from clearwell.common.errors import DataError, DefinitionError, RunFailed, TargetError
from clearwell.connectors import LoadResult, ReadContext, Source, Target
from clearwell.connectors.files.file import File
from clearwell.connectors.resolving import SourceLike, TargetLike, as_source, as_target
from clearwell.engine.reading.source_batches import source_batches
from clearwell.engine.run_options import RunOptions
from clearwell.engine.scratch_table import scratch_table
from clearwell.inference.step import infer_types
from clearwell.model.column import Column
from clearwell.phase import Phase
from clearwell.runs.storage.store import Store
from clearwell.tables import pandas
from clearwell.tables.frame_types import HasShape

if TYPE_CHECKING:
    import pandas as pd

Exportable = HasShape | Sequence[Mapping[str, Any]] | Mapping[str, Any]
"""A pandas or Polars frame, a list of records, or one record."""


def read(source: SourceLike) -> pd.DataFrame:
    """Read any source as a pandas frame. A file's columns get the types that their values fit.

    Args:
        source: A connector, a path or URL, or anything else that a pipeline can read.
    """
    source = as_source(source, "source")
    steps = [infer_types()] if isinstance(source, File) else []
    return read_through(source, [Phase("typed", steps)] if steps else [])


def read_through(source: Source, phases: Sequence[Phase]) -> pd.DataFrame:
    """A source's rows after these phases."""
    call = current_call.get()
    context = call.context if call else None
    nodes, variables = [phase.node() for phase in phases], context.variables if context else {}
    plan = Definition("read", {"source": source}, nodes, [], variables=variables).plan({})
    try:
        rows, notes = scratch_table(plan, attachments_of(context) if context else None)
    except DataError as error:
        error.advice = _without_policy(error.advice)
        raise
    if call:
        call.notes += notes
    return pandas.to_pandas(rows)


def write(frame: Exportable, target: TargetLike) -> LoadResult:
    """Load a frame, or records, into any target. In a run, a retry does not load them again.

    Args:
        frame: A pandas or Polars frame, or a list of dicts.
        target: A connector, a path or URL, or anything else that a pipeline can load.

    Returns:
        The counts of what the load did.
    """
    return write_in(current_call.get(), frame, as_target(target))


def write_in(call: Call | None, frame: Any, target: Target) -> LoadResult:
    """As `write`, for a caller that knows which block it belongs to."""
    if call and not call.context:
        raise DefinitionError(
            "A block exports as its file is imported. Move that into its function."
        )
    if not (isinstance(frame, pl.DataFrame | list) or pandas.is_pandas_frame(frame)):
        if not isinstance(frame, dict):
            raise DefinitionError(f"export takes a frame or records, not {type(frame).__name__}.")
        frame = [frame]
    source = as_source(frame, "frame")
    if call is None or call.context is None:  # outside a run, as in a notebook, it is one itself
        return _write_by_itself(source, target)
    folder = attachments_of(call.context).folder
    batches = source_batches(source, ReadContext(call.context, folder.scratch))
    rows = (batch.rows for batch in batches)
    result: LoadResult = call.context.loader.load(call.block.name, rows, target)
    call.results.append(result)
    verb = "would export" if folder.manifest.dry_run else "exported"
    earlier = " in an earlier attempt" if result.repeated else ""
    call.notes += [f"{verb} to {target.label}{earlier}", *result.notes]
    return result


def _write_by_itself(source: Source, target: Target) -> LoadResult:
    definition = Definition("export", {"frame": source}, [], [target])
    with tempfile.TemporaryDirectory(prefix="clearwell-") as home:
        try:
            result = run_definition(definition, Store(home), RunOptions()).manifest.loads[0].result
        except RunFailed as failed:  # its run is about to be deleted
            failure, advice = failed.run.manifest.failure, _without_policy(failed.advice)
            assert failure is not None
            if failure.stage == "data":
                raise DataError(failure.message, code=failed.code, advice=advice) from None
            raise TargetError(
                failure.message, transient=failure.retryable, code=failed.code, advice=advice
            ) from failed.__cause__
    assert result is not None
    return result


def _without_policy(advice: Sequence[Advice]) -> tuple[Advice, ...]:
    """A block's reads and writes have no error policy to set."""
    return tuple(way for way in advice if "error_policy" not in way.options)


def typed(values: pd.Series[Any], column: Column) -> pd.Series[Any]:
    """`values` read as `column` reads them. One that does not fit is an error, never a null."""
    source = as_source(values.rename(column.name).reset_index(drop=True).to_frame(), "frame")
    result = read_through(source, [Phase("typed", columns=[column])])[column.name]
    return result.set_axis(values.index)


def as_datetimes(values: pd.Series[Any], date_format: str | None = None) -> pd.Series[Any]:
    """`values` as pandas timestamps. A spelling with two readings needs `date_format`."""
    if str(values.dtype).startswith("datetime64"):
        return values
    if str(values.dtype).startswith("date32"):
        return values.astype("datetime64[us]")
    return typed(values, DateTimeColumn(str(values.name), datetime_format=date_format))
