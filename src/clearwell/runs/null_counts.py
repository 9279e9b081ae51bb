"""The count of nulls in each column of a table, which outlasts the table's pruning."""

from __future__ import annotations

import msgspec

from clearwell.runs.storage.checkpoint import NULLS
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.manifest import TableRecord


def null_counts(folder: RunFolder, record: TableRecord) -> dict[str, int]:
    """How many nulls each column of a finished table has, or had before it was pruned."""
    if (path := folder.folder_of(record) / NULLS).exists():
        return msgspec.json.decode(path.read_bytes(), type=dict[str, int])
    if record.pruned or not record.columns:  # a table that was never saved has none
        return {}
    counts = dict.fromkeys(record.columns, 0)
    for batch in folder.checkpoint(record.name):
        for name in counts:
            counts[name] += batch[name].null_count()
    return counts
