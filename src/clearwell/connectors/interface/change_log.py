"""ChangeLog: a database's own record of the rows that were inserted, updated and deleted."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import msgspec
import polars as pl

from clearwell.common.advice import Advice
from clearwell.common.errors import SourceError
from clearwell.connectors.interface.catalog import Catalog, TableName
from clearwell.connectors.interface.findings import Finding


class Image(IntEnum):
    """Say which state of a row a record of the log shows."""

    OLD = 0
    """The row before it was deleted or updated. It may have only the values of its key."""
    NEW = 1
    """The row after it was inserted, or updated under the same key."""
    UPDATED = 2
    """The row after an update, which directly follows its `OLD` image."""


@dataclass(frozen=True)
class RowImages:
    """Hold some changes to one table, in the order in which they were made.

    Attributes:
        rows: The values, in the very types that a reading of the table would give.
        images: The `Image` that each row is.
        unchanged: For each column of which the log has left out some values, because an update did
            not touch them, a boolean column that is true there.
        keys_may_repeat: Whether two rows may have one key for a moment, as under a deferred
            constraint. Every image is then whole.
    """

    rows: pl.DataFrame
    images: pl.Series
    unchanged: pl.DataFrame = field(default_factory=pl.DataFrame)
    keys_may_repeat: bool = False


@dataclass(frozen=True)
class LogBlock:
    """Hold a stretch of the log, of a bounded size.

    Attributes:
        changes: The changes to each table that has any.
        to_copy: The tables that have changed in a way which the log does not spell out, as by a
            TRUNCATE, each with the reason. They must be copied again.
        position: Where the stretch ends, or None if that is inside a transaction.
        committed_at: When its last transaction committed, in seconds since 1970, if it has one.
    """

    changes: Mapping[TableName, RowImages]
    to_copy: Mapping[TableName, str]
    position: str | None
    committed_at: float | None = None


@dataclass(frozen=True)
class FollowedTable:
    """Describe a table whose changes are wanted.

    Attributes:
        name: Its name in the source.
        key: The columns that identify a row, or none.
        columns: The columns to give.
        needs_whole_rows: Whether every image must have all of its values, the `OLD` ones too.
    """

    name: TableName
    key: Sequence[str]
    columns: Sequence[str]
    needs_whole_rows: bool


class TableDefinition(msgspec.Struct, frozen=True, array_like=True):
    """Hold the fingerprints that tell whether a table has been altered. This is a stored format.

    Attributes:
        fixed: Stands for all that cannot change without changing the rows.
        parts: One for each thing of which more may come, such as a column that starts as nulls.
        storage: Changes when the rows are written anew, which by itself keeps their values.
        revision: Changes when a column is altered, which by itself keeps their values too.
    """

    fixed: str
    parts: tuple[str, ...]
    storage: str = ""
    revision: str = ""

    def continues(self, earlier: TableDefinition) -> bool:
        """Tell whether the log alone leads from the `earlier` table's rows to this one's.

        Args:
            earlier: The table's definition when it was last loaded.
        """
        is_converted = self.storage != earlier.storage and self.revision != earlier.revision
        has_all_parts = set(earlier.parts) <= set(self.parts)
        return self.fixed == earlier.fixed and has_all_parts and not is_converted


class LogSnapshot(NamedTuple):
    """Give a view of the database that has exactly the transactions before a position of its log.

    Attributes:
        position: That position.
        catalog: An open catalog that reads in that view.
    """

    position: str
    catalog: Catalog


class LogStatus(NamedTuple):
    """Say how far a reader is behind the log.

    Attributes:
        behind_bytes: How much log has been written since its position, if it has one.
        held_bytes: How much log the source keeps on disk for it, or None if it keeps none for it.
    """

    behind_bytes: int | None
    held_bytes: int | None


class LogLost(SourceError):
    """Report that the log no longer reaches back to the target's position.

    Args:
        problem: What has become of it, in full sentences.
    """

    code = "log_lost"

    def __init__(self, problem: str) -> None:
        advice = Advice("To copy every table again", {"full_refresh": True}, "run")
        remark = "Changes would be missed, so nothing was loaded."
        super().__init__(f"{problem} {remark}", advice=[advice])


class ChangeLog(ABC):
    """Subclass this to read a database's change log, as its one reader.

    A position is text that only the log itself understands.
    """

    @abstractmethod
    def check(self) -> None:
        """Raise `SourceError`, with the SQL that fixes it, if a setting or a right is lacking."""

    @abstractmethod
    def claim(self) -> None:
        """Become the log's only reader of this name until it is closed, or raise `SourceError`."""

    @abstractmethod
    def obstacles(self, tables: Sequence[FollowedTable]) -> dict[TableName, str]:
        """Say why a table cannot be followed and what fixes that, for each that cannot.

        Args:
            tables: The tables that the replication wants to follow.
        """

    @abstractmethod
    def follow(self, tables: Sequence[FollowedTable], *, dry_run: bool) -> None:
        """Read the changes of these tables from now on, and of no others.

        Args:
            tables: Tables that the latest `definitions` has, and that have no obstacles.
            dry_run: If set, nothing may change at the source.
        """

    @abstractmethod
    def no_rows(self, table: TableName) -> pl.DataFrame:
        """Give the columns of a followed table's changes, with no rows.

        Args:
            table: One of the tables that are followed.
        """

    @abstractmethod
    def start(self, position: str | None) -> None:
        """Have the source keep its log from a position on, or from now if there is none.

        Args:
            position: The position that the target has reached, or None if it has none yet.

        Raises:
            LogLost: If it no longer has the log from there.
        """

    @abstractmethod
    def definitions(self) -> dict[TableName, TableDefinition]:
        """Look up how each table of the database is defined now, whether it is followed or not."""

    @abstractmethod
    def end(self) -> str:
        """Give a position that is after every transaction which had committed at `start`."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[LogSnapshot]:
        """Open a view of the database as it is now, and tell its exact place in the log."""

    @abstractmethod
    def read(self, since: str, until: str, skipped: Collection[TableName]) -> Iterator[LogBlock]:
        """Yield the committed changes between two positions. The last block ends at `until`.

        Args:
            since: The position given to `start`, or that of an earlier block.
            until: A position from `end` or `snapshot`.
            skipped: The tables whose changes are not wanted. It may grow between two blocks.
        """

    @abstractmethod
    def acknowledge(self, position: str) -> None:
        """Let the source discard its log before a position, which the target has committed.

        Args:
            position: The position that the target has committed.
        """

    @abstractmethod
    def status(self, position: str | None) -> LogStatus:
        """Measure how far a position is behind.

        Args:
            position: The position that the target has reached, or None if it has none yet.
        """

    @abstractmethod
    def remove(self) -> list[str]:
        """Take away all that the source keeps for this reader, and name each thing that went."""

    def check_following(
        self, tables: Sequence[FollowedTable], position: str | None
    ) -> Iterable[Finding]:
        """Check for `clearwell doctor` what `follow` and `start` need, and change nothing.

        Args:
            tables: The tables that the replication wants to follow.
            position: The position that the target has reached, or None if it has none yet.
        """
        return ()

    def other_readers(self) -> list[str]:
        """Name the readers of Clearwell's, besides this one, for which the source keeps log."""
        return []


class LoggedCatalog(Catalog):
    """Subclass this for a catalog that has a change log."""

    @abstractmethod
    def change_log(self, name: str) -> AbstractContextManager[ChangeLog]:
        """Open the log, which must change nothing yet.

        Args:
            name: What to call its reader at the source: lower-case letters, digits and `_`.
        """
