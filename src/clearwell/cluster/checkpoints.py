"""Makes a checkpoint of a table that workers have written, without the driver reading its rows."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate

import msgspec

from clearwell.cluster.shared_storage import SharedStorage
from clearwell.cluster.stored_tables import StoredBatch, StoredPart, StoredTable
from clearwell.cluster.tasks import Workspace
from clearwell.engine.phases.placement import as_saved
from clearwell.runs.storage.checkpoint import NULLS, part_paths, with_ids_shifted
from clearwell.runs.storage.manifest import TableRecord
from clearwell.tables.identity import data_columns
from clearwell.tables.schema import type_name


@dataclass(frozen=True)
class _Rewrite:
    """Writes a batch as one part, with its final ids, types and columns."""

    storage: SharedStorage
    unsaved: Collection[str]
    renumber: bool

    def is_needed(self, batch: StoredBatch) -> bool:
        return self._changes_cells(batch) or bool(batch.parts[0].shift)

    def _changes_cells(self, batch: StoredBatch) -> bool:
        return bool(self.unsaved or self.renumber or batch.widenings or batch.parts[1:])

    def __call__(self, task: tuple[StoredBatch, int]) -> StoredPart:
        (batch, rows_before), storage = task, self.storage
        stored = batch.parts[0]
        if stored.part.verbatim and not self._changes_cells(batch):  # its text need not be parsed
            contents = list(map(storage.read, stored.keys))
            part, identity = with_ids_shifted(stored.part, contents, stored.shift)
            return StoredPart(part, [storage.add(identity), *stored.keys[1:]])
        first_id = rows_before + 1 if self.renumber else None
        return StoredPart.written(storage, as_saved(batch.read(storage), self.unsaved, first_id))


def save_checkpoint(
    space: Workspace,
    table: StoredTable,
    record: TableRecord,
    unsaved: Collection[str] = (),
    *,
    renumber: bool = False,
) -> None:
    """Make the files of `table`, which has rows, the checkpoint of `record`.

    Args:
        space: Where the table is.
        table: The rows.
        record: Takes the parts and the columns.
        unsaved: The columns to leave out.
        renumber: Whether to give the rows new ids, from 1.
    """
    job, run = _Rewrite(space.storage, unsaved, renumber), space.attempt.folder
    starts = accumulate((batch.height for batch in table.batches), initial=0)
    tasks = [task for task in zip(table.batches, starts, strict=False) if job.is_needed(task[0])]
    rewritten = iter(list(space.run(job, tasks)))
    parts = [next(rewritten) if job.is_needed(batch) else batch.parts[0] for batch in table.batches]
    keys = {
        path: key
        for index, stored in enumerate(parts)
        for path, key in zip(
            part_paths(run.folder_of(record), index, stored.part), stored.keys, strict=True
        )
    }
    space.storage.adopt(run.path, keys)
    record.parts = [stored.part for stored in parts]
    saved = [name for name in data_columns(table.schema) if name not in unsaved]
    record.columns = {name: type_name(table.schema[name]) for name in saved}
    nulls = {name: table.height - table.filled[name] for name in saved}
    (run.folder_of(record) / NULLS).write_bytes(msgspec.json.encode(nulls))
