"""What the change logs of SQL databases have in common."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass

import msgspec
import xxhash

from clearwell.connectors import Catalog, ChangeLog, SourceError
from clearwell.connectors.sql.database import Database

_CLAIM_SECONDS = 5


@dataclass(frozen=True)
class LogConnection:
    """What a dialect's change log is given to work with.

    Attributes:
        database: An open connection, which may change the source's catalog.
        name: What the log's reader is called at the source: lower-case letters, digits and `_`.
        connect: Opens another connection, which only reads.
        as_catalog: Makes a catalog that reads in the snapshot which such a connection has open.
        resources: Is closed with the log.
    """

    database: Database
    name: str
    connect: Callable[[], AbstractContextManager[Database]]
    as_catalog: Callable[[Database], Catalog]
    resources: ExitStack


class SqlChangeLog(ChangeLog):
    """The base of a dialect's change log."""

    def __init__(self, connection: LogConnection) -> None:
        self.connection, self.database, self.name = connection, connection.database, connection.name
        self.default_schema = self.database.default_schema()

    @abstractmethod
    def try_lock(self) -> bool:
        """Take a lock on the reader's name that ends with the connection, unless it is taken."""

    def claim(self) -> None:
        deadline = time.monotonic() + _CLAIM_SECONDS  # a killed process's lock lingers a moment
        while not self.try_lock():
            if time.monotonic() > deadline:
                raise SourceError(
                    f"Another process is following {self.database.label} into this target. Stop "
                    "it first.",
                    code="log_in_use",
                    transient=True,
                )
            time.sleep(0.05)

    def require_setup(self, statements: Sequence[str], who: str = "an administrator") -> None:
        """Raise `SourceError` with the statements that must be run first, if there are any."""
        if statements:
            lines = "".join(f"\n    {statement}" for statement in statements)
            raise SourceError(
                f"{self.database.label} is not set up for its change log to be read. "
                f"Have {who} run:{lines}",
                code="change_log_settings",
            )


def fingerprint(facts: object) -> str:
    """Digest some facts of a table's definition."""
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode(facts))[:10]
