"""What the load protocol needs of a database. A dialect states only what differs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Self

import polars as pl

from clearwell.model.target import Load


class Database(ABC):
    """An open connection, outside any transaction until `transaction` is entered."""

    begin = "BEGIN"
    connection: Any

    @classmethod
    @abstractmethod
    def connect(cls, url: str, label: str) -> AbstractContextManager[Self]:
        """Connect, and turn the driver's errors into `TargetError`."""

    @abstractmethod
    def column_type(self, dtype: pl.DataType) -> str:
        """The type of a new column for such values."""

    @abstractmethod
    def columns(self, table: str) -> list[str]:
        """The table's columns, or none if there is no such table."""

    @abstractmethod
    def stage(self, load: Load, *, reread: bool) -> AbstractContextManager[str]:
        """The name of a relation with the load's rows. Unless `reread`, it is scanned just once."""

    @abstractmethod
    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> int:
        """Run a statement, and return how many rows it changed."""

    def query(self, statement: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Run a query."""
        return list(self.connection.execute(statement, parameters).fetchall())

    def quote(self, name: str) -> str:
        """An identifier, whatever characters it has."""
        return '"' + name.replace('"', '""') + '"'

    def table(self, name: str) -> str:
        """A table's name in a statement."""
        return self.quote(name)

    def differs(self, left: str, right: str) -> str:
        """A comparison under which two nulls are the same."""
        return f"{left} IS DISTINCT FROM {right}"

    @contextmanager
    def transaction(self, *, commit: bool = True) -> Iterator[None]:
        """A transaction that holds the lock on the target."""
        self.execute(self.begin)
        try:
            yield
            self.execute("COMMIT" if commit else "ROLLBACK")
        except BaseException:
            with suppress(Exception):  # a broken connection has rolled back by itself
                self.execute("ROLLBACK")
            raise
