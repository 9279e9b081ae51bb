"""Lets a cluster's workers write a load's data files."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from clearwell.connectors import Stager
from clearwell.connectors.lakes.stored_rows import TableRows
from clearwell.connectors.lakes.table import FileLayout, WrittenFile
from clearwell.connectors.lakes.writing import FileWriter
from clearwell.connectors.sql.rows import RowCoercer


@dataclass(frozen=True)
class LakeStager(Stager):
    """Coerces rows as the driver's session would, and writes them as data files.

    Attributes:
        coercer: Fits the input's columns to the table's.
        stored_names: The table's name for each column that the coercer gives.
        table_rows: Adds the columns that the input lacks.
        layout_for: Says how to write the files, given the task's outbox.
    """

    coercer: RowCoercer
    stored_names: dict[str, str]
    table_rows: TableRows
    layout_for: Callable[[Path], FileLayout]

    def stage(
        self, number: int, batches: Iterator[pl.DataFrame], outbox: Path
    ) -> tuple[list[WrittenFile], RowCoercer]:
        with tempfile.TemporaryDirectory() as scratch:
            writer = FileWriter(self.layout_for(outbox), self.table_rows.definition, Path(scratch))
            try:
                for batch in batches:
                    rows = self.coercer.coerce(batch).rename(self.stored_names)
                    writer.write(self.table_rows.completed(rows))
                writer.flush()
            except BaseException:
                writer.discard()
                raise
        return writer.files, self.coercer
