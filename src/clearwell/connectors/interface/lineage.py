"""Columns that say when each row was read, and from where."""

from __future__ import annotations

from dataclasses import dataclass, replace

import polars as pl

from clearwell.common.errors import DefinitionError, SourceError
from clearwell.connectors.interface.batch import Batch
from clearwell.connectors.interface.read_context import ReadContext
from clearwell.tables.names import fold


@dataclass(frozen=True)
class Lineage:
    """Add two columns that say when each row was read, and from where.

    Attributes:
        time: The name of the column for the run's start, in UTC.
        source: The name of the column for the row's origin.
    """

    time: str = "LOADTIME"
    source: str = "SOURCE"

    @classmethod
    def of(cls, option: bool | tuple[str, str] | None) -> Lineage | None:
        """Check the option `lineage` as a user gave it.

        Args:
            option: True for the usual names, False for no such columns, or the two names.

        Returns:
            The two names, or None if no columns are to be added.
        """
        if isinstance(option, bool | None):
            return cls() if option else None
        if isinstance(option, list | tuple) and len(set(option)) == len(option) == 2:
            return cls(*map(str, option))
        raise DefinitionError(f"lineage is True, or the names of its two columns, not {option!r}.")

    def remove(self, batch: Batch) -> Batch:
        """Return a batch without the two columns.

        Args:
            batch: The rows.
        """
        return replace(batch, rows=batch.rows.drop(self.time, self.source, strict=False))

    def add(self, batch: Batch, context: ReadContext, source: str | pl.Series) -> Batch:
        """Return a batch with the two columns.

        Args:
            batch: The rows.
            context: The reading, which has the run's start.
            source: Where the rows are from, with no credentials: one text, or one for each row.
        """
        for name in batch.rows.columns:
            if fold(name) in (fold(self.time), fold(self.source)):
                raise SourceError(
                    f"The input has a column {name!r} already, so lineage needs other names, "
                    'as in lineage=("loaded_at", "loaded_from").'
                )
        context.report.load_time_columns |= {self.time, self.source}
        count = batch.rows.height
        time = pl.repeat(context.run.started_at, count, dtype=pl.Datetime("us", "UTC"), eager=True)
        if isinstance(source, str):
            source = pl.repeat(source, count, dtype=pl.String, eager=True)
        columns = [*batch.rows.get_columns(), time.alias(self.time), source.alias(self.source)]
        return replace(batch, rows=pl.DataFrame(columns))
