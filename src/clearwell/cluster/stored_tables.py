"""A table in shared storage, of which the driver holds only the keys, the counts and the types."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from clearwell.cluster.shared_storage import SharedStorage
from clearwell.common.errors import StoreError
from clearwell.runs.storage.checkpoint import Checkpoint, decode_part, encode_part
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.manifest import Part
from clearwell.tables.identity import ID
from clearwell.tables.schema import SchemaUnion, concat, conform, witness
from clearwell.tables.verbatim import Verbatim
from clearwell.tables.whole import WholeTable


@dataclass(frozen=True)
class StoredPart:
    """Some rows, in the files of a checkpoint's part.

    A task numbers its new rows as if no other task had any. So the ids from `shift_from` up are
    too low by `shift`, which is the number of new rows in the tasks before it.
    """

    part: Part
    keys: Sequence[str]
    shift_from: int = 0
    shift: int = 0

    @classmethod
    def written(
        cls, storage: SharedStorage, batch: pl.DataFrame, verbatim: Verbatim | None = None
    ) -> StoredPart:
        """Write `batch` to shared storage, unless it has no rows."""
        if batch.is_empty():
            return cls(Part(0, ""), ())
        part, contents = encode_part(batch, verbatim)
        return cls(part, list(map(storage.add, contents)))

    def read(self, storage: SharedStorage) -> pl.DataFrame:
        """Read its rows, with the ids that they would have in a local run."""
        rows = decode_part(self.part, list(map(storage.read, self.keys)))
        if rows is None:
            raise StoreError(f"The run store's file {self.keys[0]} is damaged. Resume the run.")
        if not self.shift:
            return rows
        return rows.with_columns(pl.col(ID) + (pl.col(ID) >= self.shift_from) * self.shift)


@dataclass(frozen=True)
class Output:
    """A batch that a task has made, with a sample that shows its types."""

    stored: StoredPart
    witness: pl.DataFrame
    filled: Counter[str]
    """How many values that are not null each column has."""

    @classmethod
    def written(
        cls, storage: SharedStorage, batch: pl.DataFrame, verbatim: Verbatim | None = None
    ) -> Output:
        """Write `batch` to shared storage."""
        filled = Counter({values.name: len(values) - values.null_count() for values in batch})
        return cls(StoredPart.written(storage, batch, verbatim), witness(batch), filled)

    def shifted(self, shift_from: int, shift: int) -> Output:
        """Give the same batch, with its ids from `shift_from` up raised by `shift`."""
        return replace(self, stored=replace(self.stored, shift_from=shift_from, shift=shift))


@dataclass(frozen=True)
class StoredBatch:
    """One batch of a table, or consecutive rows of one.

    Attributes:
        parts: The parts that have the rows.
        widenings: The schemas that the rows go through: the batch's, and then the table's.
        height: The number of rows.
        start: How many rows of the first part come before them.
    """

    parts: Sequence[StoredPart]
    widenings: Sequence[pl.Schema]
    height: int
    start: int = 0

    def read(self, storage: SharedStorage) -> pl.DataFrame:
        """Read its rows."""
        frames = [stored.read(storage) for stored in self.parts]
        for schema in self.widenings:
            frames = [conform(frame, schema) for frame in frames]
        return pl.concat(frames).slice(self.start, self.height)

    def slices(self, size: int) -> Iterator[StoredBatch]:
        """Split a whole batch into slices of `size` rows, each with only the parts it needs."""
        parts, passed = list(self.parts), 0
        for start in range(0, self.height, size):
            while passed + parts[0].part.rows <= start:
                passed += parts.pop(0).part.rows
            height, needed = min(size, self.height - start), 1
            while passed + sum(stored.part.rows for stored in parts[:needed]) < start + height:
                needed += 1
            yield replace(self, parts=parts[:needed], height=height, start=start - passed)


@dataclass(frozen=True)
class StoredTable:
    """A stream of batches that are in shared storage."""

    storage: SharedStorage
    batches: Sequence[StoredBatch]
    schema: pl.Schema
    filled: Counter[str] = field(default_factory=Counter)
    """As in `Output`, for a table that tasks have made."""

    @classmethod
    def of(cls, storage: SharedStorage, run: RunFolder, table: WholeTable) -> StoredTable:
        """Put `table` within the workers' reach. One of the run's checkpoints is there already."""
        if isinstance(table, Checkpoint):
            keys = iter(storage.share(run.path, table.paths))
            parts = [
                StoredPart(part, [next(keys) for _ in range(1 + part.verbatim)])
                for part in table.record.parts
            ]
        else:
            parts = [StoredPart.written(storage, batch) for batch in table]
        batches = [StoredBatch([one], (), one.part.rows) for one in parts if one.part.rows]
        return cls(storage, batches, table.schema)

    @classmethod
    def joined(cls, storage: SharedStorage, made: Sequence[Sequence[Output]]) -> StoredTable:
        """Assemble a table from the outputs that make up each batch, and widen its types."""
        union, found = SchemaUnion(), []
        for outputs in made:
            union.add(sample := concat([output.witness for output in outputs]))
            if filled := [output for output in outputs if output.stored.part.rows]:
                found.append((filled, sample.schema))
        schema, batches = union.schema, []
        for filled, own in found:
            parts = [output.stored for output in filled]
            as_written = all(output.witness.schema == own == schema for output in filled)
            height = sum(stored.part.rows for stored in parts)
            batches.append(StoredBatch(parts, () if as_written else (own, schema), height))
        counts = sum((output.filled for outputs in made for output in outputs), Counter[str]())
        return cls(storage, batches, schema, counts)

    @property
    def height(self) -> int:
        """The number of rows."""
        return sum(batch.height for batch in self.batches)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        if not self.batches:
            yield pl.DataFrame(schema=self.schema)
        for batch in self.batches:
            yield batch.read(self.storage)
