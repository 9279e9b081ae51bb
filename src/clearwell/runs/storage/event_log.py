"""A table's events, as Parquet files whose names sort in the order of its steps."""

from __future__ import annotations

from pathlib import Path

import polars as pl

from clearwell.common import disk, settings
from clearwell.tables.identity import ID, LINE, SOURCE

SCHEMA = pl.Schema(
    {
        "kind": pl.String(),
        "phase": pl.String(),
        "step": pl.String(),
        "source": pl.String(),
        "line": pl.Int64(),
        "column": pl.String(),
        "value": pl.String(),
        "message": pl.String(),
        "row": pl.Int64(),  # the row's id as it entered the step
        "step_number": pl.Int32(),  # the step's place in its table's record
    }
)
UNMASKED = "unmasked"
"""One more stored column, for the export of rejects only: the value before it was masked."""

_STORED = pl.Schema({**SCHEMA, UNMASKED: pl.String()})
_CELLS_OF_EVENT = 30  # an event takes about as much memory as a row of so many cells


def event_paths(folder: Path) -> list[Path]:
    """The files of a table's events, in order."""
    return sorted(folder.glob("events-*.parquet"))


def scan_events(paths: list[Path], *, unmasked: bool = False) -> pl.LazyFrame:
    """The events in these files."""
    events = pl.LazyFrame(schema=_STORED)
    if paths:
        events = pl.scan_parquet(paths, glob=False, hive_partitioning=False)
    return events if unmasked else events.drop(UNMASKED)


class EventLog:
    """Writes one step's events."""

    def __init__(self, folder: Path, phase: str, step: str, step_number: int) -> None:
        self._folder = folder
        self._prefix = f"events-{step_number:04}"
        self._labels = {"phase": phase, "step": step, "step_number": step_number}
        self._buffer: list[pl.DataFrame] = []
        self._buffered = 0
        self._files = len(list(folder.glob(f"{self._prefix}-*.parquet")))

    def add(self, findings: pl.DataFrame) -> None:
        """Append an event for each of `findings`."""
        known = {"source": pl.col(SOURCE), "line": pl.col(LINE), "row": pl.col(ID)}
        known |= {name: pl.lit(label) for name, label in self._labels.items()}
        if UNMASKED not in findings.columns:
            known[UNMASKED] = pl.lit(None)
        columns = [
            known.get(name, pl.col(name)).cast(dtype).alias(name) for name, dtype in _STORED.items()
        ]
        self.extend(findings.select(columns))

    def extend(self, events: pl.DataFrame) -> None:
        """Append events as they are stored, such as those that a worker has logged."""
        self._buffer.append(events)
        self._buffered += events.height
        if self._buffered >= settings.batch_rows(_CELLS_OF_EVENT):
            self.flush()

    def flush(self) -> None:
        """Write what is buffered. A file gets its name only once it is whole."""
        if not self._buffer:
            return
        path = self._folder / f"{self._prefix}-{self._files:06}.parquet"
        with disk.replacing(path) as unfinished, unfinished.open("wb") as file:
            pl.concat(self._buffer).write_parquet(file, compression="lz4")
        self._buffer, self._buffered, self._files = [], 0, self._files + 1
