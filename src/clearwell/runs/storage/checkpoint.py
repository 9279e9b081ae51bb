"""A table's checkpoint: numbered Parquet files that share one schema."""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import xxhash

from clearwell.errors import StoreError
from clearwell.runs.storage.manifest import Part, TableRecord
from clearwell.tables.identity import data_columns
from clearwell.tables.schema import SchemaUnion, conform, type_name
from clearwell.tables.whole import WholeTable


def part_path(folder: Path, index: int) -> Path:
    """Where a checkpoint keeps its part number `index`."""
    return folder / f"rows-{index:06}.parquet"


class Checkpoint(WholeTable):
    """A finished checkpoint, to be read."""

    def __init__(self, folder: Path, record: TableRecord) -> None:
        self.record = record
        self.paths = [part_path(folder, index) for index in range(len(record.parts))]

    @property
    def height(self) -> int:
        return self.record.rows

    @property
    def schema(self) -> pl.Schema:
        return pl.scan_parquet(self.paths[0], glob=False).collect_schema()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for path, part in zip(self.paths, self.record.parts, strict=True):
            content = _verified(path, part)
            if content is None:
                raise StoreError(f"The checkpoint {path} is damaged. Resume the run to rebuild it.")
            yield pl.read_parquet(content)

    def lazy(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.paths, glob=False, hive_partitioning=False)

    def intact(self) -> bool:
        """Whether each part is there, and is what was written."""
        return all(map(_verified, self.paths, self.record.parts))


def _verified(path: Path, part: Part) -> bytes | None:
    content = path.read_bytes() if path.exists() else b""
    return content if xxhash.xxh3_64_hexdigest(content) == part.checksum else None


class CheckpointWriter:
    """Writes batches as they pass. If their schemas differ, `finish` brings them into one."""

    def __init__(self, folder: Path, record: TableRecord) -> None:
        self._folder = folder
        self._record = record
        self._union = SchemaUnion()
        self._schemas: list[pl.Schema] = []
        for batch in Checkpoint(folder, record):  # what an extraction that goes on has saved
            self._union.add(batch)
            self._schemas.append(batch.schema)

    def add(self, batch: pl.DataFrame) -> None:
        """Append `batch`."""
        self._union.add(batch)
        if not batch.is_empty():
            self._schemas.append(batch.schema)
            self._record.parts.append(self._write(len(self._record.parts), batch))

    def finish(self) -> None:
        """Make the parts whole and alike. The manifest that is saved next makes them count."""
        schema, parts = self._union.schema, self._record.parts
        if not parts:
            parts.append(self._write(0, pl.DataFrame(schema=schema)))
        for index, written in enumerate(self._schemas):
            if written != schema:
                batch = pl.read_parquet(part_path(self._folder, index).read_bytes())
                parts[index] = self._write(index, conform(batch, schema))
        self._record.columns = {name: type_name(schema[name]) for name in data_columns(schema)}

    def _write(self, index: int, batch: pl.DataFrame) -> Part:
        buffer = io.BytesIO()
        batch.write_parquet(buffer, compression="lz4", row_group_size=max(batch.height, 1))
        part_path(self._folder, index).write_bytes(buffer.getbuffer())
        return Part(batch.height, xxhash.xxh3_64_hexdigest(buffer.getbuffer()))
