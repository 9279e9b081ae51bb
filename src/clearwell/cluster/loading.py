"""Has the workers write a load's rows to its target's staging. The driver still commits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import polars as pl

from clearwell.cluster import tasks
from clearwell.cluster.connection import DaskConnection
from clearwell.cluster.serialization import Serialized, serialize
from clearwell.cluster.shared_storage import SharedStorage
from clearwell.cluster.stored_tables import StoredBatch, StoredTable
from clearwell.common.wording import plural
from clearwell.connectors import DriverOnly, LoadSession
from clearwell.engine.attempt import Attempt
from clearwell.engine.loading import keys, target_rows
from clearwell.engine.loading.mixed_columns import as_text
from clearwell.model.plan import TargetNode
from clearwell.tables.identity import without_identity

_TASKS_FOR_A_THREAD = 2
"""More would keep the workers more even, and would give the target more and smaller files."""


@dataclass(frozen=True)
class _Staged:
    result: Any
    rows: int
    outbox: dict[str, str]
    """The key of each file that is to be carried to the driver, by its path."""


@dataclass(frozen=True)
class _StageRows:
    storage: SharedStorage
    stager: Serialized
    taken_out: pl.Series
    mixed: list[str]

    def __call__(self, task: tuple[int, Sequence[StoredBatch]]) -> _Staged:
        number, stored = task
        heights: list[int] = []

        def batches() -> Iterator[pl.DataFrame]:
            for batch in stored:
                rows = keys.without_ids(batch.read(self.storage), self.taken_out)
                heights.append(rows.height)
                if rows.height:
                    yield as_text(without_identity(rows), self.mixed)

        if (first := next(rest := batches(), None)) is None:
            return _Staged(None, 0, {})
        with TemporaryDirectory() as folder:
            result = self.stager.load().stage(number, chain([first], rest), Path(folder))
            outbox = {
                path.relative_to(folder).as_posix(): self.storage.add(path.read_bytes())
                for path in Path(folder).rglob("*")
                if path.is_file()
            }
        return _Staged(result, sum(heights), outbox)


def stage_rows(
    cluster: DaskConnection,
    attempt: Attempt,
    node: TargetNode,
    session: LoadSession,
    mixed: list[str],
) -> tuple[int | None, str]:
    """Stage a target's rows on the workers, if they can. See `Workers.stage_rows`."""
    try:
        if attempt.manifest.dry_run:
            raise DriverOnly("this is a dry run")
        checkpoint, taken_out = target_rows.saved_table(attempt, node)
        if checkpoint.height == len(taken_out):
            raise DriverOnly("it has no rows")
        stager = serialize(session.stager())
        with tasks.workspace(cluster, attempt, f"load-{node.position}") as space:
            table = StoredTable.of(space.storage, attempt.folder, checkpoint)
            job = _StageRows(space.storage, stager, taken_out, mixed)
            shares = list(enumerate(_shares(table, _TASKS_FOR_A_THREAD * cluster.threads())))
            inbox, staged, rows = Path(mkdtemp(dir=attempt.folder.scratch)), [], 0
            for done in space.run(job, shares, stager.libraries):
                for name, key in done.outbox.items():
                    (inbox / name).parent.mkdir(parents=True, exist_ok=True)
                    (inbox / name).write_bytes(space.storage.read(key))
                staged += [done.result] if done.rows else []
                rows += done.rows
                attempt.request.watcher.advanced(node.target.label, rows, rows / table.height)
        if rows != table.height - len(taken_out):
            raise DriverOnly("the workers did not stage every row")
        session.adopt(staged, inbox)
    except DriverOnly as reason:
        return None, tasks.on_driver("written", reason)
    return rows, f"written on the workers in {plural(len(staged), 'part')}"


def _shares(table: StoredTable, count: int) -> list[list[StoredBatch]]:
    """Cut the table into at most `count` runs of batches, with about as many rows in each."""
    shares: dict[int, list[StoredBatch]] = {}
    ends, height = accumulate(batch.height for batch in table.batches), table.height
    for batch, end in zip(table.batches, ends, strict=True):
        shares.setdefault((2 * end - batch.height) * count // (2 * height), []).append(batch)
    return list(shares.values())
