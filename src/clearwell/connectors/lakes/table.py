"""LakeTable: one version of a table, with all that differs between Delta Lake and Iceberg."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from clearwell.connectors import DriverOnly, Receipt
from clearwell.connectors.lakes.storage import LakeStorage
from clearwell.connectors.lakes.types import LakeTypes


class CommitConflict(Exception):
    """Another writer has committed since this version of the table was read."""


class Bounds(NamedTuple):
    """The values of one column that are wanted. Without `high`, they have no end."""

    column: str
    low: Any
    high: Any = None
    with_nulls: bool = False


@dataclass(frozen=True, eq=False)
class StoredFile:
    """A data file of the table.

    Attributes:
        rows: How many of its rows are in the table, if the table's metadata says so.
        entry: What the format has recorded about it.
    """

    rows: int | None
    entry: Any


class WrittenFile(NamedTuple):
    """A data file that is not yet part of the table."""

    url: str
    size: int
    partition: tuple[Any, ...]
    footer: pq.FileMetaData


@dataclass(frozen=True)
class Definition:
    """The columns and partitioning that a table will have once a load has landed.

    Attributes:
        schema: All of its columns.
        partition_by: What it is partitioned by, as users write it.
        retyped: The columns whose type changes. Every file is then written again.
    """

    schema: pa.Schema
    partition_by: Sequence[str]
    retyped: Sequence[str] = ()


@dataclass(frozen=True)
class Change:
    """All that one commit does.

    Attributes:
        definition: The table's columns and partitioning afterwards.
        added: The new files.
        removed: The files that leave the table.
        replaces_all: Whether those are all that it had.
        receipt: The load's receipt without its state, for people who read the table's history.
        commit_id: Marks the commit in that history.
        ledger: The table's new `Ledger`, as JSON.
    """

    definition: Definition
    added: Sequence[WrittenFile]
    removed: Sequence[StoredFile]
    replaces_all: bool
    receipt: Receipt
    commit_id: str
    ledger: bytes


class FileLayout(ABC):
    """How a table's new files are to be written.

    Attributes:
        storage: Writes them.
    """

    storage: LakeStorage

    @abstractmethod
    def partitions_of(self, rows: pl.DataFrame) -> list[pl.Series]:
        """Compute each row's value for each of the table's partition fields."""

    @abstractmethod
    def url_for(self, name: str, partition: tuple[Any, ...]) -> str:
        """Say where a new file of this name and partition goes."""

    @abstractmethod
    def as_stored(self, rows: pa.Table) -> pa.Table:
        """Give rows, which have the definition's schema, the schema of a data file."""


class LakeTable(ABC):
    """One version of one table, which need not exist. It does not follow later commits.

    Attributes:
        types: The format's column types.
        label: What messages call the table.
        storage: Reads and writes the files of a table that exists.
        schema: Its columns. There are none if it does not exist.
        partition_by: What it is partitioned by, as users write it.
        partition_columns: The columns from which its partitions are computed.
        version: Differs after every commit that changes rows.
        position: How far its history has come. Every later commit has a higher one.
        structure: What the files of a load depend on. If it changes, they must be written again.
    """

    types: ClassVar[LakeTypes]
    label: str
    storage: LakeStorage
    schema: pa.Schema = pa.schema([])
    partition_by: Sequence[str] = ()
    partition_columns: Sequence[str] = ()
    version: int | None = None
    position: int | None = None
    structure: object = None

    @property
    @abstractmethod
    def location(self) -> str:
        """The URL or path of the folder of a table that exists."""

    @abstractmethod
    def latest(self) -> Self:
        """Read the table's newest version."""

    @abstractmethod
    def files(self, bounds: Sequence[Bounds] = ()) -> list[StoredFile]:
        """List the data files, or at least those that may have a row within all the `bounds`."""

    @abstractmethod
    def read(self, file: StoredFile, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Yield some columns of a file's rows, in bounded batches and always in one order."""

    @abstractmethod
    def scan(self, columns: Sequence[str], bounds: Sequence[Bounds]) -> Iterator[pl.DataFrame]:
        """Yield some columns of all the rows, or at least of those within all the `bounds`."""

    @abstractmethod
    def stored_ledger(self) -> bytes | None:
        """Give the `Change.ledger` of the last load, if there has been one."""

    @abstractmethod
    def has_undone(self, commit_id: str, follows: int) -> bool:
        """Tell whether the table's history shows a rollback to before a load's commit.

        Args:
            commit_id: The load's `Change.commit_id`.
            follows: The `position` that the table had before it.
        """

    @abstractmethod
    def refuse_unsupported(self, *, rewrites_files: bool) -> None:
        """Raise `TargetError` if the table asks of its writers what Clearwell does not do.

        Args:
            rewrites_files: Whether the load would write some of the table's rows again.
        """

    @abstractmethod
    def source_column(self, partition_field: str) -> str:
        """Name the column from which an item of `partition_by` is computed."""

    @abstractmethod
    def layout(self, definition: Definition) -> FileLayout:
        """Say how to write files for the table as it will be."""

    def layout_on_workers(self, definition: Definition) -> Callable[[Path], FileLayout]:
        """Give a picklable function that makes a worker's `layout`, from its task's outbox."""
        raise DriverOnly("workers write no files of this table format")

    def adopt(self, files: Sequence[WrittenFile], inbox: Path) -> list[WrittenFile]:
        """Make sure that the files which workers have written are in the table's folder."""
        raise NotImplementedError("this format has no layout on workers")

    @abstractmethod
    def commit(self, change: Change) -> None:
        """Make the version that directly follows this one.

        Raises:
            CommitConflict: If another writer has made that version.
        """

    def columns_emptied_by_rollback(self) -> list[str]:
        """List the columns whose values a rollback has left out of the table's schema."""
        return []

    def count(self, file: StoredFile) -> int:
        """Count the table's rows in a file."""
        if file.rows is not None:
            return file.rows
        return sum(rows.height for rows in self.read(file, self.schema.names[:1]))
