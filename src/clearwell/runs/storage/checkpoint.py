"""A table's checkpoint: numbered parts that share one schema.

A part is a Parquet file. Where a source's rows came from regular text, that text lies beside it,
and the Parquet file has only their identity, and in its metadata how to parse the text.
"""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import msgspec
import polars as pl
import xxhash

from clearwell.common.errors import StoreError
from clearwell.runs.storage.manifest import Part, TableRecord
from clearwell.runs.storage.mirror import fill_placeholders
from clearwell.tables.identity import ID, IDENTITY, IDENTITY_SCHEMA, LINE, SOURCE, data_columns
from clearwell.tables.schema import SchemaUnion, conform, type_name
from clearwell.tables.verbatim import CsvText, Notation, Verbatim
from clearwell.tables.whole import WholeTable

NULLS = "nulls.json"
"""The count of nulls in each column, which outlasts the table's pruning."""

_PART = "__clearwell_part"
_NOTATION = "clearwell.notation"


def part_paths(folder: Path, index: int, part: Part) -> list[Path]:
    """The Parquet file of a checkpoint's part number `index`, and then its text, if it has any."""
    rows = folder / f"rows-{index:06}.parquet"
    return [rows, rows.with_suffix(".txt")] if part.verbatim else [rows]


class Checkpoint(WholeTable):
    """A checkpoint, to be read. Until it is finished, its parts may differ in their columns."""

    def __init__(self, folder: Path, record: TableRecord) -> None:
        self.record = record
        self._parts = [_Stored(folder, index, part) for index, part in enumerate(record.parts)]

    @property
    def paths(self) -> list[Path]:
        """All its files."""
        return [path for stored in self._parts for path in stored.paths]

    @property
    def height(self) -> int:
        return self.record.rows

    @property
    def schema(self) -> pl.Schema:
        return _scan(_at_hand(self._parts[:1])).collect_schema()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(_Stored.read, self._parts)

    def select(self, *columns: pl.Expr | str) -> Iterator[pl.DataFrame]:
        return (_scan([stored]).select(columns).collect() for stored in _at_hand(self._parts))

    def lazy(self, where: pl.Expr | None = None, texts: Sequence[str] = ()) -> pl.LazyFrame:
        """The rows, or those whose identity meets `where`, which reads only the parts with any.

        A part is also passed over if it plainly lacks one of `texts`.
        """
        _at_hand(self._parts)
        parts = self._parts if where is None else self._having(where)
        parts = [stored for stored in parts if all(map(stored.may_hold, texts))] or parts[:1]
        if self.record.complete:
            runs = groupby(parts, lambda stored: stored.notation)
            rows = pl.concat(_scan(list(alike)) for _, alike in runs)
        else:
            rows = pl.concat((_scan([stored]) for stored in parts), how="diagonal_relaxed")
        return rows if where is None else rows.filter(where)

    def _having(self, where: pl.Expr) -> list[_Stored]:
        if not any(part.verbatim for part in self.record.parts):
            return self._parts  # Parquet's own statistics do as well
        identity = pl.scan_parquet(
            [stored.paths[0] for stored in self._parts],
            schema=IDENTITY_SCHEMA,
            extra_columns="ignore",
            include_file_paths=_PART,
            glob=False,
            hive_partitioning=False,
        )
        found = identity.filter(where).select(pl.col(_PART).unique()).collect()[_PART]
        names = {Path(path).name for path in found}
        return [stored for stored in self._parts if stored.paths[0].name in names] or self._parts[
            :1
        ]

    def rows_from(self, places: pl.LazyFrame) -> Iterator[pl.DataFrame]:
        """Yield the rows from these files and lines. Only the parts that have any are read."""
        for stored in self._parts:
            fill_placeholders(stored.paths[:1])
            with stored.paths[0].open("rb") as file:
                here = pl.read_parquet(file, columns=[SOURCE, LINE])
            nearby = places.filter(
                pl.col(SOURCE).is_in(here[SOURCE].unique().implode()),
                pl.col(LINE).is_between(here[LINE].min(), here[LINE].max()),
            ).collect()
            if nearby.height:
                rows = stored.read()
                yield rows.join(nearby, on=[SOURCE, LINE], how="semi", maintain_order="left")

    def intact(self) -> bool:
        """Whether each part is there, and is what was written."""
        return all(_checksum(stored.contents()) == stored.part.checksum for stored in self._parts)


class _Stored:
    """One part's files."""

    def __init__(self, folder: Path, index: int, part: Part) -> None:
        self.part = part
        self.paths = part_paths(folder, index, part)

    @cached_property
    def notation(self) -> Notation | None:
        if not self.part.verbatim:
            return None
        with self.paths[0].open("rb") as file:
            return _notation(file)

    def may_hold(self, text: str) -> bool:
        """Whether a cell could have `text` in it. CSV spells all but a quote as it is."""
        if not isinstance(self.notation, CsvText) or '"' in text:
            return True
        content = pl.Series([self.paths[1].read_bytes()])
        return bool(content.bin.contains(text.encode(errors="replace")).item())

    def contents(self) -> list[bytes]:
        fill_placeholders(self.paths)
        return [path.read_bytes() if path.exists() else b"" for path in self.paths]

    def read(self) -> pl.DataFrame:
        rows = decode_part(self.part, self.contents())
        if rows is None:
            raise StoreError(
                f"The checkpoint {self.paths[0]} is damaged. Resume the run to rebuild it."
            )
        return rows


