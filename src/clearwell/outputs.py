"""A pipeline's own files: what it leaves if it has no target, and its `load` and `save`."""

from __future__ import annotations

import glob
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from clearwell.connectors import (
    CREATE,
    Finding,
    LoadRequest,
    LoadSession,
    ReadContext,
    Receipt,
    Rows,
    Source,
)
from clearwell.connectors.files import writers
from clearwell.connectors.files.file import File
from clearwell.connectors.files.session import FileSession
from clearwell.connectors.python.function_target import FunctionTarget
from clearwell.connectors.resolving import as_source
from clearwell.runs.run import Run
from clearwell.runs.summary import describe_event
from clearwell.tables.values import Row, to_rows

EVENTS_FILE = "errors_and_warnings.txt"
_PREVIOUS_KEPT = 10
_TIME_WIDTH = len("20240131-235959.999999")

Save = Callable[[list[Row], Path], Any]


class LoadedBy(Source):
    """A file that a function of the user's reads."""

    def __init__(self, load: Callable[[Any], Any], file: File) -> None:
        self._load = load
        self._file = file

    @property
    def label(self) -> str:
        return self._file.label

    @property
    def origin(self) -> str:
        return self._file.origin

    def resolved(self, variables: Any) -> LoadedBy:
        return LoadedBy(self._load, self._file.resolved(variables))

    def definition(self) -> Any:
        return [getattr(self._load, "__func__", self._load), self._file]

    def local_paths(self) -> list[Path]:
        return self._file.local_paths()

    def check_reading(self, context: ReadContext) -> Iterable[Finding]:
        return [Finding("unchecked", "It is read by your own load(), which was not called.")]

    def read(self, partition: Any, context: ReadContext) -> Iterable[Rows]:
        return as_source(self._load(self._file.path), self.label).read(None, context)


class OutputFile(File):
    """A CSV file, or whatever `save` writes. The file that was there moves to `previous/`."""

    streams = False

    def __init__(self, path: Path, table: str | None, save: Save | None) -> None:
        super().__init__(path, input=table)
        # The old file is kept, so there is nothing to guard against a partial or empty input.
        self.mode = replace(CREATE, needs_empty_target=False)
        self._save = save

    def resolved(self, variables: Any) -> OutputFile:
        return self

    def open(self, request: LoadRequest) -> LoadSession:
        path, save = Path(self.path), self._save

        def write(batches: Iterator[pl.DataFrame], unfinished: Path) -> None:
            writers.write(batches, unfinished, self.label, self.options)

        def save_rows(rows: pl.DataFrame) -> None:
            keep_previous(path)
            if save:
                save(to_rows(rows), path)

        return FunctionTarget(save_rows).open(request) if save else _Keeping(path, request, write)


class _Keeping(FileSession):
    def commit(self, receipt: Receipt) -> None:
        keep_previous(self.path)
        super().commit(receipt)


def keep_previous(path: Path) -> None:
    """Move the file at `path`, if any, to `previous/`, under the time at which it was written."""
    if path.exists():
        written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        (path.parent / "previous").mkdir(exist_ok=True)
        path.replace(path.parent / "previous" / f"{written:%Y%m%d-%H%M%S.%f}-{path.name}")
        earlier = (path.parent / "previous").glob(f"{'?' * _TIME_WIDTH}-{glob.escape(path.name)}")
        for oldest in sorted(earlier)[:-_PREVIOUS_KEPT]:
            oldest.unlink(missing_ok=True)


def write_events(run: Run, folder: Path) -> None:
    """List the run's errors, warnings and dropped rows, one to a line."""
    keep_previous(folder / EVENTS_FILE)
    events = run.folder.events().filter(pl.col("kind") != "filtered")
    with (folder / EVENTS_FILE).open("w", encoding="utf-8") as file:
        for batch in events.collect_batches():
            for event in batch.iter_rows(named=True):
                file.write(f"{event['kind']} in {event['phase']}: {describe_event(event)}\n")
