"""Staging tables that a cluster's workers fill, and that the driver's transaction then reads.

Other connections cannot see a temporary table, so these are unlogged tables beside the target.
Their names hold the number of an advisory lock, which the driver's transaction has for as long as
the load lasts. By that lock a worker knows that it has reached the driver's database, and a later
load knows that the tables were left by one that has died.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from clearwell.connectors import DriverOnly, TargetError
from clearwell.connectors.sql.connecting import as_connector_error, dialect_of
from clearwell.connectors.sql.database import Database, Name
from clearwell.connectors.sql.fields import Field
from clearwell.connectors.sql.loader import Staging, StagingTable
from clearwell.connectors.sql.urls import Address

_PREFIX = "_clearwell_worker_"
_ABANDONED = f"""SELECT relname FROM pg_class c JOIN pg_namespace s ON s.oid = c.relnamespace
    WHERE CASE WHEN nspname = :schema AND relkind = 'r' AND pg_has_role(relowner, 'USAGE')
        AND relname ~ '^{_PREFIX}[0-9]{{1,18}}_[0-9a-f]+$'
    THEN pg_try_advisory_xact_lock(CAST(split_part(relname, '_', 4) AS bigint)) END"""


@dataclass(frozen=True)
class WorkerTables:
    """Makes the staging tables of one load, each on a connection of its own."""

    address: Address
    table: Name
    fields: Sequence[Field]
    lock: int

    @contextmanager
    def __call__(self, scratch: Path) -> Iterator[StagingTable]:
        """Create a table, which is there for the driver once the block has ended well."""
        dialect = dialect_of(self.address)
        try:
            with dialect.database.connect(self.address, "write") as database:
                if database.query(f"SELECT pg_try_advisory_xact_lock_shared({self.lock})")[0][0]:
                    raise DriverOnly("a worker reaches another database at that address")
                loader = dialect.loader(database)
                own = f"{_PREFIX}{self.lock}_{secrets.token_hex(8)}"
                name = database.table(self.table._replace(table=own))
                columns = loader.staged_columns(Staging(self.fields, (), self.table, "", scratch))
                fields = {field.staged: field for field in self.fields}
                database.execute("BEGIN")
                database.execute(f"CREATE UNLOGGED TABLE {name} ({columns})")
                yield StagingTable(name, loader.bulk_writer(name, fields, scratch))
                database.execute("COMMIT")
        except dialect.database.errors as error:
            raise as_connector_error(dialect.database, error, "Staging", TargetError) from None


def drop_abandoned(database: Database, schema: str | None) -> None:
    """Drop the workers' tables of every load into this schema that has ended, however it did."""
    for (table,) in database.query(_ABANDONED, {"schema": schema}):
        database.execute(f"DROP TABLE IF EXISTS {database.table(Name(schema, table))}")