def _at_hand(parts: list[_Stored]) -> list[_Stored]:
    """Download any of these parts that a cluster's workers have left in the run store's bucket."""
    fill_placeholders([path for stored in parts for path in stored.paths])
    return parts


def encode_part(batch: pl.DataFrame, verbatim: Verbatim | None = None) -> tuple[Part, list[bytes]]:
    """`batch` as a part, with the content of each of its `part_paths`."""
    rows = pl.DataFrame([batch[name] for name in IDENTITY]) if verbatim else batch
    metadata = verbatim and {_NOTATION: msgspec.json.encode(verbatim.notation).decode()}
    buffer, size = io.BytesIO(), max(batch.height, 1)
    rows.write_parquet(buffer, compression="lz4", row_group_size=size, metadata=metadata)
    contents = [buffer.getvalue(), *([verbatim.text] if verbatim else ())]
    return Part(batch.height, _checksum(contents), verbatim is not None), contents


def decode_part(part: Part, contents: Sequence[bytes]) -> pl.DataFrame | None:
    """The rows of a part, or None if `contents` are not what was written."""
    if _checksum(contents) != part.checksum:
        return None
    rows = pl.read_parquet(contents[0])
    if not part.verbatim:
        return rows
    cells = _notation(io.BytesIO(contents[0])).scan(contents[1]).collect()
    return pl.DataFrame([*cells.get_columns(), *rows.get_columns()])


def with_ids_shifted(part: Part, contents: Sequence[bytes], shift: int) -> tuple[Part, bytes]:
    """Raise the ids of a part that keeps its text. Give the new part, and its new Parquet file."""
    if _checksum(contents) != part.checksum:
        raise StoreError("A part of a checkpoint is damaged. Resume the run to rebuild it.")
    identity = pl.read_parquet(contents[0]).with_columns(pl.col(ID) + shift)
    text = Verbatim(identity, contents[1], _notation(io.BytesIO(contents[0])))
    shifted, (content, _) = encode_part(identity, text)
    return shifted, content


def _notation(file: BinaryIO) -> Notation:
    described = pl.read_parquet_metadata(file)[_NOTATION]
    return msgspec.json.decode(described, type=Notation)


def _scan(alike: Sequence[_Stored]) -> pl.LazyFrame:
    rows = pl.scan_parquet(
        [stored.paths[0] for stored in alike], glob=False, hive_partitioning=False
    )
    if (notation := alike[0].notation) is None:
        return rows
    return pl.concat([notation.scan([stored.paths[1] for stored in alike]), rows], how="horizontal")


def _checksum(contents: Sequence[bytes]) -> str:
    digest = xxhash.xxh3_64()
    for content in contents:
        digest.update(content)
    return digest.hexdigest()


class CheckpointWriter:
    """Writes batches as they pass. If their schemas differ, `finish` brings them into one."""

    def __init__(self, folder: Path, record: TableRecord) -> None:
        self._folder = folder
        self._record = record
        self._union = SchemaUnion()
        self._schemas: list[pl.Schema] = []
        self._counted_rows, self._filled = 0, Counter[str]()
        for batch in Checkpoint(folder, record):  # what an extraction that goes on has saved
            self._take_note(batch)

    def add(self, batch: pl.DataFrame, verbatim: Verbatim | None = None) -> None:
        """Append `batch`. `verbatim` is the text of just its cells, if that is at hand."""
        if batch.is_empty():
            self._union.add(batch)
        else:
            self.adopt(batch, *encode_part(batch, verbatim))

    def adopt(self, batch: pl.DataFrame, part: Part, contents: Sequence[bytes]) -> None:
        """Append a batch that has rows, and that `encode_part` has already seen."""
        self._take_note(batch)
        self._record.parts.append(self._write(len(self._record.parts), part, contents))

    def _take_note(self, batch: pl.DataFrame) -> None:
        self._union.add(batch)
        schema = batch.schema
        self._schemas.append(self._schemas[-1] if self._schemas[-1:] == [schema] else schema)
        self._counted_rows += batch.height
        self._filled.update({values.name: len(values) - values.null_count() for values in batch})

    def finish(self) -> None:
        """Make the parts whole and alike. The manifest that is saved next makes them count."""
        schema, parts = self._union.schema, self._record.parts
        if not parts:
            parts.append(self._write(0, *encode_part(pl.DataFrame(schema=schema))))
        for index, written in enumerate(self._schemas):
            if written != schema:
                stored = _Stored(self._folder, index, parts[index])
                parts[index] = self._write(index, *encode_part(conform(stored.read(), schema)))
                for text in stored.paths[1:]:
                    text.unlink()
        self._record.columns = {name: type_name(schema[name]) for name in data_columns(schema)}
        if (rows := self._record.rows) == self._counted_rows:  # not if others wrote the parts
            nulls = {name: rows - self._filled[name] for name in self._record.columns}
            (self._folder / NULLS).write_bytes(msgspec.json.encode(nulls))

    def _write(self, index: int, part: Part, contents: Sequence[bytes]) -> Part:
        for path, content in zip(part_paths(self._folder, index, part), contents, strict=True):
            path.write_bytes(content)
        return part
