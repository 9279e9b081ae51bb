"""File: a table in a file, as a source or a target."""

from __future__ import annotations

import copy
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import polars as pl
import xxhash

from clearwell.connectors.files import csv, json, writers
from clearwell.errors import PhaserError, SourceError, TargetError, suggest
from clearwell.model.options import fill, named_options, one_of
from clearwell.model.source import Batch, Reading, Source
from clearwell.model.target import Load, Loaded, Target
from clearwell.tables.identity import without_identity
from clearwell.tables.whole import stream

_FORMAT_OF_SUFFIX = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}


class File(Source, Target):
    """A CSV, JSON, JSON Lines or Parquet file. `{name}` in its path takes a run's variable.

    As a target it is written beside its path and then renamed, so readers see the old file or the
    new one. `input` names the table to write.
    """

    guarantee = "idempotent"
    streams = True

    @named_options
    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        delimiter: str | None = None,
        encoding: str = "utf-8",
        input: str | None = None,
    ) -> None:
        self.path = os.fspath(path)
        self.format = format and one_of("format", format, set(_FORMAT_OF_SUFFIX.values()))
        self.delimiter = delimiter
        self.encoding = encoding
        self.input = input
        if delimiter is not None and len(delimiter.encode()) != 1:
            raise PhaserError(f"delimiter is one ASCII character, not {delimiter!r}.")

    def __repr__(self) -> str:
        return f"File({self.path!r})"

    @property
    def label(self) -> str:
        return Path(self.path).name

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        resolved = copy.copy(self)
        resolved.path = fill(self.path, variables)
        return resolved

    def relocated(self, other: Source) -> Source:
        if not isinstance(other, File):
            return other
        moved = copy.copy(self)
        moved.path = other.path
        return moved

    def local_paths(self) -> list[Path]:
        return [Path(self.path)]

    @property
    def _format(self) -> str:
        return self.format or _FORMAT_OF_SUFFIX.get(Path(self.path).suffix.lower(), "csv")

    def read(self, reading: Reading) -> Iterator[Batch]:
        path = Path(self.path)
        if not path.is_file():
            hint = suggest(
                path.name, [each.name for each in path.parent.glob("*") if each.is_file()]
            )
            raise SourceError(f"There is no file {self.path}. {hint}")
        with path.open("rb") as file:
            reading.checksum = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]
        if self._format == "parquet":
            reading.fixed_schema = True
            for frame in stream(pl.scan_parquet(path, glob=False, hive_partitioning=False)):
                yield Batch(frame, self.label)
        elif self._format == "csv":
            yield from csv.read(path, self.delimiter, self.encoding, reading)
        else:
            yield from json.read(path, self.encoding, reading, lines=self._format == "jsonl")

    def load(self, load: Load) -> Loaded:
        return write_by_rename(Path(self.path), load, self._write)

    def _write(self, batches: Iterator[pl.DataFrame], path: Path) -> None:
        if self._format == "csv":
            tabs = Path(self.path).suffix.lower() == ".tsv"
            writers.write_csv(
                batches, path, self.delimiter or ("\t" if tabs else ","), self.encoding
            )
        else:
            writers.WRITERS[self._format](batches, path)


def write_by_rename(
    path: Path, load: Load, write: Callable[[Iterator[pl.DataFrame], Path], None]
) -> Loaded:
    """Have `write` put the rows beside `path`, and move them there once they are all on disk."""
    result = Loaded()

    def batches() -> Iterator[pl.DataFrame]:
        for batch in load.batches:
            result.inserted += batch.height
            yield without_identity(batch)

    if load.dry_run:
        return Loaded(inserted=sum(batch.height for batch in load.batches))
    path = path.resolve()
    # Named after the run, so that a retry takes over what a killed attempt left.
    mark = xxhash.xxh3_64_hexdigest(f"{load.pipeline}/{load.run_id}".encode())
    unfinished = path.with_name(f".{mark}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished.touch()
        if path.exists():
            shutil.copymode(path, unfinished)
        write(batches(), unfinished)
        with unfinished.open("rb+") as file:
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        raise TargetError(f"{path} cannot be written: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            unfinished.unlink()
    return result
