"""Lets each of a cluster's tasks fill a staging table of its own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from clearwell.connectors import Stager
from clearwell.connectors.sql.loader import NewStagingTable
from clearwell.connectors.sql.rows import RowCoercer


@dataclass(frozen=True)
class SqlStager(Stager):
    """Coerces rows as the driver's session would, and writes them to a new staging table."""

    coercer: RowCoercer
    new_table: NewStagingTable

    def stage(
        self, number: int, batches: Iterator[pl.DataFrame], outbox: Path
    ) -> tuple[str, RowCoercer]:
        with self.new_table(outbox) as table, table.writer as write_rows:
            for batch in batches:
                write_rows(self.coercer.coerce(batch))
        return table.name, self.coercer
