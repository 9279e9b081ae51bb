"""The change log of a PostgreSQL database: a slot and a publication that have the same name."""

from __future__ import annotations

import secrets
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import polars as pl
import psycopg
import xxhash

from clearwell.connectors import (
    Finding,
    FollowedTable,
    LogBlock,
    LogLost,
    LogSnapshot,
    LogStatus,
    SourceError,
    TableDefinition,
    TableName,
)
from clearwell.connectors.sql.change_log import LogConnection, SqlChangeLog
from clearwell.connectors.sql.database import Name
from clearwell.connectors.sql.dialects.postgres import exact_output
from clearwell.connectors.sql.dialects.postgres.change_log import catalog, values
from clearwell.connectors.sql.dialects.postgres.change_log.reading import Reader
from clearwell.connectors.sql.dialects.postgres.change_log.stream import (
    Stream,
    lsn_number,
    replication_connection,
)

_OLDEST_VERSION, _PUBLISHES_GENERATED_SINCE = 130000, 180000
_SETTINGS = """SELECT CAST(current_setting('server_version_num') AS int), pg_is_in_recovery(),
    current_setting('wal_level'), CAST(current_setting('max_replication_slots') AS int),
    (SELECT count(*) FROM pg_replication_slots WHERE slot_name != :name AND NOT temporary),
    CAST(current_setting('max_wal_senders') AS int),
    (SELECT bool_or(rolsuper OR rolreplication) FROM pg_roles WHERE rolname = current_user)
        OR EXISTS (SELECT 1 FROM pg_roles WHERE rolname = 'rds_replication'
            AND pg_has_role(oid, 'USAGE')),
    current_user"""
_SLOT = """SELECT CAST(confirmed_flush_lsn AS text), wal_status, active_pid,
    CAST(pg_current_wal_lsn() - restart_lsn AS bigint)
    FROM pg_replication_slots WHERE slot_name = :name AND database = current_database()"""
_OTHER_SLOTS = """SELECT slot_name FROM pg_replication_slots
    WHERE database = current_database() AND NOT temporary AND slot_name != :name
        AND starts_with(slot_name, 'clearwell_') ORDER BY 1"""
_PUBLICATION = """SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate
    AND NOT pubviaroot AND NOT puballtables, pg_has_role(pubowner, 'USAGE'),
    to_jsonb(p) ->> 'pubgencols' = 's'
    FROM pg_publication p WHERE pubname = :name"""
# Row filters and column lists came with PostgreSQL 15, so their columns are looked up by name.
_FILTERED = """SELECT CAST(CAST(r.prrelid AS regclass) AS text)
    FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid
    WHERE p.pubname = :name AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') != ''
    ORDER BY 1"""
_RELEASE_SECONDS = 10


