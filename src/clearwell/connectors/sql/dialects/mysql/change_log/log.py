"""The change log of a MySQL or MariaDB database. The server keeps nothing for its reader."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import polars as pl
import pymysql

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
from clearwell.connectors.sql.database import Database, Name
from clearwell.connectors.sql.dialects.mysql import reading
from clearwell.connectors.sql.dialects.mysql.change_log import catalog, events
from clearwell.connectors.sql.dialects.mysql.change_log.events import Position
from clearwell.connectors.sql.dialects.mysql.change_log.reading import Reader, Watched, replaced_log
from clearwell.connectors.sql.dialects.mysql.connection import MySQL

_SETTINGS = {
    "binlog_format": "ROW",
    "binlog_row_image": "FULL",
    "binlog_row_value_options": "",
    "binlog_transaction_compression": "OFF",
    "log_bin_compress": "OFF",
}
_DENIED = {1044, 1045, 1142, 1227}
_LOCK_TIMED_OUT, _CANNOT_READ_LOG = 1205, 1236
_LOCK_TRIES, _SNAPSHOT_TRIES = 10, 100


class MySQLLog(SqlChangeLog):
    """Reads the binary log as a replica would, by file and offset."""

    database: MySQL

    def __init__(self, connection: LogConnection) -> None:
        super().__init__(connection)
        self.database.execute("SET sql_mode = '', sql_quote_show_create = 1")
        self._catalog: dict[Name, catalog.LoggedTable] = {}
        self._followed = self._catalog  # as it was when the tables were chosen
        self._tables: dict[Name, FollowedTable] = {}
        self._cascades: list[catalog.Cascade] | None = None
        self._dtypes: dict[tuple[Name, TableDefinition], dict[str, pl.DataType | None]] = {}
        self._stamps: dict[str, str] = {}
        names = ["log_bin", "log_slave_updates", "lower_case_table_names", *_SETTINGS]
        query = "SHOW GLOBAL VARIABLES WHERE variable_name IN (:names)"
        self._settings = dict(self.database.query(query, {"names": names}))

    def check(self) -> None:
        database, settings = self.database, self._settings
        keep = "GLOBAL" if database.is_mariadb else "PERSIST"
        remark = " -- and the same in the server's configuration" if database.is_mariadb else ""
        statements = [
            f"SET {keep} {name} = '{wanted}';{remark}"
            for name, wanted in _SETTINGS.items()
            if settings.get(name, wanted) != wanted
        ]
        if settings["log_bin"] != "ON":
            self.require_setup(
                ["-- Set log_bin and server_id in the configuration, and restart.", *statements]
            )
        try:
            self._refuse_filtered(*self._log_status(database)[2:4])
            self._refuse_silent_replica()
            self.end()
        except pymysql.Error as error:
            if error.args[0] not in _DENIED:
                raise
            statements.append(self._grant("REPLICATION SLAVE, REPLICATION CLIENT"))
        self.require_setup(statements)

    def try_lock(self) -> bool:
        return self.database.query("SELECT GET_LOCK(:name, 0)", {"name": self.name}) == [(1,)]

    def definitions(self) -> dict[TableName, TableDefinition]:
        self._catalog = catalog.tables(self.database, self._schema)
        return {
            name.in_catalog(self.default_schema): table.definition()
            for name, table in self._catalog.items()
        }

    def obstacles(self, tables: Sequence[FollowedTable]) -> dict[TableName, str]:
        found = {}
        for table in tables:
            name = Name.of(table.name, self.default_schema)
            stored = self._catalog[name]
            if stored.kind != "BASE TABLE":
                found[table.name] = "It is system-versioned, and the log has its old versions too."
            elif stored.engine not in ("InnoDB", "ROCKSDB"):
                found[table.name] = (
                    f"No snapshot can be taken of a {stored.engine} table. "
                    f"Run: ALTER TABLE {self.database.table(name)} ENGINE = InnoDB;"
                )
        return found

    def follow(self, tables: Sequence[FollowedTable], *, dry_run: bool) -> None:
        self._tables = {Name.of(table.name, self.default_schema): table for table in tables}
        self._cascades, self._followed = None, self._catalog

    def check_following(
        self, tables: Sequence[FollowedTable], position: str | None
    ) -> Sequence[Finding]:
        self.start(position)  # which only looks
        if not self.database.is_mariadb:
            try:  # it takes the same right as the lock of a snapshot, and has no table to flush
                self.database.execute(f"FLUSH NO_WRITE_TO_BINLOG TABLES {self.name}")
            except pymysql.Error as error:
                if error.args[0] not in _DENIED:
                    raise
                self.require_setup([self._grant("RELOAD")])
        return ()

    def no_rows(self, table: TableName) -> pl.DataFrame:
        name, nothing = Name.of(table, self.default_schema), pl.Series(dtype=pl.Binary)
        dtypes, wanted = self._dtypes_of(name), self._tables[name].columns
        return pl.DataFrame({each: reading.typed(nothing, dtypes[each], []) for each in wanted})

    def start(self, position: str | None) -> None:
        if position is None:
            return
        wanted, sizes = Position.of(position), self._file_sizes()
        if wanted.file not in sizes:
            raise LogLost(
                f"{self.database.label} has purged its binary log {wanted.file}. To keep the log "
                "for longer, raise binlog_expire_logs_seconds."
            )
        if wanted.offset > sizes[wanted.file] or self._at(*wanted[:2]) != wanted:
            raise replaced_log(self.database, wanted)

    def end(self) -> str:
        return str(self._at(*self._log_status(self.database)[:2]))

    @contextmanager
    def snapshot(self) -> Iterator[LogSnapshot]:
        with self.connection.connect() as database:
            if self.database.is_mariadb:
                file, offset = self._begin_mariadb_snapshot(database)
            else:
                with self._pausing_commits():
                    database.begin_snapshot()
                    file, offset = self._log_status(self.database)[:2]
            yield LogSnapshot(str(self._at(file, offset)), self.connection.as_catalog(database))

    def read(self, since: str, until: str, skipped: Collection[TableName]) -> Iterator[LogBlock]:
        first, last = Position.of(since), Position.of(until)
        if last.order < first.order:
            raise replaced_log(self.database, first)
        if last == first:
            yield LogBlock({}, {}, until)
            return
        if self._cascades is None:
            self._cascades = catalog.cascades_into(self.database, self._tables)
        fold = str if self._settings["lower_case_table_names"] == "0" else str.lower
        watched = Watched(self._tables, self._followed, self._cascades, self._dtypes_of, fold)
        reader = Reader(self.database, watched, skipped)
        try:
            with self.connection.connect() as database:
                try:
                    yield from reader.read(events.dump(database, *first[:2]), first, last)
                except pymysql.Error as error:
                    if error.args[0] == _CANNOT_READ_LOG:
                        self.start(since)
                        raise LogLost(f"{database.label}: {error.args[1]}.") from None
                    raise
        finally:
            self._cascades = None if reader.saw_definitions else self._cascades

    def acknowledge(self, position: str) -> None:
        pass

    def status(self, position: str | None) -> LogStatus:
        if position is None:
            return LogStatus(None, None)
        number, offset = Position.of(position).order
        sizes = self._file_sizes().items()
        behind = sum(size for file, size in sizes if events.file_number(file) >= number) - offset
        return LogStatus(max(behind, 0), None)

    def remove(self) -> list[str]:
        return []

    @property
    def _schema(self) -> str:
        return str(self.default_schema)

    def _log_status(self, database: Database) -> tuple:  # type: ignore[type-arg]
        version = tuple(map(int, database.connection.get_server_info().split(".")[:2]))
        is_renamed = not self.database.is_mariadb and version >= (8, 2)
        return database.query("SHOW BINARY LOG STATUS" if is_renamed else "SHOW MASTER STATUS")[0]

    def _file_sizes(self) -> dict[str, int]:
        return {file: size for file, size, *_ in self.database.query("SHOW BINARY LOGS")}

    def _at(self, file: str, offset: int) -> Position:
        if file not in self._stamps:
            with self.connection.connect() as database:
                try:
                    dump = events.dump(database, file, 4)
                    first = next(event for event in dump if event[5] == events.FORMAT_DESCRIPTION)
                except pymysql.Error as error:
                    if error.args[0] in _DENIED:
                        self.require_setup([self._grant("REPLICATION SLAVE, REPLICATION CLIENT")])
                    raise
                self._stamps[file] = events.stamp(first)
        return Position(file, offset, self._stamps[file])

    def _dtypes_of(self, name: Name) -> dict[str, pl.DataType | None]:
        table, database = self._followed[name], self.database
        key = name, table.definition()
        if key not in self._dtypes:
            marked = {column.name: column.type for column in database.describe(name)}
            self._dtypes[key] = {
                column.name: reading.dtype_of(database, marked.get(column.name, column.type))
                for column in table.columns
            }
        return self._dtypes[key]

    def _begin_mariadb_snapshot(self, database: Database) -> tuple[str, int]:
        """A commit is in the log a moment before it shows, and may have been read from there."""
        written = Position.of(self.end()).order
        for _ in range(_SNAPSHOT_TRIES):
            database.begin_snapshot()
            facts = dict(database.query("SHOW STATUS LIKE 'Binlog_snapshot_%'"))
            file, offset = facts["Binlog_snapshot_file"], int(facts["Binlog_snapshot_position"])
            if (events.file_number(file), offset) >= written:
                return file, offset
            time.sleep(0.05)
        raise SourceError(f"{database.label} has a commit that does not end.", transient=True)

    @contextmanager
    def _pausing_commits(self) -> Iterator[None]:
        """Hold writes back for a moment, as MySQL cannot tell a snapshot's position otherwise.

        Writes queue while the lock waits for a long statement, so it gives way after a second.
        """
        database = self.database
        database.execute("SET lock_wait_timeout = 1")
        for _ in range(_LOCK_TRIES):
            try:
                database.execute("FLUSH NO_WRITE_TO_BINLOG TABLES WITH READ LOCK")
                break
            except pymysql.Error as error:
                if error.args[0] in _DENIED:
                    self.require_setup([self._grant("RELOAD")])
                if error.args[0] != _LOCK_TIMED_OUT:
                    raise
                time.sleep(1)
        else:
            problem = f"{database.label}: a long statement keeps a snapshot from being taken."
            raise SourceError(problem, transient=True)
        try:
            yield
        finally:
            database.execute("UNLOCK TABLES")
            database.execute("SET lock_wait_timeout = DEFAULT")

    def _refuse_filtered(self, only: str, ignored: str) -> None:
        if (only and self._schema not in only.split(",")) or self._schema in ignored.split(","):
            self.require_setup(
                [f"-- Fix binlog_do_db and binlog_ignore_db, which leave out {self._schema}."]
            )

    def _refuse_silent_replica(self) -> None:
        """Refuse a server that leaves out of its log the changes that it takes from others."""
        if self._settings.get("log_slave_updates") != "OFF":
            return
        # MariaDB shows its counters to anyone, but its replica status only with a further right.
        is_replica = self.database.query(
            "SHOW GLOBAL STATUS WHERE variable_name IN ('Slaves_running', 'wsrep_cluster_size') "
            "AND value != '0'"
            if self.database.is_mariadb
            else "SHOW REPLICA STATUS"
        )
        if is_replica:
            self.require_setup(
                [
                    "-- This is a replica, whose log lacks the changes that it receives.",
                    "-- Set log_slave_updates in the configuration, and restart.",
                    "-- A target that has followed it before then needs a full refresh.",
                ]
            )

    def _grant(self, rights: str) -> str:
        user, _, host = self.database.query("SELECT CURRENT_USER()")[0][0].rpartition("@")
        quote = self.database.quote
        return f"GRANT {rights} ON *.* TO {quote(user)}@{quote(host)};"
