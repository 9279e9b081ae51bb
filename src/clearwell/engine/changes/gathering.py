"""Reads a stretch of the log into the net changes of each table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import UTC, datetime

import polars as pl

from clearwell.common import settings
from clearwell.connectors import ChangeLog, Image, RowImages, TableName
from clearwell.engine.changes.net_effect import NetChanges
from clearwell.engine.changes.tables import LoggedTable
from clearwell.tables.spill import Spill
from clearwell.tables.values import DECIMAL_DIGITS


class Gathering:
    """The changes of one batch, as far as the log has been read.

    Args:
        log: The log.
        position: Where the batch starts.
        tables: The tables that are followed.
        to_copy: Why a table must be copied, for each that must. More are added as they are found.
        spill: Where changes go that are not to stay in memory.

    Attributes:
        position: How far the log has been read.
        committed_at: When the last transaction that was read committed.
        changes: The changes of each table that has any, and that is not to be copied.
    """

    def __init__(
        self,
        log: ChangeLog,
        position: str | None,
        tables: Mapping[TableName, LoggedTable],
        to_copy: dict[TableName, str],
        spill: Spill,
    ) -> None:
        self._log, self._tables, self._to_copy, self._spill = log, tables, to_copy, spill
        self.position = position
        self.committed_at: datetime | None = None
        self.changes: dict[TableName, NetChanges] = {}
        self._matched_decimals: dict[TableName, set[str]] = {}

    def read(self, until: str, *, may_stop_early: bool) -> None:
        """Read on to a position, or only to the first commit at which the batch is large enough."""
        if self.position is None:
            self.position = until
            return
        for block in self._log.read(self.position, until, self._to_copy):
            for name, reason in block.to_copy.items():
                self._copy(name, reason)
            for name, changes in block.changes.items():
                self._add(name, changes)
            self.position = block.position or self.position
            if block.committed_at:
                self.committed_at = datetime.fromtimestamp(block.committed_at, UTC)
            if sum(each.size for each in self.changes.values()) > settings.SPOOL_BYTES // 2:
                if may_stop_early and block.position:
                    break
                for each in self.changes.values():
                    each.spill()
        for name in [name for name, each in self.changes.items() if not each.is_reducible]:
            self._copy(name, "a very large transaction changed the keys of rows with long values")

    def copy_unmatchable(
        self, stored_types: Callable[[LoggedTable], Mapping[str, pl.DataType]]
    ) -> None:
        """Have a table copied if decimals find its rows, and its copy has those as text.

        A decimal with no declared scale gets that of its batch, so 3 may be spelt 3.0 next time.
        """
        for name, columns in self._matched_decimals.items():
            if columns and name in self.changes:
                table = self._tables[name]
                types, stored_name = stored_types(table), table.copy.target.naming.column
                if any(types.get(stored_name(column)) == pl.String for column in columns):
                    self._copy(name, "a number that identifies its rows is text in the target")

    def touch(self, name: TableName, empty: pl.DataFrame) -> None:
        """Have a table loaded even with no change, so that its copy gets these columns."""
        if name not in self.changes:
            self._add(name, RowImages(empty, pl.Series(dtype=pl.UInt8)))

    def _add(self, name: TableName, changes: RowImages) -> None:
        table = self._tables[name]
        if table.copy.phase and changes.unchanged.width:
            reason = (
                "its steps need a long value that the log leaves out without REPLICA IDENTITY FULL"
            )
            self._copy(name, reason)
        if name in self._to_copy:
            return
        if name not in self.changes:
            info = table.copy.info
            self.changes[name] = NetChanges(info.columns, info.key, table.removals, self._spill)
        self.changes[name].add(changes)
        key = table.copy.key
        if key or (changes.images == Image.OLD.value).any():
            self._matched_decimals.setdefault(name, set()).update(
                column
                for column, dtype in changes.rows.schema.items()
                if (isinstance(dtype, pl.Decimal) and dtype.precision == DECIMAL_DIGITS)
                or (dtype == pl.String and column in table.copy.info.numbers)
                if column in key or not key
            )

    def _copy(self, name: TableName, reason: str) -> None:
        self._to_copy.setdefault(name, reason)
        self.changes.pop(name, None)
