"""Asks a database what the connected role may do, and changes nothing there."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

from clearwell.connectors import Finding
from clearwell.connectors.sql.database import Database, Name

Right = Literal["SELECT", "INSERT", "UPDATE", "DELETE", "ALTER", "CREATE", "TEMPORARY"]
"""`CREATE` is all that it takes to make the table, and `TEMPORARY` to make a staging table."""


class Rights:
    """Subclass this to look up the rights of a connection's role. By default it cannot tell.

    Args:
        database: A connection with "dry_run" access.

    Attributes:
        can_tell: Whether `missing` has an answer.
    """

    can_tell = False

    def __init__(self, database: Database) -> None:
        self.database = database

    def missing(self, right: Right, table: Name, columns: Sequence[str] = ()) -> list[str]:
        """Write the statements that would give the role a right, or none if it has that.

        Args:
            right: The right.
            table: The table. If it does not exist, answer for one that this role would make.
            columns: The columns that the right is needed for. With none, any one will do.
        """
        return []

    def other_findings(self, table: Name, columns: Sequence[str] | None) -> Iterable[Finding]:
        """Check whatever else a load into a table needs of this kind of database.

        Args:
            table: The table, which need not exist.
            columns: The columns that the load writes, or None if they are not known.
        """
        return ()
