"""Dialect: everything that Clearwell needs to know about one kind of database."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from clearwell.connectors.sql.database import Database
from clearwell.connectors.sql.loader import Loader
from clearwell.connectors.sql.rights import Rights

if TYPE_CHECKING:
    from clearwell.connectors import ChangeLog
    from clearwell.connectors.sql.change_log import LogConnection


@dataclass(frozen=True)
class Dialect:
    """Describe one kind of database. Another package registers one in `clearwell.dialects`.

    Attributes:
        database: Connects, runs statements, describes tables and reads rows.
        loader: Changes tables, through a connection that `database` has opened.
        in_file: Whether its URLs name a file, as SQLite's do, and not a server.
        default_port: The port of a URL that gives none.
        default_schema: The schema of a table that names none, if that is always the same.
        change_log: Opens the database's change log, if it has one that can be read.
        rights: Asks what a role may do, for `clearwell doctor`.
    """

    database: type[Database]
    loader: type[Loader]
    _: KW_ONLY
    in_file: bool = False
    default_port: int | None = None
    default_schema: str | None = None
    change_log: Callable[[LogConnection], ChangeLog] | None = None
    rights: type[Rights] = Rights
