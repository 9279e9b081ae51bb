"""The loads of several tables, on one connection and in one transaction."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import cast

import polars as pl

from clearwell.common.cleanup import abandon
from clearwell.connectors import (
    DefinitionError,
    LoadRequest,
    LoadSession,
    Receipt,
    RowRefused,
    SharedTransaction,
    Target,
    TargetError,
)
from clearwell.connectors.sql.connecting import connect, dialect_of, translating_errors
from clearwell.connectors.sql.database import Database, Name
from clearwell.connectors.sql.loader import Loader
from clearwell.connectors.sql.options import TableOptions
from clearwell.connectors.sql.session import SqlSession
from clearwell.connectors.sql.transaction import open_transaction
from clearwell.tables.whole import SMALL_SPOOL_BYTES, Spool

DescribeTarget = Callable[[Target, Database], tuple[Name, TableOptions]]


class SqlTransaction(SharedTransaction):
    """Connects when the first session is opened, and stays connected from commit to commit.

    Args:
        url: The database.
        describe: Finds a target's table in the open database, and gives its options.
    """

    def __init__(self, url: str, describe: DescribeTarget) -> None:
        self._url, self._describe = url, describe
        self._connection, self._locking = ExitStack(), ExitStack()
        self._loader: Loader | None = None
        self.sessions: dict[Name, _SharingSession] = {}

    def open(self, target: Target, request: LoadRequest) -> LoadSession:
        if self._loader is None:
            connecting = connect(self._url, "dry_run" if request.dry_run else "write")
            database = self._connection.enter_context(connecting)
            self._loader = dialect_of(database.address).loader(database)
        with translating_errors(self._loader.database, target.label):
            table, options = self._describe(target, self._loader.database)
            if table in self.sessions:
                raise DefinitionError(f"{target.label} is loaded twice in one transaction.")
            session = _SharingSession(self._loader, ExitStack(), table, options, request)
        session.join(self)
        self.sessions[table] = session
        return session

    def lock(self, sessions: Sequence[LoadSession]) -> None:
        if members := cast("Sequence[_SharingSession]", sessions):
            with translating_errors(members[0].database, members[0].label):
                loads = [member.transaction for member in members]
                self._locking.enter_context(open_transaction(loads, commit=True))

    def commit(self, receipts: Mapping[LoadSession, Receipt]) -> None:
        members = cast("Mapping[_SharingSession, Receipt]", receipts)
        for member, receipt in members.items():
            member.write_receipt(receipt)
        if first := next(iter(members), None):
            with translating_errors(first.database, first.label):
                self._locking.close()
        for session in self.sessions.values():
            session.clean_up()
        self.sessions.clear()

    def close(self) -> None:
        if loader := self._loader:
            self.roll_back()
            for session in self.sessions.values():
                session.abort()
            with suppress(*loader.database.errors, TargetError):
                self._connection.close()
        self._loader, self.sessions = None, {}

    def roll_back(self) -> None:
        """Undo the work of every session, and keep the connection."""
        assert self._loader is not None
        writing = [session.writing for session in self.sessions.values()]
        staging = [session.staging_tables for session in self.sessions.values()]
        for stack in (*writing, self._locking, *staging):
            with suppress(*self._loader.database.errors):  # a broken connection has rolled back
                abandon(stack)


class _SharingSession(SqlSession):
    """A session whose rows wait, staged or held, until every table has been locked."""

    locks_first = False

    def join(self, shared: SqlTransaction) -> None:
        self.shared, self._held = shared, Spool(self._request.scratch, SMALL_SPOOL_BYTES)

    def find_refused_row(self, batches: Iterable[pl.DataFrame]) -> RowRefused | None:
        self._roll_back()
        # Alone, a valid row would be refused for lack of the row that it refers to.
        with suppress(*self.database.errors):
            others = (table for table, other in self.shared.sessions.items() if other is not self)
            if not any(self.database.columns(t) and self._loader.references(t) for t in others):
                return super().find_refused_row(batches)
        return None

    def abort(self) -> None:
        self._held.discard()

    def _roll_back(self) -> None:
        self.shared.roll_back()
