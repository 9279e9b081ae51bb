"""Writes rows as a table's new data files, in memory that does not grow with them."""

from __future__ import annotations

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from clearwell.common import settings
from clearwell.connectors import ConnectorError
from clearwell.connectors.lakes.table import Definition, FileLayout, WrittenFile
from clearwell.connectors.lakes.types import to_arrow
from clearwell.tables.spill import Spill, Spilt, spill_in
from clearwell.tables.whole import size_of

FILE_BYTES = 128 << 20
"""The size at which a file is closed. An upsert writes again each file in which a row changes."""

_DICTIONARY_BYTES = 32 << 10  # a column with more distinct values gains too little from one

Partition = tuple[Any, ...]


class FileWriter:
    """Writes the data files of one load. No reader sees them until a commit names them.

    Only one file is open at a time. The rows of a partitioned table therefore wait on disk, sorted
    into their partitions, and each partition gets whole files however the input was ordered.

    Args:
        layout: Where the table's files go, and in what form.
        definition: What the table will be.
        scratch: A private folder.

    Attributes:
        files: The files that are finished.
    """

    def __init__(self, layout: FileLayout, definition: Definition, scratch: Path) -> None:
        self._definition, self._scratch = definition, scratch
        self._layout = layout
        self._held: list[pl.DataFrame] = []
        self._held_bytes = 0
        self._spilling = ExitStack()
        self._spill: Spill | None = None
        self._waiting: dict[Partition, list[Spilt]] = defaultdict(list)
        self._open: _OpenFile | None = None
        self.files: list[WrittenFile] = []

    def write(self, rows: pl.DataFrame) -> None:
        """Add rows, which have all the columns of the definition."""
        if rows.height:
            self._held.append(rows)
            self._held_bytes += size_of(rows)
        if self._held_bytes >= _row_group_bytes():
            self._pass_on()

    def flush(self) -> None:
        """Finish the files of all the rows so far."""
        self._pass_on()
        for partition, pieces in self._waiting.items():
            for rows in _row_groups(piece.read() for piece in pieces):
                self._write_row_group(rows, partition)
            self._close_file()
        self._close_file()
        self._waiting.clear()
        self._spilling.close()
        self._spill = None

    def discard(self) -> None:
        """Remove the files, which no commit may name. Any that stay are only orphans."""
        self._spilling.close()
        if self._open:
            self._open.writer.close()
        with suppress(OSError, ConnectorError):
            while self.files:
                self._layout.storage.delete(self.files.pop().url)

    def _pass_on(self) -> None:
        if not self._held:
            return
        rows = pl.concat(self._held)
        self._held, self._held_bytes = [], 0
        if not self._definition.partition_by:
            self._write_row_group(rows, ())
            return
        self._spill = self._spill or self._spilling.enter_context(spill_in(self._scratch))
        values = self._layout.partitions_of(rows)
        keys = pl.DataFrame([column.alias(f"key_{at}") for at, column in enumerate(values)])
        groups = keys.with_row_index().group_by(keys.columns, maintain_order=True).agg("index")
        rows = rows.rechunk()
        for partition, places in zip(
            groups.drop("index").iter_rows(), groups["index"], strict=True
        ):
            self._waiting[partition].append(self._spill.put(rows[places]))

    def _write_row_group(self, rows: pl.DataFrame, partition: Partition) -> None:
        stored = self._layout.as_stored(to_arrow(rows, self._definition.schema))
        self._open = self._open or _OpenFile(self._scratch, stored.schema, partition)
        self._open.writer.write_table(stored)
        if self._open.path.stat().st_size >= FILE_BYTES:
            self._close_file()

    def _close_file(self) -> None:
        if (file := self._open) is None:
            return
        self._open = None
        file.writer.close()
        url = self._layout.url_for(file.path.name, file.partition)
        size, footer = file.path.stat().st_size, pq.read_metadata(file.path)
        self.files.append(WrittenFile(url, size, file.partition, footer))
        self._layout.storage.copy_in(file.path, url)
        file.path.unlink()


class _OpenFile:
    """A data file that is being written, in the private folder."""

    def __init__(self, scratch: Path, schema: pa.Schema, partition: Partition) -> None:
        self.path, self.partition = scratch / f"{uuid.uuid4()}.parquet", partition
        self.writer = pq.ParquetWriter(
            self.path,
            schema,
            compression="zstd",
            dictionary_pagesize_limit=_DICTIONARY_BYTES,
            store_decimal_as_integer=True,
            store_schema=False,
        )


def _row_group_bytes() -> int:
    """A usual batch is a row group, so that it is written while the next one is made."""
    return settings.BATCH_MEMORY // 4


def _row_groups(pieces: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Join small pieces into frames of a good size for a row group."""
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        if (size := size + size_of(piece)) >= _row_group_bytes():
            yield pl.concat(held)
            held, size = [], 0
    if held:
        yield pl.concat(held)