class PostgresLog(SqlChangeLog):
    """Reads pgoutput's messages from a logical replication slot."""

    def __init__(self, connection: LogConnection) -> None:
        super().__init__(connection)
        # The source's own statements must not queue for long behind a change to the publication.
        self.database.execute("SET jit = off; SET lock_timeout = '5s'")
        self.database.execute(exact_output.for_session())
        self._families: dict[TableName, catalog.Family] = {}
        self._known: set[int] = set()  # the oid of every relation that the catalog has shown
        self._followed: dict[TableName, catalog.Family] = {}
        self._tables: Sequence[FollowedTable] = ()
        self._streaming = connection.resources.enter_context(ExitStack())
        self._stream: tuple[Stream, Reader] | None = None
        self._stream_is_at: str | None = None

    def check(self) -> None:
        ((version, is_standby, level, slots, used, senders, may_replicate, role),) = self._query(
            _SETTINGS
        )
        if version < _OLDEST_VERSION or is_standby:
            raise SourceError(
                f"{self.database.label}: the change log is read from a primary server of "
                "PostgreSQL 13 or later.",
                code="change_log_settings",
            )
        restart = " -- then restart the server"
        needed = {
            f"ALTER SYSTEM SET wal_level = logical;{restart}": level != "logical",
            # A second slot and sender are needed for the moment in which a snapshot is taken.
            f"ALTER SYSTEM SET max_replication_slots = {used + 10};{restart}": slots < used + 2,
            f"ALTER SYSTEM SET max_wal_senders = 10;{restart}": senders < 2,
            f"ALTER ROLE {self.database.quote(role)} REPLICATION;": not may_replicate,
        }
        self.require_setup([statement for statement, is_needed in needed.items() if is_needed])

    def try_lock(self) -> bool:
        number = xxhash.xxh3_64_intdigest(self.name.encode()) >> 1
        return self.database.query(f"SELECT pg_try_advisory_lock({number})") == [(True,)]

    def definitions(self) -> dict[TableName, TableDefinition]:
        found = catalog.families(self.database, self.name)
        self._families = {
            name.in_catalog(self.default_schema): family for name, family in found.items()
        }
        self._known |= {each.oid for family in found.values() for each in family.relations}
        return {name: family.definition() for name, family in self._families.items()}

    def obstacles(self, tables: Sequence[FollowedTable]) -> dict[TableName, str]:
        found = {t.name: self._families[t.name].obstacle(t, self.database) for t in tables}
        return {name: obstacle for name, obstacle in found.items() if obstacle}

    def follow(self, tables: Sequence[FollowedTable], *, dry_run: bool) -> None:
        self._tables, database = tables, self.database
        self._followed = {table.name: self._families[table.name] for table in tables}
        self._refuse_filters()
        if dry_run:
            return
        wanted = [each for table in tables for each in self._families[table.name].published]
        listed = [r for f in self._families.values() for r in f.relations if r.publication_entry]
        added = [relation for relation in wanted if relation not in listed]
        dropped = [relation for relation in listed if relation not in wanted]

        def names(relations: list[catalog.Relation]) -> str:
            return ", ".join(f"ONLY {database.table(Name(r.schema, r.name))}" for r in relations)

        found = self._query(_PUBLICATION)
        statements = [] if found else [f"CREATE PUBLICATION {self.name};"]
        # Such a server refuses a table's updates if its replica identity has an unpublished column.
        has_option = database.connection.info.server_version >= _PUBLISHES_GENERATED_SINCE
        if has_option and not (found and found[0][2]):
            option = "publish_generated_columns = stored"
            statements.append(f"ALTER PUBLICATION {self.name} SET ({option});")
        if dropped:
            statements.append(f"ALTER PUBLICATION {self.name} DROP TABLE {names(dropped)};")
        if added:
            statements.append(f"ALTER PUBLICATION {self.name} ADD TABLE {names(added)};")
        try:
            for statement in statements:
                database.execute(statement)
        except psycopg.errors.InsufficientPrivilege:
            self.require_setup(statements[statements.index(statement) :], "the tables' owner")

    def check_following(
        self, tables: Sequence[FollowedTable], position: str | None
    ) -> Iterator[Finding]:
        try:
            with self.database.connection.transaction(force_rollback=True):
                self.follow(tables, dry_run=False)
        except SourceError as error:
            yield Finding.of_error(error)
        if position is not None:
            self._require_position(position, next(iter(self._query(_SLOT)), None))

    def no_rows(self, table: TableName) -> pl.DataFrame:
        (wanted,) = (each.columns for each in self._tables if each.name == table)
        return values.no_rows(self.database, self._followed[table].root.columns)[list(wanted)]

    def start(self, position: str | None) -> None:
        slot = self._released_slot()
        if position is None:
            if slot:
                self._query("SELECT pg_drop_replication_slot(:name)")
            if [found[:1] for found in self._query(_PUBLICATION)] == [(False,)]:
                raise self._altered_publication()
            with replication_connection(self.database.address) as connection:
                connection.execute(
                    f"CREATE_REPLICATION_SLOT {self.name} LOGICAL pgoutput NOEXPORT_SNAPSHOT"
                )
            return
        if slot and slot[1] != "lost":
            self._flush_log()
        self._require_position(position, slot)

    def _require_position(self, position: str, slot: tuple[Any, ...] | None) -> None:
        """Raise unless the slot and the publication can go on from the target's position."""
        label = self.database.label
        if not slot:
            raise LogLost(f"{label} no longer has the replication slot {self.name}.")
        if slot[1] == "lost":
            raise LogLost(
                f"{label} has discarded log that the slot {self.name} still needed, as "
                "max_slot_wal_keep_size allows."
            )
        if not lsn_number(slot[0]) <= lsn_number(position) <= lsn_number(self.end()):
            raise LogLost(
                f"The slot {self.name} of {label} is at {slot[0]}, and does not have the target's "
                f"position, {position}. One of the two has been restored, or made again."
            )
        if not (found := self._query(_PUBLICATION)):
            raise LogLost(f"{label} no longer has the publication {self.name}.")
        if not found[0][0]:
            raise self._altered_publication()

    def end(self) -> str:
        return str(self.database.query("SELECT CAST(pg_current_wal_flush_lsn() AS text)")[0][0])

    @contextmanager
    def snapshot(self) -> Iterator[LogSnapshot]:
        # Only the making of a slot ties a snapshot to a position. It goes with its connection.
        slot = f"{self.name[:50]}_{secrets.token_hex(4)}"
        with ExitStack() as stack:
            database = stack.enter_context(self.connection.connect())
            with replication_connection(self.database.address) as connection:
                command = f"CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput"
                ((_, position, exported, _),) = connection.execute(f"{command} EXPORT_SNAPSHOT")
                database.join_snapshot(exported)
            yield LogSnapshot(position, self.connection.as_catalog(database))

    def read(self, since: str, until: str, skipped: Collection[TableName]) -> Iterator[LogBlock]:
        if self._stream and self._stream_is_at != since:
            self._streaming.close()
            self._released_slot()
        _, reader = self._stream or self._start_stream(since)
        try:
            for block in reader.read(
                lsn_number(until), self._tables, self._followed, self._known, skipped
            ):
                self._stream_is_at = block.position
                yield block
        except psycopg.errors.UndefinedObject as error:  # as the log was when it was written
            raise LogLost(f"{self.database.label}: {error.diag.message_primary}.") from None

    def acknowledge(self, position: str) -> None:
        stream, _ = self._stream or self._start_stream(position)
        stream.acknowledge(lsn_number(position))

    def status(self, position: str | None) -> LogStatus:
        slot = self._query(_SLOT)
        behind = max(lsn_number(self.end()) - lsn_number(position), 0) if position else None
        return LogStatus(behind, slot[0][3] if slot else None)

    def remove(self) -> list[str]:
        removed = []
        if self._released_slot():
            self._query("SELECT pg_drop_replication_slot(:name)")
            removed.append(f"the replication slot {self.name}")
        if found := self._query(_PUBLICATION):
            statement = f"DROP PUBLICATION {self.name};"
            self.require_setup([] if found[0][1] else [statement], "the publication's owner")
            self.database.execute(statement)
            removed.append(f"the publication {self.name}")
        return removed

    def other_readers(self) -> list[str]:
        return [name for (name,) in self._query(_OTHER_SLOTS)]

    def _start_stream(self, position: str) -> tuple[Stream, Reader]:
        connection = self._streaming.enter_context(replication_connection(self.database.address))
        stream = Stream(connection, self.name, lsn_number(position))

        def end(failure: object, *_: object) -> None:
            self._stream = None
            if failure is None:
                with suppress(psycopg.Error):  # the next run acknowledges the position again
                    stream.end()

        self._streaming.push(end)
        self._stream = stream, Reader(self.database, stream, lsn_number(position), self._flush_log)
        self._stream_is_at = position
        return self._stream

    def _flush_log(self) -> None:
        """Commit a message that no one reads, and with it all that has committed asynchronously."""
        with self.database.connection.transaction():
            self.database.execute("SET LOCAL synchronous_commit = local")
            self.database.query("SELECT pg_logical_emit_message(true, 'clearwell', '')")

    def _released_slot(self) -> tuple[str, str, int | None, int] | None:
        """Look up the slot, once the server has noticed that its last reader is gone."""
        deadline = time.monotonic() + _RELEASE_SECONDS
        while (found := self._query(_SLOT)) and found[0][2]:
            if time.monotonic() > deadline:
                raise SourceError(
                    f"{self.database.label}: process {found[0][2]} is using the slot {self.name}.",
                    transient=True,
                )
            time.sleep(0.05)
        return found[0] if found else None

    def _refuse_filters(self) -> None:
        if filtered := [table for (table,) in self._query(_FILTERED)]:
            raise SourceError(
                f"The publication {self.name} of {self.database.label} has a row filter or a list "
                f"of columns for {filtered[0]}, so the log leaves out changes. Use steps or "
                "exclude_columns for that. To have the table published and copied again, run: "
                f"ALTER PUBLICATION {self.name} DROP TABLE ONLY {', ONLY '.join(filtered)};",
                code="publication_filtered",
            )

    def _altered_publication(self) -> LogLost:
        return LogLost(
            f"The publication {self.name} of {self.database.label} has been altered, and leaves "
            f"out changes. Run: DROP PUBLICATION {self.name};"
        )

    def _query(self, statement: str) -> list[tuple]:  # type: ignore[type-arg]
        return self.database.query(statement, {"name": self.name})
