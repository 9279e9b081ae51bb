"""Runs a row step as expressions where it can, and in Python for the rows that those doubt."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from time import process_time
from typing import TYPE_CHECKING

import polars as pl

from clearwell.engine.phases.in_python import InPython, Pass, descended, identified
from clearwell.engine.phases.pace import SAMPLE_ROWS, Pace
from clearwell.engine.phases.translation import POLARS_FAULTS, fault
from clearwell.model.scope import Scope
from clearwell.model.step import LocalStep, RowMapper, Transform
from clearwell.tables.pieces import Piece, interleave, typed_together
from clearwell.tables.schema import SchemaUnion, concat, conform

if TYPE_CHECKING:
    from clearwell.translator import RowProgram

_MOST_DOUBTED = 0.6
"""The share of doubted rows past which Python alone is quicker."""


class Translated(LocalStep):
    """A row step that has no effects, so that it can stream, and run twice on a row."""

    def __init__(self, program: RowProgram, in_python: InPython) -> None:
        self.name = in_python.name
        # What a stopped run has recorded must not depend on how far the other steps had got.
        self.runs_python = program.may_stop
        self._program = program
        self._python = in_python
        self._scope = in_python.scope
        self._seen = SchemaUnion()
        self._schema: pl.Schema | None = None
        self._rows = self.rows_in_python = 0
        self._pace = Pace()
        self._wants_sample = program.calls_python
        self._fault = ""

    @property
    def settled(self) -> bool:
        return self._schema is not None

    @contextmanager
    def open(self, scope: Scope) -> Iterator[Transform]:
        with self._python.step.open(scope) as mapper:
            yield lambda batch: self._in_shape(self._transform(batch, mapper))

    def _transform(self, batch: pl.DataFrame, mapper: RowMapper) -> pl.DataFrame:
        if self._wants_sample and batch.height > 4 * SAMPLE_ROWS:
            self._wants_sample = False
            self._time_sample(batch.head(SAMPLE_ROWS), mapper)
        results: list[pl.DataFrame] = []
        start, size = 0, self._python.slice_size(batch.width)
        while start < batch.height or not results:
            # Whole slices, since a column of mixed values is typed slice by slice.
            part = batch.slice(start, math.ceil(min(self._pace.rows, batch.height) / size) * size)
            results += self._transform_part(part, mapper)
            start += part.height
        return concat(results)

    def _time_sample(self, sample: pl.DataFrame, mapper: RowMapper) -> None:
        """Tell the pace how long some rows take each way. Their results are not used."""
        started = process_time()
        try:
            doubted, _, _, effort = self._program.run(sample)
        except POLARS_FAULTS:
            return  # the rows' own turn reports it
        in_columns = process_time() - started - effort.seconds_planning

        def time_python() -> float:
            sure = sample.filter(~doubted)  # a doubted row may log, and must do so only once
            started = process_time()
            Pass(sure, self._scope, self._python.touched, mapper)
            return (process_time() - started) * sample.height / max(sure.height, 1)

        self._pace.sampled(effort.calls, in_columns, time_python)

    def _transform_part(self, part: pl.DataFrame, mapper: RowMapper) -> list[pl.DataFrame]:
        tries = self._pace.tries_columns and not self._fault
        if tries and (result := self._try(part, mapper)) is not None:
            return result
        started = process_time()
        self.count(part.height, part.height)
        result = self._python.in_slices(part, mapper)
        if not tries:
            self._pace.ran_in_python(part.height, process_time() - started)
        return result

    def _try(self, batch: pl.DataFrame, mapper: RowMapper) -> list[pl.DataFrame] | None:
        """The output for `batch`, or None if all of it had better go to Python."""
        started = process_time()
        try:
            doubted, pieces, findings, effort = self._program.run(batch)
        except POLARS_FAULTS as error:
            self._fault = fault(error)
            return None
        places = doubted.arg_true()
        if len(places) > _MOST_DOUBTED * batch.height:
            self._pace.rest()
            return None
        if len(places):
            done = Pass(batch[places], self._scope, self._python.touched, mapper)
            if done.stop is not None:
                return None
            found = done.findings()
            findings = pl.concat([findings, found.with_columns(at=places.gather(found["at"]))])
            if done.parents:
                parents = places.gather(done.parents).to_list()
                unchanged = self._program.unchanged
                pieces.append(Piece.of(done.rows(), parents, done.handover.whole_keys, unchanged))
        self.count(batch.height, len(places))
        if findings.height:
            self._scope.record(identified(findings.sort("at", maintain_order=True), batch))
        slices = typed_together(pieces, batch.height, self._python.slice_size(batch.width))
        rows = [descended(*interleave(batch, some), batch, self._scope) for some in slices]
        seconds = process_time() - started - effort.seconds_planning
        self._pace.ran_as_columns(batch.height, effort.calls, seconds)
        return rows or [batch.clear()]

    def count(self, rows: int, in_python: int) -> None:
        """Say in the step's record that of so many more rows, so many needed Python."""
        self._rows += rows
        self.rows_in_python += in_python
        counts = self._scope.counts
        counts.ran_as = "python" if self.rows_in_python == self._rows > 0 else "columns"
        timed = self._pace.has_timed_python
        why = "ran in Python, as values seldom repeat" if timed else "needed Python"
        share = f"{self.rows_in_python:,} of {self._rows:,} rows {why}"
        counts.ran_because = self._fault or (share if self.rows_in_python else "")

    def _in_shape(self, batch: pl.DataFrame) -> pl.DataFrame:
        """`batch` in the output's final schema, once that is known: when it can widen no more."""
        if self._schema is not None:
            return conform(batch, self._schema)
        if (types := self._program.types) is not None and batch.height:
            self._seen.add(batch)
            schema = self._seen.schema
            if all(schema.get(name) == dtype for name, dtype in types.items()):
                self._schema = schema
        return batch
